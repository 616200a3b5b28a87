"""Fitting a small linear model without an L1 penalty, by Newton's method."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import arrays
from jaxdr.selection import _linear
from jaxdr.selection._linear import Design
from jaxdr.selection._quadratic import solver_for

_MAX_STEPS = 100


class _Descent(NamedTuple):
    w: Array
    move: Array
    value: Array
    is_open: Array
    n_steps: Array


def minimize(design: Design, start: Array, ridge: float = 0.0) -> tuple[Array, Array]:
    """The weights that minimise loss + ridge·|w|²/2, and whether they were reached.

    The squared loss takes more than one step too: the later ones mend the first one's rounding.
    """
    eps, is_free = jnp.finfo(start.dtype).eps, jnp.ones(start.size, bool)

    def step(s: _Descent) -> _Descent:
        w = s.w + s.move
        scores, square = arrays.matmul(design.z, w), (w**2).sum()
        value = _linear.mean_loss(design, scores) + ridge * square / 2
        gradient = _linear.gradient(design, scores) + ridge * w
        curvature = _linear.hessian(design, scores) + ridge * jnp.eye(w.size, dtype=w.dtype)
        move = -solver_for(curvature, is_free)(gradient.ravel()).reshape(w.shape)
        is_open = -(gradient * move).sum() > 8 * eps * (value + eps * square)
        taken = _Descent(w, move, value, is_open, s.n_steps + 1)
        if not design.is_logistic:
            return taken
        halved = s._replace(move=s.move / 2, n_steps=s.n_steps + 1)
        is_lower = ~(value > s.value * (1 + 32 * eps))
        return jax.tree.map(lambda a, b: jnp.where(is_lower, a, b), taken, halved)

    endless = jnp.asarray(jnp.inf, start.dtype)
    first = _Descent(start, jnp.zeros_like(start), endless, jnp.asarray(True), jnp.int32(0))
    last = lax.while_loop(lambda s: s.is_open & (s.n_steps < _MAX_STEPS), step, first)
    return jnp.where(last.is_open, last.w, last.w + last.move), ~last.is_open
