"""The spatial index: rows in compact tiles of one size, so that distant pairs can be skipped."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import map_blocks
from jaxdr._core.arrays.loops import bounded_while
from jaxdr._core.checks.metrics import Metric
from jaxdr._core.ops.geometry.curves import curve_order
from jaxdr._core.ops.geometry.distances import as_points
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.numerics import take
from jaxdr._core.values.records import record, static
from jaxdr._core.values.tracing import ceil_div

CURVE_AXES = 4
"""A curve follows only this many columns, so wider rows should come on their principal axes."""
_SAMPLED_ROWS = 32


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
        return Index(_halved(as_points(metric, x), positions), n)
    order = jnp.minimum(positions, n - 1)
    if is_compact:  # positions follow a curve on the map, where a plane's tighter one serves
        order = take(
            curve_order(x if metric.is_spherical else as_points(metric, x)[:, :CURVE_AXES]), order
        )
    return Index(order + n * (positions >= n), n)


def _halved(points: Array, positions: Array) -> Array:
    """Tiles rearranged by halving runs of them along their principal axis, again and again."""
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

    first = jnp.zeros(n_tiles, jnp.int32)
    return bounded_while(
        lambda state: (state[2] - state[1] > 1).any(),
        halve,
        (positions, first, first + n_tiles),
        n_tiles.bit_length(),
    )[0][0]


def _rounded_rank(values: Array, n_bits: int) -> Array:
    """Integers in the floats' order, short enough to share one sort key, which is the quickest."""
    bits = values.astype(jnp.float32).view(jnp.int32)
    signed = jnp.where(bits < 0, bits ^ 0x7FFFFFFF, bits)
    return (signed >> (32 - n_bits)) + 2 ** (n_bits - 1)
