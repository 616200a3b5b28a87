"""Put columns on one scale: z = (x - center) / scale."""

from typing import Annotated, Any

import jax.numpy as jnp
from jax import Array

from jaxdr._core import sparse
from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import padded, trimmed
from jaxdr._core.arguments.frames import is_frame
from jaxdr._core.arguments.given import Given, rows_check
from jaxdr._core.arguments.inputs import as_matrix
from jaxdr._core.arguments.sparse_input import as_sparse, is_sparse, sparse_columns
from jaxdr._core.execution.memory import check_room
from jaxdr._core.execution.programs import compiled
from jaxdr._core.execution.sums import column_deviation, column_mean
from jaxdr._core.method.direct import direct_method
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.names import Named
from jaxdr._core.values.numerics import are_real
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import NON_FINITE, Status, Trouble, any_non_finite, status_of

__all__ = ["Standardization", "fit", "transform", "inverse_transform"]

_EMPTY_COLUMN = Trouble(
    "empty_column", "A column has no values at all, so it is set to 0. Consider dropping it."
)


@record(saved_as="standardize.Standardization")
class Standardization(Named):
    """The result of `fit`.

    Attributes:
        data: (n, D) the standardised rows.
        center: (D,) each column's mean, or its median.
        scale: (D,) each column's deviation, or its interquartile range; 1 for a constant column.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    data: Any
    center: Array
    scale: Array
    status: Status
    _fill: Array | None
    _is_centered: bool = static(default=True)

    @property
    def _n_columns(self) -> int:
        return len(self.center)


def _with_gaps(x: Any, name: str, given: Given) -> Any:
    model = given["model"]
    width = model and model._n_columns
    fills = model._fill is not None if model else given["fill_missing"]
    is_centered = model._is_centered if model else fills or given["robust"]
    # A frame can be made dense, as the user asks by centring it.
    if not is_sparse(x) or (is_frame(x) and (is_centered or not all(sparse_columns(x)))):
        return as_matrix(x, name, n_columns=width, allow_missing=fills)
    if is_centered:
        raise ValueError(
            f"{name} is sparse, and centring it would fill its zeros. Fit sparse rows without "
            f"robust and fill_missing, which only scales them, or pass {name}.todense()."
        )
    return as_sparse(x, name, width)


_Rows = Annotated[Any, rows_check("rows, with gaps if they are filled", _with_gaps)]


@direct_method
def fit(x: _Rows, *, robust: bool = False, fill_missing: bool = False) -> Standardization:
    """Centre and scale each column. A constant column becomes 0.

    Sparse rows are only scaled, which keeps them sparse and changes no distance: `center` is 0.
    Takes O(nD) time and memory, and O(nD log n) time for medians.

    Args:
        x: (n, D) rows, dense or sparse.
        robust: Use the median and the interquartile range in place of the mean and the standard
            deviation (divisor n). A column whose quartiles coincide keeps its deviation.
        fill_missing: First replace NaN by the column's median, here and in `transform`.

    Examples:
        >>> from jaxdr import standardize
        >>> standardize.fit([[1, 5], [3, 5]]).data.tolist()
        [[-1.0, 0.0], [1.0, 0.0]]
    """
    check_room(8 * x.shape[1] * x.dtype.itemsize, "Scaling", "Drop the columns that are unused")
    model = _fit_sparse(*padded(x)) if is_sparse(x) else _fit(*padded(x), robust, fill_missing)
    return trimmed(model, data=len(x))


@row_wise("data")
@compiled
def transform(model: takes.Model[Standardization], x: _Rows) -> Any:
    """Standardise new rows (m, D) by the fitted centres and scales."""
    if is_sparse(x):
        return sparse.scale_columns(x, 1 / model.scale)
    return (_filled(x, model._fill) - model.center) / model.scale


@row_wise("data")
@compiled
def inverse_transform(model: takes.Model[Standardization], data: _Rows) -> Any:
    """Take standardised rows (m, D) back to the original units."""
    if is_sparse(data):
        return sparse.scale_columns(data, model.scale)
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


@compiled
def _fit_sparse(x: SparseRows, n: Any) -> Standardization:
    scale = sparse.column_moments(x, are_real(x, n, x.dtype))[1]
    scale = jnp.where(scale > 0, scale, 1)
    status = status_of({NON_FINITE: any_non_finite(sparse.entries(x)[0])})
    data = sparse.scale_columns(x, 1 / scale)
    return Standardization(data, jnp.zeros_like(scale), scale, status, None, _is_centered=False)


def _filled(x: Array, fill: Array | None) -> Array:
    return x if fill is None else jnp.where(jnp.isnan(x), fill, x)
