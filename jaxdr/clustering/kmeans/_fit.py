"""k-means: Lloyd's steps, from one or several initialisations."""

from dataclasses import replace
from functools import partial
from typing import TypeAlias, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import (
    ArrayLike,
    Count,
    MetricLike,
    Role,
    Work,
    arrays,
    checks,
    compiled,
    is_sparse,
    loop,
    ops,
)
from jaxdr.clustering.kmeans._balance import labels_at
from jaxdr.clustering.kmeans._centers import (
    are_empty,
    best_centers,
    following_the_data,
    on_metric,
    refill,
    without_empty,
)
from jaxdr.clustering.kmeans._costs import (
    as_clustered,
    scaled_costs,
    summed_costs,
    uses_means,
)
from jaxdr.clustering.kmeans._inputs import (
    are_many_centers,
    as_balanced,
    as_initialization,
    as_n_init,
    check_room_for,
    fitted_rows,
    spread_of,
)
from jaxdr.clustering.kmeans._records import EMPTY_CLUSTERS, KMeans, Problem, Run
from jaxdr.clustering.kmeans._seeding import first_centers

State: TypeAlias = loop.State[Array, Run]
"""Its `params` are the centres of the best restart, and it carries all the restarts."""


@compiled
def loss(problem: Problem, params: Array) -> Array:
    """Σ_x w(x) min_c f(x, c), for the (k, D) centres `params`. Balanced, it uses even labels."""
    Problem.check(problem)
    centers = checks.with_shape(params, "params", (problem.capacity, problem.x.shape[1]))
    return summed_costs(problem, centers, labels_at(problem, centers))[0]


@compiled
def lloyd_step(problem: Problem, run: Run) -> Run:
    """Give each row to its nearest centre, then move each centre to the middle of its rows."""
    key, trial_key = (None, None) if run.key is None else jax.random.split(run.key)
    bounds: ops.Bounds | ops.Vicinities | None
    if run.bounds is None:
        labels = labels_at(problem, run.centers, run.labels)
        centers, bounds = best_centers(problem, run.centers, labels, trial_key), None
    else:  # the same, but it skips the rows that cannot have moved, or distant centres
        rows = problem.x, problem.sample_weight
        labels, means, bounds = run.bounds.lloyd(
            *rows, run.centers, problem.n_clusters, run.labels, run.converged
        )
        centers = on_metric(problem, means, run.centers)
    # An empty cluster starts again at the row that costs most.
    is_empty = are_empty(problem, labels) & ~run.converged
    centers, is_refilled = refill(problem, centers, labels, is_empty)
    centers = jnp.where(run.converged, run.centers, centers)
    converged = (
        _is_settled(problem, run, labels, centers, bounds) & ~is_refilled.any()
    ) | jnp.isnan(centers).any()
    return Run(centers, labels, converged, key, bounds)


def lloyd(problem: Problem, state: State, until: Count) -> State:
    """Steps of every restart, up to number `until`. The best one then gives the `params`."""
    return _with_best_run(problem, loop.steps_until(_step_of_all_runs, problem, state, until))


@compiled
def step(problem: Problem, state: State) -> State:
    """One `lloyd_step` of every restart. A converged state is unchanged, so it suits `lax.scan`."""
    Problem.check(problem, state)
    return loop.unless_converged(
        lambda problem, state: _with_best_run(problem, _step_of_all_runs(problem, state)),
        problem,
        state,
    )


@compiled(Role.STAGE)
def init(problem: Problem, *, key: Array | None = None) -> State:
    """The state before the first step."""
    Problem.check(problem)
    fixed, is_given = lax.stop_gradient(problem), problem.start is not None
    key = jax.random.key(0) if is_given else checks.as_key(key, f'init="{problem.init}"')

    def start(key: Array) -> Run:
        centers, labels = (
            first_centers(fixed, key),
            jnp.full(len(fixed.x), fixed.capacity, jnp.int32),
        )
        if not uses_means(fixed.metric):
            return Run(centers, labels, jnp.array(False), jax.random.fold_in(key, 1), None)
        if fixed.has_many_centers:
            return Run(centers, labels, jnp.array(False), None, ops.Vicinities.of(centers))
        can_skip = not (is_sparse(fixed.x) or fixed.is_balanced)
        bounds = ops.Bounds.if_they_help(fixed.x, centers) if can_skip else None
        return Run(centers, labels, jnp.array(False), None, bounds)

    n_init = problem.n_init
    runs = start(key) if n_init == 1 else lax.map(start, jax.random.split(key, n_init))
    centers = _best_of(fixed, runs)[0] if problem.start is None else problem.start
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
    where: ArrayLike | None = None,
    balanced: bool = False,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> KMeans:
    """Minimise Σ_x w(x) min_c f(x, c) by Lloyd's algorithm (Lloyd 1982).

    f is the squared distance for `"euclidean"`, and the distance otherwise. The centre matches it:
    the mean, the normalised mean for `"cosine"`, the median for `"manhattan"`, the medoid for
    `"precomputed"`, and for other metrics the result of a descent that never increases the loss. A
    step takes at most O(nkD) time for each restart, and memory is O(nD). `jax.grad` holds the
    labels fixed. From 512 clusters on, a row tests only the centres near its own, unless `init`
    gives them. The last assignment tests them all.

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
            variance; from 512 clusters on, also once a step saves under this share of the loss.
            With 0, run until no label changes.
        sample_weight: (n,) non-negative weights.
        where: (n,) booleans, which may be traced. The other rows are ignored, and get the label -1.
        balanced: Keep every cluster within 5% of n / k rows, or at n / k rounded up or down. It
            takes O(nk) memory, and no `sample_weight`. `predict` still gives the nearest centre.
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
    problem = partial(
        prepare,
        x,
        n_clusters,
        metric=metric,
        init=init,
        n_init=n_init,
        max_iter=max_iter,
        tol=tol,
        sample_weight=sample_weight,
        where=where,
        balanced=balanced,
    )
    return loop.fit(
        problem,
        _init,
        loop.Chunks(lloyd),
        finish,
        key=key,
        max_time=max_time,
        callback=callback,
        progress=progress,
        derivative=lambda _, state: state.params,  # `finish` gives the centres theirs
    )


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
    where: ArrayLike | None = None,
    balanced: bool = False,
) -> Problem:
    """The data and the settings of a fit, as a pytree. The arguments are those of `fit`."""
    inputs, measure = loop.inputs(Work.CENTERS, where=where), checks.as_metric(metric)
    checks.refuse_discrete(measure, "k-means")
    x = fitted_rows(inputs, x, measure, is_plain=balanced is False)
    measure, k = inputs.metric(measure, x), inputs.count_up_to_rows(n_clusters, "n_clusters", x)
    init, start = as_initialization(inputs, init, x, measure, k)
    n_init, weights = as_n_init(n_init, init), inputs.weights(sample_weight)
    check_room_for(x, k, n_init)
    is_balanced = as_balanced(balanced, sample_weight, x, k)

    x, n = inputs.laid_out(x, measure, k * n_init)
    x = compiled(as_clustered)(measure, x) if measure.name == "cosine" else x
    weights, (capacity, count) = inputs.per_row(weights, fill=0), inputs.capacity(k)
    problem = Problem(
        x=x,
        sample_weight=weights,
        metric=measure,
        spread=spread_of(x, n, weights, measure, inputs.n_columns),
        n_clusters=count,
        capacity=capacity,
        sparse=ops.SparseCenters.suited_to(x) if is_sparse(x) else ops.SparseCenters(),
        start=inputs.per_component(start),
        init=init,
        n_init=n_init,
        is_balanced=is_balanced,
        has_many_centers=start is None and not is_balanced and are_many_centers(x, measure, k),
        max_iter=checks.as_max_iter(max_iter),
        tol=inputs.number(tol, "tol"),
    )
    return inputs.prepared(problem)


@loop.piece
def finish(problem: Problem, state: State) -> KMeans:
    """The model at this state."""
    Problem.check(problem, state)
    return loop.conclude(problem, _model(problem, state), problem.n_clusters)


_init = init  # inside `fit`, that name is an argument's


def _step_of_all_runs(problem: Problem, state: State) -> State:
    fixed, runs = lax.stop_gradient((problem, state.opt_state))
    if problem.n_init == 1:
        runs = lloyd_step(fixed, runs)
    elif runs.bounds is not None:  # a `cond` would copy them; once converged, they skip every row
        runs = lax.map(partial(lloyd_step, fixed), runs)
    else:
        runs = lax.map(partial(loop.unless_converged, lloyd_step, fixed), runs)
    return loop.next_state(problem, state, state.params, runs, runs.converged.all())


def _with_best_run(problem: Problem, state: State) -> State:
    centers, labels = _best_of(lax.stop_gradient(problem), state.opt_state)
    return replace(state, params=following_the_data(problem, centers, labels))


def _best_of(problem: Problem, runs: Run) -> tuple[Array, Array]:
    """The centres and labels of the restart with the lowest loss."""
    if problem.n_init == 1:
        return runs.centers, runs.labels

    def scaled_loss(centers: Array) -> Array:
        return scaled_costs(problem, centers, labels_at(problem, centers)).sum()

    best = lax.map(scaled_loss, runs.centers).argmin()
    return runs.centers[best], runs.labels[best]


def _is_settled(problem: Problem, run: Run, labels: Array, centers: Array, bounds: object) -> Array:
    """Whether the labels or the centres have stopped changing."""
    shift = arrays.lengths((centers - run.centers).ravel())
    is_still = shift <= jnp.sqrt(cast(Array, problem.tol)) * problem.spread
    if isinstance(bounds, ops.Vicinities):  # among so many centres, some are always moving
        is_still |= bounds.gain <= cast(Array, problem.tol)
    is_same = ((labels == run.labels) | (problem.sample_weight == 0)).all()
    # A descent can go on improving the centres of settled clusters.
    is_descent = problem.metric.name == "function" or problem.metric.is_spherical
    return is_still & is_same if is_descent else is_still | is_same


@compiled(Role.STAGE)
def _model(problem: Problem, state: State) -> KMeans:
    earlier = (
        _best_of(lax.stop_gradient(problem), state.opt_state)[1] if problem.is_balanced else None
    )
    centers, labels = state.params, labels_at(problem, state.params, earlier)
    if problem.has_many_centers:  # once rows see all the centres, one can lose its last row
        centers, labels = without_empty(*lax.stop_gradient((problem, centers, labels)))
    centers = following_the_data(problem, centers, labels)
    value, scaled = summed_costs(problem, centers, labels)
    not_finite = checks.BAD_METRIC if problem.metric.name == "function" else checks.OVERFLOW
    flags = {
        not_finite: ~jnp.isfinite(value),
        EMPTY_CLUSTERS: are_empty(problem, labels).any(),
        checks.UNDERFLOW: (value == 0) & (scaled > 0),
    }
    results = labels, centers, value, state.n_iter, state.converged
    return KMeans(*results, loop.final_status(state, flags), problem.metric)
