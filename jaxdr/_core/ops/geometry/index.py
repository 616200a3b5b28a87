"""The spatial index: rows in compact tiles of one size, so that distant pairs can be skipped."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.checks.metrics import EUCLIDEAN, Metric
from jaxdr._core.execution.blocks import map_blocks, order_of
from jaxdr._core.execution.loops import bounded_while
from jaxdr._core.execution.platforms import tuning
from jaxdr._core.ops.geometry.curves import curve_order
from jaxdr._core.ops.geometry.distances import as_points
from jaxdr._core.ops.geometry.nearest import at_their_means, nearest_centers
from jaxdr._core.values.numerics import spread_rows, take
from jaxdr._core.values.records import record, static
from jaxdr._core.values.tracing import ceil_div

CURVE_AXES = 4
"""A curve follows only this many columns, so wider rows should come on their principal axes."""
_SAMPLED_ROWS = 32
_TILES_IN_A_CELL = 8


@record
class Index:
    """Which row lies in each place of each tile."""

    positions: Array
    """(tiles, size). An entry of `n_rows` or more is padding, a copy of row `entry - n_rows`."""
    n_rows: int = static()

    @property
    def is_row(self) -> Array:
        return self.positions < self.n_rows

    @property
    def homes(self) -> Array:
        """(n_rows,): each row's tile."""
        return self.scatter(lax.broadcasted_iota(jnp.int32, self.positions.shape, 0))

    def gather(self, per_row: Array) -> Array:
        """Per-row values in tile order, (tiles, size, ...)."""
        return take(per_row, jnp.where(self.is_row, self.positions, self.positions - self.n_rows))

    def scatter(self, in_tiles: Array) -> Array:
        """The inverse of `gather`."""
        slots = jnp.zeros(self.n_rows, jnp.int32).at[self.positions.ravel()]
        own = slots.set(jnp.arange(self.positions.size, dtype=jnp.int32), mode="drop")
        return take(in_tiles.reshape(self.positions.size, *in_tiles.shape[2:]), own)


def index_of(metric: Metric, x: Array, size: int, *, multiple: int = 1, is_compact: bool) -> Index:
    """The rows in a multiple of tiles. They have to be compact only if some are to be skipped."""
    n, n_tiles = len(x), multiple * ceil_div(len(x), size * multiple)
    positions = jnp.arange(n_tiles * size, dtype=jnp.int32).reshape(n_tiles, size)
    # Off a plane, halving gives tighter tiles. It sorts at every level: too dear for small ones.
    if is_compact and x.shape[1] > 2 and size > _SAMPLED_ROWS:
        first = jnp.zeros(n_tiles, jnp.int32)
        return Index(_halved(as_points(metric, x), positions, first, first + n_tiles), n)
    order = jnp.minimum(positions, n - 1)
    if is_compact:  # positions follow a curve on the map, where a plane's tighter one serves
        order = take(
            curve_order(x if metric.is_spherical else as_points(metric, x)[:, :CURVE_AXES]), order
        )
    return Index(order + n * (positions >= n), n)


def clustered_index(x: Array, size: int) -> Index:
    """Tiles within the cells of a rough k-means, which follow clusters where halving cuts them.

    Each cell's last tile is filled up with copies of its rows, and the last tiles hold no row.
    """
    n, n_cells = len(x), ceil_div(len(x), _TILES_IN_A_CELL * size)
    sample = take(x, spread_rows(n, min(n, 48 * n_cells)))
    seeds = take(sample, spread_rows(len(sample), n_cells))
    centers = lax.fori_loop(0, 6, lambda _, centers: at_their_means(centers, sample), seeds)
    labels = nearest_centers(EUCLIDEAN, x, centers)
    order = order_of(labels, n_cells.bit_length())
    row_ends = jnp.searchsorted(take(labels, order), jnp.arange(n_cells + 2)).astype(jnp.int32)
    counts, tiles = jnp.diff(row_ends), jnp.arange(n // size + n_cells, dtype=jnp.int32)
    tile_ends = jnp.cumsum(jnp.pad(ceil_div(counts, size), (1, 0)), dtype=jnp.int32)
    cells = jnp.searchsorted(tile_ends[1:-1], tiles, side="right")
    first, last, count = tile_ends[cells], tile_ends[cells + 1], counts[cells, None]
    ranks = (tiles - first)[:, None] * size + jnp.arange(size, dtype=jnp.int32)
    rows = take(order, row_ends[cells, None] + ranks % jnp.maximum(count, 1), "clip")
    return Index(_halved(x, rows + n * (ranks >= count), first, last), n)


def _halved(points: Array, positions: Array, first: Array, last: Array) -> Array:
    """Tiles rearranged by halving runs of them along their principal axis, again and again.

    Each tile starts in the run from `first` up to `last`.
    """
    (n_tiles, size), tiles = positions.shape, jnp.arange(len(positions))
    n_bits = min(31 - (n_tiles - 1).bit_length(), 19)

    def halve(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        positions, first, last = state

        def run_sum(per_tile: Array) -> Array:
            return take(jax.ops.segment_sum(per_tile, first, n_tiles), first)

        sample = take(points, positions[:, :: size // _SAMPLED_ROWS] % len(points))
        centers = run_sum(sample.mean(axis=1)) / run_sum(jnp.ones((n_tiles, 1), points.dtype))
        sample = sample - centers[:, None]

        def power_step(_: int, axes: Array) -> Array:
            axes = run_sum(((sample * axes[:, None]).sum(2, keepdims=True) * sample).sum(1))
            return axes / (jnp.abs(axes).max(1, keepdims=True) + jnp.finfo(axes.dtype).tiny)

        def along_axes(block: tuple[Array, Array, Array]) -> Array:
            offsets = take(points, block[0] % len(points)) - block[1][:, None]
            return (offsets * block[2][:, None]).sum(2)

        start = jnp.cos(jnp.arange(points.shape[1], dtype=points.dtype)) + jnp.zeros_like(centers)
        axes = lax.fori_loop(0, 5, power_step, start)
        n_at_once = max(tuning().tile_elements // (size * points.shape[1]), 1)
        heights = map_blocks(along_axes, (positions, centers, axes), n_at_once)
        keys = first[:, None] << n_bits | _rounded_rank(heights, n_bits)
        ordered = lax.sort((keys.ravel(), positions.ravel()), num_keys=1, is_stable=False)[1]
        middle = (first + last) // 2
        halves = jnp.where(tiles < middle, first, middle), jnp.where(tiles < middle, middle, last)
        return ordered.reshape(positions.shape), *halves

    return bounded_while(
        lambda state: (state[2] - state[1] > 1).any(),
        halve,
        (positions, first, last),
        n_tiles.bit_length(),
    )[0][0]


def _rounded_rank(values: Array, n_bits: int) -> Array:
    """Integers in the floats' order, short enough to share one sort key, which is the quickest."""
    bits = values.astype(jnp.float32).view(jnp.int32)
    signed = jnp.where(bits < 0, bits ^ 0x7FFFFFFF, bits)
    return (signed >> (32 - n_bits)) + 2 ** (n_bits - 1)
