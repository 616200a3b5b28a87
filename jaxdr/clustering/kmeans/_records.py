"""The problem, one restart, the fitted model, and the state of a stream."""

from typing import Any

from jax import Array

from jaxdr._core import (
    Count,
    Flag,
    Metric,
    Named,
    Status,
    along,
    loop,
    ops,
    per_row,
    record,
    static,
)

EMPTY_CLUSTERS = Flag(
    "empty_clusters",
    "Some clusters are empty, most likely because there are fewer distinct rows than clusters. "
    "Lower n_clusters.",
)


@record
class Problem(loop.Problem):
    """The result of `prepare`."""

    name = "k-means"

    x: Any
    """Dense or sparse rows, which under the cosine have length 1."""
    sample_weight: Array
    metric: Metric
    spread: Array
    """The root of the columns' mean variance."""
    n_clusters: Count
    capacity: int = static()
    """The length of the arrays of centres, of which the first `n_clusters` count."""
    sparse: ops.SparseCenters = ops.SparseCenters()
    start: Array | None = None
    init: str = static(default="given")
    n_init: int = static(default=1)
    is_balanced: bool = static(default=False)
    has_many_centers: bool = static(default=False)
    """Whether seeds are drawn in batches, and a step tests only the centres near a row's own."""


@record(saved_as="kmeans.Run")
class Run:
    """One restart."""

    centers: Array
    labels: Array
    """The assignment that the centres were last fitted to; `capacity` before the first step."""
    converged: Array
    key: Array | None
    """For a centre that is found by trials."""
    bounds: ops.Bounds | ops.Vicinities | None
    """On a large table, what lets a step skip most rows, or most centres."""


@record(saved_as="kmeans.KMeans")
class KMeans(Named):
    """The result of `fit`.

    Attributes:
        labels: (n,) each row's nearest centre, or in a balanced fit, the centre it was given.
        centers: (k, D). For precomputed distances, (k, n), with a 1 in the column of each medoid.
        loss: The weighted sum of each row's cost at the centre that its label names.
        n_iter: The steps taken.
        converged: Whether the stopping criterion was met.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    labels: Array = per_row()
    centers: Array = along("components", "columns")
    loss: Array
    n_iter: Array
    converged: Array
    status: Status
    _metric: Metric

    @property
    def _n_columns(self) -> int:
        return self.centers.shape[1]


@record(saved_as="kmeans.Stream")
class Stream(Named):
    """What `update` has learned from the batches so far. `predict` and `transform` accept it.

    Attributes:
        params: (k, D) the centres.
        counts: (k,) the weight of the rows that each centre has been given, less what has decayed.
        n_iter: The number of batches.
        status: What went wrong in any batch, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    params: Array
    counts: Array
    n_iter: Array
    status: Status
    _sizes: Array
    """The weight behind each mean since its restart; under the cosine, the length of the sum."""
    _missed: Array
    """The rows that each centre's share would have given it since it last got one."""
    _loss: Array
    _metric: Metric
    _decay: Array | None = None
    _min_share: Array | None = None
    """None to restart the centres that have never had a row."""

    @property
    def _n_columns(self) -> int:
        return self.params.shape[1]
