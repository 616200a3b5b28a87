"""The input similarities P."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxdr._core import (
    ArrayLike,
    Count,
    Graph,
    Metric,
    MetricLike,
    Role,
    Scalar,
    SparseRows,
    arrays,
    checks,
    compiled,
    is_sparse,
    ops,
)
from jaxdr.neighbors._copies import with_copies_linked
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._ready import (
    GraphInputs,
    fitted_neighbors,
    graph_inputs,
    nodes_of,
)


@checks.public
def affinities(
    x: ArrayLike | None,
    perplexity: float | Array = 30.0,
    *,
    metric: MetricLike = "euclidean",
    n_neighbors: int | None = None,
    recall: float | None = None,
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
    inputs = checks.Inputs()
    data = graph_inputs(
        inputs, x, n_neighbors=n_neighbors, metric=metric, recall=recall, graph=graph
    )
    p, _ = joint_probabilities(inputs, data, perplexity, keeps_duplicates=True)
    return inputs.result(ops.as_affinities(p))


def joint_probabilities(
    inputs: checks.Inputs,
    data: GraphInputs,
    perplexity: float | Array,
    *,
    keeps_duplicates: bool = False,
) -> tuple[Graph, ops.Nodes]:
    """P, from the user's own affinities or from the neighbours; and which rows take part."""
    k = data.graph.indices.shape[1] if data.graph else data.n_neighbors
    most = math.inf if data.affinities else k or _others(data.x, data.metric)
    why = "the neighbours that a row can have"
    perplexity = inputs.number(perplexity, "perplexity", 1, most, why)
    if data.affinities:
        return _normalized(data.affinities, data.x.dtype), nodes_of(data.affinities)
    if not (k or checks.is_concrete(perplexity)):
        raise TypeError(
            "A traced perplexity cannot set the number of neighbours. Pass n_neighbors."
        )
    k = k or min(math.ceil(3 * np.asarray(perplexity)), len(data.x) - 1, int(most))
    inputs.needs_rows(perplexity + 1)
    found, nodes = fitted_neighbors(inputs, data, k)
    if keeps_duplicates:
        found, nodes = with_copies_linked(found, nodes)
    return _symmetrized(found.indices, found.distances, nodes.valid, perplexity), nodes


def entropy(p: Graph) -> Array:
    """-Σ p ln p."""
    return arrays.map_small(
        lambda w: -(w * jnp.log(jnp.where(w > 0, w, 1))).sum(), p._weights
    ).sum()


@compiled
def _normalized(weights: Graph, dtype: DTypeLike) -> Graph:
    """P from the user's own affinities."""
    largest = weights._weights.max()
    total = ops.degrees_of(ops.reweighted(weights, lambda w: w / largest)).sum()
    return ops.reweighted(weights, lambda w: (w / largest / total).astype(dtype))


def conditionals(distances: Array, perplexity: Scalar) -> Array:
    """p(j|i) ∝ exp(-β_i d²), with β_i set so that the entropy is ln(perplexity)."""
    return arrays.map_blocks(
        lambda block: _conditionals(block.T, jnp.log(perplexity)).T,
        distances,
        arrays.block_rows(8 * distances.shape[1]),
    )


def _conditionals(distances: Array, target: Array) -> Array:
    # Measured from the nearest neighbour and in the row's own units, outliers are like any row.
    distances, is_listed = ops.in_own_unit(distances)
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

    return weigh(ops.root_of(lambda at: weigh(at)[1:], jnp.full_like(nearest, 32), 48, 16))[0]


@compiled(Role.STAGE)
def _symmetrized(indices: Array, distances: Array, n: Count, perplexity: Array) -> Graph:
    """P of the valid rows. It has room for the most edges, so shapes decide its size."""
    has_list = (arrays.valid_mask(distances, n) & (distances[:, 0] != jnp.inf)).astype(
        distances.dtype
    )
    weights = conditionals(distances, perplexity) / (2 * has_list.sum())
    # Products of the very least weights would be subnormal.
    return ops.undirected(
        ops.edge_ends(indices, distances, n), jnp.where(weights < 1e-25, 0, weights), jnp.add
    )


def _others(x: Any, metric: Metric) -> int:
    """How many neighbours every row has to choose from."""
    is_listed = metric.name == "precomputed" and is_sparse(x) and checks.is_concrete(x)
    return int(checks.n_stored(x).min()) if is_listed else len(x) - 1
