"""t-SNE: its loss, its start, and `fit`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import can_pad, padded, resized, trimmed
from jaxdr._core.arguments.inputs import with_shape
from jaxdr._core.arguments.settings import as_key
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.execution.memory import check_room
from jaxdr._core.graph.nodes import Nodes
from jaxdr._core.graph.starts import principal_start, spectral_start
from jaxdr._core.method import loop
from jaxdr._core.method.gradient import gradient_method
from jaxdr._core.method.states import State
from jaxdr._core.values.bundles import Bundle, rebundled
from jaxdr._core.values.numerics import fixed_noise, n_real
from jaxdr._core.values.status import Status, all_clear, status_of
from jaxdr.embedding.tsne._affinities import (
    Perplexity,
    joint_probabilities,
    neighbors_for,
    normalized,
)
from jaxdr.embedding.tsne._attraction import attraction, entropy, flags_of_kernel
from jaxdr.embedding.tsne._kernel import as_map_kernel
from jaxdr.embedding.tsne._mesh import Components
from jaxdr.embedding.tsne._optimizer import momentum_with_gains
from jaxdr.embedding.tsne._records import TSNE
from jaxdr.embedding.tsne._repulsion import (
    Ladder,
    flags_of_map,
    ladder_for,
    normalizer,
)
from jaxdr.neighbors import _ready as ready
from jaxdr.neighbors._search import Recall


def _kl_divergence(problem: Bundle, y: Array) -> Array:
    """KL(P‖Q) = Σ p ln p - Σ p ln kernel + ln Z, where Z sums the kernel over all pairs."""
    y = with_shape(y, "params", (problem.p.n_rows, problem.n_components))
    return _cross_entropy(problem, y, 1) - entropy(problem.p)


def _cross_entropy(problem: Bundle, y: Array, exaggeration: Any) -> Array:
    z = normalizer(y, problem.nodes.among(problem.n), problem.kernel, _rungs(problem))
    return exaggeration * attraction(y, problem.p, problem.kernel) + jnp.log(z)


def _rungs(problem: Bundle) -> Ladder:
    return problem.ladder if problem.rung is None else (problem.ladder[problem.rung],)


def _climbed(problem: Bundle, status_with: Callable[[Bundle], Status]) -> Bundle:
    """An eager fit stands on one rung at a time, so that it compiles only those that it reaches."""
    for rung in range(problem.rung or 0, len(problem.ladder)):
        problem = rebundled(problem, rung=rung)
        if rung == len(problem.ladder) - 1:
            break
        if not ((status := status_with(problem)).coarse_mesh or status.coarse_tree):
            break
    return problem


def _exaggerated(problem: Bundle, y: Array, state: State) -> Array:
    """What a step descends. At first P counts many times over, which gathers the clusters."""
    exaggeration = _exaggeration(problem, state)
    if not state._memory.searches:
        return _cross_entropy(problem, y, exaggeration)
    # A line search goes all the way: at first to clusters of one point each, which never part
    # again, and then to infinity. A ripple keeps the rows apart, and a faint spring holds them.
    width = problem.kernel.width
    ripple = 1e-2 * width * fixed_noise(y.shape, y.dtype) * (exaggeration > 1)
    spring = 1e-5 * jnp.square(y / width).mean() / len(y) ** 0.5
    return _cross_entropy(problem, y + ripple, exaggeration) + spring


def _exaggeration(problem: Bundle, state: State) -> Array:
    is_early = state.n_iter < jnp.minimum(problem.max_iter // 4, 100)
    return jnp.where(is_early, problem.early_exaggeration, 1)


def _optimizer(problem: Bundle, state: State) -> optax.GradientTransformation:
    # The largest rate at which the attraction alone does not overshoot.
    rate = n_real(problem.nodes.among(problem.n)) / (4 * _exaggeration(problem, state))
    return momentum_with_gains(rate, problem.kernel.width)


def _prepare(given: Bundle) -> dict[str, Any]:
    metric, d, init, n_rows = given.metric, given.n_components, given.init, len(given.x)
    check_room(4 * n_rows * d * given.x.dtype.itemsize, "This map", "Lower n_components")
    kernel, kernel_status = as_map_kernel(given.kernel, given.dof)
    # The user's own functions are written for the user's own shapes.
    is_plain = kernel.is_default and not (given.optimizer or given.penalty) and can_pad(given)
    may_pad = given.may_pad and is_plain and metric.name != "precomputed" and not given.affinities
    x, n = padded(given.x, where=may_pad, per_octave=16)
    if given.affinities:
        p, nodes, status = normalized(given.affinities, x.dtype), Nodes(), all_clear()
    else:
        search = metric, given.perplexity, given.n_neighbors, given.recall
        found, nodes = neighbors_for(given.x, *search, given.graph)
        found, nodes = trimmed(found, indices=len(x), distances=len(x)), nodes.padded(len(x))
        p = joint_probabilities(found.indices, found.distances, nodes.among(n), given.perplexity)
        status = found.status
    return {
        "p": p,
        "n": n,
        "nodes": nodes,
        "kernel": kernel,
        "ladder": ladder_for(given.method, given.mesh_size, n_rows, d, kernel),
        "rung": None,
        "init": init if isinstance(init, str) else resized(init, len(x)),
        "x": x,
        "graph": None,
        "affinities": None,
        "status": status_of({}, kernel_status, status),
        "sizes": {"embedding": n_rows}
        | ({} if metric.name == "precomputed" else {"_rows": n_rows}),
    }


def _init(problem: Bundle, key: Array | None) -> Array:
    x, d = problem.x, problem.n_components
    if not isinstance(problem.init, str):
        return problem.init
    if problem.init == "pca" and problem.metric.name == "precomputed" and is_sparse(x):
        y = spectral_start(problem.p, x, problem.n, problem.nodes, problem.metric, d)
    elif problem.init == "pca":
        y = principal_start(x, problem.n, problem.metric, d)
    else:
        y = jax.random.normal(as_key(key, 'init="random"'), (len(x), d), x.dtype)
    return 1e-4 * problem.kernel.width * y


def _result(problem: Bundle, state: State) -> TSNE:
    y, kernel, size = state.params, problem.kernel, problem.ladder[0].mesh_size
    flags = flags_of_map(y, problem.nodes.among(problem.n), kernel, _rungs(problem))
    status = status_of(flags | flags_of_kernel(y, problem.p, kernel))
    results = (
        problem.nodes.placed(y),
        _kl_divergence(problem, y),
        state.n_iter,
        state.converged,
        status,
    )
    return TSNE(*results, ready.kept_rows(problem.x, problem.metric), problem.metric, kernel, size)


def fit(
    x: ready.Rows,
    n_components: Components = 2,
    *,
    key: Array | None = None,
    perplexity: Perplexity = 30.0,
    init: Annotated[Any, takes.start("pca", "random")] = "pca",
    method: Literal["auto", "exact", "mesh", "tree"] = "auto",
    metric: ready.Measure = "euclidean",
    n_neighbors: takes.UnderRows | None = None,
    recall: Recall = None,
    graph: ready.Lists = None,
    affinities: ready.Affinities = None,
    kernel: takes.Function = None,
    dof: takes.Positive = 1.0,
    early_exaggeration: takes.Positive = 12.0,
    max_iter: takes.Steps = 450,
    mesh_size: int | None = None,
    optimizer: takes.Optimizer = None,
    penalty: takes.Function = None,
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
        init: `"pca"`, `"random"`, or an (n, d) start, which is used as it is. Without rows or
            dense distances, `"pca"` stands for the eigenvectors of the graph's Laplacian.
        method: `"exact"`, `"mesh"` (d of 1 or 2), `"tree"` (d up to 3), or `"auto"`, which
            takes the cheapest that is accurate for the map as it grows.
        metric: As in `neighbors.search`. In place of the default, a graph's own counts.
        n_neighbors: k; by default 3 · perplexity. With it, `perplexity` may be traced.
        recall: Of the neighbour search: by default 1 up to 32,768 rows, and 0.98 past that.
        graph: Ready `Neighbors` of these rows, at least as many as the perplexity.
        affinities: P itself, up to a factor: a symmetric SciPy matrix, or a `toolkit.Graph`.
        kernel: A JAX function of a squared distance s in the map, which is positive and falls with
            s; by default 1 / (1 + s). Its derivative comes from autodiff.
        dof: Gives the kernel (1 + s / dof) ** -dof (Kobak et al. 2019). Under 1, its heavier
            tails split clusters more finely.
        early_exaggeration: The factor on P in the first quarter of the steps, 100 at most.
        max_iter: The number of steps.
        mesh_size: Cells along each axis of the mesh; by default chosen from n and the
            width of the map.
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
    return _TSNE.fit(**locals())


_TSNE = gradient_method(
    _prepare,
    _init,
    _kl_divergence,
    objective=_exaggerated,
    optimizer=_optimizer,
    finish=_result,
    derivative="Its map never settles. Differentiate a scan of tsne.step, from tsne.prepare on.",
    settings=fit,
    name="t-SNE",
)
_TSNE = replace(_TSNE, _revise=_climbed)
prepare, init, step = _TSNE.prepare, _TSNE.init, _TSNE.step
loss, finish = _TSNE.loss, _TSNE.finish
