"""UMAP's weights W of the neighbour graph, which parametric maps share."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import ArrayLike, Graph, arrays, checks, compiled, ops
from jaxdr.neighbors._copies import with_copies_linked
from jaxdr.neighbors._leaves import LeafIndex
from jaxdr.neighbors._ready import (
    GraphInputs,
    fitted_neighbors,
    nodes_of,
)

_OTHER_CLASS, _UNKNOWN_CLASS = math.exp(-5), math.exp(-1)
"""The factors on an edge's weight, as in umap-learn."""


def fuzzy_simplicial_set(
    inputs: checks.Inputs,
    data: GraphInputs,
    labels: ArrayLike | None,
    *,
    keeps_duplicates: bool = False,
) -> tuple[Graph, ops.Nodes, Array | None, LeafIndex | None]:
    """W; which rows take part; each row's first copy among its neighbours; the search's index."""
    classes = None if labels is None else _as_classes(inputs.kept(labels, "labels"), len(data.x))
    if data.affinities is not None:
        weights, nodes, copies, index = data.affinities, nodes_of(data.affinities), None, None
    else:
        found, nodes = fitted_neighbors(inputs, data, data.n_neighbors)
        if keeps_duplicates:
            found, nodes = with_copies_linked(found, nodes)
        weights = ops.fuzzy_graph(found.indices, found.distances, nodes.valid)
        copies, index = _first_copies(found.indices, found.distances), found._index
    if classes is not None:
        weights = _supervised(weights, nodes, inputs.per_row(classes))
    return weights, nodes, copies, index


@compiled
def _first_copies(indices: Array, distances: Array) -> Array:
    rows = jnp.arange(len(indices), dtype=jnp.int32)
    return jnp.where(distances[:, 0] == 0, jnp.minimum(indices[:, 0], rows), rows)


def _as_classes(labels: Any, n: int) -> Array:
    """Codes, with -1 where the class is unknown."""
    codes, classes = checks.as_labels(labels, "labels", n, allow_missing=True)
    if classes is None:
        return jnp.where((jnp.ravel(labels) == -1) | jnp.isnan(jnp.ravel(labels)), -1, codes)
    if classes.dtype.kind == "f" and (classes != classes.round()).any():
        raise ValueError("labels must be classes, but holds fractions. Cut them into a few bins.")
    is_unknown = np.append(
        classes == -1 if classes.dtype.kind in "if" else [False] * len(classes), True
    )
    return jax.device_put(np.where(is_unknown[np.asarray(codes)], -1, np.asarray(codes)))


@compiled
def _supervised(graph: Graph, nodes: ops.Nodes, classes: Array) -> Graph:
    """Weaken the edges between classes, then give each row an edge of weight 1 again."""
    if nodes.firsts is not None:  # a row has the class that its known copies agree on
        highest = classes.at[nodes.firsts].max(classes)
        known = jnp.where(classes < 0, nodes.shared(highest), classes)
        classes = nodes.shared(jnp.where(known.at[nodes.firsts].min(known) == highest, highest, -1))

    def weakened(w: Array, own: Array, other: Array) -> Array:
        known = jnp.where(own == other, w, _OTHER_CLASS * w)
        return jnp.where((own < 0) | (other < 0), _UNKNOWN_CLASS * w, known)

    graph = ops.reweighted(graph, weakened, classes)
    largest = (
        jnp.zeros(graph.n_rows, graph._weights.dtype)
        .at[graph._owners]
        .max(graph._weights.max(axis=0))
    )
    return ops.reweighted(
        graph, lambda w, *ends: ops.either(*(arrays.safe_divide(w, end) for end in ends)), largest
    )
