"""What a fitted map says about rows, and about itself."""

import jax.numpy as jnp
from jax import Array

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.public import public
from jaxdr._core.execution.programs import compiled
from jaxdr._core.geometry.nearest import where_defined
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.values.numerics import take
from jaxdr.embedding.som._records import SOM
from jaxdr.embedding.som._units import Units, mean_distance, runners_up, winners


@row_wise("embedding", "labels")
@compiled
def predict(model: takes.Model[SOM], x: takes.NewRows) -> Array:
    """The winner of each new row (m, D), in O(mUD) time."""
    return _winners(model, x)


@row_wise("embedding", "labels")
@compiled
def transform(model: takes.Model[SOM], x: takes.NewRows) -> Array:
    """The grid position of each new row's winner: (m, len(grid))."""
    labels = _winners(model, x)
    return jnp.where(labels[:, None] < 0, jnp.nan, take(model.positions, labels, "clip"))


@public
def u_matrix(model: takes.Model[SOM]) -> Array:
    """Each unit's mean distance to the units that share a side with it, in the grid's shape.

    High values are the borders between clusters.
    """
    return model._heights


@public
@compiled
def quantization_error(model: takes.Model[SOM], x: takes.NewRows) -> Array:
    """The mean distance from the rows (m, D) to their winners."""
    units, x = _measured(model, x)
    return mean_distance(units, x, winners(units, x))


@public
@compiled
def topographic_error(model: takes.Model[SOM], x: takes.NewRows) -> Array:
    """The share of rows (m, D) whose two nearest units do not touch, at a side or a corner."""
    units, x = _measured(model, x)
    first = winners(units, x)
    gaps = take(model.positions, first) - take(model.positions, runners_up(units, x, first))
    return (jnp.abs(gaps).max(axis=1) > 1.01).mean(dtype=x.dtype)


def _winners(model: SOM, x: Array) -> Array:
    units, x = _measured(model, x)
    return where_defined(winners(units, x), units.metric, x, units.codebook)


def _measured(model: SOM, x: Array) -> tuple[Units, Array]:
    return Units(model._metric, model.codebook, model._spreads), x.astype(model.codebook.dtype)
