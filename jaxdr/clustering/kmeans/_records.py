"""What k-means' functions take and return."""

from typing import Any

from jax import Array

from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import Status


@record
class Problem:
    """The result of `prepare`."""

    max_iter: Array
    status: Status
    _rows: Any
    """Dense or sparse."""
    _weights: Array
    _metric: Metric
    _start: Array | None
    _tol: Array
    _spread: Array
    """The columns' root mean variance, which sets the scale of `tol`."""
    _n_clusters: int = static()
    _init: str = static()
    _n_init: int = static()


@record
class Run:
    """One restart."""

    centers: Array
    labels: Array
    """The assignment that the centres were last fitted to; k before the first step."""
    converged: Array
    memory: Any
    """What the centre update carries from step to step."""


@record
class State:
    """The result of `init` and `step`."""

    params: Array
    """(k, D): the centres of the restart whose loss is lowest so far."""
    n_iter: Array
    converged: Array
    _runs: Run
    """With a leading axis if there are several restarts."""


@record
class KMeans:
    """The result of `fit`."""

    labels: Array
    """(n,): each row's nearest centre."""
    centers: Array
    """(k, D). For precomputed distances, (k, n), with a 1 in the column of each medoid."""
    loss: Array
    """The weighted sum of each row's cost at its nearest centre."""
    n_iter: Array
    converged: Array
    status: Status
    _metric: Metric
