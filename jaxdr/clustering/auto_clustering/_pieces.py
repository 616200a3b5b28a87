"""What the tree needs to know of the small communities, or pieces, that are its leaves."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdr._core import Graph, Metric, Role, arrays, compiled, is_sparse, ops

_N_SAMPLED, _LEAST_SAMPLED = 2048, 4


class Distances(NamedTuple):
    """Among a sample of the rows."""

    sums: Array
    """(pieces, sample): the weighted sum of the distances from a row to those of a piece."""
    pieces: Array
    """(sample,)"""
    weights: Array


def links_between(graph: Graph, pieces: Array, capacity: int) -> Array:
    """(pieces, pieces): the weight of the edges from one to another."""
    ends = arrays.take(pieces, graph._owners)[None], arrays.take(pieces, graph._targets)
    return (
        jnp.zeros((capacity, capacity), graph._weights.dtype)
        .at[ends]
        .add(graph._weights, mode="drop")
    )


@compiled(Role.MINOR_KERNEL)
def distances_to_pieces(metric: Metric, x: Any, pieces: Array, capacity: int) -> Distances:
    """Time and memory go by the sample, except that sparse rows are all measured."""
    length = min(len(pieces), _N_SAMPLED + _LEAST_SAMPLED * capacity)
    rows, weights, _ = arrays.sample_by_label(pieces, capacity, _N_SAMPLED, _LEAST_SAMPLED, length)
    pieces, weights = arrays.take(pieces, rows), weights.astype(x.dtype)
    if not (is_sparse(x) or metric.name == "precomputed"):
        x, rows = arrays.take(x, rows), jnp.arange(length, dtype=jnp.int32)
    ruler = ops.ruler_for(metric, x)

    def sums_of(block: Array) -> Array:
        table = ruler.distances(block, lambda table: table.min(axis=1, where=table > 0, initial=1))
        return arrays.label_sums(arrays.take(table.T, rows) * weights[:, None], pieces, capacity).T

    return Distances(arrays.map_blocks(sums_of, rows, ruler.block_size).T, pieces, weights)


def silhouette(distances: Distances, clusters: Array) -> Array:
    """The sample's mean silhouette, if each piece belongs to the cluster of this number."""
    capacity, weights = len(clusters), distances.weights
    own, sums = (
        arrays.take(clusters, distances.pieces),
        arrays.label_sums(distances.sums, clusters, capacity),
    )
    sizes = arrays.label_sums(weights, own, capacity)
    n_others = arrays.take(sizes, own) - weights
    inside = arrays.safe_divide(sums[own, jnp.arange(len(own))], n_others)
    is_other = (sizes > 0)[:, None] & (jnp.arange(capacity)[:, None] != own)
    outside = arrays.safe_divide(sums, sizes[:, None]).min(axis=0, where=is_other, initial=jnp.inf)
    scores = arrays.safe_divide(outside - inside, jnp.maximum(inside, outside))
    return jnp.where(n_others > 0, scores * weights, 0).sum() / weights.sum()
