"""k-means' rows: dense under any metric, or sparse under the two that take means."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core import sparse
from jaxdr._core.arguments.inputs import ArrayLike
from jaxdr._core.arguments.metrics import ZERO_ROW, Metric, as_rows
from jaxdr._core.arguments.sparse_input import as_sparse, is_sparse, status_for_squares
from jaxdr._core.values.numerics import lengths, safe_sqrt
from jaxdr._core.values.status import (
    NON_FINITE,
    Status,
    Trouble,
    any_non_finite,
    checked,
    status_of,
)
from jaxdr.clustering.kmeans._costs import directions, uses_means

_FAR_OFF = Trouble(
    "far_from_origin",
    "The sparse rows lie so far from the origin that their distances are inaccurate. Subtract "
    "the offset of any column that is never 0, or pass dense rows.",
)


def as_clustered_rows(
    x: ArrayLike, metric: Metric, name: str = "x", n_columns: int | None = None
) -> tuple[Any, Status]:
    """Checked rows, of length 1 under the cosine, and their status."""
    if not is_sparse(x):
        x, status = as_rows(x, metric, name, n_columns=n_columns)
    elif uses_means(metric):
        x = as_sparse(x, name, n_columns)
        status = checked(_inspect(x, metric))
    else:
        raise ValueError(
            f'Sparse rows take metric="euclidean" or "cosine". For others, pass {name}.todense().'
        )
    return (_directions(x) if metric.name == "cosine" else x), status


@jax.jit
def spread_of(x: Any, metric: Metric) -> Array:
    """The root of the columns' mean variance; 0 for distances, where centres move in jumps."""
    if metric.name == "precomputed":
        return jnp.zeros((), x.dtype)
    if is_sparse(x):
        deviations = safe_sqrt(sparse.column_squares(x, sparse.column_sums(x) / len(x)) / len(x))
    else:
        sample = x[:: max(len(x) // 4096, 1)]
        deviations = (sample - sample.mean(axis=0)).ravel()
    return jax.lax.stop_gradient(lengths(deviations) / len(deviations) ** 0.5)


_directions = jax.jit(directions)


@jax.jit
def _inspect(x: Any, metric: Metric) -> Status:
    if metric.name == "cosine":
        has_zero_row = (sparse.row_sizes(x) == 0).any()
        return status_of({NON_FINITE: any_non_finite(sparse.entries(x)[0]), ZERO_ROW: has_zero_row})
    return status_for_squares(x)


@jax.jit
def status_of_offset(x: Any, metric: Metric, spread: Array) -> Status:
    """Sparse rows cannot be centred, so their squares can drown their differences."""
    if not is_sparse(x) or metric.name == "cosine":
        return status_of({})
    rounding = jnp.finfo(x.dtype).eps * sparse.row_squares(x).mean()
    return status_of({_FAR_OFF: (spread > 0) & (rounding > 1e-4 * x.shape[1] * spread**2)})
