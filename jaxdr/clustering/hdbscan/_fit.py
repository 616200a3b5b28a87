"""HDBSCAN's public functions."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import padded, resized
from jaxdr._core.arguments.metrics import BAD_METRIC, Metric
from jaxdr._core.arguments.weights import with_slack
from jaxdr._core.execution.derivatives import no_derivative
from jaxdr._core.execution.devices import on_every_device
from jaxdr._core.execution.loops import UNFINISHED
from jaxdr._core.execution.programs import compiled, in_turn
from jaxdr._core.graph.dendrogram import Dendrogram, dendrogram_of
from jaxdr._core.graph.spanning import spanning_tree
from jaxdr._core.method.direct import direct_method
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.values.names import Named
from jaxdr._core.values.numerics import are_real, take
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import Status, Trouble, status_of
from jaxdr.clustering.hdbscan._condense import chosen, condensed
from jaxdr.clustering.hdbscan._cores import completed, listed_cores, n_listed
from jaxdr.neighbors import _ready as ready
from jaxdr.neighbors._new_rows import training_rows
from jaxdr.neighbors._search import find

_LIGHT = Trouble(
    "too_few_rows",
    "x has too few rows, or too little sample_weight in all, for any to have min_samples around "
    "it, or its sparse distances list too few. Lower min_samples, which by default is "
    "min_cluster_size.",
    fatal=True,
)

_Selection = Literal["eom", "leaf"]
_Size = Annotated[int, takes.count(2)]


@record(saved_as="hdbscan.HDBSCAN")
class HDBSCAN(Named):
    """The result of `fit`.

    Attributes:
        labels: (n,) clusters, numbered in the order of their first rows; -1 for noise.
        probabilities: (n,) from 0 for noise to 1: the density at which a row leaves its cluster,
            over that at which the cluster ends.
        outlier_scores: (n,) from 0 to 1: by what share that density falls short of the highest
            nearby (GLOSH).
        n_clusters: How many there are.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    labels: Array
    probabilities: Array
    outlier_scores: Array
    n_clusters: Array
    status: Status
    _reaches: Array
    _min_cluster_size: Array
    _epsilon: Array
    _tree: Dendrogram
    """Its rows' heights are their core distances. Padding has no weight."""
    _rows: Any
    _metric: Metric
    _selection: _Selection = static()
    _min_samples: int = static()
    _n_listed: int = static()
    _is_weighted: bool = static()


@direct_method
@no_derivative("hdbscan.fit")
def fit(
    x: Annotated[Any, takes.rows(2, sparse=True, most=takes.MOST_NUMBERED)],
    min_cluster_size: _Size = 5,
    *,
    min_samples: takes.Count | None = None,
    metric: takes.SymmetricMetric = "euclidean",
    selection: _Selection = "eom",
    epsilon: takes.NotNegative = 0.0,
    sample_weight: takes.Weights | None = None,
) -> HDBSCAN:
    """Cluster rows by density, at every radius at once (Campello, Moulavi and Sander 2013).

    A row's core distance is that to its `min_samples`-th nearest, itself included. Rows are joined
    by single linkage under max(core_i, core_j, d_ij), and parts of fewer than `min_cluster_size`
    rows count as noise. Equal edges merge at once, so row order never changes the partition.

    Memory is O(n(D + min_samples)). Time is near O(n log n) in few dimensions, and otherwise
    O(n²D), or O(n · nonzeros) for sparse rows.

    Args:
        x: (n, D) rows, dense or sparse. Among sparse distances, an absent entry means far.
        min_cluster_size: The fewest rows that make a cluster.
        min_samples: More makes the density smoother, and more rows noise; by default
            `min_cluster_size`. The hdbscan package counts one fewer.
        metric: As in `neighbors.search`. A function must be symmetric.
        selection: `"eom"` keeps the clusters with the most excess of mass, Σ (λ_row - λ_birth) for
            λ = 1 / distance. `"leaf"` keeps the smallest.
        epsilon: Clusters that are apart only under this distance stay one.
        sample_weight: (n,) weights, none negative: a row counts as that many rows. One of weight 0
            is left out, and labelled -1.

    Examples:
        >>> from jaxdr import hdbscan
        >>> hdbscan.fit([[0], [1], [2], [20], [23], [26], [99]], 3).labels.tolist()
        [0, 0, 0, 1, 1, 1, -1]
    """
    min_samples, is_weighted = min_samples or min_cluster_size, sample_weight is not None
    k = min(n_listed(x, min_samples, sample_weight), len(x) - 1)
    rows, n = padded(x, where=metric.name != "precomputed", per_octave=16)
    weights = resized(sample_weight, len(rows), fill=0) if is_weighted else None
    found = find(metric, rows, None, k, n)
    tree, status = _tree(metric, rows, n, weights, min_samples, found.indices, found.distances)
    cut = _cut(tree, len(x), min_cluster_size, selection, epsilon)
    return HDBSCAN(
        **cut,
        status=status,
        _tree=tree,
        _rows=ready.kept_rows(x, metric),
        _metric=metric,
        _min_samples=min_samples,
        _n_listed=k,
        _is_weighted=is_weighted,
    )


@in_turn
def _tree(
    metric: Metric, x: Any, n: Any, weights: Any, min_samples: int, indices: Array, distances: Array
) -> tuple[Dendrogram, Status]:
    x, indices, distances = on_every_device((x, indices, distances))
    if weights is None:
        weights = are_real(x, n, x.dtype)
        cores = jnp.pad(distances, ((0, 0), (1, 1)), constant_values=(0, jnp.inf))
        cores = cores[:, min(min_samples, cores.shape[1]) - 1]
    else:
        missing = with_slack(jnp.asarray(min_samples, x.dtype)) - weights
        cores = listed_cores(distances, take(weights, indices), missing)
        cores = completed(metric, x, None, weights, missing, cores)
    cores = jnp.where(weights > 0, cores, jnp.inf)
    tree, is_broken = dendrogram_of(
        *spanning_tree(metric, x, cores, indices, distances), cores, weights
    )
    is_nan, is_light = jnp.isnan(distances).any(), jnp.isinf(cores).all()
    return tree, status_of({BAD_METRIC: is_nan, _LIGHT: is_light, UNFINISHED: is_broken})


def _cut(tree: Dendrogram, n: int, min_cluster_size: int, selection: str, epsilon: Array) -> Any:
    """The fields of a model that follow from its tree."""
    size = jax.device_put(np.asarray(min_cluster_size, tree.sizes.dtype))
    choice = chosen(condensed(tree, size), selection, epsilon)
    return {
        "labels": resized(choice.labels, n),
        "probabilities": resized(choice.probabilities, n),
        "outlier_scores": resized(choice.outlier_scores, n),
        "n_clusters": choice.n_clusters,
        "_reaches": resized(choice.reaches, n),
        "_min_cluster_size": size,
        "_epsilon": epsilon,
        "_selection": selection,
    }


@direct_method
def recut(
    model: takes.Model[HDBSCAN],
    min_cluster_size: _Size,
    *,
    selection: _Selection | None = None,
    epsilon: takes.NotNegative | None = None,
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
    selection, epsilon = (
        selection or model._selection,
        model._epsilon if epsilon is None else epsilon,
    )
    return replace(
        model, **_cut(model._tree, len(model.labels), min_cluster_size, selection, epsilon)
    )


@row_wise("probabilities", "outlier_scores")
@compiled
def predict(model: takes.Model[HDBSCAN], x: takes.FarRows) -> Array:
    """The cluster (m,) that each new row would join, or -1. Training rows get their own labels.

    Among its nearest training rows, a new row picks the nearest by max(core_i, core_j, d_ij). It
    joins that row's cluster if the edge is shorter than the one that parts it from other clusters.
    """
    (model, x), n = lax.stop_gradient((model, x)), len(model.labels)
    rows, cores, weights = training_rows(model), model._tree.heights[:n], model._tree.sizes[:n]
    near = find(model._metric, rows, x, min(model._n_listed + 1, n))
    missing = jnp.full(len(x), with_slack(jnp.asarray(model._min_samples, weights.dtype)))
    own = listed_cores(near.distances, take(weights, near.indices), missing)
    if model._is_weighted:
        own = completed(model._metric, rows, x, weights, missing, own)
    lengths = jnp.maximum(jnp.maximum(near.distances, own[:, None]), take(cores, near.indices))
    least, rounding = lengths.min(axis=1, keepdims=True), 1 + 8 * jnp.finfo(lengths.dtype).eps
    first = (lengths <= least * rounding).argmax(axis=1, keepdims=True)
    nearest = jnp.take_along_axis(near.indices, first, axis=1)[:, 0]
    is_inside = least[:, 0] * rounding < take(model._reaches, nearest)
    return jnp.where(is_inside, take(model.labels, nearest), -1)
