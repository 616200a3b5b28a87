"""t-SNE's five pieces, and `fit`, which is made of them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.arguments.inputs import ArrayLike, as_matrix, with_shape
from jaxdr._core.arguments.metrics import Metric, MetricLike, as_metric, as_rows
from jaxdr._core.arguments.settings import (
    as_choice,
    as_count,
    as_function,
    as_key,
    as_max_iter,
    as_number,
)
from jaxdr._core.execution.devices import splitting
from jaxdr._core.execution.memory import check_room
from jaxdr._core.geometry.distances import as_points
from jaxdr._core.linalg.principal import principal_axes, project
from jaxdr._core.method import loop
from jaxdr._core.method.derivatives import refuse_derivative
from jaxdr._core.method.descent import as_optimizer, descend, first_memory
from jaxdr._core.values.numerics import fixed_noise, safe_divide
from jaxdr._core.values.status import (
    DIVERGED,
    NOT_CONVERGED,
    Trouble,
    any_non_finite,
    checked,
    failed,
    spoil,
    status_of,
)
from jaxdr.embedding.tsne._affinities import joint_probabilities
from jaxdr.embedding.tsne._forces import attraction, normalizer
from jaxdr.embedding.tsne._mesh import COARSEST_SPACING, spacing_of
from jaxdr.embedding.tsne._optimizer import momentum_with_gains
from jaxdr.embedding.tsne._records import TSNE, Problem, State
from jaxdr.neighbors import Neighbors

_START_DEVIATION = 1e-4
_MOST_EXACT_ROWS = 2500

_COARSE_MESH = Trouble(
    "coarse_mesh",
    "The map outgrew the mesh, so the repulsion between near rows is inaccurate. Pass a larger "
    'mesh_size, or method="exact".',
)


@splitting
def fit(
    x: ArrayLike,
    n_components: int = 2,
    *,
    key: Array | None = None,
    perplexity: float = 30.0,
    init: str | ArrayLike = "pca",
    method: str = "auto",
    metric: MetricLike = "euclidean",
    n_neighbors: int | None = None,
    graph: Neighbors | None = None,
    early_exaggeration: float = 12.0,
    max_iter: int = 450,
    mesh_size: int | None = None,
    optimizer: Any = None,
    penalty: Callable[[Array], Array] | None = None,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> TSNE:
    """Minimise KL(P‖Q), with q_ij ∝ 1 / (1 + |y_i - y_j|²) (van der Maaten and Hinton 2008).

    P is `affinities(x, perplexity)`. After the neighbour search, a step takes O(nk) time on the
    mesh and O(n²d) with exact repulsion; memory is O(nk). Reduce wide rows by PCA first.

    Args:
        x: (n, D) rows.
        n_components: d.
        key: Needed for `init="random"` only.
        perplexity: The effective number of neighbours, from 1 to n - 1.
        init: `"pca"`, `"random"`, or an (n, d) start, which is used as it is.
        method: `"exact"`, `"mesh"` (d of 1 or 2), or `"auto"`.
        metric: As in `neighbors.search`.
        n_neighbors: k; by default 3 · perplexity. With it, `perplexity` may be traced.
        graph: A ready result of `neighbors.search(x, k)`.
        early_exaggeration: The factor on P in the first quarter of the steps, 100 at most.
        max_iter: The number of steps.
        mesh_size: Cells along each axis of the mesh; by default chosen from n.
        optimizer: Any optax optimiser; by default momentum with gains.
        penalty: A function of the (n, d) map that is added to the loss.
        max_time: Stop after this many seconds of steps.
        callback: Sees the state after each step, and stops the run by returning true.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import tsne
        >>> y = tsne.fit([[0], [1], [50], [51]], 1, perplexity=1.0).embedding[:, 0]
        >>> bool(abs(y[0] - y[1]) < abs(y[1] - y[2]))
        True
    """
    problem = prepare(
        x,
        n_components,
        perplexity=perplexity,
        init=init,
        method=method,
        metric=metric,
        n_neighbors=n_neighbors,
        graph=graph,
        early_exaggeration=early_exaggeration,
        max_iter=max_iter,
        mesh_size=mesh_size,
        optimizer=optimizer,
        penalty=penalty,
    )
    why = "Its map never settles. Differentiate a scan of tsne.step, from tsne.prepare on."
    problem = refuse_derivative(problem, "tsne.fit", why)
    state = _init(problem, key=key)
    state = loop.run(
        step, problem, state, name="t-SNE", max_time=max_time, callback=callback, progress=progress
    )
    return finish(problem, state)


def prepare(
    x: ArrayLike,
    n_components: int = 2,
    *,
    perplexity: float = 30.0,
    init: str | ArrayLike = "pca",
    method: str = "auto",
    metric: MetricLike = "euclidean",
    n_neighbors: int | None = None,
    graph: Neighbors | None = None,
    early_exaggeration: float = 12.0,
    max_iter: int = 450,
    mesh_size: int | None = None,
    optimizer: Any = None,
    penalty: Callable[[Array], Array] | None = None,
) -> Problem:
    """The affinities and settings of a fit. The arguments are those of `fit`."""
    measure = as_metric(metric)
    x, status = as_rows(x, measure, min_rows=2)
    shape = len(x), as_count(n_components, "n_components")
    check_room(4 * len(x) * shape[1] * x.dtype.itemsize, "This map", "Lower n_components")
    n_steps = as_max_iter(max_iter)
    exaggeration = as_number(early_exaggeration, "early_exaggeration", x.dtype, positive=True)
    settings = shape, _mesh_size(method, mesh_size, *shape), as_optimizer(optimizer)
    start, penalty = _as_start(init, shape, x.dtype), as_function(penalty, "penalty")
    edges, status = joint_probabilities(x, measure, status, perplexity, n_neighbors, graph)
    if isinstance(start, str):
        start = None if start == "random" else _principal_start(x, measure, shape[1])
    early = jax.device_put(np.int32(min(max_iter // 4, 100)))
    rows = x[:0] if measure.name == "precomputed" else x
    return Problem(
        n_steps, status, edges, start, exaggeration, early, penalty, rows, measure, *settings
    )


def init(problem: Problem, *, key: Array | None = None) -> State:
    """The state before the first step."""
    return _first_state(problem, as_key(key, 'init="random"') if problem._start is None else None)


_init = init


@jax.jit
def step(problem: Problem, state: State) -> State:
    """One step of the optimiser down the gradient of the (at first exaggerated) loss."""
    is_early = state.n_iter < problem._exaggeration_iter
    exaggeration = jnp.where(is_early, problem._exaggeration, 1)
    moved = descend(
        _optimizer(problem, exaggeration),
        lambda y: _objective(problem, y, exaggeration),
        state.params,
        state._memory,
    )
    n_iter = state.n_iter + 1
    return State(moved.params, n_iter, n_iter >= problem.max_iter, moved.memory)


@jax.jit
def loss(problem: Problem, params: Array) -> Array:
    """KL(P‖Q) of the (n, d) map `params`, plus the penalty if there is one."""
    params = with_shape(params, "params", problem._shape)
    p = problem._edges.weights
    return (p * jnp.log(jnp.where(p > 0, p, 1))).sum(axis=0).sum() + _objective(problem, params, 1)


def finish(problem: Problem, state: State) -> TSNE:
    """The model at this state."""
    return checked(_finish(problem, state))


def _objective(problem: Problem, y: Array, exaggeration: Any) -> Array:
    value = exaggeration * attraction(y, problem._edges) + jnp.log(
        normalizer(y, problem._mesh_size)
    )
    return value if problem._penalty is None else value + problem._penalty(y)


def _optimizer(problem: Problem, exaggeration: Any) -> Any:
    # The largest rate at which the attraction alone does not overshoot.
    return problem._optimizer or momentum_with_gains(problem._shape[0] / (4 * exaggeration))


def _mesh_size(method: str, size: int | None, n: int, d: int) -> int | None:
    """The cells along one axis, or None for exact repulsion."""
    method = as_choice(method, "method", ("auto", "exact", "mesh"))
    if method == "mesh" and d > 2:
        raise ValueError(f'method="mesh" takes 1 or 2 components, not {d}. Use method="exact".')
    if method == "exact" or d > 2 or (method == "auto" and n <= _MOST_EXACT_ROWS):
        return None
    if size is not None:
        return as_count(size, "mesh_size", 128, 2**13 if d == 2 else 2**22)
    return 2**12 if d == 1 else 384 if n <= 30_000 else 512 if n <= 150_000 else 768


def _as_start(init: Any, shape: tuple[int, int], dtype: Any) -> Any:
    if isinstance(init, str):
        return as_choice(init, "init", ("pca", "random"))
    return with_shape(as_matrix(init, "init"), "init", shape).astype(dtype)


@jax.jit(static_argnames="d")
def _principal_start(x: Array, metric: Metric, d: int) -> Array:
    points = as_points(metric, x)
    axes = principal_axes(points, min(d, *points.shape))
    scores = project(points, axes.mean, axes.components.T) * safe_divide(1, axes.deviations[0])
    scores = jnp.pad(scores, ((0, 0), (0, d - scores.shape[1])))
    # An axis that starts flat would stay flat.
    ripple = fixed_noise(scores.shape, x.dtype)
    return _START_DEVIATION * jnp.where((scores == 0).all(axis=0), 0.01 * ripple, scores)


@jax.jit
def _first_state(problem: Problem, key: Any) -> State:
    y = problem._start
    if y is None:
        y = _START_DEVIATION * jax.random.normal(key, problem._shape, problem._rows.dtype)
    memory = first_memory(_optimizer(problem, 1), y)
    return State(y, jnp.zeros((), jnp.int32), problem.max_iter == 0, memory)


@jax.jit
def _finish(problem: Problem, state: State) -> TSNE:
    y, size = state.params, problem._mesh_size
    value = loss(problem, y)
    flags = {
        DIVERGED: any_non_finite(y, value),
        NOT_CONVERGED: ~state.converged,
        _COARSE_MESH: size is not None and spacing_of(y, size) > COARSEST_SPACING,
    }
    status = status_of(flags, problem.status)
    results = *spoil((y, value), failed(status)), state.n_iter, state.converged
    return TSNE(*results, status, problem._rows, problem._metric, size)
