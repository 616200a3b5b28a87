"""k-means: Lloyd's steps, from one or several initialisations."""

from dataclasses import replace
from functools import partial
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import ArrayLike, Count, MetricLike, checks, compiled, compiled_lightly, loop, ops
from jaxdr.clustering.kmeans._centers import following_the_data, sizes_of
from jaxdr.clustering.kmeans._costs import assign, own_costs, squares_may_cancel
from jaxdr.clustering.kmeans._inputs import (
    as_initialization,
    as_n_init,
    check_room_for,
    checked_rows,
    padded_rows,
    surveyed,
    with_spare_centers,
)
from jaxdr.clustering.kmeans._lloyd import (
    advanced,
    after_move,
    best_of,
    first_run,
    is_settled,
    moved_centers,
    nearest_labels,
    refill,
)
from jaxdr.clustering.kmeans._records import EMPTY_CLUSTERS, KMeans, Problem, Run
from jaxdr.clustering.kmeans._seeding import first_centers

State: TypeAlias = loop.State[Array, Run]
"""Its `params` are the centres of the best restart, and it carries all the restarts."""


@compiled
def loss(problem: Problem, params: Array) -> Array:
    """Σ_x w(x) min_c f(x, c), for the (k, D) centres `params`."""
    Problem.check(problem)
    centers = checks.with_shape(params, "params", (problem.n_clusters, problem.x.shape[1]))
    labels = assign(problem.metric, problem.x, centers, problem.k, problem.may_cancel)
    return _summed_costs(problem, centers, labels)[0]


@compiled
def lloyd_step(problem: Problem, run: Run) -> Run:
    """Give each row to its nearest centre, then move each centre to the middle of its rows."""
    labels, bounds = nearest_labels(problem, run)  # bounds on distances let most rows be skipped
    sizes = sizes_of(problem, labels)
    centers, bounds = moved_centers(problem, run, labels, sizes, bounds)
    # An empty cluster starts again at the row that costs most.
    is_empty = _is_empty(problem, sizes) & ~run.converged
    centers, is_refilled = refill(problem, centers, labels, is_empty)
    centers = jnp.where(run.converged, run.centers, centers)
    shift = centers - run.centers
    converged = (is_settled(problem, run, labels, shift) & ~is_refilled) | jnp.isnan(shift).any()
    return Run(centers, labels, converged, after_move(bounds, shift, sizes))


@compiled
def step(problem: Problem, state: State) -> State:
    """One `lloyd_step` of every restart. A converged state is unchanged, so it suits `lax.scan`."""
    Problem.check(problem, state)
    return loop.unless_converged(_ranked_step, problem, state)


@compiled_lightly
def init(problem: Problem, *, key: Array | None = None) -> State:
    """The state before the first step."""
    Problem.check(problem)
    fixed, is_given = lax.stop_gradient(problem), problem.start is not None
    key = jax.random.key(0) if is_given else checks.as_key(key, f'init="{problem.init}"')

    def start(key: Array) -> Run:
        return first_run(fixed, first_centers(fixed, key), jax.random.fold_in(key, 1))

    n_init = problem.n_init
    runs = start(key) if n_init == 1 else lax.map(start, jax.random.split(key, n_init))
    centers = best_of(fixed, runs)[0] if problem.start is None else problem.start
    return loop.first_state(problem, centers, runs)


@checks.public
def fit(
    x: ArrayLike,
    n_clusters: int,
    *,
    key: Array | None = None,
    metric: MetricLike = "euclidean",
    init: str | ArrayLike = "k-means++",
    n_init: int | str = "auto",
    max_iter: int = 300,
    tol: float | Array = 1e-4,
    sample_weight: ArrayLike | None = None,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> KMeans:
    """Minimise Σ_x w(x) min_c f(x, c) by Lloyd's algorithm (Lloyd 1982).

    f is the squared distance for `"euclidean"`, and the distance otherwise. The centre matches it:
    the mean, the normalised mean for `"cosine"`, the median for `"manhattan"`, the medoid for
    `"precomputed"`, and for other metrics the result of a descent that never increases the loss. A
    step takes at most O(nkD) time for each restart, and memory is O(nD). `jax.grad` holds the
    labels fixed.

    Args:
        x: (n, D) rows; they may be sparse for `"euclidean"` and `"cosine"`.
        n_clusters: k, at most n.
        key: Needed unless `init` gives the centres.
        metric: As in `neighbors.search`. A function is called as `f(row, center)`.
        init: `"k-means++"`, `"random"` rows, `"random_partition"`, or (k, D) centres.
        n_init: The number of restarts, of which the best is kept. `"auto"` is 10 for the two random
            initialisations, and otherwise 1.
        max_iter: The maximum number of steps.
        tol: Stop once the centres' summed squared shift is under this share of the columns' mean
            variance. With 0, run until no label changes.
        sample_weight: (n,) non-negative weights.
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
    with loop.fitting(max_time, callback, progress) as controls:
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
    fixed = lax.stop_gradient(problem)  # `finish` gives the centres their derivative
    with loop.compiling_ahead(lloyd_steps, fixed, partial(_model, problem)):
        state = _init(fixed, key=key)
    return finish(problem, loop.run_chunks(lloyd_steps, fixed, state, controls))


def lloyd_steps(problem: Problem, state: State, until: Count) -> State:
    """`step` up to number `until`. Ranking the restarts is slow, so it happens only once."""
    state = loop.steps_until(_unranked_step, problem, state, until)
    return replace(state, params=best_of(problem, state.opt_state)[0])


@loop.piece
def prepare(
    x: ArrayLike,
    n_clusters: int,
    *,
    metric: MetricLike = "euclidean",
    init: str | ArrayLike = "k-means++",
    n_init: int | str = "auto",
    max_iter: int = 300,
    tol: float | Array = 1e-4,
    sample_weight: ArrayLike | None = None,
) -> Problem:
    """The data and the settings of a fit, as a pytree. The arguments are those of `fit`."""
    inputs, measure = loop.inputs(), checks.as_metric(metric)
    checks.refuse_discrete(measure, "k-means")
    x = inputs.as_data(checked_rows(inputs, x, measure))
    measure, k = inputs.metric(measure, x), checks.count_up_to_rows(n_clusters, "n_clusters", x)
    init, start = as_initialization(inputs, init, x, measure, k)
    n_init, weights = as_n_init(n_init, init), inputs.weights(sample_weight)
    check_room_for(x, k, n_init)

    x = padded_rows(inputs, x, measure, k * n_init)
    weights = inputs.as_long(weights, fill=0)
    x, spread = surveyed(x, inputs.n, weights, measure, inputs.n_columns)
    count, n_centers, start = with_spare_centers(inputs, x, k, start, measure)
    problem = Problem(
        x=x,
        sample_weight=weights,
        metric=measure,
        spread=spread,
        k=count,
        n_clusters=n_centers,
        may_cancel=squares_may_cancel(x),
        start=start,
        init=init,
        n_init=n_init,
        max_iter=checks.as_max_iter(max_iter),
        tol=inputs.number(tol, "tol"),
    )
    return inputs.prepared(problem)


@loop.piece
def finish(problem: Problem, state: State) -> KMeans:
    """The model at this state."""
    Problem.check(problem, state)
    return loop.conclude(problem, _model(problem, state), centers=problem.k)


_init = init  # inside `fit`, that name is an argument's


def _unranked_step(problem: Problem, state: State) -> State:
    runs = advanced(lloyd_step, *lax.stop_gradient((problem, state.opt_state)))
    return loop.next_state(problem, state, state.params, runs, runs.converged.all())


def _ranked_step(problem: Problem, state: State) -> State:
    state = _unranked_step(problem, state)
    centers, labels = best_of(lax.stop_gradient(problem), state.opt_state)
    return replace(state, params=following_the_data(problem, centers, labels))


@compiled_lightly
def _model(problem: Problem, state: State) -> KMeans:
    labels = assign(problem.metric, problem.x, state.params, problem.k, problem.may_cancel)
    centers = following_the_data(problem, state.params, labels)
    value, scaled = _summed_costs(problem, centers, labels)
    not_finite = checks.BAD_METRIC if problem.metric.name == "function" else checks.OVERFLOW
    flags = {
        not_finite: ~jnp.isfinite(value),
        EMPTY_CLUSTERS: _is_empty(problem, sizes_of(problem, labels)).any(),
        checks.UNDERFLOW: (value == 0) & (scaled > 0),
    }
    results = labels, centers, value, state.n_iter, state.converged
    return KMeans(*results, loop.final_status(state, flags), problem.metric)


def _is_empty(problem: Problem, sizes: Array) -> Array:
    return (sizes == 0) & ops.valid_mask(sizes, problem.k)


def _summed_costs(problem: Problem, centers: Array, labels: Array) -> tuple[Array, Array]:
    """The loss, and the same in a unit in which it cannot underflow."""
    is_squared = problem.metric.name == "euclidean"
    unit = jnp.minimum(ops.power_of_two(problem.spread), 1) if is_squared else 1
    costs = own_costs(problem.metric, problem.x, centers, labels, unit)
    costs = jnp.where(jnp.isinf(costs) & (problem.sample_weight == 0), 0, costs)
    scaled = (problem.sample_weight * costs).sum()
    return ops.times_square(scaled, unit), scaled
