"""Diffusion maps: coordinates in which distance is how differently two random walks spread."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core.arguments.inputs import ArrayLike
from jaxdr._core.arguments.metrics import EUCLIDEAN, as_rows
from jaxdr._core.arguments.settings import as_count, as_number, out_of_range
from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES, check_memory, check_room
from jaxdr._core.geometry.distances import distances_to_within
from jaxdr._core.geometry.kernels import BAD_SIGMA, as_sigma, is_bad_sigma, log_gaussian
from jaxdr._core.graph.edges import Edges
from jaxdr._core.graph.parts import edge_sums, parts_of, undirected
from jaxdr._core.linalg.eigen import UNSOLVED, Eigenpairs, top_eigenpairs
from jaxdr._core.linalg.lowest import lowest_eigenpairs
from jaxdr._core.values.numerics import matmul, safe_divide, take
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import Status, Trouble, checked, failed, spoil, status_of
from jaxdr.embedding._neighborhood import neighborhood
from jaxdr.neighbors._search import Neighbors, as_graph, find

__all__ = ["DiffusionMap", "fit", "transform", "distances"]

_DISCONNECTED = Trouble(
    "disconnected",
    "The walk never passes between some groups of rows, so the first axes only tell those groups "
    "apart. Raise sigma (now $sigma) or n_neighbors, or drop outliers.",
)
_BAD_ALPHA = out_of_range("alpha", "between 0 and 1")
_SCALE_NEIGHBORS = 12


@record
class DiffusionMap:
    """The result of `fit`."""

    embedding: Array
    """(n, d)"""
    eigenvalues: Array
    """(d,): of the transition matrix, largest first, without the trivial 1."""
    stationary: Array
    """(n,): the share of its time that a long walk spends at each row."""
    sigma: Array
    """As given, or as the data set it."""
    status: Status
    _rows: Array
    _factors: Array
    """(n,): each row's density to the power -alpha."""
    _extension: Array
    """(n, d): the embedding one step earlier, which a new row's first step averages."""
    _graph: Neighbors | None
    _t: int = static()


@record
class _Laplacian:
    """I - S, for the symmetric form S = D^-½ W D^-½ of a sparse transition matrix."""

    edges: Edges
    degrees: Array

    @property
    def trivial(self) -> Array:
        return jnp.sqrt(self.degrees / self.degrees.sum())[:, None]

    @property
    def bound(self) -> float:
        return 2.0

    def apply(self, block: Array) -> Array:
        # Summing differences keeps the digits of an eigenvalue that 1 - λ would round away.
        scale = jax.lax.rsqrt(self.degrees)[:, None]
        values = block * scale
        own = take(values, self.edges.owners)
        flows = edge_sums(self.edges, len(block), lambda j, w: w[:, None] * (own - take(values, j)))
        return flows * scale

    def energy(self, block: Array) -> Array:
        return matmul(block.T, self.apply(block))


def fit(
    x: ArrayLike,
    n_components: int = 2,
    *,
    sigma: Any = None,
    t: int = 1,
    alpha: Any = 0.0,
    n_neighbors: int | None = None,
    graph: Neighbors | None = None,
    max_bytes: float = DEFAULT_MAX_BYTES,
) -> DiffusionMap:
    """Embed rows by the slowest modes of a random walk over them (Coifman and Lafon 2006).

    The weights wij = exp(-|xi - xj|²/2σ²) are divided by (qi qj)^alpha, where q holds their row
    sums; rows then summed to 1 give the transition matrix P. Coordinates are λᵗ times P's right
    eigenvectors, scaled so that all n - 1 reproduce `distances`. This takes O(n²D) time and O(n²)
    memory; with `n_neighbors`, O(nk) memory, and O(nkd) time for each step of the solver.
    `jax.grad` works through the fit, for `x`, `sigma` and `alpha`.

    Args:
        x: (n, D) rows.
        n_components: d, less than n.
        sigma: σ. By default, the mean distance from a row to its k nearest (12, if k is None).
        t: The steps of the walk. More steps shrink the later axes.
        alpha: From 0 to 1. At 1, the density of the rows drops out, and only their shape counts.
        n_neighbors: k. Keep a weight only where one row is among the other's k nearest.
        graph: A ready result of `neighbors.search(x, k)`.
        max_bytes: Refuse a fit whose n x n matrices need more than this.

    Examples:
        >>> from jaxdr import diffusion_map
        >>> model = diffusion_map.fit([[0], [1]], 1, sigma=1.0)
        >>> print(model.eigenvalues.round(3))  # tanh(1/4)
        [0.245]
    """
    x, status = as_rows(x, EUCLIDEAN, min_rows=2)
    n, t = len(x), as_count(t, "t", 0)
    d = as_count(n_components, "n_components", 1, n - 1, "one less than the rows of x")
    sigma, alpha = as_sigma(sigma, x.dtype), as_number(alpha, "alpha", x.dtype, 0, 1)
    check_room(4 * n * d * x.dtype.itemsize, "This map", "Lower n_components")
    if graph is not None and n_neighbors is None:
        n_neighbors = as_graph(graph, n).indices.shape[1]
    if n_neighbors is not None:
        found = neighborhood(EUCLIDEAN, x, status, n_neighbors, graph)
        edges = undirected(found.indices, found.distances)
        return checked(_fit_sparse(x, found, edges, sigma, alpha, d, t))
    what = f"A dense diffusion map of {n:,} rows"
    check_memory(3 * n**2 * x.dtype.itemsize, max_bytes, what, "Pass n_neighbors=15")
    if sigma is None:
        sigma = _local_scale(find(EUCLIDEAN, x, None, min(_SCALE_NEIGHBORS, n - 1), status))
    return checked(_fit_dense(x, status, sigma, alpha, d, t))


def transform(model: DiffusionMap, x: ArrayLike) -> Array:
    """Place new rows (m, D) by the walk's first step from them to the training rows (Nyström).

    In a sparse model, a new row steps to its k + 1 nearest rows, and to those of its 10k nearest
    that would count it among their own k. So a training row returns to its place, but for a hub.
    """
    x, status = as_rows(x, EUCLIDEAN, n_columns=model._rows.shape[1])
    x = x.astype(model._rows.dtype)
    if model._graph is None:
        return _transform_dense(model, x, status)
    n, k = model._graph.indices.shape
    return _transform_sparse(model, find(EUCLIDEAN, model._rows, x, min(10 * k, n), status))


def distances(model: DiffusionMap, *, max_bytes: float = DEFAULT_MAX_BYTES) -> Array:
    """The (n, n) diffusion distances between the training rows, whatever `n_components` was.

    D(i, j)² = Σk (Pᵗik - Pᵗjk)² / ψk, with ψ the stationary distribution. This takes O(n³) time.
    """
    n, remedy = len(model._rows), "Measure between rows of the embedding, which comes close"
    what = f"The matrix of distances between {n:,} rows"
    check_memory(4 * n**2 * model._rows.dtype.itemsize, max_bytes, what, remedy)
    return _distances(model)


@jax.jit
def _local_scale(found: Neighbors) -> Array:
    mean = found.distances.mean(axis=1).mean()
    return jnp.where(mean == 0, 1, mean)


def _dense_weights(x: Array, sigma: Array) -> Array:
    size = max(block_rows(len(x)), 256)
    weights = map_blocks(lambda rows: jnp.exp(log_gaussian(rows, x, sigma)), x, size)
    return jnp.where(jnp.eye(len(x), dtype=bool), 1, weights)


@jax.jit(static_argnames=("d", "t"))
def _fit_dense(x: Array, status: Status, sigma: Array, alpha: Array, d: int, t: int) -> Any:
    weights = _dense_weights(x, sigma)
    factors = weights.sum(axis=1) ** -alpha
    degrees = factors * (weights * factors).sum(axis=1)
    scale, trivial = factors / jnp.sqrt(degrees), jnp.sqrt(degrees / degrees.sum())
    # The trivial eigenvalue moves from 1 to -1/8, below the rest, which are not negative.
    symmetric = weights * scale * scale[:, None] + matmul(-1.125 * trivial[:, None], trivial[None])
    pairs = top_eigenpairs(symmetric, d)
    return _model(x, None, status, sigma, alpha, factors, degrees, pairs, 0, t)


@jax.jit(static_argnames=("d", "t"))
def _fit_sparse(
    x: Array, found: Neighbors, lengths: Edges, sigma: Any, alpha: Array, d: int, t: int
) -> Any:
    n, owners, targets = len(x), lengths.owners, lengths.targets
    sigma = _local_scale(found) if sigma is None else sigma

    def row_sums(weights: Array) -> Array:
        return jax.ops.segment_sum(weights.sum(axis=0), owners, n)

    weights = jnp.exp(-jnp.square(lengths.weights / sigma) / 2) * (targets != owners)
    factors = (1 + row_sums(weights)) ** -alpha
    weights = weights * take(factors, owners) * take(factors, targets)
    degrees = factors**2 + row_sums(weights)
    pairs = lowest_eigenpairs(_Laplacian(Edges(owners, targets, weights), degrees), d)
    status = status_of({_DISCONNECTED: parts_of(found.indices)[1] > 1}, found.status)
    return _model(x, found, status, sigma, alpha, factors, degrees, pairs, 1, t)


def _model(
    x: Array,
    graph: Neighbors | None,
    status: Status,
    sigma: Array,
    alpha: Array,
    factors: Array,
    degrees: Array,
    pairs: Eigenpairs,
    shift: int,
    t: int,
) -> DiffusionMap:
    """`pairs` are the symmetric form's, with their values `shift` too low."""
    stationary, eps = degrees / degrees.sum(), jnp.finfo(x.dtype).eps

    def coordinates(steps: int) -> Array:
        def power(values: Array) -> Array:
            values = (values + shift) * (jnp.abs(values + shift) > 4 * eps)
            return values**steps if steps >= 0 else safe_divide(1, values)

        return pairs.scaled_by(power) / jnp.sqrt(stationary)[:, None]

    flags = {
        BAD_SIGMA: is_bad_sigma(sigma),
        _BAD_ALPHA: ~((alpha >= 0) & (alpha <= 1)),
        # A Laplacian resolves its eigenvalues near 0 better than S does near 1.
        _DISCONNECTED: 1 - shift - pairs.values[0] < (eps if shift else 16 * eps),
        UNSOLVED: ~pairs.converged,
    }
    status = status_of(flags, status)
    fields = coordinates(t), pairs.values + shift, stationary, coordinates(t - 1)
    embedding, eigenvalues, stationary, extension = spoil(fields, failed(status))
    private = x, factors, extension, graph, t
    return DiffusionMap(embedding, eigenvalues, stationary, sigma, status, *private)


@jax.jit
def _transform_dense(model: DiffusionMap, x: Array, status: Status) -> Array:
    def place(rows: Array) -> Array:
        # A softmax, since all the weights of a distant row underflow.
        logits = log_gaussian(rows, model._rows, model.sigma) + jnp.log(model._factors)
        return matmul(jax.nn.softmax(logits), model._extension)

    return spoil(map_blocks(place, x, block_rows(len(model._rows))), failed(status))


@jax.jit
def _transform_sparse(model: DiffusionMap, found: Neighbors) -> Array:
    own: Any = model._graph
    indices, k = jnp.maximum(found.indices, 0), own.indices.shape[1]
    is_within = found.distances <= take(own.distances[:, -1], indices) * (1 + 1e-5)
    is_edge = is_within | (jnp.arange(indices.shape[1]) <= k)
    logits = -jnp.square(found.distances / model.sigma) / 2 + jnp.log(take(model._factors, indices))
    steps = jax.nn.softmax(logits, where=is_edge)
    return (steps[..., None] * take(model._extension, indices)).sum(axis=1)


@jax.jit
def _distances(model: DiffusionMap) -> Array:
    n = len(model._rows)
    if model._graph is None:
        weights = _dense_weights(model._rows, model.sigma)
    else:
        listed = jnp.exp(-jnp.square(model._graph.distances / model.sigma) / 2)
        weights = jnp.eye(n, dtype=listed.dtype)
        weights = weights.at[jnp.arange(n)[:, None], model._graph.indices].set(listed)
        weights = jnp.maximum(weights, weights.T)
    weights = weights * model._factors
    steps = weights / weights.sum(axis=1, keepdims=True)
    with jax.default_matmul_precision("highest"):
        spread = jnp.linalg.matrix_power(steps, model._t) / jnp.sqrt(model.stationary)

    def measure(block: tuple[Array, Array]) -> Array:
        is_self = block[1][:, None] == jnp.arange(n)

        def typical(distances: Array) -> Array:
            return distances.mean(axis=1)

        return distances_to_within(EUCLIDEAN, block[0], spread, typical) * ~is_self

    return map_blocks(measure, (spread, jnp.arange(n)), max(block_rows(n), 256))
