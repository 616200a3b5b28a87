"""k-means' arguments. Rows are dense under any metric, or sparse under the two that take means."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import (
    ArrayLike,
    Count,
    Metric,
    Role,
    Rows,
    Status,
    arrays,
    checks,
    compiled,
    is_sparse,
    sparse,
    status_of,
)
from jaxdr.clustering.kmeans._costs import uses_means

_N_SAMPLED, _MANY_CENTERS = 8192, 512


def checked_rows(
    inputs: checks.Inputs,
    x: ArrayLike,
    metric: Metric,
    name: str = "x",
    n_columns: int | None = None,
) -> Any:
    """The rows of a fit, or with `n_columns`, more rows for a model or a stream."""
    return inputs.noted(*rows_and_status(inputs.by_name(x, name), metric, name, n_columns))


def fitted_rows(inputs: checks.Inputs, x: ArrayLike, metric: Metric, is_plain: bool) -> Any:
    """The data set. Euclidean steps read a block at a time, so it may keep a narrow type."""
    if is_plain and metric.name == "euclidean" and (narrow := inputs.narrow_rows(x)) is not None:
        return narrow
    return inputs.as_data(checked_rows(inputs, inputs.kept_data(x, metric), metric))


def rows_and_status(
    x: ArrayLike, metric: Metric, name: str, n_columns: int | None
) -> tuple[Any, Status]:
    """`checked_rows`, for columns that are in order, and the flags that traced rows may set."""
    takes_sparse = uses_means(metric) and not metric.is_centered
    if is_sparse(x) and not (takes_sparse or checks.is_frame(x) or metric.name == "precomputed"):
        raise ValueError(
            'k-means takes sparse rows under metric="euclidean" or "cosine". For others, pass '
            "dense rows."
        )
    x, status = (checks.as_any_rows if takes_sparse else checks.as_rows)(
        x, metric, name, n_columns=n_columns
    )
    if is_sparse(x) and metric.name == "euclidean":
        status = checks.refuse_failure(status_of({}, status, checks.status_for_squares(x)))
    return x, status


def as_initialization(
    inputs: checks.Inputs, init: str | ArrayLike, x: Rows, metric: Metric, k: int
) -> tuple[str, Array | None]:
    """The name of an initialisation, or else `"given"` and the centres."""
    if isinstance(init, str):
        return checks.as_choice(init, "init", ("k-means++", "random", "random_partition")), None
    centers = checked_rows(inputs, init, metric, "init", x.shape[1])
    if len(centers) != k:
        raise ValueError(f"init holds {len(centers)} centres, but n_clusters is {k}.")
    centers = (centers.todense() if is_sparse(centers) else centers).astype(inputs.dtype)
    return "given", compiled(arrays.unit_rows)(centers) if metric.name == "cosine" else centers


def as_n_init(n_init: int | str, init: str) -> int:
    """The checked number of restarts."""
    if isinstance(n_init, str):
        checks.as_choice(n_init, "n_init", ["auto"])
        return 10 if "random" in init else 1
    return checks.as_count(n_init, "n_init", 1, 1 if init == "given" else None, "init is given")


def as_balanced(balanced: bool, sample_weight: ArrayLike | None, x: Rows, k: int) -> bool:
    """The checked `balanced`, for which a few n x k tables must fit in memory."""
    if not isinstance(balanced, bool | np.bool_):
        raise TypeError(f"balanced must be True or False, and not traced, but is {balanced!r}.")
    if balanced and sample_weight is not None:
        raise ValueError(
            "balanced=True counts rows, so it takes no sample_weight. Repeat rows in place of "
            "weights, or leave rows out with where."
        )
    if balanced:
        n_bytes = 3 * len(x) * k * x.dtype.itemsize
        checks.check_room(n_bytes, "Balanced k-means", "Lower n_clusters, or fit fewer rows")
    return bool(balanced)


def are_many_centers(x: Rows, metric: Metric, k: int) -> bool:
    return k >= _MANY_CENTERS and uses_means(metric) and not is_sparse(x)


@compiled(Role.STAGE)
def spread_of(
    x: Any, n: Count, weights: Array, metric: Metric, n_columns: Count | None = None
) -> Array:
    """The root of the columns' mean variance; 0 for distances, where centres move in jumps."""
    if metric.name == "precomputed":
        return jnp.zeros((), x.dtype)
    counted = (weights > 0).astype(weights.dtype)
    width = jnp.asarray(x.shape[1] if n_columns is None else n_columns, weights.dtype)
    if is_sparse(x):
        deviations = lax.stop_gradient(sparse.column_moments(x, counted)[1])
        return arrays.lengths(deviations) / jnp.sqrt(width)
    if len(x) >= _N_SAMPLED:  # the same rows, whatever the padding
        rows = jnp.arange(_N_SAMPLED, dtype=jnp.int32) * jnp.maximum(2 * n // _N_SAMPLED, 1)
        x, counted = arrays.take(x, jnp.minimum(rows, n - 1)), arrays.take(counted, rows, "fill", 0)
        counted = jnp.where(counted.any(), counted, 1)
    x = lax.stop_gradient(arrays.as_floats(x))
    gaps = jnp.where(counted[:, None] > 0, x - x[counted.argmax()], 0)
    unit = arrays.power_of_two(jnp.maximum(gaps.max(), -gaps.min()))
    gaps, count = gaps * (1 / unit), counted.sum()
    variance = (gaps * gaps).sum() / count - jnp.square(gaps.sum(axis=0) / count).sum()
    return unit * arrays.safe_sqrt(variance / width)


def check_room_for(x: Any, k: int, n_init: int = 1) -> None:
    """Sparse rows meet all the centres at once."""
    n_costs = k * (len(x) + len(sparse.entries(x)[2])) if is_sparse(x) else 0
    n_bytes = (2 * n_init * (k * x.shape[1] + len(x)) + n_costs) * max(x.dtype.itemsize, 4)
    remedy = "Lower n_clusters or n_init, or go a batch at a time with kmeans.init_stream"
    checks.check_room(n_bytes, f"k-means of {k:,} clusters", remedy)
