"""Diffusion maps: coordinates in which distance is how differently two random walks spread."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import (
    ArrayLike,
    Flag,
    Graph,
    Metric,
    Named,
    Role,
    Rows,
    Status,
    arrays,
    checks,
    compiled,
    is_sparse,
    kept,
    loop,
    ops,
    record,
    static,
    status_of,
)
from jaxdr.neighbors._copies import copy_counts
from jaxdr.neighbors._graph import exact_graph
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._new_rows import find_distinct
from jaxdr.neighbors._ready import graph_inputs

__all__ = ["DiffusionMap", "fit", "transform", "distances"]

_DISCONNECTED = Flag(
    "disconnected",
    "The walk never passes between some groups of rows, so the first axes only tell those groups "
    "apart. Raise sigma (now $sigma) or n_neighbors, or drop outliers.",
)
_SCALE_NEIGHBORS = 12


@record(saved_as="diffusion_map.DiffusionMap")
class DiffusionMap(Named):
    """The result of `fit`.

    Attributes:
        embedding: (n, d)
        eigenvalues: (d,) of the transition matrix, largest first, without the trivial 1.
        stationary: (n,) the stationary distribution of the random walk.
        sigma: The kernel width, as given or as estimated from the data.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    embedding: Array
    eigenvalues: Array
    stationary: Array
    sigma: Array = kept()
    status: Status
    _rows: Array
    _factors: Array
    """(n,): each row's density to the power -alpha."""
    _extension: Array
    """(n, d): the embedding one step earlier, which a new row's first step averages."""
    _graph: Neighbors | None
    _t: int = static()
    _firsts: Array | None = None
    """(n,): each row's first copy, if the fit may have merged copies."""

    @property
    def _metric(self) -> Metric:
        return (self._graph and self._graph._metric) or checks.EUCLIDEAN


@checks.public
def fit(
    x: ArrayLike | None,
    n_components: int = 2,
    *,
    sigma: float | Array | None = None,
    t: int = 1,
    alpha: float | Array = 0.0,
    n_neighbors: int | None = None,
    graph: Neighbors | None = None,
    max_bytes: float = checks.DEFAULT_MAX_BYTES,
    progress: bool | None = None,
) -> DiffusionMap:
    """Embed rows by the slowest modes of a random walk over them (Coifman and Lafon 2006).

    The weights wij = exp(-|xi - xj|²/2σ²) are divided by (qi qj)^alpha, where q holds their row
    sums; normalising each row to sum to 1 then gives the transition matrix P. Coordinates are λᵗ
    times P's right eigenvectors, scaled so that all n - 1 reproduce `distances`. This takes O(n²D)
    time and O(n²) memory; with `n_neighbors`, O(nk) memory, and O(nkd) time for each step of the
    solver. `jax.grad` works through the fit, for `x`, `sigma` and `alpha`.

    Args:
        x: (n, D) rows, dense or sparse. With `graph`, it may be None.
        n_components: d, less than n.
        sigma: σ. By default, the mean distance from a row to its k nearest (12, if k is None).
        t: The steps of the walk. More steps shrink the later axes.
        alpha: From 0 to 1. At 1, the sampling density is divided out, and only the geometry counts.
        n_neighbors: k. Keep a weight only where one row is among the other's k nearest.
        graph: Precomputed `Neighbors` of these rows, whose metric is then used, also by
            `transform`.
        max_bytes: Refuse a fit whose n x n matrices need more than this.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import diffusion_map
        >>> model = diffusion_map.fit([[0], [1]], 1, sigma=1.0)
        >>> print(model.eigenvalues.round(3))  # tanh(1/4)
        [0.245]
    """
    loop.show_progress(progress)
    inputs = checks.Inputs()
    data = graph_inputs(inputs, x, n_neighbors=n_neighbors, graph=graph)
    x, n, d = data.x, len(data.x), checks.count_under_rows(n_components, "n_components", data.x)
    sigma = inputs.optional_number(sigma, "sigma", positive=True)
    t, alpha = checks.as_count(t, "t", 0), inputs.number(alpha, "alpha", 0, 1)
    checks.check_room(4 * n * d * x.dtype.itemsize, "This map", "Lower n_components")
    if data.graph or data.n_neighbors:
        found, nodes = exact_graph(x, data.metric, data.n_neighbors, data.graph)
        loop.stage("Eigenvectors")
        lengths = ops.undirected(found.indices, found.distances)
        return inputs.fitted(_fit_sparse(x, found, nodes, lengths, sigma, alpha, d, t))
    what = f"A dense diffusion map of {n:,} rows"
    checks.check_memory(3 * n**2 * x.dtype.itemsize, max_bytes, what, "Pass n_neighbors=15")
    if sigma is None:
        sigma = _local_scale(
            exact_graph(x, checks.EUCLIDEAN, min(_SCALE_NEIGHBORS, n - 1), None)[0]
        )
    loop.stage("Eigenvectors")
    return inputs.fitted(_fit_dense(x, sigma, alpha, d, t))


@checks.layer
def transform(model: DiffusionMap, x: ArrayLike) -> Array:
    """Embed new rows (m, D) by the walk's first step from them to the training rows (Nyström).

    In a sparse model, a new row steps to its k + 1 nearest rows, and to those of its 10k nearest
    that would count it among their own k. So a training row gets its training coordinates, unless
    it is a hub: a neighbour of rows beyond those 10k.
    """
    inputs = checks.Inputs(model, DiffusionMap)
    x = inputs.new_rows(x, model._rows.shape[1], model._metric, sparse=True)
    return inputs.by_row(_transform, model, x)


def _transform(model: DiffusionMap, x: Rows) -> Array:
    if model._graph is None:
        return _transform_dense(model, x)
    n, k = model._graph.indices.shape
    return _transform_sparse(model, find_distinct(model, x, min(10 * k, n)))


@checks.public
def distances(model: DiffusionMap, *, max_bytes: float = checks.DEFAULT_MAX_BYTES) -> Array:
    """The (n, n) diffusion distances between the training rows, whatever `n_components` was.

    D(i, j)² = Σk (Pᵗik - Pᵗjk)² / ψk, with ψ the stationary distribution. This takes O(n³) time.
    """
    inputs = checks.Inputs(model, DiffusionMap)
    n, remedy = len(model._rows), "Measure between rows of the embedding, which comes close"
    what = f"The matrix of distances between {n:,} rows"
    checks.check_memory(4 * n**2 * model._rows.dtype.itemsize, max_bytes, what, remedy)
    return inputs.result(_distances(model))


@compiled
def _distances(model: DiffusionMap) -> Array:
    n = len(model._rows)
    if model._graph is None:
        weights = _dense_weights(model._rows, model.sigma)
    else:
        listed = jnp.exp(-jnp.square(model._graph.distances / model.sigma) / 2)
        weights = jnp.eye(n, dtype=listed.dtype)
        weights = weights.at[jnp.arange(n)[:, None], model._graph.indices].max(listed)
        weights = jnp.maximum(weights, weights.T)
    counts = _counts(model._firsts, model._factors)
    weights = weights * counts * model._factors
    steps = arrays.safe_divide(weights, weights.sum(axis=1, keepdims=True))
    spread = jnp.linalg.matrix_power(steps, model._t)
    spread = arrays.safe_divide(spread, arrays.safe_sqrt(counts * model.stationary))
    spread = ops.Nodes(model._firsts).shared(spread)

    def measure(block: tuple[Array, Array]) -> Array:
        is_self = block[1][:, None] == jnp.arange(n)

        def typical(distances: Array) -> Array:
            return distances.mean(axis=1)

        return ops.distances_to_within(checks.EUCLIDEAN, block[0], spread, typical) * ~is_self

    return arrays.map_blocks(measure, (spread, jnp.arange(n)), ops.kernel_block(n))


@compiled(Role.STAGE)
def _local_scale(found: Neighbors) -> Array:
    is_listed = found.distances != jnp.inf
    mean = jnp.where(is_listed, found.distances, 0).mean(axis=1).mean() / is_listed.mean(
        dtype=found.distances.dtype
    )
    return jnp.where(mean == 0, 1, mean)


def _counts(firsts: Array | None, like: Array) -> Array:
    """How many rows each node of the walk stands for. Merged copies are one node, their first."""
    return jnp.ones_like(like) if firsts is None else copy_counts(firsts).astype(like.dtype)


def _dense_weights(x: Array, sigma: Array) -> Array:
    return jnp.where(jnp.eye(len(x), dtype=bool), 1, _from_logits(jnp.exp, x, x, sigma))


def _from_logits(work: Callable[[Array], Array], queries: Rows, x: Rows, sigma: Array) -> Array:
    """`work` on the logarithms of the weights, for a block of the queries at a time."""
    if not (is_sparse(x) or is_sparse(queries)):
        rows = queries.astype(x.dtype)
        return arrays.map_blocks(
            lambda some: work(ops.log_gaussian(some, x, sigma)), rows, ops.kernel_block(len(x))
        )
    ruler = ops.ruler_for(checks.EUCLIDEAN, x, queries)

    def of_block(chosen: Array) -> Array:
        width = sigma / ruler.unit
        return work(
            -jnp.square(ruler.distances(chosen, lambda _: lax.stop_gradient(width)) / width) / 2
        )

    return arrays.map_blocks(of_block, jnp.arange(len(queries), dtype=jnp.int32), ruler.block_size)


@compiled(Role.STAGE)
def _fit_dense(x: Array, sigma: Array, alpha: Array, d: int, t: int) -> DiffusionMap:
    weights = _dense_weights(x, sigma)
    factors = weights.sum(axis=1) ** -alpha
    degrees = factors * (weights * factors).sum(axis=1)
    scale, trivial = factors / jnp.sqrt(degrees), jnp.sqrt(degrees / degrees.sum())
    # The trivial eigenvalue moves from 1 to -1/8, below the rest, which are not negative.
    symmetric = weights * scale * scale[:, None] + arrays.matmul(
        -1.125 * trivial[:, None], trivial[None]
    )
    pairs = ops.top_eigenpairs(symmetric, d)
    is_split = 1 - pairs.values[0] < 16 * jnp.finfo(x.dtype).eps
    status = status_of({_DISCONNECTED: is_split, ops.UNSOLVED: ~pairs.converged})
    walk = _walk(pairs, lambda values: values, degrees, t)
    return DiffusionMap(*walk[:3], sigma, status, x, factors, walk[3], None, t)


@compiled
def _fit_sparse(
    x: Array,
    found: Neighbors,
    nodes: ops.Nodes,
    lengths: Graph,
    sigma: Array | None,
    alpha: Array,
    d: int,
    t: int,
) -> DiffusionMap:
    sigma = _local_scale(found) if sigma is None else sigma
    graph = ops.reweighted(lengths, lambda length: jnp.exp(-jnp.square(length / sigma) / 2))
    counts = _counts(nodes.firsts, found.distances[:, 0])
    densities = counts + graph.sum_edges(lambda weight, _, other: weight * other, counts)
    factors = nodes.shared(densities) ** -alpha
    graph = ops.reweighted(graph, lambda weight, own, other: weight * own * other, counts * factors)
    loops = jnp.square(counts * factors)
    pairs = ops.lowest_among(graph, d, None if nodes.firsts is None else counts > 0, loops)
    # A Laplacian resolves its eigenvalues near 0 better than S does near 1.
    is_split = (graph.parts()[1] > 1) | (pairs.values[0] < jnp.finfo(x.dtype).eps)
    status = status_of({_DISCONNECTED: is_split, ops.UNSOLVED: ~pairs.converged}, found.status)
    has_axis = jnp.arange(d) < (counts > 0).sum() - 1
    degrees = nodes.shared(arrays.safe_divide(loops + ops.degrees_of(graph), counts))
    # As a vector over all rows, a node's entry is spread over its copies.
    pairs = replace(
        pairs,
        vectors=nodes.shared(
            pairs.vectors * arrays.safe_divide(1, arrays.safe_sqrt(counts))[:, None]
        ),
    )
    walk = _walk(pairs, lambda values: (1 - values) * has_axis, degrees, t)
    return DiffusionMap(*walk[:3], sigma, status, x, factors, walk[3], found, t, nodes.firsts)


def _walk(
    pairs: ops.Eigenpairs, as_lambda: Callable[[Array], Array], degrees: Array, t: int
) -> tuple[Array, Array, Array, Array]:
    """The coordinates λᵗu / √ψ, then λ and ψ, and the coordinates one step earlier."""
    stationary, eps = degrees / degrees.sum(), jnp.finfo(degrees.dtype).eps

    def coordinates(steps: int) -> Array:
        def power(values: Array) -> Array:
            values = as_lambda(values) * (jnp.abs(as_lambda(values)) > 4 * eps)
            return values**steps if steps >= 0 else arrays.safe_divide(1, values)

        return pairs.scaled_by(power) / jnp.sqrt(stationary)[:, None]

    return coordinates(t), as_lambda(pairs.values), stationary, coordinates(t - 1)


@compiled
def _transform_dense(model: DiffusionMap, x: Rows) -> Array:
    def place(logits: Array) -> Array:
        # A softmax, since all the weights of a distant row underflow.
        return arrays.matmul(jax.nn.softmax(logits + jnp.log(model._factors)), model._extension)

    return _from_logits(place, x, model._rows, model.sigma)


@compiled
def _transform_sparse(model: DiffusionMap, found: Neighbors) -> Array:
    own: Any = model._graph
    indices, k = found.indices, own.indices.shape[1]
    longest = jnp.where(own.distances == jnp.inf, 0, own.distances).max(axis=1)
    is_within = found.distances <= arrays.take(longest, indices) * (1 + 1e-5)
    is_edge = (is_within | (jnp.arange(indices.shape[1]) <= k)) & (found.distances != jnp.inf)
    masses = model._factors * jnp.maximum(_counts(model._firsts, model._factors), 1)
    lengths = jnp.where(found.distances == jnp.inf, 0, found.distances)
    logits = -jnp.square(lengths / model.sigma) / 2 + jnp.log(arrays.take(masses, indices))
    steps = jax.nn.softmax(logits, where=is_edge)
    return (steps[..., None] * arrays.take(model._extension, indices)).sum(axis=1)
