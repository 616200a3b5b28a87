"""The weights W of the neighbour graph."""

import math
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.arguments.buckets import placed_as
from jaxdr._core.arguments.given import Check, Given
from jaxdr._core.arguments.labels import as_labels
from jaxdr._core.arguments.public import concluded, public
from jaxdr._core.execution.programs import compiled
from jaxdr._core.graph.graph import Graph, as_sparse_rows, reweighted
from jaxdr._core.graph.nodes import Nodes
from jaxdr._core.graph.weights import either, fuzzy_graph
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.numerics import safe_divide
from jaxdr.neighbors import _ready as ready
from jaxdr.neighbors._graph import neighbor_graph
from jaxdr.neighbors._search import Recall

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
    recall: Recall = None,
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
    found, nodes = neighbor_graph(x, metric, n_neighbors, recall, graph)
    weights = fuzzy_graph(found.indices, found.distances, len(x))
    return concluded(as_sparse_rows(supervised(weights, nodes, labels)), found.status)


def supervised(graph: Graph, nodes: Nodes, classes: Array | None) -> Graph:
    """Weaken the edges between classes, then give each row an edge of weight 1 again."""
    return graph if classes is None else _supervised(graph, nodes, classes)


@compiled
def _supervised(graph: Graph, nodes: Nodes, classes: Array) -> Graph:
    if nodes.firsts is not None:  # a row has the class that its known copies agree on
        highest = classes.at[nodes.firsts].max(classes)
        known = jnp.where(classes < 0, nodes.shared(highest), classes)
        classes = nodes.shared(jnp.where(known.at[nodes.firsts].min(known) == highest, highest, -1))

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
        graph, lambda w, *ends: either(*(safe_divide(w, end) for end in ends)), largest
    )
