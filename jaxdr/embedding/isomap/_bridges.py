"""Joining the connected components of a neighbour graph by their shortest bridges."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import (
    Boolean,
    Flag,
    Graph,
    Metric,
    Rows,
    Status,
    arrays,
    checks,
    compiled,
    is_sparse,
    ops,
    status_of,
)
from jaxdr.neighbors import Neighbors

_NO_BRIDGE = Flag(
    "no_bridge",
    "The neighbour graph has several connected components, and no distance between them is known. "
    "Pass the rows, or more neighbours, or fit each on its own.",
    fatal=True,
)


def connected(metric: Metric, x: Rows, found: Neighbors) -> tuple[Graph, Array, Status]:
    """The undirected graph, connected by the shortest bridges; and how many components it had."""
    status = checks.refuse_failure(found.status)
    graph = ops.undirected(found.indices, found.distances)
    components, n_parts = graph.parts()
    most_bridges = len(x) // (found.indices.shape[1] + 1) - 1
    n_slots = int(n_parts) - 1 if checks.is_concrete(n_parts) else most_bridges
    is_split: Boolean = np.False_
    if n_slots > 0:
        graph, is_split = _bridged(graph, metric, x, components, n_parts, arrays.bucket(n_slots, 1))
    return graph, n_parts, checks.refuse_failure(status_of({_NO_BRIDGE: is_split}, status))


@compiled
def _bridged(
    graph: Graph, metric: Metric, x: Any, components: Array, n_parts: Array, n_slots: int
) -> tuple[Graph, Array]:
    ruler = ops.ruler_for(metric, x)
    ends, lengths = ops.shortest_bridges(lax.stop_gradient(ruler), components, n_parts - 1, n_slots)
    owners, targets, is_split = ends.ravel(), ends[:, ::-1].ravel(), jnp.isinf(lengths).any()
    if is_sparse(x):
        lengths = lengths.repeat(2)
    elif metric.name == "precomputed":  # measured again, for the derivative
        lengths = x[owners, targets]
    else:
        lengths = ops.paired(metric, ruler.rows[owners], ruler.rows[targets])
    lengths = jnp.where(owners == targets, 0, lengths * ruler.unit)
    bridged = Graph(
        jnp.concatenate([graph._owners, owners]),
        jnp.hstack([graph._targets, jnp.tile(targets, (ops.WIDTH, 1))]),
        jnp.hstack([graph._weights, jnp.tile(lengths, (ops.WIDTH, 1))]),
        len(x),
    )
    return bridged, is_split
