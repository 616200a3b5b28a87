"""Minimising loss(w) + Σ penalty·|w| by proximal Newton steps, and the minimum's derivative."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import xlogy

from jaxdr._core import Scalar, arrays, checks, record, static
from jaxdr.selection import _linear, _quadratic
from jaxdr.selection._columns import times
from jaxdr.selection._linear import Design
from jaxdr.selection._quadratic import Quadratic, solver_for, violations
from jaxdr.selection._sizes import with_room_for

EXCLUDED = 4.0
"""A penalty that keeps a weight at 0: on standardised columns, no optimal gradient exceeds 1."""

_SMALLEST_SET, _LARGEST_SET = 48, 4096


@record
class Solution:
    w: Array
    gap: Array
    n_iter: Array
    converged: Array


@record
class Solver:
    """What all solves on one design share. Nothing in it carries a derivative."""

    design: Design
    gram: Array | None
    """The Hessian, where it is constant and no larger than the data."""
    null_gradient: Array | None
    """If given, gradients come from this and `gram`, and no step reads the rows."""
    null_w: Array
    null_loss: Array
    allowed_gap: Array
    max_iter: Array
    polish: bool = static()
    """One more step after the gap closes: on correlated columns, it says little about `w`."""


class _Point(NamedTuple):
    w: Array
    scores: Array
    gradient: Array
    gap: Array
    noise: Array
    """The rounding error of the gradient."""


def prepare(design: Design, tol: Scalar, max_iter: Any, n_solves: int) -> Solver:
    """Set up for `n_solves` penalties. A long path trades the last digits for speed."""
    design, tol = lax.stop_gradient((design, tol))
    n_rows, width = design.z.shape
    null_w, is_long = _linear.null_weights(design), n_solves > 8
    null_scores = _linear.null_scores(design, null_w)
    null_loss = _linear.mean_loss(design, null_scores)
    gram = null_gradient = None
    if not design.is_logistic and width <= min(n_rows, _LARGEST_SET):
        gram = _linear.hessian(design, null_scores)
        null_gradient = _linear.gradient(design, null_scores) if is_long else None
    allowed_gap = tol * jnp.maximum(null_loss, 1 / n_rows)  # a fold may hold one class only
    return Solver(
        design, gram, null_gradient, null_w, null_loss, allowed_gap, max_iter, not is_long
    )


def solve(solver: Solver, penalty: Array, w: Array) -> Solution:
    """Step from `w` until the duality gap is small. `penalty` has one entry for each row of `w`."""
    penalty, w = lax.stop_gradient((jnp.broadcast_to(penalty[:, None], w.shape), w))

    def is_open(point: _Point) -> Array:
        return point.gap > solver.allowed_gap

    def must_go_on(state: tuple[_Point, Array, Array]) -> Array:
        point, n_iter, was_open = state
        return (is_open(point) | (was_open & solver.polish)) & (n_iter < solver.max_iter)

    def step(state: tuple[_Point, Array, Array]) -> tuple[_Point, Array, Array]:
        point, n_iter, _ = state
        w = _newton_target(solver, penalty, point, is_polish=~is_open(point))
        if solver.design.is_logistic:
            w = _backtrack(solver.design, penalty, point, w)
        return _evaluate(solver, penalty, w), n_iter + 1, is_open(point)

    first = (_evaluate(solver, penalty, w), jnp.int32(0), jnp.asarray(False))
    point, n_iter, _ = lax.while_loop(must_go_on, step, first)
    return Solution(point.w, point.gap, n_iter, point.gap <= solver.allowed_gap)


def _evaluate(solver: Solver, penalty: Array, w: Array) -> _Point:
    """The gradient, and the duality gap: a bound on how far the objective is above its minimum."""
    design = solver.design
    if solver.gram is not None and solver.null_gradient is not None:
        scores, gradient = design.y[:0], solver.null_gradient + arrays.matmul(solver.gram, w)
        mean_square = abs(2 * solver.null_loss + (w * (gradient + solver.null_gradient)).sum())
    else:
        scores = times(design.z, w)
        gradient = _linear.gradient(design, scores)
        mean_square = arrays.matmul(design.shares, _linear.residuals(design, scores) ** 2).sum()
    p, rest = _linear.probabilities(scores)
    curvature = arrays.matmul(design.shares, p * rest).sum() if design.is_logistic else 1
    # A penalty can be smaller than the gradient's rounding, and then no w would close the gap.
    noise = 4 * jnp.finfo(w.dtype).eps * (jnp.sqrt(mean_square) + curvature * jnp.linalg.norm(w))

    # The dual point is the residual, shrunk until no gradient exceeds its penalty.
    shrink = jnp.where(abs(gradient) > penalty + noise, (penalty + noise) / abs(gradient), 1)[
        1:
    ].min()
    if design.is_logistic:
        y = design.y
        if w.shape[1] == 1:
            p, y = jnp.hstack([p, rest]), jnp.hstack([y, 1 - y])
        dual = shrink * p + (1 - shrink) * y
        divergence = xlogy(dual, dual / jnp.maximum(p, jnp.finfo(p.dtype).tiny))
        loss_gap = arrays.matmul(design.shares, divergence).sum()
    else:
        loss_gap = (1 - shrink) ** 2 * mean_square / 2
    penalty_gap = jnp.maximum((penalty - noise) * abs(w) + shrink * gradient * w, 0)[1:].sum()
    # The bound assumes an optimal intercept, so what remains of its gradient counts too.
    intercept_gap = (jnp.maximum(abs(gradient[0]) - noise, 0) * (1 + abs(w[0]))).sum()
    return _Point(
        w, scores, gradient, jnp.maximum(loss_gap, 0) + penalty_gap + intercept_gap, noise
    )


def _newton_target(solver: Solver, penalty: Array, point: _Point, is_polish: Array) -> Array:
    """Minimise the loss's quadratic model over the nonzero weights and the most promising zeros."""
    w, gradient, penalty = point.w.ravel(), point.gradient.ravel(), penalty.ravel()
    excess, largest = violations(w, gradient, penalty), _largest_set(solver.design)
    n_nonzero, n_waiting = (w != 0).sum(), ((w == 0) & (excess > 0)).sum()
    # If the nonzero weights leave no room, the worst offenders take turns.
    priority = jnp.where((w != 0) & (n_nonzero < 0.95 * largest), jnp.inf, excess)
    # Violations up to this share of the penalty use about half of the allowed gap.
    share = solver.allowed_gap / (4 * (penalty * abs(w)).sum() + 4 * jnp.sqrt(solver.allowed_gap))
    allowed = jnp.where(is_polish, point.noise, share * penalty)

    def on_working_set(size: int) -> Array:
        if size == len(w):
            curvature = _curvature(solver, point.scores, None)
            return _quadratic.minimize(
                Quadratic(w, gradient, curvature, penalty), allowed, is_polish
            )
        chosen = arrays.top_k(priority.astype(jnp.float32), size)[1]
        curvature = _curvature(solver, point.scores, chosen)
        model = Quadratic(w[chosen], gradient[chosen], curvature, penalty[chosen])
        return w.at[chosen].set(_quadratic.minimize(model, allowed[chosen], is_polish))

    wanted = n_nonzero + jnp.minimum(n_waiting, 8 + n_nonzero // 4)
    return with_room_for(wanted, on_working_set, _SMALLEST_SET, largest).reshape(point.w.shape)


def _largest_set(design: Design) -> int:
    """Unless columns repeat, a solution has no more nonzero weights than there are equations."""
    n_rows, width = design.z.shape
    return min(min(width, n_rows + n_rows // 4 + 16) * design.y.shape[1], _LARGEST_SET)


def _curvature(solver: Solver, scores: Array, entries: Array | None) -> Array:
    if solver.gram is None:
        return _linear.hessian(solver.design, scores, entries)
    return solver.gram if entries is None else solver.gram[entries][:, entries]


def _backtrack(design: Design, penalty: Array, point: _Point, target: Array) -> Array:
    """Halve the step until the objective does not rise by more than its rounding error."""
    move = target - point.w
    score_move = times(design.z, move)

    def objective(length: Scalar) -> Array:
        loss = _linear.mean_loss(design, point.scores + length * score_move)
        return loss + (penalty * abs(point.w + length * move)).sum()

    ceiling = objective(0) * (1 + 16 * jnp.finfo(move.dtype).eps)
    length = lax.while_loop(
        lambda length: ~(objective(length) <= ceiling) & (length > 1e-9),
        lambda length: length / 2,
        jnp.ones((), move.dtype),
    )
    return jnp.where(length == 1, target, point.w + length * move)


@jax.custom_jvp
def at_optimum(design: Design, penalty: Array, w: Array, is_optimal: Array) -> Array:
    """The solution `w`, as a differentiable function of the design and the penalty."""
    return w


@at_optimum.defjvp
@arrays.at_full_precision
def _at_optimum_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """On the support, gradient + penalty·sign(w) stays 0: differentiate that, and solve for dw."""
    design, penalty, _, is_optimal = primals
    w = arrays.in_own_rule(lambda: at_optimum(*primals))
    is_free = (w != 0).at[0].set(True) | (penalty[:, None] == 0)

    def stationarity(design: Design, penalty: Array, w: Array) -> Array:
        gradient = _linear.gradient(design, times(design.z, w))
        return is_free * (gradient + penalty[:, None] * jnp.sign(w))

    def times_hessian(direction: Array) -> Array:
        in_w = functools.partial(stationarity, design, penalty)
        return jax.jvp(in_w, (w,), (is_free * direction,))[1]

    def solve_hessian(times_hessian: Callable[[Array], Array], rhs: Array) -> Array:
        def on_support(size: int) -> Array:
            chosen = arrays.top_k(is_free.ravel().astype(jnp.float32), size)[1]
            curvature = _linear.hessian(design, times(design.z, w), chosen)
            roughly = solver_for(curvature, is_free.ravel()[chosen], damping=64)

            def refine(_: int, guess: Array) -> Array:
                correction = roughly((rhs - times_hessian(guess)).ravel()[chosen])
                return guess.ravel().at[chosen].add(correction).reshape(w.shape)

            return lax.fori_loop(0, 4, refine, jnp.zeros_like(rhs))

        return with_room_for(is_free.sum(), on_support, _SMALLEST_SET, _largest_set(design))

    _, push = jax.jvp(functools.partial(stationarity, w=w), (design, penalty), tangents[:2])
    dw = lax.custom_linear_solve(times_hessian, -push, solve_hessian, symmetric=True)
    return w, checks.nan_where(dw, ~is_optimal | (is_free.sum() > _largest_set(design)))


def unpenalized(solver: Solver, support: Array) -> tuple[Array, Solution]:
    """The penalty that frees the supported columns and excludes the others, and its solution."""
    penalty = jnp.pad(jnp.where(support, 0, EXCLUDED), (1, 0)).astype(solver.null_w.dtype)
    return penalty, solve(solver, penalty, solver.null_w)
