"""Scaling, sums and transposes of sparse rows."""

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arrays.blocks import sum_blocks
from jaxdr._core.runtime.devices import placed_like
from jaxdr._core.sparse._rows import (
    CHUNK_WIDTH,
    Rows,
    SparseRows,
    add_at,
    entries,
    from_csr,
    from_entries,
    sum_chunks,
)
from jaxdr._core.values.numerics import matmul, power_of_two, safe_divide, safe_sqrt, take
from jaxdr._core.values.tracing import is_concrete


def with_values(x: SparseRows, values: Array) -> SparseRows:
    """The same positions with other values, which must leave the padding at 0."""
    return SparseRows(values, x._columns, x._rows, x.shape)


def scale_rows(x: SparseRows, factors: Array) -> SparseRows:
    """`x * factors[:, None]`, for finite factors."""
    return with_values(x, x._values * take(factors, x._rows)[:, None])


def scale_columns(x: SparseRows, factors: Array) -> SparseRows:
    """`x * factors`, for finite factors."""
    return with_values(x, x._values * take(factors, x._columns))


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


def sums_by_label(x: SparseRows, labels: Array, n_labels: int) -> Array:
    """The sum of the rows with each label, (n_labels, columns), in one visit to the nonzeros."""

    def block_sum(block: tuple[Array, Array, Array], is_new: Array) -> Array:
        values, columns, rows = block
        positions = take(labels, rows)[:, None], columns
        totals = jnp.zeros((n_labels, x.shape[1]), x.dtype)
        totals = add_at(totals, positions, jnp.where(is_new[:, None], values, 0))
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
    if n_chunks in (None, len(rows)):
        rows = jax.device_put(np.minimum(rows, n_rows - 1))
        return SparseRows(x._values, x._columns, rows, (n_rows, x.shape[1]))
    spare, kept = (0, max(cast(int, n_chunks) - len(rows), 0)), slice(n_chunks)
    parts = [
        np.pad(part, (spare, (0, 0)))[kept] if spare[1] else part[kept]
        for part in (values, columns)
    ]
    rows = np.minimum(np.pad(rows, spare, "edge"), n_rows - 1)[kept]
    values, columns, rows = jax.device_put((*parts, rows))
    return SparseRows(values, columns, rows, (n_rows, x.shape[1]))


def product(x: Rows, dense: Array) -> Array:
    """`x @ dense`, for dense or sparse rows."""
    return x @ dense if isinstance(x, SparseRows) else matmul(x, dense)


def at_columns(x: SparseRows, chosen: np.ndarray) -> SparseRows:
    """`x[:, chosen]`, for rising columns."""
    if is_concrete(x):
        return from_csr(x.to_scipy()[:, chosen])
    columns = take(jnp.full(x.shape[1], -1).at[chosen].set(jnp.arange(len(chosen))), x._columns)
    rows = jnp.broadcast_to(x._rows[:, None], columns.shape)
    is_kept = _is_stored(x) & (columns >= 0)
    shape = len(x), len(chosen)
    return from_entries(x._values, rows, columns.astype(jnp.int32), is_kept, shape, len(x._rows))


def stacked(top: SparseRows, bottom: SparseRows | None = None) -> SparseRows:
    """The rows of one matrix, then those of any other."""
    if bottom is None:
        return top
    below = bottom._values.astype(top.dtype), bottom._columns, bottom._rows + len(top)
    values, columns, rows = map(jnp.concatenate, zip(entries(top), below, strict=True))
    return SparseRows(values, columns, rows, (len(top) + len(bottom), top.shape[1]))


def without_unused_columns(x: SparseRows) -> SparseRows:
    """The same distances between rows, in no more columns than there are entries."""
    if x.shape[1] <= x._columns.size:
        return x
    columns = jnp.searchsorted(jnp.sort(x._columns.ravel()), x._columns).astype(jnp.int32)
    return SparseRows(x._values, columns, x._rows, (len(x), columns.size))


def offsets_of(x: SparseRows, is_row: Array) -> Array:
    """For each column that is never 0 in these rows, one of its values; for the others, 0.

    Only such a column can lie far from 0 for its spread. Its offset comes off the stored values.
    """
    is_stored = with_values(x, (x._values != 0).astype(jnp.int32))
    is_full = column_sums(scale_rows(is_stored, is_row.astype(jnp.int32))) == is_row.sum()
    first = jnp.where((x._rows == is_row.argmax())[:, None], lax.stop_gradient(x._values), 0)
    return jnp.where(is_full, column_sums(with_values(x, first)), 0)


def shifted(x: SparseRows, offsets: Array) -> SparseRows:
    """With `offsets`, which broadcast against its entries, taken off those that are not 0."""
    return with_values(x, x._values - jnp.where(x._values != 0, offsets, 0))


def unit_rows(x: SparseRows) -> SparseRows:
    """Rows of length 1. A zero row stays zero."""
    x = scale_rows(x, safe_divide(1, lax.stop_gradient(row_sizes(x))))
    return scale_rows(x, safe_divide(1, safe_sqrt(row_squares(x))))


def column_moments(x: SparseRows, weights: Array) -> tuple[Array, Array]:
    """Each column's weighted mean and deviation, at any magnitude and distance from 0."""
    is_row, shares = weights > 0, weights / weights.sum()
    x, n_rows = scale_rows(x, is_row.astype(x.dtype)), is_row.sum()
    offsets, is_stored = offsets_of(x, is_row), x._values != 0
    values = shifted(x, take(offsets, x._columns))._values
    unit = power_of_two(jnp.zeros(x.shape[1], x.dtype).at[x._columns].max(jnp.abs(values)))

    def mean_of(values: Array) -> Array:
        return column_sums(scale_rows(with_values(x, values), shares))

    values = values / take(unit, x._columns)
    mean = mean_of(values)
    is_full = column_sums(with_values(x, is_stored.astype(jnp.int32))) == n_rows
    absent = jnp.where(is_full, 0, jnp.maximum(1 - mean_of(is_stored.astype(x.dtype)), 0))
    means = take(mean, x._columns)
    # For a stored zero the term is 0, but it holds that entry's derivative.
    squares = mean_of(jnp.where(is_stored, (values - means) ** 2, -2 * values * means))
    return offsets + unit * mean, unit * safe_sqrt(squares + absent * mean**2)
