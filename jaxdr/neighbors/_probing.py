"""Approximate search: each query reads only the few tiles of rows whose centres are nearest.

1. Search exactly for a sample of the queries, and count the tiles that they need for the recall.
2. For a batch of nearby queries, list the tiles that each will read. Then go tile by tile, so that
   all who chose a tile are screened against it in one matrix product.
3. Keep each query's nearest groups of rows, and measure those, as the exact search does.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.execution.blocks import map_small, order_of, over_selected, stored
from jaxdr._core.execution.cores import map_on_cores
from jaxdr._core.execution.platforms import tuning
from jaxdr._core.execution.programs import compiled
from jaxdr._core.geometry.distances import FEW_COLUMNS, squared_gap
from jaxdr._core.values.numerics import matmul, spread_rows, take, top_k
from jaxdr._core.values.tracing import ceil_div
from jaxdr.neighbors._cells import (
    FAR,
    SLAB,
    Cells,
    Effort,
    cells_of,
    effort_for,
    group_closeness,
    is_used,
    nearest_rows,
    true_ranks,
)
from jaxdr.neighbors._measuring import collected

_PROBES_IN_A_ROUND = 12
_SAMPLE = 4, 128
"""Blocks, and queries in each."""


class _Round(NamedTuple):
    last: Array
    """(tiles, size, 1): the farthest probe so far."""
    closeness: Array
    groups: Array


def is_worth_probing(metric: Metric, x: Any, queries: Any, k: int) -> bool:
    """In few columns, and for few rows, the exact search is as quick."""
    n, m = len(x), len(x if queries is None else queries)
    is_large = min(n, m) >= 2048 and n * m >= 2**27 and 32 * k <= n < 2**24
    return is_large and metric.has_chords and x.shape[1] > FEW_COLUMNS


def probing_search(
    metric: Metric, x: Array, queries: Array | None, k: int, recall: float
) -> tuple[Array, Array]:
    """Indices and Euclidean distances (m, k), with about this share of the true neighbours."""
    cells, rows = cells_of(x), x if queries is None else queries
    asked = cells if queries is None else cells_of(queries)
    group_size = 8 if k * x.shape[1] < 2000 else 4  # smaller groups spare the measuring
    sample, batches = _sample_and_batches(asked, rows)
    ranks = map_on_cores(true_ranks, cells, sample, k, group_size, name="Recall", at_once=1)
    effort = effort_for(ranks, queries is None, len(cells.centers), np.asarray(recall, np.float32))
    shared = cells, asked, effort
    found = map_on_cores(
        _search_batch, shared, batches, k, group_size, name="Neighbours", at_once=1
    )
    return _collected(metric, x, rows, asked, found)


@compiled
def _sample_and_batches(asked: Cells, rows: Array) -> tuple[tuple[Array, Array], Array]:
    n_tiles, size = asked.index.places.shape
    chosen = spread_rows(len(rows), _SAMPLE[0] * _SAMPLE[1]).reshape(_SAMPLE)
    n_batches = ceil_div(n_tiles * size, 8 * tuning().gather_rows)
    batches = jnp.arange(n_batches * ceil_div(n_tiles, n_batches), dtype=jnp.int32)
    return (rows[chosen], asked.centers[asked.index.homes[chosen]]), batches.reshape(n_batches, -1)


@compiled
def _collected(
    metric: Metric, x: Array, rows: Array, asked: Cells, found: Any
) -> tuple[Array, Array]:
    tiles = asked.index.places.shape
    found = [part.reshape(-1, tiles[1], *part.shape[2:])[: tiles[0]] for part in found]
    return collected(metric, x, len(x), rows, asked.index, found)


def _search_batch(
    shared: tuple[Cells, Cells, Effort], batch: Array, k: int, group_size: int
) -> Any:
    (cells, asked, effort), n_tiles = shared, len(shared[0].centers)
    points, centers = take(asked.points, batch, "clip"), take(asked.centers, batch, "clip")
    is_asked = take(asked.index.is_row, batch, "fill", False)
    queries, per_tile = points.reshape(is_asked.size, -1), cells.points.shape[1] // group_size
    pools = _nearest_first(cells, centers)

    def one_round(index: Array, state: _Round) -> _Round:
        probes = map_small(
            lambda each: _next_probes(cells, effort, *each), (points, centers, pools, state.last)
        )
        is_due = index * _PROBES_IN_A_ROUND + jnp.arange(_PROBES_IN_A_ROUND) < effort.n_probes
        is_due &= (probes < FAR) & is_asked[..., None]
        tiles = jnp.where(is_due, _tag_of(probes, n_tiles), n_tiles).reshape(len(queries), -1)
        fresh = _screened(cells, queries, tiles, group_size)
        closeness, places = top_k(jnp.hstack([state.closeness, fresh]), k)
        slots, members = divmod(jnp.maximum(places - k, 0), per_tile)
        old = jnp.take_along_axis(state.groups, jnp.minimum(places, k - 1), axis=1)
        new = jnp.take_along_axis(tiles, slots, axis=1) * per_tile + members
        return _Round(probes[..., -1:], closeness, jnp.where(places < k, old, new))

    start = _Round(
        jnp.zeros((*is_asked.shape, 1), jnp.float32),
        jnp.full((len(queries), k), -FAR / 2, queries.dtype),
        jnp.full((len(queries), k), n_tiles * per_tile, jnp.int32),
    )
    n_rounds = ceil_div(effort.n_probes, _PROBES_IN_A_ROUND) * is_asked.any()
    groups = lax.fori_loop(0, n_rounds, one_round, start).groups
    return nearest_rows(cells, queries, groups, k, group_size)


def _tagged(squares: Array, tiles: Array, n_tiles: int) -> Array:
    """Distances that carry their tile in their last bits, so that no two are equal."""
    bits = jnp.clip(squares.astype(jnp.float32), 1 / FAR, FAR).view(jnp.int32)
    return (bits & -(2 ** n_tiles.bit_length()) | tiles).view(jnp.float32)


def _tag_of(tagged: Array, n_tiles: int) -> Array:
    return tagged.view(jnp.int32) & 2 ** n_tiles.bit_length() - 1


def _nearest_first(cells: Cells, centers: Array) -> Array:
    """(centres, slabs, `SLAB`): the tiles by their distance. Their number stands for none."""
    n_tiles, used = len(cells.centers), is_used(cells)
    squares = jnp.where(
        used, map_small(lambda each: squared_gap(each, cells.centers), centers), FAR
    )
    tagged = _tagged(
        squares, jnp.where(used, jnp.arange(n_tiles, dtype=jnp.int32), n_tiles), n_tiles
    )
    tiles = _tag_of(lax.sort(tagged.view(jnp.int32), is_stable=False), n_tiles)
    tiles = jnp.pad(tiles, ((0, 0), (0, -n_tiles % SLAB)), constant_values=n_tiles)
    return tiles.reshape(len(centers), -1, SLAB)


def _next_probes(
    cells: Cells, effort: Effort, points: Array, center: Array, pool: Array, last: Array
) -> Array:
    """For a tile of queries, the nearest tiles beyond the `last`, as tagged distances."""
    offsets, n_tiles = stored(points - center), len(cells.centers)
    own = (offsets * offsets).sum(axis=1, keepdims=True)

    def with_slab(index: Array, best: Array) -> Array:
        others = stored(take(cells.centers, pool[index], "clip") - center)
        norms = jnp.where(pool[index] < n_tiles, (others * others).sum(axis=1), 2 * FAR)
        tagged = _tagged(
            own + norms - stored(matmul(offsets, stored(2 * others.T))), pool[index], n_tiles
        )
        fresh = jnp.where(tagged > last, -tagged, -jnp.inf)
        return top_k(jnp.hstack([best, fresh]), _PROBES_IN_A_ROUND)[0]

    none = jnp.full((len(points), _PROBES_IN_A_ROUND), -jnp.inf, jnp.float32)
    return -lax.fori_loop(0, effort.n_slabs, with_slab, none)


def _screened(cells: Cells, queries: Array, tiles: Array, group_size: int) -> Array:
    """Each query's closeness to every group in its `tiles` (queries, probes)."""
    n_tiles, n_pairs, chunk = len(cells.centers), tiles.size, tuning().search_tile // 4
    pairs = order_of(tiles.ravel(), n_tiles.bit_length())
    ordered = take(tiles.ravel(), pairs)
    firsts = take(jnp.searchsorted(ordered, jnp.arange(n_tiles + 1)), ordered)
    is_start = ((jnp.arange(n_pairs) - firsts) % chunk == 0) & (ordered < n_tiles)

    def screen_chunk(start: Array) -> tuple[Array, Array]:
        tile, places = take(ordered, start, "clip"), start + jnp.arange(chunk, dtype=jnp.int32)
        is_own = take(ordered, places, "fill", -1) == tile
        own = jnp.where(is_own, take(pairs, places, "clip"), n_pairs)
        asking = take(queries, own // tiles.shape[1], "clip")
        return own, group_closeness(cells, tile, asking, group_size).T

    def visit(closeness: Array, starts: Array) -> Array:
        own, fresh = screen_chunk(starts[0]) if len(starts) == 1 else jax.vmap(screen_chunk)(starts)
        return closeness.at[own].set(stored(fresh), mode="drop")

    unfilled = jnp.full((n_pairs, cells.points.shape[1] // group_size), -FAR, queries.dtype)
    n_at_once = 1 if tuning().is_serial else 64
    return over_selected(is_start, n_at_once, visit, unfilled).reshape(len(queries), -1)
