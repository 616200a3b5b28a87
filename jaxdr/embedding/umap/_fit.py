"""UMAP: stochastic gradient descent on a cross-entropy, by edge sampling and negative sampling."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.tree_util import Partial

from jaxdr._core import (
    ArrayLike,
    Count,
    Graph,
    Metric,
    MetricLike,
    Role,
    Rows,
    Status,
    Work,
    arrays,
    aside,
    checks,
    compiled,
    loop,
    ops,
    record,
    static,
)
from jaxdr.embedding._alignment import Alignment, aligned
from jaxdr.embedding._curve import Curve, curve_for
from jaxdr.embedding._fuzzy_set import fuzzy_simplicial_set
from jaxdr.embedding._like import anchors_of
from jaxdr.embedding.umap._records import UMAP
from jaxdr.neighbors._leaves import LeafIndex
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._ready import graph_inputs, kept_rows

State: TypeAlias = loop.State[Array, loop.Descent]

_INITIAL_RADIUS = 10
_GRIP = 0.2
"""With `like`: the share of the way to its anchor that a row is drawn after the first epoch."""


@record
class Problem(loop.Problem):
    """The result of `prepare`."""

    name = "UMAP"

    sampler: ops.EdgeSampler
    """The weights W, and the tables that an epoch draws its samples from."""
    nodes: ops.Nodes
    """The rows that take part: not the copies of others, nor those without neighbours."""
    copies: Array | None
    """(n,): for each row, the equal row whose coordinates it gets in the end."""
    x: Rows = aside()
    metric: Metric = aside()
    index: LeafIndex | None = aside()
    curve: Curve
    """q, as a function of a squared distance in the map."""
    negative_sample_rate: Array
    """m, the weight of the repulsion."""
    learning_rate: Array
    start: Array | None
    """(n, d): the user's initialisation, or a first guess at the spectral one."""
    alignment: Alignment | None
    """What keeps the map like an earlier one."""
    penalty: Partial | None
    n_components: int = static()
    n_neighbors: int = aside(is_static=True)
    init: str = static()
    optimizer: optax.GradientTransformation | None = static()


@compiled
def loss(problem: Problem, params: Array) -> Array:
    """-Σ w_ij ln q_ij - Σ m (d_i + d_j) / 2n · ln(1 - q_ij), plus the penalty if there is one."""
    Problem.check(problem)
    y = checks.with_shape(params, "params", (problem.sampler.graph.n_rows, problem.n_components))
    curve, sampler = problem.curve, problem.sampler
    attraction = ops.edge_sum(lambda w, s: w * curve.attraction(s), sampler.graph, y)
    repulsion = problem.negative_sample_rate * sampler.negative_sum(curve.repulsion, y)
    return attraction + repulsion + _penalty(problem, y, problem.max_iter)


def sampled_loss(problem: Problem, y: Array, epoch: Array, key: Array) -> Array:
    """An estimate of `loss`, from a few positive and negative samples for each row."""

    def repulsion(s: Array) -> Array:
        return problem.negative_sample_rate * problem.curve.repulsion(s)

    estimate = problem.sampler.sampled_sum(problem.curve.attraction, repulsion, y, epoch, key)
    return estimate + _penalty(problem, y, epoch)


@compiled
def step(problem: Problem, state: State) -> State:
    """One epoch: a step of all rows down the gradient of the sampled loss."""
    Problem.check(problem, state)
    y = state.params

    def objective(y: Array) -> Array:
        return sampled_loss(problem, y, state.n_iter, state.key)

    value, gradient = jax.value_and_grad(objective)(y)
    updates, opt_state = _optimizer(problem, state.n_iter).update(
        gradient, state.opt_state, y, value=value, value_fn=objective
    )
    y = optax.apply_updates(y, updates)
    if problem.alignment is not None:
        y = problem.alignment.pulled(y, _GRIP * _decay(problem, state.n_iter))
    return loop.next_state(problem, state, y, opt_state)


@compiled(Role.MINOR_KERNEL)
def init(problem: Problem, *, key: Array | None = None) -> State:
    """The state before the first epoch: by default, a Laplacian eigenmap of W."""
    Problem.check(problem)
    graph, d = problem.sampler.graph, problem.n_components
    start_key, key = jax.random.split(checks.as_key(key, "UMAP"))
    if problem.alignment is not None:
        y = problem.alignment.start(4 * problem.curve.width, 20 * problem.curve.width)
    elif problem.init == "spectral":  # wider for a higher rate, whose first steps would mix parts
        radius = _INITIAL_RADIUS * (1 + _haste(problem)) / 2
        y = radius * ops.spectral_init(graph, problem.start, problem.nodes, d)
    elif problem.start is None:
        dtype = problem.sampler.degrees.dtype
        y = _INITIAL_RADIUS * jax.random.uniform(start_key, (graph.n_rows, d), dtype, -1, 1)
    else:
        limits = 0.01 * _INITIAL_RADIUS, 3 * _INITIAL_RADIUS * jnp.maximum(problem.curve.width, 1)
        y = ops.in_map_units(
            problem.start, graph, problem.nodes, problem.max_iter, limits, _INITIAL_RADIUS
        )
    return loop.first_state(problem, y, _optimizer(problem, 0).init(y), key)


@checks.public
def fit(
    x: ArrayLike | None,
    n_components: int = 2,
    *,
    key: Array | None = None,
    n_neighbors: int = 15,
    min_dist: float | Array = 0.1,
    spread: float | Array = 1.0,
    negative_sample_rate: float | Array = 5.0,
    metric: MetricLike = "euclidean",
    init: str | ArrayLike = "spectral",
    like: UMAP | ArrayLike | None = None,
    labels: ArrayLike | None = None,
    recall: float | None = None,
    graph: Neighbors | None = None,
    affinities: ArrayLike | Graph | None = None,
    where: ArrayLike | None = None,
    max_iter: int | None = None,
    learning_rate: float | Array = 1.0,
    optimizer: optax.GradientTransformation | None = None,
    penalty: Callable[..., Array] | None = None,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> UMAP:
    """Minimise -Σ w_ij ln q_ij - Σ m (d_i + d_j) / 2n · ln(1 - q_ij) (McInnes et al. 2018).

    W is `affinities(x)`, d holds its row sums, and q = 1 / (1 + a·s^b) for a squared distance s in
    the map. That is the loss which umap-learn's sampling follows (Damrich and Hamprecht 2021). An
    epoch is one step on an estimate of its gradient, in O(nd) time; memory is O(n(k + d)).

    Args:
        x: (n, D) rows, dense or sparse. With `graph` or `affinities`, it may be None.
        n_components: d.
        key: The same key gives the same map.
        n_neighbors: k, without the row itself; of a ready graph, at most this many.
        min_dist: From 0 to `spread`: how near the map lets rows come.
        spread: The distance over which q falls beyond that. The two set a and b.
        negative_sample_rate: m, the weight of the repulsion. A higher one costs no more time.
        metric: As in `neighbors.search`. In place of the default, a graph's own counts.
        init: `"spectral"`, `"random"`, or (n, d) coordinates. They are used as they are, unless
            they are far smaller or larger than a map: those are scaled to a radius of 10.
        like: An earlier model, or (n, d) coordinates of these rows, whose picture the map keeps.
            With a model, the rows may be more, fewer or reordered. It halves `max_iter`.
        labels: (n,) classes, which the map then keeps apart. -1, None and NaN mean unknown.
        recall: Of the neighbour search: by default 1 up to 32,768 rows, and 0.98 past that.
        graph: Ready `Neighbors` of these rows.
        affinities: W itself: a symmetric SciPy matrix, or a `toolkit.Graph`.
        where: (n,) booleans, which may be traced. The other rows are ignored, and get zeros.
        max_iter: The number of epochs; by default 500, and past 10,000 rows 250.
        learning_rate: A factor on the default optimiser's rate.
        optimizer: An optax optimiser; by default Adam, at a rate that falls to 0.
        penalty: A function of the (n, d) map that is added to the loss. If it needs a second
            argument, that is the number of the step.
        max_time: Stop after this many seconds of steps.
        callback: Sees the state after each step, and stops the run by returning true.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> import jax
        >>> from jaxdr import umap
        >>> x = [[0], [1], [2], [50], [51], [52]]
        >>> y = umap.fit(x, 1, key=jax.random.key(0), n_neighbors=2).embedding[:, 0]
        >>> bool(abs(y[0] - y[2]) < abs(y[2] - y[3]))
        True
    """
    key = checks.as_key(key, "UMAP")
    problem = partial(
        prepare,
        x,
        n_components,
        n_neighbors=n_neighbors,
        min_dist=min_dist,
        spread=spread,
        negative_sample_rate=negative_sample_rate,
        metric=metric,
        init=init,
        like=like,
        labels=labels,
        recall=recall,
        graph=graph,
        affinities=affinities,
        where=where,
        max_iter=max_iter,
        learning_rate=learning_rate,
        optimizer=optimizer,
        penalty=penalty,
    )
    why = "Its epochs are random, and stop short of an optimum. Differentiate umap.loss."
    return loop.fit(
        problem,
        _init,
        step,
        finish,
        key=key,
        max_time=max_time,
        callback=callback,
        progress=progress,
        derivative=why,
    )


@loop.piece
def prepare(
    x: ArrayLike | None,
    n_components: int = 2,
    *,
    n_neighbors: int = 15,
    min_dist: float | Array = 0.1,
    spread: float | Array = 1.0,
    negative_sample_rate: float | Array = 5.0,
    metric: MetricLike = "euclidean",
    init: str | ArrayLike = "spectral",
    like: UMAP | ArrayLike | None = None,
    labels: ArrayLike | None = None,
    recall: float | None = None,
    graph: Neighbors | None = None,
    affinities: ArrayLike | Graph | None = None,
    where: ArrayLike | None = None,
    max_iter: int | None = None,
    learning_rate: float | Array = 1.0,
    optimizer: optax.GradientTransformation | None = None,
    penalty: Callable[..., Array] | None = None,
) -> Problem:
    """The data and the settings of a fit, as a pytree. The arguments are those of `fit`."""
    inputs = loop.inputs(Work.EDGES, optimizer, penalty, where=where)
    data = graph_inputs(
        inputs,
        x,
        n_neighbors=n_neighbors,
        at_most=True,
        metric=metric,
        recall=recall,
        graph=graph,
        affinities=affinities,
    )
    n, d = len(data.x), checks.as_count(n_components, "n_components")
    spread = inputs.number(spread, "spread", positive=True)
    min_dist = inputs.number_up_to(min_dist, "min_dist", spread, "spread")
    init, start = inputs.initialization(init, ("spectral", "random"), d)
    n_epochs = checks.as_max_iter((500 if n <= 10_000 else 250) if max_iter is None else max_iter)
    optimizer = checks.as_optimizer(optimizer)
    checks.check_room(n * (8 * d + 128) * data.x.dtype.itemsize, "This map", "Lower n_components")
    anchors = anchors_of(inputs, like, UMAP, x, data, d, has_init=init != "spectral")

    weights, nodes, copies, index = fuzzy_simplicial_set(inputs, data, labels)
    if anchors is None and init == "spectral":
        start = ops.spectral_guess(inputs.per_row(data.x), nodes.n, data.metric, d)
    problem = Problem(
        sampler=ops.EdgeSampler.of(weights, nodes),
        nodes=nodes,
        copies=copies,
        x=data.x,
        metric=data.metric,
        index=index,
        curve=curve_for(min_dist, d, spread),
        negative_sample_rate=inputs.number(negative_sample_rate, "negative_sample_rate"),
        learning_rate=inputs.number(learning_rate, "learning_rate", positive=True),
        start=inputs.per_row(start),
        alignment=None if anchors is None else anchors.alignment(inputs, nodes),
        penalty=checks.as_function(penalty, "penalty"),
        n_components=d,
        n_neighbors=data.n_neighbors,
        init=init,
        optimizer=optimizer,
        max_iter=n_epochs if anchors is None else n_epochs // 2,
    )
    return inputs.prepared(problem)


@loop.piece
def finish(problem: Problem, state: State) -> UMAP:
    """The model at this state."""
    Problem.check(problem, state)
    embedding, curve, value, status = _outcome(problem, state)
    model = UMAP(
        embedding=embedding,
        loss=value,
        n_iter=state.n_iter,
        converged=state.converged,
        status=status,
        _rows=kept_rows(problem.x, problem.metric),
        _metric=problem.metric,
        _curve=curve,
        _n_neighbors=problem.n_neighbors,
        _index=problem.index,
    )
    return loop.conclude(problem, model)


_init = init  # inside `fit`, that name is an argument's


def _penalty(problem: Problem, y: Array, n_iter: Count) -> Array | int:
    return loop.penalty_at(problem.penalty, aligned(problem.alignment, y), n_iter)


def _haste(problem: Problem) -> Array:
    """From 1 to 3: a large map starts at a higher rate, since its rows have more to pass."""
    return jnp.clip(jnp.sqrt(jnp.asarray(problem.sampler.n, problem.curve.b.dtype)) / 45, 1, 3)


def _decay(problem: Problem, epoch: Count) -> Array:
    """From 1 at the first epoch to 0 after the last."""
    return jnp.asarray(1 - epoch / jnp.maximum(problem.max_iter, 1), problem.curve.b.dtype) ** 3


def _optimizer(problem: Problem, epoch: Count) -> loop.Optimizer:
    """By default Adam, at a rate that falls to 0.

    Its memory is short, so that one near negative sample does not hold a row back for long.
    """
    # On a line, rows can only pass each other by jumping.
    peak = problem.learning_rate * (3 if problem.n_components == 1 else _haste(problem))
    if problem.alignment is not None:  # at the full rate, a few rows would jump across their map
        peak *= jnp.minimum(jnp.sqrt(jnp.asarray(problem.sampler.n, peak.dtype)) / 20, 1)
    rate = peak * _decay(problem, epoch)
    return loop.Optimizer(problem.optimizer or optax.adam(rate, b1=0.6, b2=0.7))


@compiled(Role.MINOR_KERNEL)
def _outcome(problem: Problem, state: State) -> tuple[Array, Curve, Array, Status]:
    """The map in which copies lie together, q in its units, its loss, and what went wrong."""
    y, curve, value = state.params, problem.curve, loss(problem, state.params)
    status = loop.final_status(state, {checks.DIVERGED: checks.any_non_finite(value)})
    if problem.alignment is not None:
        y, curve = problem.alignment.aligned(y), curve.zoomed(problem.alignment.zoom(y))
    y = y if problem.copies is None else arrays.take(y, problem.copies)
    return problem.nodes.coordinates(y), curve, value, status
