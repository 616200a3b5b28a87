"""Finding, for a tile of queries, the few groups of rows that can hold their neighbours."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import block_rows, map_blocks
from jaxdr._core.arrays.loops import bounded_while
from jaxdr._core.arrays.top_k import top_few, top_k
from jaxdr._core.checks.metrics import Metric
from jaxdr._core.ops.geometry.distances import (
    FEW_COLUMNS,
    as_points,
    squared_distance,
)
from jaxdr._core.ops.geometry.index import Index, index_of
from jaxdr._core.ops.geometry.screening import expansion_error, screening_error
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.numerics import Count, matmul, safe_divide, take
from jaxdr._core.values.records import record
from jaxdr._core.values.tracing import ceil_div

SPARE_GROUPS = 3

_MOST_TILES = 2**12
"""Each pair of tiles has a bound of its own."""


@record
class Tiles:
    index: Index
    points: Array
    """(tiles, size, D)"""
    centers: Array
    radii: Array


class Screening(NamedTuple):
    closeness: Array
    """(queries, kept): minus the least screened squared distance of each kept group."""
    groups: Array
    is_wanted: Array
    """(tiles,): not yet visited, and not yet ruled out."""
    is_first: Array


def tiled(metric: Metric, x: Array, is_compact: bool) -> Tiles:
    """The rows' tiles, as points, and the ball around each."""
    size = tuning().search_tile * ceil_div(len(x), tuning().search_tile * _MOST_TILES)
    index = index_of(metric, x, size, is_compact=is_compact)
    points = index.gather(as_points(metric, x))
    centers = points.mean(axis=1)
    return Tiles(
        index, points, centers, jnp.sqrt(squared_distance(points, centers[:, None]).max(1))
    )


def directions_from(center: Array, others: Array) -> tuple[Array, Array]:
    """Unit vectors from one centre to the others, and the gaps between them."""
    gaps = jnp.sqrt(squared_distance(others, center))
    return (others - center) * safe_divide(1, gaps)[:, None], gaps


def reach_of(data: Tiles, centers: Array) -> Array:
    """(centres, tiles): how far each tile extends from its own centre towards each of `centers`."""
    tiles = data.points, data.centers
    return map_blocks(
        lambda some: lax.map(lambda tile: tile_reach(centers, tile), some), tiles, len(data.points)
    ).T


def tile_reach(centers: Array, tile: tuple[Array, Array]) -> Array:
    """`reach_of` for the points and the centre of one tile."""
    return matmul(tile[0] - tile[1], directions_from(tile[1], centers)[0].T).max(axis=0)


def lower_bounds(tile: Tiles, data: Tiles, reach: Array) -> Array:
    """(queries, tiles): no row of a tile is nearer than their gap along the line of centres."""
    directions, gaps = directions_from(tile.centers, data.centers)
    rounding = 4 * expansion_error(directions) * (gaps + data.radii + tile.radii)
    return gaps - reach - rounding - matmul(tile.points - tile.centers, directions.T)


def error_within(tile: Tiles, radius: Array) -> Array:
    """The `screening_error` of each query, for rows within its `radius`."""
    is_expanded = tile.points.shape[1] > FEW_COLUMNS
    own = squared_distance(tile.points, tile.centers) if is_expanded else 0
    return screening_error(tile.points, own, radius**2)


def screen(
    tile: Tiles, data: Tiles, bounds: Array | None, n: Count, k: int, group_size: int
) -> Screening:
    """The groups of rows that lie nearest to each query of `tile`."""
    (n_tiles, size, width), n_queries = data.points.shape, len(tile.points)
    n_kept, per_tile = k + SPARE_GROUPS, size // group_size
    # A chunk is one matrix product, and a round is one top_k.
    chunk_rows = block_rows(n_queries) // (8 if width <= FEW_COLUMNS else 2)
    chunk = min(ceil_div(max(chunk_rows, n_kept * group_size), size), n_tiles)
    n_chunks = min(
        ceil_div(n_tiles, chunk), 1 if width <= FEW_COLUMNS and bounds is not None else 12
    )
    gaps = squared_distance(data.centers, tile.centers)
    far = jnp.finfo(gaps.dtype).max / 4

    def group_closeness(tiles: Array) -> Array:
        points = take(data.points, tiles, "clip").reshape(-1, width)
        is_row = take(data.index.positions, tiles, "fill", data.index.n_rows).reshape(-1, 1) < n
        if width <= FEW_COLUMNS:
            squares = jnp.where(is_row, squared_distance(points[:, None], tile.points), far)
            return -squares.reshape(-1, group_size, n_queries).min(axis=1)
        # Expanding about the queries' own centre keeps the error small where it matters.
        points, queries = points - tile.centers, tile.points - tile.centers
        norms = jnp.where(is_row, (points * points).sum(1, keepdims=True), far)
        scores = (matmul(points, 2 * queries.T) - norms).reshape(-1, group_size, n_queries)
        return scores.max(axis=1) - (queries * queries).sum(axis=1)

    def one_round(state: Screening) -> Screening:
        # The first round is short if it only has to find a radius to prune by.
        allowed = jnp.where(state.is_first & (bounds is not None), 1, n_chunks) * chunk
        count = jnp.minimum(state.is_wanted.sum(), allowed)
        priority = jnp.where(state.is_wanted, -jnp.nan_to_num(gaps, posinf=far), -jnp.inf)
        tiles = top_k(priority, min(n_chunks * chunk, n_tiles))[1]
        tiles = jnp.pad(tiles, (0, n_chunks * chunk - len(tiles)))
        tiles = jnp.where(jnp.arange(len(tiles)) < count, tiles, n_tiles)

        def fill(index: Array, closeness: Array) -> Array:
            fresh = group_closeness(tiles.reshape(n_chunks, chunk)[index])
            fresh = lax.optimization_barrier(lax.optimization_barrier(fresh).T)
            start = n_kept + index * chunk * per_tile
            return lax.dynamic_update_slice_in_dim(closeness, fresh, start, axis=1)

        unfilled = jnp.full((n_queries, n_kept + n_chunks * chunk * per_tile), -far)
        unfilled = lax.dynamic_update_slice_in_dim(unfilled, state.closeness, 0, axis=1)
        closeness, positions = top_few(
            lax.fori_loop(0, ceil_div(count, chunk), fill, unfilled), n_kept
        )
        new = jnp.maximum(positions - n_kept, 0)
        old = jnp.take_along_axis(state.groups, jnp.minimum(positions, n_kept - 1), axis=1)
        groups = jnp.where(
            positions < n_kept, old, take(tiles, new // per_tile) * per_tile + new % per_tile
        )
        is_wanted = state.is_wanted.at[tiles].set(False, mode="drop")
        if bounds is not None:
            squared = jnp.maximum(-closeness[:, k - 1], 0)
            radius = jnp.sqrt(squared + 2 * error_within(tile, jnp.sqrt(squared)))
            is_wanted &= (bounds <= radius[:, None] + 16 * jnp.finfo(radius.dtype).eps).any(axis=0)
        return Screening(closeness, groups, is_wanted, jnp.array(False))

    nothing = (
        jnp.full((n_queries, n_kept), -far / 2),
        jnp.full((n_queries, n_kept), n_tiles * per_tile, jnp.int32),
    )
    start = Screening(*nothing, (data.index.positions < n).any(axis=1), jnp.array(True))
    return bounded_while(lambda state: state.is_wanted.any(), one_round, start, n_tiles)[0]
