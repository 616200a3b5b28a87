"""UMAP: its loss, its start, and `fit`."""

from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import can_pad, padded, resized
from jaxdr._core.arguments.inputs import with_shape
from jaxdr._core.arguments.settings import as_key
from jaxdr._core.execution.memory import check_room
from jaxdr._core.execution.programs import compiled
from jaxdr._core.graph.nodes import Nodes
from jaxdr._core.graph.starts import spectral_start
from jaxdr._core.graph.weights import fuzzy_graph
from jaxdr._core.method import loop
from jaxdr._core.method.gradient import gradient_method
from jaxdr._core.method.states import State
from jaxdr._core.values.bundles import Bundle
from jaxdr._core.values.numerics import take
from jaxdr._core.values.status import all_clear
from jaxdr.embedding.umap._affinities import Labels, supervised
from jaxdr.embedding.umap._forces import cross_entropy, sampled_cross_entropy, springs_of
from jaxdr.embedding.umap._records import UMAP, curve_for
from jaxdr.neighbors import _ready as ready
from jaxdr.neighbors._graph import neighbor_graph
from jaxdr.neighbors._search import Recall

_START_RADIUS = 10


def _loss(problem: Bundle, y: Array) -> Array:
    y = with_shape(y, "params", (len(problem.x), problem.n_components))
    return cross_entropy(y, problem.springs, problem.curve)


def _estimate(problem: Bundle, y: Array, state: State) -> Array:
    """What an epoch descends."""
    return sampled_cross_entropy(y, problem.springs, problem.curve, state.n_iter, state.key)


def _optimizer(problem: Bundle, state: State) -> optax.GradientTransformation:
    """Adam with a short memory, at a rate that falls to 0."""
    to_go = (1 - state.n_iter / jnp.maximum(problem.max_iter, 1)).astype(state.params.dtype)
    return optax.adam(to_go**2, b1=0.8, b2=0.95)


def _prepare(given: Bundle) -> dict[str, Any]:
    metric, init, n_rows = given.metric, given.init, len(given.x)
    n_numbers = n_rows * (8 * given.n_components + 128)
    check_room(n_numbers * given.x.dtype.itemsize, "This map", "Lower n_components")
    # The user's own functions are written for the user's own shapes.
    is_plain = not (given.optimizer or given.penalty or given.affinities) and can_pad(given)
    may_pad = given.may_pad and is_plain and metric.name != "precomputed"
    x, n = padded(given.x, where=may_pad, per_octave=16)
    weights, twins, nodes, status = given.affinities, None, Nodes(), all_clear()
    if weights is None:
        found, nodes = neighbor_graph(given.x, metric, given.n_neighbors, given.recall, given.graph)
        indices, distances = resized(found.indices, len(x)), resized(found.distances, len(x))
        status, nodes = found.status, nodes.padded(len(x))
        weights, twins = (
            fuzzy_graph(indices, distances, nodes.among(n)),
            _first_twins(indices, distances),
        )
    n_epochs = 500 if n_rows <= 10_000 else 250
    labels = None if given.labels is None else resized(given.labels, len(x))
    return dict.fromkeys(["graph", "affinities", "labels"]) | {
        "springs": springs_of(supervised(weights, nodes, labels), nodes.among(n)),
        "n": n,
        "nodes": nodes,
        "curve": curve_for(given.min_dist, given.n_components),
        "twins": twins,
        "max_iter": jax.device_put(np.int32(n_epochs))
        if given.max_iter is None
        else given.max_iter,
        "init": init if isinstance(init, str) else resized(init, len(x)),
        "x": x,
        "status": status,
        "sizes": {"embedding": n_rows}
        | ({} if metric.name == "precomputed" else {"_rows": n_rows}),
    }


@compiled
def _first_twins(indices: Array, distances: Array) -> Array:
    rows = jnp.arange(len(indices), dtype=jnp.int32)
    return jnp.where(distances[:, 0] == 0, jnp.minimum(indices[:, 0], rows), rows)


def _init(problem: Bundle, key: Array | None) -> State:
    x, n, d = problem.x, problem.n, problem.n_components
    start_key, key = jax.random.split(as_key(key, "UMAP"))
    if not isinstance(problem.init, str):
        return State(problem.init, _key=key)
    if problem.init == "random":
        y = jax.random.uniform(start_key, (len(x), d), x.dtype, -1, 1)
    else:
        y = spectral_start(problem.springs.graph, x, n, problem.nodes, problem.metric, d)
    return State(_START_RADIUS * y, _key=key)


def _result(problem: Bundle, state: State) -> UMAP:
    y = state.params if problem.twins is None else take(state.params, problem.twins)
    results = (
        problem.nodes.placed(y),
        _loss(problem, state.params),
        state.n_iter,
        state.converged,
        all_clear(),
    )
    rows = ready.kept_rows(problem.x, problem.metric)
    return UMAP(*results, rows, problem.metric, problem.curve, problem.n_neighbors)


def fit(
    x: ready.Rows,
    n_components: takes.Count = 2,
    *,
    key: takes.Key = None,
    n_neighbors: ready.AtMost = 15,
    min_dist: takes.Share = 0.1,
    metric: ready.Measure = "euclidean",
    init: Annotated[Any, takes.start("spectral", "random")] = "spectral",
    labels: Labels = None,
    recall: Recall = None,
    graph: ready.Lists = None,
    affinities: ready.Affinities = None,
    max_iter: takes.Steps | None = None,
    optimizer: takes.Optimizer = None,
    penalty: takes.Function = None,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> UMAP:
    """Minimise -Σ w_ij ln q_ij - Σ 5 (d_i + d_j) / 2n · ln(1 - q_ij) (McInnes et al. 2018).

    W is `affinities(x)`, d holds its row sums, and q = 1 / (1 + a·s^b) for a squared distance s in
    the map. That is the loss which umap-learn's sampling follows (Damrich and Hamprecht 2021). An
    epoch is one step on an estimate of its gradient, in O(nd) time; memory is O(n(k + d)).

    Args:
        x: (n, D) rows, dense or sparse. With `graph` or `affinities`, it may be None.
        n_components: d.
        key: The same key gives the same map.
        n_neighbors: k, without the row itself; of a ready graph, at most this many.
        min_dist: From 0 to 1: how near the map lets rows come. It sets a and b.
        metric: As in `neighbors.search`. In place of the default, a graph's own counts.
        init: `"spectral"`, `"random"`, or an (n, d) start, which is used as it is.
        labels: (n,) classes, which the map then keeps apart. -1, None and NaN mean unknown.
        recall: Of the neighbour search: by default 1 up to 32,768 rows, and 0.98 past that.
        graph: Ready `Neighbors` of these rows.
        affinities: W itself: a symmetric SciPy matrix, or a `toolkit.Graph`.
        max_iter: The number of epochs; by default 500, and past 10,000 rows 250.
        optimizer: Any optax optimiser; by default Adam, at a rate that falls to 0.
        penalty: A function of the (n, d) map that is added to the loss.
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
    return _UMAP.fit(**locals())


_UMAP = gradient_method(
    _prepare,
    _init,
    _loss,
    objective=_estimate,
    optimizer=_optimizer,
    finish=_result,
    derivative="Its epochs are random, and stop short of an optimum. Differentiate umap.loss.",
    settings=fit,
    name="UMAP",
)
prepare, init, step = _UMAP.prepare, _UMAP.init, _UMAP.step
loss, finish = _UMAP.loss, _UMAP.finish
