"""One restart, and the fitted model."""

from typing import Any

from jax import Array

from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.values.names import Named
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
class KMeans(Named):
    """The result of `fit`.

    Attributes:
        labels: (n,) each row's nearest centre.
        centers: (k, D). For precomputed distances, (k, n), with a 1 in the column of each medoid.
        loss: The weighted sum of each row's cost at its nearest centre.
        n_iter: The steps taken.
        converged: Whether the run has settled.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    labels: Array
    centers: Array
    loss: Array
    n_iter: Array
    converged: Array
    status: Status
    _metric: Metric

    @property
    def _n_columns(self) -> int:
        return self.centers.shape[1]
