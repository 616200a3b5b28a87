"""The LASSO: at one penalty, along a path of them, and cross-validated."""

from dataclasses import replace

from jax import Array

from jaxdr._core import ArrayLike, Work, checks, loop
from jaxdr.selection._folds import as_folds
from jaxdr.selection._target import as_target
from jaxdr.selection.lasso._inputs import as_alphas, as_problem
from jaxdr.selection.lasso._records import CrossValidation, Lasso, Path
from jaxdr.selection.lasso._solve import solve_folds, solve_one, solve_path


@checks.public
def fit(
    x: ArrayLike,
    y: ArrayLike,
    alpha: float | Array,
    *,
    loss: str = "squared",
    standardize: bool = False,
    refit: bool = False,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    n_classes: int | None = None,
    tol: float | Array = 1e-6,
    max_iter: int = 200,
    progress: bool | None = None,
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
        standardize: Penalise as if each column had standard deviation 1. `coef` stays in the units
            of `x`.
        refit: Learn the unpenalised model on the chosen columns, which undoes the shrinkage.
        sample_weight: (n,) weights of the rows. Only their ratios matter.
        where: (n,) booleans, which may be traced. The other rows are ignored.
        n_classes: The number of classes, needed only if `y` is traced and has more than two.
        tol: Stop at this duality gap, as a fraction of the loss of an intercept-only model.
        max_iter: The maximum number of Newton steps.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> import numpy as np
        >>> x = [[0, 1], [1, 0], [2, 0], [3, 1]]
        >>> model = fit(x, [1, 3, 5, 7], alpha=0.25)
        >>> print(np.round(model.coef, 2), model.support)
        [1.8 0. ] [ True False]
    """
    loop.show_progress(progress)
    inputs = checks.Inputs(work=Work.ROWS, where=where)
    x = inputs.rows(x, sparse=True)
    target, classes = as_target(inputs.kept(y, "y"), len(x), loss, n_classes)
    problem = as_problem(inputs, x, target, standardize, refit, sample_weight, tol, max_iter)
    loop.stage("LASSO")
    model = solve_one(problem, inputs.number(alpha, "alpha"))
    return inputs.fitted(replace(model, _classes=classes))


@checks.public
def path(
    x: ArrayLike,
    y: ArrayLike,
    alphas: int | ArrayLike = 100,
    *,
    min_ratio: float | Array | None = None,
    loss: str = "squared",
    standardize: bool = False,
    refit: bool = False,
    sample_weight: ArrayLike | None = None,
    n_classes: int | None = None,
    tol: float | Array = 1e-6,
    max_iter: int = 200,
    progress: bool | None = None,
) -> Path:
    """Fit the LASSO at many penalties, from the largest down, with warm starts.

    Most penalties take one or two of the steps of `fit`. Regression with D < n reads the rows
    only to form X'X, in O(nD²). The result holds A x D coefficients.

    Args:
        alphas: The penalties, in any order. Or their number: they then fall geometrically from the
            smallest penalty that selects no column, down to `min_ratio` times that.
        min_ratio: By default 0.001, or 0.01 if there are no more rows than columns.

    The other arguments are those of `fit`, without `where`.

    Examples:
        >>> x = [[0, 1], [1, 0], [2, 0], [3, 1]]
        >>> print(path(x, [1.05, 3, 5, 7.05], 4).support.sum(axis=1))
        [0 1 1 2]
    """
    loop.show_progress(progress)
    inputs = checks.Inputs(work=Work.ROWS)
    x = inputs.rows(x, sparse=True)
    target, _ = as_target(y, len(x), loss, n_classes)
    problem = as_problem(inputs, x, target, standardize, refit, sample_weight, tol, max_iter)
    loop.stage("LASSO path")
    return inputs.fitted(solve_path(problem, as_alphas(inputs, problem, alphas, min_ratio)))


@checks.public
def cross_validate(
    x: ArrayLike,
    y: ArrayLike,
    alphas: int | ArrayLike = 100,
    *,
    cv: object = 5,
    groups: ArrayLike | None = None,
    key: Array | None = None,
    min_ratio: float | Array | None = None,
    loss: str = "squared",
    standardize: bool = False,
    refit: bool = False,
    sample_weight: ArrayLike | None = None,
    n_classes: int | None = None,
    tol: float | Array = 1e-6,
    max_iter: int = 200,
    progress: bool | None = None,
) -> CrossValidation:
    """Choose the penalty by the loss on held-out rows. Pass `alpha_1se` or `alpha_min` to `fit`.

    It costs one `path` for each fold and one for all rows, in turn. Each fold is standardised, and
    refitted, on its own training rows.

    Args:
        cv: The number of folds, each row's fold, a scikit-learn splitter, or a list of (training
            rows, test rows). A number gives folds of consecutive rows (of each class, for the
            logistic loss), as in scikit-learn.
        groups: (n,) labels, for a splitter that takes them. With a number of folds, each group
            stays in one fold, as in `GroupKFold`.
        key: Shuffles the rows first. Pass one if they are sorted.

    The other arguments are those of `path`.

    Examples:
        >>> import numpy as np
        >>> x = np.random.default_rng(0).normal(size=(40, 3))
        >>> choice = cross_validate(x, 2 * x[:, 0] + np.sin(np.arange(40)), 20)
        >>> print(choice.path.support[choice.alphas == choice.alpha_1se])
        [[ True False False]]
    """
    loop.show_progress(progress)
    inputs = checks.Inputs(work=Work.ROWS)
    x = inputs.rows(x, sparse=True)
    target, _ = as_target(y, len(x), loss, n_classes)
    problem = as_problem(inputs, x, target, standardize, refit, sample_weight, tol, max_iter)
    folds = as_folds(inputs, cv, groups, key, x, problem.target)
    penalties = as_alphas(inputs, problem, alphas, min_ratio, 1 + len(folds.test))
    loop.stage("LASSO paths")
    return inputs.fitted(solve_folds(problem, penalties, folds))
