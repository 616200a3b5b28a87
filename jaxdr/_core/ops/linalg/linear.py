"""Linear solves."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular
from jax.scipy.sparse.linalg import cg

from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.numerics import matmul, power_of_two


def solve_or_nan(apply: Callable[[Array], Array], target: Array, max_iter: int = 5000) -> Array:
    """Solve `apply(x) = target` by conjugate gradients, for a positive definite `apply`.

    The result is NaN if the steps run out first: a wrong derivative must not pass.
    """
    tolerance = float(jnp.finfo(target.dtype).eps) ** 0.7

    def solve(apply: Callable[[Array], Array], target: Array) -> Array:
        unit = power_of_two(jnp.abs(target).max())
        solution = cg(apply, target / unit, tol=tolerance, maxiter=max_iter)[0]
        # The second term is what rounding leaves, for an `apply` whose norm is near 1.
        allowed = 1e-2 * jnp.linalg.norm(target / unit) + tolerance / 10 * jnp.linalg.norm(solution)
        is_wrong = ~(jnp.linalg.norm(apply(solution) - target / unit) <= allowed)
        return jnp.where(is_wrong, jnp.nan, solution * unit)

    # `cg` alone cannot be transposed: its starting point looks like a function of `target`.
    return lax.custom_linear_solve(apply, target, solve, symmetric=True)


def lower_inverses(factors: Array) -> Array:
    """The inverses of lower triangular matrices (k, D, D).

    Small ones go row by row: LAPACK's threads would take longer to wake, and then keep spinning.
    """
    identity = jnp.eye(factors.shape[-1], dtype=factors.dtype)
    if len(identity) > 128 or not tuning().is_cpu:
        return solve_triangular(factors, jnp.broadcast_to(identity, factors.shape), lower=True)

    def substitute(index: Array, inverses: Array) -> Array:
        row = factors[:, index]
        known = matmul(row[:, None], inverses)[:, 0]
        return inverses.at[:, index].set((identity[index] - known) / row[:, index, None])

    return lax.fori_loop(0, len(identity), substitute, jnp.zeros_like(factors))
