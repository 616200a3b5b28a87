"""The public search: its checks, its choice of kernel, and its derivative."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments.inputs import ArrayLike
from jaxdr._core.arguments.metrics import (
    BAD_METRIC,
    EUCLIDEAN,
    Metric,
    MetricLike,
    as_metric,
    as_rows,
)
from jaxdr._core.arguments.settings import as_count, as_key
from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.execution.devices import splitting
from jaxdr._core.execution.memory import check_room
from jaxdr._core.geometry.distances import common_unit, paired
from jaxdr._core.values.numerics import take, unit_rows
from jaxdr._core.values.records import record
from jaxdr._core.values.status import Status, Trouble, checked, failed, spoil, status_of
from jaxdr.neighbors._direct import direct_search
from jaxdr.neighbors._tiled import is_worth_tiling, tiled_search

_NOT_A_GRAPH = Trouble(
    "not_a_graph",
    "graph lists a row as its own neighbour, or lists rows that x does not have. Build it with "
    "neighbors.search(x, n_neighbors), without queries.",
    fatal=True,
)


@record
class Neighbors:
    """The result of `search`. Methods that build a neighbour graph take one as `graph=`."""

    indices: Array
    """(m, k): rows of `x`, nearest first. Among equal distances, the lowest index comes first."""
    distances: Array
    """(m, k)"""
    status: Status


@splitting
def search(
    x: ArrayLike,
    n_neighbors: int,
    *,
    queries: ArrayLike | None = None,
    metric: MetricLike = "euclidean",
    exact: bool = True,
    key: Array | None = None,
) -> Neighbors:
    """Find the nearest rows of `x`, for each query or for each row of `x` itself.

    At worst this takes O(mnD) time. The Euclidean, cosine and spherical metrics skip distant
    tiles of rows, which approaches O((m + n) log n) in few dimensions. Memory is O(nD + mk).
    The distances have derivatives, with the indices held fixed.

    Args:
        x: (n, D) rows; with `metric="precomputed"`, (n, n) distances.
        n_neighbors: k.
        queries: (m, D) rows, or their (m, n) distances to `x`. Without them, a row is never its
            own neighbour, though its duplicates are.
        metric: `"euclidean"`, `"cosine"`, `"manhattan"`, `"haversine"` (radians), `"earth_km"`
            (degrees), `"precomputed"`, or a JAX function of two rows.
        exact: If false, large searches may miss a few true neighbours, and are quicker.
        key: Optional. The search draws no random numbers, so the key changes nothing.

    Examples:
        >>> from jaxdr import neighbors
        >>> found = neighbors.search([[0], [1], [5]], 1)
        >>> found.indices.tolist(), found.distances.tolist()
        ([[1], [0], [1]], [[1.0], [1.0], [4.0]])
    """
    measure = as_metric(metric)
    x, status = as_rows(x, measure, min_rows=1 + (queries is None))
    statuses = [status]
    if queries is None:
        k = as_count(n_neighbors, "n_neighbors", 1, len(x) - 1, "one less than the rows of x")
    else:
        k = as_count(n_neighbors, "n_neighbors", 1, len(x), "the number of rows of x")
        queries, status = as_rows(queries, measure, "queries", n_columns=x.shape[1])
        queries, statuses = queries.astype(x.dtype), [*statuses, status]
    if key is not None:
        as_key(key, "search")
    return checked(find(measure, x, queries, k, *statuses, exact=bool(exact)))


def as_graph(graph: Any, n_rows: int, n_neighbors: int | None = None) -> Neighbors:
    """A user's `graph=`, checked, and cut to `n_neighbors` if that is given."""
    if not isinstance(graph, Neighbors):
        raise TypeError(f"graph must come from neighbors.search, but is {type(graph).__name__}.")
    n, k = graph.indices.shape
    if n != n_rows or k < (n_neighbors or 1):
        raise ValueError(
            f"graph holds {k} neighbours for each of {n} rows, but this needs {n_neighbors or 1} "
            f"for each of {n_rows}. Build it with neighbors.search(x, {n_neighbors or k})."
        )
    return checked(_cut(graph, n_neighbors or k))


@jax.jit(static_argnames="k")
def _cut(graph: Neighbors, k: int) -> Neighbors:
    n, indices = len(graph.indices), graph.indices[:, :k]
    is_wrong = (indices == jnp.arange(n)[:, None]).any() | (indices >= n).any()
    return Neighbors(
        indices, graph.distances[:, :k], status_of({_NOT_A_GRAPH: is_wrong}, graph.status)
    )


def find(
    metric: Metric, x: Array, queries: Array | None, k: int, *earlier: Status, exact: bool = True
) -> Neighbors:
    """`search` without the checks, for methods that have made their own."""
    n_bytes = 2 * len(x if queries is None else queries) * k * (4 + x.dtype.itemsize)
    check_room(n_bytes, f"A search for {k:,} neighbours", "Ask for fewer, or use fewer rows")
    plain, rows, asked, unit = _located(metric, x, queries)
    n_found = k + (queries is None)
    if plain.has_chords and is_worth_tiling(rows, asked, n_found):
        found = tiled_search(plain, rows, asked, n_found, exact)
    else:
        found = direct_search(plain, rows, rows if asked is None else asked, n_found)
    return _concluded(metric, x, queries, *found, unit, earlier)


@jax.jit
def _located(metric: Metric, x: Array, queries: Array | None) -> tuple[Metric, Array, Any, Array]:
    """Rows in a safe unit, and for the cosine as directions, which rank by Euclidean distance."""
    metric, x, queries = lax.stop_gradient((metric, x, queries))
    if metric.name == "cosine":
        metric, (x, queries) = EUCLIDEAN, jax.tree.map(unit_rows, (x, queries))
    unit = common_unit(metric, x)
    return metric, x / unit, None if queries is None else queries / unit, unit


@jax.jit
def _concluded(
    metric: Metric,
    x: Array,
    queries: Array | None,
    indices: Array,
    distances: Array,
    unit: Array,
    earlier: tuple[Status, ...],
) -> Neighbors:
    distances = (distances * unit) ** 2 / 2 if metric.name == "cosine" else distances * unit
    if queries is None:
        indices, distances = without_self(jnp.arange(len(x)), indices, distances)
    indices = jnp.minimum(indices, len(x) - 1)
    distances = _measured(distances, metric, x, x if queries is None else queries, indices)
    status = status_of({BAD_METRIC: jnp.isnan(distances).any()}, *earlier)
    return Neighbors(*spoil((indices, distances), failed(status)), status)


def without_self(rows: Array, indices: Array, distances: Array) -> tuple[Array, Array]:
    """Drop each row from its own list; drop the last if duplicates have crowded the row out."""
    is_self = indices == rows[:, None]
    places = jnp.arange(indices.shape[1])
    is_past = places[:-1] >= jnp.where(is_self, places, len(places)).min(axis=1, keepdims=True)
    indices, distances = (jnp.where(is_past, a[:, 1:], a[:, :-1]) for a in (indices, distances))
    return indices, distances


@jax.custom_jvp
def _measured(distances: Array, metric: Metric, x: Array, queries: Array, indices: Array) -> Array:
    """The distances that the search found. Only a derivative has to measure them again."""
    return distances


@_measured.defjvp
def _measured_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    indices = primals[4]

    def measure(metric: Metric, x: Array, queries: Array) -> Array:
        if metric.name == "precomputed":
            return jnp.take_along_axis(queries, indices, axis=1)
        return map_blocks(
            lambda block: paired(metric, block[0][:, None], take(x, block[1])),
            (queries, indices),
            block_rows(indices.shape[1] * x.shape[1]),
        )

    return _measured(*primals), jax.jvp(measure, primals[1:4], tangents[1:4])[1]
