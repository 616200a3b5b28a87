"""k-means' arguments. Rows are dense under any metric, or sparse under the two that take means."""

from typing import Annotated, Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core import sparse
from jaxdr._core.arguments.given import Check, Given
from jaxdr._core.arguments.metrics import ZERO_ROW, Metric, as_rows
from jaxdr._core.arguments.settings import as_choice, as_count
from jaxdr._core.arguments.sparse_input import as_sparse, is_sparse, status_for_squares
from jaxdr._core.execution.programs import compiled
from jaxdr._core.values.numerics import lengths, safe_sqrt
from jaxdr._core.values.status import (
    NON_FINITE,
    Status,
    Trouble,
    any_non_finite,
    refuse_failure,
    status_of,
)
from jaxdr.clustering.kmeans._costs import directions, uses_means

_FAR_OFF = Trouble(
    "far_from_origin",
    "The sparse rows lie so far from the origin that their distances are inaccurate. Subtract "
    "the offset of any column that is never 0, or pass dense rows.",
)


def _rows(x: Any, name: str, given: Given, n_columns: int | None = None) -> Any:
    """Checked rows, of length 1 under the cosine."""
    metric = given["metric"]
    if fitted := given["model"] or given["state"]:
        metric, n_columns = fitted._metric, fitted._n_columns
    if not is_sparse(x):
        x, status = as_rows(x, metric, name, n_columns=n_columns)
    elif uses_means(metric):
        x = as_sparse(x, name, n_columns)
        status = refuse_failure(_inspect(x, metric))
    else:
        raise ValueError(
            f'Sparse rows take metric="euclidean" or "cosine". For others, pass {name}.todense().'
        )
    return given.noting(_directions(x) if metric.name == "cosine" else x, status)


def _start(init: Any, name: str, given: Given) -> Any:
    if isinstance(init, str):
        return as_choice(init, name, ("k-means++", "random", "random_partition"))
    centers, k = _rows(init, name, given, given.rows.shape[1]), given["n_clusters"]
    if len(centers) != k:
        raise ValueError(f"init holds {len(centers)} centres, but n_clusters is {k}.")
    return (centers.todense() if is_sparse(centers) else centers).astype(given.rows.dtype)


def _restarts(n_init: Any, name: str, given: Given) -> int:
    is_drawn = isinstance(given["init"], str)
    if isinstance(n_init, str):
        as_choice(n_init, name, ["auto"])
        return 10 if is_drawn and "random" in given["init"] else 1
    return as_count(n_init, name, 1, None if is_drawn else 1, "init is given")


Rows = Annotated[Any, Check("dense or sparse rows", _rows)]
Start = Annotated[Any, Check("a start's name, or centres", _start)]
Restarts = Annotated[int | str, Check('"auto" or a whole number', _restarts)]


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


_directions = compiled(directions)


@compiled
def _inspect(x: Any, metric: Metric) -> Status:
    if metric.name == "cosine":
        has_zero_row = (sparse.row_sizes(x) == 0).any()
        return status_of({NON_FINITE: any_non_finite(sparse.entries(x)[0]), ZERO_ROW: has_zero_row})
    return status_for_squares(x)


@compiled
def survey(x: Any, metric: Metric) -> tuple[Array, Status]:
    """The rows' spread, and whether their squares drown it, as those of sparse rows can."""
    spread = spread_of(x, metric)
    if not is_sparse(x) or metric.name == "cosine":
        return spread, status_of({})
    rounding = jnp.finfo(x.dtype).eps * sparse.row_squares(x).mean()
    return spread, status_of({_FAR_OFF: (spread > 0) & (rounding > 1e-4 * x.shape[1] * spread**2)})
