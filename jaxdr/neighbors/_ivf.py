"""Approximate search by inverted lists (IVF): each query probes only the tiles that come near it.

1. Search exactly for a sample of the queries, to learn the budget that the recall needs.
2. For a batch of nearby queries, list the tiles that each will read. Then go tile by tile, so that
   all who chose a tile are screened against it in one matrix product.
3. Keep each query's nearest groups of rows, and measure those, as the exact search does.
4. Go on with the queries for which an unread tile is still near, beside their k-th distance.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.checks.metrics import Metric
from jaxdr._core.execution.blocks import map_small, materialize, order_of, over_selected
from jaxdr._core.execution.cores import map_on_cores
from jaxdr._core.execution.loops import bounded_while
from jaxdr._core.execution.platforms import takes_plain_form, tuning
from jaxdr._core.execution.programs import compiled
from jaxdr._core.execution.selection import top_k
from jaxdr._core.ops.geometry.distances import FEW_COLUMNS
from jaxdr._core.sparse._rows import Rows
from jaxdr._core.values.numerics import Count, spread_rows, take
from jaxdr._core.values.tracing import ceil_div
from jaxdr.neighbors._inverted_lists import (
    FAR,
    InvertedLists,
    group_closeness,
    inverted_lists,
    nearest_rows,
)
from jaxdr.neighbors._measuring import collected
from jaxdr.neighbors._n_probes import (
    PROBES_IN_A_ROUND,
    ProbeBudget,
    Reaches,
    budget_for,
    gap_limits,
    gaps_to,
    least_budget,
    needs_of,
    slabs_for,
)
from jaxdr.neighbors._screening import tile_reach

_SAMPLE = 4, 128
"""Blocks, and queries in each."""


class _Best(NamedTuple):
    """For each query, its nearest groups so far, and their nearest rows when last measured."""

    closeness: Array
    groups: Array
    indices: Array
    distances: Array
    is_unsettled: Array


class _Asking(NamedTuple):
    queries: Array
    limits: Array
    """The gap under which a tile is read."""
    homes: Array
    """The place of each one's tile in the batch."""


def is_worth_ivf(metric: Metric, x: Rows, queries: Rows | None, k: int) -> bool:
    """In few columns, and for few rows, the exact search is as quick."""
    n, m = len(x), len(x if queries is None else queries)
    if takes_plain_form(n * m * x.shape[1], (2**27 - 1) * x.shape[1], is_product=True):
        return False
    is_large = min(n, m) >= 2048 and 32 * k <= n < 2**24
    return is_large and metric.has_chords and x.shape[1] > FEW_COLUMNS


def ivf_search(
    metric: Metric, x: Array, queries: Array | None, k: int, settings: tuple[Count, float]
) -> tuple[Array, Array]:
    """Indices and Euclidean distances (m, k) among the first n rows, at about this recall."""
    n, recall = settings
    lists, rows = inverted_lists(x, n), x if queries is None else queries
    asked = lists if queries is None else inverted_lists(queries, len(queries))
    of_rows = _reaches(lists, asked)
    reaches = _both_ways(of_rows, of_rows if queries is None else _reaches(asked, lists))
    group_size = 8 if k * x.shape[1] < 2000 else 4  # smaller groups spare the measuring
    sample, batches = _sample_and_batches(asked, rows)
    least, wanted = least_budget(recall, x.shape[1], x.dtype), np.asarray(recall, x.dtype)
    known = lists, asked, reaches
    needs = map_on_cores(needs_of, (*known, least), sample, k, group_size, name="Recall", at_once=1)
    budget = budget_for(needs, queries is None, least, wanted)
    found = map_on_cores(
        _search_batch, (*known, budget), batches, k, group_size, name="Neighbours", at_once=1
    )
    return _collected(metric, x, n, rows, asked, found)


def _reaches(lists: InvertedLists, others: InvertedLists) -> Array:
    tiles = lists.points, lists.centers
    return map_on_cores(tile_reach, others.centers, tiles, name="Index", at_once=32)


@compiled
def _both_ways(of_rows: Array, of_queries: Array) -> Reaches:
    return Reaches(of_rows.T, of_queries)


@compiled
def _sample_and_batches(asked: InvertedLists, rows: Array) -> tuple[tuple[Array, Array], Array]:
    n_tiles, size = asked.index.positions.shape
    spread = spread_rows(len(rows), _SAMPLE[0] * _SAMPLE[1]).reshape(_SAMPLE)
    chosen = jnp.asarray(spread) % asked.n
    n_batches = ceil_div(n_tiles * size, 8 * tuning().gather_rows)
    batches = jnp.arange(n_batches * ceil_div(n_tiles, n_batches), dtype=jnp.int32)
    return (rows[chosen], asked.index.homes[chosen]), batches.reshape(n_batches, -1)


@compiled
def _collected(
    metric: Metric, x: Array, n: Count, rows: Array, asked: InvertedLists, found: Any
) -> tuple[Array, Array]:
    tiles = asked.index.positions.shape
    found = [part.reshape(-1, tiles[1], *part.shape[2:])[: tiles[0]] for part in found]
    return collected(metric, x, n, rows, asked.index, found)


def _search_batch(
    shared: tuple[InvertedLists, InvertedLists, Reaches, ProbeBudget],
    batch: Array,
    k: int,
    group_size: int,
) -> Any:
    lists, asked, reaches, budget = shared
    points, centers = take(asked.points, batch, "clip"), take(asked.centers, batch, "clip")
    is_asked = take(asked.is_row, batch, "fill", False).ravel()
    queries, size = points.reshape(len(is_asked), -1), points.shape[1]
    reaches = Reaches(*(take(table, batch, "clip") for table in reaches))
    slabs, least_gaps = map_small(lambda each: slabs_for(lists, *each), (centers, reaches))
    stray_norms = take(asked.stray_norms, batch, "clip")

    def in_slab(slab: Array, best: _Best) -> _Best:
        def limits_of(best: _Best) -> Array:
            limits = gap_limits(budget, best.distances[:, -1].reshape(-1, size), stray_norms, slab)
            return jnp.where(is_asked, limits.ravel(), -jnp.inf)

        tiles = slabs[:, slab]
        is_near = least_gaps[:, slab] < limits_of(best).reshape(-1, size).max(axis=1)

        def gaps_of(each: tuple[Array, ...]) -> Array:
            far = jnp.full((size, tiles.shape[1]), jnp.inf, queries.dtype)
            return lax.cond(each[0], lambda: gaps_to(lists, *each[1:]), lambda: far)

        def one_pass(state: tuple[_Best, Array, Array, Array]) -> tuple[_Best, Array, Array, Array]:
            best, gaps, is_due, is_first = state
            limits = jnp.where(is_first, jnp.inf, limits_of(best))
            n_probes = jnp.where(is_first, budget.n_probes, tiles.shape[1])

            def visit(state: tuple[_Best, Array], chosen: Array) -> tuple[_Best, Array]:
                own = materialize(jax.tree.map(lambda part: take(part, chosen, "clip"), state))
                asking = _Asking(
                    take(queries, chosen, "clip"),
                    take(limits, chosen, "fill", -jnp.inf),
                    chosen // size,
                )
                fresh = _probed(lists, own[0], own[1], asking, tiles, n_probes, group_size)
                return jax.tree.map(
                    lambda old, new: old.at[chosen].set(new, mode="drop"), state, materialize(fresh)
                )

            best, gaps = over_selected(is_due, tuning().gather_rows // 2, visit, (best, gaps))
            return best, gaps, is_first & (gaps.min(axis=1) < limits_of(best)), jnp.array(False)

        def read() -> _Best:
            gaps = map_small(gaps_of, (is_near, tiles, points, centers, reaches.of_rows))
            gaps = gaps.reshape(len(queries), -1)
            start = best, gaps, gaps.min(axis=1) < limits_of(best), slab == 0
            return bounded_while(lambda state: state[2].any(), one_pass, start, 2)[0][0]

        return lax.cond(is_near.any(), read, lambda: best)

    none, n_groups = jnp.zeros((len(queries), k), jnp.int32), lists.norms.size // group_size
    closeness, distances = (jnp.full(none.shape, far, queries.dtype) for far in (-FAR / 2, jnp.inf))
    start = _Best(closeness, none + n_groups, none, distances, jnp.zeros_like(is_asked))
    return lax.fori_loop(0, slabs.shape[1], in_slab, start)[2:]


def _probed(
    lists: InvertedLists,
    best: _Best,
    gaps: Array,
    asking: _Asking,
    slabs: Array,
    n_probes: Array,
    group_size: int,
) -> tuple[_Best, Array]:
    """Read each query's nearest tiles within its limit, up to `n_probes`, and strike them off."""
    queries, limits, homes = asking
    (m, k), n_tiles = best.groups.shape, len(lists.centers)
    per_tile, width = lists.points.shape[1] // group_size, min(PROBES_IN_A_ROUND, gaps.shape[1])

    def one_round(index: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        closeness, groups, gaps = state
        nearness, positions = top_k(-gaps, width)
        is_due = (-nearness < limits[:, None]) & (index * width + jnp.arange(width) < n_probes)
        tiles = jnp.where(is_due, take(slabs, (homes[:, None], positions), "clip"), n_tiles)
        gaps = gaps.at[jnp.arange(m)[:, None], positions].set(jnp.where(is_due, jnp.inf, -nearness))
        fresh = _screened(lists, queries, tiles, group_size)
        closeness, positions = top_k(jnp.hstack([closeness, fresh]), k)
        slots, members = divmod(jnp.maximum(positions - k, 0), per_tile)
        old = jnp.take_along_axis(groups, jnp.minimum(positions, k - 1), axis=1)
        new = jnp.take_along_axis(tiles, slots, axis=1) * per_tile + members
        return closeness, jnp.where(positions < k, old, new), gaps

    most_due = jnp.minimum((gaps < limits[:, None]).sum(axis=1, dtype=jnp.int32).max(), n_probes)
    start = best.closeness, best.groups, gaps
    closeness, groups, gaps = lax.fori_loop(0, ceil_div(most_due, width), one_round, start)
    return _Best(closeness, groups, *nearest_rows(lists, queries, groups, k, group_size)), gaps


def _screened(lists: InvertedLists, queries: Array, tiles: Array, group_size: int) -> Array:
    """Each query's closeness to every group in its `tiles` (queries, probes)."""
    n_tiles, n_pairs, chunk = len(lists.centers), tiles.size, tuning().search_tile // 4
    pairs = order_of(tiles.ravel(), n_tiles.bit_length())
    ordered = take(tiles.ravel(), pairs)
    firsts = take(jnp.searchsorted(ordered, jnp.arange(n_tiles + 1)), ordered)
    is_start = ((jnp.arange(n_pairs) - firsts) % chunk == 0) & (ordered < n_tiles)

    def screen_chunk(start: Array) -> tuple[Array, Array]:
        tile, positions = take(ordered, start, "clip"), start + jnp.arange(chunk, dtype=jnp.int32)
        is_own = take(ordered, positions, "fill", -1) == tile
        own = jnp.where(is_own, take(pairs, positions, "clip"), n_pairs)
        asking = take(queries, own // tiles.shape[1], "clip")
        return own, group_closeness(lists, tile, asking, group_size).T

    def visit(closeness: Array, starts: Array) -> Array:
        own, fresh = screen_chunk(starts[0]) if len(starts) == 1 else jax.vmap(screen_chunk)(starts)
        return closeness.at[own].set(materialize(fresh), mode="drop")

    unfilled = jnp.full((n_pairs, lists.points.shape[1] // group_size), -FAR, queries.dtype)
    n_at_once = 1 if tuning().is_serial else 64
    return over_selected(is_start, n_at_once, visit, unfilled).reshape(len(queries), -1)
