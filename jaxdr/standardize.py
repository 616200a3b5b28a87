"""Put columns on one scale: z = (x - center) / scale."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core import (
    ArrayLike,
    Flag,
    Named,
    Role,
    Rows,
    SparseRows,
    Status,
    Work,
    along,
    arrays,
    checks,
    compiled,
    is_sparse,
    per_column,
    record,
    sparse,
    static,
    status_of,
)

__all__ = ["Standardization", "fit", "transform", "inverse_transform"]

_NOISE = 2.0**-52
_EMPTY_COLUMN = Flag(
    "empty_column", "A column has no values at all, so it is set to 0. Consider dropping it."
)


@record(saved_as="standardize.Standardization")
class Standardization(Named):
    """The result of `fit`.

    Attributes:
        data: (n, D) the standardised rows.
        center: (D,) each column's mean, or its median.
        scale: (D,) each column's standard deviation, or its interquartile range. It is 1 for a
            constant column.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a DataFrame; otherwise None.
    """

    data: Rows = along("rows", "columns")
    center: Array = per_column()
    scale: Array = per_column()
    status: Status
    _fill: Array | None = per_column()
    _deviation: Array | None = per_column(default=None)
    """Unlike `scale`, 0 for a constant column."""
    _is_centered: bool = static(default=True)

    @property
    def _n_columns(self) -> int:
        return len(self.center)


@checks.public
def fit(
    x: ArrayLike,
    *,
    robust: bool = False,
    fill_missing: bool = False,
    keep_missing: bool = False,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Standardization:
    """Centre and scale each column. A constant column becomes 0.

    Sparse rows are only scaled, which keeps them sparse and changes no distance: `center` is 0.
    Takes O(nD) time and memory, and O(nD log n) time for medians.

    Args:
        x: (n, D) rows, dense or sparse.
        robust: Use the median and the interquartile range in place of the mean and the standard
            deviation (divisor n). A column whose interquartile range is 0 is still scaled by its
            standard deviation.
        fill_missing: First replace NaN by the column's median, here and in `transform`.
        keep_missing: Ignore NaN when computing the centres and scales, and keep it in the result.
        sample_weight: (n,) weights of the rows, for the means and standard deviations.
        where: (n,) booleans, which may be traced. The other rows are ignored, and get zeros.

    Examples:
        >>> from jaxdr import standardize
        >>> standardize.fit([[1, 5], [3, 5]]).data.tolist()
        [[-1.0, 0.0], [1.0, 0.0]]
    """
    inputs, robust, fills = (
        checks.Inputs(work=Work.COLUMNS, where=where),
        bool(robust),
        bool(fill_missing),
    )
    keeps = bool(keep_missing) and not fills
    x = inputs.as_data(
        _with_gaps(inputs.kept_data(x), "x", None, fills or keeps, fills or keeps or robust)
    )
    if robust and sample_weight is not None:
        raise ValueError(
            "Medians take no sample_weight. Pass either sample_weight or robust=True, not both."
        )
    weights = inputs.weights(sample_weight)
    checks.check_room(
        8 * x.shape[1] * x.dtype.itemsize, "Scaling", "Drop the columns that are unused"
    )
    x, weights = inputs.laid_out(x)[0], inputs.per_row(weights, fill=0)
    model = _fit_sparse(x, weights) if is_sparse(x) else _fit(x, weights, robust, fills, keeps)
    return inputs.fitted(model)


@checks.layer
def transform(model: Standardization, x: ArrayLike) -> Rows:
    """Standardise new rows (m, D) by the fitted centres and scales."""
    inputs = checks.Inputs(model, Standardization)
    x = _new_rows(inputs, model, x, "x")
    return inputs.by_row(_standardized, model, x, unused=["data"])


@compiled
def _standardized(model: Standardization, x: Rows) -> Rows:
    if is_sparse(x):
        return sparse.scale_columns(x, 1 / model.scale)
    return (_filled(x, model._fill) - model.center) / model.scale


@checks.layer
def inverse_transform(model: Standardization, data: ArrayLike) -> Rows:
    """Take standardised rows (m, D) back to the original units."""
    inputs = checks.Inputs(model, Standardization)
    data = _new_rows(inputs, model, data, "data")
    return inputs.by_row(_restored, model, data, unused=["data"])


@compiled
def _restored(model: Standardization, data: Rows) -> Rows:
    if is_sparse(data):
        return sparse.scale_columns(data, model.scale)
    return data * model.scale + model.center


@compiled(Role.STAGE)
def _fit(x: Array, weights: Array, robust: bool, fills: bool, keeps: bool) -> Standardization:
    def quantiles(x: Array, *levels: float) -> Array:
        known = jnp.where(weights[:, None] > 0, x, jnp.nan)
        return jnp.nanquantile(known, jnp.array(levels, x.dtype), axis=0)

    is_empty = jnp.isnan(x).all(axis=0) if fills else jnp.array(False)
    fill = jnp.where(is_empty, 0, quantiles(x, 0.5)[0]) if fills else None
    fill = jnp.full_like(x[0], jnp.nan) if keeps else fill
    x = _filled(x, fill)
    center, scale = (
        jax.vmap(_known_moments, (1, None))(x, weights) if keeps else _moments(x, weights)
    )
    is_bad, deviation = checks.any_non_finite(center), scale  # as it is if any entry is
    if robust:
        low, center, high = quantiles(x, 0.25, 0.5, 0.75)
        scale = jnp.where(high > low, high - low, scale)
    scale = jnp.where(scale > 0, scale, 1)
    status = status_of({checks.NON_FINITE: is_bad, _EMPTY_COLUMN: is_empty.any()})
    return Standardization((x - center) / scale, center, scale, status, fill, deviation)


@compiled
def _fit_sparse(x: SparseRows, weights: Array) -> Standardization:
    deviation = sparse.column_moments(x, weights)[1]
    scale = jnp.where(deviation > 0, deviation, 1)
    status = status_of({checks.NON_FINITE: checks.any_non_finite(sparse.entries(x)[0])})
    data = sparse.scale_columns(x, 1 / scale)
    return Standardization(
        data, jnp.zeros_like(scale), scale, status, None, deviation, _is_centered=False
    )


def _moments(x: Array, weights: Array) -> tuple[Array, Array]:
    mean = arrays.column_mean(x, weights)
    deviation = arrays.column_deviation(x, mean, weights)
    # 0.1 + 0.2 and 0.3 are one number, though float64 tells them apart.
    return mean, jnp.where(deviation < _NOISE * jnp.abs(mean), 0, deviation)


def _known_moments(column: Array, weights: Array) -> tuple[Array, Array]:
    """A column without any known value gets those of zeros."""
    known = jnp.where(jnp.isnan(column), 0, weights)
    mean, deviation = _moments(
        jnp.nan_to_num(column)[:, None], jnp.where(known.any(), known, weights)
    )
    return mean[0], deviation[0]


def _filled(x: Array, fill: Array | None) -> Array:
    return x if fill is None else jnp.where(jnp.isnan(x), fill, x)


def _with_gaps(x: ArrayLike, name: str, width: int | None, fills: bool, is_centered: bool) -> Rows:
    # A frame can be made dense, as the user asks by centring it.
    if not is_sparse(x) or (
        checks.is_frame(x) and (is_centered or not all(checks.sparse_columns(x)))
    ):
        return checks.as_matrix(x, name, n_columns=width, allow_missing=fills)
    if is_centered:
        raise ValueError(
            f"{name} is sparse, and centring it would fill its zeros. Fit without robust, "
            f"fill_missing and keep_missing to only scale it, or pass {name}.todense()."
        )
    return checks.as_sparse(x, name, width)


def _new_rows(inputs: checks.Inputs, model: Standardization, x: ArrayLike, name: str) -> Rows:
    fills = model._fill is not None
    return _with_gaps(inputs.by_name(x, name), name, model._n_columns, fills, model._is_centered)
