"""Leiden's rounds, and its public functions."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import can_pad, padded, resized
from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.execution.blocks import running_count
from jaxdr._core.execution.derivatives import no_derivative
from jaxdr._core.execution.devices import on_every_device
from jaxdr._core.execution.loops import bounded_while
from jaxdr._core.execution.programs import compiled, in_turn
from jaxdr._core.execution.sums import label_totals
from jaxdr._core.graph.forests import largest_first, min_at
from jaxdr._core.graph.graph import Graph
from jaxdr._core.graph.nodes import Nodes
from jaxdr._core.graph.weights import fuzzy_graph, memberships
from jaxdr._core.method.direct import direct_method
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.values.names import Named
from jaxdr._core.values.numerics import are_real, take
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import Status, all_clear
from jaxdr.clustering.leiden._levels import Level, aggregated, first_level
from jaxdr.clustering.leiden._moves import moved
from jaxdr.neighbors import _ready as ready
from jaxdr.neighbors._graph import neighbor_graph
from jaxdr.neighbors._new_rows import voted_labels
from jaxdr.neighbors._search import Recall


@record(saved_as="leiden.Leiden")
class Leiden(Named):
    """The result of `fit`.

    Attributes:
        labels: (n,) communities, the largest first. Each is connected.
        n_clusters: How many there are.
        modularity: At the fit's resolution.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    labels: Array
    n_clusters: Array
    modularity: Array
    status: Status
    _rows: Any
    _metric: Metric
    _n_neighbors: int = static()


@direct_method
@no_derivative("leiden.fit")
def fit(
    x: ready.Rows,
    resolution: takes.NotNegative = 1.0,
    *,
    key: takes.Key = None,
    n_neighbors: ready.AtMost = 15,
    metric: ready.Measure = "euclidean",
    recall: Recall = None,
    graph: ready.Lists = None,
    affinities: ready.Affinities = None,
    max_iter: takes.Count = 2,
) -> Leiden:
    """Maximise Σ (w_ij - γ d_i d_j / 2m) / 2m over the pairs in one community (Traag et al. 2019).

    W is `umap.affinities(x)`, d holds its row sums, and 2m is their total. Nodes move between
    communities; each community is split into connected groups; and those become the nodes of a
    smaller graph, until nothing merges. After the neighbour search, time and memory are near
    linear in the edges.

    Args:
        x: (n, D) rows, dense or sparse. With `graph` or `affinities`, it may be None.
        resolution: γ. A higher one gives more communities.
        key: The same key gives the same communities.
        n_neighbors: Without the row itself; of a ready graph, at most this many.
        metric: As in `neighbors.search`. In place of the default, a graph's own counts.
        recall: Of the neighbour search: by default 1 up to 32,768 rows, and 0.98 past that.
        graph: Ready `Neighbors` of these rows.
        affinities: W itself: a symmetric SciPy matrix, or a `toolkit.Graph`. Its diagonal is left
            out.
        max_iter: How often to go through all levels, each time from the last result.

    Examples:
        >>> import jax
        >>> from jaxdr import leiden
        >>> x = [[0], [1], [2], [50], [51], [52], [53]]
        >>> leiden.fit(x, key=jax.random.key(0), n_neighbors=2).labels.tolist()
        [1, 1, 1, 0, 0, 0, 0]
    """
    status, weights, nodes, n = all_clear(), affinities, Nodes(), len(x)
    if affinities is None:
        found, nodes = neighbor_graph(x, metric, n_neighbors, recall, graph)
        indices, n = padded(found.indices, where=can_pad(found, resolution, key), per_octave=16)
        status, nodes = found.status, nodes.padded(len(indices))
        weights = fuzzy_graph(indices, resized(found.distances, len(indices)), nodes.among(n))
    labels, n_clusters, modularity = _communities(
        weights, n, nodes, resolution, key, np.asarray(max_iter, np.int32)
    )
    return Leiden(
        resized(labels, len(x)),
        n_clusters,
        modularity,
        status,
        ready.kept_rows(x, metric),
        metric,
        n_neighbors,
    )


@functools.partial(in_turn, is_fine_grained=True)
def _communities(
    graph: Graph, n: Any, nodes: Nodes, resolution: Array, key: Array, max_iter: Any
) -> tuple[Array, Array, Array]:
    rows, salt = first_level(on_every_device(graph), n), jax.random.bits(key, dtype=jnp.uint32)
    alone = jnp.arange(graph.n_rows, dtype=jnp.int32)

    def iterate(iteration: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        labels = _through_the_levels(
            rows, best[0], resolution, salt * (2 * iteration.astype(jnp.uint32) + 1)
        )
        is_inside = take(labels, graph._owners)[:, None] == take(labels, rows.targets)
        totals = label_totals(rows.degrees, labels, len(labels))
        modularity = (rows.weights * is_inside).sum() - resolution * (totals**2).sum()
        return jax.tree.map(
            lambda *both: jnp.where(modularity < best[1], *both), best, (labels, modularity)
        )

    labels, modularity = lax.fori_loop(
        0, max_iter, iterate, (alone, jnp.full_like(resolution, -jnp.inf))
    )
    labels = largest_first(nodes.shared(labels), are_real(labels, n))
    return labels, (labels * are_real(labels, n)).max() + 1, modularity


def _through_the_levels(rows: Level, labels: Array, resolution: Array, salt: Array) -> Array:
    """Each row's node at the last level. Nodes only ever merge along edges, so it is connected."""
    nodes = jnp.arange(len(labels), dtype=jnp.int32)

    def coarsen(state: tuple[Level, Array, Array, Array]) -> tuple[Level, Array, Array, Array]:
        level, labels, homes, _ = state

        def improve(labels: Array, is_refining: Array) -> tuple[Array, Array]:
            return (
                moved(
                    level, labels, resolution, salt + level.n_nodes.astype(jnp.uint32), is_refining
                ),
            ) * 2

        labels, groups = lax.scan(improve, labels, jnp.array([False, True]))[1]
        numbers = running_count(groups == nodes) - 1
        groups, n_groups = take(numbers, groups), numbers[level.n_nodes - 1] + 1
        labels = nodes.at[groups].set(take(min_at(nodes[-1] + 0 * nodes, labels, groups), labels))
        return (
            aggregated(level, groups, n_groups),
            labels,
            take(groups, homes),
            n_groups < level.n_nodes,
        )

    start = rows, labels, nodes, jnp.array(True)
    return bounded_while(lambda state: state[3], coarsen, start, len(nodes))[0][2]


@row_wise()
@compiled
def predict(model: takes.Model[Leiden], x: takes.NewAnyRows) -> Array:
    """The community (m,) that has most weight among each new row's nearest training rows, or -1."""
    return voted_labels(model, x, memberships)
