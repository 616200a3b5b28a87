"""Approximate search: a query reads only the leaves that it would join itself.

1. Rank each row's nearest leaders.
2. Search all rows for a sample of the queries. A neighbour is found if it shares a leaf with its
   query, so the sample shows how far the leaves have to reach for the wanted recall. It
   also shows whether the queries that are remote from all leaders have to read all rows.
3. Screen each leaf by matrix products, and measure each query's best rows by subtracting first.
"""

import statistics

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import materialize
from jaxdr._core.arrays.cores import map_on_cores
from jaxdr._core.arrays.counting_sort import Lists
from jaxdr._core.checks.metrics import EUCLIDEAN, Metric
from jaxdr._core.ops.geometry.roots import nearest_root
from jaxdr._core.runtime.platforms import takes_plain_form, tuning
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.roles import Role
from jaxdr._core.sparse._rows import Rows
from jaxdr._core.values.numerics import Boolean, Count, take
from jaxdr._core.values.tracing import is_concrete
from jaxdr.neighbors._direct import in_pieces
from jaxdr.neighbors._leaves import (
    Cells,
    Leaders,
    LeafIndex,
    Ranking,
    cells_of_queries,
    leaders_and_cells,
    leaves_of,
    ranked,
)
from jaxdr.neighbors._measuring import with_the_unsettled
from jaxdr.neighbors._remote import Bands, bands_of, exact_from, lists_to_read
from jaxdr.neighbors._scanning import (
    ABSENT,
    Scan,
    best_of,
    scanned,
    squares_of,
)

_MOST_EXACT_COLUMNS = 4
"""In more, the exact search skips few tiles, and its time nears the square of the rows."""
_N_SAMPLED = 512
_LEAST_REACH = 1.03
"""At a high recall. A rare cluster that the sample misses is about as far from many leaders."""
_LOST_IN_LANES = 1e-3
"""The share of the neighbours that the screening may lose, though they share a leaf."""


def is_worth_leaves(metric: Metric, x: Rows, queries: Rows | None, k: int) -> bool:
    """In few columns, for few rows and for very many neighbours, the exact search is as quick."""
    n, m = len(x), len(x if queries is None else queries)
    if takes_plain_form(n * m * x.shape[1], (2**27 - 1) * x.shape[1], is_product=True):
        return False
    is_large = min(n, m) >= 2048 and max(64 * k, 4 * k * k) <= n < 2**24
    return is_large and metric.has_chords and x.shape[1] > _MOST_EXACT_COLUMNS


def approximate_search(
    x: Array, queries: Array | None, k: int, n: Count, recall: float
) -> tuple[Array, Array, LeafIndex] | None:
    """Indices and Euclidean distances (m, k) among the first n rows, and their index.

    None if this recall turns out to take about as long as an exact search.
    """
    least_leaves = min(max(round(2 * statistics.NormalDist().inv_cdf(recall)), 1), 4)
    size, asked = tuning().search_tile, x if queries is None else queries
    leaders, cells = leaders_and_cells(x, n, k)
    own_cells = cells if queries is None else cells_of_queries(leaders, queries)
    ranking = ranked(leaders, x, cells, least_leaves, size)
    own = ranking if queries is None else ranked(leaders, queries, own_cells, least_leaves, size)

    sample, bands, in_all_cells = _sample(x, asked, leaders, cells, own_cells, own.remoteness)
    truth = scanned(in_all_cells._replace(rows=x), k, size, "Recall")
    reach, remote = _reach_for(recall, sample, bands, truth, own, ranking, queries is None)
    leaves = leaves_of(ranking, reach, len(leaders.rows))
    own_leaves = leaves if queries is None else leaves_of(own, reach, len(leaders.rows))
    is_futile = _is_futile(reach, leaves, own_leaves, float(len(x) * len(asked)), k)
    if is_concrete(is_futile) and is_futile:
        return None
    index = LeafIndex(leaders, leaves, reach, least_leaves, cells.lists, remote)
    scan = lists_to_read(index, x, own_leaves, own.remoteness)
    del ranking, own, own_leaves  # they are as large as the result
    return *_read(scan, x, n, asked, own_cells, k, size, is_futile), index


def search_in(index: LeafIndex, x: Array, queries: Array, k: int) -> tuple[Array, Array]:
    """Indices and distances (m, k) by the index of `x`. No result depends on the other queries."""
    size, cells = tuning().search_tile // 4, cells_of_queries(index.leaders, queries)
    ranking = ranked(index.leaders, queries, cells, index.least_leaves, size)
    return _read(_lists_for(index, x, ranking), x, len(x), queries, cells, k, size, False)


@compiled(Role.MINOR_STAGE)
def _lists_for(index: LeafIndex, x: Array, ranking: Ranking) -> Scan:
    own_leaves = leaves_of(ranking, index.reach, len(index.leaders.rows))
    return lists_to_read(index, x, own_leaves, ranking.remoteness)


@compiled(Role.MINOR_STAGE)
def _sample(
    x: Array, queries: Array, leaders: Leaders, cells: Cells, own_cells: Cells, remoteness: Array
) -> tuple[Array, Bands, Scan]:
    """Some queries from all cells, then remote ones; and their scan of all cells, but for rows."""
    count = own_cells.lists.counts.sum(dtype=jnp.int32)
    turns = (jnp.arange(_N_SAMPLED, dtype=jnp.float32) + 0.5) / _N_SAMPLED
    sample = take(own_cells.lists.members, (turns * count).astype(jnp.int32))
    bands = bands_of(remoteness, own_cells.stand_ins == jnp.arange(len(queries)), sample)
    sample, none = jnp.r_[sample, bands.probes.ravel()], jnp.zeros_like(cells.lists.counts)
    n_asked = jnp.where(bands.is_probe.any(), len(sample), _N_SAMPLED).astype(jnp.int32)
    all_of_them = Lists(jnp.arange(len(sample), dtype=jnp.int32), none, none + n_asked)
    heads = take(x, leaders.rows[-leaders.n_cells :])
    return sample, bands, Scan(x[:0], cells.lists, take(queries, sample), all_of_them, heads)


@compiled(Role.MINOR_STAGE)
def _reach_for(
    recall: float,
    sample: Array,
    bands: Bands,
    truth: list[Array],
    own: Ranking,
    ranking: Ranking,
    is_self: bool,
) -> tuple[Array, Array]:
    """The least that finds this share of the sample's neighbours, and two standard errors more.

    Then the remoteness past which that is not enough.
    """
    squares, neighbors = (part[:, is_self:] for part in best_of(truth))
    our_leaders, ours = (take(part, sample)[:, None, :, None] for part in own[:2])
    their_leaders, theirs = (take(part, neighbors, "clip")[:, :, None] for part in ranking[:2])
    needs = jnp.where(our_leaders == their_leaders, jnp.maximum(ours, theirs), jnp.inf)
    needs, remote_needs = jnp.split(needs.min(axis=(2, 3)), [_N_SAMPLED])
    ordered = jnp.sort(needs.ravel())

    def reach_that_misses(share: Array) -> Array:
        n_found = jnp.ceil((1 - share) * needs.size).astype(jnp.int32)
        return take(ordered, n_found, "fill", jnp.inf)

    allowed = jnp.asarray(1 - recall - _LOST_IN_LANES, jnp.float32)
    misses = (needs > reach_that_misses(allowed)).mean(axis=1, dtype=jnp.float32)
    reach = reach_that_misses(allowed - 2 * misses.std() / _N_SAMPLED**0.5)
    reach = jnp.maximum(reach, _LEAST_REACH * (allowed < 0.04))
    misses = (remote_needs > reach).mean(axis=1, dtype=jnp.float32) / allowed
    return reach, exact_from(bands, squares[:, -1], misses, len(own.ratios), len(ranking.ratios))


@compiled(Role.MINOR_STAGE)
def _is_futile(reach: Array, leaves: Lists, own: Lists, n_pairs: float, k: int) -> Array:
    """Each visit to a leaf also costs a selection, which is worth about k² pairs."""
    work = own.counts.astype(jnp.float32) * (leaves.counts + k * k).astype(jnp.float32)
    return (reach == jnp.inf) | (work.sum() > n_pairs)


def _read(
    scan: Scan,
    x: Array,
    n: Count,
    queries: Array,
    cells: Cells,
    k: int,
    size: int,
    is_futile: Boolean,
) -> tuple[Array, Array]:
    scan = scan._replace(rows=x, queries=queries)
    screened = scanned(scan, k + 2, size, "Neighbours")  # two more, for the rounding
    pieces = in_pieces(len(queries), tuning().search_tile)
    shared = x, queries, cells.stand_ins, screened
    found = map_on_cores(_remeasure_candidates, shared, pieces, k, name="Neighbours", at_once=32)
    indices, distances, is_unsettled, has_any = _in_rows(found, len(queries), is_futile)
    if is_concrete(has_any) and not has_any:
        return indices, distances
    return compiled(with_the_unsettled)(
        EUCLIDEAN, x, n, queries, (indices, distances), is_unsettled
    )


def _remeasure_candidates(shared: tuple, piece: Array, k: int) -> tuple[Array, Array, Array]:
    """Indices and distances, and whether the candidates were too few, or chosen by rounding."""
    x, queries, stand_ins, screened = shared
    piece = take(stand_ins, piece)
    bounds, rows = best_of([take(table, piece) for table in screened])
    offsets = take(queries, piece)[:, None] - take(x, materialize(rows), "clip")
    distances = jnp.where(rows < ABSENT, nearest_root(materialize(squares_of(offsets))), jnp.inf)
    distances, rows = (part[:, :k] for part in _in_order(distances, rows))
    radius = distances[:, -1]
    is_blurred = (radius > 0) & (bounds[:, k - 1] > 1.02 * radius**2)
    return rows, distances, is_blurred | (radius == jnp.inf)


def _in_order(distances: Array, rows: Array) -> list[Array]:
    """Sorted by distance, and then by row. Counting the ranks is quicker than a CPU's sort."""
    distances, rows = materialize((distances.T, rows.T))

    def count(other: Array, ranks: Array) -> Array:
        is_tied = (distances[other] == distances) & (rows[other] < rows)
        return ranks + ((distances[other] < distances) | is_tied)

    ranks = lax.fori_loop(0, len(rows), count, jnp.zeros_like(rows))
    places = jnp.arange(rows.shape[1])[:, None], ranks.T
    return [
        jnp.full_like(part.T, none).at[places].set(part.T, mode="promise_in_bounds")
        for part, none in ((distances, jnp.inf), (rows, ABSENT))
    ]


@compiled(Role.MINOR_STAGE)
def _in_rows(found: tuple[Array, Array, Array], m: int, is_futile: Boolean) -> list[Array]:
    rows, distances, is_unsettled = (part.reshape(-1, *part.shape[2:])[:m] for part in found)
    return [rows, distances, is_unsettled | is_futile, (is_unsettled | is_futile).any()]
