"""HDBSCAN: a spanning tree under the mutual reachability distance, condensed and then cut."""

from dataclasses import replace
from typing import Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import (
    ArrayLike,
    Count,
    Flag,
    Metric,
    MetricLike,
    Named,
    Role,
    RowMask,
    Rows,
    Status,
    Work,
    arrays,
    checks,
    compiled,
    loop,
    ops,
    per_row,
    record,
    static,
    status_of,
)
from jaxdr.clustering.hdbscan._condense import chosen, condensed
from jaxdr.clustering.hdbscan._cores import (
    core_distances,
    listed_cores,
    n_listed,
    remeasured_cores,
)
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._new_rows import find_among, training_rows
from jaxdr.neighbors._ready import kept_rows
from jaxdr.neighbors._search import find

_TOO_FEW_ROWS = Flag(
    "too_few_rows",
    "x has too few rows, or too little sample_weight in all, for any to have min_samples around "
    "it, or its sparse distances list too few. Lower min_samples, which by default is "
    "min_cluster_size.",
    fatal=True,
)

_Selection = Literal["eom", "leaf"]


@record(saved_as="hdbscan.HDBSCAN")
class HDBSCAN(Named):
    """The result of `fit`.

    Attributes:
        labels: (n,) clusters, numbered in the order of their first rows; -1 for noise.
        probabilities: (n,) from 0 for noise to 1: the density at which a row leaves its cluster,
            divided by the density at which the cluster ends.
        outlier_scores: (n,) from 0 to 1: the fraction by which that density falls short of the
            highest density nearby (GLOSH).
        n_clusters: The number of clusters found.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    labels: Array = per_row()
    probabilities: Array = per_row()
    outlier_scores: Array = per_row()
    n_clusters: Array
    status: Status
    _reaches: Array = per_row()
    """The distance at which each row's cluster is born; 0 for noise."""
    _min_cluster_size: Array
    _epsilon: Array
    _tree: ops.Dendrogram
    """Its rows' heights are their core distances. Padding has no weight."""
    _rows: Rows
    _metric: Metric
    _selection: _Selection = static()
    _min_samples: int = static()
    _n_listed: int = static()
    _is_weighted: bool = static()
    _may_be_single: bool = static(default=False)
    _edges: Array | None = None
    """(2, merges): the ends of the spanning tree's edges."""
    _mask: RowMask | None = None


@checks.public
@checks.no_derivative("hdbscan.fit")
def fit(
    x: ArrayLike,
    min_cluster_size: int = 5,
    *,
    min_samples: int | None = None,
    metric: MetricLike = "euclidean",
    selection: _Selection = "eom",
    epsilon: float | Array = 0.0,
    allow_single_cluster: bool = False,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    progress: bool | None = None,
) -> HDBSCAN:
    """Cluster rows by density, at every radius at once (Campello, Moulavi and Sander 2013).

    A row's core distance is the distance to its `min_samples`-th nearest neighbour, itself
    included. Rows are joined by single linkage under the mutual reachability distance,
    max(core_i, core_j, d_ij), and groups of fewer than `min_cluster_size` rows count as noise. Tied
    edges merge simultaneously, so row order never changes the partition.

    Memory is O(n(D + min_samples)). Time is near O(n log n) in few dimensions, and otherwise
    O(n²D), or O(n · nonzeros) for sparse rows.

    Args:
        x: (n, D) rows, dense or sparse. In a sparse distance matrix, a missing entry means that the
            rows are far apart.
        min_cluster_size: The fewest rows that make a cluster.
        min_samples: A higher value smooths the density estimate, and labels more rows as noise; by
            default `min_cluster_size`. The hdbscan package counts one fewer.
        metric: As in `neighbors.search`. A function must be symmetric.
        selection: `"eom"` keeps the clusters with the most excess of mass, Σ (λ_row - λ_birth) for
            λ = 1 / distance. `"leaf"` keeps the smallest.
        epsilon: Clusters that only split below this distance stay merged.
        allow_single_cluster: Allow the whole data set to be selected as one cluster. It then holds
            the rows that stay until it ends, or until `epsilon` if that is given.
        sample_weight: (n,) non-negative weights: a row counts as that many rows. One of weight 0 is
            left out, and labelled -1.
        where: (n,) booleans, which may be traced. The other rows are ignored, and get the label -1.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import hdbscan
        >>> hdbscan.fit([[0], [1], [2], [20], [23], [26], [99]], 3).labels.tolist()
        [0, 0, 0, 1, 1, 1, -1]
    """
    loop.show_progress(progress)
    inputs = checks.Inputs(work=Work.NEIGHBORS, where=where)
    x, measure = inputs.rows_and_metric(
        x, metric, min_rows=2, max_rows=checks.MOST_NUMBERED, sparse=True, symmetric=True
    )
    size = checks.as_count(min_cluster_size, "min_cluster_size", 2)
    min_samples = size if min_samples is None else checks.as_count(min_samples, "min_samples")
    selection = checks.as_choice(selection, "selection", get_args(_Selection))
    epsilon = inputs.number(epsilon, "epsilon")
    weights, is_weighted = inputs.weights(sample_weight), sample_weight is not None
    k = n_listed(x, min_samples, weights, skips_weightless=True)

    rows, n = inputs.laid_out(x, measure)
    found = find(measure, rows, None, inputs.capacity(n_listed(x, min_samples, weights))[0], n)
    weights, n_samples = inputs.per_row(weights, fill=0), np.asarray(min_samples, np.int32)
    loop.stage("Spanning tree")
    tree, edges, status = _single_linkage(measure, rows, weights, is_weighted, n_samples, found)
    least = jax.device_put(np.asarray(size, x.dtype))
    loop.stage("Clusters")
    choice = chosen(condensed(tree, least), selection, epsilon, bool(allow_single_cluster))
    model = HDBSCAN(
        labels=choice.labels,
        probabilities=choice.probabilities,
        outlier_scores=choice.outlier_scores,
        n_clusters=choice.n_clusters,
        status=status,
        _reaches=choice.reaches,
        _min_cluster_size=least,
        _epsilon=epsilon,
        _tree=tree,
        _rows=kept_rows(x, measure),
        _metric=measure,
        _selection=selection,
        _min_samples=min_samples,
        _n_listed=k,
        _is_weighted=is_weighted,
        _may_be_single=bool(allow_single_cluster),
        _edges=edges,
    )
    return inputs.fitted(model)


@compiled(Role.SEQUENTIAL_STAGE)
def _single_linkage(
    metric: Metric, x: Rows, weights: Array, is_weighted: bool, min_samples: Count, found: Neighbors
) -> tuple[ops.Dendrogram, Array, Status]:
    """The hierarchy of the minimum spanning tree under the mutual reachability distance."""
    indices, distances = found.indices, found.distances
    cores = core_distances(metric, x, weights, is_weighted, min_samples, found)
    ends, lengths = ops.spanning_tree(metric, x, cores, indices, distances)
    tree, is_broken = ops.dendrogram_of(ends, lengths, cores, weights)
    flags = {
        checks.BAD_METRIC: jnp.isnan(distances).any(),
        _TOO_FEW_ROWS: jnp.isinf(cores).all(),
        arrays.UNFINISHED: is_broken,
    }
    return tree, jnp.asarray(ends), status_of(flags)


@checks.public
def recut(
    model: HDBSCAN,
    min_cluster_size: int,
    *,
    selection: _Selection | None = None,
    epsilon: float | Array | None = None,
) -> HDBSCAN:
    """The model for another `min_cluster_size`, from the same tree, in O(n log n) time.

    It equals a fresh fit with the model's own `min_samples`. `selection` and `epsilon` are as in
    `fit`, and by default stay as they were.

    Examples:
        >>> from jaxdr import hdbscan
        >>> model = hdbscan.fit([[0], [1], [5], [6], [30], [31], [35], [36]], 2)
        >>> int(model.n_clusters), int(hdbscan.recut(model, 3).n_clusters)
        (4, 2)
    """
    inputs = checks.Inputs(model, HDBSCAN)
    model = inputs.as_fitted(model)
    inputs.as_data(model.probabilities)
    size = checks.as_count(min_cluster_size, "min_cluster_size", 2)
    selection = checks.as_choice(selection or model._selection, "selection", get_args(_Selection))
    epsilon = inputs.number(model._epsilon if epsilon is None else epsilon, "epsilon")
    least = jax.device_put(np.asarray(size, epsilon.dtype))
    choice = chosen(condensed(model._tree, least), selection, epsilon, model._may_be_single)
    model = replace(
        model,
        labels=choice.labels,
        probabilities=choice.probabilities,
        outlier_scores=choice.outlier_scores,
        n_clusters=choice.n_clusters,
        _reaches=choice.reaches,
        _min_cluster_size=least,
        _epsilon=epsilon,
        _selection=selection,
    )
    return inputs.fitted(model)


@checks.layer
def predict(model: HDBSCAN, x: ArrayLike) -> Array:
    """The cluster (m,) that each new row would join, or -1. Training rows get their own labels.

    Among its nearest training rows, a new row picks the nearest by mutual reachability. It
    joins that row's cluster if the edge is shorter than the one at which the cluster is born.
    """
    inputs = checks.Inputs(model, HDBSCAN)
    x = inputs.new_rows(x, model._rows.shape[1], model._metric, sparse=True, may_be_far=True)
    return inputs.by_row(_predict, model, x, unused=["probabilities", "outlier_scores"])


@checks.layer
def predict_proba(model: HDBSCAN, x: ArrayLike) -> Array:
    """Each new row's membership strength (m,) in the cluster that `predict` gives; 0 for noise.

    As with `probabilities`, that is the density at which it joins, divided by the density at which
    the cluster ends. It is never more than that of the training row which it joins.
    """
    inputs = checks.Inputs(model, HDBSCAN)
    x = inputs.new_rows(x, model._rows.shape[1], model._metric, sparse=True, may_be_far=True)
    return inputs.by_row(_strengths, model, x, unused=["outlier_scores"])


@compiled
def _predict(model: HDBSCAN, x: Rows) -> Array:
    nearest, _, is_inside = _joined(model, x)
    return jnp.where(is_inside, arrays.take(model.labels, nearest), -1)


@compiled
def _strengths(model: HDBSCAN, x: Rows) -> Array:
    nearest, length, is_inside = _joined(model, x)
    exits = arrays.take(condensed(model._tree, model._min_cluster_size).exits, nearest)
    share = jnp.where(length > exits, exits / length, 1)
    return jnp.where(is_inside, arrays.take(model.probabilities, nearest) * share, 0)


def _joined(model: HDBSCAN, x: Rows) -> tuple[Array, Array, Array]:
    """The training row that each new row joins, that edge's length, and if it is in a cluster."""
    (model, x), n = lax.stop_gradient((model, x)), len(model.labels)
    rows, cores, weights = training_rows(model), model._tree.heights[:n], model._tree.sizes[:n]
    is_kept = weights > 0 if model._is_weighted or model._mask else None
    near = find_among(model._metric, rows, is_kept, x, min(model._n_listed + 1, n))
    missing = jnp.full(len(x), checks.with_slack(jnp.asarray(model._min_samples, weights.dtype)))
    own = listed_cores(near.distances, arrays.take(weights, near.indices), missing)
    if model._is_weighted:
        own = remeasured_cores(model._metric, rows, x, weights, missing, own)
    lengths = jnp.maximum(
        jnp.maximum(near.distances, own[:, None]), arrays.take(cores, near.indices)
    )
    least, rounding = lengths.min(axis=1, keepdims=True), 1 + 8 * jnp.finfo(lengths.dtype).eps
    first = (lengths <= least * rounding).argmax(axis=1, keepdims=True)
    nearest = jnp.take_along_axis(near.indices, first, axis=1)[:, 0]
    is_inside = least[:, 0] * rounding < arrays.take(model._reaches, nearest)
    return nearest, least[:, 0], is_inside
