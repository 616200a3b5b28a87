"""Search that skips distant tiles, screens the rest by a matrix product, and measures the best.

For each tile of queries:

1. Visit tiles of rows, nearest first, until a bound puts all others beyond every query's radius.
2. Keep only the least screened distance in each small group of rows. The k nearest rows lie in
   the k nearest groups, and `top_k`, the slow step, then reads a fraction of the values.
3. Measure the rows of those groups by subtracting first, and keep the k nearest.

A query is settled if no other group could, within rounding, hold a row as near as its k-th. The
few that are not go to the direct search.
"""

import math
from typing import NamedTuple

from jax import Array

from jaxdr._core.arrays.cores import map_on_cores
from jaxdr._core.checks.metrics import Metric
from jaxdr._core.ops.geometry.distances import FEW_COLUMNS, longest_chord
from jaxdr._core.runtime.platforms import takes_plain_form
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.values.numerics import Count
from jaxdr._core.values.tracing import ceil_div, is_concrete
from jaxdr.neighbors._measuring import collected, nearest_in_groups
from jaxdr.neighbors._screening import (
    SPARE_GROUPS,
    Tiles,
    error_within,
    lower_bounds,
    reach_of,
    screen,
    tiled,
)


class _Searched(NamedTuple):
    metric: Metric
    tiles: Tiles
    rows: Array | None
    """In tile order, where they differ from the tiles' points."""


class _Asked(NamedTuple):
    tile: Tiles
    rows: Array | None
    reach: Array | None
    """Of each tile of the index, towards this one. None if no tile is skipped."""


def is_worth_tiling(x: Array, queries: Array | None, k: int) -> bool:
    """Whether the tiled search saves more time than it takes to compile."""
    n_pairs = len(x) * len(x if queries is None else queries)
    has_groups = 2 * (k + SPARE_GROUPS) * _group_size(x, k) <= len(x) < 2**24
    is_wide = x.shape[1] > FEW_COLUMNS
    is_large = not takes_plain_form(n_pairs * (x.shape[1] + 30), 2e8, is_product=is_wide)
    return has_groups and is_large and n_pairs >= 8 * len(x)


def tiled_search(
    metric: Metric, x: Array, queries: Array | None, k: int, sizes: tuple[Count, Count]
) -> tuple[Array, Array]:
    """Indices and distances (m, k) for a metric that has chords. `sizes` are the real n and m."""
    (index, asked), (n, m) = _index(metric, x, queries), sizes
    # Tiles that are not rearranged have the padding at their end.
    is_in_order = asked.reach is None and is_concrete(m)
    n_asked = ceil_div(int(m), asked.tile.points.shape[1]) if is_in_order else None
    found = map_on_cores(
        _search_tile, (index, n), asked, k, _group_size(x, k), name="Neighbours", count=n_asked
    )
    return collected(metric, x, n, x if queries is None else queries, asked.tile.index, found)


def _group_size(x: Array, k: int) -> int:
    """Larger groups spare `top_k`, and smaller ones spare the measuring."""
    n, width = x.shape
    ideal = math.sqrt(3 * n / (k * (width + 8)))
    return 8 if ideal >= 6 or width <= 64 else 4 if ideal >= 3 else 2


@compiled
def _index(metric: Metric, x: Array, queries: Array | None) -> tuple[_Searched, _Asked]:
    n, m = len(x), len(x if queries is None else queries)
    prunes = min(n, m) >= 2048 and n * m > (2**23 if x.shape[1] <= FEW_COLUMNS else 2**28)

    def in_tiles(rows: Array) -> tuple[Tiles, Array | None]:
        tiles = tiled(metric, rows, prunes)
        return tiles, tiles.index.gather(rows) if metric.is_spherical else None

    data = in_tiles(x)
    asked = data if queries is None else in_tiles(queries)
    reach = reach_of(data[0], asked[0].centers) if prunes else None
    return _Searched(metric, *data), _Asked(*asked, reach)


def _search_tile(
    shared: tuple[_Searched, Count], asked: _Asked, k: int, group_size: int
) -> tuple[Array, Array, Array]:
    index, n = shared
    tile, data = asked.tile, index.tiles
    bounds = None if asked.reach is None else lower_bounds(tile, data, asked.reach)
    screened = screen(tile, data, bounds, n, k, group_size)
    rows, queries = (data.points, tile.points) if index.rows is None else (index.rows, asked.rows)
    rows = rows.reshape(-1, group_size, rows.shape[2])
    indices, distances = nearest_in_groups(
        index.metric, rows, data.index.positions, n, queries, screened.groups, k
    )
    radius = longest_chord(index.metric, distances[:, -1])
    is_unsettled = -screened.closeness[:, -1] <= radius**2 + error_within(tile, radius)
    return indices, distances, is_unsettled
