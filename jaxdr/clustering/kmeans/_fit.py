"""k-means' five pieces, `fit`, which is made of them, and the functions for new rows."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments.inputs import ArrayLike, with_shape
from jaxdr._core.arguments.metrics import BAD_METRIC, Metric, MetricLike, as_metric
from jaxdr._core.arguments.settings import as_choice, as_count, as_key, as_max_iter, as_number
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.arguments.weights import as_weights
from jaxdr._core.execution.devices import splitting
from jaxdr._core.execution.memory import check_room
from jaxdr._core.geometry.distances import common_unit, pairwise
from jaxdr._core.method import loop
from jaxdr._core.values.numerics import safe_sqrt
from jaxdr._core.values.status import (
    NOT_CONVERGED,
    OVERFLOW,
    Status,
    Trouble,
    checked,
    failed,
    joined,
    spoil,
    status_of,
)
from jaxdr.clustering.kmeans._centers import following_the_data, sizes_of
from jaxdr.clustering.kmeans._costs import all_costs, assign, own_costs
from jaxdr.clustering.kmeans._inputs import as_clustered_rows, spread_of, status_of_offset
from jaxdr.clustering.kmeans._lloyd import first_run, lloyd_step, scaled_costs
from jaxdr.clustering.kmeans._records import KMeans, Problem, Run, State
from jaxdr.clustering.kmeans._seeding import STARTS, first_centers

EMPTY_CLUSTERS = Trouble(
    "empty_clusters",
    "Some clusters are empty, most likely because there are fewer distinct rows than clusters. "
    "Lower n_clusters.",
)


@splitting
def fit(
    x: ArrayLike,
    n_clusters: int,
    *,
    key: Array | None = None,
    metric: MetricLike = "euclidean",
    init: str | ArrayLike = "k-means++",
    n_init: int | str = "auto",
    max_iter: int = 300,
    tol: float = 1e-4,
    sample_weight: ArrayLike | None = None,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> KMeans:
    """Minimise Σ_x w(x) min_c f(x, c) by Lloyd's steps (Lloyd 1982).

    f is the squared distance for `"euclidean"`, and the distance otherwise. The centre matches
    it: the mean, the normalised mean for `"cosine"`, the median for `"manhattan"`, the medoid for
    `"precomputed"`, and a descent that never raises the loss for the rest. A step takes at most
    O(nkD) time for each restart, and memory is O(nD). `jax.grad` holds the labels fixed.

    Args:
        x: (n, D) rows; they may be sparse for `"euclidean"` and `"cosine"`.
        n_clusters: k, at most n.
        key: Needed unless `init` gives the centres.
        metric: As in `neighbors.search`. A function is called as `f(row, center)`.
        init: `"k-means++"`, `"random"` rows, `"random_partition"`, or (k, D) centres.
        n_init: Restarts, of which the best is kept. `"auto"` is 10 for the two random starts,
            and otherwise 1.
        max_iter: The most steps.
        tol: Stop once the centres' summed squared shift is under this share of the columns' mean
            variance. With 0, run until no label changes.
        sample_weight: (n,) weights, none negative.
        max_time: Stop after this many seconds of steps.
        callback: Sees the state after each step, and stops the run by returning true.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> import jax
        >>> from jaxdr import kmeans
        >>> model = kmeans.fit([[0], [2], [10], [12]], 2, key=jax.random.key(0))
        >>> sorted(model.centers[:, 0].tolist()), float(model.loss)
        ([1.0, 11.0], 4.0)
    """
    problem = prepare(
        x,
        n_clusters,
        metric=metric,
        init=init,
        n_init=n_init,
        max_iter=max_iter,
        tol=tol,
        sample_weight=sample_weight,
    )
    fixed = lax.stop_gradient(problem)  # the derivative is that of the fixed point, in `finish`
    state = _init(fixed, key=key)
    state = loop.run(
        step, fixed, state, name="k-means", max_time=max_time, callback=callback, progress=progress
    )
    return finish(problem, state)


def prepare(
    x: ArrayLike,
    n_clusters: int,
    *,
    metric: MetricLike = "euclidean",
    init: str | ArrayLike = "k-means++",
    n_init: int | str = "auto",
    max_iter: int = 300,
    tol: float = 1e-4,
    sample_weight: ArrayLike | None = None,
) -> Problem:
    """The data and settings of a fit. The arguments are those of `fit`."""
    measure = as_metric(metric)
    x, status = as_clustered_rows(x, measure)
    k = as_count(n_clusters, "n_clusters", 1, len(x), "the number of rows")
    weights, weights_status = as_weights(sample_weight, len(x), x.dtype)
    statuses, start = [status, weights_status], None
    if isinstance(init, str):
        init = as_choice(init, "init", STARTS)
    else:
        start, status = as_clustered_rows(init, measure, "init", x.shape[1])
        start = (start.todense() if is_sparse(start) else start).astype(x.dtype)
        init, statuses = "given", [*statuses, status]
        if len(start) != k:
            raise ValueError(f"init holds {len(start)} centres, but n_clusters is {k}.")
    if isinstance(n_init, str):
        as_choice(n_init, "n_init", ["auto"])
        n_init = 10 if "random" in init else 1
    n_restarts = as_count(n_init, "n_init", 1, None if start is None else 1, "init is given")
    n_bytes = 2 * n_restarts * (k * x.shape[1] + len(x)) * x.dtype.itemsize
    check_room(n_bytes, f"k-means of {k:,} clusters", "Lower n_clusters or n_init")
    n_steps = as_max_iter(max_iter)
    spread = spread_of(x, measure)
    status = joined(*statuses, status_of_offset(x, measure, spread))
    data = x, weights, measure, start, as_number(tol, "tol", x.dtype), spread
    return Problem(n_steps, status, *data, k, init, n_restarts)


def init(problem: Problem, *, key: Array | None = None) -> State:
    """The state before the first step."""
    key = as_key(key, f'init="{problem._init}"') if problem._start is None else None
    return _first_state(problem, key)


_init = init


@jax.jit
def step(problem: Problem, state: State) -> State:
    """One Lloyd step of every restart that has not converged."""
    fixed, runs = lax.stop_gradient((problem, state._runs))
    advance = functools.partial(lloyd_step, fixed)
    runs = advance(runs) if problem._n_init == 1 else lax.map(advance, runs)
    centers, labels = _best(fixed, runs)
    n_iter = state.n_iter + ~state.converged
    return State(following_the_data(problem, centers, labels), n_iter, runs.converged.all(), runs)


@jax.jit
def loss(problem: Problem, params: Array) -> Array:
    """Σ_x w(x) min_c f(x, c) for the (k, D) centres `params`."""
    params = with_shape(params, "params", (problem._n_clusters, problem._rows.shape[1]))
    return _loss(problem, params, assign(problem._metric, problem._rows, params))


def finish(problem: Problem, state: State) -> KMeans:
    """The model at this state."""
    return checked(_finish(problem, state))


def predict(model: KMeans, x: ArrayLike) -> Array:
    """The nearest centre (m,) of each new row (m, D); -1 for all, if traced rows are invalid."""
    x, status = as_clustered_rows(x, model._metric, n_columns=model.centers.shape[1])
    return _predict(model._metric, x, model.centers, joined(model.status, status))


def transform(model: KMeans, x: ArrayLike) -> Array:
    """The distances (m, k), never squared, from new rows (m, D) to the centres."""
    x, status = as_clustered_rows(x, model._metric, n_columns=model.centers.shape[1])
    n_bytes = len(x) * len(model.centers) * x.dtype.itemsize
    check_room(n_bytes, "A distance from each row to each centre", "Use predict, or batches")
    return _distances(model._metric, x, model.centers, status)


@jax.jit
def _first_state(problem: Problem, key: Array | None) -> State:
    fixed = lax.stop_gradient(problem)

    def start(key: Array) -> Run:
        return first_run(fixed, first_centers(fixed, key), jax.random.fold_in(key, 1))

    key = jax.random.key(0) if key is None else key
    runs = (
        start(key)
        if problem._n_init == 1
        else lax.map(start, jax.random.split(key, problem._n_init))
    )
    centers = _best(fixed, runs)[0] if problem._start is None else problem._start
    return State(centers, jnp.zeros((), jnp.int32), jnp.array(False), runs)


def _best(problem: Problem, runs: Run) -> tuple[Array, Array]:
    """The centres and labels of the restart with the lowest loss."""
    if problem._n_init == 1:
        return runs.centers, runs.labels

    def scaled_loss(centers: Array) -> Array:
        return scaled_costs(problem, centers, assign(problem._metric, problem._rows, centers)).sum()

    best = lax.map(scaled_loss, runs.centers).argmin()
    return runs.centers[best], runs.labels[best]


def _loss(problem: Problem, centers: Array, labels: Array) -> Array:
    return (problem._weights * own_costs(problem._metric, problem._rows, centers, labels)).sum()


@jax.jit
def _finish(problem: Problem, state: State) -> KMeans:
    labels = assign(problem._metric, problem._rows, state.params)
    centers = following_the_data(problem, state.params, labels)
    value = _loss(problem, centers, labels)
    flags = {
        BAD_METRIC if problem._metric.name == "function" else OVERFLOW: ~jnp.isfinite(value),
        NOT_CONVERGED: ~state.converged,
        EMPTY_CLUSTERS: (sizes_of(problem, labels) == 0).any(),
    }
    status = status_of(flags, problem.status)
    results = spoil((labels, centers, value), failed(status))
    return KMeans(*results, state.n_iter, state.converged, status, problem._metric)


@jax.jit
def _predict(metric: Metric, x: Any, centers: Array, status: Status) -> Array:
    return spoil(assign(metric, x, centers), failed(status))


@jax.jit
def _distances(metric: Metric, x: Any, centers: Array, status: Status) -> Array:
    if metric.name != "euclidean":
        distances = all_costs(metric, x, centers)
    elif is_sparse(x):
        distances = safe_sqrt(all_costs(metric, x, centers))
    else:
        unit = common_unit(metric, centers) * 2**25
        distances = pairwise(metric, x / unit, centers / unit) * unit
    return spoil(distances, failed(status))
