"""The approximate search's inverted lists: tiles of rows, and how near a query they come."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxdr._core.checks.metrics import EUCLIDEAN
from jaxdr._core.execution.blocks import map_small, materialize
from jaxdr._core.execution.programs import compiled
from jaxdr._core.ops.geometry.distances import expansion_error, squared_distance
from jaxdr._core.ops.geometry.index import Index, clustered_index
from jaxdr._core.values.numerics import Count, matmul, take
from jaxdr._core.values.records import record
from jaxdr._core.values.tracing import ceil_div
from jaxdr.neighbors._measuring import nearest_in_groups

FAR = 2.0**120
"""Beyond any squared distance, since the rows come in a unit that keeps those in range."""

_TILE_ROWS, _MOST_TILES = 256, 2**13
_STRAY = 3


@record
class InvertedLists:
    index: Index
    points: Array
    """(tiles, size, D)"""
    centers: Array
    norms: Array
    """(tiles, size): squared offsets from the tile's centre; `FAR` for padding."""
    stray_norms: Array
    """The same for the rows that lie much farther out than most of their tile; otherwise 0."""
    n: Count
    """The rows that are not padding."""

    @property
    def is_row(self) -> Array:
        return self.norms < FAR


@compiled
def inverted_lists(x: Array, n: Count) -> InvertedLists:
    index = clustered_index(x, _TILE_ROWS * ceil_div(len(x), _TILE_ROWS * _MOST_TILES))
    points = index.gather(x)

    def surveyed(tile: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        center = _center_of(tile[0])
        norms = squared_distance(tile[0], center)
        is_stray = norms > _STRAY * jnp.median(norms[::8])
        return center, jnp.where(tile[1], norms, FAR), jnp.where(is_stray, norms, 0)

    centers, norms, stray_norms = map_small(surveyed, (points, index.positions < n))
    return InvertedLists(index, points, centers, norms, stray_norms, jnp.asarray(n))


def _center_of(points: Array) -> Array:
    """A mean that no outlier drags away, and that is exact for copies of one row."""
    offsets = points - (anchor := points[len(points) // 2])
    squares = (offsets * offsets).sum(axis=1)
    typical = jnp.median(squares[::32])
    is_near = (squares <= 16 * typical).astype(points.dtype)
    return anchor + matmul(is_near, offsets) / is_near.sum()


def group_closeness(lists: InvertedLists, tile: Array, queries: Array, group_size: int) -> Array:
    """(groups, queries): minus the least squared distance to each small group of a tile's rows."""
    parts = lists.points, lists.centers, lists.norms
    points, center, norms = (take(part, tile, "clip") for part in parts)
    offsets = materialize(queries - center)
    scores = matmul(materialize(points - center), materialize(2 * offsets.T))
    scores, norms = scores.reshape(-1, group_size, len(queries)), norms.reshape(-1, group_size, 1)
    best = functools.reduce(jnp.maximum, [scores[:, i] - norms[:, i] for i in range(group_size)])
    return materialize(best - (offsets * offsets).sum(axis=1))


def nearest_rows(
    lists: InvertedLists, queries: Array, groups: Array, k: int, group_size: int
) -> Any:
    """Indices and distances (m, k), and whether the groups were too few, or chosen by rounding."""
    rows, index = lists.points.reshape(-1, group_size, queries.shape[1]), lists.index
    found = nearest_in_groups(EUCLIDEAN, rows, index.positions, lists.n, queries, groups, k)
    norms = lists.norms.reshape(-1, group_size)
    offsets = take(jnp.where(norms < FAR, norms, 0).min(axis=1), groups, "clip").max(axis=1)
    radius = found[1][:, -1]
    is_blurred = (radius > 0) & (radius**2 < 100 * expansion_error(queries) * offsets)
    return *found, is_blurred | (radius == jnp.inf)
