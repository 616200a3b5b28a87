"""The neighbours among the distinct rows, for data in which copies of a row would fill its list."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.checks.metrics import Metric
from jaxdr._core.checks.padding import can_pad, padded, placed_as, resized, widened
from jaxdr._core.checks.sizes import Work
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.ops.geometry.duplicates import first_copies, reordered
from jaxdr._core.ops.graph.nodes import Nodes
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.roles import Role
from jaxdr._core.sparse import add_at
from jaxdr._core.sparse._rows import Rows
from jaxdr._core.values.numerics import Boolean, Count, take, valid_mask
from jaxdr._core.values.status import Flag, refuse_failure, status_of
from jaxdr._core.values.tracing import is_concrete, is_on_host, is_traced
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._search import check_room_for_lists, neighbors_of

_CROWDED = Flag(
    "crowded_by_copies",
    "The given distances list little but copies of some rows, which cuts those off from the rest. "
    "Pass the rows without a graph, or build the graph on the distinct rows.",
)
TIE = 2e-6
"""Distances that differ by less than this share are equal, but for rounding."""
FEWEST_DISTINCT = 10
"""Fewer distinct rows have no neighbourhoods: each is a cluster, with its copies."""
_SEARCHED_FIRST = 2**14
"""Up to here, a search that may be wasted costs less than compiling the hunt for copies."""


def among_distinct(
    x: Any,
    metric: Metric,
    k: int,
    recall: float | None,
    ready: Any,
    may_be_short: bool,
    n_kept: Array | None = None,
) -> tuple[Neighbors, Array | None]:
    """The lists, and each row's first copy if they name only those. A copy has its first's list."""
    is_listed = metric.name == "precomputed" and is_sparse(x)
    if ready is not None or is_listed:
        found = ready or neighbors_of(x, metric, k, recall)
        k, (is_crowded, are_many) = found.indices.shape[1], _crowding_of(found)
        can_search = not is_listed and found._n_searched is not None and is_concrete(is_crowded)
        if not (can_search and is_crowded):
            status = refuse_failure(status_of({_CROWDED: is_crowded & are_many}, found.status))
            return replace(found, status=status), None
    elif len(x) <= _SEARCHED_FIRST and is_concrete(x, metric) and not is_traced():
        found = ready = neighbors_of(x, metric, k, recall)
        distances = readable(found.distances)
        if not _crowd_lists((distances <= TIE * distances.max()).sum(axis=1), k, len(x)):
            status = refuse_failure(status_of({_CROWDED: np.False_}, found.status))
            return replace(found, status=status), None
    check_room_for_lists(len(x), k, x.dtype)
    rows, n = in_bucket(x, metric) if n_kept is None else (x, n_kept)
    firsts = resized(_firsts(*lax.stop_gradient((metric, rows)), n, k, may_be_short), len(x))
    if not is_concrete(firsts):
        order, n_distinct = marked_first(are_first(firsts) & valid_mask(x, n_kept))
        rows = reordered(x, order, metric.name == "precomputed")
        found = neighbors_of(rows, metric, k, recall, n_distinct)
    elif len(distinct := np.unique(firsts)) < len(x):
        order, n_distinct = placed_as(distinct, firsts), placed_as(np.array(len(distinct)), firsts)
        rows = _rows_at(x, np.resize(distinct, max(len(distinct), 2)), metric)  # a search needs 2
        found = neighbors_of(rows, metric, max(1, min(k, len(distinct) - 1)), recall)
    else:
        found, firsts = ready or neighbors_of(x, metric, k, recall), None
    status = refuse_failure(status_of({_CROWDED: np.False_}, found.status))
    if firsts is not None:
        size = len(padded(firsts, Work.EDGES)[0])
        indices, distances, longer = (
            resized(each, size, 0) for each in (found.indices, found.distances, firsts)
        )
        order = resized(order, size, size)
        indices, distances = _for_all_rows(
            indices, distances, longer, order, n_distinct, k, may_be_short, n_kept
        )
        found = Neighbors(
            resized(indices, len(x)), resized(distances, len(x)), status, ready and ready._metric
        )
    return replace(found, status=status), firsts


def _rows_at(x: Any, chosen: np.ndarray, metric: Metric) -> Any:
    rows = x if is_sparse(x) else readable(x)
    rows = rows[chosen][:, chosen] if metric.name == "precomputed" else rows[chosen]
    return placed_as(rows, x) if isinstance(rows, np.ndarray) else rows


def in_bucket(x: Rows, metric: Metric, *others: Array) -> tuple[Rows, Count]:
    if metric.name == "precomputed" or not can_pad(metric, others):
        return x, len(x)
    rows, n = padded(x, Work.PAIRS if metric.name == "function" else Work.EDGES)
    return widened(rows, metric.name), n


def _crowd_lists(n_copies: Any, k: int, n: Any) -> Any:
    """Whether copies fill half of any list, or a tenth of all."""
    return (2 * n_copies.max() > k) | (n_copies.clip(0, k).mean() * len(n_copies) >= 0.1 * k * n)


def _crowding_of(found: Neighbors) -> tuple[Boolean, Boolean]:
    """Whether copies crowd ready lists, and whether these hold `FEWEST_DISTINCT` distinct rows."""
    (n, k), distances, indices = found.indices.shape, *map(readable, _lists_of(found))
    has_earlier_copy = ((distances == 0) & (indices < np.arange(n)[:, None])).any(axis=1)
    are_many = (~has_earlier_copy).sum() >= FEWEST_DISTINCT
    return _crowd_lists((distances == 0).sum(axis=1), k, n), are_many


def _lists_of(found: Neighbors) -> tuple[Array, Array]:
    return lax.stop_gradient(found.distances), found.indices


def readable(array: Array) -> np.ndarray | Array:
    """On the host if it lies there, where reading it compiles nothing."""
    return np.asarray(array) if is_on_host(array) else array


@compiled(Role.MINOR_STAGE)
def _firsts(metric: Metric, x: Rows, n: Count, k: int, may_be_short: bool) -> Array:
    """Each row's first copy. If copies are few, each row stands for itself."""
    firsts, rows = first_copies(metric, x, n), jnp.arange(len(x), dtype=jnp.int32)
    n_copies = jnp.where(rows < n, take(copy_counts(firsts), firsts) - 1, 0)
    n_distinct = ((firsts == rows) & (rows < n)).sum()
    if may_be_short:  # a tiny table with a few copies keeps them
        gains = (n_distinct >= FEWEST_DISTINCT) | (2 * n_distinct <= n)
    else:  # lists of all the distinct rows unroll nothing, but are better than lists of copies
        gains = (n_distinct >= max(FEWEST_DISTINCT, k + 1)) | (n_copies.max() >= k)
    return jnp.where(_crowd_lists(n_copies, k, n) & gains, firsts, rows)


def copy_counts(firsts: Array) -> Array:
    """How many rows each row stands for: 0 for a copy."""
    return add_at(jnp.zeros_like(firsts), firsts, jnp.ones_like(firsts))


def are_first(firsts: Any) -> Any:
    """Which rows are no copy of an earlier one."""
    return firsts == (np if isinstance(firsts, np.ndarray) else jnp).arange(len(firsts))


def marked_first(is_marked: Array) -> tuple[Array, Array]:
    """An order of the rows that starts with the marked ones, and their number."""
    return jnp.argsort(~is_marked, stable=True).astype(jnp.int32), is_marked.sum(dtype=jnp.int32)


@compiled(Role.MINOR_STAGE)
def _for_all_rows(
    indices: Array,
    distances: Array,
    firsts: Array,
    order: Array,
    n_distinct: Array,
    k: int,
    may_be_short: bool,
    n_kept: Array | None,
) -> tuple[Array, Array]:
    rows = jnp.arange(len(firsts), dtype=jnp.int32)
    ranks = take(rows.at[order].set(rows, mode="drop"), firsts)
    indices, distances = (
        jnp.pad(take(part, ranks), ((0, 0), (0, k - part.shape[1])))
        for part in (take(order, indices), distances)
    )
    is_listed = (jnp.arange(k) < n_distinct - 1)[None]
    if may_be_short:
        # Lists of all the distinct rows show no neighbourhood. Keep a third, and what ties with it.
        last = distances[:, jnp.clip((n_distinct - 1) // 3, 1, k) - 1, None]
        longest = k if n_kept is None else jnp.minimum(k, n_kept - 1)
        is_listed &= (n_distinct > longest) | ((distances <= last * (1 + TIE)) & (n_distinct > 2))
    return jnp.where(is_listed, indices, rows[:, None]), jnp.where(is_listed, distances, jnp.inf)


def linked_to_firsts(
    indices: Array, distances: Array, firsts: Array, is_chosen: Array
) -> tuple[Array, Array]:
    """The lists, in which each chosen copy names only its first occurrence, at distance 0."""
    is_first_slot, rows = (
        jnp.arange(indices.shape[1]) == 0,
        jnp.arange(len(firsts), dtype=jnp.int32),
    )
    own_indices = jnp.where(is_first_slot, firsts[:, None], rows[:, None])
    return (
        jnp.where(is_chosen[:, None], own_indices, indices),
        jnp.where(is_chosen[:, None], jnp.where(is_first_slot, 0, jnp.inf), distances),
    )


def with_copies_linked(found: Neighbors, nodes: Nodes) -> tuple[Neighbors, Nodes]:
    """For a graph in which every row takes part: a merged copy has one edge, to its first."""
    if nodes.firsts is None:
        return found, nodes
    indices, distances, nodes = _all_linked(found.indices, found.distances, nodes)
    return replace(found, indices=indices, distances=distances), nodes


@compiled(Role.MINOR_STAGE)
def _all_linked(indices: Array, distances: Array, nodes: Any) -> tuple[Array, Array, Nodes]:
    is_copy = ~are_first(nodes.firsts)
    if nodes.is_linked is not None:
        nodes = replace(nodes, is_linked=nodes.is_linked | is_copy)
    return *linked_to_firsts(indices, distances, nodes.firsts, is_copy), nodes
