"""k-means: its loss, Lloyd's step, and `fit`."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import can_pad, padded, resized
from jaxdr._core.arguments.inputs import with_shape
from jaxdr._core.arguments.metrics import BAD_METRIC, Metric
from jaxdr._core.arguments.public import public
from jaxdr._core.arguments.settings import as_key, check_class
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.arguments.vocabulary import heaviest_words
from jaxdr._core.execution.memory import check_room
from jaxdr._core.execution.programs import compiled
from jaxdr._core.geometry.distances import common_unit, distance_table
from jaxdr._core.geometry.nearest import where_defined
from jaxdr._core.method import loop
from jaxdr._core.method.iterative import iterative_method
from jaxdr._core.method.new_rows import in_blocks, row_wise
from jaxdr._core.method.states import Problem, State
from jaxdr._core.values.bundles import Bundle
from jaxdr._core.values.numerics import are_real, power_of_two, safe_sqrt
from jaxdr._core.values.status import OVERFLOW, UNDERFLOW, status_of
from jaxdr.clustering.kmeans._bounded import after_shift
from jaxdr.clustering.kmeans._centers import following_the_data, sizes_of
from jaxdr.clustering.kmeans._costs import (
    all_costs,
    as_clustered,
    assign,
    own_costs,
)
from jaxdr.clustering.kmeans._inputs import (
    Restarts,
    Rows,
    Start,
    check_room_for,
    slots_for,
    survey,
)
from jaxdr.clustering.kmeans._lloyd import (
    advanced,
    best_of,
    first_run,
    is_settled,
    moved_centers,
    nearest_labels,
    refill,
)
from jaxdr.clustering.kmeans._records import EMPTY_CLUSTERS, KMeans, Run
from jaxdr.clustering.kmeans._seeding import first_centers


def _loss(problem: Bundle, centers: Array) -> Array:
    """Σ_x w(x) min_c f(x, c)."""
    centers = with_shape(centers, "params", (problem.n_clusters, problem.x.shape[1]))
    return _summed_costs(
        problem, centers, assign(problem.metric, problem.x, centers, problem.k, problem.may_cancel)
    )[0]


def _lloyd_step(problem: Bundle, run: Run) -> Run:
    """Give each row to its nearest centre, then move each centre to the middle of its rows."""
    labels, memory = nearest_labels(problem, run)
    sizes = sizes_of(problem, labels)
    centers, memory = moved_centers(problem, run, labels, sizes, memory)
    centers, is_refilled = refill(
        problem, centers, labels, _is_empty(problem, sizes) & ~run.converged
    )
    centers = jnp.where(run.converged, run.centers, centers)
    shift = centers - run.centers
    converged = (is_settled(problem, run, labels, shift) & ~is_refilled) | jnp.isnan(shift).any()
    return Run(centers, labels, converged, after_shift(memory, shift, sizes))


def _step(problem: Bundle, state: State) -> State:
    """One Lloyd step of every restart. The parameters are the centres of the best."""
    fixed, runs = lax.stop_gradient((problem, state._memory))
    runs = advanced(_lloyd_step, fixed, runs)
    centers = following_the_data(problem, *best_of(fixed, runs))
    return replace(state, params=centers, converged=runs.converged.all(), _memory=runs)


def _many_steps(step: Any, problem: Problem, state: State, until: Any) -> State:
    """Ranking the restarts costs more than a step of them all, so only the last step does it."""

    def unranked(problem: Problem, state: State) -> State:
        return replace(step(problem, state), params=state.params)

    state = loop.steps_until(unranked, problem, state, until)
    return replace(state, params=best_of(problem._given, state._memory)[0])


def _init(problem: Bundle, key: Array | None) -> State:
    fixed, is_given = lax.stop_gradient(problem), not isinstance(problem.init, str)
    key = jax.random.key(0) if is_given else as_key(key, f'init="{problem.init}"')

    def start(key: Array) -> Run:
        return first_run(fixed, first_centers(fixed, key), jax.random.fold_in(key, 1))

    runs = (
        start(key) if problem.n_init == 1 else lax.map(start, jax.random.split(key, problem.n_init))
    )
    return State(problem.init if is_given else best_of(fixed, runs)[0], _memory=runs)


def _prepare(given: Bundle) -> dict[str, Any]:
    x, k = given.x, given.n_clusters
    check_room_for(x, k, given.n_init)
    may_pad = given.may_pad and given.metric.name != "precomputed" and can_pad(given)
    (rows, n), n_slots = padded(x, where=may_pad), slots_for(k, x, given.metric) if may_pad else k
    init = given.init if isinstance(given.init, str) else resized(given.init, n_slots)
    return survey(rows, n, resized(given.sample_weight, len(rows), fill=0), given.metric) | {
        "init": init,
        "n": n,
        "k": np.asarray(k, np.int32) if may_pad else k,
        "n_clusters": n_slots,
        "sizes": {"labels": len(x), "centers": k},
    }


def _result(problem: Bundle, state: State) -> KMeans:
    labels = assign(problem.metric, problem.x, state.params, problem.k, problem.may_cancel)
    centers = following_the_data(problem, state.params, labels)
    value, scaled = _summed_costs(problem, centers, labels)
    flags = {
        BAD_METRIC if problem.metric.name == "function" else OVERFLOW: ~jnp.isfinite(value),
        EMPTY_CLUSTERS: _is_empty(problem, sizes_of(problem, labels)).any(),
        UNDERFLOW: (value == 0) & (scaled > 0),
    }
    results = labels, centers, value, state.n_iter, state.converged
    return KMeans(*results, status_of(flags), problem.metric)


def _is_empty(problem: Bundle, sizes: Array) -> Array:
    return (sizes == 0) & are_real(sizes, problem.k)


def _summed_costs(problem: Bundle, centers: Array, labels: Array) -> tuple[Array, Array]:
    """The loss, and the same in a unit in which it cannot underflow."""
    unit = jnp.minimum(power_of_two(problem.spread), 1) if problem.metric.name == "euclidean" else 1
    costs = own_costs(problem.metric, problem.x, centers, labels, unit)
    scaled = (problem.sample_weight * costs).sum()
    return lax.optimization_barrier(scaled * unit) * unit, scaled


def fit(
    x: Rows,
    n_clusters: takes.UpToRows,
    *,
    key: Array | None = None,
    metric: takes.Metric = "euclidean",
    init: Start = "k-means++",
    n_init: Restarts = "auto",
    max_iter: takes.Steps = 300,
    tol: takes.NotNegative = 1e-4,
    sample_weight: takes.Weights = None,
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
    return KMEANS.fit(**locals())


KMEANS = iterative_method(
    _prepare,
    _init,
    _step,
    _loss,
    finish=_result,
    derivative=lambda problem, state: state.params,  # `_result` gives them the fixed point's
    settings=fit,
    name="k-means",
)
KMEANS = replace(KMEANS, _chunk=_many_steps)
prepare, init, step = KMEANS.prepare, KMEANS.init, KMEANS.step
loss, finish = KMEANS.loss, KMEANS.finish


@row_wise("labels")
@compiled
def predict(model: takes.Model[KMeans], x: Rows) -> Array:
    """The nearest centre (m,) of each new row (m, D); -1 for all, if traced rows are invalid."""
    check_room_for(x, len(model.centers))
    labels = assign(model._metric, as_clustered(model._metric, x), model.centers)
    return where_defined(labels, model._metric, x, model.centers)


@public
def transform(model: takes.Model[KMeans], x: Rows) -> Array:
    """The distances (m, k), never squared, from new rows (m, D) to the centres."""
    n_bytes = len(x) * len(model.centers) * x.dtype.itemsize
    check_room(n_bytes, "A distance from each row to each centre", "Use predict, or batches")
    return in_blocks(functools.partial(_distances, model._metric, model.centers), x, model)


def top_words(model: KMeans, vocabulary: Sequence[str], n_words: int = 10) -> list[list[str]]:
    """The words that weigh most in each centre, heaviest first. `vocabulary` names the columns.

    Examples:
        >>> from jaxdr import kmeans
        >>> model = kmeans.fit([[3, 1, 0], [0, 0, 2]], 2, init=[[1, 0, 0], [0, 0, 1]])
        >>> kmeans.top_words(model, ["sail", "sea", "tax"], 2)
        [['sail', 'sea'], ['tax']]
    """
    check_class(model, "model", KMeans)
    if model._metric.name == "precomputed":
        raise ValueError("Clusters of precomputed distances have no words. Fit the counts.")
    return heaviest_words(model.centers, vocabulary, n_words)


@compiled
def _distances(metric: Metric, centers: Array, x: Any) -> Array:
    x = as_clustered(metric, x)
    if metric.name != "euclidean":
        return all_costs(metric, x, centers)
    if is_sparse(x):
        return safe_sqrt(all_costs(metric, x, centers))
    unit = common_unit(metric, centers, 20)
    return distance_table(metric, x / unit, centers / unit) * unit
