"""Which levels of the tree to report, and which of them is the answer."""

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import Count, Graph, arrays, ops
from jaxdr.clustering.auto_clustering._pieces import Distances, silhouette
from jaxdr.clustering.auto_clustering._tree import Tree, clusters_at

N_LEVELS = 5
_MODULARITY, _ENTROPY = 0.7, 0.03
_N_TRADING, _N_STEPS = 32, 4


def level_scores(tree: Tree, distances: Distances | None) -> Array:
    """For each number of clusters: the silhouette + 0.7 modularity - 0.03 entropy of the sizes.

    The silhouette asks for compact clusters, and alone it picks two in many dimensions. Modularity
    asks for few cut edges, and alone it cuts round clusters up. The entropy settles near ties.
    """
    counts = jnp.arange(len(tree.ranks) + 1, dtype=jnp.int32)
    gains = _MODULARITY * tree.modularities - _ENTROPY * tree.entropies
    scores = jnp.cumsum(arrays.label_sums(gains, tree.ranks, len(counts)))
    # Past 64 clusters, levels that are within 3% of each other hardly differ.
    is_tried = (counts % jnp.maximum(counts // 32, 1) == 0) | (counts == tree.n_parts)
    is_tried = (is_tried & (counts < tree.finest) & (counts > 1)) | (counts == tree.finest)

    def add_silhouette(scores: Array, level: Array) -> Array:
        assert distances is not None
        return scores.at[level].add(
            silhouette(distances, clusters_at(tree.parents, tree.ranks, level[0]))
        )

    if distances is not None:
        scores = arrays.over_selected(is_tried & (counts > 1), 1, add_silhouette, scores)
    return jnp.where(is_tried, jnp.nan_to_num(scores), -jnp.inf)


def spread_levels(scores: Array, chosen: Array, finest: Array) -> Array:
    """The chosen number of clusters, and the best others that are not near each other, in order."""
    counts = jnp.arange(len(scores), dtype=jnp.int32)
    logs = jnp.log(counts.astype(scores.dtype))
    least_gap = jnp.maximum(logs[finest] / (N_LEVELS + 1), 0.4)

    def after(penalties: Array, _: None) -> tuple[Array, Array]:
        level = (scores - penalties).argmax().astype(jnp.int32)
        return with_level(penalties, level), level

    def with_level(penalties: Array, level: Array) -> Array:
        nearness = jnp.maximum(1 - jnp.abs(logs - logs[level]) / least_gap, 0)
        return jnp.maximum(penalties, jnp.where(nearness > 0, 10 + 100 * nearness, 0))

    others = lax.scan(after, with_level(jnp.zeros_like(scores), chosen), length=N_LEVELS - 1)[1]
    return jnp.sort(jnp.append(others, chosen))


def traded(
    graph: Graph,
    indices: Array,
    pieces: Array,
    clusters: Array,
    nodes: ops.Nodes,
    min_cluster_size: Count,
) -> Array:
    """The pieces, after each row has moved to the cluster where short random walks from it end.

    A merge takes a piece whole, with its stray rows. Only the largest clusters trade, and a piece
    keeps half of its rows, so that every level keeps its number of clusters.
    """
    capacity, dtype = len(clusters), graph._weights.dtype
    is_row = pieces < capacity
    labels = ops.largest_first(arrays.take(clusters, pieces, "clip"), is_row)
    degrees = ops.degrees_of(graph)[:, None]

    def walk(_: Array, ends: Array) -> Array:
        return arrays.safe_divide(graph.sum_edges(lambda w, _, other: w * other, ends), degrees)

    homes = (jnp.minimum(labels, _N_TRADING - 1)[:, None] == jnp.arange(_N_TRADING)).astype(dtype)
    wishes = lax.fori_loop(0, _N_STEPS, walk, homes).argmax(axis=1)
    is_host = arrays.take(labels, indices) == wishes[:, None]
    host = indices[jnp.arange(len(indices)), is_host.argmax(axis=1)]
    is_moving = (
        is_row
        & is_host.any(axis=1)
        & (wishes != labels)
        & (jnp.maximum(wishes, labels) < _N_TRADING - 1)
    )
    moved = nodes.shared(jnp.where(is_moving, arrays.take(pieces, host), pieces))
    sizes, n_staying = (
        arrays.label_sums(each.astype(jnp.int32), pieces, capacity)
        for each in (is_row, moved == pieces)
    )
    can_spare = (2 * n_staying >= sizes) & (n_staying >= min_cluster_size)
    return jnp.where(is_row & arrays.take(can_spare, pieces, "clip"), moved, pieces)
