"""Scaling, sums and transposes of sparse rows."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.execution.blocks import sum_blocks
from jaxdr._core.execution.devices import placed_like
from jaxdr._core.sparse._rows import (
    CHUNK_WIDTH,
    SparseRows,
    add_at,
    entries,
    from_csr,
    from_entries,
    sum_chunks,
)
from jaxdr._core.values.numerics import take
from jaxdr._core.values.tracing import ceil_div, is_concrete


def with_values(x: SparseRows, values: Array) -> SparseRows:
    """The same places with other values, which must leave the padding at 0."""
    return dataclasses.replace(x, _values=values)


def scale_rows(x: SparseRows, factors: Array) -> SparseRows:
    """`x * factors[:, None]`, for finite factors."""
    return with_values(x, x._values * take(factors, x._rows)[:, None])


def scale_columns(x: SparseRows, factors: Array) -> SparseRows:
    """`x * factors`, for finite factors."""
    return with_values(x, x._values * take(factors, x._columns))


def dense_rows(x: SparseRows, indices: Array) -> Array:
    """`x[indices]` as a dense block, at about the cost of filling it. Indices may be traced."""
    most_chunks = min(ceil_div(x.shape[1], x._values.shape[1]), len(x._rows))
    first = jnp.searchsorted(x._rows, indices).astype(jnp.int32)
    chunks = first[:, None] + jnp.arange(most_chunks, dtype=jnp.int32)
    is_own = x._rows.at[chunks].get(mode="fill", fill_value=-1) == indices[:, None]
    values = jnp.where(is_own[..., None], x._values.at[chunks].get(mode="clip"), 0)
    places = jnp.arange(len(indices))[:, None, None], x._columns.at[chunks].get(mode="clip")
    return jnp.zeros((len(indices), x.shape[1]), x.dtype).at[places].add(values)


def row_sums(x: SparseRows) -> Array:
    """`x.sum(axis=1)`."""
    return sum_chunks(x, x._values.sum(axis=1))


def row_squares(x: SparseRows) -> Array:
    """The squared norm of each row."""
    return sum_chunks(x, jnp.square(x._values).sum(axis=1))


def row_sizes(x: SparseRows) -> Array:
    """The largest absolute value in each row."""
    return jnp.zeros(len(x), x.dtype).at[x._rows].max(jnp.abs(x._values).max(axis=1))


def column_sums(x: SparseRows) -> Array:
    """`x.sum(axis=0)`."""
    return sums_by_label(x, jnp.zeros(len(x), jnp.int32), 1)[0]


def column_squares(x: SparseRows, center: Array | None = None, n: Any = None) -> Array:
    """`((x[:n] - center) ** 2).sum(axis=0)`, for rows that are empty past n. Subtracts first."""
    if center is None:
        return column_sums(with_values(x, jnp.square(x._values)))
    is_nonzero = x._values != 0
    offsets = jnp.where(is_nonzero, x._values - take(center, x._columns), 0)
    n_zeros = (len(x) if n is None else n) - column_sums(
        with_values(x, is_nonzero.astype(jnp.int32))
    )
    # The last term is 0, but it holds the derivative with respect to the stored zeros.
    zeros = column_sums(with_values(x, jnp.where(is_nonzero, 0, x._values)))
    stored = column_squares(with_values(x, offsets))
    return stored + n_zeros.astype(x.dtype) * jnp.square(center) - 2 * center * zeros


def sums_by_label(x: SparseRows, labels: Array, n_labels: int) -> Array:
    """The sum of the rows with each label, (n_labels, columns), in one visit to the nonzeros."""

    def block_sum(block: tuple[Array, Array, Array], is_new: Array) -> Array:
        values, columns, rows = block
        places = take(labels, rows)[:, None], columns
        totals = jnp.zeros((n_labels, x.shape[1]), x.dtype)
        totals = add_at(totals, places, jnp.where(is_new[:, None], values, 0))
        return lax.optimization_barrier(totals)  # or XLA scatters straight into the running sum

    # Blocks keep long sums accurate. Each has about as many entries as the result.
    size = max(n_labels * x.shape[1] // x._values.shape[1], 2**12)
    return sum_blocks(block_sum, entries(x), size)


def transpose(x: SparseRows) -> SparseRows:
    """`x.T`, so that `transpose(x) @ dense` gathers, which is four times as quick as scattering.

    Call it once, and outside `jit` where possible: under a trace it sorts every entry.
    """
    width = CHUNK_WIDTH // 2  # most words are rare, so columns are shorter than rows
    if is_concrete(x):
        return from_csr(x.to_scipy().T.tocsr(), width)
    n_chunks = x._values.size // width + x.shape[1]
    rows, is_kept = jnp.broadcast_to(x._rows[:, None], x._columns.shape), _is_stored(x)
    return from_entries(x._values, x._columns, rows, is_kept, x.shape[::-1], n_chunks, width)


def without_zeros(x: SparseRows) -> SparseRows:
    """Drop stored zeros, so that the chunks depend on the matrix alone, not on where it is from."""
    if is_concrete(x):
        return placed_like(from_csr(x.to_scipy()), x)
    rows = jnp.broadcast_to(x._rows[:, None], x._columns.shape)
    return from_entries(x._values, rows, x._columns, x._values != 0, x.shape, len(x._rows))


def _is_stored(x: SparseRows) -> Array:
    """False for padding, but true for a stored zero, which may carry a derivative."""
    is_first = jnp.diff(x._rows, prepend=-1) != 0
    starts_row = is_first[:, None] & (jnp.arange(x._columns.shape[1]) == 0)
    return (x._columns != 0) | starts_row  # columns rise along a row, and padding names column 0


def with_n_rows(x: SparseRows, n_rows: int, n_chunks: int | None = None) -> SparseRows:
    """With empty rows added or dropped at the end, and likewise chunks. `x` must be concrete."""
    values, columns, rows = x._on_host()
    spare, kept = (0, max((n_chunks or 0) - len(rows), 0)), slice(n_chunks)
    parts = [
        np.pad(part, (spare, (0, 0)))[kept] if spare[1] else part[kept]
        for part in (values, columns)
    ]
    rows = np.minimum(np.pad(rows, spare, "edge"), n_rows - 1)[kept]
    values, columns, rows = jax.device_put((*parts, rows))
    return SparseRows(values, columns, rows, (n_rows, x.shape[1]))
