"""The public search: its checks, its choice of kernel, and its derivative."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arrays.blocks import block_rows, map_blocks
from jaxdr._core.arrays.derivatives import in_own_rule
from jaxdr._core.checks.boundary import public
from jaxdr._core.checks.call import Inputs
from jaxdr._core.checks.inputs import ArrayLike, is_trusted
from jaxdr._core.checks.masks import RowMask, put_back
from jaxdr._core.checks.metrics import BAD_METRIC, EUCLIDEAN, Metric, MetricLike
from jaxdr._core.checks.padding import (
    can_pad,
    padded,
    trimmed,
    widened,
    with_columns,
)
from jaxdr._core.checks.row_metrics import hellinger_points
from jaxdr._core.checks.settings import as_count, as_number
from jaxdr._core.checks.sizes import Work, is_small_table
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.ops.geometry.distances import common_unit, paired
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr._core.runtime.memory import check_room
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.progress import show_progress, stage
from jaxdr._core.values.numerics import Valid, take, unit_rows
from jaxdr._core.values.status import status_of
from jaxdr._core.values.tracing import is_concrete
from jaxdr.neighbors._approximate import approximate_search, is_worth_leaves, search_in
from jaxdr.neighbors._bits import bit_search, is_worth_packing
from jaxdr.neighbors._by_tree import is_worth_a_tree, tree_search
from jaxdr.neighbors._direct import direct_search, long_direct_search
from jaxdr.neighbors._leaves import LeafIndex
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._products import is_worth_products, product_search
from jaxdr.neighbors._sparse import sparse_search
from jaxdr.neighbors._tiled import is_worth_tiling, tiled_search

_MOST_EXACT_ROWS, _RECALL = 2**15, 0.98


def as_recall(recall: float | None) -> float | None:
    """The checked share of the true neighbours that a search is to find."""
    if recall is None:
        return None
    if not is_concrete(recall):
        raise TypeError("recall chooses the kind of search, so it cannot be traced.")
    return float(as_number(recall, "recall", np.float32, 0, 1, "all neighbours", positive=True))


@public
def search(
    x: ArrayLike,
    n_neighbors: int,
    *,
    queries: ArrayLike | None = None,
    metric: MetricLike = "euclidean",
    exact: bool = True,
    recall: float | None = None,
    where: ArrayLike | None = None,
    progress: bool | None = None,
) -> Neighbors:
    """Find the nearest rows of `x`, for each query or for each row of `x` itself.

    At worst this takes O(mnD) time. The Euclidean, cosine and spherical metrics skip distant
    blocks of rows, which approaches O((m + n) log n) in few dimensions. Memory is O(nD + mk).
    Sparse rows take O(m · nonzeros) time. For dense rows, the distances are differentiable, with
    the indices held fixed.

    Args:
        x: (n, D) rows, dense or sparse; with `metric="precomputed"`, (n, n) distances. In a sparse
            distance matrix, an absent entry means that the two rows are far apart.
        n_neighbors: The number of neighbours, k.
        queries: (m, D) rows, or their (m, n) distances to `x`. Without them, a row is never its
            own neighbour, though its duplicates are.
        metric: `"euclidean"`, `"cosine"`, `"correlation"`, `"manhattan"`, `"haversine"` (radians),
            `"earth_km"` (degrees), `"chebyshev"`, `"hamming"`, `"jaccard"`, `"hellinger"`,
            `minkowski(p)`, `"precomputed"`, or a JAX function of two rows.
        exact: Pass False for an approximate search, with `recall=0.98`.
        recall: The fraction of the true neighbours to find, at least. Below 1, a large Euclidean,
            cosine or correlation search is approximate, and is calibrated on a sample of queries.
        where: (n,) booleans, which may be traced. The other rows of `x` are nobody's neighbours.
            Without `queries`, their own lists hold the index -1 at an infinite distance.
        progress: Show a progress bar; by default in a terminal or notebook, after two seconds.

    Examples:
        >>> from jaxdr import neighbors
        >>> found = neighbors.search([[0], [1], [5]], 1)
        >>> found.indices.tolist(), found.distances.tolist()
        ([[1], [0], [1]], [[1.0], [1.0], [4.0]])
    """
    inputs, is_self = Inputs(where=where), queries is None
    x, measure = inputs.rows_and_metric(x, metric, min_rows=1 + is_self, sparse=True)
    if not is_self:
        queries = inputs.queries(queries, "queries", x, measure)
    k = as_count(n_neighbors, "n_neighbors", 1, len(x) - is_self, "the other rows of x")
    show_progress(progress)
    inputs.needs_rows(k + is_self)
    recall = as_recall(recall) or (1 if exact else _RECALL)
    found = find(measure, x, queries, k, inputs.n_kept, recall=recall, is_model=is_trusted(x))
    found = replace(found, _metric=measure, _n_searched=len(x), _index=None)
    return inputs.fitted(_among_all_rows(found, inputs.mask, is_self) if inputs.mask else found)


def _among_all_rows(found: Neighbors, mask: RowMask, is_self: bool) -> Neighbors:
    """Neighbours among the kept rows, by the caller's row numbers."""
    indices, distances = take(mask.sources, found.indices), found.distances
    if is_self:
        indices = put_back(mask, indices)
        distances = jnp.where(indices < 0, jnp.inf, put_back(mask, distances))
    return replace(found, indices=indices, distances=distances, _n_searched=len(mask.is_kept))


def find(
    metric: Metric,
    x: Any,
    queries: Any,
    k: int,
    n: Any = None,
    *,
    recall: float = 1,
    is_model: bool = False,
) -> Neighbors:
    """`search` without the checks. With `n`, the caller has padded the rows, and n are real.

    The rows of a model keep their shape from call to call, so one query does not pad them.
    """
    m = len(x if queries is None else queries)
    check_room_for_lists(m, k, x.dtype)
    stage("Neighbours")
    is_dense, n_listed = not (is_sparse(x) or is_sparse(queries)), k + (queries is None)
    if recall < 1 and is_dense and is_worth_leaves(metric, x, queries, k):
        _, rows, asked, unit = _located(metric, x, queries)  # without padding, which would show
        if near := approximate_search(rows, asked, n_listed, len(x) if n is None else n, recall):
            return replace(_as_neighbors(metric, x, queries, *near[:2], unit), _index=near[2])
    if is_model and m == 1:
        n = len(x) if n is None else n
    else:
        x, queries, n = _padded(metric, x, queries, n, is_dense)
    if metric.name == "precomputed" and queries is not None:
        x, is_dense = np.zeros((len(x), 0), x.dtype), not is_sparse(queries)
    if not is_dense:
        return trimmed(sparse_search(metric, x, n, queries, k), indices=m, distances=m)
    sizes = n, n if queries is None else m
    has_chords = metric.has_chords or metric.own_function == "hellinger"
    if is_worth_a_tree(metric, x, m, n_listed):
        found = _found(tree_search, metric, x, queries, k, sizes)
    elif has_chords and m > 1 and is_worth_tiling(x, queries, n_listed):
        found = _found(tiled_search, metric, x, queries, k, sizes)
    elif is_worth_products(metric, x, m, n_listed):
        found = _found(product_search, metric, x, queries, k, n)
    elif is_worth_packing(metric, x, queries):
        found = _found(bit_search, metric, x, queries, k, n)
    elif m * len(x) >= 2**27 and tuning().is_cpu and metric.name != "precomputed":
        found = _found(long_direct_search, metric, x, queries, k, n)
    else:  # a short search is one program, which compiles sooner
        found = compiled(_found)(direct_search, metric, x, queries, k, n)
    return trimmed(found, indices=m, distances=m)


def _padded(metric: Metric, x: Any, queries: Any, n: Any, is_dense: bool) -> tuple[Any, Any, Any]:
    """The rows and the queries in shapes that other searches share, and how many rows are real."""
    m = len(x if queries is None else queries)
    if n is None and not can_pad(metric, queries):
        n = len(x)
    elif n is None:
        x, n = padded(x, Work.EDGES, metric.name)
        if queries is not None and (m > 1 or not is_dense):
            queries = padded(queries, Work.EDGES, metric.name)[0]
    is_coarse = is_dense and metric.name in ("euclidean", "cosine")  # their tiles skip the padding
    if is_coarse and can_pad(x, queries) and is_small_table(max(len(x), m), x.shape[1]):
        x = widened(x)
        queries = with_columns(queries, x.shape[1])
    return x, queries, n


def check_room_for_lists(n_rows: int, k: int, dtype: np.dtype) -> None:
    n_bytes = 2 * n_rows * k * (4 + dtype.itemsize)
    check_room(n_bytes, f"A search for {k:,} neighbours", "Ask for fewer, or use fewer rows")


def find_in(index: LeafIndex, metric: Metric, x: Array, queries: Any, k: int) -> Neighbors:
    """`find` for dense queries, by the index that an approximate search of `x` has left."""
    _, rows, asked, unit = _located(metric, x, queries)
    return _as_neighbors(metric, x, queries, *search_in(index, rows, asked, k), unit)


def _found(
    kernel: Callable[..., Sequence[Array]],
    metric: Metric,
    x: Array,
    queries: Any,
    k: int,
    setting: object,
) -> Neighbors:
    plain, rows, asked, unit = _located(metric, x, queries)
    indices, distances = kernel(plain, rows, asked, k + (queries is None), setting)
    return _as_neighbors(metric, x, queries, indices, distances, unit)


@compiled
def _located(metric: Metric, x: Array, queries: Array | None) -> tuple[Metric, Array, Any, Array]:
    """Rows in a safe unit. For the cosine and Hellinger's, as points with Euclidean distances."""
    metric, x, queries = lax.stop_gradient((metric, x, queries))
    queries = None if queries is None else queries.astype(x.dtype)
    if metric.name == "cosine":
        metric, (x, queries) = EUCLIDEAN, jax.tree.map(unit_rows, (x, queries))
    if metric.own_function == "hellinger":
        metric, (x, queries) = EUCLIDEAN, jax.tree.map(hellinger_points, (x, queries))
    unit = common_unit(metric, x)
    return metric, x / unit, None if queries is None else queries / unit, unit


@compiled
def _as_neighbors(
    metric: Metric, x: Array, queries: Array | None, indices: Array, distances: Array, unit: Array
) -> Neighbors:
    distances = (distances * unit) ** 2 / 2 if metric.name == "cosine" else distances * unit
    if queries is None:
        indices, distances = without_self(jnp.arange(len(x)), indices, distances)
    indices, asked = jnp.minimum(indices, len(x) - 1), x if queries is None else queries
    distances = _differentiable_distances(distances, metric, x, asked.astype(x.dtype), indices)
    is_bad = np.False_ if metric.name == "euclidean" else jnp.isnan(distances).any()
    if metric.own_function == "hellinger":
        is_bad |= jnp.minimum(x.min(), asked.min()) < 0
    return Neighbors(indices, distances, status_of({BAD_METRIC: is_bad}))


def without_self(rows: Array, indices: Array, distances: Array) -> tuple[Array, Array]:
    """Drop each row from its own list; drop the last if duplicates have crowded the row out."""
    is_self = indices == rows[:, None]
    positions = jnp.arange(indices.shape[1])
    is_past = positions[:-1] >= jnp.where(is_self, positions, len(positions)).min(
        axis=1, keepdims=True
    )
    indices, distances = (jnp.where(is_past, a[:, 1:], a[:, :-1]) for a in (indices, distances))
    return indices, distances


@jax.custom_jvp
def _differentiable_distances(
    distances: Array, metric: Metric, x: Array, queries: Array, indices: Array
) -> Array:
    """The distances that the search found. Only a derivative has to measure them again."""
    return distances


@_differentiable_distances.defjvp
@at_full_precision
def _distances_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    indices = primals[4]

    def measure(metric: Metric, x: Array, queries: Array) -> Array:
        if metric.name == "precomputed":
            return jnp.take_along_axis(queries, indices, axis=1)
        return map_blocks(
            lambda block: paired(metric, block[0][:, None], take(x, block[1])),
            (queries, indices),
            block_rows(indices.shape[1] * x.shape[1]),
        )

    return in_own_rule(lambda: _differentiable_distances(*primals)), jax.jvp(
        measure, primals[1:4], tangents[1:4]
    )[1]


def neighbors_of(
    x: Any, metric: Metric, k: int, recall: float | None, n: Valid = None
) -> Neighbors:
    """A fit's search. Unless told its `recall`, it is approximate if the rows are many."""
    return find(metric, x, None, k, n, recall=recall or default_recall(len(x)))


def default_recall(n_rows: int) -> float:
    return _RECALL if n_rows > _MOST_EXACT_ROWS else 1
