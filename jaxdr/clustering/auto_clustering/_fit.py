"""Automatic clustering: many small communities, merged into a tree, and the best level of that."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr import quality
from jaxdr._core import (
    ArrayLike,
    Count,
    Flag,
    Graph,
    Metric,
    MetricLike,
    Named,
    Role,
    RowMask,
    Rows,
    Status,
    Work,
    along,
    arrays,
    checks,
    compiled,
    is_sparse,
    loop,
    ops,
    per_row,
    record,
    static,
    status_of,
)
from jaxdr.clustering._communities import communities
from jaxdr.clustering.auto_clustering._levels import level_scores, spread_levels, traded
from jaxdr.clustering.auto_clustering._likeness import (
    Lineage,
    Overlap,
    fences,
    numbers_like,
    overlap_with,
)
from jaxdr.clustering.auto_clustering._modes import modes_of
from jaxdr.clustering.auto_clustering._pieces import Distances, distances_to_pieces, links_between
from jaxdr.clustering.auto_clustering._tree import Tree, clusters_at, merged
from jaxdr.neighbors._density import density_of
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._new_rows import voted_labels
from jaxdr.neighbors._ready import fitted_neighbors, graph_inputs, kept_rows

MOST_PIECES = 4096

_TOO_MANY = Flag(
    "too_many_groups",
    f"The rows fall into more than {MOST_PIECES:,} small groups, so the smallest of them share "
    "one cluster. Raise n_neighbors, or use leiden or hdbscan to keep them all apart.",
)


@record(saved_as="auto_clustering.AutoClustering")
class AutoClustering(Named):
    """The result of `fit`.

    Attributes:
        labels: (n,) clusters, the largest first, unless `like` gave their numbers.
        n_clusters: The number of clusters found.
        levels: (5, n) nested clusterings, from coarse to fine. One of them is `labels`. A tree with
            fewer than five levels repeats some.
        is_separate: For each cluster's number, whether a dip in density sets it apart, as
            `quality.separation` finds. Unused numbers are False, as are spare ones under a trace.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    labels: Array = per_row()
    n_clusters: Array
    levels: Array = along(None, "rows")
    is_separate: Array
    status: Status
    _pieces: Array = per_row()
    _parents: Array
    _ranks: Array
    _finest: Array
    _n_parts: Array
    """From this many clusters on, the graph holds each together."""
    _lineage: Lineage | None
    _rows: Rows
    _metric: Metric
    _n_neighbors: int = static()
    _firsts: Array | None = per_row(default=None)
    """(n,): each row's first copy, if the fit may have merged copies."""
    _mask: RowMask | None = None

    @property
    def changes(self) -> dict[str, Any] | None:
        """What became of the clusters of `like`, or None without that.

        "kept", "new" and "gone" are lists of numbers. "split" maps an earlier number to the
        present ones, and "merged" maps a present number to the earlier ones.
        """
        return None if self._lineage is None else self._lineage.changes()


@checks.public
@checks.no_derivative("auto_clustering.fit")
def fit(
    x: ArrayLike | None,
    *,
    key: Array | None = None,
    metric: MetricLike = "euclidean",
    n_neighbors: int = 15,
    min_cluster_size: int | None = None,
    like: AutoClustering | None = None,
    recall: float | None = None,
    graph: Neighbors | None = None,
    where: ArrayLike | None = None,
    progress: bool | None = None,
) -> AutoClustering:
    """Find the clusters without being told how many, and say which of them are separate.

    Leiden's algorithm cuts the neighbour graph into small pieces, which are merged into a tree.
    Rows that lie in up to three dimensions show their density, so there the clusters are its
    hills, of any shape. Otherwise, or if there is one hill, they are the level of the tree with
    the best mix of silhouette and modularity. Time and memory are near those of `leiden.fit`.

    Args:
        x: (n, D) rows, dense or sparse. With `graph`, it may be None.
        key: The same key gives the same clusters.
        metric: As in `neighbors.search`. If left at the default, the metric of `graph` is used.
        n_neighbors: The number of neighbours, not counting the row itself. At most this many are
            taken from a precomputed graph.
        min_cluster_size: Smaller groups join their nearest cluster, at every level. By default it
            is a third of `n_neighbors`.
        like: An earlier model of the same columns and metric. Its clusters stay, with their
            numbers, wherever the rows are familiar. A new cluster gets a number never used before.
        recall: The target recall of the neighbour search. By default it is 1 (exact) up to 32,768
            rows, and 0.98 above that.
        graph: Precomputed `Neighbors` of these rows.
        where: (n,) booleans, which may be traced. The other rows are ignored, and get the label -1.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> import jax
        >>> from jaxdr import auto_clustering
        >>> x = [[0], [1], [2], [50], [51], [52], [53]]
        >>> auto_clustering.fit(x, key=jax.random.key(0), n_neighbors=2).labels.tolist()
        [1, 1, 1, 0, 0, 0, 0]
    """
    loop.show_progress(progress)
    inputs = checks.Inputs(work=Work.EDGES, where=where)
    if like is not None:
        inputs.refuse_traced_mask("like")
        x, like = _in_columns_of(like, x, inputs.kept(x)), checks.without_masked_rows(like, "like")
    data = graph_inputs(
        inputs, x, n_neighbors=n_neighbors, at_most=True, metric=metric, recall=recall, graph=graph
    )
    n, k, key = len(data.x), data.n_neighbors, checks.as_key(key, "auto_clustering")
    size = max(k // 3, 1) if min_cluster_size is None else min_cluster_size
    least = np.asarray(inputs.count_up_to_rows(size, "min_cluster_size", data.x), np.int32)

    found, nodes = fitted_neighbors(inputs, data, k, with_rows=False, for_clusters=True)
    weights = ops.fuzzy_graph(found.indices, found.distances, nodes.valid)
    loop.stage("Communities")
    # Modularity cannot see groups that are a tiny share of the graph, so many rows need it higher.
    resolution = ((inputs.counted(n) / 8000) ** 1.3).clip(2, 100).astype(inputs.dtype)
    resolution = jax.device_put(resolution)
    n_passes = np.asarray(1 if n > 2**18 else 2, np.int32)  # a second one only tidies the pieces
    pieces, n_found, _ = communities(weights, nodes, resolution, key, n_passes)
    capacity = arrays.bucket(max(int(n_found), 64), 1) if checks.is_concrete(n_found) else n
    capacity = min(capacity, MOST_PIECES)
    pieces, is_crowded = _at_most(pieces, found.distances, nodes, capacity)
    distances = None
    if data.metric.name != "precomputed":
        distances = distances_to_pieces(data.metric, inputs.per_row(data.x), pieces, capacity)
    elif not is_sparse(data.x):
        distances = distances_to_pieces(data.metric, data.x, pieces, capacity)
    overlap = None
    if like is not None:
        if data.metric.name != like._metric.name:
            raise ValueError(f"like has the metric {like._metric.name!r}. Pass the same one.")
        overlap = overlap_with(like, data.x, found.distances, pieces, capacity)
    graphs = weights, found.indices, found.distances, nodes
    clusters = _clusters(*graphs, pieces, distances, overlap, least, capacity)

    tree, status = clusters.tree, status_of({_TOO_MANY: is_crowded})
    model = AutoClustering(
        clusters.labels,
        clusters.n_clusters,
        clusters.levels,
        arrays.to_device(np.zeros(0, bool)),
        status,
        clusters.pieces,
        tree.parents,
        tree.ranks,
        clusters.finest,
        clusters.n_parts,
        None,
        kept_rows(data.x, data.metric),
        data.metric,
        k,
        nodes.firsts,
    )
    model = inputs.fitted(model)
    separation = quality.separation(x, model.labels, metric=metric, graph=graph, where=where)
    model = replace(model, is_separate=separation.is_separate)
    if like is None or overlap is None:
        return model
    numbered, n_numbers = _renumbered(checks.as_fitted(model), overlap, like.labels)
    return inputs.fitted(numbered, is_separate=n_numbers)


def _in_columns_of(like: AutoClustering, x: ArrayLike | None, kept: ArrayLike) -> ArrayLike:
    inputs = checks.Inputs(like, AutoClustering, "like")
    if x is None or like._metric.name == "precomputed":
        raise ValueError("like compares the rows of two fits, so both need x, and not distances.")
    inputs.new_rows(kept, like._rows.shape[1], like._metric, sparse=True)
    return inputs.by_name(x)


@compiled(Role.MINOR_STAGE)
def _at_most(pieces: Array, lengths: Array, nodes: ops.Nodes, capacity: int) -> tuple[Array, Array]:
    """Rows without neighbours share a piece, and so do any past the capacity. Padding has none."""
    is_row = arrays.valid_mask(pieces, nodes.n)
    pieces *= lengths.any()  # equal rows have an arbitrary graph
    if nodes.is_isolated is not None:
        pieces = jnp.where(nodes.is_isolated, pieces[nodes.is_isolated.argmax()], pieces)
        pieces = ops.largest_first(pieces, is_row)
    return jnp.where(is_row, jnp.minimum(pieces, capacity - 1), capacity), (
        is_row & (pieces >= capacity)
    ).any()


class _Clusters(NamedTuple):
    labels: Array
    n_clusters: Array
    levels: Array
    pieces: Array
    tree: Tree
    finest: Array
    n_parts: Array


@compiled(Role.SEQUENTIAL_STAGE)
def _clusters(
    graph: Graph,
    indices: Array,
    lengths: Array,
    nodes: ops.Nodes,
    pieces: Array,
    distances: Distances | None,
    overlap: Overlap | None,
    min_cluster_size: Count,
    capacity: int,
) -> _Clusters:
    sizes = arrays.label_totals((pieces < capacity).astype(lengths.dtype), pieces, capacity)
    links = links_between(graph, pieces, capacity)
    density = density_of(indices, lengths, arrays.valid_mask(pieces, nodes.valid))
    modes = lax.cond(
        density.is_reliable,
        lambda: modes_of(density, indices, pieces, links, (sizes > 0).sum(dtype=jnp.int32)),
        lambda: jnp.zeros(capacity, jnp.int32),
    )
    tree = merged(links, distances, sizes, modes, min_cluster_size)
    scores = level_scores(tree, distances)
    n_clusters = jnp.where(tree.n_modes > 1, tree.n_modes, scores.argmax().astype(jnp.int32))
    if overlap is not None:
        fresh = clusters_at(tree.parents, tree.ranks, n_clusters)
        tree = merged(links, distances, sizes, fences(overlap, fresh), min_cluster_size)
        scores = level_scores(tree, distances)
        n_clusters = jnp.where(overlap.were_connected, tree.n_parts, tree.n_modes)

    clusters = clusters_at(tree.parents, tree.ranks, n_clusters)
    pieces = traded(graph, indices, pieces, clusters, nodes, min_cluster_size)
    counts = spread_levels(scores, n_clusters, tree.finest)
    levels = lax.map(
        lambda count: _labels(pieces, tree.parents, tree.ranks, count, nodes.n), counts
    )
    labels = levels[(counts == n_clusters).argmax()]
    return _Clusters(labels, n_clusters, levels, pieces, tree, tree.finest, tree.n_parts)


@compiled(Role.MINOR_STAGE)
def _renumbered(
    model: AutoClustering, overlap: Overlap, earlier_labels: Array
) -> tuple[AutoClustering, Array]:
    """The model with the earlier clusters' numbers, and how many numbers were ever used."""
    ranks = jnp.zeros_like(model._parents).at[model._pieces].set(model.labels)
    numbers, n_numbers, lineage = numbers_like(overlap, ranks, model.n_clusters, earlier_labels)
    labels = jnp.where(model.labels < 0, -1, numbers[model.labels])
    levels = jnp.where((model.levels == model.labels).all(axis=1)[:, None], labels, model.levels)
    is_separate = (
        jnp.zeros(len(lineage.heirs), bool).at[labels].set(model.is_separate[model.labels])
    )
    changed = replace(
        model, labels=labels, levels=levels, is_separate=is_separate, _lineage=lineage
    )
    return changed, n_numbers


@compiled(Role.MINOR_STAGE)
def _labels(pieces: Array, parents: Array, ranks: Array, n_clusters: Count, n: Count) -> Array:
    clusters = arrays.take(clusters_at(parents, ranks, n_clusters), pieces, "clip")
    is_row = arrays.valid_mask(pieces, n)
    return ops.largest_first(jnp.where(is_row, clusters, 0), is_row)


@checks.public
def cut(model: AutoClustering, n_clusters: int) -> Array:
    """The labels (n,) of the level that has this many clusters, the largest first.

    Any two cuts are nested. The tree's leaves are small communities, so more clusters than those
    raise an error, or give -1 under a trace.
    """
    inputs = checks.Inputs(model, AutoClustering, work=Work.ROWS)
    n_clusters = checks.as_count(n_clusters, "n_clusters")
    if checks.is_concrete(model._finest) and n_clusters > int(model._finest) > 0:
        raise ValueError(
            f"n_clusters is {n_clusters}, but the finest level has {int(model._finest)} clusters. "
            "Ask for fewer, or use kmeans, which gives any number."
        )
    model = inputs.as_fitted(model)
    pieces, n = inputs.laid_out(model._pieces)[0], inputs.counted(len(model._pieces))
    labels = _cut(
        pieces, model._parents, model._ranks, model._finest, np.asarray(n_clusters, np.int32), n
    )
    return inputs.result(labels, n_rows=len(model._pieces))


@compiled(Role.MINOR_STAGE)
def _cut(
    pieces: Array, parents: Array, ranks: Array, finest: Array, n_clusters: Count, n: Count
) -> Array:
    return jnp.where(n_clusters <= finest, _labels(pieces, parents, ranks, n_clusters, n), -1)


@checks.layer
def predict(model: AutoClustering, x: ArrayLike) -> Array:
    """The cluster (m,) of each new row, by a weighted vote of its neighbours, or -1."""
    inputs = checks.Inputs(model, AutoClustering)
    x = inputs.new_rows(x, model._rows.shape[1], model._metric, sparse=True)
    unused = ["levels", "is_separate", "_pieces", "_parents", "_ranks", "_lineage"]
    return inputs.by_row(_predict, model, x, unused=unused)


@compiled
def _predict(model: AutoClustering, x: Rows) -> Array:
    return voted_labels(model, x, ops.memberships)
