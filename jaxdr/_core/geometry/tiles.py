"""Rows cut into compact tiles of one size, so that distant pairs of tiles can be skipped."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.values.numerics import take
from jaxdr._core.values.tracing import ceil_div

MOST_TILES = 2**12

_SAMPLED_ROWS = 32
_POSITION_BITS = 19


def tiles_in_order(n: int, size: int) -> Array:
    """Row indices (tiles, size). An index of `n` or more is padding, and stands for `index % n`."""
    return jnp.arange(ceil_div(n, size) * size, dtype=jnp.int32).reshape(-1, size)


def compact_tiles(points: Array, size: int) -> Array:
    """`tiles_in_order`, rearranged by halving the points along their principal axis, repeatedly."""
    indices = tiles_in_order(len(points), size)
    n_tiles = len(indices)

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
        keys = nodes[:, None] << _POSITION_BITS | _rounded_rank((offsets * axes[:, None]).sum(2))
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


def _rounded_rank(values: Array) -> Array:
    """Integers in the floats' order, short enough to share one sort key, which is the quickest."""
    bits = values.astype(jnp.float32).view(jnp.int32)
    signed = jnp.where(bits < 0, bits ^ 0x7FFFFFFF, bits)
    return (signed >> (32 - _POSITION_BITS)) + 2 ** (_POSITION_BITS - 1)
