"""Spectral clustering: k-means on the smoothest functions of the neighbour graph."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import (
    ArrayLike,
    Flag,
    Graph,
    Metric,
    MetricLike,
    Named,
    Role,
    Rows,
    Status,
    arrays,
    checks,
    compiled,
    kept,
    loop,
    ops,
    record,
    static,
    status_of,
)
from jaxdr.clustering import kmeans
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._new_rows import voted_labels
from jaxdr.neighbors._ready import gaussian_weights, graph_inputs, kept_rows

__all__ = ["SpectralClustering", "fit", "predict"]

_TOO_MANY_COMPONENTS = Flag(
    "disconnected",
    "The graph has $n_parts connected components, more than n_clusters, so the nearest were "
    "joined, or without distances between them, the smallest. Raise n_neighbors or n_clusters.",
)


@record(saved_as="spectral_clustering.SpectralClustering")
class SpectralClustering(Named):
    """The result of `fit`.

    Attributes:
        labels: (n,) clusters, numbered in the order of their first rows; -1 for a row without
            neighbours.
        embedding: (n, k): the spectral embedding that k-means clustered. It includes the trivial
            eigenvectors.
        eigenvalues: (k,) of the normalised Laplacian, lowest first.
        n_parts: The number of connected components of the graph.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    labels: Array
    embedding: Array
    eigenvalues: Array
    n_parts: Array = kept()
    status: Status
    _rows: Rows
    _metric: Metric
    _n_neighbors: int = static()
    _firsts: Array | None = None
    """(n,): each row's first copy, if the fit may have merged copies."""


@checks.public
@checks.no_derivative("spectral_clustering.fit")
def fit(
    x: ArrayLike | None,
    n_clusters: int,
    *,
    key: Array | None = None,
    n_neighbors: int = 15,
    metric: MetricLike = "euclidean",
    recall: float | None = None,
    graph: Neighbors | None = None,
    affinities: ArrayLike | Graph | None = None,
    n_init: int = 10,
    progress: bool | None = None,
) -> SpectralClustering:
    """Cut the neighbour graph where few edges cross (Shi and Malik 2000).

    The weights W are those of `spectral_embedding`, which follow each row's own scale. With D their
    row sums, k-means clusters D^-½ u for the k lowest eigenvectors u of I - D^-½ W D^-½. A graph of
    exactly k connected components gives those as its clusters, and of more, the nearest are joined.
    After the neighbour search, a step of the solver takes O(edges · k) time, and memory is
    O(edges + nk).

    Args:
        x: (n, D) rows, dense or sparse. With `graph` or `affinities`, it may be None.
        n_clusters: k, at most n.
        key: The random key for k-means.
        n_neighbors: The number of neighbours, not counting the row itself. At most this many are
            taken from a precomputed graph.
        metric: As in `neighbors.search`. If left at the default, the metric of `graph` is used.
        recall: The target recall of the neighbour search. By default it is 1 (exact) up to 32,768
            rows, and 0.98 above that.
        graph: Precomputed `Neighbors` of these rows.
        affinities: W itself: a symmetric SciPy matrix, or a `toolkit.Graph`.
        n_init: The restarts of k-means.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> import jax
        >>> from jaxdr import spectral_clustering
        >>> x = [[0], [1], [2], [50], [51], [52]]
        >>> spectral_clustering.fit(x, 2, key=jax.random.key(0), n_neighbors=2).labels.tolist()
        [0, 0, 0, 1, 1, 1]
    """
    loop.show_progress(progress)
    inputs = checks.Inputs()
    data = graph_inputs(
        inputs,
        x,
        n_neighbors=n_neighbors,
        at_most=True,
        metric=metric,
        recall=recall,
        graph=graph,
        affinities=affinities,
    )
    k = checks.count_up_to_rows(n_clusters, "n_clusters", data.x)
    n_init = checks.as_count(n_init, "n_init")
    key = checks.as_key(key, "Spectral clustering")
    checks.check_room(
        8 * len(data.x) * k * data.x.dtype.itemsize, "This embedding", "Lower n_clusters"
    )

    weights, nodes = gaussian_weights(inputs, data, for_clusters=True)
    loop.stage("Eigenvectors")
    solved, values, components, n_parts, has_too_many, status = _embedded(weights, nodes, k)
    embedding = arrays.branch(
        arrays.static_if_known(has_too_many),
        lambda: solved,
        lambda: _of_nearest_joined(data.metric, data.x, weights, nodes, components, n_parts, k),
    )
    groups = kmeans.fit(embedding, k, key=key, n_init=n_init, sample_weight=nodes.is_clustered)
    results = _numbered(groups.labels, nodes, k), embedding, values, n_parts, status
    training = kept_rows(data.x, data.metric), data.metric, data.n_neighbors, nodes.firsts
    return inputs.fitted(SpectralClustering(*results, *training))


@compiled(Role.STAGE)
def _numbered(labels: Array, nodes: ops.Nodes, k: int) -> Array:
    return ops.numbered(
        labels if nodes.is_isolated is None else jnp.where(nodes.is_isolated, k, labels), k
    )


@compiled(Role.STAGE)
def _embedded(
    weights: Graph, nodes: ops.Nodes, k: int
) -> tuple[Array, Array, Array, Array, Array, Status]:
    (components, n_parts) = ops.weighted_components(weights)
    degrees = ops.with_faint_loops(ops.degrees_of(weights))
    is_node = arrays.valid_mask(degrees, nodes.is_clustered)
    n_parts -= (~is_node).sum(dtype=n_parts.dtype)

    def of_components() -> tuple[Array, Array, Array]:
        return (
            _indicators(components, degrees, is_node, k),
            jnp.zeros(k, degrees.dtype),
            jnp.array(True),
        )

    def solved() -> tuple[Array, Array, Array]:
        pairs = ops.lowest_among(weights, k - 1, nodes.is_clustered)
        vectors = (
            jnp.c_[jnp.sqrt(degrees / degrees.sum(where=is_node)), pairs.vectors] * is_node[:, None]
        )
        return vectors * lax.rsqrt(degrees)[:, None], jnp.pad(pairs.values, (1, 0)), pairs.converged

    embedding, values, converged = (
        of_components() if k == 1 else lax.cond(n_parts >= k, of_components, solved)
    )
    has_too_many = (n_parts > k) & (k > 1)
    is_split = has_too_many & (nodes.are_few is None or ~nodes.are_few)
    flags = {_TOO_MANY_COMPONENTS: is_split, ops.UNSOLVED: ~converged}
    return nodes.shared(embedding), values, components, n_parts, has_too_many, status_of(flags)


@compiled(Role.STAGE)
def _of_nearest_joined(
    metric: Metric,
    x: Rows,
    weights: Graph,
    nodes: ops.Nodes,
    components: Array,
    n_parts: Array,
    k: int,
) -> Array:
    """With too many components, the Laplacian cannot choose among them, so their distances do."""
    degrees = ops.with_faint_loops(ops.degrees_of(weights))
    is_node = arrays.valid_mask(degrees, nodes.is_clustered)
    groups = ops.nearest_joined(ops.ruler_for(metric, x), components, is_node, n_parts, k)
    return nodes.shared(_indicators(groups, degrees, is_node, k))


def _indicators(groups: Array, degrees: Array, is_node: Array, k: int) -> Array:
    """The trivial eigenvectors of the k - 1 largest groups, and of all others together."""
    groups = jnp.minimum(ops.largest_first(groups, is_node), k - 1)
    members = jax.nn.one_hot(groups, k, dtype=degrees.dtype) * is_node[:, None]
    return members * lax.rsqrt(arrays.matmul(degrees, members))


@checks.layer
def predict(model: SpectralClustering, x: ArrayLike) -> Array:
    """The cluster (m,) of each new row, by a weighted vote of its neighbours, or -1."""
    inputs = checks.Inputs(model, SpectralClustering)
    x = inputs.new_rows(x, model._rows.shape[1], model._metric, sparse=True)
    return inputs.by_row(_predict, model, x, unused=["embedding"])


@compiled
def _predict(model: SpectralClustering, x: Rows) -> Array:
    return voted_labels(model, x, ops.closeness)
