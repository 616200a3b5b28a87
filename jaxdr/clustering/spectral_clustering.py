"""Spectral clustering: k-means on the smoothest functions of the neighbour graph."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.execution.derivatives import no_derivative
from jaxdr._core.execution.memory import check_room
from jaxdr._core.execution.programs import compiled
from jaxdr._core.graph.eigenmaps import parts_by_weight
from jaxdr._core.graph.forests import largest_first, numbered
from jaxdr._core.graph.graph import Graph, degrees_of
from jaxdr._core.graph.laplacian import lowest_among, with_faint_loops
from jaxdr._core.graph.nodes import Nodes
from jaxdr._core.graph.weights import closeness
from jaxdr._core.linalg.eigen import UNSOLVED
from jaxdr._core.method.direct import direct_method
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.values.names import Named
from jaxdr._core.values.numerics import are_real, matmul
from jaxdr._core.values.records import kept, record, static
from jaxdr._core.values.status import Status, Trouble, status_of
from jaxdr.clustering import kmeans
from jaxdr.neighbors import _ready as ready
from jaxdr.neighbors._graph import gaussian_weights
from jaxdr.neighbors._new_rows import voted_labels
from jaxdr.neighbors._search import Recall

__all__ = ["SpectralClustering", "fit", "predict"]

_TOO_MANY_PARTS = Trouble(
    "disconnected",
    "The graph has $n_parts parts, more than n_clusters, so the smallest were put into one "
    "cluster. Raise n_neighbors or n_clusters.",
)


@record(saved_as="spectral_clustering.SpectralClustering")
class SpectralClustering(Named):
    """The result of `fit`.

    Attributes:
        labels: (n,) clusters, numbered in the order of their first rows; -1 for a row without
            neighbours.
        embedding: (n, k): what k-means has clustered. The trivial vectors are among its columns.
        eigenvalues: (k,) of the normalised Laplacian, lowest first.
        n_parts: Of the graph.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    labels: Array
    embedding: Array
    eigenvalues: Array
    n_parts: Array = kept()
    status: Status
    _rows: Any
    _metric: Metric
    _n_neighbors: int = static()


@direct_method
@no_derivative("spectral_clustering.fit")
def fit(
    x: ready.Rows,
    n_clusters: takes.UpToRows,
    *,
    key: takes.Key = None,
    n_neighbors: ready.AtMost = 15,
    metric: ready.Measure = "euclidean",
    recall: Recall = None,
    graph: ready.Lists = None,
    affinities: ready.Affinities = None,
    n_init: takes.Count = 10,
) -> SpectralClustering:
    """Cut the neighbour graph where few edges cross (Shi and Malik 2000).

    The weights W are those of `spectral_embedding`, which follow each row's own scale. With D their
    row sums, k-means clusters D^-½ u for the k lowest eigenvectors u of I - D^-½ W D^-½. A graph of
    exactly k parts gives those parts. After the neighbour search, a step of the solver takes
    O(edges · k) time, and memory is O(edges + nk).

    Args:
        x: (n, D) rows, dense or sparse. With `graph` or `affinities`, it may be None.
        n_clusters: k, at most n.
        key: For k-means.
        n_neighbors: Without the row itself; of a ready graph, at most this many.
        metric: As in `neighbors.search`. In place of the default, a graph's own counts.
        recall: Of the neighbour search: by default 1 up to 32,768 rows, and 0.98 past that.
        graph: Ready `Neighbors` of these rows.
        affinities: W itself: a symmetric SciPy matrix, or a `toolkit.Graph`.
        n_init: The restarts of k-means.

    Examples:
        >>> import jax
        >>> from jaxdr import spectral_clustering
        >>> x = [[0], [1], [2], [50], [51], [52]]
        >>> spectral_clustering.fit(x, 2, key=jax.random.key(0), n_neighbors=2).labels.tolist()
        [0, 0, 0, 1, 1, 1]
    """
    check_room(8 * len(x) * n_clusters * x.dtype.itemsize, "This embedding", "Lower n_clusters")
    weights, nodes, status = gaussian_weights(x, metric, n_neighbors, recall, graph, affinities)
    is_node = nodes.is_clustered
    embedding, values, n_parts, status = _embedded(weights, nodes, status, n_clusters)
    groups = kmeans.fit(embedding, n_clusters, key=key, n_init=n_init, sample_weight=is_node)
    labels, rows = _numbered(groups.labels, nodes, n_clusters), ready.kept_rows(x, metric)
    return SpectralClustering(labels, embedding, values, n_parts, status, rows, metric, n_neighbors)


@compiled
def _numbered(labels: Array, nodes: Nodes, k: int) -> Array:
    return numbered(
        labels if nodes.is_isolated is None else jnp.where(nodes.is_isolated, k, labels), k
    )


@compiled
def _embedded(
    weights: Graph, nodes: Nodes, status: Status, k: int
) -> tuple[Array, Array, Array, Status]:
    (parts, n_parts), degrees = parts_by_weight(weights), with_faint_loops(degrees_of(weights))
    is_node = are_real(degrees, nodes.is_clustered)
    n_parts -= (~is_node).sum(dtype=n_parts.dtype)

    def of_parts() -> tuple[Array, Array, Array]:
        groups = jnp.minimum(largest_first(parts, is_node), k - 1)
        members = jax.nn.one_hot(groups, k, dtype=degrees.dtype) * is_node[:, None]
        return (
            members * lax.rsqrt(matmul(degrees, members)),
            jnp.zeros(k, degrees.dtype),
            jnp.array(True),
        )

    def solved() -> tuple[Array, Array, Array]:
        pairs = lowest_among(weights, k - 1, nodes.is_clustered)
        vectors = (
            jnp.c_[jnp.sqrt(degrees / degrees.sum(where=is_node)), pairs.vectors] * is_node[:, None]
        )
        return vectors * lax.rsqrt(degrees)[:, None], jnp.pad(pairs.values, (1, 0)), pairs.converged

    embedding, values, converged = (
        of_parts() if k == 1 else lax.cond(n_parts >= k, of_parts, solved)
    )
    flags = {_TOO_MANY_PARTS: (n_parts > k) & (k > 1), UNSOLVED: ~converged}
    return nodes.shared(embedding), values, n_parts, status_of(flags, status)


@row_wise("embedding")
@compiled
def predict(model: takes.Model[SpectralClustering], x: takes.NewAnyRows) -> Array:
    """The cluster (m,) that has most weight among each new row's nearest training rows, or -1."""
    return voted_labels(model, x, closeness)
