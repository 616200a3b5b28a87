"""t-SNE: gradient descent on KL(P‖Q), where P comes from the rows and Q from the map."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.tree_util import Partial

from jaxdr._core import (
    ArrayLike,
    Count,
    Flag,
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
    is_sparse,
    loop,
    ops,
    record,
    static,
)
from jaxdr.embedding._alignment import Alignment, aligned
from jaxdr.embedding._like import anchors_of
from jaxdr.embedding.tsne._affinities import entropy, joint_probabilities
from jaxdr.embedding.tsne._kernel import MapKernel, as_map_kernel, underflows
from jaxdr.embedding.tsne._optimizer import momentum_with_gains
from jaxdr.embedding.tsne._records import TSNE
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._ready import graph_inputs, kept_rows

State: TypeAlias = loop.State[Array, loop.Descent]

_GRIP = 0.65
"""With `like`: the share of the way to its anchor that a row is drawn after each step."""

_COARSE_MESH = Flag(
    "coarse_mesh",
    "The map outgrew the mesh, so the repulsion between near rows is inaccurate. Pass a larger "
    'mesh_size, or method="auto".',
)
_COARSE_TREE = Flag(
    "coarse_tree",
    'The tree is too coarse for this map, so its repulsion is inaccurate. Pass method="exact".',
)
_UNDERFLOW = Flag(
    "kernel_underflow",
    "The kernel is 0 for some neighbours, so they no longer attract each other, and the loss is "
    "too low. Give it a heavier tail, or write it as jnp.exp of its logarithm.",
)


@record
class Problem(loop.Problem):
    """The result of `prepare`."""

    name = "t-SNE"

    p: Graph
    """The joint probabilities."""
    nodes: ops.Nodes
    """The rows that take part: not the copies of others, nor those without neighbours."""
    x: Rows = aside()
    metric: Metric = aside()
    kernel: MapKernel
    """Of a squared distance in the map."""
    early_exaggeration: Array
    learning_rate: Array | None
    start: Array | None
    """(n, d): the user's initialisation, or the principal scores."""
    alignment: Alignment | None
    """What keeps the map like an earlier one."""
    penalty: Partial | None
    n_components: int = static()
    init: str = static()
    repulsion: ops.Summations = static()
    """How to sum over all pairs: exactly, on a mesh, or by a tree."""
    optimizer: optax.GradientTransformation | None = static()


@compiled
def loss(problem: Problem, params: Array) -> Array:
    """KL(P‖Q) of the (n, d) map `params`, plus the penalty if there is one."""
    Problem.check(problem)
    y = checks.with_shape(params, "params", (problem.p.n_rows, problem.n_components))
    return cross_entropy(problem, y) - entropy(problem.p) + _penalty(problem, y, problem.max_iter)


def cross_entropy(problem: Problem, y: Array, exaggeration: Array | int = 1) -> Array:
    """-Σ p ln q, for q = kernel / Z. Its first term attracts neighbours, and ln Z repels."""
    kernel = problem.kernel
    attraction = ops.edge_sum(lambda p, s: p * kernel.cost(s), problem.p, y)  # cost is -ln kernel
    z = ops.pair_sum(kernel, y, problem.nodes.valid, problem.repulsion)
    return exaggeration * attraction + jnp.log(z)


@compiled
def step(problem: Problem, state: State) -> State:
    """One gradient step. Early exaggeration multiplies P at first, which forms the clusters."""
    Problem.check(problem, state)
    y, exaggeration = state.params, _exaggeration(problem, state.n_iter)

    def objective(y: Array) -> Array:
        descended = _regularized if state.opt_state.searches else cross_entropy
        return descended(problem, y, exaggeration) + _penalty(problem, y, state.n_iter)

    value, gradient = jax.value_and_grad(objective)(y)
    updates, opt_state = _optimizer(problem, exaggeration).update(
        gradient, state.opt_state, y, value=value, value_fn=objective
    )
    y = optax.apply_updates(y, updates)
    if problem.alignment is not None:
        y = problem.alignment.pulled(y, _GRIP)
    return loop.next_state(problem, state, y, opt_state)


@compiled
def init(problem: Problem, *, key: Array | None = None) -> State:
    """The state before the first step: a tiny map, so that the early steps can rearrange it."""
    Problem.check(problem)
    shape, scale = (problem.p.n_rows, problem.n_components), 1e-4 * problem.kernel.width
    if problem.alignment is not None:
        y = problem.alignment.start(5 * problem.kernel.width, 20 * problem.kernel.width)
    elif problem.start is not None and problem.init == "given":
        limits = 0, 100 * problem.kernel.width
        y = ops.in_map_units(
            problem.start, problem.p, problem.nodes, problem.max_iter, limits, scale
        )
    elif problem.start is not None:
        y = scale * problem.start
    elif problem.init == "random":
        dtype = problem.early_exaggeration.dtype
        y = scale * jax.random.normal(checks.as_key(key, 'init="random"'), shape, dtype)
    else:  # there are no rows to take a PCA of
        y = scale * ops.spectral_init(problem.p, None, problem.nodes, problem.n_components)
    return loop.first_state(problem, y, _optimizer(problem, problem.early_exaggeration).init(y))


@checks.public
def fit(
    x: ArrayLike | None,
    n_components: int = 2,
    *,
    key: Array | None = None,
    perplexity: float | Array = 30.0,
    init: str | ArrayLike = "pca",
    like: TSNE | ArrayLike | None = None,
    method: Literal["auto", "exact", "mesh", "tree"] = "auto",
    metric: MetricLike = "euclidean",
    n_neighbors: int | None = None,
    recall: float | None = None,
    graph: Neighbors | None = None,
    affinities: ArrayLike | Graph | None = None,
    where: ArrayLike | None = None,
    kernel: Callable[[Array], Array] | None = None,
    dof: float | Array = 1.0,
    early_exaggeration: float | Array = 12.0,
    max_iter: int = 450,
    learning_rate: float | Array | None = None,
    mesh_size: int | None = None,
    optimizer: optax.GradientTransformation | None = None,
    penalty: Callable[..., Array] | None = None,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> TSNE:
    """Minimise KL(P‖Q), with q_ij ∝ kernel(|y_i - y_j|²) (van der Maaten and Hinton 2008).

    P is `affinities(x, perplexity)`. After the neighbour search, a step takes about O(nk) time with
    the mesh or the tree, and O(n²d) with exact repulsion; memory is O(nk). Reduce wide rows by PCA
    first.

    Args:
        x: (n, D) rows, dense or sparse. With `graph` or `affinities`, it may be None.
        n_components: d.
        key: Needed for `init="random"` only.
        perplexity: The effective number of neighbours, from 1 to n - 1.
        init: `"pca"`, `"random"`, or (n, d) coordinates. They are used as they are, unless they
            are far larger than a map: those are shrunk. Without rows or dense distances, `"pca"`
            stands for the eigenvectors of the graph's Laplacian.
        like: An earlier model, or (n, d) coordinates of these rows, whose picture the map keeps.
            With a model, the rows may be more, fewer or reordered. It halves `max_iter`.
        method: `"exact"`, `"mesh"` (d of 1 or 2), `"tree"` (d up to 3), or `"auto"`, which
            takes the cheapest that is accurate for the map as it grows.
        metric: As in `neighbors.search`. If left at the default, the metric of `graph` is used.
        n_neighbors: k; by default 3 · perplexity. With it, `perplexity` may be traced.
        recall: The target recall of the neighbour search. By default it is 1 (exact) up to 32,768
            rows, and 0.98 above that.
        graph: Precomputed `Neighbors` of these rows, with at least `perplexity` for each.
        affinities: P itself, which need not be normalised: a symmetric SciPy matrix, or a
            `toolkit.Graph`.
        where: (n,) booleans, which may be traced. The other rows are ignored, and get zeros.
        kernel: A JAX function of a squared distance s in the map, which is positive and falls with
            s; by default 1 / (1 + s). Its derivative comes from autodiff.
        dof: Gives the kernel (1 + s / dof) ** -dof (Kobak et al. 2019). Under 1, its heavier
            tails split clusters more finely.
        early_exaggeration: The factor on P during the first quarter of the steps (at most 100
            steps).
        max_iter: The number of steps.
        learning_rate: The default optimiser's learning rate; by default n / 4, divided by the
            current exaggeration.
        mesh_size: Cells along each axis of the mesh; by default chosen from n and the
            width of the map.
        optimizer: An optax optimiser; by default momentum with gains.
        penalty: A function of the (n, d) map that is added to the loss. If it needs a second
            argument, that is the number of the step.
        max_time: Stop after this many seconds of steps.
        callback: Sees the state after each step, and stops the run by returning true.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import tsne
        >>> y = tsne.fit([[0], [1], [50], [51]], 1, perplexity=1.0).embedding[:, 0]
        >>> bool(abs(y[0] - y[1]) < abs(y[1] - y[2]))
        True
    """
    problem = partial(
        prepare,
        x,
        n_components,
        perplexity=perplexity,
        init=init,
        like=like,
        method=method,
        metric=metric,
        n_neighbors=n_neighbors,
        recall=recall,
        graph=graph,
        affinities=affinities,
        where=where,
        kernel=kernel,
        dof=dof,
        early_exaggeration=early_exaggeration,
        max_iter=max_iter,
        learning_rate=learning_rate,
        mesh_size=mesh_size,
        optimizer=optimizer,
        penalty=penalty,
    )
    why = "Its map never settles. Differentiate a scan of tsne.step, from tsne.prepare on."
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
        adapt=_with_accurate_repulsion,
    )


@loop.piece
def prepare(
    x: ArrayLike | None,
    n_components: int = 2,
    *,
    perplexity: float | Array = 30.0,
    init: str | ArrayLike = "pca",
    like: TSNE | ArrayLike | None = None,
    method: Literal["auto", "exact", "mesh", "tree"] = "auto",
    metric: MetricLike = "euclidean",
    n_neighbors: int | None = None,
    recall: float | None = None,
    graph: Neighbors | None = None,
    affinities: ArrayLike | Graph | None = None,
    where: ArrayLike | None = None,
    kernel: Callable[[Array], Array] | None = None,
    dof: float | Array = 1.0,
    early_exaggeration: float | Array = 12.0,
    max_iter: int = 450,
    learning_rate: float | Array | None = None,
    mesh_size: int | None = None,
    optimizer: optax.GradientTransformation | None = None,
    penalty: Callable[..., Array] | None = None,
) -> Problem:
    """The data and the settings of a fit, as a pytree. The arguments are those of `fit`."""
    inputs = loop.inputs(Work.PAIRS, optimizer, penalty, where=where)
    data = graph_inputs(
        inputs,
        x,
        n_neighbors=n_neighbors,
        metric=metric,
        recall=recall,
        graph=graph,
        affinities=affinities,
    )
    n, d = len(data.x), checks.as_count(n_components, "n_components")
    repulsion = ops.Summations.suited_to(method, n, d, mesh_size)
    init, start = inputs.initialization(init, ("pca", "random"), d)
    map_kernel = as_map_kernel(inputs, kernel, dof)
    exaggeration = inputs.number(early_exaggeration, "early_exaggeration", positive=True)
    n_steps, optimizer = checks.as_max_iter(max_iter), checks.as_optimizer(optimizer)
    checks.check_room(4 * n * d * data.x.dtype.itemsize, "This map", "Lower n_components")
    anchors = anchors_of(inputs, like, TSNE, x, data, d, has_init=init != "pca")

    p, nodes = joint_probabilities(inputs, data, perplexity)
    if (
        anchors is None
        and init == "pca"
        and not (data.metric.name == "precomputed" and is_sparse(data.x))
    ):
        start = ops.pca_init(inputs.per_row(data.x), inputs.n, data.metric, d)
    problem = Problem(
        p=p,
        nodes=nodes,
        x=data.x,
        metric=data.metric,
        kernel=map_kernel,
        early_exaggeration=exaggeration,
        learning_rate=inputs.optional_number(learning_rate, "learning_rate", positive=True),
        start=inputs.per_row(start),
        alignment=None if anchors is None else anchors.alignment(inputs, nodes),
        penalty=checks.as_function(penalty, "penalty"),
        n_components=d,
        init=init,
        repulsion=repulsion,
        optimizer=optimizer,
        max_iter=n_steps if anchors is None else n_steps // 2,
    )
    return inputs.prepared(problem)


@loop.piece
def finish(problem: Problem, state: State) -> TSNE:
    """The model at this state."""
    Problem.check(problem, state)
    embedding, kernel, value, status = _outcome(
        _with_accurate_repulsion(problem, state), state, np.asarray(True)
    )
    model = TSNE(
        embedding=embedding,
        loss=value,
        n_iter=state.n_iter,
        converged=state.converged,
        status=status,
        _rows=kept_rows(problem.x, problem.metric),
        _metric=problem.metric,
        _kernel=kernel,
        _mesh_size=problem.repulsion.methods[0].mesh_size,
    )
    return loop.conclude(problem, model)


_init = init  # inside `fit`, that name is an argument's


def _penalty(problem: Problem, y: Array, n_iter: Count) -> Array | int:
    return loop.penalty_at(problem.penalty, aligned(problem.alignment, y), n_iter)


def _exaggeration(problem: Problem, n_iter: Array) -> Array:
    is_early = n_iter < jnp.minimum(problem.max_iter // 4, 100)
    early = problem.early_exaggeration
    if problem.alignment is not None:
        # The full factor would rearrange the earlier clusters, and shrink few rows to a point.
        n = jnp.asarray(arrays.n_valid(problem.nodes.valid), early.dtype)
        early **= jnp.minimum(n / 600, 0.5)
    return jnp.where(is_early, early, 1)


def _optimizer(problem: Problem, exaggeration: Array) -> loop.Optimizer:
    # The largest rate at which the attraction alone does not overshoot.
    rate = jnp.asarray(arrays.n_valid(problem.nodes.valid)) / (4 * exaggeration)
    rate = rate if problem.learning_rate is None else problem.learning_rate
    return loop.Optimizer(problem.optimizer or momentum_with_gains(rate, problem.kernel.width))


def _regularized(problem: Problem, y: Array, exaggeration: Array | int) -> Array:
    """What a line search descends.

    It would shrink each exaggerated cluster to one point, and later expand the map without end. A
    fixed jitter keeps the rows apart, and a small L2 penalty keeps the map bounded.
    """
    width = problem.kernel.width
    jitter = 1e-2 * width * arrays.fixed_noise(y.shape, y.dtype) * (exaggeration > 1)
    l2 = 1e-5 * jnp.square(y / width).mean() / len(y) ** 0.5
    return cross_entropy(problem, y + jitter, exaggeration) + l2


def _with_accurate_repulsion(problem: Problem, state: State) -> Problem:
    """The problem with a finer mesh or a tree, once the map has outgrown the one in use."""

    def is_too_coarse(repulsion: ops.Summations) -> Array:
        status = _outcome(replace(problem, repulsion=repulsion), state, np.asarray(False))[-1]
        return status.coarse_mesh or status.coarse_tree

    return replace(problem, repulsion=problem.repulsion.first_accurate(is_too_coarse))


@compiled(Role.STAGE)
def _outcome(
    problem: Problem, state: State, is_last: np.ndarray
) -> tuple[Array, MapKernel, Array, Status]:
    """The map, the kernel in its units, its loss if this state `is_last`, and what went wrong."""
    y, kernel, repulsion = state.params, problem.kernel, problem.repulsion
    value, has_underflow = lax.cond(
        is_last,
        lambda: (loss(problem, y).astype(y.dtype), jnp.asarray(underflows(kernel, problem.p, y))),
        lambda: (jnp.zeros((), y.dtype), jnp.array(False)),
    )
    is_coarse = repulsion.is_inaccurate(kernel, y, problem.nodes.valid)
    is_on_mesh = repulsion.in_use[-1].mesh_size is not None
    flags = {
        checks.DIVERGED: checks.any_non_finite(y, value),
        _COARSE_MESH: is_coarse & is_on_mesh,
        _COARSE_TREE: is_coarse & (not is_on_mesh),
        _UNDERFLOW: has_underflow,
    }
    if problem.alignment is not None:
        y, kernel = problem.alignment.aligned(y), kernel.zoomed(problem.alignment.zoom(y))
    return problem.nodes.coordinates(y), kernel, value, loop.final_status(state, flags)
