"""Laplacian eigenmaps: coordinates that change as little as they can along the graph's edges."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.execution.derivatives import without_derivative_if
from jaxdr._core.execution.memory import check_room
from jaxdr._core.execution.programs import compiled
from jaxdr._core.graph.eigenmaps import eigenmaps_of_parts, parts_by_weight
from jaxdr._core.graph.graph import Graph, degrees_of
from jaxdr._core.graph.laplacian import lowest_among, with_faint_loops
from jaxdr._core.graph.nodes import Nodes
from jaxdr._core.graph.weights import closeness
from jaxdr._core.linalg.eigen import UNSOLVED
from jaxdr._core.method.direct import direct_method
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.values.names import Named
from jaxdr._core.values.numerics import are_real, fixed_noise, take
from jaxdr._core.values.records import kept, record, static
from jaxdr._core.values.status import Status, Trouble, status_of
from jaxdr._core.values.tracing import is_concrete
from jaxdr.neighbors import _ready as ready
from jaxdr.neighbors._graph import gaussian_weights
from jaxdr.neighbors._new_rows import nearest_training_rows, or_outside
from jaxdr.neighbors._search import Recall

__all__ = ["SpectralEmbedding", "fit", "transform"]

_DISCONNECTED = Trouble(
    "disconnected",
    "The graph has $n_parts parts, so each was mapped alone, and where they lie means nothing. "
    "Raise n_neighbors.",
)
_ROUNDS_IN_PARTS = 40


@record(saved_as="spectral_embedding.SpectralEmbedding")
class SpectralEmbedding(Named):
    """The result of `fit`.

    Attributes:
        embedding: (n, d)
        eigenvalues: (d,) of the normalised Laplacian, lowest first, without the trivial 0. All 0
            for a graph in parts.
        n_parts: Of the graph.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    embedding: Array
    eigenvalues: Array
    n_parts: Array = kept()
    status: Status
    _rows: Any
    _metric: Metric
    _n_neighbors: int = static()


@direct_method
def fit(
    x: ready.Rows,
    n_components: takes.UnderRows = 2,
    *,
    n_neighbors: ready.AtMost = 15,
    metric: ready.Measure = "euclidean",
    recall: Recall = None,
    graph: ready.Lists = None,
    affinities: ready.Affinities = None,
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
        n_neighbors: k; of a ready graph, at most this many.
        metric: As in `neighbors.search`. In place of the default, a graph's own counts.
        recall: Of the neighbour search: by default 1 up to 32,768 rows, and 0.98 past that.
        graph: Ready `Neighbors` of these rows.
        affinities: W itself: a symmetric SciPy matrix, or a `toolkit.Graph`.

    Examples:
        >>> from jaxdr import spectral_embedding
        >>> model = spectral_embedding.fit(None, 1, affinities=[[0, 1, 0], [1, 0, 1], [0, 1, 0]])
        >>> print(model.eigenvalues.round(2), abs(model.embedding.T).round(2))
        [1.] [[0.71 0.   0.71]]
    """
    check_room(8 * len(x) * n_components * x.dtype.itemsize, "This map", "Lower n_components")
    weights, nodes, status = gaussian_weights(x, metric, n_neighbors, recall, graph, affinities)
    n_parts = _n_parts(weights, nodes)
    is_split = bool(n_parts > 1) if is_concrete(n_parts) else None
    embedding, values, status = _fit(weights, nodes, n_parts, status, is_split, n_components)
    rows = ready.kept_rows(x, metric)
    return SpectralEmbedding(embedding, values, n_parts, status, rows, metric, n_neighbors)


@row_wise()
@compiled
def transform(model: takes.Model[SpectralEmbedding], x: takes.NewAnyRows) -> Array:
    """Place new rows (m, D) at the weighted mean of their k nearest, over 1 - λ (Nyström).

    A copy of a training row lands on it.
    """
    indices, distances, is_isolated = nearest_training_rows(model, x, model._n_neighbors)
    weights, anchors = closeness(distances)[..., None], take(model.embedding, indices)
    means = (weights * anchors).sum(axis=1) / weights.sum(axis=1)
    placed = means / jnp.maximum(1 - model.eigenvalues, 0.1)
    placed = jnp.where(distances[:, :1] == 0, anchors[:, 0], placed)
    return or_outside(placed, distances, is_isolated, model.embedding)


@compiled
def _n_parts(weights: Graph, nodes: Nodes) -> Array:
    parts, n_parts = parts_by_weight(weights)
    return n_parts - (~are_real(parts, nodes.is_linked)).sum(dtype=n_parts.dtype)


@compiled
def _fit(
    weights: Graph, nodes: Nodes, n_parts: Array, status: Status, is_split: bool | None, d: int
) -> tuple[Array, Array, Status]:
    def whole() -> tuple[Array, Array, Array]:
        pairs = lowest_among(weights, d, nodes.is_linked)
        return (
            pairs.vectors * lax.rsqrt(with_faint_loops(degrees_of(weights)))[:, None],
            pairs.values,
            pairs.converged,
        )

    def in_parts() -> tuple[Array, Array, Array]:
        guess = fixed_noise((weights.n_rows, d), weights._weights.dtype)
        maps = eigenmaps_of_parts(
            lax.stop_gradient(weights), guess, _ROUNDS_IN_PARTS, nodes.is_linked
        )
        return maps, jnp.zeros(d, maps.dtype), jnp.array(True)

    if is_split is None:
        embedding, values, converged = lax.cond(n_parts > 1, in_parts, whole)
    else:
        embedding, values, converged = in_parts() if is_split else whole()
    status = status_of({_DISCONNECTED: n_parts > 1, UNSOLVED: ~converged}, status)
    unknown = 0 * without_derivative_if(weights._weights.max(), n_parts > 1)
    return nodes.placed(embedding) + unknown, values + unknown, status
