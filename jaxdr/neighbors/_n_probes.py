"""How many tiles the approximate search reads, as a sample that is searched exactly shows it.

No row of a tile is nearer to a query than their gap along the line between the centres of the two
tiles. That line is one direction among many, so a neighbour at distance r is seldom more than a
small share of r away along it. A query therefore reads every tile whose gap is under that share of
its own k-th distance so far. This holds for a row wherever it lies, also in a rare cluster.
"""

import statistics
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxdr._core.execution.blocks import map_small, materialize, top_few
from jaxdr._core.execution.programs import compiled
from jaxdr._core.values.numerics import Count, Scalar, matmul, safe_divide, take
from jaxdr.neighbors._inverted_lists import InvertedLists, group_closeness, nearest_rows
from jaxdr.neighbors._screening import directions_from

PROBES_IN_A_ROUND = 10
SLAB = 128
"""A tile of queries considers this many tiles at a time, the nearest first."""
_EXACT = 1.001


class Reaches(NamedTuple):
    """(query tiles, tiles): how far each of the two extends from its centre towards the other's."""

    of_rows: Array
    of_queries: Array


class ProbeBudget(NamedTuple):
    n_probes: Count
    """The tiles that every query reads first."""
    share: Scalar | np.ndarray
    """Of its k-th distance: it goes on to read each tile whose gap is less."""


def least_budget(recall: float, width: int, dtype: DTypeLike) -> ProbeBudget:
    """What a group needs that the sample has missed, if its rows spread in many directions."""
    quantile = max(statistics.NormalDist().inv_cdf(recall), 0)
    share = min(quantile / min(max(2 * width, 16), 100) ** 0.5, _EXACT)
    n_probes = min(max(round(3 * quantile**2), 1), PROBES_IN_A_ROUND)
    return ProbeBudget(np.asarray(n_probes, np.int32), np.asarray(share, dtype))


def gap_limits(budget: ProbeBudget, radii: Array, stray_norms: Array, slab: Array) -> Array:
    """(tiles, size): the gap under which a query reads a tile, given its k-th distance so far.

    Two kinds of query need more, and are few enough to afford it. One is nearer to its neighbours
    than to its own tile's rows, as in a rare cluster. The other lies where rows are sparse, and
    reads more of the nearest slab.
    """
    is_sparse = radii > 1.3 * jnp.where(radii < jnp.inf, radii, 0).mean(axis=1, keepdims=True)
    factors = jnp.clip(safe_divide(stray_norms, radii**2), 1, 3)
    shares = budget.share * jnp.where(is_sparse & (slab == 0), 1.7 * factors, factors)
    return jnp.where(radii > 0, jnp.minimum(shares, _EXACT) * radii, -jnp.inf)


def slabs_for(lists: InvertedLists, center: Array, reaches: Reaches) -> tuple[Array, Array]:
    """(slabs, size): the tiles for a tile of queries, padded with their number; and least gaps."""
    n_tiles, is_used = len(lists.centers), lists.is_row.any(axis=1)
    gaps = directions_from(center, lists.centers)[1] - reaches.of_rows - reaches.of_queries
    gaps = jnp.where(is_used, gaps, jnp.inf)
    tiles = jnp.where(is_used, jnp.arange(n_tiles, dtype=jnp.int32), n_tiles)
    gaps, tiles = jax.lax.sort((gaps, tiles), num_keys=1)
    size = min(SLAB, n_tiles)
    tiles = jnp.pad(tiles, (0, -n_tiles % size), constant_values=n_tiles)
    return tiles.reshape(-1, size), gaps[::size]


def gaps_to(
    lists: InvertedLists, tiles: Array, queries: Array, center: Array, reach: Array
) -> Array:
    """(queries, tiles), for queries of the tile with this centre. Padding is infinitely far."""
    directions, lengths = directions_from(center, take(lists.centers, tiles, "clip"))
    edges = jnp.where(tiles < len(lists.centers), lengths - take(reach, tiles, "clip"), jnp.inf)
    return edges - materialize(matmul(materialize(queries - center), materialize(directions.T)))


def needs_of(
    shared: tuple[InvertedLists, InvertedLists, Reaches, ProbeBudget],
    sample: Any,
    k: int,
    size: int,
) -> Any:
    """What some queries need: each true neighbour's tile by share and rank, and the due tiles."""
    (lists, asked, reaches, least), (queries, homes) = shared, sample
    tiles = jnp.arange(len(lists.centers))
    closeness = map_small(lambda tile: group_closeness(lists, tile, queries, size), tiles)
    groups = top_few(materialize(closeness.reshape(-1, len(queries)).T), k)[1]
    indices, distances, _ = nearest_rows(lists, queries, groups, k, size)

    def of_query(each: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        query, home, wanted, radius = each
        own, center = Reaches(*(table[home] for table in reaches)), asked.centers[home]
        first = slabs_for(lists, center, own)[0][0]
        near, far = jnp.split(
            gaps_to(lists, jnp.append(first, wanted), query[None], center, own.of_rows)[0],
            [len(first)],
        )
        ranks = (near <= far[:, None]).sum(axis=1, where=first != wanted[:, None])
        ranks = jnp.where((first == wanted[:, None]).any(axis=1), ranks, SLAB)
        return safe_divide(far, radius), ranks, (near < least.share * radius).sum(), radius > 0

    wanted = take(lists.index.homes, indices, "clip")
    return map_small(of_query, (queries, homes, wanted, distances[:, -1]))


@compiled
def budget_for(
    needs: Any, is_self: bool, least: ProbeBudget, recall: Scalar | np.ndarray
) -> ProbeBudget:
    """The least that reaches `recall` on the sample, with two standard errors to spare.

    Queries with k copies are left out: they need nothing, and would hide the others' needs.
    """
    shares, ranks, n_due, is_counted = (each.reshape(-1, *each.shape[2:]) for each in needs)
    shares, ranks, n = shares[:, is_self:], ranks[:, is_self:], jnp.maximum(is_counted.sum(), 1)
    are_enough = ((n_due[:, None] <= jnp.arange(SLAB)) & is_counted[:, None]).sum(axis=0)
    # At a recall of 0.98, nine queries in ten then need no second pass.
    n_probes = jnp.maximum(
        (are_enough < recall**5 * is_counted.sum().astype(shares.dtype)).sum(dtype=jnp.int32),
        least.n_probes,
    )
    # A round costs much the same however few probes it has.
    n_rounds = (n_probes + PROBES_IN_A_ROUND // 2) // PROBES_IN_A_ROUND
    n_probes = jnp.minimum(n_probes, jnp.maximum(n_rounds, 1) * PROBES_IN_A_ROUND)

    def is_too_little(share: Array) -> Array:
        misses = ((ranks >= n_probes) & (shares >= share)).mean(axis=1) * is_counted
        mean = misses.sum() / n
        deviation = jnp.sqrt(jnp.maximum(jnp.square(misses).sum() / n - mean**2, 0))
        return mean + 2 * deviation / n**0.5 + 1 / ranks.size > 1 - recall

    choices = least.share + (_EXACT - least.share) * jnp.arange(65, dtype=shares.dtype) / 64
    return ProbeBudget(n_probes, choices[jax.vmap(is_too_little)(choices[:-1]).sum()])
