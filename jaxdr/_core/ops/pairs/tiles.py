"""Exact sums over the pairs i < j of a map's rows, in the square tiles of the upper triangle."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arrays.blocks import block_rows, map_blocks, materialize
from jaxdr._core.arrays.derivatives import with_gradient
from jaxdr._core.ops.pairs.elementwise import OfSquares, elementwise, finite_derivative
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.numerics import Count, derivative, matmul, valid_mask
from jaxdr._core.values.tracing import ceil_div


def tiles_shape(n: int) -> tuple[int, int, int]:
    """(tiles, size, size) for n rows. The tiles come in the order of `np.triu_indices`."""
    n_blocks = ceil_div(n, math.isqrt(tuning().tile_elements // 2))
    size = ceil_div(n, n_blocks)
    return n_blocks * (n_blocks + 1) // 2, size, size


def table_sum(f: Callable[[Array, Array], Array], table: Array, y: Array) -> Array:
    """Σ f(t_ij, s_ij) over the entries t of a `table` in tiles. `f` must be 0 on its padding."""
    return _table_sum(y, elementwise(f, table, y), (table,))


def table_curvature(f: Callable[[Array, Array], Array], table: Array, y: Array) -> Array:
    """(n, d): the second derivative of `table_sum` along each coordinate."""

    def of_tile(a: Array, b: Array, entries: Array) -> tuple[Array, Array, Array]:
        first = functools.partial(derivative, functools.partial(f, entries))
        s = squares_between(a, b)
        terms = 2 * first(s) + 4 * derivative(first, s) * (a.T[:, :, None] - b.T[:, None]) ** 2
        return jnp.zeros((), y.dtype), terms.sum(axis=2).T, terms.sum(axis=1).T

    return _over_tiles(of_tile, y, (table,))[1]


def exact_sum(y: Array, n: Count, f: OfSquares) -> Array:
    """Σ f(s_ij) over all i ≠ j among the valid rows."""
    if not tuning().is_cpu:
        return _row_by_row(y, n, f)[0]
    return 2 * _value(y, *_on_valid_pairs(y, n, f))


def exact_sum_and_gradient(y: Array, n: Count, f: OfSquares) -> tuple[Array, Array]:
    """`exact_sum`, and its gradient in `y`."""
    if not tuning().is_cpu:
        return _row_by_row(y, n, f)
    value, gradient = _value_and_gradient(y, *_on_valid_pairs(y, n, f))
    return 2 * value, 2 * gradient


def field_at(points: Array, y: Array, f: OfSquares, masses: Array | int = 1) -> tuple[Array, Array]:
    """Σ_j mass_j · f(|point - y_j|²) for a block of points, and its gradient."""
    charges = materialize(masses * jnp.c_[jnp.ones(len(y), y.dtype), y].T)
    s = squares_between(y, points)
    sums = materialize(matmul(charges, finite_derivative(f, s))).T
    return materialize(matmul(charges[0], f(s))), 2 * (points * sums[:, :1] - sums[:, 1:])


def _row_by_row(y: Array, n: Count, f: OfSquares) -> tuple[Array, Array]:
    """The plain form: each row meets all the others, in sums that an accelerator fuses."""
    rows, is_row = jnp.arange(len(y), dtype=jnp.int32), valid_mask(y, n)

    def of_block(block: tuple[Array, Array, Array]) -> list[Array]:
        is_pair = (block[0][:, None] != rows) & block[1][:, None] & is_row
        gaps = [own[:, None] - others for own, others in zip(block[2].T, y.T, strict=True)]
        s = jnp.where(is_pair, functools.reduce(jnp.add, map(jnp.square, gaps)), 1)
        terms = [f(s), *(4 * finite_derivative(f, s) * gap for gap in gaps)]
        return [jnp.where(is_pair, term, 0).sum(axis=1) for term in terms]

    values, *gradient = map_blocks(of_block, (rows, is_row, y), block_rows(len(y)))
    return values.sum(), jnp.stack(gradient, axis=1)


def _on_valid_pairs(y: Array, n: Count, f: OfSquares) -> tuple[Callable, tuple[Array, Array]]:
    """`f` as a function of two row numbers and s, and those numbers along each tile's sides."""
    size = tiles_shape(len(y))[1]
    is_row = valid_mask(y, n)
    rows = jnp.arange(len(y), dtype=jnp.int32)

    def numbers(invalid: int) -> Array:
        valid = jnp.where(is_row, rows, invalid)
        return jnp.pad(valid, (0, -len(y) % size), constant_values=invalid).reshape(-1, size)

    def masked(i: Array, j: Array, s: Array) -> Array:
        return jnp.where(i < j, f(jnp.where(i < j, s, 1)), 0)

    firsts, seconds = np.triu_indices(ceil_div(len(y), size))
    return masked, (numbers(len(y))[firsts, :, None], numbers(-1)[seconds, None])


def _value(y: Array, f: Callable, tables: tuple[Array, ...]) -> Array:
    def of_tile(a: Array, b: Array, *entries: Array) -> tuple[Array, Array, Array]:
        return _total(f(*entries, squares_between(a, b))), a, b

    return _over_tiles(of_tile, y, tables)[0]


def _value_and_gradient(y: Array, f: Callable, tables: tuple[Array, ...]) -> tuple[Array, Array]:
    """Reverse mode would store each tile and read it twice. Forward mode on `f` needs one visit."""
    center = jnp.median(lax.stop_gradient(y[:: ceil_div(len(y), 9)]), axis=0)  # amid most rows

    def of_tile(a: Array, b: Array, *entries: Array) -> tuple[Array, Array, Array]:
        # Σ_j t_ij (a_i - b_j) is a_i Σ t - Σ t b_j: one thin matrix product for each side.
        s = squares_between(a, b)
        derivatives = finite_derivative(functools.partial(f, *entries), s)
        a, b = (jnp.vstack([jnp.ones(len(side), y.dtype), (side - center).T]) for side in (a, b))
        from_b, from_a = matmul(b, derivatives.T), matmul(a, derivatives)
        on_a, on_b = a[1:] * from_b[0] - from_b[1:], b[1:] * from_a[0] - from_a[1:]
        return _total(f(*entries, s)), 2 * on_a.T, 2 * on_b.T

    return _over_tiles(of_tile, y, tables)


_table_sum = with_gradient(_value, _value_and_gradient)


def _over_tiles(work: Callable, y: Array, tables: tuple[Array, ...]) -> tuple[Array, Array]:
    """Sum `work(a, b, *entries) -> (scalar, for a, for b)`, for the points along a tile's sides."""
    (n, d), size = y.shape, tables[0].shape[1]
    blocks = jnp.pad(y, ((0, -n % size), (0, 0))).reshape(-1, size, d)
    firsts, seconds = np.triu_indices(len(blocks))
    # One block for each device: slices would each have a cotangent as large as all the tiles.
    each = jax.checkpoint(lambda tile: work(*tile), prevent_cse=False)
    tiles = blocks[firsts], blocks[seconds], *tables
    values, for_a, for_b = map_blocks(functools.partial(lax.map, each), tiles, len(firsts))
    sums = jnp.zeros_like(blocks).at[firsts].add(for_a).at[seconds].add(for_b)
    return values.sum(), sums.reshape(-1, d)[:n]


def squares_between(a: Array, b: Array) -> Array:
    """|a_i - b_j|². With each axis contiguous, the loop over a tile vectorises."""
    axes = zip(*materialize((list(a.T), list(b.T))), strict=True)
    return functools.reduce(jnp.add, [(one[:, None] - other) ** 2 for one, other in axes])


def _total(tile: Array) -> Array:
    return matmul(jnp.ones(len(tile), tile.dtype), tile).sum()
