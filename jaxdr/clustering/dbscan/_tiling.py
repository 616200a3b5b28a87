"""Rows sorted along a space-filling curve, and cut into tiles whose boxes bound their distances."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.execution.blocks import stored
from jaxdr._core.execution.platforms import tuning
from jaxdr._core.geometry.distances import FEW_COLUMNS, as_points
from jaxdr._core.linalg.principal import principal_axes, project
from jaxdr._core.values.numerics import take
from jaxdr._core.values.tracing import ceil_div

_CURVE_AXES = 4
_FEW_ROWS = 4096
"""Up to here, skipping tiles saves less time than sorting takes to compile."""


class Tiles(NamedTuple):
    """Tiles of rows, in blocks of several tiles. Padding repeats the last row."""

    order: Array
    """(blocks, tiles, size): the row in each place."""
    is_row: Array
    columns: Array
    """(blocks, tiles, D, size); for precomputed distances, D is 0."""
    low: Array
    """(blocks, tiles, axes): one corner of each tile's box."""
    high: Array

    def gather(self, per_row: Array) -> Array:
        """Per-row values in tile order, (all tiles, size)."""
        return take(per_row, self.order).reshape(-1, self.order.shape[2])

    def scatter(self, in_tiles: Array, n: int) -> Array:
        """The inverse of `gather`."""
        return jnp.zeros(n, in_tiles.dtype).at[self.order.ravel()[:n]].set(in_tiles.ravel()[:n])


def is_blunt(x: Array) -> bool:
    """Whether rows are many, and so wide that their boxes rule out few pairs."""
    return x.shape[1] > FEW_COLUMNS and len(x) > _FEW_ROWS


def tiled(metric: Metric, x: Array, *others: Array, is_apart: Array | None = None) -> list[Tiles]:
    """Tiles of `x` and of any `others`, with all their boxes on the same axes.

    Rows that are `is_apart` get tiles of their own.
    """
    can_prune = (metric.has_chords or metric.name == "manhattan") and len(x) > _FEW_ROWS
    points = [as_points(metric, rows) for rows in (x, *others)]
    if not can_prune:
        points = [each[:, :0] for each in points]
    elif x.shape[1] > _CURVE_AXES:
        # A projection never lengthens a distance, and the principal axes shorten it least.
        axes = principal_axes(points[0], min(FEW_COLUMNS, x.shape[1]))
        points = [project(each, axes.mean, axes.components.T) for each in points]
    is_projected = can_prune and x.shape[1] > _CURVE_AXES
    pairs = zip((x, *others), points, strict=True)
    return [_cut(metric, rows, each, is_projected, is_apart) for rows, each in pairs]


def _cut(
    metric: Metric, x: Array, points: Array, is_projected: bool, is_apart: Array | None
) -> Tiles:
    x = x[:, :0] if metric.name == "precomputed" else x
    n, is_narrow = len(x), x.shape[1] <= FEW_COLUMNS
    size, per_block = tuning().density_tile * (1 if is_narrow else 12), 16 if is_narrow else 4
    shape = ceil_div(n, size * per_block), per_block, size
    places = jnp.arange(shape[0] * per_block * size, dtype=jnp.int32).reshape(shape)
    order = jnp.minimum(places, n - 1)
    if points.shape[1]:
        curve = _curve_order(x if metric.is_spherical else points[:, :_CURVE_AXES])
        if is_apart is not None:
            curve = lax.sort((take(is_apart, curve), curve), num_keys=1, is_stable=True)[1]
        order = take(curve, order)
    rounding = 1e-5 * jnp.abs(points).sum(axis=1, keepdims=True) if is_projected else 0
    low, high = (take(points + sign * rounding, order).swapaxes(2, 3) for sign in (-1, 1))
    columns = take(x, order).swapaxes(2, 3)
    return Tiles(order, places < n, columns, low.min(axis=3), high.max(axis=3))


def _curve_order(points: Array) -> Array:
    """Hilbert order in a plane, where it gives the tightest boxes, and otherwise Morton order."""
    n, d = points.shape
    n_bits = min(28 // d, 24)
    # Quantiles set the frame, so that an outlier cannot squeeze all other rows into one cell.
    low, high = jnp.quantile(points[:: max(n // 1000, 1)], jnp.array([0.003, 0.997]), axis=0)
    shares = 0.5 + (points - (low + high) / 2) / (1.5 * (high - low).max() + 1e-30)
    cells = [(jnp.clip(share, 0, 1) * (2**n_bits - 1)).astype(jnp.int32) for share in shares.T]
    cells = stored(_hilbert_digits(cells[0], cells[1], n_bits) if d == 2 else cells)
    key = cells[0]
    if d > 1:
        spaced = jnp.asarray(_spaced_bits(n_bits, d))
        key = sum(take(spaced, cell) << (d - 1 - axis) for axis, cell in enumerate(cells))
    return _order_of(key, n_bits * d)


def _order_of(keys: Array, n_bits: int) -> Array:
    """`argsort`, digit by digit: a CPU sorts lone numbers five times as fast as pairs."""
    place_bits, places = len(keys).bit_length(), jnp.arange(len(keys), dtype=jnp.int32)
    n_digits = ceil_div(n_bits, 32 - place_bits)
    if n_digits > 3 or not tuning().is_serial:
        return lax.sort((keys, places), num_keys=1, is_stable=False)[1]

    def by_digit(order: Array, shift: Array) -> tuple[Array, None]:
        digits = take(keys, order) >> shift << place_bits
        both = lax.sort((digits | places).view(jnp.uint32), is_stable=False).view(jnp.int32)
        return take(order, both & (2**place_bits - 1)), None

    return lax.scan(by_digit, places, jnp.arange(n_digits, dtype=jnp.int32) * (32 - place_bits))[0]


def _spaced_bits(n_bits: int, d: int) -> np.ndarray:
    """For each number, its bits moved `d` places apart."""
    numbers, bits = np.arange(2**n_bits)[:, None], np.arange(n_bits)
    return ((numbers >> bits & 1) << (bits * d)).sum(axis=1).astype(np.int32)


def _hilbert_digits(x: Array, y: Array, n_bits: int) -> list[Array]:
    """Two numbers whose bits, interleaved, are the position along the Hilbert curve."""

    def turn_quadrant(both: Array, bit: Array) -> tuple[Array, None]:
        # In the lower two quadrants the finer bits swap axes, and in the right one they also flip.
        x, y, finer = both >> 16, both & 0xFFFF, (1 << bit) - 1
        change = (x ^ y ^ -(x >> bit & 1)) & finer & ((y >> bit & 1) - 1)
        return both ^ (change << 16 | change), None

    bits = jnp.arange(n_bits, dtype=jnp.int32)
    both, _ = lax.scan(turn_quadrant, x << 16 | y, bits, reverse=True)
    return [both >> 16, (both >> 16 ^ both) & 0xFFFF]
