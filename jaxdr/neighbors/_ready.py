"""The arguments of a method that takes a ready graph: `graph=` or `affinities=`, and their rows."""

from dataclasses import replace
from typing import Annotated, Any, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.given import Check, Given, rows_check
from jaxdr._core.arguments.metrics import EUCLIDEAN, PRECOMPUTED, Metric, as_metric
from jaxdr._core.arguments.neighbor_lists import as_neighbor_lists
from jaxdr._core.arguments.settings import as_count
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.execution.programs import compiled
from jaxdr._core.execution.rows import map_rows
from jaxdr._core.geometry.distances import paired
from jaxdr._core.geometry.rulers import ruler_for
from jaxdr._core.graph.graph import Graph, graph_of
from jaxdr._core.sparse._rows import from_csr
from jaxdr._core.values.numerics import spread_rows
from jaxdr._core.values.status import Trouble, refuse_failure, status_of
from jaxdr._core.values.tracing import is_concrete
from jaxdr.neighbors._lists import Neighbors

_OTHER_ROWS = Trouble(
    "graph_of_other_rows",
    "The graph's distances are not those of x: it was built on other rows, in another order, or "
    "by another metric. Pass the rows that it was built on, or None in place of x. A graph from "
    "another tool needs its own metric=, and distances that are not squared.",
    fatal=True,
)
_NOT_AFFINITIES = Trouble(
    "bad_affinities",
    "affinities must be finite, with none negative and some above 0. Pass the weights of edges, "
    "which are largest for the nearest rows.",
    fatal=True,
)
_N_SAMPLED = 32


def metric_with_graph(given: Given) -> Metric:
    """The call's own metric, or in place of the default, the graph's."""
    x, graph = given.raw("x"), given.raw("graph")
    if x is None:
        return PRECOMPUTED
    metric, own = as_metric(given.raw("metric", EUCLIDEAN)), getattr(graph, "_metric", None)
    if own is None or metric.name != "euclidean":
        return metric
    is_square = getattr(x, "shape", None) == (len(cast(Neighbors, graph).indices),) * 2
    return metric if own.name == "precomputed" and not is_square else own


def _metric(_: Any, name: str, given: Given) -> Metric:
    return metric_with_graph(given)


def _rows(x: Any, name: str, given: Given) -> Any:
    """Without rows, sparse distances of which all are absent."""
    import scipy.sparse  # here, to keep `import jaxdr` quick

    if x is not None:
        return takes.rows(2, sparse=True, metric=metric_with_graph).run(x, name, given)
    if given.raw("affinities") is not None:
        n, dtype = given["affinities"].n_rows, given["affinities"]._weights.dtype
    elif given.raw("graph") is not None:
        distances = as_neighbor_lists(given.raw("graph"), "graph").distances
        n, dtype = len(distances), distances.dtype
    else:
        raise TypeError(f"{name} is None. Pass the rows, or a ready graph.")
    return from_csr(scipy.sparse.csr_array((n, n), dtype=dtype))


def _graph(graph: Any, name: str, given: Given) -> Neighbors:
    x, wanted, metric = given.rows, given["n_neighbors"], metric_with_graph(given)
    found = as_neighbor_lists(graph, name, wanted, x.dtype)
    n, k = found.indices.shape
    if n != len(x) or k < (wanted or 1):
        other = f", or pass n_neighbors={k}" * (n == len(x))
        raise ValueError(
            f"graph holds {k} neighbours for each of {n} rows, but this needs {wanted or 1} "
            f"for each of {len(x)}. Build it with neighbors.search(x, {wanted or k}){other}."
        )
    own = graph._metric
    is_known = own is not None and (own.name != "precomputed" or metric.name == own.name)
    status, is_measured = found.status, is_known and given.raw("x") is not None
    if is_measured:
        differs = _differs(*lax.stop_gradient((metric, x, found.indices, found.distances)))
        status = refuse_failure(status_of({_OTHER_ROWS: differs}, status))
    # Only lists that a search of these rows would give may be searched again.
    return given.noting(
        replace(found, _metric=metric, _n_searched=n if is_measured else None), status
    )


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


def _at_most(k: Any, name: str, given: Given) -> int:
    """A ready graph with fewer neighbours is taken as it is."""
    graph, n_others = given.raw("graph"), len(given.rows) - 1
    if graph is None and given.raw("affinities") is None:
        return as_count(k, name, 1, n_others, "one less than the rows of x")
    return min(
        as_count(k, name), graph.indices.shape[1] if isinstance(graph, Neighbors) else n_others
    )


def kept_rows(x: Any, metric: Metric) -> Any:
    """What a model keeps for `transform`: of distances, only their number."""
    return jnp.zeros((0, len(x)), x.dtype) if metric.name == "precomputed" else x


def _affinities(matrix: Any, name: str, given: Given) -> Graph:
    if given.raw("graph") is not None:
        raise ValueError("graph and affinities both say which rows are neighbours. Pass one.")
    if isinstance(matrix, Neighbors):
        raise TypeError("affinities takes the weights of edges. Pass neighbours as graph=.")
    graph = matrix if isinstance(matrix, Graph) else graph_of(matrix, name)
    if given.raw("x") is not None and graph.n_rows != len(given.rows):
        raise ValueError(f"affinities has {graph.n_rows} rows, but x has {len(given.rows)}.")
    weights = np.asarray(graph._weights) if is_concrete(graph) else graph._weights
    are_fine = (weights.min() >= 0) & (weights.max() > 0) & (weights.max() < np.inf)
    return given.noting(graph, refuse_failure(status_of({_NOT_AFFINITIES: ~are_fine})))


Rows = Annotated[Any, rows_check("dense or sparse rows, or None beside a ready graph", _rows)]
Measure = Annotated[Any, takes.metric_check(_metric)]
AtMost = Annotated[int, Check("a whole number", _at_most)]
Lists = Annotated[Any, Check("a Neighbors", _graph)]
Affinities = Annotated[Any, Check("a symmetric sparse matrix, or a Graph", _affinities)]
