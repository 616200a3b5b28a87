"""Laplacian eigenmaps: coordinates that change as little as they can along the graph's edges."""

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
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._new_rows import nearest_training_rows, or_outside
from jaxdr.neighbors._ready import gaussian_weights, graph_inputs, kept_rows

__all__ = ["SpectralEmbedding", "fit", "transform"]

_DISCONNECTED = Flag(
    "disconnected",
    "The graph has $n_parts connected components. Each was mapped alone, so the distances between "
    "them on the map carry no information. Raise n_neighbors.",
)
_ROUNDS_IN_COMPONENTS = 40


@record(saved_as="spectral_embedding.SpectralEmbedding")
class SpectralEmbedding(Named):
    """The result of `fit`.

    Attributes:
        embedding: (n, d)
        eigenvalues: (d,) of the normalised Laplacian, lowest first, without the trivial 0. All 0
            for a graph that is not connected.
        n_parts: The number of connected components of the graph.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    embedding: Array
    eigenvalues: Array
    n_parts: Array = kept()
    status: Status
    _rows: Rows
    _metric: Metric
    _n_neighbors: int = static()


@checks.public
def fit(
    x: ArrayLike | None,
    n_components: int = 2,
    *,
    n_neighbors: int = 15,
    metric: MetricLike = "euclidean",
    recall: float | None = None,
    graph: Neighbors | None = None,
    affinities: ArrayLike | Graph | None = None,
    progress: bool | None = None,
) -> SpectralEmbedding:
    """Embed rows by the smoothest functions on their neighbour graph (Belkin and Niyogi 2003).

    Row i gives each of its k nearest the weight exp(-d² / s), with s the mean of those d², and W
    averages the two directions. With D its row sums, the coordinates are D^-½ u for the lowest
    eigenvectors u of I - D^-½ W D^-½. After the neighbour search, a step of the solver takes O(nkd)
    time, and memory is O(n(k + d)). `jax.grad` works through the fit of a connected graph, with the
    neighbours held fixed.

    Args:
        x: (n, D) rows, dense or sparse. With `graph` or `affinities`, it may be None.
        n_components: d, less than n.
        n_neighbors: k. At most this many are taken from a precomputed graph.
        metric: As in `neighbors.search`. If left at the default, the metric of `graph` is used.
        recall: The target recall of the neighbour search. By default it is 1 (exact) up to 32,768
            rows, and 0.98 above that.
        graph: Precomputed `Neighbors` of these rows.
        affinities: W itself: a symmetric SciPy matrix, or a `toolkit.Graph`.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import spectral_embedding
        >>> model = spectral_embedding.fit(None, 1, affinities=[[0, 1, 0], [1, 0, 1], [0, 1, 0]])
        >>> print(model.eigenvalues.round(2), abs(model.embedding.T).round(2))
        [1.] [[0.71 0.   0.71]]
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
    d = checks.count_under_rows(n_components, "n_components", data.x)
    checks.check_room(8 * len(data.x) * d * data.x.dtype.itemsize, "This map", "Lower n_components")

    weights, nodes = gaussian_weights(inputs, data)
    loop.stage("Eigenvectors")
    n_parts, is_split = _n_parts(weights, nodes)
    embedding, values, status = _fit(weights, nodes, n_parts, arrays.static_if_known(is_split), d)
    training = kept_rows(data.x, data.metric), data.metric, data.n_neighbors
    return inputs.fitted(SpectralEmbedding(embedding, values, n_parts, status, *training))


@checks.layer
def transform(model: SpectralEmbedding, x: ArrayLike) -> Array:
    """Embed new rows (m, D) as their neighbours' weighted mean, divided by 1 - λ (Nyström).

    A duplicate of a training row gets that row's coordinates.
    """
    inputs = checks.Inputs(model, SpectralEmbedding)
    x = inputs.new_rows(x, model._rows.shape[1], model._metric, sparse=True)
    return inputs.by_row(_transform, model, x)


@compiled
def _transform(model: SpectralEmbedding, x: Rows) -> Array:
    indices, distances, is_isolated = nearest_training_rows(model, x, model._n_neighbors)
    weights, anchors = ops.closeness(distances)[..., None], arrays.take(model.embedding, indices)
    means = (weights * anchors).sum(axis=1) / weights.sum(axis=1)
    placed = means / jnp.maximum(1 - model.eigenvalues, 0.1)
    placed = jnp.where(distances[:, :1] == 0, anchors[:, 0], placed)
    return or_outside(placed, distances, is_isolated, model.embedding)


@compiled(Role.STAGE)
def _n_parts(weights: Graph, nodes: ops.Nodes) -> tuple[Array, Array]:
    components, n_parts = ops.weighted_components(weights)
    n_parts -= (~arrays.valid_mask(components, nodes.is_linked)).sum(dtype=n_parts.dtype)
    return n_parts, n_parts > 1


@compiled(Role.STAGE)
def _fit(
    weights: Graph, nodes: ops.Nodes, n_parts: Array, is_split: Array | int, d: int
) -> tuple[Array, Array, Status]:
    def whole() -> tuple[Array, Array, Array]:
        pairs = ops.lowest_among(weights, d, nodes.is_linked)
        return (
            pairs.vectors * lax.rsqrt(ops.with_faint_loops(ops.degrees_of(weights)))[:, None],
            pairs.values,
            pairs.converged,
        )

    def by_component() -> tuple[Array, Array, Array]:
        guess = arrays.fixed_noise((weights.n_rows, d), weights._weights.dtype)
        maps = ops.eigenmaps_of_components(
            lax.stop_gradient(weights), guess, _ROUNDS_IN_COMPONENTS, nodes.is_linked
        )
        return maps, jnp.zeros(d, maps.dtype), jnp.array(True)

    embedding, values, converged = arrays.branch(is_split, whole, by_component)
    status = status_of({_DISCONNECTED: n_parts > 1, ops.UNSOLVED: ~converged})
    unknown = 0 * arrays.without_derivative_if(weights._weights.max(), n_parts > 1)
    return nodes.coordinates(embedding) + unknown, values + unknown, status
