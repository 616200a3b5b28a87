"""The weights that rebuild each row from its neighbours."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import Rows, SparseRows, arrays, checks, is_sparse, ops, sparse


def mixture_weights(queries: Rows | None, x: Rows, indices: Array, reg: Array) -> Array:
    """(m, k): w ∝ (G / trace(G) + reg I)⁻¹ 1, for the Gram matrix G of the neighbours' offsets.

    The queries are by default the rows themselves, and then a row that lists itself gives that
    entry no weight.
    """
    k = indices.shape[1]
    is_listed = (indices != jnp.arange(len(indices))[:, None]) | (queries is not None)

    def solve(gram: Array, is_listed: Array) -> Array:
        trace = jnp.trace(gram, axis1=1, axis2=2)[:, None, None]
        gram = gram / jnp.where(trace > 0, trace, 1) + reg * jnp.eye(k, dtype=x.dtype)
        weights = _solve_many(gram, is_listed.astype(gram.dtype))
        has_none = ~is_listed.any(axis=1, keepdims=True)  # where all rows are copies of one
        return weights / jnp.where(has_none, 1, weights.sum(axis=1, keepdims=True))

    if is_sparse(x) or is_sparse(queries):
        ruler: Any = ops.ruler_for(checks.EUCLIDEAN, x, queries)
        groups = jnp.c_[ruler.first + jnp.arange(len(indices), dtype=jnp.int32), indices]
        return arrays.map_blocks(
            lambda some: solve(_sparse_grams(ruler.queries, some[0]), some[1]),
            (groups, is_listed),
            8,
        )
    rows = x if queries is None else queries.astype(x.dtype), indices, is_listed
    size = arrays.block_rows(k * max(k, x.shape[1]))
    return arrays.map_blocks(
        lambda block: solve(_grams(block[0], arrays.take(x, block[1])), block[2]), rows, size
    )


def _grams(rows: Array, neighbors: Array) -> Array:
    offsets = neighbors - rows[:, None]
    offsets = offsets / arrays.power_of_two(jnp.abs(offsets).max(axis=(1, 2), keepdims=True))
    return arrays.matmul(offsets, offsets.mT)


def _sparse_grams(x: SparseRows, groups: Array) -> Array:
    """For groups (m, 1 + k) of a row and its neighbours."""

    def add(grams: Array, block: Array, _: Array) -> Array:
        rows = block.reshape(*groups.shape, -1)
        offsets = rows[:, 1:] - rows[:, :1]
        return grams + arrays.matmul(offsets, offsets.mT)

    none = jnp.zeros((len(groups), *[groups.shape[1] - 1] * 2), x.dtype)
    return sparse.over_used_columns(x, groups.ravel(), add, none)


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
        return arrays.matmul(matrices, solutions[..., None])[..., 0]

    return lax.custom_linear_solve(apply, targets, solve, symmetric=True)
