"""Classical scaling: points whose distances come closest to the given ones."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxdr._core import (
    ArrayLike,
    Metric,
    MetricLike,
    Named,
    Role,
    Status,
    arrays,
    checks,
    compiled,
    loop,
    ops,
    record,
    static,
    status_of,
)

__all__ = ["ClassicalScaling", "fit", "transform"]


@record(saved_as="classical_scaling.ClassicalScaling")
class ClassicalScaling(Named):
    """The result of `fit`.

    Attributes:
        embedding: (n, d)
        eigenvalues: (d,) each axis's sum of squares, largest first. Negative eigenvalues are
            reported as 0.
        rank: The number of nonzero components.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    embedding: Array
    eigenvalues: Array
    rank: Array
    status: Status
    _projection: ops.Projection
    _metric: Metric
    _rows: Any
    """The training rows, if new rows are measured against them."""
    _unit: Array
    _n_columns: int = static()


@checks.public
def fit(
    x: ArrayLike,
    n_components: int = 2,
    *,
    metric: MetricLike = "euclidean",
    max_bytes: float = checks.DEFAULT_MAX_BYTES,
    progress: bool | None = None,
) -> ClassicalScaling:
    """Find coordinates that preserve the distances Δ (Torgerson 1952; Gower 1966).

    Y = V sqrt(max(Λ, 0)), from the largest eigenpairs of B = -H(Δ∘Δ)H/2 with H = I - 11'/n.
    For the Euclidean metric this is PCA, and is computed as such, with no n x n matrix. Other
    metrics take O(n²D) time and O(n²) memory. `jax.grad` works through the fit.

    Args:
        x: (n, D) rows; with `metric="precomputed"`, (n, n) distances.
        n_components: d, less than n.
        metric: As in `neighbors.search`.
        max_bytes: Refuse a fit whose n x n matrices need more than this.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import classical_scaling
        >>> distances = [[0, 1, 5], [1, 0, 4], [5, 4, 0]]
        >>> model = classical_scaling.fit(distances, 1, metric="precomputed")
        >>> print(model.embedding.round().T)
        [[-2. -1.  3.]]
    """
    loop.show_progress(progress)
    inputs = checks.Inputs()
    x, measure = inputs.rows_and_metric(x, metric, min_rows=2)
    d = checks.count_under_rows(n_components, "n_components", x)
    if measure.name != "euclidean":
        what = f"Classical scaling of {len(x):,} rows"
        remedy = "Fit a sample and transform the rest, use isomap.fit with n_landmarks"
        checks.check_memory(3 * len(x) ** 2 * x.dtype.itemsize, max_bytes, what, remedy)
    loop.stage("Eigenvectors")
    model = scaled(x, measure, d)
    if measure.name != "euclidean":
        checks.keep_eigenvalues(model.eigenvalues)
    return inputs.fitted(model)


def scaled(x: Array, metric: Metric, n_components: int) -> ClassicalScaling:
    """`fit`, for checked input. Under the Euclidean metric, that is PCA."""
    k = min(n_components, x.shape[1])
    principal = ops.top_axes(x, len(x), k, k) if metric.name == "euclidean" else None
    return _scaled(x, metric, n_components, principal)


@compiled(Role.STAGE)
def _scaled(
    x: Array, metric: Metric, n_components: int, principal: ops.PrincipalAxes | None
) -> ClassicalScaling:
    if principal is not None:
        axes = _principal_coordinates(x, n_components, principal)
        unit, flags = jnp.ones((), x.dtype), {}
    else:
        distances = ops.distance_table(metric, x, x)
        unit = arrays.power_of_two(distances.max())
        flags = {checks.BAD_METRIC: jnp.isnan(distances).any()}
        axes = ops.gram_axes(
            ops.products_of((distances + distances.T) / 2, unit), n_components
        ).times(unit)
    results = axes.embedding, axes.eigenvalues, axes.rank, status_of(flags | axes.flags)
    rows = None if metric.name in ("euclidean", "precomputed") else x
    return ClassicalScaling(*results, axes.projection, metric, rows, unit, x.shape[1])


@checks.layer
def transform(model: ClassicalScaling, x: ArrayLike) -> Array:
    """Embed new rows (m, D), or their (m, n) distances to the training rows, by Gower's formula."""
    inputs = checks.Inputs(model, ClassicalScaling)
    x = inputs.new_rows(x, model._n_columns, model._metric)
    return inputs.by_row(placed, model, x, unused=["embedding"])


@compiled
def placed(model: ClassicalScaling, x: Array) -> Array:
    """`transform`, for checked input."""

    def place(rows: Array) -> Array:
        if model._metric.name == "euclidean":
            return model._projection(rows)
        distances = ops.distance_table(model._metric, rows, model._rows)
        return model._projection(ops.products_of(distances, model._unit))

    return arrays.map_blocks(place, x, arrays.block_rows(len(model._projection.means)))


def _principal_coordinates(x: Array, k: int, axes: ops.PrincipalAxes) -> ops.Axes:
    beyond = 0, k - len(axes.components)
    projection = ops.Projection(axes.mean, jnp.pad(axes.components.T, ((0, 0), beyond)))
    deviations = jnp.pad(axes.deviations, beyond)
    embedding = arrays.map_blocks(projection, x, arrays.block_rows(x.shape[1]))
    eigenvalues = deviations**2 * (len(x) - 1)
    rank = (deviations > 0).sum()
    return ops.Axes(embedding, eigenvalues, projection, rank, axes.converged)
