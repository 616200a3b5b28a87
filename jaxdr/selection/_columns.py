"""A column of ones, then the standardised columns. Sparse ones are centred only implicitly."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import Rows, SparseRows, arrays, is_sparse, record, sparse

_FARTHEST = 1e12
"""In deviations. Only a row of no weight gets there, and its squares must not overflow."""


@record
class SparseColumns:
    """[1, x - centers]"""

    x: SparseRows
    centers: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.x), 1 + self.x.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return self.x.dtype


def with_intercept(x: Rows, shares: Array) -> tuple[Array | SparseColumns, Array, Array]:
    """The columns, and the centres and scales that they lost."""
    if not is_sparse(x):
        z, center, scale = standardized(x, shares)
        return jnp.pad(z, ((0, 0), (1, 0)), constant_values=1), center, scale
    center, spread = sparse.column_moments(*lax.stop_gradient((x, shares)))
    offsets = sparse.offsets_of(x, shares > 0) * (abs(center) > 16 * spread)
    scale = jnp.where(spread > 0, spread, 1)
    x = sparse.scale_columns(
        sparse.shifted(x, arrays.take(offsets, sparse.entries(x)[1])), 1 / scale
    )
    x = sparse.with_values(x, sparse.entries(x)[0].clip(-_FARTHEST, _FARTHEST))
    return SparseColumns(x, (center - offsets) / scale), center, scale


def standardized(x: Array, shares: Array) -> tuple[Array, Array, Array]:
    """Dense columns of mean 0 and deviation 1, and their centres and scales."""
    fixed, shares = lax.stop_gradient((x, shares))
    one_row = arrays.heaviest_row(fixed, shares)
    fixed = jnp.where(shares[:, None] > 0, fixed, one_row)
    reach = abs(fixed - one_row).max(axis=0)
    is_constant = reach == 0
    center = jnp.where(is_constant, one_row, arrays.column_mean(fixed, shares))
    reach = jnp.where(is_constant, 1, reach)  # dividing by it keeps the squares in range
    spread = reach * jnp.sqrt(arrays.matmul(shares, ((fixed - center) / reach) ** 2))
    scale = jnp.where(is_constant, 1, spread)
    return ((x - center) / scale).clip(-_FARTHEST, _FARTHEST), center, scale


def deviations_of(z: Array | SparseColumns, shares: Array) -> Array:
    """Without the intercept's. They are 1 or 0, but unlike the scales they carry a derivative."""
    if isinstance(z, SparseColumns):
        return sparse.column_moments(z.x, shares)[1]
    return arrays.safe_sqrt(
        arrays.matmul(shares, (z[:, 1:] - arrays.column_mean(z[:, 1:], shares)) ** 2)
    )


def times(z: Array | SparseColumns, w: Array) -> Array:
    """`z @ w`."""
    if isinstance(z, SparseColumns):
        return z.x @ w[1:] + (w[0] - arrays.matmul(z.centers, w[1:]))
    return arrays.matmul(z, w)


def transposed_times(z: Array | SparseColumns, pulls: Array) -> Array:
    """`z.T @ pulls`, in blocks that keep long sums accurate."""
    if isinstance(z, SparseColumns):
        sums = lax.map(lambda pull: sparse.column_sums(sparse.scale_rows(z.x, pull)), pulls.T).T
        totals = pulls.sum(axis=0)
        return jnp.vstack([totals, sums - jnp.outer(z.centers, totals)])

    def block_sum(block: tuple[Array, Array], is_new: Array) -> Array:
        return arrays.matmul(block[1].T * is_new, block[0]).T

    return arrays.sum_blocks(block_sum, (z, pulls), 2**13)


def reader_of(
    z: Array | SparseColumns, columns: Array, are_all: bool
) -> tuple[Array, Callable[[Array], Array]]:
    """Something to cut into blocks of rows, and the function from a block to its dense columns."""
    if not isinstance(z, SparseColumns):
        return z, lambda block: block if are_all else block[:, columns]
    size = len(columns)
    slots = jnp.full(z.shape[1], size, jnp.int32).at[columns].min(jnp.arange(size, dtype=jnp.int32))

    def read(rows: Array) -> Array:
        values = sparse.in_slots(z.x, rows, slots[1:], size)[:, slots[columns]]
        return jnp.where(columns == 0, 1, values - z.centers[columns - 1])

    return jnp.arange(len(z.x), dtype=jnp.int32), read


def is_copy(x: Rows, counts: Array) -> Array:
    """Which columns repeat an earlier one in the rows that count. A hash brings copies together."""
    x = lax.stop_gradient(x)
    salts = (2 * jnp.arange(len(x), dtype=jnp.uint32) + 1) * jnp.uint32(2654435761) * counts

    def mixed(values: Array, salts: Array) -> Array:
        bits = lax.bitcast_convert_type(values.astype(jnp.float32), jnp.uint32)
        salted = (bits ^ (bits >> 15)) * salts[:, None]
        return salted ^ (salted >> 13)

    def hashes_with(salts: Array) -> Array:
        if is_sparse(x):
            values, _, rows = sparse.entries(x)
            return sparse.column_sums(sparse.with_values(x, mixed(values, salts[rows])))

        def block_hash(block: tuple[Array, Array], is_new: Array) -> Array:
            return mixed(block[0], block[1] * is_new).sum(axis=0, dtype=jnp.uint32)

        return arrays.sum_blocks(block_hash, (x, salts), arrays.block_rows(4 * x.shape[1]))

    def are_equal() -> Array:
        if is_sparse(x):  # by a second hash, which makes 64 bits
            return (others := hashes_with(salts**3)) == others[previous]
        return ((x == x[:, previous]) | ~counts[:, None]).all(axis=0)

    hashes = hashes_with(salts)
    order = jnp.argsort(hashes)
    previous = jnp.zeros_like(order).at[order].set(jnp.roll(order, 1))
    may_be = (hashes == hashes[previous]) & (previous < jnp.arange(len(order)))
    return lax.cond(may_be.any(), lambda: may_be & are_equal(), lambda: may_be)
