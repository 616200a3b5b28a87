"""The LASSO: a linear or logistic model whose L1 penalty sets coefficients to exactly zero."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.inputs import ArrayLike, as_matrix, as_vector
from jaxdr._core.numerics import column_mean, matmul, safe_divide, safe_sqrt
from jaxdr._core.records import record, static
from jaxdr._core.settings import as_count, as_number, out_of_range
from jaxdr._core.status import (
    NON_FINITE,
    Status,
    Trouble,
    any_non_finite,
    checked,
    failed,
    spoil,
    status_of,
)
from jaxdr._core.tracing import is_concrete
from jaxdr.selection import _linear, _newton
from jaxdr.selection._folds import RARE_CLASS, as_folds, lacks_a_class, shares_of
from jaxdr.selection._linear import Design, Units
from jaxdr.selection._model import (
    OUT_OF_RANGE,
    SEPARABLE,
    Selection,
    predict,
    predict_proba,
    transform,
)
from jaxdr.selection._newton import Solution
from jaxdr.selection._target import WRONG_CLASSES, Classes, Target, as_target

__all__ = [
    "fit",
    "predict",
    "predict_proba",
    "transform",
    "path",
    "cross_validate",
    "Lasso",
    "Path",
    "CrossValidation",
]

_GAP_OPEN = Trouble(
    "not_converged",
    "The solver stopped before it converged: the duality gap is above tol. Raise max_iter or tol, "
    "or drop columns that nearly repeat others.",
)
_BAD_WEIGHTS = Trouble(
    "invalid_sample_weight",
    "sample_weight must not be negative, nor all zero (in cross-validation, within any fold).",
    fatal=True,
)


@record
class Lasso(Selection):
    """A fitted LASSO.

    Attributes:
        support: (D,) mask of the columns with a nonzero coefficient.
        coef: (D,), in the units of `x`. With two classes it scores the second. With K > 2, (K, D).
        intercept: A scalar, or (K,) summing to 0.
        classes: The sorted labels, or None for regression.
        alpha: The penalty.
        duality_gap: A bound on how far the penalised objective is above its minimum.
        n_iter: Newton steps taken on the penalised objective.
        status: What went wrong, if anything.
    """

    alpha: Array
    duality_gap: Array
    n_iter: Array
    status: Status


@record
class Path:
    """The LASSO at each of A penalties: the fields of `Lasso`, with a leading axis of length A."""

    alphas: Array
    support: Array
    coef: Array
    intercept: Array
    duality_gap: Array
    n_iter: Array
    status: Status


@record
class CrossValidation:
    """Held-out losses along a path, and the penalties that they suggest.

    Attributes:
        alpha_min: The penalty with the least mean loss.
        alpha_1se: The largest penalty whose mean loss is within one standard error of the least.
        alphas: (A,) the penalties tried.
        losses: (A,) mean squared error or log loss, averaged over the folds.
        standard_errors: (A,) the standard error of that average.
        fold_losses: (folds, A).
        path: The path on all rows.
        status: What went wrong, if anything.
    """

    alpha_min: Array
    alpha_1se: Array
    alphas: Array
    losses: Array
    standard_errors: Array
    fold_losses: Array
    path: Path
    status: Status


@record
class _Problem:
    x: Array
    target: Target
    weights: Array
    tol: Array
    max_iter: int
    standardize: bool = static()
    refit: bool = static()


def fit(
    x: ArrayLike,
    y: ArrayLike,
    alpha: float | Array,
    *,
    loss: str = "squared",
    standardize: bool = False,
    refit: bool = False,
    sample_weight: ArrayLike | None = None,
    n_classes: int | None = None,
    tol: float | Array = 1e-6,
    max_iter: int = 200,
) -> Lasso:
    """Minimise |y - Xw - b|²/2n + α|w|₁, or the mean logistic loss plus α|w|₁ (Tibshirani 1996).

    Proximal Newton steps run on the s nonzero weights and the most promising zeros. A step costs
    O(nD + ns² + s³) time, and memory is O(nD + s²). Regression with D < n forms X'X once instead.

    The fit is differentiable in `x`, `y`, `alpha` and `sample_weight`, at the optimum with the
    support held fixed. The derivative is NaN if there is no optimum, or it was not reached.

    Args:
        x: (n, D) rows. D may exceed n.
        y: (n,) numbers, or for the logistic loss class labels: integers, booleans or strings.
        alpha: The penalty, at least 0. The intercept b is not penalised.
        loss: "squared", or "logistic" for two or more classes (a softmax for more than two).
        standardize: Penalise as if each column had deviation 1. `coef` stays in the units of `x`.
        refit: Learn the unpenalised model on the chosen columns, which undoes the shrinkage.
        sample_weight: (n,) weights of the rows. Only their ratios matter.
        n_classes: The number of classes, needed only if `y` is traced and has more than two.
        tol: Stop at this duality gap, as a share of the loss of the intercept alone.
        max_iter: The most Newton steps.

    Example:
        >>> x = [[0, 1], [1, 0], [2, 0], [3, 1]]
        >>> model = fit(x, [1, 3, 5, 7], alpha=0.25)
        >>> print(np.round(model.coef, 2), model.support)
        [1.8 0. ] [ True False]
    """
    problem, classes = _prepare(
        x, y, loss, standardize, refit, sample_weight, n_classes, tol, max_iter
    )
    model = _fit(problem, as_number(alpha, "alpha", problem.x.dtype))
    return checked(dataclasses.replace(model, _classes=classes))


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
) -> Path:
    """Fit the LASSO at many penalties, from the largest down, each starting from the last.

    Most penalties take one or two of the steps of `fit`. Regression with D < n reads the rows
    only to form X'X, in O(nD²). The result holds A x D coefficients.

    Args:
        alphas: The penalties, in any order. Or their number: they then fall geometrically from the
            smallest that chooses nothing, down to `min_ratio` times that.
        min_ratio: By default 0.001, or 0.01 if there are no more rows than columns.

    The other arguments are those of `fit`.

    Example:
        >>> x = [[0, 1], [1, 0], [2, 0], [3, 1]]
        >>> print(path(x, [1.05, 3, 5, 7.05], 4).support.sum(axis=1))
        [0 1 1 2]
    """
    problem, _ = _prepare(x, y, loss, standardize, refit, sample_weight, n_classes, tol, max_iter)
    return checked(_path(problem, _as_alphas(problem, alphas, min_ratio)))


def cross_validate(
    x: ArrayLike,
    y: ArrayLike,
    alphas: int | ArrayLike = 100,
    *,
    cv: int | ArrayLike = 5,
    key: Array | None = None,
    min_ratio: float | Array | None = None,
    loss: str = "squared",
    standardize: bool = False,
    refit: bool = False,
    sample_weight: ArrayLike | None = None,
    n_classes: int | None = None,
    tol: float | Array = 1e-6,
    max_iter: int = 200,
) -> CrossValidation:
    """Choose the penalty by the loss on held-out rows. Pass `alpha_1se` or `alpha_min` to `fit`.

    It costs one `path` for each fold and one for all rows, in turn. Each fold is standardised, and
    refitted, on its own training rows.

    Args:
        cv: The number of folds, or each row's fold. Folds are runs of consecutive rows (of each
            class, for the logistic loss), as in scikit-learn.
        key: Shuffles the rows first. Pass one if they are sorted.

    The other arguments are those of `path`.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(40, 3))
        >>> choice = cross_validate(x, 2 * x[:, 0] + np.sin(np.arange(40)), 20)
        >>> print(choice.path.support[choice.alphas == choice.alpha_1se])
        [[ True False False]]
    """
    problem, _ = _prepare(x, y, loss, standardize, refit, sample_weight, n_classes, tol, max_iter)
    held_out = as_folds(cv, problem.target, key)
    return checked(_cross_validate(problem, _as_alphas(problem, alphas, min_ratio), held_out))


def _prepare(
    x: ArrayLike,
    y: ArrayLike,
    loss: str,
    standardize: bool,
    refit: bool,
    sample_weight: ArrayLike | None,
    n_classes: int | None,
    tol: float | Array,
    max_iter: int,
) -> tuple[_Problem, Classes | None]:
    x = as_matrix(x)
    target, classes = as_target(y, len(x), loss, n_classes)
    weights: Any = np.ones(len(x), x.dtype)
    if sample_weight is not None:
        weights = as_vector(sample_weight, "sample_weight", len(x)).astype(x.dtype)
    tol, max_iter = as_number(tol, "tol", x.dtype, positive=True), as_count(max_iter, "max_iter")
    return _Problem(x, target, weights, tol, max_iter, bool(standardize), bool(refit)), classes


def _as_alphas(problem: _Problem, alphas: Any, min_ratio: Any) -> Array:
    (n_rows, n_columns), dtype = problem.x.shape, problem.x.dtype
    if np.ndim(alphas) == 0:
        if min_ratio is None:
            min_ratio = 1e-3 if n_rows > n_columns else 1e-2
        min_ratio = as_number(min_ratio, "min_ratio", dtype, high=1, positive=True)
        return _grid(problem, min_ratio, as_count(alphas, "alphas"))
    if min_ratio is not None:
        raise ValueError("min_ratio shapes the default grid, but alphas are given. Drop one.")
    alphas = as_vector(alphas, "alphas", len(alphas)).astype(dtype)
    if is_concrete(alphas) and (least := np.asarray(alphas).min()) < 0:
        raise ValueError(f"alphas must be at least 0, but one is {least}.")
    return alphas


def _standardized(problem: _Problem, shares: Array) -> tuple[Design, Units, Array]:
    """The design, its units, and each standardised weight's penalty at α = 1."""
    design, units = _linear.design_of(problem.x, problem.target, shares)
    if not problem.standardize:
        return design, units, jnp.pad(1 / units.scale / units.y_scale, (1, 0))
    # These deviations are 1, but unlike the units they carry a derivative.
    z = design.z[:, 1:]
    deviations = safe_sqrt(matmul(shares, (z - column_mean(z, shares)) ** 2))
    return design, units, jnp.pad(jnp.where(deviations > 0, deviations, 1) / units.y_scale, (1, 0))


@functools.partial(jax.jit, static_argnames="n_alphas")
def _grid(problem: _Problem, min_ratio: Array, n_alphas: int) -> Array:
    design, _, rates = _standardized(problem, problem.weights / problem.weights.sum())
    scores = _linear.null_scores(design, _linear.null_weights(design))
    largest = (abs(_linear.gradient(design, scores)[1:]) / rates[1:, None]).max()
    return largest * min_ratio ** jnp.linspace(0, 1, n_alphas, dtype=largest.dtype)


def _solve_path(problem: _Problem, alphas: Array, weights: Array) -> Path:
    design, units, rates = _standardized(problem, weights / weights.sum())
    solver = _newton.prepare(design, problem.tol, problem.max_iter, len(alphas))
    # Any split of a weight among copies is optimal. The sparsest gives it all to the first.
    is_copy = jnp.pad(_linear.is_copy(problem.x), (1, 0))

    def solve_at(trail: tuple[Array, Array], step: tuple[Array, Array]) -> tuple[Any, Any]:
        (before, last), (alpha, stride) = trail, step
        # The path is straight until the support changes, so start where it was heading.
        ahead = last + stride * (last - before)
        start = jnp.where(ahead * last > 0, ahead, 0)
        penalty = jnp.where(is_copy, _newton.EXCLUDED, jnp.minimum(alpha * rates, _newton.EXCLUDED))
        lasso: Solution = _newton.solve(solver, penalty, start)
        support, final = (lasso.w[1:] != 0).any(axis=1), lasso
        if problem.refit:
            penalty, final = _newton.unpenalized(solver, support)
        converged = lasso.converged & final.converged
        separated = (problem.refit | (alpha == 0)) & _linear.is_separated(design, final.w)
        w = _newton.at_optimum(design, penalty, final.w, converged & ~separated)
        line = units.restore(w, is_penalized=(alpha > 0) & (not problem.refit))
        return (last, lasso.w), (support, *line, lasso.gap, lasso.n_iter, converged, separated)

    order = jnp.argsort(-alphas)
    falls = jnp.diff(alphas[order], prepend=alphas.max())
    strides = jnp.minimum(safe_divide(falls, jnp.roll(falls, 1)), 1)
    _, results = lax.scan(solve_at, (solver.null_w,) * 2, (alphas[order], strides))
    results = jax.tree.map(lambda part: part[jnp.argsort(order)], results)
    support, coef, intercept, gap, n_iter, converged, separated = results
    status = status_of(
        {
            NON_FINITE: any_non_finite(problem.x, problem.target.values, problem.weights),
            _BAD_WEIGHTS: (weights < 0).any() | (weights == 0).all(),
            WRONG_CLASSES: problem.target.is_miscounted
            | lacks_a_class(problem.target, problem.weights),
            OUT_OF_RANGE: any_non_finite(rates),
            out_of_range("alpha", "finite and at least 0"): ~(
                (alphas >= 0) & (alphas < jnp.inf)
            ).all(),
            _GAP_OPEN: ~converged.all(),
            SEPARABLE: separated.any(),
        }
    )
    status = status_of({OUT_OF_RANGE: ~failed(status) & any_non_finite(coef, intercept)}, status)
    fields = spoil((support, coef, intercept, gap * units.y_scale**2), failed(status))
    return Path(alphas, *fields, n_iter, status)


@jax.jit
def _path(problem: _Problem, alphas: Array) -> Path:
    return _solve_path(problem, alphas, problem.weights)


@jax.jit
def _fit(problem: _Problem, alpha: Array) -> Lasso:
    one = _solve_path(problem, alpha[None], problem.weights)
    return Lasso(
        support=one.support[0],
        coef=one.coef[0],
        intercept=one.intercept[0],
        _classes=None,
        alpha=alpha,
        duality_gap=one.duality_gap[0],
        n_iter=one.n_iter[0],
        status=one.status,
    )


@jax.jit
def _cross_validate(problem: _Problem, alphas: Array, held_out: Array) -> CrossValidation:
    # All rows go through the same compiled path as the folds, as one more fold.
    weights = jnp.pad(~held_out, ((1, 0), (0, 0)), constant_values=True) * problem.weights
    paths = lax.map(functools.partial(_solve_path, problem, alphas), weights)
    test_shares = shares_of(held_out, problem.weights)

    def fold_loss(fold: tuple[Array, Array, Array]) -> Array:
        coef, intercept, shares = fold
        errors = functools.partial(_linear.errors_of, problem.x, problem.target)
        return matmul(jax.vmap(errors)(coef, intercept), shares)

    fold_losses = lax.map(fold_loss, (paths.coef[1:], paths.intercept[1:], test_shares))
    losses = fold_losses.mean(axis=0)
    standard_errors = safe_sqrt(fold_losses.var(axis=0, ddof=1) / len(held_out))
    best = losses.argmin()
    alpha_1se = jnp.where(losses <= losses[best] + standard_errors[best], alphas, 0).max()

    status = status_of(
        {
            _BAD_WEIGHTS: ~((held_out * problem.weights).sum(axis=1) > 0).all(),
            RARE_CLASS: lacks_a_class(problem.target, weights),
        },
        jax.tree.map(jnp.any, paths.status),
    )
    status = status_of({OUT_OF_RANGE: ~failed(status) & any_non_finite(standard_errors)}, status)
    fields = (alphas[best], alpha_1se, alphas, losses, standard_errors, fold_losses)
    whole = jax.tree.map(lambda part: part[0], paths)
    return CrossValidation(*spoil(fields, failed(status)), whole, status)
