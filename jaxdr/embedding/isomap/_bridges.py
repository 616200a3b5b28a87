"""Joining the parts of a neighbour graph by their shortest bridges."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.execution.blocks import block_rows, over_selected
from jaxdr._core.geometry.distances import common_unit, paired, pairwise
from jaxdr._core.graph.edges import WIDTH, Edges
from jaxdr._core.graph.parts import parts_of, undirected
from jaxdr._core.values.numerics import arg_min
from jaxdr._core.values.tracing import bucket, is_concrete


def connected(metric: Metric, x: Array, indices: Array, lengths: Array) -> tuple[Edges, Array]:
    """The undirected graph with the shortest bridges that join its parts, and how many it had."""
    edges, (roots, n_parts) = undirected(indices, lengths), parts_of(indices)
    most_bridges = len(x) // (indices.shape[1] + 1) - 1
    n_slots = int(n_parts) - 1 if is_concrete(n_parts) else most_bridges
    if n_slots <= 0:
        return edges, n_parts
    return _bridged(edges, metric, x, roots, n_parts, bucket(n_slots, 1)), n_parts


@jax.jit(static_argnames="n_slots")
def _bridged(
    edges: Edges, metric: Metric, x: Array, roots: Array, n_parts: Array, n_slots: int
) -> Edges:
    unit = common_unit(metric, x)
    ends = _bridges(*lax.stop_gradient((metric, x / unit)), roots, n_parts, n_slots)
    owners, targets = ends.ravel(), ends[:, ::-1].ravel()
    if metric.name == "precomputed":
        lengths = x[owners, targets]
    else:
        lengths = paired(metric, x[owners] / unit, x[targets] / unit) * unit
    lengths = jnp.where(owners == targets, 0, lengths)
    return Edges(
        jnp.concatenate([edges.owners, owners]),
        jnp.hstack([edges.targets, jnp.tile(targets, (WIDTH, 1))]),
        jnp.hstack([edges.weights, jnp.tile(lengths, (WIDTH, 1))]),
    )


def _bridges(metric: Metric, x: Array, roots: Array, n_parts: Array, n_slots: int) -> Array:
    """(slots, 2): a spanning tree of the parts. In turn, the smallest takes its shortest exit."""
    n = len(x)

    def join_smallest(slot: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        roots, ends = state
        sizes = jnp.bincount(roots, length=n)
        is_inside = roots == jnp.argmin(jnp.where(sizes > 0, sizes, n + 1))

        def shorten(best: Any, batch: Array) -> Any:
            distances = pairwise(metric, x.at[batch].get(mode="clip"), x)
            least, others = arg_min(
                jnp.where(is_inside | (batch[:, None] == n), jnp.inf, distances)
            )
            length, row = arg_min(least)
            pair = jnp.stack([batch[row], others[row]])
            return jnp.minimum(length, best[0]), jnp.where(length < best[0], pair, best[1])

        none = jnp.array(jnp.inf, x.dtype), jnp.zeros(2, jnp.int32)
        pair = over_selected(is_inside, min(block_rows(n), 64), shorten, none)[1]
        return jnp.where(is_inside, roots[pair[1]], roots), ends.at[slot].set(pair)

    start = roots, jnp.zeros((n_slots, 2), jnp.int32)
    return lax.fori_loop(0, jnp.minimum(n_parts - 1, n_slots), join_smallest, start)[1]
