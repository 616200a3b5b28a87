"""Minimising a quadratic plus an L1 penalty: the inner problem of a proximal Newton step."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from jaxdr._core import arrays


class Quadratic(NamedTuple):
    """q(v) = gradient·(v - start) + (v - start)'·curvature·(v - start)/2 + penalty·|v|."""

    start: Array
    gradient: Array
    curvature: Array
    penalty: Array

    def gradient_at(self, v: Array) -> Array:
        return self.gradient + arrays.matmul(self.curvature, v - self.start)

    def change(self, v: Array, gradient: Array, others: Array) -> Array:
        """q(others) - q(v), where `gradient` is the gradient at v. No large terms cancel."""
        moves = others - v
        smooth = moves * (gradient + arrays.matmul(moves, self.curvature) / 2)
        return (smooth + self.penalty * (abs(others) - abs(v))).sum(axis=-1)


def violations(w: Array, gradient: Array, penalty: Array) -> Array:
    """How far each weight is from optimal: negative for a zero with room to spare."""
    return jnp.where(w == 0, abs(gradient) - penalty, abs(gradient + penalty * jnp.sign(w)))


def minimize(q: Quadratic, allowed: Array, must_solve: Array) -> Array:
    """Lower q, if possible until the violations are within `allowed`.

    Gradient steps are enough where columns are nearly independent, and elsewhere they guess the
    signs. Linear solves then finish, however strongly the columns are correlated; `must_solve` asks
    for them even if no violation does.
    """
    v = q.start
    if len(v) > 128:  # below this a factorisation costs only a few gradient steps
        v = _gradient_steps(q, allowed)
    return _solve_on_signs(q, v, allowed, must_solve)


def solver_for(matrix: Array, free: Array, damping: float = 4) -> Callable[[Array], Array]:
    """Solves with the `free` part of a positive semi-definite matrix, and gives 0 elsewhere.

    The diagonal is raised by `damping` rounding errors, and by more until Cholesky succeeds, so
    that collinear columns give a finite answer.
    """
    eps = jnp.finfo(matrix.dtype).eps
    diagonal = jnp.maximum(jnp.diagonal(matrix), eps)
    is_diagonal = jnp.eye(len(free), dtype=bool)

    def has_failed(state: tuple[Array, Array]) -> Array:
        extra, lower = state
        return ~(jnp.diagonal(lower) > 0).all() & (extra < 1)

    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        raised = jnp.where(free, diagonal * (1 + state[0]), 1)
        damped = jnp.where(is_diagonal, raised, jnp.where(free[:, None] & free, matrix, 0))
        # The matrix is symmetric, and transposing it saves a copy into LAPACK's column order.
        return 16 * state[0], lax.linalg.cholesky(damped.T, symmetrize_input=False)

    first = (jnp.asarray(damping * eps, matrix.dtype), jnp.zeros_like(matrix))
    _, lower = lax.while_loop(has_failed, attempt, first)
    return lambda rhs: cho_solve((lower, True), jnp.where(free, rhs, 0))


class _Momentum(NamedTuple):
    v: Array
    gradient: Array
    ahead: Array
    gradient_ahead: Array
    bound: Array
    run: Array
    n_steps: Array


def _gradient_steps(q: Quadratic, allowed: Array) -> Array:
    """FISTA with restarts (O'Donoghue and Candès 2015), for the price of a few factorisations."""
    diagonal = jnp.maximum(jnp.diagonal(q.curvature), jnp.finfo(q.start.dtype).eps)

    def is_useful(s: _Momentum) -> Array:
        return (s.n_steps < len(s.v) // 24) & (
            violations(s.v, s.gradient, q.penalty) > allowed
        ).any()

    def step(s: _Momentum) -> _Momentum:
        rate = 1 / (s.bound * diagonal)
        moved = s.ahead - rate * s.gradient_ahead
        v = jnp.sign(moved) * jnp.maximum(abs(moved) - rate * q.penalty, 0)
        gradient, move = q.gradient_at(v), v - s.ahead
        # The bound on the curvature rises whenever a step meets more than it allows.
        is_safe = (move * (gradient - s.gradient_ahead - move / rate)).sum() <= 0
        v, gradient = jnp.where(is_safe, v, s.v), jnp.where(is_safe, gradient, s.gradient)
        run = jnp.where(is_safe & ((move * diagonal * (v - s.v)).sum() > 0), s.run + 1, 0)
        push = run / (run + 3)
        ahead, gradient_ahead = v + push * (v - s.v), gradient + push * (gradient - s.gradient)
        bound = jnp.where(is_safe, 0.9, 2.0).astype(v.dtype) * s.bound
        return _Momentum(v, gradient, ahead, gradient_ahead, bound, run, s.n_steps + 1)

    zero = jnp.zeros((), q.start.dtype)
    first = _Momentum(q.start, q.gradient, q.start, q.gradient, zero + 2, zero, jnp.int32(0))
    v = lax.while_loop(is_useful, step, first).v
    return jnp.where(q.change(q.start, q.gradient, v) <= 0, v, q.start)


def _solve_on_signs(q: Quadratic, v: Array, allowed: Array, must_solve: Array) -> Array:
    """With the signs fixed, q is a plain quadratic: solve, drop what changes sign, and repeat."""
    gradient = q.gradient_at(v)
    is_violated = violations(v, gradient, q.penalty) > allowed
    signs = jnp.where(v == 0, -jnp.sign(gradient), jnp.sign(v))
    halvings = 0.5 ** jnp.arange(7, dtype=v.dtype)

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        v, free, _ = state
        gradient = q.gradient_at(v)
        move = -solver_for(q.curvature, free)(gradient + q.penalty * signs)
        hits_zero_at = jnp.where((move * signs < 0) & (q.penalty > 0), -v / move, jnp.inf)
        # Going as far as the first zero cannot raise q. A longer step may drop many at once.
        first = jnp.minimum(hits_zero_at.min(), 1)
        lengths = jnp.append(first, jnp.maximum(halvings, first))[:, None]
        trials = jnp.where(hits_zero_at <= lengths, 0, v + lengths * move)
        best = q.change(v, gradient, trials).argmin()
        return trials[best], free & (hits_zero_at > lengths[best]), first < 1

    first = (v, (v != 0) | is_violated, must_solve | is_violated.any())
    return arrays.bounded_while(lambda state: state[2], step, first, len(v) + 1)[0][0]
