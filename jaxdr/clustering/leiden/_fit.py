"""Leiden: the communities of a neighbour graph."""

import numpy as np
from jax import Array

from jaxdr._core import (
    ArrayLike,
    Graph,
    Metric,
    MetricLike,
    Named,
    RowMask,
    Rows,
    Status,
    Work,
    checks,
    compiled,
    loop,
    ops,
    per_row,
    record,
    static,
)
from jaxdr.clustering._communities import communities
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._new_rows import voted_labels
from jaxdr.neighbors._ready import fitted_neighbors, graph_inputs, kept_rows


@record(saved_as="leiden.Leiden")
class Leiden(Named):
    """The result of `fit`.

    Attributes:
        labels: (n,) communities, the largest first. Each is connected.
        n_clusters: The number of clusters found.
        modularity: The modularity of the partition, at the fit's resolution.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    labels: Array = per_row()
    n_clusters: Array
    modularity: Array
    status: Status
    _rows: Rows
    _metric: Metric
    _n_neighbors: int = static()
    _firsts: Array | None = per_row(default=None)
    """(n,): each row's first copy, if the fit may have merged copies."""
    _mask: RowMask | None = None


@checks.public
@checks.no_derivative("leiden.fit")
def fit(
    x: ArrayLike | None,
    resolution: float | Array = 1.0,
    *,
    key: Array | None = None,
    n_neighbors: int = 15,
    metric: MetricLike = "euclidean",
    recall: float | None = None,
    graph: Neighbors | None = None,
    affinities: ArrayLike | Graph | None = None,
    max_iter: int = 2,
    where: ArrayLike | None = None,
    progress: bool | None = None,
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
        n_neighbors: The number of neighbours, not counting the row itself. At most this many are
            taken from a precomputed graph.
        metric: As in `neighbors.search`. If left at the default, the metric of `graph` is used.
        recall: The target recall of the neighbour search. By default it is 1 (exact) up to 32,768
            rows, and 0.98 above that.
        graph: Precomputed `Neighbors` of these rows.
        affinities: W itself: a symmetric SciPy matrix, or a `toolkit.Graph`. Its diagonal is left
            out.
        max_iter: The number of passes through all levels, each starting from the previous result.
        where: (n,) booleans, which may be traced. The other rows are ignored, and get the label -1.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> import jax
        >>> from jaxdr import leiden
        >>> x = [[0], [1], [2], [50], [51], [52], [53]]
        >>> leiden.fit(x, key=jax.random.key(0), n_neighbors=2).labels.tolist()
        [1, 1, 1, 0, 0, 0, 0]
    """
    loop.show_progress(progress)
    inputs = checks.Inputs(work=Work.EDGES, where=where)
    data = graph_inputs(
        inputs,
        x,
        n_neighbors=n_neighbors,
        at_most=True,
        metric=metric,
        recall=recall,
        graph=graph,
        affinities=affinities,
    )
    resolution, key = inputs.number(resolution, "resolution"), checks.as_key(key, "Leiden")
    n_iter = np.asarray(checks.as_count(max_iter, "max_iter"), np.int32)

    weights, nodes = data.affinities, ops.Nodes(n=len(data.x))
    if weights is None:
        found, nodes = fitted_neighbors(
            inputs, data, data.n_neighbors, with_rows=False, for_clusters=True
        )
        weights = ops.fuzzy_graph(found.indices, found.distances, nodes.valid)
    loop.stage("Communities")
    labels, n_clusters, modularity = communities(weights, nodes, resolution, key, n_iter)
    training = kept_rows(data.x, data.metric), data.metric, data.n_neighbors, nodes.firsts
    model = Leiden(labels, n_clusters, modularity, checks.all_clear(), *training)
    return inputs.fitted(model)


@checks.layer
def predict(model: Leiden, x: ArrayLike) -> Array:
    """The community (m,) of each new row, by a weighted vote of its neighbours, or -1."""
    inputs = checks.Inputs(model, Leiden)
    x = inputs.new_rows(x, model._rows.shape[1], model._metric, sparse=True)
    return inputs.by_row(_predict, model, x)


@compiled
def _predict(model: Leiden, x: Rows) -> Array:
    return voted_labels(model, x, ops.memberships)
