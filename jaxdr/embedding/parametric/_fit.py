"""Parametric maps: a network that is trained on mini-batches of edges, with negative sampling."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.tree_util import Partial

from jaxdr._core import (
    ArrayLike,
    Flag,
    Graph,
    MetricLike,
    PyTree,
    Role,
    Rows,
    Work,
    checks,
    compiled,
    loop,
    ops,
    record,
    static,
)
from jaxdr.embedding._curve import Curve, curve_for
from jaxdr.embedding._fuzzy_set import fuzzy_simplicial_set
from jaxdr.embedding._perceptron import adamw, as_widths, check_room_for, muon
from jaxdr.embedding.parametric._default_network import (
    MOST_COLUMNS,
    Scaling,
    layers_for,
    with_scaling,
)
from jaxdr.embedding.parametric._transform import (
    Parametric,
    all_coordinates,
    coordinates,
    dense_rows,
)
from jaxdr.embedding.parametric._user_network import NetworkLike, as_network, check_output
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._ready import graph_inputs

State: TypeAlias = loop.State[PyTree, loop.Descent]

_N_NEGATIVES = 256
_SOFTNESS = 0.02
"""Added to each s. It is more than UMAP's, since here one near pair would shake the whole map."""
_NEGATIVE_SAMPLE_RATES = {"umap": 15.0, "tsne": 500.0}
"""More than `umap.fit`'s 5, since a smooth function leaves classes mixed at weak repulsion."""
_COLLAPSED = Flag(
    "collapsed",
    "The network maps all rows to one point. Lower the optimizer's learning rate, weaken any "
    "penalty, or scale the rows that a network of your own gets.",
)


@record
class Problem(loop.Problem):
    """The result of `prepare`."""

    name = "the parametric map"

    x: Rows
    """The rows as the trained layers see them."""
    sampler: ops.EdgeSampler
    """UMAP's weights W, and the tables that a batch of edges is drawn from."""
    curve: Curve | None
    """UMAP's kernel. Without one, the loss is InfoNCE."""
    negative_sample_rate: Array
    network: Partial | None
    scaling: Scaling | None
    penalty: Partial | None
    widths: tuple[int, ...] = static()
    """The columns of the user's rows, the default network's hidden layers, and d."""
    batch_size: int = static()
    optimizer: optax.GradientTransformation | None = static()


def repulsion(problem: Problem, s: Array) -> Array:
    """What a negative sample at the squared distance s costs: -ln(1 - q), or for InfoNCE q."""
    return 1 / (1 + s) if problem.curve is None else problem.curve.repulsion(s)


def edge_cost(problem: Problem, s: Array, mean_repulsion: Array) -> Array:
    """An edge's term of the loss, from its squared length and its row's negative samples."""
    negatives = problem.negative_sample_rate * mean_repulsion
    if problem.curve is None:
        return jnp.log1p(negatives * (1 + s))  # -ln(q / (q + negatives))
    return problem.curve.attraction(s) + negatives


@compiled
def loss(problem: Problem, params: PyTree) -> Array:
    """The mean cost of an edge, weighted by W, plus the penalty if there is one."""
    Problem.check(problem)
    y = all_coordinates(problem.network, params, problem.x)
    return _mean_cost(problem, y) + loop.penalty_at(problem.penalty, params, problem.max_iter)


def _mean_cost(problem: Problem, y: Array) -> Array:
    def term(w: Array, own: Array, other: Array) -> Array:
        return w * edge_cost(problem, ops.squared_distance(own[1:], other[1:]), own[0])

    sampler = problem.sampler
    means = sampler.negative_means(partial(repulsion, problem), y)
    return sampler.graph.sum_edges(term, jnp.c_[means, y]).sum() / sampler.degrees.sum()


def sampled_loss(problem: Problem, params: PyTree, key: Array) -> Array:
    """The mean cost, estimated from a batch of edges, whose heads are also the negative samples."""
    size, sampler = problem.batch_size, problem.sampler
    heads, tails, weights = sampler.edges(key, size)
    y = coordinates(problem.network, params, dense_rows(problem.x, jnp.r_[heads, tails]))
    y_heads, y_tails, n_negatives = y[:size], y[size:], min(size, _N_NEGATIVES)

    is_other_edge = ~jnp.eye(size, n_negatives, dtype=bool)
    costs = repulsion(problem, ops.squared_distance(y_tails[:, None], y_heads[:n_negatives]))
    costs = jnp.where(is_other_edge & (tails[:, None] != heads[:n_negatives]), costs, 0)
    means = costs.sum(axis=1) / (n_negatives - (jnp.arange(size) < n_negatives))

    terms = weights * edge_cost(problem, ops.squared_distance(y_heads, y_tails), means)
    return terms.sum() / sampler.degrees.sum()


@compiled(Role.TRAINING)
def step(problem: Problem, state: State) -> State:
    """One step down the gradient of the loss on a batch of edges."""
    Problem.check(problem, state)

    def objective(params: PyTree) -> Array:
        cost = sampled_loss(problem, params, state.key)
        return cost + loop.penalty_at(problem.penalty, params, state.n_iter)

    value, gradient = jax.value_and_grad(objective)(state.params)
    updates, opt_state = _optimizer(problem).update(
        gradient, state.opt_state, state.params, value=value, value_fn=objective
    )
    return loop.next_state(problem, state, optax.apply_updates(state.params, updates), opt_state)


@compiled(Role.MINOR_STAGE)
def init(problem: Problem, *, key: Array | None = None) -> State:
    """The state before the first step, with the network's first parameters."""
    Problem.check(problem)
    first_key, key = jax.random.split(checks.as_key(key, "A parametric map"))
    if problem.network is None:
        params = layers_for(first_key, (problem.x.shape[1], *problem.widths[1:]), problem.x.dtype)
    else:
        network: Any = problem.network.func
        params = network.first_params(
            first_key, dense_rows(problem.x, problem.sampler.shuffled[:64])
        )
    return loop.first_state(problem, params, _optimizer(problem).init(params), key)


@checks.public
def fit(
    x: ArrayLike,
    n_components: int = 2,
    *,
    key: Array | None = None,
    loss: Literal["umap", "tsne"] = "umap",
    network: NetworkLike | None = None,
    hidden: Sequence[int] | None = None,
    n_neighbors: int = 15,
    min_dist: float | Array = 0.1,
    negative_sample_rate: float | Array | None = None,
    metric: MetricLike = "euclidean",
    labels: ArrayLike | None = None,
    recall: float | None = None,
    graph: Neighbors | None = None,
    affinities: ArrayLike | Graph | None = None,
    batch_size: int = 512,
    max_iter: int | None = None,
    optimizer: optax.GradientTransformation | None = None,
    penalty: Callable[..., Array] | None = None,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> Parametric:
    """Train a network f so that y = f(x) is a map of the rows (Sainburg et al. 2021).

    It minimises Σ w_ij c_ij / Σ w_ij, for the weights W of `umap.affinities`. With UMAP's kernel q,
    c_ij = -ln q_ij - m · mean_k ln(1 - q_ik), which gives UMAP's loss. With q = 1 / (1 + s), for a
    squared distance s, c_ij = -ln(q_ij / (q_ij + m · mean_k q_ik)) is InfoNCE, whose maps are like
    t-SNE's (Damrich et al. 2023). With P parameters, a step takes O(batch_size · P) time, whatever
    n is. Memory is O(P + n(k + D)).

    Args:
        x: (n, D) rows, dense or sparse.
        n_components: d.
        key: For the first parameters and the batches.
        loss: `"umap"`, or `"tsne"` for InfoNCE.
        network: `(init, apply)`, or a module with those methods. `init(key, rows)` gives a pytree
            of parameters, and `apply(params, rows)` takes a dense batch (m, D) of unscaled rows to
            (m, d). By default, a multilayer perceptron that scales its own input.
        hidden: The widths of the default network's hidden layers; by default (192, 128, 128, 128).
        n_neighbors: k, without the row itself; of a given graph, at most this many.
        min_dist: From 0 to 1: the least distance between rows that UMAP's loss aims at.
        negative_sample_rate: m, the weight of the repulsion; by default 15, and for InfoNCE 500.
        metric: As in `neighbors.search`.
        labels: (n,) classes, which the map then keeps apart. -1, None and NaN mean unknown.
        recall: Of the neighbour search: by default 1 up to 32,768 rows, and 0.98 past that.
        graph: The `Neighbors` of these rows. They may have been found by other columns than x's.
        affinities: W itself: a symmetric SciPy matrix, or a `toolkit.Graph`.
        batch_size: Edges in one step.
        max_iter: The number of steps; by default from 500 to 3,000, by the number of rows.
        optimizer: An optax optimiser; by default Muon, and for your own network AdamW.
        penalty: A function of `params` that is added to the loss. If it needs a second
            argument, that is the number of the step.
        max_time: Stop after this many seconds of steps.
        callback: Sees the state after each step, and stops the run by returning true.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> import jax
        >>> from jaxdr import parametric
        >>> x = [[0], [1], [2], [50], [51], [52]]
        >>> model = parametric.fit(x, 1, key=jax.random.key(0), n_neighbors=2, hidden=(8,))
        >>> a, b, c = parametric.transform(model, [[0.5], [1.5], [51]])[:, 0]
        >>> bool(abs(a - b) < abs(b - c))
        True
    """
    key = checks.as_key(key, "A parametric map")
    problem = partial(
        prepare,
        x,
        n_components,
        loss=loss,
        network=network,
        hidden=hidden,
        n_neighbors=n_neighbors,
        min_dist=min_dist,
        negative_sample_rate=negative_sample_rate,
        metric=metric,
        labels=labels,
        recall=recall,
        graph=graph,
        affinities=affinities,
        batch_size=batch_size,
        max_iter=max_iter,
        optimizer=optimizer,
        penalty=penalty,
    )
    why = "Its training ends at no optimum. Differentiate parametric.loss or parametric.transform."
    return loop.fit(
        problem,
        init,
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
    x: ArrayLike,
    n_components: int = 2,
    *,
    loss: Literal["umap", "tsne"] = "umap",
    network: NetworkLike | None = None,
    hidden: Sequence[int] | None = None,
    n_neighbors: int = 15,
    min_dist: float | Array = 0.1,
    negative_sample_rate: float | Array | None = None,
    metric: MetricLike = "euclidean",
    labels: ArrayLike | None = None,
    recall: float | None = None,
    graph: Neighbors | None = None,
    affinities: ArrayLike | Graph | None = None,
    batch_size: int = 512,
    max_iter: int | None = None,
    optimizer: optax.GradientTransformation | None = None,
    penalty: Callable[..., Array] | None = None,
) -> Problem:
    """The data and the settings of a fit, as a pytree. The arguments are those of `fit`."""
    if x is None or (isinstance(metric, str) and metric == "precomputed"):
        raise ValueError(
            "A network needs the rows themselves as x. To go by other distances, pass "
            "graph=neighbors.search(distances, 15, metric='precomputed') with the rows."
        )
    if network is not None and hidden is not None:
        raise ValueError("hidden shapes the default network. With network=, leave it out.")
    inputs = loop.inputs(Work.EDGES)
    data = graph_inputs(
        inputs,
        x,
        n_neighbors=n_neighbors,
        at_most=True,
        metric=metric,
        recall=recall,
        graph=replace(graph, _metric=None) if isinstance(graph, Neighbors) else graph,
        affinities=affinities,
    )
    (n, n_columns), d = data.x.shape, checks.as_count(n_components, "n_components")
    usual_rate = _NEGATIVE_SAMPLE_RATES[checks.as_choice(loss, "loss", _NEGATIVE_SAMPLE_RATES)]
    rate = usual_rate if negative_sample_rate is None else negative_sample_rate
    rate = inputs.number(rate, "negative_sample_rate")
    min_dist = inputs.number(min_dist, "min_dist", 0, 1)
    hidden = as_widths((192, 128, 128, 128) if hidden is None else hidden)
    n_steps = checks.as_max_iter(min(max(n // 3, 500), 3000) if max_iter is None else max_iter)
    batch_size = checks.as_count(batch_size, "batch_size", 2)
    optimizer = checks.as_optimizer(optimizer)
    if network is None:
        check_room_for((min(n_columns, MOST_COLUMNS), *hidden, d), data.x.dtype)
    else:
        network = as_network(network)
        check_output(network, n_columns, data.x.dtype, d)

    weights, nodes, _, _ = fuzzy_simplicial_set(inputs, data, labels)
    sampler, rows, scaling = ops.EdgeSampler.of(weights, nodes), inputs.per_row(data.x), None
    if network is None:
        scaling, rows = with_scaling(rows, sampler, inputs.n, data.metric.name == "cosine")
    problem = Problem(
        x=rows,
        sampler=sampler,
        curve=curve_for(min_dist, d, 1.0, _SOFTNESS) if loss == "umap" else None,
        negative_sample_rate=rate,
        network=network,
        scaling=scaling,
        penalty=checks.as_function(penalty, "penalty"),
        widths=(n_columns, *hidden, d),
        batch_size=batch_size,
        optimizer=optimizer,
        max_iter=n_steps,
    )
    return inputs.prepared(problem)


@loop.piece
def finish(problem: Problem, state: State) -> Parametric:
    """The model at this state."""
    Problem.check(problem, state)
    return loop.conclude(problem, _model(problem, state))


def _optimizer(problem: Problem) -> loop.Optimizer:
    usual = (
        muon(0.04, problem.max_iter) if problem.network is None else adamw(0.01, problem.max_iter)
    )
    return loop.Optimizer(problem.optimizer or usual)


@compiled(Role.MINOR_KERNEL)
def _model(problem: Problem, state: State) -> Parametric:
    y = all_coordinates(problem.network, state.params, problem.x)
    value = _mean_cost(problem, y) + loop.penalty_at(
        problem.penalty, state.params, problem.max_iter
    )
    flags = {
        checks.DIVERGED: checks.any_non_finite(state.params, y, value),
        _COLLAPSED: state.converged & (state.n_iter > 0) & (jnp.ptp(y, axis=0).max() < 1e-3),
    }
    results = y, state.params, value, state.n_iter, state.converged, loop.final_status(state, flags)
    return Parametric(*results, problem.network, problem.scaling, problem.widths[0])
