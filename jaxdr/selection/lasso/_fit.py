"""The LASSO's public functions, and the checks of their arguments."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from jax import Array

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import can_pad, padded, resized
from jaxdr._core.arguments.inputs import ArrayLike, as_vector
from jaxdr._core.arguments.settings import as_count
from jaxdr._core.method.direct import direct_method
from jaxdr._core.values.bundles import Bundle, bundle
from jaxdr._core.values.tracing import is_concrete
from jaxdr.selection import _linear
from jaxdr.selection._folds import Splits, as_folds
from jaxdr.selection._target import Classes, as_target
from jaxdr.selection.lasso._records import CrossValidation, Lasso, Path
from jaxdr.selection.lasso._solve import default_alphas, solve_folds, solve_one, solve_path

_Ratio = Annotated[Any, takes.number(high=1, positive=True)]


@direct_method
def fit(
    x: takes.AnyRows,
    y: ArrayLike,
    alpha: takes.NotNegative,
    *,
    loss: str = "squared",
    standardize: bool = False,
    refit: bool = False,
    sample_weight: takes.Weights = None,
    n_classes: int | None = None,
    tol: takes.Positive = 1e-6,
    max_iter: takes.Steps = 200,
) -> Lasso:
    """Minimise |y - Xw - b|²/2n + α|w|₁, or the mean logistic loss plus α|w|₁ (Tibshirani 1996).

    Proximal Newton steps run on the s nonzero weights and the most promising zeros. A step costs
    O(nD + ns² + s³) time, and memory is O(nD + s²). Regression with D < n forms X'X once instead.

    The fit is differentiable in `x`, `y`, `alpha` and `sample_weight`, at the optimum with the
    support held fixed. The derivative is NaN if there is no optimum, or it was not reached.

    Args:
        x: (n, D) rows, dense or sparse. D may exceed n.
        y: (n,) numbers, or for the logistic loss class labels: integers, booleans or strings.
        alpha: The penalty, at least 0. The intercept b is not penalised.
        loss: "squared", or "logistic" for two or more classes (a softmax for more than two).
        standardize: Penalise as if each column had deviation 1. `coef` stays in the units of `x`.
        refit: Learn the unpenalised model on the chosen columns, which undoes the shrinkage.
        sample_weight: (n,) weights of the rows. Only their ratios matter.
        n_classes: The number of classes, needed only if `y` is traced and has more than two.
        tol: Stop at this duality gap, as a share of the loss of the intercept alone.
        max_iter: The most Newton steps.

    Examples:
        >>> x = [[0, 1], [1, 0], [2, 0], [3, 1]]
        >>> model = fit(x, [1, 3, 5, 7], alpha=0.25)
        >>> print(np.round(model.coef, 2), model.support)
        [1.8 0. ] [ True False]
    """
    problem, classes = _problem(**locals())
    return replace(solve_one(problem, alpha), _classes=classes)


@direct_method
def path(
    x: takes.AnyRows,
    y: ArrayLike,
    alphas: int | ArrayLike = 100,
    *,
    min_ratio: _Ratio = None,
    loss: str = "squared",
    standardize: bool = False,
    refit: bool = False,
    sample_weight: takes.Weights = None,
    n_classes: int | None = None,
    tol: takes.Positive = 1e-6,
    max_iter: takes.Steps = 200,
) -> Path:
    """Fit the LASSO at many penalties, from the largest down, each starting from the last.

    Most penalties take one or two of the steps of `fit`. Regression with D < n reads the rows
    only to form X'X, in O(nD²). The result holds A x D coefficients.

    Args:
        alphas: The penalties, in any order. Or their number: they then fall geometrically from the
            smallest that chooses nothing, down to `min_ratio` times that.
        min_ratio: By default 0.001, or 0.01 if there are no more rows than columns.

    The other arguments are those of `fit`.

    Examples:
        >>> x = [[0, 1], [1, 0], [2, 0], [3, 1]]
        >>> print(path(x, [1.05, 3, 5, 7.05], 4).support.sum(axis=1))
        [0 1 1 2]
    """
    problem, _ = _problem(**locals())
    return solve_path(problem, _as_alphas(problem, len(x), alphas, min_ratio))


@direct_method
def cross_validate(
    x: takes.AnyRows,
    y: ArrayLike,
    alphas: int | ArrayLike = 100,
    *,
    cv: Splits = 5,
    groups: ArrayLike | None = None,
    key: Array | None = None,
    min_ratio: _Ratio = None,
    loss: str = "squared",
    standardize: bool = False,
    refit: bool = False,
    sample_weight: takes.Weights = None,
    n_classes: int | None = None,
    tol: takes.Positive = 1e-6,
    max_iter: takes.Steps = 200,
) -> CrossValidation:
    """Choose the penalty by the loss on held-out rows. Pass `alpha_1se` or `alpha_min` to `fit`.

    It costs one `path` for each fold and one for all rows, in turn. Each fold is standardised, and
    refitted, on its own training rows.

    Args:
        cv: The number of folds, each row's fold, a scikit-learn splitter, or a list of
            (training rows, test rows). A number cuts runs of consecutive rows (of each class, for
            the logistic loss), as in scikit-learn.
        groups: (n,) labels, for a splitter that takes them. With a number of folds, each group
            stays in one fold, as in `GroupKFold`.
        key: Shuffles the rows first. Pass one if they are sorted.

    The other arguments are those of `path`.

    Examples:
        >>> x = np.random.default_rng(0).normal(size=(40, 3))
        >>> choice = cross_validate(x, 2 * x[:, 0] + np.sin(np.arange(40)), 20)
        >>> print(choice.path.support[choice.alphas == choice.alpha_1se])
        [[ True False False]]
    """
    problem, _ = _problem(**locals())
    folds = as_folds(cv, groups, key, x, problem.target)
    return solve_folds(
        problem, _as_alphas(problem, len(x), alphas, min_ratio, 1 + len(folds.test)), folds
    )


def _problem(
    x: Any, y: Any, loss: str, n_classes: Any, **given: Any
) -> tuple[Bundle, Classes | None]:
    """What the solvers share. The labels come apart from it, so that new ones compile nothing."""
    target, classes = as_target(y, len(x), loss, n_classes)
    _linear.check_room_for(x, target, 1, "Drop the columns that are unused")
    shared = {name: given[name] for name in ("standardize", "refit", "tol", "max_iter")}
    rows = padded(x, where=can_pad(target, given))[0]
    target = replace(target, values=resized(target.values, len(rows)))
    weights = resized(given["sample_weight"], len(rows), fill=0)
    return bundle(x=rows, target=target, weights=weights, **shared), classes


def _as_alphas(
    problem: Bundle, n_rows: int, alphas: Any, min_ratio: Any, n_paths: int = 1
) -> Array:
    n_columns, dtype = problem.x.shape[1], problem.x.dtype
    count = len(alphas) if np.ndim(alphas) else as_count(alphas, "alphas")
    _linear.check_room_for(
        problem.x, problem.target, count * n_paths, "Ask for fewer alphas or folds"
    )
    if np.ndim(alphas) == 0:
        if min_ratio is None:
            min_ratio = np.asarray(1e-3 if n_rows > n_columns else 1e-2, dtype)
        return default_alphas(problem, min_ratio, count)
    if min_ratio is not None:
        raise ValueError("min_ratio shapes the default grid, but alphas are given. Drop one.")
    alphas = as_vector(alphas, "alphas", len(alphas)).astype(dtype)
    if is_concrete(alphas) and (least := np.asarray(alphas).min()) < 0:
        raise ValueError(f"alphas must be at least 0, but one is {least}.")
    return alphas
