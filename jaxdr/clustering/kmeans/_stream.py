"""Mini-batch k-means, for rows that arrive a batch at a time."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jaxdr._core import (
    ArrayLike,
    Count,
    Metric,
    Named,
    Rows,
    Status,
    Work,
    arrays,
    checks,
    compiled,
    loop,
    record,
    status_of,
)
from jaxdr.clustering.kmeans._centers import means, on_metric, refill, sizes_of
from jaxdr.clustering.kmeans._costs import as_clustered, cheapest_centers, own_costs
from jaxdr.clustering.kmeans._fit import State, _init, lloyd, prepare
from jaxdr.clustering.kmeans._inputs import check_room_for, checked_rows, spread_of
from jaxdr.clustering.kmeans._records import EMPTY_CLUSTERS, KMeans, Problem


@record(saved_as="kmeans.Stream")
class Stream(Named):
    """What `update` has learned from the batches so far.

    Attributes:
        params: (k, D) the centres.
        n_iter: The number of batches.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    params: Array
    n_iter: Array
    status: Status
    _sizes: Array
    """Each centre's count of rows; under the cosine, the length of their sum."""
    _loss: Array
    _metric: Metric

    @property
    def _n_columns(self) -> int:
        return self.params.shape[1]


@loop.piece
def init_stream(
    batch: ArrayLike,
    n_clusters: int,
    *,
    key: Array | None = None,
    metric: str = "euclidean",
    init: str | ArrayLike = "k-means++",
    n_init: int | str = "auto",
) -> Stream:
    """Start mini-batch k-means (Sculley 2010) by clustering the first batch in full.

    Every batch, especially the first, should be a representative sample of the data: shuffle sorted
    rows. The state holds O(kD) numbers. `metric` is `"euclidean"` or `"cosine"`. `init` and
    `n_init` are as in `fit`.

    Examples:
        >>> import jax
        >>> from jaxdr import kmeans
        >>> state = kmeans.init_stream([[0], [10]], 2, key=jax.random.key(0))
        >>> state = kmeans.update(state, [[0], [10]])
        >>> sorted(kmeans.finish_stream(state).centers[:, 0].tolist())
        [0.0, 10.0]
    """
    checks.as_choice(metric, "metric", ("euclidean", "cosine"))
    problem = checks.refuse_derivative(
        prepare(batch, n_clusters, metric=metric, init=init, n_init=n_init), "kmeans.init_stream"
    )
    checks.keep_batch()
    state: State = loop.run(loop.Chunks(lloyd), problem, _init(problem, key=key))
    centers = state.params
    nothing = jnp.zeros_like(centers[:, 0]), jnp.zeros((), centers.dtype)
    empty = Stream(centers, jnp.zeros((), jnp.int32), problem.status, *nothing, problem.metric)
    rows = checks.Inputs(work=Work.ROWS).laid_out(problem.x)
    return checks.named(_update(empty, *rows), problem.feature_names)


@checks.public
def update(state: Stream, batch: ArrayLike) -> Stream:
    """The state after one more batch: each centre moves to the running mean of its rows."""
    inputs = checks.Inputs(state, Stream, "state", work=Work.ROWS)
    batch = checked_rows(inputs, batch, state._metric, "batch", state._n_columns)
    checks.keep_batch()
    check_room_for(batch, len(state.params))
    return inputs.result(_update(state, *inputs.laid_out(batch)))


@checks.public
def finish_stream(state: Stream) -> KMeans:
    """The model of all the batches. `labels` is empty: `predict` gives them.

    `loss` adds up each batch's loss at the centres as they were when it arrived.
    """
    return checks.Inputs(state, Stream, "state").fitted(_model(state))


@compiled
def _model(state: Stream) -> KMeans:
    status = status_of({EMPTY_CLUSTERS: (state._sizes == 0).any()})
    results = jnp.zeros(0, jnp.int32), state.params, state._loss, state.n_iter, jnp.array(True)
    return KMeans(*results, status, state._metric)


@compiled
def _update(state: Stream, x: Rows, n: Count) -> Stream:
    centers, metric, n_iter = state.params, state._metric, state.n_iter + 1
    x = as_clustered(metric, x)
    weights = arrays.valid_mask(x, n, centers.dtype)
    spread = spread_of(x, n, weights, metric)
    batch = Problem(x, weights, metric, spread, len(centers), len(centers), max_iter=1)
    labels = cheapest_centers(metric, x, centers)
    arrivals = sizes_of(batch, labels)
    sizes = state._sizes + arrivals
    moved = (
        centers
        + (means(batch, centers, labels) - centers) * arrays.safe_divide(arrivals, sizes)[:, None]
    )
    if metric.name == "cosine":  # a unit centre times its size is then the sum of its rows
        sizes *= jnp.where(moved.any(axis=1), arrays.lengths(moved), 1)
    return replace(
        state,
        params=refill(batch, on_metric(batch, moved, centers), labels, sizes == 0)[0],
        n_iter=n_iter,
        _sizes=sizes,
        _loss=state._loss + arrays.matmul(weights, own_costs(metric, x, centers, labels)),
    )
