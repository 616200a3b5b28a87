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
        graph, is_split = _bridged(graph, metric, x, components, n_parts, ops.bucket(n_slots, 1))
    return graph, n_parts, checks.refuse_failure(status_of({_NO_BRIDGE: is_split}, status))


@compiled
def _bridged(
    graph: Graph, metric: Metric, x: Any, components: Array, n_parts: Array, n_slots: int
) -> tuple[Graph, Array]:
    ruler = ops.ruler_for(metric, x)
    ends, lengths = _bridges(lax.stop_gradient(ruler), components, n_parts, n_slots)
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


def _bridges(
    ruler: ops.Ruler, components: Array, n_parts: Array, n_slots: int
) -> tuple[Array, Array]:
    """The ends and lengths of a tree over the components: in turn, the smallest one's exit."""
    n, dtype = len(components), ruler.unit.dtype

    def join_smallest(slot: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        components, ends, lengths = state
        sizes = jnp.bincount(components, length=n)
        is_inside = components == jnp.argmin(jnp.where(sizes > 0, sizes, n + 1))

        def shorten(best: tuple[Array, Array], batch: Array) -> tuple[Array, Array]:
            distances = ruler.distances(batch)
            least, others, _ = ops.arg_min(
                jnp.where(is_inside | (batch[:, None] == n), jnp.inf, distances)
            )
            length, row, _ = ops.arg_min(least)
            pair = jnp.stack([batch[row], others[row]])
            return jnp.minimum(length, best[0]), jnp.where(length < best[0], pair, best[1])

        none = jnp.array(jnp.inf, dtype), jnp.zeros(2, jnp.int32)
        length, pair = ops.over_selected(is_inside, min(ops.block_rows(n), 64), shorten, none)
        components = jnp.where(is_inside, components[pair[1]], components)
        return components, ends.at[slot].set(pair), lengths.at[slot].set(length)

    start = components, jnp.zeros((n_slots, 2), jnp.int32), jnp.zeros(n_slots, dtype)
    return lax.fori_loop(0, jnp.minimum(n_parts - 1, n_slots), join_smallest, start)[1:]
