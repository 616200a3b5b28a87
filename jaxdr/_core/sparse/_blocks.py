"""A few sparse rows at a time, made dense in the columns that they use."""

from collections.abc import Callable
from typing import TypeVar

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import running_count
from jaxdr._core.sparse._rows import SparseRows, entries
from jaxdr._core.values.numerics import take
from jaxdr._core.values.tracing import ceil_div

T = TypeVar("T")

_CHUNKS_AT_ONCE = 256


def dense_rows(x: SparseRows, indices: Array) -> Array:
    """`x[indices]` as a dense block, at about the cost of filling it. Indices may be traced."""
    most_chunks = min(ceil_div(x.shape[1], x._values.shape[1]), len(x._rows))
    first = jnp.searchsorted(x._rows, indices).astype(jnp.int32)
    chunks = first[:, None] + jnp.arange(most_chunks, dtype=jnp.int32)
    is_own = x._rows.at[chunks].get(mode="fill", fill_value=-1) == indices[:, None]
    values = jnp.where(is_own[..., None], x._values.at[chunks].get(mode="clip"), 0)
    positions = jnp.arange(len(indices))[:, None, None], x._columns.at[chunks].get(mode="clip")
    return jnp.zeros((len(indices), x.shape[1]), x.dtype).at[positions].add(values)


def in_slots(x: SparseRows, indices: Array, slots: Array, width: int) -> Array:
    """`x[indices]` with column j at `slots[j]`, if that is under `width`. It visits no others."""

    def fill(block: Array, owners: Array, values: Array, columns: Array) -> Array:
        return block.at[owners[:, None], take(slots, columns)].add(values, mode="drop")

    return _over_chunks(x, indices, fill, jnp.zeros((len(indices), width), x.dtype))


def over_used_columns(
    x: SparseRows, indices: Array, visit: Callable[[T, Array, Array], T], state: T
) -> T:
    """Fold `state = visit(state, block, slots)` over the columns that `x[indices]` uses.

    Most often they fit in one `block`. It holds column j at `slots[j]`, and its last two columns
    are 0: the first stands for the unused columns, once, and the other for those of other turns.
    """
    size = min(x.shape[1], max(len(indices) * entries(x)[0].size // len(x), 64))

    def mark(is_used: Array, owners: Array, values: Array, columns: Array) -> Array:
        return is_used.at[columns].set(True, mode="promise_in_bounds")

    is_used = _over_chunks(x, indices, mark, jnp.zeros(x.shape[1], bool))
    ranks = running_count(is_used)

    def visit_part(part: Array, state: T) -> T:
        positions = ranks - 1 - part * size
        is_here = is_used & (positions >= 0) & (positions < size)
        block = in_slots(x, indices, jnp.where(is_here, positions, size + 2), size + 2)
        elsewhere = size + (is_used | (part > 0)).astype(jnp.int32)
        return visit(state, block, jnp.where(is_here, positions, elsewhere))

    return lax.fori_loop(0, jnp.maximum(ceil_div(ranks[-1], size), 1), visit_part, state)


def _over_chunks(x: SparseRows, indices: Array, visit: Callable[..., T], state: T) -> T:
    """Fold `visit(state, owners, values, columns)` over those rows' chunks, however many."""
    values, columns, rows = entries(x)
    first, last = jnp.searchsorted(rows, jnp.stack([indices, indices + 1])).astype(jnp.int32)
    ends = jnp.cumsum(last - first, dtype=jnp.int32)

    def visit_batch(batch: Array, state: T) -> T:
        turns = batch * _CHUNKS_AT_ONCE + jnp.arange(_CHUNKS_AT_ONCE, dtype=jnp.int32)
        owners = jnp.searchsorted(ends, turns, side="right")  # out of range, past the last chunk
        chunks = turns + take(last - ends, owners, "clip")
        used = jnp.where((turns < ends[-1])[:, None], take(columns, chunks, "clip"), 0)
        return visit(state, owners, take(values, chunks, "clip"), used)

    return lax.fori_loop(0, ceil_div(ends[-1], _CHUNKS_AT_ONCE), visit_batch, state)
