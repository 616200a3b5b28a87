"""The neighbour graph that a fit starts from."""

from jax import Array

from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.arguments.settings import as_count
from jaxdr._core.values.status import Status, joined
from jaxdr.neighbors._search import Neighbors, as_graph, find


def neighborhood(
    metric: Metric, x: Array, status: Status, n_neighbors: int, graph: Neighbors | None
) -> Neighbors:
    """The user's `graph`, or else a search's. Its status includes `status`."""
    k = as_count(n_neighbors, "n_neighbors", 1, len(x) - 1, "one less than the rows of x")
    if graph is None:
        return find(metric, x, None, k, status)
    graph = as_graph(graph, len(x), k)
    return Neighbors(graph.indices, graph.distances.astype(x.dtype), joined(status, graph.status))
