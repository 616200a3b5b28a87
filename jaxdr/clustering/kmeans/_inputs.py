"""k-means' arguments. Rows are dense under any metric, or sparse under the two that take means."""

from typing import Annotated, Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import sparse
from jaxdr._core.arguments.buckets import rows_bucket
from jaxdr._core.arguments.frames import is_frame
from jaxdr._core.arguments.given import Check, Given, rows_check
from jaxdr._core.arguments.metrics import Metric, as_rows
from jaxdr._core.arguments.settings import as_choice, as_count
from jaxdr._core.arguments.sparse_input import is_sparse, status_for_squares
from jaxdr._core.arguments.sparse_metrics import as_any_rows
from jaxdr._core.execution.memory import check_room
from jaxdr._core.execution.programs import compiled
from jaxdr._core.execution.sums import column_deviation, column_mean
from jaxdr._core.method.new_rows import sparse_block
from jaxdr._core.values.numerics import lengths, take, unit_rows
from jaxdr._core.values.status import (
    refuse_failure,
    status_of,
)
from jaxdr._core.values.tracing import bucket, ceil_div
from jaxdr.clustering.kmeans._costs import as_clustered, squares_may_cancel, uses_means


def _rows(x: Any, name: str, given: Given, n_columns: int | None = None) -> Any:
    """The rows of a fit, or more rows for a model or a stream."""
    metric = given["metric"]
    if fitted := given["model"] or given["state"]:
        metric, n_columns = fitted._metric, fitted._n_columns
    takes_sparse = uses_means(metric) and not metric.is_centered
    if is_sparse(x) and not (takes_sparse or is_frame(x) or metric.name == "precomputed"):
        raise ValueError(
            'k-means takes sparse rows under metric="euclidean" or "cosine". For others, pass '
            "dense rows."
        )
    x, status = (as_any_rows if takes_sparse else as_rows)(x, metric, name, n_columns=n_columns)
    if is_sparse(x) and metric.name == "euclidean":
        status = refuse_failure(status_of({}, status, _inspect(sparse_block(x)[0])))
    return given.noting(x, status)


def _start(init: Any, name: str, given: Given) -> Any:
    if isinstance(init, str):
        return as_choice(init, name, ("k-means++", "random", "random_partition"))
    centers, k = _rows(init, name, given, given.rows.shape[1]), given["n_clusters"]
    if len(centers) != k:
        raise ValueError(f"init holds {len(centers)} centres, but n_clusters is {k}.")
    centers = (centers.todense() if is_sparse(centers) else centers).astype(given.rows.dtype)
    return compiled(unit_rows)(centers) if given["metric"].name == "cosine" else centers


def _restarts(n_init: Any, name: str, given: Given) -> int:
    is_drawn = isinstance(given["init"], str)
    if isinstance(n_init, str):
        as_choice(n_init, name, ["auto"])
        return 10 if is_drawn and "random" in given["init"] else 1
    return as_count(n_init, name, 1, None if is_drawn else 1, "init is given")


Rows = Annotated[Any, rows_check("dense or sparse rows", _rows)]
Start = Annotated[Any, rows_check("a start's name, or centres", _start)]
Restarts = Annotated[int | str, Check('"auto" or a whole number', _restarts)]


def slots_for(k: int, x: Any, metric: Metric) -> int:
    """The bucket of k. Spare centres cost little in a matrix product, or among few rows."""
    if not uses_means(metric):
        return k
    return min(bucket(k if len(x) > 2**15 else max(8 * ceil_div(k, 8), 24), 8), rows_bucket(len(x)))


def spread_of(x: Any, n: Any, weights: Array, metric: Metric) -> Array:
    """The root of the columns' mean variance; 0 for distances, where centres move in jumps."""
    if metric.name == "precomputed":
        return jnp.zeros((), x.dtype)
    counted = (weights > 0).astype(x.dtype)
    if is_sparse(x):
        deviations = sparse.column_moments(x, counted)[1]
    else:  # from the same rows, whatever the padding
        rows = jnp.arange(min(len(x), 8192), dtype=jnp.int32) * jnp.maximum(n // 4096, 1)
        rows, counted = jnp.minimum(rows, n - 1), take(counted, rows, "fill", 0)
        sample, counted = take(x, rows), jnp.where(counted.any(), counted, 1)
        deviations = column_deviation(sample, column_mean(sample, counted), counted)
    return lax.stop_gradient(lengths(deviations) / len(deviations) ** 0.5)


_inspect, _spread = compiled(status_for_squares), compiled(spread_of)


def survey(x: Any, n: Any, weights: Array, metric: Metric) -> dict[str, Any]:
    """The rows as they are clustered, their spread, and whether they lie far from 0."""
    x = compiled(as_clustered)(metric, x) if metric.name == "cosine" else x
    found = {"spread": _spread(x, n, weights, metric), "may_cancel": squares_may_cancel(x)}
    return {"x": x, "sample_weight": weights} | found


def check_room_for(x: Any, k: int, n_init: int = 1) -> None:
    """Sparse rows meet all the centres at once."""
    n_costs = k * (len(x) + len(sparse.entries(x)[2])) if is_sparse(x) else 0
    n_bytes = (2 * n_init * (k * x.shape[1] + len(x)) + n_costs) * x.dtype.itemsize
    remedy = "Lower n_clusters or n_init, or go a batch at a time with kmeans.init_stream"
    check_room(n_bytes, f"k-means of {k:,} clusters", remedy)
