"""The warm-started path, of which a fit is one point and a cross-validation several."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import (
    Flag,
    PyTree,
    Role,
    arrays,
    checks,
    compiled,
    status_of,
)
from jaxdr.selection import _columns, _linear
from jaxdr.selection._folds import RARE_CLASS, Folds, lacks_a_class, shares_of
from jaxdr.selection._linear import Design, Units
from jaxdr.selection._model import OUT_OF_RANGE, SEPARABLE
from jaxdr.selection._target import WRONG_CLASSES, loses_squares
from jaxdr.selection.lasso import _newton
from jaxdr.selection.lasso._newton import Solution
from jaxdr.selection.lasso._records import CrossValidation, Lasso, Path, Problem

_GAP_OPEN = Flag(
    "not_converged",
    "The solver stopped before it converged: the duality gap is above tol. Raise max_iter or tol, "
    "or drop columns that nearly repeat others.",
)


@compiled
def default_alphas(problem: Problem, min_ratio: Array, n_alphas: int) -> Array:
    design, _, rates = _standardized(problem, problem.weights / problem.weights.sum())
    scores = _linear.null_scores(design, _linear.null_weights(design))
    largest = (abs(_linear.gradient(design, scores)[1:]) / rates[1:, None]).max()
    return largest * min_ratio ** jnp.linspace(0, 1, n_alphas, dtype=largest.dtype)


@compiled(Role.MINOR_STAGE)
def solve_one(problem: Problem, alpha: Array) -> Lasso:
    one = _weighted_path(problem, alpha[None], problem.weights)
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


@compiled
def solve_path(problem: Problem, alphas: Array) -> Path:
    return _weighted_path(problem, alphas, problem.weights)


@compiled
def solve_folds(problem: Problem, alphas: Array, folds: Folds) -> CrossValidation:
    # All rows go through the same compiled path as the folds, as one more fold.
    weights = jnp.pad(folds.train, ((1, 0), (0, 0)), constant_values=1) * problem.weights
    paths = lax.map(functools.partial(_weighted_path, problem, alphas), weights)
    test_shares = shares_of(folds.test, problem.weights)

    def fold_loss(fold: tuple[Array, Array, Array]) -> Array:
        coef, intercept, shares = fold
        errors = functools.partial(_linear.errors_of, problem.x, problem.target)
        return arrays.matmul(jnp.where(shares > 0, jax.vmap(errors)(coef, intercept), 0), shares)

    fold_losses = lax.map(fold_loss, (paths.coef[1:], paths.intercept[1:], test_shares))
    losses = fold_losses.mean(axis=0)
    standard_errors = arrays.safe_sqrt(fold_losses.var(axis=0) / max(len(fold_losses) - 1, 1))
    best = losses.argmin()
    alpha_1se = jnp.where(losses <= losses[best] + standard_errors[best], alphas, 0).max()

    status = status_of(
        {
            checks.BAD_WEIGHTS: ~((folds.test * problem.weights).sum(axis=1) > 0).all(),
            checks.UNDERFLOW: loses_squares(problem.target),
            RARE_CLASS: lacks_a_class(problem.target, weights),
        },
        jax.tree.map(jnp.any, paths.status),
    )
    status = status_of(
        {OUT_OF_RANGE: ~checks.failed(status) & checks.any_non_finite(standard_errors)}, status
    )
    fields = (alphas[best], alpha_1se, alphas, losses, standard_errors, fold_losses)
    whole = jax.tree.map(lambda part: part[0], paths)
    return CrossValidation(*fields, whole, status)


def _standardized(problem: Problem, shares: Array) -> tuple[Design, Units, Array]:
    """The design, its units, and each standardised weight's penalty at α = 1."""
    design, units = _linear.design_of(problem.x, problem.target, shares)
    if not problem.standardize:
        return design, units, jnp.pad(1 / units.scale / units.y_scale, (1, 0))
    deviations = _columns.deviations_of(design.z, shares)
    return design, units, jnp.pad(jnp.where(deviations > 0, deviations, 1) / units.y_scale, (1, 0))


def _weighted_path(problem: Problem, alphas: Array, weights: Array) -> Path:
    design, units, rates = _standardized(problem, weights / weights.sum())
    solver = _newton.prepare(design, problem.tol, problem.max_iter, len(alphas))
    # Every split of a weight among copies is optimal. The sparsest gives it all to the first.
    is_copy = jnp.pad(_columns.is_copy(problem.x, weights > 0), (1, 0))

    def solve_at(trail: tuple[Array, Array], step: tuple[Array, Array]) -> tuple[PyTree, PyTree]:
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
    strides = jnp.minimum(arrays.safe_divide(falls, jnp.roll(falls, 1)), 1)
    _, results = lax.scan(solve_at, (solver.null_w,) * 2, (alphas[order], strides))
    results = jax.tree.map(lambda part: part[jnp.argsort(order)], results)
    support, coef, intercept, gap, n_iter, converged, separated = results
    is_alpha_valid = ((alphas >= 0) & (alphas < jnp.inf)).all()
    status = status_of(
        {
            checks.NON_FINITE: checks.any_non_finite(
                problem.x, problem.target.values, problem.weights
            ),
            checks.BAD_WEIGHTS: checks.are_bad(weights),
            WRONG_CLASSES: problem.target.is_miscounted
            | lacks_a_class(problem.target, problem.weights),
            OUT_OF_RANGE: checks.any_non_finite(rates),
            checks.out_of_range("alpha", "finite and at least 0"): ~is_alpha_valid,
            _GAP_OPEN: ~converged.all(),
            SEPARABLE: separated.any(),
        }
    )
    status = status_of(
        {OUT_OF_RANGE: ~checks.failed(status) & checks.any_non_finite(coef, intercept)}, status
    )
    return Path(alphas, support, coef, intercept, gap * units.y_scale**2, n_iter, status)
