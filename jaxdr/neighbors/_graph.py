"""A fit's neighbour graph, in which no arbitrary choice among tied rows decides a cluster.

Two kinds of tie would. Copies of a row can fill its list, so where they are many, the graph is that
of the distinct rows. And rows that share nothing are all equally far apart, so they are not
neighbours. An absent neighbour is listed as the row itself, at an infinite distance.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.checks.metrics import Metric
from jaxdr._core.checks.padding import can_pad, padded, resized
from jaxdr._core.checks.sizes import Work
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.ops.geometry.rulers import ruler_for
from jaxdr._core.ops.graph.nodes import Nodes
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.roles import Role
from jaxdr._core.sparse._rows import Rows
from jaxdr._core.values.numerics import Count, safe_divide, take, valid_mask
from jaxdr._core.values.status import Flag, Status, all_clear, refuse_failure, status_of
from jaxdr._core.values.tracing import is_concrete
from jaxdr.neighbors._copies import (
    FEWEST_DISTINCT,
    TIE,
    among_distinct,
    are_first,
    copy_counts,
    in_bucket,
    linked_to_firsts,
    marked_first,
    readable,
)
from jaxdr.neighbors._lists import Neighbors

_ISOLATED = Flag(
    "isolated_rows",
    "Some rows have no neighbours, because they are equally far from most other rows, as a "
    "document is that shares no word with another. They belong to no group, and their place on a "
    "map means nothing. Drop them, or add columns that they share with other rows.",
)
_NO_NEIGHBORS = Flag(
    "no_neighbors",
    "All rows are equally far apart, so none has neighbours. Add columns that rows share, or "
    "choose another metric.",
    fatal=True,
)
_CLEAR = all_clear(_NO_NEIGHBORS, _ISOLATED)
N_SAMPLED = 32


def neighbor_graph(
    x: Rows,
    metric: Metric,
    k: int,
    recall: float | None,
    ready: Neighbors | None,
    for_clusters: bool,
    n_kept: Array | None = None,
) -> tuple[Neighbors, Nodes]:
    """For a method that weighs the edges: each row's neighbours, and which rows take part.

    A map needs edges even among a few distinct rows. `for_clusters`, each is a component instead.
    With a traced `n_kept`, the further rows are padding.
    """
    found, firsts = among_distinct(x, metric, k, recall, ready, may_be_short=True, n_kept=n_kept)
    is_void = _are_void(x, metric, found, firsts, n_kept)
    if firsts is None and is_void is None and _are_full(found):
        return replace(found, status=status_of({}, found.status, _CLEAR)), Nodes()
    indices, distances, nodes, status = _pruned(found, firsts, is_void, for_clusters, n_kept)
    status = refuse_failure(status_of({}, found.status, status))
    return replace(found, indices=indices, distances=distances, status=status), nodes


def exact_graph(
    x: Rows, metric: Metric, k: int, ready: Neighbors | None
) -> tuple[Neighbors, Nodes]:
    """For a method that measures along the edges. Every row takes part, and keeps k neighbours."""
    found, firsts = among_distinct(x, metric, k, 1, ready, may_be_short=False)
    is_void = _are_void(x, metric, found, firsts)
    is_isolated = np.False_ if is_void is None else is_void.all(axis=1).any()
    return replace(found, status=status_of({_ISOLATED: is_isolated}, found.status)), Nodes(firsts)


def _are_full(found: Neighbors) -> bool:
    return is_concrete(found) and bool(readable(found.distances)[:, -1].max() < np.inf)


def _are_void(
    x: Rows, metric: Metric, found: Neighbors, firsts: Array | None, n_kept: Array | None = None
) -> Array | None:
    """(n, k): the entries that tie with most of the rows. None if there are known to be none."""
    distances, (n, k) = lax.stop_gradient(found.distances), found.indices.shape
    measure = found._metric or metric
    # The other metrics with a ceiling tie at other distances too, which only a sample shows.
    by_ceiling = ends_at_1(measure) and (measure.name == "cosine" or is_sparse(x) or n < N_SAMPLED)
    # In a tiny table, ties are the rule, unless it is made of copies.
    is_tiny = k == n - 1 or not (by_ceiling or n >= N_SAMPLED)
    if is_tiny and firsts is None:
        return None
    if not by_ceiling and metric.name == "precomputed" and is_sparse(x):
        is_void = _at_their_ceiling(distances)
        return None if is_concrete(is_void) and not readable(is_void).any() else is_void
    if is_concrete(distances):
        last, before = readable(distances)[:, -1], readable(distances)[:, max(k - 5, 0)]
        is_tied = abs(last - 1) <= TIE if by_ceiling else before >= last * (1 - TIE)
        is_cut_short = firsts is not None and (last == np.inf).any()
        if not (is_cut_short or (is_tied & (last > 0)).any()):
            return None
    if by_ceiling:
        is_void = _at_1(padded(distances, Work.EDGES)[0])
    else:
        rows, count = in_bucket(*lax.stop_gradient((x, metric)), distances)
        count = count if n_kept is None else n_kept
        longer = None if firsts is None else resized(firsts, len(rows), 0)
        is_void = _tied_with_most(
            lax.stop_gradient(metric), rows, count, resized(distances, len(rows)), longer
        )
    is_void = resized(is_void, n)
    if n_kept is not None:
        are_few = (n_kept <= k + 1) | (not by_ceiling and n_kept < N_SAMPLED)
        is_void &= ~(are_few & are_first(firsts).all(where=valid_mask(x, n_kept)))
    elif is_tiny and not is_concrete(firsts):
        is_void &= ~are_first(firsts).all()
    return None if is_concrete(is_void) and not readable(is_void).any() else is_void


def ends_at_1(metric: Metric) -> bool:
    """Whether rows that share nothing are at distance 1."""
    return metric.name == "cosine" or metric.own_function in ("jaccard", "hellinger", "hamming")


@compiled
def _at_1(distances: Array) -> Array:
    is_void = jnp.abs(distances - 1) <= TIE
    return is_void & (is_void | jnp.isinf(distances))[:, -1:]


@compiled
def _at_their_ceiling(distances: Array) -> Array:
    """Without the rows: distances of 1, where all others are fractions, as the cosine's are."""
    is_fraction = (distances > 0) & (distances < 1 - TIE)
    is_beyond = (distances > 1 + TIE) & jnp.isfinite(distances)
    is_bounded = ~is_beyond.any() & (2 * is_fraction.sum() > jnp.isfinite(distances).sum())
    return _at_1(distances) & is_bounded


@compiled(Role.STAGE)
def _tied_with_most(
    metric: Metric, x: Rows, n: Count, distances: Array, firsts: Array | None
) -> Array:
    """Measure every row against a sample of the distinct rows."""
    rows = jnp.arange(len(x), dtype=jnp.int32)
    order, n_distinct = marked_first((rows < n) & (firsts is None or are_first(firsts)))
    positions = (jnp.arange(N_SAMPLED) + 0.5) / N_SAMPLED * n_distinct
    ruler = ruler_for(metric, x)
    sampled = ruler.distances(take(order, positions.astype(jnp.int32))) * ruler.unit
    last = jnp.where(distances < jnp.inf, distances, 0).max(axis=1)
    share = (jnp.abs(sampled - last) <= TIE * last).mean(axis=0)
    is_tied = jnp.abs(distances - last[:, None]) <= TIE * last[:, None]
    # A list that holds all the ties has chosen nothing. But merged rows have copies to turn to.
    may_drop = (share * n_distinct > is_tied.sum(axis=1) + 1) | (n_distinct < n)
    return is_tied & ((share > 0.5) & may_drop & (last > 0))[:, None]


def _pruned(
    found: Neighbors,
    firsts: Array | None,
    is_void: Array | None,
    for_clusters: bool,
    n_kept: Array | None,
) -> tuple[Array, Array, Nodes, Status]:
    """The lists without their void entries and their clumps, and the rows that still take part."""
    may_pad = can_pad(found, firsts, is_void)
    indices, n = (
        padded(found.indices, Work.EDGES) if may_pad else (found.indices, len(found.indices))
    )
    n = n if n_kept is None else n_kept
    others = found.distances, firsts, is_void
    distances, firsts, is_void = jax.tree.map(lambda each: resized(each, len(indices)), others)
    *per_row, are_few, status = _pruned_rows(indices, distances, firsts, is_void, n, for_clusters)
    indices, distances, *masks = (resized(each, len(found.indices)) for each in per_row)
    return indices, distances, replace(Nodes(*masks), are_few=are_few), status


@compiled(Role.MINOR_STAGE)
def _pruned_rows(
    indices: Array,
    distances: Array,
    firsts: Array | None,
    is_void: Array | None,
    n_rows: Count,
    for_clusters: bool,
) -> tuple[Array, Array, Array, Array, Array, Array, Status]:
    n, k = indices.shape
    rows = jnp.arange(n, dtype=jnp.int32)
    is_row = rows < n_rows
    firsts = rows if firsts is None else jnp.where(is_row, firsts, rows)
    is_first = (firsts == rows) & is_row
    are_few = for_clusters & (is_first.sum(dtype=jnp.int32) < jnp.minimum(FEWEST_DISTINCT, n_rows))
    is_edge = (indices != rows[:, None]) & is_row[:, None] & (True if is_void is None else ~is_void)
    is_edge &= ~are_few
    is_listed = jnp.zeros(n, bool).at[jnp.where(is_edge, indices, n)].set(True, mode="drop")
    # Far more copies than its neighbours have, and no row near it: that is a cluster in itself.
    counts = copy_counts(firsts)
    typical = safe_divide((take(counts, indices) * is_edge).sum(axis=1), is_edge.sum(axis=1))
    is_clump = take((counts > k * jnp.maximum(typical, 1)) & ~is_listed, firsts)
    is_edge &= ~is_clump[:, None]
    is_listed = jnp.zeros(n, bool).at[jnp.where(is_edge, indices, n)].set(True, mode="drop")
    is_linked = is_first & (is_listed | is_edge.any(axis=1))
    # If most rows have only their copies near, those are the graph: each row keeps an edge to one.
    has_only_copies = ~is_linked & (counts > 1)
    is_paired = has_only_copies & (has_only_copies.sum() > is_linked.sum())
    is_partner = take(is_paired, firsts) & (take(rows.at[firsts].max(rows), firsts) == rows)
    is_linked |= is_paired | is_partner
    is_isolated = ~take(is_linked, firsts) & ~is_clump & is_row & ~are_few
    status = status_of({_NO_NEIGHBORS: ~is_linked.any(), _ISOLATED: is_isolated.any()})
    lists = jnp.where(is_edge, indices, rows[:, None]), jnp.where(is_edge, distances, jnp.inf)
    lists = linked_to_firsts(*lists, firsts, is_partner)
    return *lists, firsts, is_linked, is_isolated, are_few, status
