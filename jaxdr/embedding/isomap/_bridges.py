"""Joining the parts of a neighbour graph by their shortest bridges."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import Flag, Graph, Metric, Status, checks, compiled, is_sparse, ops, status_of
from jaxdr.neighbors import Neighbors

_NO_BRIDGE = Flag(
    "no_bridge",
    "The neighbour graph is in parts, and no distance between them is known. Pass the rows, or "
    "more neighbours, or fit each part alone.",
    fatal=True,
)


def connected(metric: Metric, x: Any, found: Neighbors) -> tuple[Graph, Array, Status]:
    """The undirected graph with the shortest bridges that join its parts, and how many it had."""
    status, graph = (
        checks.refuse_failure(found.status),
        ops.undirected(found.indices, found.distances),
    )
    parts, n_parts = graph.parts()
    most_bridges = len(x) // (found.indices.shape[1] + 1) - 1
    n_slots = int(n_parts) - 1 if checks.is_concrete(n_parts) else most_bridges
    is_split: Any = np.False_
    if n_slots > 0:
        graph, is_split = _bridged(graph, metric, x, parts, n_parts, ops.bucket(n_slots, 1))
    return graph, n_parts, checks.refuse_failure(status_of({_NO_BRIDGE: is_split}, status))


@compiled
def _bridged(
    graph: Graph, metric: Metric, x: Any, parts: Array, n_parts: Array, n_slots: int
) -> tuple[Graph, Array]:
    ruler = ops.ruler_for(metric, x)
    ends, lengths = _bridges(lax.stop_gradient(ruler), parts, n_parts, n_slots)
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


def _bridges(ruler: ops.Ruler, parts: Array, n_parts: Array, n_slots: int) -> tuple[Array, Array]:
    """The ends and lengths of a tree over the parts: in turn, the smallest one's shortest exit."""
    n, dtype = len(parts), ruler.unit.dtype

    def join_smallest(slot: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        parts, ends, lengths = state
        sizes = jnp.bincount(parts, length=n)
        is_inside = parts == jnp.argmin(jnp.where(sizes > 0, sizes, n + 1))

        def shorten(best: Any, batch: Array) -> Any:
            distances = ruler.distances(batch)
            least, others, _ = ops.arg_min(
                jnp.where(is_inside | (batch[:, None] == n), jnp.inf, distances)
            )
            length, row, _ = ops.arg_min(least)
            pair = jnp.stack([batch[row], others[row]])
            return jnp.minimum(length, best[0]), jnp.where(length < best[0], pair, best[1])

        none = jnp.array(jnp.inf, dtype), jnp.zeros(2, jnp.int32)
        length, pair = ops.over_selected(is_inside, min(ops.block_rows(n), 64), shorten, none)
        parts = jnp.where(is_inside, parts[pair[1]], parts)
        return parts, ends.at[slot].set(pair), lengths.at[slot].set(length)

    start = parts, jnp.zeros((n_slots, 2), jnp.int32), jnp.zeros(n_slots, dtype)
    return lax.fori_loop(0, jnp.minimum(n_parts - 1, n_slots), join_smallest, start)[1:]
