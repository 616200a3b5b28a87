"""What a fitted map says about rows, and about itself."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core.arguments.inputs import ArrayLike
from jaxdr._core.arguments.metrics import as_rows
from jaxdr._core.values.numerics import take
from jaxdr._core.values.status import Status, failed, spoil
from jaxdr.embedding.som._records import SOM
from jaxdr.embedding.som._units import Units, mean_distance, runners_up, winners


def predict(model: SOM, x: ArrayLike) -> Array:
    """The winner of each new row (m, D), in O(mUD) time."""
    return _place(model, *_new_rows(model, x))[0]


def transform(model: SOM, x: ArrayLike) -> Array:
    """The grid position of each new row's winner: (m, len(grid))."""
    return _place(model, *_new_rows(model, x))[1]


def u_matrix(model: SOM) -> Array:
    """Each unit's mean distance to the units that share a side with it, in the grid's shape.

    High values are the borders between clusters.
    """
    return model._heights


def quantization_error(model: SOM, x: ArrayLike) -> Array:
    """The mean distance from the rows (m, D) to their winners."""
    return _quantization_error(model, *_new_rows(model, x))


def topographic_error(model: SOM, x: ArrayLike) -> Array:
    """The share of rows (m, D) whose two nearest units do not touch, at a side or a corner."""
    return _topographic_error(model, *_new_rows(model, x))


def _new_rows(model: SOM, x: ArrayLike) -> tuple[Array, Status]:
    x, status = as_rows(x, model._metric, n_columns=model.codebook.shape[1])
    return x.astype(model.codebook.dtype), status


def _units(model: SOM) -> Units:
    return Units(model._metric, model.codebook, model._spreads)


@jax.jit
def _place(model: SOM, x: Array, status: Status) -> tuple[Array, Array]:
    labels = winners(_units(model), x)
    return spoil((labels, take(model.positions, labels)), failed(status) | failed(model.status))


@jax.jit
def _quantization_error(model: SOM, x: Array, status: Status) -> Array:
    units = _units(model)
    return spoil(mean_distance(units, x, winners(units, x)), failed(status))


@jax.jit
def _topographic_error(model: SOM, x: Array, status: Status) -> Array:
    first = winners(_units(model), x)
    second = runners_up(_units(model), x, first)
    apart = jnp.abs(take(model.positions, first) - take(model.positions, second)).max(axis=1)
    return spoil((apart > 1.01).mean(dtype=x.dtype), failed(status) | failed(model.status))
