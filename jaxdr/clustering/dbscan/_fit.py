"""DBSCAN: count each row's neighbours, connect the core rows, and attach the border rows."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import (
    ArrayLike,
    Count,
    Metric,
    MetricLike,
    Named,
    Rows,
    Status,
    Work,
    arrays,
    checks,
    compiled,
    loop,
    ops,
    per_row,
    record,
    status_of,
)
from jaxdr.neighbors._search import find


@record(saved_as="dbscan.DBSCAN")
class DBSCAN(Named):
    """The result of `fit`.

    Attributes:
        labels: (n,) clusters, numbered in the order of their first core rows; -1 for noise.
        is_core: (n,)
        is_border: (n,) in a cluster, but not core.
        n_clusters: The number of clusters found.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    labels: Array = per_row()
    is_core: Array = per_row()
    is_border: Array = per_row()
    n_clusters: Array
    status: Status
    _rows: Rows = per_row()
    """The training rows, for `predict`; no columns of them if the distances were precomputed."""
    _eps: Array
    _metric: Metric

    @property
    def _n_columns(self) -> int:
        return self._rows.shape[1] or len(self._rows)


def count_neighbors(
    distances: Callable[[Array], Array], eps: Array, rows: Array, weights: Array
) -> Array:
    """The weight within `eps` of each of a block's rows. `distances(row)` measures the others.

    The operation that calls this chooses the blocks, and may square both the distances and `eps`.
    """

    def count(row: Array) -> Array:
        return jnp.where(distances(row) <= eps, weights, 0).sum()

    return jax.vmap(count)(rows)


@checks.public
@checks.no_derivative("dbscan.fit")
def fit(
    x: ArrayLike,
    eps: float | Array,
    *,
    min_samples: float | Array = 5,
    metric: MetricLike = "euclidean",
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    progress: bool | None = None,
) -> DBSCAN:
    """Cluster rows by density (Ester, Kriegel, Sander and Xu 1996).

    A row is core if at least `min_samples` rows, itself included, lie within `eps` (<=). Clusters
    are the connected components of core rows. Another row within `eps` of a core row joins the
    nearest one, ties going to the lowest coordinates, so row order never changes the partition.

    Memory is O(nD), however large the neighbourhoods. Time is near O(n log n) in few dimensions,
    and at worst O(n²D); for sparse rows O(n · nonzeros), and for sparse distances near linear.

    Args:
        x: (n, D) rows, dense or sparse, at most 16 million. In a sparse distance matrix, a missing
            entry means that the rows are far apart.
        eps: The radius, in the metric's units. `k_distances` helps to choose it.
        min_samples: The number of rows (or their total weight) within `eps` that makes a row a core
            row.
        metric: As in `neighbors.search`. A function must be symmetric.
        sample_weight: (n,) non-negative weights: a row counts as that many rows. One of weight 0
            is never core, so it changes no other row's label.
        where: (n,) booleans, which may be traced. The other rows are ignored, and get the label -1.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import dbscan
        >>> dbscan.fit([[0], [1], [2], [9]], 1.0, min_samples=3).labels.tolist()
        [0, 0, 0, -1]
    """
    loop.show_progress(progress)
    inputs = checks.Inputs(work=Work.ROWS, where=where)
    x, measure = inputs.rows_and_metric(
        x, metric, max_rows=checks.MOST_NUMBERED, sparse=True, symmetric=True, by_radius=True
    )
    radius = inputs.number(eps, "eps")
    min_samples = inputs.number(min_samples, "min_samples", positive=True)
    weights = inputs.weights(sample_weight)
    x, n = inputs.laid_out(x, measure)
    ops.keep_ties(measure, x, eps)
    loop.stage("DBSCAN")
    return inputs.fitted(_fit(x, n, radius, min_samples, measure, inputs.per_row(weights, fill=0)))


@compiled
def _fit(
    x: Rows, n: Count, eps: Array, min_samples: Array, metric: Metric, weights: Array
) -> DBSCAN:
    pairs, enough = ops.pairs_within(metric, eps, x), checks.with_slack(min_samples)
    counts = pairs.count(count_neighbors, weights, enough)
    is_core = (counts >= enough) & (weights > 0)
    pairs = ops.regrouped(pairs, metric, eps, is_core)
    core_labels = pairs.connect(is_core)
    border_labels = pairs.attach(core_labels, ~is_core & arrays.valid_mask(x, n))
    return DBSCAN(
        labels=jnp.maximum(core_labels, border_labels),
        is_core=is_core,
        is_border=border_labels >= 0,
        n_clusters=core_labels.max() + 1,
        status=status_of({checks.BAD_METRIC: jnp.isnan(counts).any()}),
        _rows=jnp.zeros((len(x), 0), x.dtype) if metric.name == "precomputed" else x,
        _eps=eps,
        _metric=metric,
    )


@checks.layer
def predict(model: DBSCAN, x: ArrayLike) -> Array:
    """The cluster (m,) of each new row's nearest core row within eps, or -1."""
    inputs = checks.Inputs(model, DBSCAN)
    x = inputs.new_rows(x, model._n_columns, model._metric, sparse=True, may_be_far=True)
    return inputs.by_row(_predict, model, x)


@compiled
def _predict(model: DBSCAN, x: Rows) -> Array:
    model, x = lax.stop_gradient((model, x))
    pairs = ops.pairs_within(model._metric, model._eps, model._rows, x)
    core_labels = jnp.where(model.is_core, model.labels, -1)
    return pairs.attach(core_labels, jnp.ones(len(x), bool))


@checks.public
@checks.no_derivative("neighbor_counts")
def neighbor_counts(
    x: ArrayLike,
    eps: float,
    *,
    metric: MetricLike = "euclidean",
    sample_weight: ArrayLike | None = None,
) -> Array:
    """How many rows (n,) lie within `eps` of each row, itself included; or their summed weight.

    Unlike `fit`, it does not stop counting at `min_samples`, so its time grows with the number of
    neighbours.
    """
    inputs = checks.Inputs()
    x, measure = inputs.rows_and_metric(
        x, metric, max_rows=checks.MOST_NUMBERED, sparse=True, by_radius=True
    )
    radius, weights = inputs.number(eps, "eps"), inputs.weights(sample_weight)
    ops.keep_ties(measure, x, eps)
    return inputs.result(_counts(x, radius, measure, weights, sample_weight is None))


@compiled
def _counts(x: Rows, eps: Array, metric: Metric, weights: Array, is_whole: bool) -> Array:
    counts = ops.pairs_within(metric, eps, x).count(count_neighbors, weights, jnp.inf)
    return jnp.nan_to_num(counts, nan=-1).astype(jnp.int32) if is_whole else counts


@checks.public
def k_distances(x: ArrayLike, min_samples: int = 5, *, metric: MetricLike = "euclidean") -> Array:
    """For each row (n,), the smallest `eps` that makes it core. `plot.k_distances` plots them.

    Examples:
        >>> from jaxdr import dbscan
        >>> dbscan.k_distances([[0], [1], [2], [9]], 3).tolist()
        [2.0, 1.0, 2.0, 8.0]
    """
    inputs = checks.Inputs()
    x, measure = inputs.rows_and_metric(x, metric, min_rows=2, sparse=True)
    k = checks.count_up_to_rows(min_samples, "min_samples", x) - 1
    found = checks.checked(find(measure, x, None, max(k, 1)))
    return inputs.result(found.distances[:, -1] * (k > 0))
