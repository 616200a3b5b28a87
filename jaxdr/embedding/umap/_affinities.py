"""The weights W of the neighbour graph."""

import math
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments.buckets import placed_as
from jaxdr._core.arguments.given import Check, Given
from jaxdr._core.arguments.labels import as_labels
from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.arguments.public import concluded, public
from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.execution.programs import compiled
from jaxdr._core.graph.graph import Graph, as_sparse_rows, reweighted, undirected
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.numerics import are_real, power_of_two, safe_divide
from jaxdr._core.values.status import refuse_failure
from jaxdr.neighbors import _ready as ready
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._search import find

_MOST_EXACT_ROWS = 2**15
_OTHER_CLASS, _UNKNOWN_CLASS = math.exp(-5), math.exp(-1)
"""The factors on an edge's weight, as in umap-learn."""


def _classes(labels: Any, name: str, given: Given) -> Array:
    """Codes, with -1 where the class is unknown."""
    codes, classes = as_labels(labels, name, len(given.rows), allow_missing=True)
    if classes is None:
        return jnp.where((jnp.ravel(labels) == -1) | jnp.isnan(jnp.ravel(labels)), -1, codes)
    if classes.dtype.kind == "f" and (classes != classes.round()).any():
        raise ValueError(f"{name} must be classes, but holds fractions. Cut them into a few bins.")
    is_unknown = np.append(
        classes == -1 if classes.dtype.kind in "if" else [False] * len(classes), True
    )
    return placed_as(np.where(is_unknown[np.asarray(codes)], -1, np.asarray(codes)), codes)


Labels = Annotated[Any, Check("a class for each row, or a missing value", _classes)]


@public
def affinities(
    x: ready.Rows,
    n_neighbors: ready.AtMost = 15,
    *,
    metric: ready.Measure = "euclidean",
    graph: ready.Lists = None,
    labels: Labels = None,
) -> SparseRows:
    """The symmetric (n, n) weights w_ij = a + b - ab, from those that i and j give each other.

    A row gives each of its k nearest exp(-(d - ρ) / σ), with ρ its least distance above 0, and σ
    such that they sum to log2(k + 1). The arguments are those of `fit`.

    Examples:
        >>> from jaxdr import umap
        >>> print(umap.affinities([[0], [1], [3]], 2).todense().round(2))
        [[0.   1.   0.83]
         [1.   0.   1.  ]
         [0.83 1.   0.  ]]
    """
    found = graph or neighbors_of(x, len(x), metric, n_neighbors)
    weights = fuzzy_graph(found.indices, found.distances, len(x))
    return concluded(as_sparse_rows(supervised(weights, labels)), refuse_failure(found.status))


def neighbors_of(x: Any, n: Any, metric: Metric, k: int) -> Neighbors:
    """Among the first n rows; approximately, if they are many."""
    return find(metric, x, None, k, n, exact=is_exact(x))


def is_exact(x: Any) -> bool:
    return len(x) <= _MOST_EXACT_ROWS


def memberships(distances: Array) -> Array:
    """(n, k): the weights that rows give their neighbours."""
    return map_blocks(
        lambda block: _memberships(block.T).T, distances, block_rows(8 * distances.shape[1])
    )


def _memberships(distances: Array) -> Array:
    distances = distances / power_of_two(distances.max(axis=0))
    nearest = jnp.where(distances > 0, distances, 1).min(axis=0)
    excess, target = (
        jnp.where(distances > nearest, distances - nearest, 0),
        math.log2(len(distances) + 1),
    )

    def weigh(log_rate: Array, excess: Array) -> Array:
        return jnp.exp(-jnp.minimum(jnp.exp(log_rate) * excess, 50))

    def bisect(halving: Array, log_rate: Array) -> Array:
        is_too_wide = weigh(log_rate, lax.stop_gradient(excess)).sum(axis=0) > target
        return log_rate + jnp.where(is_too_wide, 8, -8) * 0.5 ** halving.astype(excess.dtype)

    # Bisection has no derivative. The Newton steps after it add digits, and bring the right one.
    log_rate = lax.stop_gradient(lax.fori_loop(0, 14, bisect, jnp.full_like(nearest, 8)))
    for _ in range(1 if excess.dtype == jnp.float32 else 2):
        weights = weigh(log_rate, excess)
        surplus, slope = (
            weights.sum(axis=0) - target,
            (weights * excess).sum(axis=0) * jnp.exp(log_rate),
        )
        log_rate += safe_divide(
            surplus, lax.stop_gradient(slope * (jnp.abs(surplus) < 0.01 * slope))
        )
    return weigh(log_rate, excess)


def _either(a: Array, b: Array) -> Array:
    return a + b - a * b


@compiled
def fuzzy_graph(indices: Array, distances: Array, n: Any) -> Graph:
    """W for the first n rows."""
    weights = memberships(distances)
    is_kept = are_real(weights, n)[:, None] & (weights > 1e-12)
    return undirected(indices, jnp.where(is_kept, weights, 0), _either)


def supervised(graph: Graph, classes: Array | None) -> Graph:
    """Weaken the edges between classes, then give each row an edge of weight 1 again."""
    return graph if classes is None else _supervised(graph, classes)


@compiled
def _supervised(graph: Graph, classes: Array) -> Graph:
    def weakened(w: Array, own: Array, other: Array) -> Array:
        known = jnp.where(own == other, w, _OTHER_CLASS * w)
        return jnp.where((own < 0) | (other < 0), _UNKNOWN_CLASS * w, known)

    graph = reweighted(graph, weakened, classes)
    largest = (
        jnp.zeros(graph.n_rows, graph._weights.dtype)
        .at[graph._owners]
        .max(graph._weights.max(axis=0))
    )
    return reweighted(
        graph, lambda w, *ends: _either(*(safe_divide(w, end) for end in ends)), largest
    )
