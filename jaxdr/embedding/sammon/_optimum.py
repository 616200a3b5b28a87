"""How the minimum of a loss on distances moves with the problem: implicit differentiation."""

import functools
import itertools
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import arrays, checks, compiled, ops
from jaxdr.embedding.sammon._records import Problem


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def at_optimum(objective: Callable, problem: Problem, embedding: Array, converged: Array) -> Array:
    """The last map, with the derivative of the minimum that it stands at; NaN if it is none."""
    return embedding


@at_optimum.defjvp
@arrays.at_full_precision
def _at_optimum_jvp(objective: Callable, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    problem, _, converged = primals
    embedding = arrays.in_own_rule(lambda: at_optimum(objective, *primals))
    shift = _shift(objective, problem, embedding, converged, tangents[0].pairs, tangents[0].penalty)
    return embedding, shift


@compiled
def _shift(
    objective: Callable, problem: Problem, embedding: Array, converged: Array, *change: object
) -> Array:
    """The gradient g stays 0, so H dy = -dg: solved off the rigid motions, along which H is 0."""
    unit, eps = problem.pairs.unit, float(jnp.finfo(embedding.dtype).eps)
    y, given = embedding / unit, (problem.pairs, problem.penalty)
    gradient = jax.grad(partial(objective, n_iter=problem.max_iter), argnums=2)

    def hessian(v: Array) -> Array:
        return jax.jvp(lambda y: gradient(*given, y), (y,), (v.reshape(y.shape),))[1].ravel()

    motions = jnp.linalg.qr(_rigid_motions(y))[0]
    if problem.penalty is not None:  # it may resist some of them
        resistance = arrays.matmul(lax.map(hessian, motions.T), motions)
        stiffness, mixtures = jnp.linalg.eigh(lax.stop_gradient(resistance))
        motions = arrays.matmul(motions, mixtures) * (stiffness < eps**0.5)

    def across(v: Array) -> Array:
        return v - arrays.matmul(motions, arrays.matmul(v, motions))

    # The ridge keeps the solve finite where the map has more axes than the data.
    def system(v: Array) -> Array:
        return across(hessian(across(v))) + (v - across(v)) + eps**0.7 * v

    push = jax.jvp(lambda *given: gradient(*given, y), given, change)[1]
    # NaN on both sides, one for each mode of differentiation.
    shift = across(ops.solve_or_nan(system, -across(checks.nan_where(push, ~converged).ravel())))
    return checks.nan_where(unit * shift.reshape(y.shape), ~converged)


def _rigid_motions(y: Array) -> Array:
    """(nd, d(d + 1) / 2): the velocities of a shift along each axis, and a turn in each plane."""
    centered, axes = y - y.mean(axis=0), jnp.eye(y.shape[1], dtype=y.dtype)
    shifts = [jnp.broadcast_to(axis, y.shape) for axis in axes]
    turns = [
        centered[:, a, None] * axes[b] - centered[:, b, None] * axes[a]
        for a, b in itertools.combinations(range(len(axes)), 2)
    ]
    return jnp.stack([motion.ravel() for motion in shifts + turns], axis=1)
