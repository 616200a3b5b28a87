"""Positive definite systems: matrix-free ones for implicit derivatives, and many small ones."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.sparse.linalg import cg

from jaxdr._core.numerics import matmul, power_of_two


def solve_or_spoil(apply: Callable[[Array], Array], target: Array, max_iter: int = 5000) -> Array:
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


def solve_many(matrices: Array, targets: Array) -> Array:
    """Solve m small positive definite systems (m, k, k) for their targets (m, k).

    Gauss-Jordan elimination runs across the systems at once, where LAPACK takes them one by one.
    """

    def eliminate(index: Array, table: Array) -> Array:
        row = table[index] / table[index, index]
        is_pivot = jnp.arange(len(table))[:, None, None] == index
        return jnp.where(is_pivot, row, table - table[:, index, None] * row)

    def solve(_: object, targets: Array) -> Array:
        table = jnp.concatenate([matrices, targets[..., None]], axis=2).transpose(1, 2, 0)
        return lax.fori_loop(0, len(table), eliminate, table)[:, -1].T

    def apply(solutions: Array) -> Array:
        return matmul(matrices, solutions[..., None])[..., 0]

    return lax.custom_linear_solve(apply, targets, solve, symmetric=True)
