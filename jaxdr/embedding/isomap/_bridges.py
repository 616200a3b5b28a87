"""Joining the parts of a neighbour graph by their shortest bridges."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.execution.blocks import arg_min, block_rows, over_selected
from jaxdr._core.execution.programs import compiled
from jaxdr._core.geometry.distances import common_unit, distance_table, paired
from jaxdr._core.graph.graph import Graph, undirected
from jaxdr._core.graph.layout import WIDTH
from jaxdr._core.values.tracing import bucket, is_concrete
from jaxdr.neighbors import Neighbors


def connected(metric: Metric, x: Array, found: Neighbors) -> tuple[Graph, Array]:
    """The undirected graph with the shortest bridges that join its parts, and how many it had."""
    graph = undirected(found.indices, found.distances)
    parts, n_parts = graph.parts()
    most_bridges = len(x) // (found.indices.shape[1] + 1) - 1
    n_slots = int(n_parts) - 1 if is_concrete(n_parts) else most_bridges
    if n_slots <= 0:
        return graph, n_parts
    return _bridged(graph, metric, x, parts, n_parts, bucket(n_slots, 1)), n_parts


@compiled
def _bridged(
    graph: Graph, metric: Metric, x: Array, parts: Array, n_parts: Array, n_slots: int
) -> Graph:
    unit = common_unit(metric, x)
    ends = _bridges(*lax.stop_gradient((metric, x / unit)), parts, n_parts, n_slots)
    owners, targets = ends.ravel(), ends[:, ::-1].ravel()
    if metric.name == "precomputed":
        lengths = x[owners, targets]
    else:
        lengths = paired(metric, x[owners] / unit, x[targets] / unit) * unit
    lengths = jnp.where(owners == targets, 0, lengths)
    return Graph(
        jnp.concatenate([graph._owners, owners]),
        jnp.hstack([graph._targets, jnp.tile(targets, (WIDTH, 1))]),
        jnp.hstack([graph._weights, jnp.tile(lengths, (WIDTH, 1))]),
        len(x),
    )


def _bridges(metric: Metric, x: Array, parts: Array, n_parts: Array, n_slots: int) -> Array:
    """(slots, 2): a spanning tree of the parts. In turn, the smallest takes its shortest exit."""
    n = len(x)

    def join_smallest(slot: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        parts, ends = state
        sizes = jnp.bincount(parts, length=n)
        is_inside = parts == jnp.argmin(jnp.where(sizes > 0, sizes, n + 1))

        def shorten(best: Any, batch: Array) -> Any:
            distances = distance_table(metric, x.at[batch].get(mode="clip"), x)
            least, others, _ = arg_min(
                jnp.where(is_inside | (batch[:, None] == n), jnp.inf, distances)
            )
            length, row, _ = arg_min(least)
            pair = jnp.stack([batch[row], others[row]])
            return jnp.minimum(length, best[0]), jnp.where(length < best[0], pair, best[1])

        none = jnp.array(jnp.inf, x.dtype), jnp.zeros(2, jnp.int32)
        pair = over_selected(is_inside, min(block_rows(n), 64), shorten, none)[1]
        return jnp.where(is_inside, parts[pair[1]], parts), ends.at[slot].set(pair)

    start = parts, jnp.zeros((n_slots, 2), jnp.int32)
    return lax.fori_loop(0, jnp.minimum(n_parts - 1, n_slots), join_smallest, start)[1]
