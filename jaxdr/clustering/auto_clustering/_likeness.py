"""Keeping a refit at an earlier fit's level of detail, and its clusters at their numbers."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import Count, Role, arrays, compiled, is_sparse, record
from jaxdr.neighbors._new_rows import nearest_training_rows

_N_SAMPLED, _LEAST_SAMPLED = 8192, 16
_CHANGED, _UNKNOWN = 0.25, 0.75
"""The shares of unfamiliar rows from which a cluster has changed, and a piece is of a new kind."""


class Overlap(NamedTuple):
    """Of a sample. A row is familiar if an earlier row is as near as its own neighbours."""

    counts: Array
    """(pieces, earlier numbers): the familiar rows."""
    expected: Array
    """(pieces,): how many would be familiar, if nothing had changed."""
    were_connected: Array
    """Whether the graph held each earlier cluster together."""


@record(saved_as="auto_clustering.Lineage")
class Lineage:
    """Each array has an entry for each number that a cluster may have."""

    heirs: Array
    """Where most of each earlier cluster's rows are now: -1 for nowhere, -2 for no such cluster."""
    sources: Array
    """The earlier cluster that most of each one's rows come from, likewise."""

    def changes(self) -> dict[str, Any]:
        heirs, sources = np.asarray(self.heirs), np.asarray(self.sources)

        def shared(targets: np.ndarray) -> dict[int, list[int]]:
            numbers = np.flatnonzero(np.bincount(targets[targets >= 0]) > 1).tolist()
            return {each: np.flatnonzero(targets == each).tolist() for each in numbers}

        split, merged = shared(sources), shared(heirs)
        involved = {n for each in (split, merged) for key in each for n in (key, *each[key])}
        before, now = (
            set(np.flatnonzero(each > -2).tolist()) - involved for each in (heirs, sources)
        )
        kept, new, gone = map(sorted, (before & now, now - before, before - now))
        return {"kept": kept, "split": split, "merged": merged, "new": new, "gone": gone}


def overlap_with(like: Any, x: Any, lengths: Array, pieces: Array, capacity: int) -> Overlap:
    """Where the pieces lie among the earlier clusters. `lengths` are those of x's own edges."""
    rows, weights, queries = _sampled(None if is_sparse(x) else x, pieces, capacity)
    nearest, distances, _ = nearest_training_rows(like, x if is_sparse(x) else queries, 1)
    found = like.labels, nearest, distances, rows if is_sparse(x) else None
    # By chance alone, all of a row's neighbours among both fits' rows can be new ones.
    chance = np.asarray((len(x) / (len(x) + len(like.labels))) ** lengths.shape[1], lengths.dtype)
    counts, sizes = _counted(
        *found, lengths, pieces, rows, weights, capacity, len(like.is_separate)
    )
    return Overlap(counts, sizes * (1 - chance), like.n_clusters >= like._n_parts)


@compiled(Role.MINOR_STAGE)
def _sampled(x: Array | None, pieces: Array, capacity: int) -> tuple[Array, Array, Any]:
    length = min(len(pieces), _N_SAMPLED + _LEAST_SAMPLED * capacity)
    rows, weights, _ = arrays.sample_by_label(pieces, capacity, _N_SAMPLED, _LEAST_SAMPLED, length)
    return rows, weights, None if x is None else arrays.take(x, rows)


@compiled(Role.MINOR_STAGE)
def _counted(
    labels: Array,
    nearest: Array,
    distances: Array,
    chosen: Array | None,
    lengths: Array,
    pieces: Array,
    rows: Array,
    weights: Array,
    capacity: int,
    n_numbers: int,
) -> tuple[Array, Array]:
    nearest, distances = (
        each[:, 0] if chosen is None else each[chosen, 0] for each in (nearest, distances)
    )
    lengths, pieces, weights = lengths[rows], pieces[rows], weights.astype(lengths.dtype)
    is_familiar = distances <= lengths.max(axis=1, where=lengths < jnp.inf, initial=0)
    counts = (
        jnp.zeros((capacity, n_numbers), lengths.dtype)
        .at[pieces, labels[nearest]]
        .add(weights * is_familiar)
    )
    return counts, arrays.label_sums(weights, pieces, capacity)


def fences(overlap: Overlap, fresh: Array) -> Array:
    """For each piece, a number that it shares with those that are to form one cluster.

    A piece stays in its earlier cluster, unless it is of a new kind or its `fresh` one changed.
    """
    familiar, n_numbers = overlap.counts.sum(axis=1), overlap.counts.shape[1]
    in_cluster = [
        arrays.label_sums(each, fresh, len(fresh))[fresh] for each in (familiar, overlap.expected)
    ]
    has_changed = in_cluster[0] < (1 - _CHANGED) * in_cluster[1]
    is_unknown = familiar < (1 - _UNKNOWN) * overlap.expected
    return jnp.where(has_changed | is_unknown, n_numbers + fresh, overlap.counts.argmax(axis=1))


def numbers_like(
    overlap: Overlap, ranks: Array, n_clusters: Count, earlier_labels: Array
) -> tuple[Array, Array, Lineage]:
    """The number of each cluster by its rank in size, how many were ever used, and the lineage.

    `ranks` holds that of each piece's cluster. An earlier number goes to the cluster that has most
    of its rows, which keeps the one from which it has most.
    """
    capacity, n_numbers = overlap.counts.shape
    counts, sizes = (arrays.label_sums(each, ranks, capacity) for each in overlap[:2])
    # A few rows that happen to lie near are no descent.
    counts = jnp.where(counts > 0.1 * sizes[:, None], counts, 0)
    slots, is_present = jnp.arange(capacity, dtype=jnp.int32), counts.any(axis=0)
    claims = jnp.where(counts.argmax(axis=0) == slots[:, None], counts, 0)
    is_new = ~claims.any(axis=1) & (slots < n_clusters)
    numbers = jnp.where(is_new, n_numbers + jnp.cumsum(is_new) - 1, claims.argmax(axis=1)).astype(
        jnp.int32
    )

    none = jnp.full(n_numbers + capacity, -2, jnp.int32)
    heirs = jnp.where(is_present, numbers[counts.argmax(axis=0)], -1)
    sources = jnp.where(counts.any(axis=1), counts.argmax(axis=1), -1).astype(jnp.int32)
    lineage = Lineage(
        none.at[earlier_labels].set(heirs[earlier_labels]),
        none.at[jnp.where(slots < n_clusters, numbers, len(none))].set(sources, mode="drop"),
    )
    return numbers, n_numbers + is_new.sum(dtype=jnp.int32), lineage
