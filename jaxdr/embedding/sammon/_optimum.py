"""What the optimisers minimise, and how its minimum moves with the problem."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxdr._core.execution.contexts import framed
from jaxdr._core.execution.programs import compiled
from jaxdr._core.linalg.linear import solve_or_spoil
from jaxdr._core.method.states import State
from jaxdr._core.values.bundles import Bundle
from jaxdr._core.values.numerics import matmul, safe_divide
from jaxdr._core.values.status import spoil
from jaxdr.embedding.sammon._records import Pairs
from jaxdr.embedding.sammon._stress import curvature, stress

_MAGIC_FACTOR = 0.2


def objective(pairs: Pairs, penalty: Any, y: Array) -> Array:
    """The loss of a map in `Pairs.unit`, times n / 4: its curvature is near 1 for any data."""
    value = stress(y, pairs) + (0 if penalty is None else penalty(y * pairs.unit))
    return value * (len(y) / 4)


def optimizer_of(pairs: Pairs, optimizer: Any) -> optax.GradientTransformation:
    """The optimiser that the setting stands for."""
    if optimizer != "pseudo_newton":
        return optimizer or optax.lbfgs()

    def newton_step(gradient: Array, y: Array) -> Array:
        second = jnp.zeros_like(y).at[pairs.twins].add(curvature(y, pairs))
        return -_MAGIC_FACTOR * safe_divide(gradient, jnp.abs(second) * (len(y) / 4))

    halving = optax.scale_by_backtracking_linesearch(
        max_backtracking_steps=30, slope_rtol=0, decrease_factor=0.5, increase_factor=2.0**30
    )
    return optax.chain(optax.stateless(newton_step), halving)


def at_optimum(problem: Bundle, state: State) -> Array:
    """The last map, with the derivative of the minimum that it stands at; NaN if it is none."""
    return _following((problem.pairs, problem.penalty), state.params, state.converged)


@jax.custom_jvp
def _following(problem: tuple[Pairs, Any], embedding: Array, converged: Array) -> Array:
    return embedding


@_following.defjvp
@framed
def _following_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    problem, embedding, converged = primals
    return _following(*primals), _shift(problem, embedding, converged, tangents[0])


@compiled
def _shift(problem: Any, embedding: Array, converged: Array, change: Any) -> Array:
    """The gradient g stays 0, so H dy = -dg: solved off the rigid motions, along which H is 0."""
    unit, eps = problem[0].unit, float(jnp.finfo(embedding.dtype).eps)
    y, gradient = embedding / unit, jax.grad(objective, argnums=2)

    def hessian(v: Array) -> Array:
        return jax.jvp(lambda y: gradient(*problem, y), (y,), (v.reshape(y.shape),))[1].ravel()

    motions = jnp.linalg.qr(_rigid_motions(lax.stop_gradient(y)))[0]
    if problem[1] is not None:  # it may resist some of them
        stiffness, mixtures = jnp.linalg.eigh(matmul(lax.map(hessian, motions.T), motions))
        motions = matmul(motions, mixtures) * (stiffness < eps**0.5)

    def across(v: Array) -> Array:
        return v - matmul(motions, matmul(v, motions))

    # The ridge keeps the solve finite where the map has more axes than the data.
    def system(v: Array) -> Array:
        return across(hessian(across(v))) + (v - across(v)) + eps**0.7 * v

    push = jax.jvp(lambda problem: gradient(*problem, y), (problem,), (change,))[1]
    # Spoilt on both sides, one for each mode of differentiation.
    shift = across(solve_or_spoil(system, -across(spoil(push, ~converged).ravel())))
    return spoil(unit * shift.reshape(y.shape), ~converged)


def _rigid_motions(y: Array) -> Array:
    """(nd, d(d + 1) / 2): the velocities of a shift along each axis, and a turn in each plane."""
    centered, axes = y - y.mean(axis=0), jnp.eye(y.shape[1], dtype=y.dtype)
    shifts = [jnp.broadcast_to(axis, y.shape) for axis in axes]
    turns = [
        centered[:, a, None] * axes[b] - centered[:, b, None] * axes[a]
        for a, b in itertools.combinations(range(len(axes)), 2)
    ]
    return jnp.stack([motion.ravel() for motion in shifts + turns], axis=1)
