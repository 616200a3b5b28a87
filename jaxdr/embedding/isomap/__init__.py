"""Isomap: classical scaling of the distances along a neighbour graph."""

import functools

import jax.numpy as jnp
from jax import Array

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES, check_memory
from jaxdr._core.execution.programs import compiled
from jaxdr._core.execution.rows import map_rows
from jaxdr._core.execution.sums import column_mean
from jaxdr._core.graph.paths import shortest_paths
from jaxdr._core.linalg.gram import Axes, Projection, gram_axes, products_of
from jaxdr._core.method.direct import direct_method
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.values.names import Named
from jaxdr._core.values.numerics import power_of_two, take
from jaxdr._core.values.records import kept, record, static
from jaxdr._core.values.status import Status, Trouble, checked, status_of
from jaxdr.embedding.isomap._bridges import connected
from jaxdr.embedding.isomap._landmarks import farthest_first, on_principal_axes, residual_variance
from jaxdr.neighbors import _ready as ready
from jaxdr.neighbors._graph import exact_graph
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._search import find

__all__ = ["Isomap", "fit", "transform"]

_DISCONNECTED = Trouble(
    "disconnected",
    "The neighbour graph has $n_parts parts. They were joined by their shortest bridges, which "
    "may dominate the axes. Raise n_neighbors, or fit each part alone.",
)


@record(saved_as="isomap.Isomap")
class Isomap(Named):
    """The result of `fit`.

    Attributes:
        embedding: (n, d)
        eigenvalues: (d,) each axis's sum of squares, largest first. Negative ones are given as 0.
        residual_variance: (d,) 1 - R² between the path lengths and the distances on the first 1,
            ..., d axes.
        rank: How many of the d axes are not 0.
        n_parts: Of the neighbour graph, before it was bridged.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    embedding: Array
    eigenvalues: Array
    residual_variance: Array
    rank: Array
    n_parts: Array = kept()
    status: Status
    _geodesics: Array
    """(n, m): from each row to each landmark."""
    _projection: Projection
    _unit: Array
    _metric: Metric
    _rows: Array
    _n_neighbors: int = static()


@direct_method
def fit(
    x: ready.Rows,
    n_components: takes.UnderRows = 2,
    *,
    n_neighbors: takes.UnderRows = 12,
    n_landmarks: takes.Landmarks | None = None,
    metric: ready.Measure = "euclidean",
    graph: ready.Lists = None,
    max_bytes: takes.Bytes = DEFAULT_MAX_BYTES,
) -> Isomap:
    """Embed rows so that distances along the manifold are kept (Tenenbaum et al. 2000).

    Each row is joined to its k nearest, and the lengths of the shortest paths go to classical
    scaling. With m landmarks (de Silva and Tenenbaum 2003), only paths from them are measured,
    and the other rows are placed as new rows would be. After the neighbour search, this takes
    O(nmk) time for each of a few sweeps, and O(nm) memory; without landmarks, m = n. `jax.grad`
    works through the fit, with the neighbours and paths held fixed.

    Args:
        x: (n, D) rows, dense or sparse; with `metric="precomputed"`, (n, n) distances. With a
            connected `graph`, it may be None.
        n_components: d, less than n.
        n_neighbors: k.
        n_landmarks: m, more than d. They are chosen farthest-first.
        metric: As in `neighbors.search`. In place of the default, a graph's own counts.
        graph: Ready `Neighbors` of these rows, k or more.
        max_bytes: Refuse a fit whose n x m matrices need more than this.

    Examples:
        >>> from jaxdr import isomap
        >>> corner = [[0, 0], [2, 0], [6, 0], [6, 6]]
        >>> print(isomap.fit(corner, 1, n_neighbors=1).embedding.round().T)
        [[-5. -3.  1.  7.]]
    """
    n, m = len(x), n_landmarks or len(x)
    remedy = "Lower n_landmarks" if n_landmarks else "Pass n_landmarks=200"
    check_memory(3 * n * m * x.dtype.itemsize, max_bytes, f"Isomap of {n:,} rows", remedy)

    found, nodes = exact_graph(x, metric, n_neighbors, graph)
    lengths, n_parts, status = connected(metric, x, found)
    landmarks = farthest_first(metric, x, found.distances, m)
    geodesics = shortest_paths(lengths, landmarks)
    axes, residuals, unit, status = _scale(geodesics, landmarks, n_parts, status, n_components)
    results = nodes.shared(axes.embedding), axes.eigenvalues, residuals, axes.rank, n_parts, status
    return Isomap(*results, geodesics, axes.projection, unit, metric, x, n_neighbors)


@row_wise()
def transform(model: takes.Model[Isomap], x: takes.NewAnyRows) -> Array:
    """Place new rows (m, D), whose paths enter the graph at their k nearest training rows."""
    found = find(model._metric, model._rows, x, model._n_neighbors)
    return _placed(model, checked(found) if model._metric.name == "function" else found)


@compiled
def _scale(
    geodesics: Array, landmarks: Array, n_parts: Array, status: Status, d: int
) -> tuple[Axes, Array, Array, Status]:
    (n, m), unit = geodesics.shape, power_of_two(geodesics.max())
    # The two directions of a path differ only by rounding.
    axes = gram_axes(products_of(geodesics if m == n else geodesics[landmarks], unit), d)
    if m < n:
        products = products_of(geodesics, unit)
        projection = Projection(column_mean(products), axes.projection.weights)
        placed = map_blocks(projection, products, block_rows(m))
        axes = on_principal_axes(placed, projection, axes.converged)
    residuals = residual_variance(geodesics, unit, axes.embedding, landmarks)
    axes = axes.times(unit)
    return axes, residuals, unit, status_of({_DISCONNECTED: n_parts > 1, **axes.flags}, status)


@compiled
def _placed(model: Isomap, found: Neighbors) -> Array:
    def place(entries: Array, lengths: Array) -> Array:
        ways = (
            take(model._geodesics, row) + way for row, way in zip(entries, lengths, strict=True)
        )
        return model._projection(products_of(functools.reduce(jnp.minimum, ways), model._unit))

    return map_rows(place, found.indices, found.distances)
