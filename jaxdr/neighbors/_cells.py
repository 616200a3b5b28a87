"""The approximate search's tiles, and how many of them a query has to read."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments.metrics import EUCLIDEAN
from jaxdr._core.execution.blocks import map_small, stored, top_few
from jaxdr._core.execution.programs import compiled
from jaxdr._core.geometry.distances import expansion_error, squared_gap
from jaxdr._core.geometry.index import Index, clustered_index
from jaxdr._core.values.numerics import matmul, take
from jaxdr._core.values.records import record
from jaxdr._core.values.tracing import ceil_div
from jaxdr.neighbors._measuring import nearest_in_groups

FAR = 2.0**120
"""Beyond any squared distance, since the rows come in a unit that keeps those in range."""
SLAB = 128
"""Tiles are considered this many at a time, from the nearest to the query's own tile."""

_TILE_ROWS, _MOST_TILES = 256, 2**13


@record
class Cells:
    index: Index
    points: Array
    """(tiles, size, D)"""
    centers: Array
    norms: Array
    """(tiles, size): squared offsets from the tile's centre; `FAR` for padding."""


class Effort(NamedTuple):
    n_probes: Array
    """The tiles that each query reads."""
    n_slabs: Array
    """The slabs that it chooses them from."""


@compiled
def cells_of(x: Array) -> Cells:
    index = clustered_index(x, _TILE_ROWS * ceil_div(len(x), _TILE_ROWS * _MOST_TILES))
    points = index.gather(x)

    def surveyed(tile: tuple[Array, Array]) -> tuple[Array, Array]:
        center = _center_of(tile[0])
        return center, jnp.where(tile[1], squared_gap(tile[0], center), FAR)

    return Cells(index, points, *map_small(surveyed, (points, index.is_row)))


def _center_of(points: Array) -> Array:
    """A mean that no outlier drags away, and that is exact for copies of one row."""
    offsets = points - (anchor := points[len(points) // 2])
    squares = (offsets * offsets).sum(axis=1)
    typical = jnp.median(squares[::32])
    is_near = (squares <= 16 * typical).astype(points.dtype)
    return anchor + matmul(is_near, offsets) / is_near.sum()


def group_closeness(cells: Cells, tile: Array, queries: Array, group_size: int) -> Array:
    """(groups, queries): minus the least squared distance to each small group of a tile's rows."""
    parts = cells.points, cells.centers, cells.norms
    points, center, norms = (take(part, tile, "clip") for part in parts)
    offsets = stored(queries - center)
    scores = matmul(stored(points - center), stored(2 * offsets.T))
    scores, norms = scores.reshape(-1, group_size, len(queries)), norms.reshape(-1, group_size, 1)
    best = functools.reduce(jnp.maximum, [scores[:, i] - norms[:, i] for i in range(group_size)])
    return stored(best - (offsets * offsets).sum(axis=1))


def nearest_rows(cells: Cells, queries: Array, groups: Array, k: int, group_size: int) -> Any:
    """Indices and distances (m, k), and whether the groups were too few, or chosen by rounding."""
    rows, index = cells.points.reshape(-1, group_size, queries.shape[1]), cells.index
    found = nearest_in_groups(EUCLIDEAN, rows, index.places, index.n_rows, queries, groups, k)
    norms = cells.norms.reshape(-1, group_size)
    offsets = take(jnp.where(norms < FAR, norms, 0).min(axis=1), groups, "clip").max(axis=1)
    radius = found[1][:, -1]
    is_blurred = (radius > 0) & (radius**2 < 100 * expansion_error(queries) * offsets)
    return *found, is_blurred | (radius == jnp.inf)


def true_ranks(cells: Cells, sample: tuple[Array, Array], k: int, group_size: int) -> Any:
    """For the true neighbours (m, k) of a few queries: how many tiles lie nearer than theirs.

    That is seen from each query, and from the centre of its tile, which `sample` holds beside it.
    """
    tiles = jnp.arange(len(cells.centers))
    closeness = map_small(lambda tile: group_closeness(cells, tile, sample[0], group_size), tiles)
    groups = top_few(stored(closeness.reshape(-1, len(sample[0])).T), k)[1]
    homes = take(
        cells.index.homes, nearest_rows(cells, sample[0], groups, k, group_size)[0], "clip"
    )

    def ranks_from(each: tuple[Array, Array]) -> Array:
        gaps = stored(jnp.where(is_used(cells), squared_gap(each[0], cells.centers), jnp.inf))
        return (gaps < take(gaps, each[1])[:, None]).sum(axis=1)

    ranks = map_small(ranks_from, (jnp.concatenate(sample), jnp.tile(homes, (2, 1))))
    return jnp.split(ranks, 2)


def is_used(cells: Cells) -> Array:
    return cells.index.is_row.any(axis=1)


@compiled
def effort_for(ranks: Any, is_self: bool, n_tiles: int, recall: Any) -> Effort:
    """The least that reaches `recall` on the sample, with two standard errors to spare."""
    from_query, from_tile = (each.reshape(-1, each.shape[-1])[:, is_self:] for each in ranks)

    def fewest(ranks: Array, allowed: Array) -> Array:
        def misses_too_many(count: Array) -> Array:
            misses = (ranks >= count).mean(axis=1)
            margin = 2 * misses.std() / len(misses) ** 0.5 + 1 / ranks.size
            return (misses.mean() + margin > allowed) & (count < n_tiles)

        return lax.while_loop(misses_too_many, lambda count: count + 1, jnp.int32(1))

    n_slabs = ceil_div(fewest(from_tile, (1 - recall) / 6), SLAB)
    ranks = jnp.where(from_tile < n_slabs * SLAB, from_query, n_tiles)
    return Effort(fewest(ranks, 1 - recall), n_slabs)
