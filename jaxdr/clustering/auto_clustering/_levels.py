"""Which levels of the tree to report, and which of them is the answer."""

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import Count, Graph, arrays, ops
from jaxdr.clustering.auto_clustering._pieces import Distances, silhouette
from jaxdr.clustering.auto_clustering._tree import Tree, clusters_at

N_LEVELS = 5
_MODULARITY, _ENTROPY = 0.7, 0.15
_FINENESS = 16
_N_TRADING, _N_STEPS = 32, 4


def level_scores(tree: Tree, distances: Distances | None) -> Array:
    """For each number of clusters: silhouette / (1 + 0.15 · the sizes' entropy) + 0.7 · modularity.

    The silhouette asks for compact clusters, and alone it picks two in many dimensions. Modularity
    asks for few cut edges, and alone it cuts round clusters up. The entropy settles near ties.
    """
    counts = jnp.arange(len(tree.ranks) + 1, dtype=jnp.int32)
    gains = jnp.stack([tree.modularities, tree.entropies], axis=1)
    modularities, entropies = jnp.cumsum(arrays.label_sums(gains, tree.ranks, len(counts)), 0).T
    is_level = ((counts > 1) & (counts < tree.finest)) | (counts == tree.finest)
    scores = jnp.where(is_level, _MODULARITY * modularities, -jnp.inf)
    if distances is None:
        return scores

    def measure(totals: Array, level: Array) -> Array:
        clusters = clusters_at(tree.parents, tree.ranks, level[0])
        compactness = jnp.nan_to_num(silhouette(distances, clusters))
        return totals.at[level].set(scores[level] + compactness / (1 + _ENTROPY * entropies[level]))

    # Among many levels, a coarse search comes first, and two finer ones around its best.
    def search(totals: Array, fineness: Array) -> tuple[Array, None]:
        best = totals.argmax()
        is_near = (fineness == _FINENESS) | (jnp.abs(counts - best) * fineness < _FINENESS * best)
        is_due = is_near & (counts % jnp.maximum(counts // fineness, 1) == 0)
        is_due |= (counts == tree.n_parts) | (counts == tree.finest)
        return arrays.over_selected(
            is_level & is_due & (totals == -jnp.inf), 1, measure, totals
        ), None

    passes = jnp.array([_FINENESS, _FINENESS**2, _FINENESS**3], jnp.int32)
    return lax.scan(search, jnp.full_like(scores, -jnp.inf), passes)[0]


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
