"""The input similarities P."""

import math
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.given import Given
from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.arguments.public import concluded, public
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.arguments.sparse_metrics import n_stored
from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.execution.programs import compiled
from jaxdr._core.graph.graph import Graph, as_sparse_rows, degrees_of, reweighted, undirected
from jaxdr._core.graph.nodes import Nodes
from jaxdr._core.graph.weights import edge_ends, in_own_unit, root_of
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.numerics import are_real
from jaxdr._core.values.tracing import is_concrete
from jaxdr.neighbors import _ready as ready
from jaxdr.neighbors._graph import neighbor_graph
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._search import Recall


def _most_neighbors(given: Given) -> float:
    if given["affinities"]:
        return math.inf
    graph = given["graph"]
    return (
        graph.indices.shape[1]
        if graph
        else given["n_neighbors"] or _others(given.rows, given["metric"])
    )


def _others(x: Any, metric: Metric) -> int:
    """How many neighbours every row has to choose from."""
    is_listed = metric.name == "precomputed" and is_sparse(x) and is_concrete(x)
    return int(n_stored(x).min()) if is_listed else len(x) - 1


Perplexity = Annotated[Any, takes.number(1, _most_neighbors, "the neighbours that a row can have")]


@public
def affinities(
    x: ready.Rows,
    perplexity: Perplexity = 30.0,
    *,
    metric: ready.Measure = "euclidean",
    n_neighbors: takes.UnderRows | None = None,
    recall: Recall = None,
    graph: ready.Lists = None,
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
    found, _ = neighbors_for(x, metric, perplexity, n_neighbors, recall, graph)
    p = joint_probabilities(found.indices, found.distances, len(x), perplexity)
    return concluded(as_sparse_rows(p), found.status)


def neighbors_for(
    x: Any, metric: Metric, perplexity: Array, k: int | None, recall: Any, graph: Any
) -> tuple[Neighbors, Nodes]:
    k = graph.indices.shape[1] if graph else k
    if not (k or is_concrete(perplexity)):
        raise TypeError(
            "A traced perplexity cannot set the number of neighbours. Pass n_neighbors."
        )
    k = k or min(math.ceil(3 * np.asarray(perplexity)), len(x) - 1, _others(x, metric))
    return neighbor_graph(x, metric, k, recall, graph)


@compiled
def normalized(weights: Graph, dtype: Any) -> Graph:
    """P from the user's own affinities."""
    largest = weights._weights.max()
    total = degrees_of(reweighted(weights, lambda w: w / largest)).sum()
    return reweighted(weights, lambda w: (w / largest / total).astype(dtype))


def conditionals(distances: Array, perplexity: Any) -> Array:
    """p(j|i) ∝ exp(-β_i d²), with β_i set so that the entropy is ln(perplexity)."""
    return map_blocks(
        lambda block: _conditionals(block.T, jnp.log(perplexity)).T,
        distances,
        block_rows(8 * distances.shape[1]),
    )


def _conditionals(distances: Array, target: Array) -> Array:
    # Measured from the nearest neighbour and in the row's own units, outliers are like any row.
    distances, is_listed = in_own_unit(distances)
    nearest = distances.min(axis=0)
    excess = (distances - nearest) * (distances + nearest)

    def weigh(log_beta: Array) -> tuple[Array, Array, Array]:
        """The probabilities, their entropy's surplus, and how fast that falls."""
        energy = jnp.minimum(jnp.exp(log_beta) * excess, 80)
        weights = jnp.exp(-energy) * is_listed
        total = jnp.maximum(weights.sum(axis=0), 0.5)  # at least 1, unless the list is empty
        mean = (weights * energy).sum(axis=0) / total
        variance = (weights * (energy - mean) ** 2).sum(axis=0) / total
        return weights / total, jnp.log(total) + mean - target, variance

    return weigh(root_of(lambda at: weigh(at)[1:], jnp.full_like(nearest, 32), 48, 16))[0]


@compiled
def joint_probabilities(indices: Array, distances: Array, n: Any, perplexity: Array) -> Graph:
    """P of the rows that `are_real`. It has room for the most edges, so shapes decide its size."""
    has_list = (are_real(distances, n) & (distances[:, 0] != jnp.inf)).astype(distances.dtype)
    weights = conditionals(distances, perplexity) / (2 * has_list.sum())
    # Products of the very least weights would be subnormal.
    return undirected(
        edge_ends(indices, distances, n), jnp.where(weights < 1e-25, 0, weights), jnp.add
    )
