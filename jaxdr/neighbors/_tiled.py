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

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.blocks import block_rows, map_blocks, over_selected
from jaxdr._core.distances import (
    FEW_COLUMNS,
    as_points,
    expansion_error,
    longest_chord,
    paired,
    squared_gap,
)
from jaxdr._core.metrics import Metric
from jaxdr._core.numerics import matmul, safe_divide, take, top_k
from jaxdr._core.platforms import tuning
from jaxdr._core.tiles import MOST_TILES, compact_tiles, tiles_in_order
from jaxdr._core.tracing import ceil_div
from jaxdr.neighbors._direct import direct_search

_SPARE_GROUPS = 3
_APPROXIMATE_RADIUS = 0.3
"""An approximate search skips the tiles beyond this share of each query's radius."""


class _Tiles(NamedTuple):
    indices: Array
    """(tiles, size)"""
    points: Array
    """(tiles, size, D)"""
    centers: Array
    radii: Array


class _Screening(NamedTuple):
    closeness: Array
    """(queries, kept): minus the least screened squared distance of each kept group."""
    groups: Array
    is_wanted: Array
    """(tiles,): not yet visited, and not yet ruled out."""
    is_first: Array


def is_worth_tiling(x: Array, queries: Array | None, k: int) -> bool:
    """Whether the tiled search saves more time than it takes to compile."""
    n_pairs = len(x) * len(x if queries is None else queries)
    has_groups = 2 * (k + _SPARE_GROUPS) * _group_size(x, k) <= len(x) < 2**24
    return has_groups and n_pairs * (x.shape[1] + 30) > 2e8 and n_pairs >= 8 * len(x)


def tiled_search(
    metric: Metric, x: Array, queries: Array | None, k: int, exact: bool
) -> tuple[Array, Array]:
    """Indices and distances (m, k), for a metric that has chords."""
    n, m = len(x), len(x if queries is None else queries)
    prunes = min(n, m) >= 2048 and n * m >= (2**23 if x.shape[1] <= FEW_COLUMNS else 2**27)
    data = _tiled(as_points(metric, x), prunes)
    asked = data if queries is None else _tiled(as_points(metric, queries), prunes)
    queries = x if queries is None else queries
    group_size = _group_size(x, k)
    rows = (take(x, data.indices % n) if metric.is_spherical else data.points).reshape(
        -1, group_size, x.shape[1]
    )
    members = data.indices.reshape(-1, group_size)
    reach = _reach(data, asked.centers) if prunes else None

    def search_tile(tile: _Tiles, reach: Array | None) -> tuple[Array, Array, Array]:
        bounds = None if reach is None else _lower_bounds(tile, data, reach, exact)
        screened = _screen(tile, data, bounds, n, k, group_size)
        own_rows = take(queries, tile.indices % m)
        indices, distances = _measure(metric, own_rows, screened.groups, rows, members, n, k)
        radius = longest_chord(metric, distances[:, -1])
        is_unsettled = -screened.closeness[:, -1] <= radius**2 + _screening_error(tile, radius)
        return indices, distances, is_unsettled & exact

    def search_tiles(block: tuple[_Tiles, Array | None]) -> tuple[Array, Array, Array]:
        return lax.map(lambda each: search_tile(*each), block)

    found = map_blocks(search_tiles, (asked, reach), len(asked.indices))
    places = jnp.zeros(m, jnp.int32).at[asked.indices.ravel()]
    places = places.set(jnp.arange(asked.indices.size, dtype=jnp.int32), mode="drop")
    indices, distances, is_unsettled = (take(a.reshape(-1, *a.shape[2:]), places) for a in found)

    def settle(result: tuple[Array, Array], batch: Array) -> tuple[Array, Array]:
        direct = direct_search(metric, x, queries.at[batch].get(mode="clip"), k)
        indices, distances = (
            old.at[batch].set(new, mode="drop") for old, new in zip(result, direct, strict=True)
        )
        return indices, distances

    return over_selected(is_unsettled, tuning().min_block_rows // 4, settle, (indices, distances))


def _group_size(x: Array, k: int) -> int:
    """Larger groups spare `top_k`, and smaller ones spare the measuring."""
    ideal = 8 * math.sqrt(len(x) / (k * (x.shape[1] + 8)) / 20)
    return 8 if ideal >= 6 or x.shape[1] <= 64 else 4 if ideal >= 3 else 2


def _tiled(points: Array, is_compact: bool) -> _Tiles:
    size = tuning().search_tile * ceil_div(len(points), tuning().search_tile * MOST_TILES)
    indices = compact_tiles(points, size) if is_compact else tiles_in_order(len(points), size)
    tiles = take(points, indices % len(points))
    centers = tiles.mean(axis=1)
    return _Tiles(indices, tiles, centers, jnp.sqrt(squared_gap(tiles, centers[:, None]).max(1)))


def _directions(center: Array, others: Array) -> tuple[Array, Array]:
    """Unit vectors from one centre to the others, and the gaps between them."""
    gaps = jnp.sqrt(squared_gap(others, center))
    return (others - center) * safe_divide(1, gaps)[:, None], gaps


def _reach(data: _Tiles, centers: Array) -> Array:
    """(centres, tiles): how far each tile extends from its own centre towards each of `centers`."""

    def tile_reach(tile: _Tiles) -> Array:
        return matmul(tile.points - tile.centers, _directions(tile.centers, centers)[0].T).max(0)

    return map_blocks(lambda block: lax.map(tile_reach, block), data, len(data.indices)).T


def _lower_bounds(tile: _Tiles, data: _Tiles, reach: Array, exact: bool) -> Array:
    """(queries, tiles): no row of a tile is nearer than their gap along the line of centres."""
    directions, gaps = _directions(tile.centers, data.centers)
    rounding = 4 * expansion_error(directions) * (gaps + data.radii + tile.radii)
    bounds = gaps - reach - rounding - matmul(tile.points - tile.centers, directions.T)
    return bounds if exact else bounds / _APPROXIMATE_RADIUS


def _screening_error(tile: _Tiles, radius: Array) -> Array:
    """How wrong a screened squared distance can be, for a row within `radius` of each query."""
    is_expanded = tile.points.shape[1] > FEW_COLUMNS
    offsets = jnp.sqrt(squared_gap(tile.points, tile.centers)) if is_expanded else 0
    return expansion_error(tile.points) * (2 * offsets + radius) ** 2


def _screen(
    tile: _Tiles, data: _Tiles, bounds: Array | None, n: int, k: int, group_size: int
) -> _Screening:
    (n_tiles, size, width), n_queries = data.points.shape, len(tile.points)
    n_kept, per_tile = k + _SPARE_GROUPS, size // group_size
    # A chunk is one matrix product, and a round is one top_k.
    chunk_rows = block_rows(n_queries) // (8 if width <= FEW_COLUMNS else 2)
    chunk = min(ceil_div(max(chunk_rows, n_kept * group_size), size), n_tiles)
    n_chunks = min(
        ceil_div(n_tiles, chunk), 1 if width <= FEW_COLUMNS and bounds is not None else 12
    )
    gaps = squared_gap(data.centers, tile.centers)
    far = jnp.finfo(gaps.dtype).max / 4

    def group_closeness(tiles: Array) -> Array:
        points = data.points.at[tiles].get(mode="clip").reshape(-1, width)
        is_row = data.indices.at[tiles].get(mode="fill", fill_value=n).reshape(-1, 1) < n
        if width <= FEW_COLUMNS:
            squares = jnp.where(is_row, squared_gap(points[:, None], tile.points), far)
            return -squares.reshape(-1, group_size, n_queries).min(axis=1)
        # Expanding about the queries' own centre keeps the error small where it matters.
        points, queries = points - tile.centers, tile.points - tile.centers
        norms = jnp.where(is_row, (points * points).sum(1, keepdims=True), far)
        scores = (matmul(points, 2 * queries.T) - norms).reshape(-1, group_size, n_queries)
        return scores.max(axis=1) - (queries * queries).sum(axis=1)

    def one_round(state: _Screening) -> _Screening:
        # The first round is short if it only has to find a radius to prune by.
        allowed = jnp.where(state.is_first & (bounds is not None), 1, n_chunks) * chunk
        count = jnp.minimum(state.is_wanted.sum(), allowed)
        priority = jnp.where(state.is_wanted, -jnp.nan_to_num(gaps, posinf=far), -jnp.inf)
        tiles = top_k(priority, min(n_chunks * chunk, n_tiles))[1]
        tiles = jnp.pad(tiles, (0, n_chunks * chunk - len(tiles)))
        tiles = jnp.where(jnp.arange(len(tiles)) < count, tiles, n_tiles)

        def fill(index: Array, closeness: Array) -> Array:
            return closeness.at[index].set(group_closeness(tiles.reshape(n_chunks, chunk)[index]))

        unfilled = jnp.full((n_chunks, chunk * per_tile, n_queries), -far)
        fresh = lax.fori_loop(0, ceil_div(count, chunk), fill, unfilled).reshape(-1, n_queries)
        closeness, places = top_k(jnp.concatenate([state.closeness, fresh.T], axis=1), n_kept)
        new = jnp.maximum(places - n_kept, 0)
        old = jnp.take_along_axis(state.groups, jnp.minimum(places, n_kept - 1), axis=1)
        groups = jnp.where(
            places < n_kept, old, take(tiles, new // per_tile) * per_tile + new % per_tile
        )
        is_wanted = state.is_wanted.at[tiles].set(False, mode="drop")
        if bounds is not None:
            squared = jnp.maximum(-closeness[:, k - 1], 0)
            radius = jnp.sqrt(squared + 2 * _screening_error(tile, jnp.sqrt(squared)))
            is_wanted &= (bounds <= radius[:, None] + 16 * jnp.finfo(radius.dtype).eps).any(axis=0)
        return _Screening(closeness, groups, is_wanted, jnp.array(False))

    nothing = (
        jnp.full((n_queries, n_kept), -far / 2),
        jnp.full((n_queries, n_kept), n_tiles * per_tile, jnp.int32),
    )
    start = _Screening(*nothing, jnp.ones(n_tiles, bool), jnp.array(True))
    return lax.while_loop(lambda state: state.is_wanted.any(), one_round, start)


def _measure(
    metric: Metric, queries: Array, groups: Array, rows: Array, members: Array, n: int, k: int
) -> tuple[Array, Array]:
    def measure(block: tuple[Array, Array]) -> Array:
        return paired(metric, block[0][:, None, None], rows.at[block[1]].get(mode="clip"))

    per_query = groups.shape[1] * rows[0].size
    size = max(tuning().tile_elements // 2 // per_query, 1)
    distances = lax.map(
        lambda b: measure((b[0][None], b[1][None]))[0],
        (queries, groups),
        batch_size=min(2 ** (size.bit_length() - 1), len(queries)),
    )
    indices = members.at[groups].get(mode="fill", fill_value=n).reshape(len(queries), -1)
    distances = jnp.where(indices < n, distances.reshape(indices.shape), jnp.inf)
    return _least(indices, distances, k)


def _least(indices: Array, distances: Array, k: int) -> tuple[Array, Array]:
    """The `k` least distances of each row; among equals, the lowest indices."""
    closeness, places = top_k(-distances, k + 1)
    least = -closeness[:, :k]

    def break_ties(chosen: Array, batch: Array) -> Array:
        own, lengths, last = (
            a.at[batch].get(mode="clip") for a in (indices, distances, least[:, -1:])
        )
        priority = jnp.where(lengths == last, -own.astype(jnp.float32), (last - lengths) * jnp.inf)
        places = top_k(priority, k)[1]
        kept = [jnp.take_along_axis(a, places, axis=1) for a in (lengths, own)]
        return chosen.at[batch].set(lax.sort(kept, num_keys=2)[1], mode="drop")

    chosen = jnp.take_along_axis(indices, places[:, :k], axis=1)
    has_ties = (closeness[:, 1:] == closeness[:, :-1]).any(axis=1)
    return over_selected(has_ties, tuning().min_block_rows // 8, break_ties, chosen), least
