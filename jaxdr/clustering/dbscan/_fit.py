"""DBSCAN's public functions."""

from typing import Annotated, Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import padded, resized, trimmed
from jaxdr._core.arguments.inputs import ArrayLike
from jaxdr._core.arguments.metrics import BAD_METRIC, Metric, MetricLike
from jaxdr._core.arguments.public import public
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.arguments.weights import with_slack
from jaxdr._core.execution.derivatives import no_derivative
from jaxdr._core.execution.programs import compiled
from jaxdr._core.method.direct import direct_method
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.values.names import Named
from jaxdr._core.values.numerics import are_real
from jaxdr._core.values.records import record
from jaxdr._core.values.status import Status, checked, status_of
from jaxdr.clustering.dbscan._passes import Tiled
from jaxdr.clustering.dbscan._space import is_blunt, space_of
from jaxdr.clustering.dbscan._sparse import sparse_pairs
from jaxdr.neighbors._search import find


@record(saved_as="dbscan.DBSCAN")
class DBSCAN(Named):
    """The result of `fit`.

    Attributes:
        labels: (n,) clusters, numbered in the order of their first core rows; -1 for noise.
        is_core: (n,)
        is_border: (n,) in a cluster, but not core.
        n_clusters: How many there are.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    labels: Array
    is_core: Array
    is_border: Array
    n_clusters: Array
    status: Status
    _rows: Array
    """The training rows, for `predict`; no columns of them if the distances were precomputed."""
    _eps: Array
    _metric: Metric

    @property
    def _n_columns(self) -> int:
        return self._rows.shape[1] or len(self._rows)


_Rows = Annotated[Any, takes.rows(sparse=True, most=takes.MOST_NUMBERED)]


@direct_method
@no_derivative("dbscan.fit")
def fit(
    x: _Rows,
    eps: takes.NotNegative,
    *,
    min_samples: takes.Positive = 5,
    metric: takes.SymmetricMetric = "euclidean",
    sample_weight: takes.Weights = None,
) -> DBSCAN:
    """Cluster rows by density (Ester, Kriegel, Sander and Xu 1996).

    A row is core if at least `min_samples` rows, itself included, lie within `eps` (<=). Clusters
    are the connected components of core rows. Any other row within `eps` of a core row joins the
    nearest one, ties going to the lowest coordinates, so row order never changes the partition.

    Memory is O(nD), however large the neighbourhoods. Time is near O(n log n) in few dimensions,
    and at worst O(n²D); for sparse rows O(n · nonzeros), and for sparse distances near linear.

    Args:
        x: (n, D) rows, dense or sparse, at most 16 million. Among sparse distances, an absent
            entry means far.
        eps: The radius, in the metric's units. `k_distances` helps to choose it.
        min_samples: The weight that makes a row core.
        metric: As in `neighbors.search`. A function must be symmetric.
        sample_weight: (n,) weights, none negative: a row counts as that many rows.

    Examples:
        >>> from jaxdr import dbscan
        >>> dbscan.fit([[0], [1], [2], [9]], 1.0, min_samples=3).labels.tolist()
        [0, 0, 0, -1]
    """
    rows, n = padded(x, where=metric.name != "precomputed")
    model = _fit(rows, n, eps, min_samples, metric, resized(sample_weight, len(rows), fill=0))
    return trimmed(model, **dict.fromkeys(["labels", "is_core", "is_border", "_rows"], len(x)))


@compiled
def _fit(x: Any, n: Any, eps: Array, min_samples: Array, metric: Metric, weights: Array) -> DBSCAN:
    rows = jnp.zeros((len(x), 0), x.dtype) if metric.name == "precomputed" else x
    pairs = _pairs(metric, eps, x)
    enough = with_slack(min_samples)
    counts = pairs.count_neighbors(weights, enough)
    is_core = (counts >= enough) & are_real(x, n)
    if not is_sparse(x) and is_blunt(rows):  # the next passes can then skip tiles by their kind
        pairs = Tiled(space_of(metric, eps, x, is_apart=is_core), x)
    core_labels = pairs.connect(is_core)
    borders = pairs.attach(core_labels, ~is_core & are_real(x, n))
    results = jnp.maximum(core_labels, borders), is_core, borders >= 0, core_labels.max() + 1
    return DBSCAN(*results, status_of({BAD_METRIC: jnp.isnan(counts).any()}), rows, eps, metric)


def _pairs(metric: Metric, eps: Array, x: Any, queries: Any = None) -> Any:
    """What takes the three passes over the pairs of a query, by default a row, and a row."""
    if is_sparse(x) or is_sparse(queries):
        return sparse_pairs(metric, eps, x, queries)
    return Tiled(space_of(metric, eps, x, queries), x)


@row_wise()
@compiled
def predict(model: takes.Model[DBSCAN], x: takes.FarRows) -> Array:
    """The cluster (m,) of each new row's nearest core row within eps, or -1."""
    model, x = lax.stop_gradient((model, x))
    pairs = _pairs(model._metric, model._eps, model._rows, x)
    core_labels = jnp.where(model.is_core, model.labels, -1)
    return pairs.attach(core_labels, jnp.ones(len(x), bool))


def neighbor_counts(
    x: ArrayLike,
    eps: float,
    *,
    metric: MetricLike = "euclidean",
    sample_weight: ArrayLike | None = None,
) -> Array:
    """How many rows (n,) lie within `eps` of each row, itself included; or their summed weight.

    Unlike `fit`, it counts to the end, so its time grows with the number of neighbours.
    """
    return _counts(x, eps, metric, sample_weight, sample_weight is None)


@public
def k_distances(
    x: takes.SeveralAnyRows, min_samples: takes.UpToRows = 5, *, metric: takes.Metric = "euclidean"
) -> Array:
    """For each row (n,), the least `eps` that makes it core. `plot.k_distances` shows them sorted.

    Examples:
        >>> from jaxdr import dbscan
        >>> dbscan.k_distances([[0], [1], [2], [9]], 3).tolist()
        [2.0, 1.0, 2.0, 8.0]
    """
    found = checked(find(metric, x, None, max(min_samples - 1, 1)))
    return found.distances[:, -1] * (min_samples > 1)


@public
@no_derivative("neighbor_counts")
@compiled
def _counts(
    x: _Rows,
    eps: takes.NotNegative,
    metric: takes.Metric,
    sample_weight: takes.Weights,
    is_whole: bool,
) -> Array:
    counts = _pairs(metric, eps, x).count_neighbors(sample_weight, jnp.inf)
    return jnp.nan_to_num(counts, nan=-1).astype(jnp.int32) if is_whole else counts
