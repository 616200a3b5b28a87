"""The input similarities P."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments.inputs import ArrayLike
from jaxdr._core.arguments.metrics import Metric, MetricLike, as_metric, as_rows
from jaxdr._core.arguments.settings import as_count, as_number, out_of_range
from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.graph.edges import Edges, symmetrized
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.numerics import power_of_two, safe_divide
from jaxdr._core.values.status import Status, checked, failed, spoil, status_of
from jaxdr._core.values.tracing import is_concrete
from jaxdr.neighbors._search import Neighbors, as_graph, find

_BAD_PERPLEXITY = out_of_range("perplexity", "from 1 to the number of neighbours")


def affinities(
    x: ArrayLike,
    perplexity: float = 30.0,
    *,
    metric: MetricLike = "euclidean",
    n_neighbors: int | None = None,
    graph: Neighbors | None = None,
) -> SparseRows:
    """The symmetric (n, n) matrix p_ij = (p(j|i) + p(i|j)) / 2n, which sums to 1.

    p(j|i) is a Gaussian over row i's nearest neighbours, just wide enough to have the given
    perplexity. The arguments are those of `fit`.

    Examples:
        >>> from jaxdr import tsne
        >>> print(tsne.affinities([[0], [1], [2]], 2.0).todense().round(2))
        [[0.   0.17 0.17]
         [0.17 0.   0.17]
         [0.17 0.17 0.  ]]
    """
    measure = as_metric(metric)
    x, status = as_rows(x, measure, min_rows=2)
    edges, _ = joint_probabilities(x, measure, status, perplexity, n_neighbors, graph)
    return _as_sparse_rows(edges, len(x))


def joint_probabilities(
    x: Array, metric: Metric, status: Status, perplexity: Any, n_neighbors: Any, graph: Any
) -> tuple[Edges, Status]:
    """P, from checked rows and unchecked settings."""
    n, limit = len(x), "one less than the number of rows"
    k = None if n_neighbors is None else as_count(n_neighbors, "n_neighbors", 1, n - 1, limit)
    if graph is not None:
        graph = as_graph(graph, n, k)
        k = graph.indices.shape[1]
    limits = (n - 1, limit) if k in (None, n - 1) else (k, "the number of neighbours")
    target = as_number(perplexity, "perplexity", x.dtype, 1, *limits)
    if k is None and not is_concrete(perplexity):
        raise TypeError(
            "A traced perplexity cannot set the number of neighbours. Pass n_neighbors."
        )
    if graph is None:
        graph = find(metric, x, None, k or min(math.ceil(3 * float(perplexity)), n - 1), status)
    weights, status = _half_weights(graph, target, status)
    return symmetrized(graph.indices, weights), checked(status)


def conditionals(distances: Array, perplexity: Any) -> Array:
    """p(j|i) ∝ exp(-β_i d²), with β_i set so that the entropy is ln(perplexity)."""
    return map_blocks(
        lambda block: _conditionals(block.T, jnp.log(perplexity)).T,
        distances,
        block_rows(8 * distances.shape[1]),
    )


def _conditionals(distances: Array, target: Array) -> Array:
    # Measured from the nearest neighbour and in the row's own units, outliers are like any row.
    distances = distances / power_of_two(distances.max(axis=0))
    nearest = distances.min(axis=0)
    excess = (distances - nearest) * (distances + nearest)

    def weigh(log_beta: Array, excess: Array) -> tuple[Array, Array, Array]:
        energy = jnp.minimum(jnp.exp(log_beta) * excess, 80)
        weights = jnp.exp(-energy)
        total = weights.sum(axis=0)
        mean = (weights * energy).sum(axis=0) / total
        slope = (weights * (energy - mean) ** 2).sum(axis=0) / total
        return weights / total, jnp.log(total) + mean, slope

    def bisect(halving: Array, log_beta: Array) -> Array:
        is_too_wide = weigh(log_beta, lax.stop_gradient(excess))[1] > lax.stop_gradient(target)
        return log_beta + jnp.where(is_too_wide, 24, -24) * 0.5 ** halving.astype(excess.dtype)

    # Bisection has no derivative. The Newton steps after it add digits, and bring the right one.
    log_beta = lax.stop_gradient(lax.fori_loop(0, 16, bisect, jnp.full_like(nearest, 32)))
    for _ in range(1 if excess.dtype == jnp.float32 else 2):
        _, entropy, slope = weigh(log_beta, excess)
        is_met = jnp.abs(entropy - target) < 0.01 * slope
        log_beta += safe_divide(
            entropy - target, lax.stop_gradient(slope * is_met * (slope > 1e-6))
        )
    return weigh(log_beta, excess)[0]


@jax.jit
def _half_weights(graph: Neighbors, perplexity: Array, status: Status) -> tuple[Array, Status]:
    n, k = graph.distances.shape
    is_valid = (perplexity >= 1) & (perplexity <= k)
    status = status_of({_BAD_PERPLEXITY: ~is_valid}, status, graph.status)
    weights = conditionals(graph.distances, perplexity) / (2 * n)
    # Products of the very least weights would be subnormal.
    return spoil(jnp.where(weights < 1e-25, 0, weights), failed(status)), status


@jax.jit(static_argnames="n")
def _as_sparse_rows(edges: Edges, n: int) -> SparseRows:
    weights = edges.weights.T
    rows = jnp.broadcast_to(edges.owners[:, None], weights.shape)
    columns = jnp.where(weights == 0, n, edges.targets.T)
    _, columns, values = lax.sort((rows.ravel(), columns.ravel(), weights.ravel()), num_keys=2)
    return SparseRows(
        values.reshape(rows.shape), columns.reshape(rows.shape) % n, edges.owners, (n, n)
    )
