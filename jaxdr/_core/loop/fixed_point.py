"""The derivative of a point that a step leaves where it is."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.scipy.sparse.linalg import gmres

from jaxdr._core.arrays.derivatives import in_own_rule
from jaxdr._core.arrays.loops import bounded_while
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr._core.values.numerics import power_of_two
from jaxdr._core.values.status import nan_where
from jaxdr._core.values.tracing import PyTree


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def at_fixed_point(
    step: Callable[[PyTree, PyTree], PyTree],
    max_steps: int,
    given: PyTree,
    point: PyTree,
    units: PyTree,
    holds: Array,
) -> PyTree:
    """`point`, with the derivative of the solution of point = step(given, point).

    `units` are the sizes of its leaves. The derivative is NaN unless `point` is said to `hold` the
    equation. If it holds it only roughly, `max_steps` further steps must reach the solution.
    """
    return point


@at_fixed_point.defjvp
@at_full_precision
def _jvp(
    step: Callable[[PyTree, PyTree], PyTree], max_steps: int, primals: tuple, tangents: tuple
) -> tuple[PyTree, PyTree]:
    given, _, units, holds = primals
    point = in_own_rule(lambda: at_fixed_point(step, max_steps, *primals))
    units = lax.stop_gradient(units)
    sizes, unravel = ravel_pytree(jax.tree.map(lambda a, b: b * jnp.ones_like(a), point, units))
    solution = point
    if max_steps:
        fixed = lax.stop_gradient((given, point))
        rest, is_cut = _rest_of_way(step, *fixed, sizes, holds, max_steps)
        solution, holds = jax.tree.map(jnp.add, point, rest), holds & ~is_cut
    pushed = jax.jvp(lambda given: step(given, solution), (given,), tangents[:1])[1]
    linear = jax.linearize(lambda point: step(given, point), solution)[1]

    def apply(move: Array) -> Array:
        return move - ravel_pytree(linear(unravel(move * sizes)))[0] / sizes

    move = lax.custom_linear_solve(apply, ravel_pytree(pushed)[0] / sizes, _solve, _solve)
    return point, unravel(nan_where(move, ~holds) * sizes)


def _rest_of_way(
    step: Callable[[PyTree, PyTree], PyTree],
    given: PyTree,
    point: PyTree,
    sizes: Array,
    is_wanted: Array,
    max_steps: int,
) -> tuple[PyTree, Array]:
    """The solution less `point`, and whether `max_steps` were too few.

    Where steps are slow, the derivative at a point some way off is nothing like the solution's.
    """
    start, unravel = ravel_pytree(point)

    def advance(state: tuple[Array, Array]) -> tuple[Array, Array]:
        new = ravel_pytree(step(given, unravel(state[0])))[0]
        allowed = _tolerance(new) * sizes + 4 * jnp.finfo(new.dtype).eps * jnp.abs(new)
        return new, (jnp.abs(new - state[0]) > allowed).any()

    (end, _), is_cut = bounded_while(lambda s: s[1], advance, (start, is_wanted), max_steps)
    return unravel(end - start), is_cut


def _tolerance(like: Array) -> float:
    return float(jnp.finfo(like.dtype).eps) ** 0.7


def _solve(apply: Callable[[Array], Array], target: Array) -> Array:
    unit, tolerance = power_of_two(jnp.abs(target).max()), _tolerance(target)
    options: Any = {"tol": tolerance, "restart": 40, "maxiter": 25, "solve_method": "incremental"}
    solution = gmres(apply, target / unit, **options)[0]
    is_right = jnp.linalg.norm(apply(solution) - target / unit) <= 1e-2 * jnp.linalg.norm(
        target / unit
    )
    return jnp.where(is_right, solution * unit, jnp.nan)
