"""What a fitted map says about rows, and about itself."""

import jax.numpy as jnp
from jax import Array

from jaxdr._core import ArrayLike, arrays, checks, compiled, ops
from jaxdr.embedding.som._records import SOM
from jaxdr.embedding.som._units import Units, mean_distance, runners_up, winners


@checks.layer
def predict(model: SOM, x: ArrayLike) -> Array:
    """The best-matching unit of each new row (m, D), in O(mUD) time."""
    inputs = checks.Inputs(model, SOM)
    x = inputs.new_rows(x, model._n_columns, model._metric)
    return inputs.by_row(_winners, model, x, unused=["embedding", "labels"])


@checks.layer
def transform(model: SOM, x: ArrayLike) -> Array:
    """The grid position of each new row's best-matching unit: (m, len(grid))."""
    inputs = checks.Inputs(model, SOM)
    x = inputs.new_rows(x, model._n_columns, model._metric)
    return inputs.by_row(_positions, model, x, unused=["embedding", "labels"])


@compiled
def _positions(model: SOM, x: Array) -> Array:
    labels = _winners(model, x)
    return jnp.where(labels[:, None] < 0, jnp.nan, arrays.take(model.positions, labels, "clip"))


@checks.public
def u_matrix(model: SOM) -> Array:
    """Each unit's mean distance to the units that share a side with it, in the grid's shape.

    High values are the borders between clusters.
    """
    return checks.Inputs(model, SOM).result(model._heights)


@checks.public
def quantization_error(model: SOM, x: ArrayLike) -> Array:
    """The mean distance from the rows (m, D) to their best-matching units."""
    inputs = checks.Inputs(model, SOM)
    return inputs.result(
        _quantization_error(model, inputs.new_rows(x, model._n_columns, model._metric))
    )


@compiled
def _quantization_error(model: SOM, x: Array) -> Array:
    units, x = _units_and_points(model, x)
    return mean_distance(units, x, winners(units, x))


@checks.public
def topographic_error(model: SOM, x: ArrayLike) -> Array:
    """The fraction of rows (m, D) whose two nearest units are not adjacent, even diagonally."""
    inputs = checks.Inputs(model, SOM)
    return inputs.result(
        _topographic_error(model, inputs.new_rows(x, model._n_columns, model._metric))
    )


@compiled
def _topographic_error(model: SOM, x: Array) -> Array:
    units, x = _units_and_points(model, x)
    first = winners(units, x)
    gaps = arrays.take(model.positions, first) - arrays.take(
        model.positions, runners_up(units, x, first)
    )
    return (jnp.abs(gaps).max(axis=1) > 1.01).mean(dtype=x.dtype)


@compiled
def _winners(model: SOM, x: Array) -> Array:
    units, x = _units_and_points(model, x)
    return ops.where_defined(winners(units, x), units.metric, x, units.codebook)


def _units_and_points(model: SOM, x: Array) -> tuple[Units, Array]:
    return Units(model._metric, model.codebook, model._spreads), x.astype(model.codebook.dtype)
