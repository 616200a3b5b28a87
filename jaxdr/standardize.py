"""Put columns on one scale: z = (x - center) / scale."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core.arguments.inputs import ArrayLike, as_matrix
from jaxdr._core.execution.devices import splitting
from jaxdr._core.execution.sums import column_deviation, column_mean
from jaxdr._core.values.records import record
from jaxdr._core.values.status import NON_FINITE, Status, Trouble, checked, failed, spoil, status_of

__all__ = ["Standardization", "fit", "transform", "inverse_transform"]

_EMPTY_COLUMN = Trouble(
    "empty_column", "A column has no values at all, so it is set to 0. Consider dropping it."
)


@record
class Standardization:
    """The result of `fit`."""

    data: Array
    """(n, D): the standardised rows."""
    center: Array
    """(D,): each column's mean, or its median."""
    scale: Array
    """(D,): each column's deviation, or its interquartile range; 1 for a constant column."""
    status: Status
    _fill: Array | None


@splitting
def fit(x: ArrayLike, *, robust: bool = False, fill_missing: bool = False) -> Standardization:
    """Centre and scale each column. A constant column becomes 0.

    Takes O(nD) time and memory, and O(nD log n) time for medians.

    Args:
        x: (n, D) rows.
        robust: Use the median and the interquartile range in place of the mean and the standard
            deviation (divisor n). A column whose quartiles coincide keeps its deviation.
        fill_missing: First replace NaN by the column's median, here and in `transform`.

    Examples:
        >>> from jaxdr import standardize
        >>> standardize.fit([[1, 5], [3, 5]]).data.tolist()
        [[-1.0, 0.0], [1.0, 0.0]]
    """
    x = as_matrix(x, allow_missing=fill_missing)
    return checked(_fit(x, bool(robust), bool(fill_missing)))


def transform(model: Standardization, x: ArrayLike) -> Array:
    """Standardise new rows (m, D) by the fitted centres and scales."""
    x = as_matrix(x, n_columns=len(model.center), allow_missing=model._fill is not None)
    return (_filled(x, model._fill) - model.center) / model.scale


def inverse_transform(model: Standardization, data: ArrayLike) -> Array:
    """Take standardised rows (m, D) back to the original units."""
    return as_matrix(data, "data", n_columns=len(model.center)) * model.scale + model.center


@jax.jit(static_argnames=("robust", "fill_missing"))
def _fit(x: Array, robust: bool, fill_missing: bool) -> Standardization:
    is_empty = jnp.isnan(x).all(axis=0)
    fill = jnp.where(is_empty, 0, jnp.nanmedian(x, axis=0)) if fill_missing else None
    x = _filled(x, fill)
    center = column_mean(x)
    scale = column_deviation(x, center)
    if robust:
        low, center, high = jnp.quantile(x, jnp.array([0.25, 0.5, 0.75], x.dtype), axis=0)
        scale = jnp.where(high > low, high - low, scale)
    scale = jnp.where(scale > 0, scale, 1)
    status = status_of({NON_FINITE: ~jnp.isfinite(x).all(), _EMPTY_COLUMN: is_empty.any()})
    results = spoil(((x - center) / scale, center, scale), failed(status))
    return Standardization(*results, status, fill)


def _filled(x: Array, fill: Array | None) -> Array:
    return x if fill is None else jnp.where(jnp.isnan(x), fill, x)
