"""The input of a method on a neighbour graph: its rows, and any `graph=` or `affinities=`."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arrays.rows import map_rows
from jaxdr._core.checks.call import Inputs
from jaxdr._core.checks.detail import keep_distances
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.metrics import EUCLIDEAN, PRECOMPUTED, Metric, MetricLike, as_metric
from jaxdr._core.checks.neighbor_lists import as_neighbor_lists
from jaxdr._core.checks.settings import as_count, count_under_rows
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.ops.geometry.distances import paired
from jaxdr._core.ops.geometry.rulers import ruler_for
from jaxdr._core.ops.graph.graph import Graph, degrees_of, graph_of
from jaxdr._core.ops.graph.nodes import Nodes
from jaxdr._core.ops.graph.weights import gaussian_graph
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.sparse import SparseRows
from jaxdr._core.sparse._rows import Rows, from_csr
from jaxdr._core.values.numerics import spread_rows
from jaxdr._core.values.status import Flag, refuse_failure, status_of
from jaxdr._core.values.tracing import is_concrete
from jaxdr.neighbors._graph import neighbor_graph
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._search import as_recall

_OTHER_ROWS = Flag(
    "graph_of_other_rows",
    "The graph's distances are not those of x: it was built on other rows, in another order, or "
    "by another metric. Pass the rows that it was built on, or None in place of x. A graph from "
    "another tool needs its own metric=, and distances that are not squared.",
    fatal=True,
)


_NOT_AFFINITIES = Flag(
    "bad_affinities",
    "affinities must be finite, with none negative and some above 0. Pass the weights of edges, "
    "which are largest for the nearest rows.",
    fatal=True,
)


_N_SAMPLED = 32


class GraphInputs(NamedTuple):
    """The checked arguments. Without rows, `x` holds sparse distances of which all are absent."""

    x: Any
    metric: Metric
    n_neighbors: int
    """0 if the method is to choose."""
    recall: float | None
    graph: Neighbors | None
    affinities: Graph | None


def graph_inputs(
    inputs: Inputs,
    x: Any,
    *,
    n_neighbors: int | None,
    metric: MetricLike = "euclidean",
    recall: float | None = None,
    graph: Neighbors | None = None,
    affinities: ArrayLike | Graph | None = None,
    at_most: bool = False,
) -> GraphInputs:
    """With `at_most`, a ready graph that has fewer than `n_neighbors` is taken as it is."""
    measure, has_rows = _metric(x, metric, graph), x is not None
    if graph is not None or affinities is not None:
        inputs.refuse_mask(
            "graph or affinities", "Pass the rows alone, or a graph of the kept rows"
        )
    if has_rows:
        x = inputs.rows(x, metric=measure, min_rows=2, sparse=True)
        keep_distances(measure)
    weights = None if affinities is None else _affinities(inputs, affinities, x, graph)
    if not has_rows:
        x = inputs.as_data(_no_rows(graph, weights))
    k = 0
    if at_most and (graph is not None or weights is not None):
        most = graph.indices.shape[1] if isinstance(graph, Neighbors) else len(x) - 1
        k = min(as_count(n_neighbors, "n_neighbors"), most)
    elif at_most or n_neighbors is not None:
        k = count_under_rows(n_neighbors, "n_neighbors", x)
    measure = inputs.metric(measure, x)
    graph = None if graph is None else _graph(inputs, graph, x, measure, k, has_rows)
    return GraphInputs(x, measure, k, as_recall(recall), graph, weights)


def fitted_neighbors(
    inputs: Inputs,
    data: GraphInputs,
    k: int,
    *,
    with_rows: bool = True,
    for_clusters: bool = False,
) -> tuple[Neighbors, Nodes]:
    """`neighbor_graph`, laid out for the call's work. The method's rows go `with_rows` alike."""
    inputs.needs_rows(data.n_neighbors + 1)
    found, nodes = neighbor_graph(
        data.x, data.metric, k, data.recall, data.graph, for_clusters, inputs.n_kept
    )
    inputs.noted(found, found.status)
    is_square = with_rows and data.metric.name == "precomputed"
    indices, n = inputs.laid_out(found.indices, PRECOMPUTED if is_square else EUCLIDEAN)
    masks = nodes.firsts, nodes.is_linked, nodes.is_isolated
    firsts, is_linked, is_isolated = (inputs.per_row(each, fill=0) for each in masks)
    found = replace(found, indices=indices, distances=inputs.per_row(found.distances))
    return found, Nodes(firsts, is_linked, is_isolated, n)


def nodes_of(weights: Graph) -> Nodes:
    """The rows of a user's affinities that have an edge. A map would only repel the others."""
    if is_concrete(weights):
        owners = np.asarray(weights._owners)[np.asarray(weights._weights).any(axis=0)]
        if np.bincount(owners, minlength=weights.n_rows).all():
            return Nodes(n=weights.n_rows)
    return Nodes(is_linked=degrees_of(weights) > 0, n=weights.n_rows)


def gaussian_weights(
    inputs: Inputs, data: GraphInputs, *, for_clusters: bool = False
) -> tuple[Graph, Nodes]:
    """A spectral fit's weights: the given ones, or those of its ready or its own neighbours."""
    if data.affinities is not None:
        return data.affinities, Nodes()
    found, nodes = neighbor_graph(
        data.x, data.metric, data.n_neighbors, data.recall, data.graph, for_clusters
    )
    inputs.noted(found, found.status)
    return gaussian_graph(found.indices, found.distances, nodes.is_linked), nodes


def kept_rows(x: Rows, metric: Metric) -> Rows:
    """What a model keeps for `transform`: of distances, only their number."""
    return jnp.zeros((0, len(x)), x.dtype) if metric.name == "precomputed" else x


def _metric(x: ArrayLike | None, metric: MetricLike, graph: Neighbors | None) -> Metric:
    """The call's own metric, or in place of the default, the graph's."""
    if x is None:
        return PRECOMPUTED
    measure = as_metric(metric)
    if not isinstance(graph, Neighbors) or graph._metric is None or measure.name != "euclidean":
        return measure
    is_square = getattr(x, "shape", None) == (len(graph.indices),) * 2
    return measure if graph._metric.name == "precomputed" and not is_square else graph._metric


def _no_rows(graph: Neighbors | None, affinities: Graph | None) -> SparseRows:
    import scipy.sparse  # here, to keep `import jaxdr` quick

    if affinities is not None:
        n, dtype = affinities.n_rows, affinities._weights.dtype
    elif graph is not None:
        distances = as_neighbor_lists(graph, "graph").distances
        n, dtype = len(distances), distances.dtype
    else:
        raise TypeError("x is None. Pass the rows, or a precomputed graph.")
    return from_csr(scipy.sparse.csr_array((n, n), dtype=dtype))


def _graph(
    inputs: Inputs, graph: Neighbors, x: Rows, metric: Metric, wanted: int, has_rows: bool
) -> Neighbors:
    found = as_neighbor_lists(graph, "graph", wanted or None, x.dtype)
    n, k = found.indices.shape
    if n != len(x) or k < (wanted or 1):
        other = f", or pass n_neighbors={k}" * (n == len(x))
        raise ValueError(
            f"graph holds {k} neighbours for each of {n} rows, but this needs {wanted or 1} "
            f"for each of {len(x)}. Build it with neighbors.search(x, {wanted or k}){other}."
        )
    own = graph._metric
    is_known = own is not None and (own.name != "precomputed" or metric.name == own.name)
    status, is_measured = found.status, is_known and has_rows
    if is_measured:
        differs = _differs(*lax.stop_gradient((metric, x, found.indices, found.distances)))
        status = refuse_failure(status_of({_OTHER_ROWS: differs}, status))
    # Only lists that a search of these rows would give may be searched again.
    found = replace(found, _metric=metric, _n_searched=n if is_measured else None)
    return inputs.noted(found, status)


@compiled
def _differs(metric: Metric, x: Any, indices: Array, distances: Array) -> Array:
    """Measure each row's longest edge again, or for sparse rows those of a sample."""
    ruler, rows = ruler_for(metric, x), jnp.arange(len(x), dtype=jnp.int32)
    n_listed = (distances != jnp.inf).sum(axis=1)
    ends, claimed = (part[rows, n_listed - 1] for part in (indices, distances))
    claimed = jnp.where(n_listed > 0, claimed / ruler.unit, 0)
    if is_sparse(x):
        rows = jnp.asarray(spread_rows(len(x), min(len(x), _N_SAMPLED)))
        measured = ruler.distances(rows)[jnp.arange(len(rows)), ends[rows]]
    elif metric.name == "precomputed":
        measured = x[rows, ends]
    else:
        measured = map_rows(lambda row, end: paired(metric, row, ruler.rows[end]), ruler.rows, ends)
    # Other tools expand the square, which blurs the shortest distances.
    slack = 0.01 * (claimed[rows] + claimed.mean()) + 1e-5 * (metric.name == "cosine")
    return ((jnp.abs(measured - claimed[rows]) > slack) & (n_listed[rows] > 0)).any()


def _affinities(inputs: Inputs, matrix: Any, x: Rows | None, graph: Neighbors | None) -> Graph:
    if graph is not None:
        raise ValueError("graph and affinities both say which rows are neighbours. Pass one.")
    if isinstance(matrix, Neighbors):
        raise TypeError("affinities takes the weights of edges. Pass neighbours as graph=.")
    edges = matrix if isinstance(matrix, Graph) else graph_of(matrix, "affinities")
    if x is not None and edges.n_rows != len(x):
        raise ValueError(f"affinities has {edges.n_rows} rows, but x has {len(x)}.")
    weights = np.asarray(edges._weights) if is_concrete(edges) else edges._weights
    are_fine = (weights.min() >= 0) & (weights.max() > 0) & (weights.max() < np.inf)
    return inputs.noted(edges, refuse_failure(status_of({_NOT_AFFINITIES: ~are_fine})))
