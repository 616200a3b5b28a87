"""The weights that rebuild each row from its neighbours."""

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.values.numerics import matmul, power_of_two, take


def mixture_weights(queries: Array, x: Array, indices: Array, reg: Array) -> Array:
    """(m, k): w ∝ (G / trace(G) + reg I)⁻¹ 1, for the Gram matrix G of the neighbours' offsets."""
    k = indices.shape[1]

    def solve(block: tuple[Array, Array]) -> Array:
        offsets = take(x, block[1]) - block[0][:, None]
        offsets = offsets / power_of_two(jnp.abs(offsets).max(axis=(1, 2), keepdims=True))
        gram = matmul(offsets, offsets.mT)
        trace = jnp.trace(gram, axis1=1, axis2=2)[:, None, None]
        gram = gram / jnp.where(trace > 0, trace, 1) + reg * jnp.eye(k, dtype=x.dtype)
        weights = _solve_many(gram, jnp.ones_like(gram[..., 0]))
        return weights / weights.sum(axis=1, keepdims=True)

    return map_blocks(solve, (queries, indices), block_rows(k * max(k, x.shape[1])))


def _solve_many(matrices: Array, targets: Array) -> Array:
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
