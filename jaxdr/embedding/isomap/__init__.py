"""Isomap: classical scaling of the distances along a neighbour graph."""

import functools

import jax.numpy as jnp
from jax import Array

from jaxdr._core import (
    ArrayLike,
    Flag,
    Metric,
    MetricLike,
    Named,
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
from jaxdr.embedding.isomap._bridges import connected
from jaxdr.embedding.isomap._landmarks import farthest_first, on_principal_axes, residual_variance
from jaxdr.neighbors._copies import with_copies_linked
from jaxdr.neighbors._graph import exact_graph
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._new_rows import find_distinct
from jaxdr.neighbors._ready import graph_inputs

__all__ = ["Isomap", "fit", "transform"]

_DISCONNECTED = Flag(
    "disconnected",
    "The neighbour graph has $n_parts connected components. They were joined by their shortest "
    "bridges, which may dominate the axes. Raise n_neighbors, or fit each on its own.",
)


@record(saved_as="isomap.Isomap")
class Isomap(Named):
    """The result of `fit`.

    Attributes:
        embedding: (n, d)
        eigenvalues: (d,) each axis's sum of squares, largest first. Negative eigenvalues are
            reported as 0.
        residual_variance: (d,) 1 - R² between the path lengths and the distances on the first 1,
            ..., d axes.
        rank: The number of nonzero components.
        n_parts: The number of connected components of the neighbour graph, before they were joined.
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
    _projection: ops.Projection
    _unit: Array
    _metric: Metric
    _rows: Array
    _n_neighbors: int = static()
    _firsts: Array | None = None
    """(n,): each row's first copy, if the fit may have merged copies."""


@checks.public
def fit(
    x: ArrayLike | None,
    n_components: int = 2,
    *,
    n_neighbors: int = 12,
    n_landmarks: int | None = None,
    metric: MetricLike = "euclidean",
    graph: Neighbors | None = None,
    max_bytes: float = checks.DEFAULT_MAX_BYTES,
    progress: bool | None = None,
) -> Isomap:
    """Embed rows so that distances along the manifold are kept (Tenenbaum et al. 2000).

    Each row is joined to its k nearest, and the lengths of the shortest paths go to classical
    scaling. With m landmarks (de Silva and Tenenbaum 2003), only paths from them are measured, and
    the other rows are embedded as new rows would be. After the neighbour search, this takes O(nmk)
    time for each of a few sweeps, and O(nm) memory; without landmarks, m = n. `jax.grad` works
    through the fit, with the neighbours and paths held fixed.

    Args:
        x: (n, D) rows, dense or sparse; with `metric="precomputed"`, (n, n) distances. With a
            connected `graph`, it may be None.
        n_components: d, less than n.
        n_neighbors: k.
        n_landmarks: m, more than d. They are chosen by farthest-point sampling.
        metric: As in `neighbors.search`. If left at the default, the metric of `graph` is used.
        graph: Precomputed `Neighbors` of these rows, with at least k for each.
        max_bytes: Refuse a fit whose n x m matrices need more than this.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import isomap
        >>> corner = [[0, 0], [2, 0], [6, 0], [6, 6]]
        >>> print(isomap.fit(corner, 1, n_neighbors=1).embedding.round().T)
        [[-5. -3.  1.  7.]]
    """
    loop.show_progress(progress)
    inputs, k = checks.Inputs(), checks.as_count(n_neighbors, "n_neighbors")
    data = graph_inputs(inputs, x, n_neighbors=k, metric=metric, graph=graph)
    x, n, d = data.x, len(data.x), checks.count_under_rows(n_components, "n_components", data.x)
    m = checks.as_n_landmarks(n_landmarks, d, x)
    remedy = "Lower n_landmarks" if n_landmarks else "Pass n_landmarks=200"
    checks.check_memory(3 * n * m * x.dtype.itemsize, max_bytes, f"Isomap of {n:,} rows", remedy)

    found, nodes = exact_graph(x, data.metric, k, data.graph)
    loop.stage("Shortest paths")
    lengths, n_parts, status = connected(data.metric, x, with_copies_linked(found, nodes)[0])
    landmarks = farthest_first(data.metric, x, found.distances, m)
    geodesics = ops.shortest_paths(lengths, landmarks)
    loop.stage("Eigenvectors")
    axes, residuals, unit, status = _scale(geodesics, landmarks, n_parts, status, d)
    checks.keep_eigenvalues(axes.eigenvalues)
    results = nodes.shared(axes.embedding), axes.eigenvalues, residuals, axes.rank, n_parts, status
    training = data.metric, x, k, nodes.firsts
    return inputs.fitted(Isomap(*results, geodesics, axes.projection, unit, *training))


@checks.layer
def transform(model: Isomap, x: ArrayLike) -> Array:
    """Embed new rows (m, D), whose paths enter the graph at their k nearest training rows."""
    inputs = checks.Inputs(model, Isomap)
    x = inputs.new_rows(x, model._rows.shape[1], model._metric, sparse=True)
    return inputs.by_row(_transform, model, x)


def _transform(model: Isomap, x: Rows) -> Array:
    found = find_distinct(model, x, model._n_neighbors)
    return _placed(model, checks.checked(found) if model._metric.name == "function" else found)


@compiled
def _scale(
    geodesics: Array, landmarks: Array, n_parts: Array, status: Status, d: int
) -> tuple[ops.Axes, Array, Array, Status]:
    (n, m), unit = geodesics.shape, arrays.power_of_two(geodesics.max())
    # The two directions of a path differ only by rounding.
    axes = ops.gram_axes(ops.products_of(geodesics if m == n else geodesics[landmarks], unit), d)
    if m < n:
        products = ops.products_of(geodesics, unit)
        projection = ops.Projection(arrays.column_mean(products), axes.projection.weights)
        placed = arrays.map_blocks(projection, products, arrays.block_rows(m))
        axes = on_principal_axes(placed, projection, axes.converged)
    residuals = residual_variance(geodesics, unit, axes.embedding, landmarks)
    axes = axes.times(unit)
    return axes, residuals, unit, status_of({_DISCONNECTED: n_parts > 1, **axes.flags}, status)


@compiled
def _placed(model: Isomap, found: Neighbors) -> Array:
    def place(entries: Array, lengths: Array) -> Array:
        ways = (
            arrays.take(model._geodesics, row) + way
            for row, way in zip(entries, lengths, strict=True)
        )
        return model._projection(ops.products_of(functools.reduce(jnp.minimum, ways), model._unit))

    return arrays.map_rows(place, found.indices, found.distances)
