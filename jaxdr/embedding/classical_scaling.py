"""Classical scaling: points whose distances come closest to the given ones."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.metrics import BAD_METRIC, Metric
from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES, check_memory
from jaxdr._core.execution.programs import compiled
from jaxdr._core.geometry.distances import distance_table
from jaxdr._core.linalg.gram import Axes, Projection, gram_axes, products_of
from jaxdr._core.linalg.principal import principal_axes
from jaxdr._core.method.direct import direct_method
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.values.names import Named
from jaxdr._core.values.numerics import power_of_two
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import Status, status_of

__all__ = ["ClassicalScaling", "fit", "transform"]


@record(saved_as="classical_scaling.ClassicalScaling")
class ClassicalScaling(Named):
    """The result of `fit`.

    Attributes:
        embedding: (n, d)
        eigenvalues: (d,) each axis's sum of squares, largest first. Negative ones are given as 0.
        rank: How many of the d axes are not 0.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    embedding: Array
    eigenvalues: Array
    rank: Array
    status: Status
    _projection: Projection
    _metric: Metric
    _rows: Any
    """The training rows, if new rows are measured against them."""
    _unit: Array
    _n_columns: int = static()


@direct_method
@compiled
def fit(
    x: takes.SeveralRows,
    n_components: takes.UnderRows = 2,
    *,
    metric: takes.Metric = "euclidean",
    max_bytes: takes.Bytes = DEFAULT_MAX_BYTES,
) -> ClassicalScaling:
    """Place rows so that they keep their distances Δ (Torgerson 1952; Gower 1966).

    Y = V sqrt(max(Λ, 0)), from the largest eigenpairs of B = -H(Δ∘Δ)H/2 with H = I - 11'/n.
    For the Euclidean metric this is PCA, and is computed as such, with no n x n matrix. Other
    metrics take O(n²D) time and O(n²) memory. `jax.grad` works through the fit.

    Args:
        x: (n, D) rows; with `metric="precomputed"`, (n, n) distances.
        n_components: d, less than n.
        metric: As in `neighbors.search`.
        max_bytes: Refuse a fit whose n x n matrices need more than this.

    Examples:
        >>> from jaxdr import classical_scaling
        >>> distances = [[0, 1, 5], [1, 0, 4], [5, 4, 0]]
        >>> model = classical_scaling.fit(distances, 1, metric="precomputed")
        >>> print(model.embedding.round().T)
        [[-2. -1.  3.]]
    """
    if metric.name == "euclidean":
        axes, unit, flags = _principal_coordinates(x, n_components), jnp.ones((), x.dtype), {}
    else:
        what = f"Classical scaling of {len(x):,} rows"
        remedy = "Fit a sample and transform the rest, use isomap.fit with n_landmarks"
        check_memory(3 * len(x) ** 2 * x.dtype.itemsize, max_bytes, what, remedy)
        distances = distance_table(metric, x, x)
        unit, flags = power_of_two(distances.max()), {BAD_METRIC: jnp.isnan(distances).any()}
        axes = gram_axes(products_of((distances + distances.T) / 2, unit), n_components).times(unit)
    results = axes.embedding, axes.eigenvalues, axes.rank, status_of(flags | axes.flags)
    rows = None if metric.name in ("euclidean", "precomputed") else x
    return ClassicalScaling(*results, axes.projection, metric, rows, unit, x.shape[1])


@row_wise("embedding")
@compiled
def transform(model: takes.Model[ClassicalScaling], x: takes.NewRows) -> Array:
    """Place new rows (m, D), or their (m, n) distances to the training rows, by Gower's formula."""

    def place(rows: Array) -> Array:
        if model._metric.name == "euclidean":
            return model._projection(rows)
        distances = distance_table(model._metric, rows, model._rows)
        return model._projection(products_of(distances, model._unit))

    return map_blocks(place, x, block_rows(len(model._projection.means)))


def _principal_coordinates(x: Array, k: int) -> Axes:
    axes = principal_axes(x, min(k, x.shape[1]), deflates=True)
    beyond = 0, k - len(axes.components)
    projection = Projection(axes.mean, jnp.pad(axes.components.T, ((0, 0), beyond)))
    deviations = jnp.pad(axes.deviations, beyond)
    embedding = map_blocks(projection, x, block_rows(x.shape[1]))
    eigenvalues = deviations**2 * (len(x) - 1)
    return Axes(embedding, eigenvalues, projection, (deviations > 0).sum(), axes.converged)
