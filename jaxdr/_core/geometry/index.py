"""The spatial index: rows in compact tiles of one size, so that distant pairs can be skipped."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.geometry.curves import curve_order
from jaxdr._core.geometry.distances import as_points
from jaxdr._core.values.numerics import take
from jaxdr._core.values.records import record, static
from jaxdr._core.values.tracing import ceil_div

CURVE_AXES = 4
"""A curve follows only this many columns, so wider rows should come on their principal axes."""
_SAMPLED_ROWS = 32


@record
class Index:
    """Which row lies in each place of each tile."""

    places: Array
    """(tiles, size). An entry of `n_rows` or more is padding, a copy of row `entry - n_rows`."""
    n_rows: int = static()

    @property
    def is_row(self) -> Array:
        return self.places < self.n_rows

    def gather(self, per_row: Array) -> Array:
        """Per-row values in tile order, (tiles, size, ...)."""
        return take(per_row, jnp.where(self.is_row, self.places, self.places - self.n_rows))

    def scatter(self, in_tiles: Array) -> Array:
        """The inverse of `gather`."""
        slots = jnp.zeros(self.n_rows, jnp.int32).at[self.places.ravel()]
        own = slots.set(jnp.arange(self.places.size, dtype=jnp.int32), mode="drop")
        return take(in_tiles.reshape(self.places.size, *in_tiles.shape[2:]), own)


def index_of(metric: Metric, x: Array, size: int, *, multiple: int = 1, is_compact: bool) -> Index:
    """The rows in a multiple of tiles. They have to be compact only if some are to be skipped."""
    n, n_tiles = len(x), multiple * ceil_div(len(x), size * multiple)
    places = jnp.arange(n_tiles * size, dtype=jnp.int32).reshape(n_tiles, size)
    # Off a plane, halving gives tighter tiles. It sorts at every level: too dear for small ones.
    if is_compact and x.shape[1] > 2 and size > _SAMPLED_ROWS:
        return Index(_halved(as_points(metric, x), places), n)
    order = jnp.minimum(places, n - 1)
    if is_compact:  # places follow a curve on the map, where a plane's tighter one serves
        order = take(
            curve_order(x if metric.is_spherical else as_points(metric, x)[:, :CURVE_AXES]), order
        )
    return Index(order + n * (places >= n), n)


def _halved(points: Array, indices: Array) -> Array:
    """Tiles rearranged by halving the points along their principal axis, again and again."""
    n_tiles, size = indices.shape
    n_bits = min(31 - (n_tiles - 1).bit_length(), 19)

    def halve(indices: Array, nodes: Array) -> tuple[Array, None]:
        def node_sum(per_tile: Array) -> Array:
            return take(jax.ops.segment_sum(per_tile, nodes, n_tiles), nodes)

        sample = take(points, indices[:, :: size // _SAMPLED_ROWS] % len(points))
        centers = node_sum(sample.mean(axis=1)) / node_sum(jnp.ones((n_tiles, 1), points.dtype))
        sample = sample - centers[:, None]

        def power_step(_: int, axes: Array) -> Array:
            axes = node_sum(((sample * axes[:, None]).sum(2, keepdims=True) * sample).sum(1))
            return axes / (jnp.abs(axes).max(1, keepdims=True) + jnp.finfo(axes.dtype).tiny)

        start = jnp.cos(jnp.arange(points.shape[1], dtype=points.dtype)) + jnp.zeros_like(centers)
        axes = lax.fori_loop(0, 5, power_step, start)
        offsets = take(points, indices % len(points)) - centers[:, None]
        keys = nodes[:, None] << n_bits | _rounded_rank((offsets * axes[:, None]).sum(2), n_bits)
        ordered = lax.sort((keys.ravel(), indices.ravel()), num_keys=1, is_stable=False)[1]
        return ordered.reshape(indices.shape), None

    return lax.scan(halve, indices, jnp.asarray(_nodes_by_level(n_tiles)))[0]


def _nodes_by_level(n_tiles: int) -> np.ndarray:
    """(levels, tiles): the node of a balanced tree that holds each tile, from the root down."""
    tiles = np.arange(n_tiles)
    first, last, levels = np.zeros_like(tiles), np.full_like(tiles, n_tiles), []
    while (last - first > 1).any():
        levels.append(first)
        middle = (first + last) // 2
        first, last = (
            np.where(tiles < middle, first, middle),
            np.where(tiles < middle, middle, last),
        )
    return np.array(levels, np.int32).reshape(-1, n_tiles)


def _rounded_rank(values: Array, n_bits: int) -> Array:
    """Integers in the floats' order, short enough to share one sort key, which is the quickest."""
    bits = values.astype(jnp.float32).view(jnp.int32)
    signed = jnp.where(bits < 0, bits ^ 0x7FFFFFFF, bits)
    return (signed >> (32 - n_bits)) + 2 ** (n_bits - 1)
