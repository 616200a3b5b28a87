"""Put columns on one scale: z = (x - center) / scale."""

from typing import Annotated, Any

import jax.numpy as jnp
from jax import Array

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import padded, trimmed
from jaxdr._core.arguments.given import Check, Given
from jaxdr._core.arguments.inputs import as_matrix
from jaxdr._core.execution.programs import compiled
from jaxdr._core.execution.sums import column_deviation, column_mean
from jaxdr._core.method.direct import direct_method
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.values.numerics import are_real
from jaxdr._core.values.records import record
from jaxdr._core.values.status import NON_FINITE, Status, Trouble, status_of

__all__ = ["Standardization", "fit", "transform", "inverse_transform"]

_EMPTY_COLUMN = Trouble(
    "empty_column", "A column has no values at all, so it is set to 0. Consider dropping it."
)


@record(saved_as="standardize.Standardization")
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

    @property
    def _n_columns(self) -> int:
        return len(self.center)


def _with_gaps(x: Any, name: str, given: Given) -> Array:
    if (model := given["model"]) is None:
        return as_matrix(x, allow_missing=given["fill_missing"])
    return as_matrix(x, n_columns=model._n_columns, allow_missing=model._fill is not None)


_Rows = Annotated[Any, Check("rows, with gaps if they are filled", _with_gaps)]


@direct_method
def fit(x: _Rows, *, robust: bool = False, fill_missing: bool = False) -> Standardization:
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
    return trimmed(_fit(*padded(x), robust, fill_missing), data=len(x))


@row_wise("data")
@compiled
def transform(model: takes.Model, x: _Rows) -> Array:
    """Standardise new rows (m, D) by the fitted centres and scales."""
    return (_filled(x, model._fill) - model.center) / model.scale


@row_wise("data")
@compiled
def inverse_transform(model: takes.Model, data: takes.NewRows) -> Array:
    """Take standardised rows (m, D) back to the original units."""
    return data * model.scale + model.center


@compiled
def _fit(x: Array, n: Any, robust: bool, fill_missing: bool) -> Standardization:
    weights = are_real(x, n, x.dtype)

    def quantiles(x: Array, *levels: float) -> Array:
        known = jnp.where(weights[:, None] > 0, x, jnp.nan)
        return jnp.nanquantile(known, jnp.array(levels, x.dtype), axis=0)

    is_empty = jnp.isnan(x).all(axis=0)
    fill = jnp.where(is_empty, 0, quantiles(x, 0.5)[0]) if fill_missing else None
    x = _filled(x, fill)
    center = column_mean(x, weights)
    scale = column_deviation(x, center, weights)
    if robust:
        low, center, high = quantiles(x, 0.25, 0.5, 0.75)
        scale = jnp.where(high > low, high - low, scale)
    scale = jnp.where(scale > 0, scale, 1)
    status = status_of({NON_FINITE: ~jnp.isfinite(x).all(), _EMPTY_COLUMN: is_empty.any()})
    return Standardization((x - center) / scale, center, scale, status, fill)


def _filled(x: Array, fill: Array | None) -> Array:
    return x if fill is None else jnp.where(jnp.isnan(x), fill, x)
