"""Finding the copies of a row by hashes, and putting rows in another order."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import sparse
from jaxdr._core.checks.metrics import Metric
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.sparse import SparseRows
from jaxdr._core.sparse._rows import Rows
from jaxdr._core.values.numerics import Count, Valid, scrambled, take, valid_mask


def sorted_by_hash(x: Rows, n: Valid, ignores_columns: bool = False) -> tuple[Array, Array]:
    """An order that the rows' values decide, with padding last; and where the value changes."""
    rows = jnp.arange(len(x), dtype=jnp.int32)
    *keys, order = lax.sort((~valid_mask(x, n), *hashes_of(x, ignores_columns), rows), num_keys=3)
    return order, jnp.stack([key != jnp.roll(key, 1) for key in keys]).any(axis=0) | (rows == 0)


def hashes_of(x: Rows, ignores_columns: bool = False) -> list[Array]:
    """Two for each row, of 32 bits each."""
    values, columns = sparse.entries(x)[:2] if is_sparse(x) else (x, jnp.arange(x.shape[1]))

    def bits_of(values: Array) -> Array:
        return jnp.where(values == 0, 0, values).astype(jnp.float32).view(jnp.uint32)

    bits = scrambled(bits_of(values))
    if values.dtype == jnp.float64:
        bits += bits_of(values - lax.reduce_precision(values, 8, 23))
    salts = 2 * scrambled(columns.astype(jnp.uint32) * (not ignores_columns)) + 1
    hashes = [scrambled(bits * salts * odd).sum(axis=1, dtype=jnp.uint32) for odd in (1, 7)]
    return [sparse.sum_chunks(x, each) for each in hashes] if is_sparse(x) else hashes


def first_copies(metric: Metric, x: Any, n: Count) -> Array:
    """For each row, the first that equals it; under the cosine, the first in its direction."""
    if metric.name == "cosine" and is_sparse(x):
        values, _, rows = sparse.entries(x)
        sizes = take(sparse.row_sizes(x), rows)[:, None]
        x = sparse.with_values(x, jnp.where(values == 0, 0, values / sizes))
    elif metric.name == "cosine":
        x = x / jnp.abs(x).max(axis=1, keepdims=True)
    order, is_new = sorted_by_hash(x, n)
    starts = lax.cummax(jnp.where(is_new, jnp.arange(len(x), dtype=jnp.int32), 0))
    return order.at[order].set(take(order, starts), unique_indices=True)


def reordered(x: Rows, order: Array, is_square: bool) -> Rows:
    """`x[order]` for a permutation, of the columns too if they stand for the rows."""
    if not is_sparse(x):
        return take(x, order)[:, order] if is_square else take(x, order)
    values, columns, owners = sparse.entries(x)
    positions = order.at[order].set(jnp.arange(len(x), dtype=jnp.int32))
    chunks = jnp.argsort(take(positions, owners), stable=True)
    columns = take(positions, columns) if is_square else columns
    return SparseRows(values[chunks], columns[chunks], take(positions, owners)[chunks], x.shape)
