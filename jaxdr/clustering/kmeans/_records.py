"""One restart, and the fitted model."""

from typing import Any

from jax import Array

from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.values.records import record
from jaxdr._core.values.status import Status, Trouble

EMPTY_CLUSTERS = Trouble(
    "empty_clusters",
    "Some clusters are empty, most likely because there are fewer distinct rows than clusters. "
    "Lower n_clusters.",
)


@record(saved_as="kmeans.Run")
class Run:
    """One restart."""

    centers: Array
    labels: Array
    """The assignment that the centres were last fitted to; k before the first step."""
    converged: Array
    memory: Any
    """What the centre update carries from step to step."""


@record(saved_as="kmeans.KMeans")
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

    @property
    def _n_columns(self) -> int:
        return self.centers.shape[1]
