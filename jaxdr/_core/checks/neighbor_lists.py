"""The neighbours that a user has found beforehand."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax.typing import DTypeLike

from jaxdr._core.runtime.programs import compiled
from jaxdr._core.values.records import is_record
from jaxdr._core.values.status import Flag, refuse_failure, status_of

_NOT_A_GRAPH = Flag(
    "not_a_graph",
    "graph lists a row as its own neighbour, or lists rows that x does not have. Build it with "
    "neighbors.search(x, n_neighbors), without queries.",
    fatal=True,
)


def as_neighbor_lists(
    graph: Any, name: str, k: int | None = None, dtype: DTypeLike | None = None
) -> Any:
    """The first `k` neighbours, with their status checked if it is concrete.

    All are in range: an absent one is listed as the row itself.
    """
    if not (is_record(graph) and hasattr(graph, "indices")):
        raise TypeError(
            f"{name} must come from neighbors.search, but is {type(graph).__name__}. Convert "
            "another tool's graph with neighbors.from_arrays or neighbors.from_scipy."
        )
    graph = replace(graph, _metric=None, _n_searched=None)
    graph = _inspected(graph, k, dtype or graph.distances.dtype)
    refuse_failure(graph.status)
    return graph


@compiled
def _inspected(graph: Any, k: int | None, dtype: DTypeLike) -> Any:
    n, indices, distances = len(graph.indices), graph.indices[:, :k], graph.distances[:, :k]
    is_wrong = (indices == jnp.arange(n)[:, None]).any() | (indices >= n).any()
    status = status_of({_NOT_A_GRAPH: is_wrong}, graph.status)
    indices = jnp.where(indices < 0, jnp.arange(n, dtype=indices.dtype)[:, None], indices)
    return type(graph)(indices.clip(0, n - 1), distances.astype(dtype), status)
