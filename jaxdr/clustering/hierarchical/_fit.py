"""Hierarchical clustering: the merges of the nearest clusters, and cuts of their tree."""

from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import (
    ArrayLike,
    Count,
    Flag,
    Metric,
    MetricLike,
    Named,
    Role,
    RowMask,
    Rows,
    Status,
    Work,
    arrays,
    checks,
    compiled,
    is_sparse,
    loop,
    ops,
    per_row,
    record,
    status_of,
)
from jaxdr.clustering.hierarchical._agglomeration import merges_of
from jaxdr.clustering.hierarchical._linkages import Table, Ward
from jaxdr.neighbors._new_rows import nearest_training_rows
from jaxdr.neighbors._ready import kept_rows
from jaxdr.neighbors._search import find

_DISCONNECTED = Flag(
    "disconnected",
    "The sparse distances leave the rows in several connected components, which merge at an "
    "infinite height and in an order that means nothing. Store more distances.",
)


@record(saved_as="hierarchical.Hierarchical")
class Hierarchical(Named):
    """The result of `fit`.

    Attributes:
        labels: (n,) clusters, numbered in the order of their first rows.
        merges: (n - 1, 4), SciPy's linkage matrix. Row i makes cluster n + i, and holds the two
            clusters that merge, their distance, and the new size. With `where`, n counts and
            numbers only the kept rows; a traced mask leaves rows of zeros at the end.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    labels: Array = per_row()
    merges: Array
    status: Status
    _rows: Rows
    _metric: Metric
    _mask: RowMask | None = None

    def to_scipy(self) -> np.ndarray:
        """`merges` as a float64 NumPy array, which SciPy's functions demand."""
        checks.check_single(self, self.merges.ndim == 2, "to_scipy takes one model")
        checks.refuse_failure(self.status)
        return np.array(self.merges, np.float64)[np.asarray(self.merges)[:, 3] > 0]


@checks.public
@checks.no_derivative("hierarchical.fit")
def fit(
    x: ArrayLike,
    n_clusters: int = 2,
    *,
    linkage: Literal["ward", "single", "average", "complete"] = "ward",
    metric: MetricLike = "euclidean",
    distance_threshold: float | Array | None = None,
    where: ArrayLike | None = None,
    max_bytes: float = checks.DEFAULT_MAX_BYTES,
    progress: bool | None = None,
) -> Hierarchical:
    """Merge the two nearest clusters until one is left, and undo the last `n_clusters` - 1 merges.

    Two clusters are as far apart as the least (`"single"`), mean (`"average"`) or largest
    (`"complete"`) distance between their rows. For `"ward"` (Ward 1963) it is the square root of
    twice the increase in the sum of squares. Ties are broken by the rows' values, so the partition
    does not depend on the row order.

    Time is O(n²D), and for single linkage near O(n log n) in few dimensions. Ward and single take
    O(nD) memory. The others hold n x n distances.

    Args:
        x: (n, D) rows, at most 8 million; they may be sparse, except with Ward linkage. Only single
            linkage takes a sparse distance matrix, in which a missing entry means that the rows are
            far apart.
        n_clusters: The number of clusters in `labels`. `cut` gives other cuts of the same tree.
        linkage: `"ward"`, `"single"`, `"average"` or `"complete"`.
        metric: As in `neighbors.search`; for Ward, Euclidean. A function must be symmetric.
        distance_threshold: In place of `n_clusters`: make only the merges that lie below this.
        where: (n,) booleans, which may be traced. The other rows are ignored, and get the label -1.
        max_bytes: Refuse a matrix of distances that needs more memory than this.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import hierarchical
        >>> model = hierarchical.fit([[0], [1], [5]], linkage="average")
        >>> model.labels.tolist(), model.merges.tolist()
        ([0, 0, 1], [[0.0, 1.0, 1.0, 2.0], [2.0, 3.0, 4.5, 3.0]])
    """
    loop.show_progress(progress)
    checks.as_choice(linkage, "linkage", ("ward", "single", "average", "complete"))
    inputs, is_square = (
        checks.Inputs(work=Work.PAIRS, where=where),
        checks.as_metric(metric).name == "precomputed",
    )
    may_be_sparse = linkage == "single" or not is_square
    x, measure = inputs.rows_and_metric(
        x,
        metric,
        min_rows=2,
        max_rows=checks.MOST_NUMBERED // 2,
        sparse=may_be_sparse,
        symmetric=True,
    )
    if linkage == "ward" and (measure.name != "euclidean" or is_sparse(x)):
        raise ValueError(
            'linkage="ward" works on the centres of dense rows, under metric="euclidean". Pass '
            'linkage="average", or the embedding from pca or classical_scaling.'
        )
    threshold = inputs.optional_number(distance_threshold, "distance_threshold")
    k = inputs.count_up_to_rows(n_clusters, "n_clusters", x) if threshold is None else 1
    if linkage in ("average", "complete"):
        n_bytes = len(x) ** 2 * x.dtype.itemsize * (1 + is_square)
        checks.check_memory(
            n_bytes, max_bytes, f"{linkage.title()} linkage", 'Use "ward" or "single"'
        )

    rows, n = inputs.laid_out(x, measure)
    rows, order = _in_own_order(rows, n, is_square)
    if linkage == "single":
        found = find(measure, rows, None, min(ops.useful_neighbors(x), len(x) - 1), n)
        loop.stage("Merges")
        edges = _single_linkage(measure, rows, n, found.indices, found.distances)
    else:
        loop.stage("Merges")
        edges = _agglomerated(measure, rows, n, linkage)
    merges, status = _merges(edges, n, order, is_square and is_sparse(x))
    n_merges = inputs.counted(len(x), less=1)
    labels = _labels(merges, n_merges, inputs.counted(len(x), less=k), threshold, True)
    model = Hierarchical(labels, merges, status, kept_rows(x, measure), measure)
    return inputs.fitted(model, merges=n_merges)


@compiled(Role.STAGE)
def _in_own_order(x: Rows, n: Count, is_square: bool) -> tuple[Rows, Array]:
    """The rows in an order that their values decide, so that ties fall alike however they come."""
    order = ops.sorted_by_hash(x, n, ignores_columns=is_square)[0]
    return ops.reordered(x, order, is_square), order


class _Edges(NamedTuple):
    ends: Array
    """(2, n - 1): a row of each of the two clusters that merge, lowest first."""
    heights: Array
    is_nan: Array
    is_stuck: Array


@compiled(Role.SEQUENTIAL_STAGE)
def _single_linkage(metric: Metric, x: Any, n: Count, indices: Array, distances: Array) -> _Edges:
    floors = jnp.where(arrays.valid_mask(x, n), 0, jnp.inf).astype(x.dtype)
    ends, heights = ops.spanning_tree(metric, x, floors, indices, distances)
    is_nan = jnp.isnan(heights).any() | jnp.isnan(distances).any()
    return _Edges(ends, heights, is_nan, jnp.array(False))


@compiled(Role.SEQUENTIAL)
def _agglomerated(metric: Metric, x: Any, n: Count, linkage: str) -> _Edges:
    clusters = Ward.of(x) if linkage == "ward" else Table.of(metric, x, linkage == "average")
    ends, heights, is_stuck = merges_of(clusters, arrays.valid_mask(x, n, x.dtype))
    return _Edges(ends, heights, jnp.isnan(heights).any() & ~is_stuck, is_stuck)


@compiled(Role.SEQUENTIAL_STAGE)
def _merges(edges: _Edges, n: Count, order: Array, is_listed: bool) -> tuple[Array, Status]:
    """SciPy's table of the merges. Sparse distances that `is_listed` may leave rows apart."""
    heights, n_rows = edges.heights, len(order)
    sizes = arrays.valid_mask(order, n, heights.dtype)
    tree, is_broken = ops.dendrogram_of(arrays.take(order, edges.ends), heights, 0 * sizes, sizes)
    nodes = jnp.arange(len(tree.parents) - 1, dtype=jnp.int32)
    merge_of = tree.parents[:-1] - n_rows
    names = jnp.where(nodes < n_rows, nodes, nodes - n_rows + n)
    children = [
        sign * ops.min_at(jnp.full_like(nodes[: n_rows - 1], 2 * n_rows), merge_of, sign * names)
        for sign in (1, -1)
    ]
    is_infinite = (jnp.isinf(heights) & arrays.valid_mask(heights, n - 1)).any()
    status = status_of(
        {
            checks.BAD_METRIC: edges.is_nan,
            _DISCONNECTED if is_listed else checks.OVERFLOW: is_infinite,
            arrays.UNFINISHED: edges.is_stuck | is_broken,
        }
    )
    table = [*children, heights, tree.sizes[n_rows:]]
    return jnp.stack(table, axis=1, dtype=heights.dtype), status


@checks.public
def cut(
    model: Hierarchical, n_clusters: int | None = None, *, height: float | Array | None = None
) -> Array:
    """The labels (n,) of another cut: into `n_clusters`, or of all merges up to a `height`.

    Examples:
        >>> from jaxdr import hierarchical
        >>> model = hierarchical.fit([[0], [1], [5], [7]], linkage="single")
        >>> hierarchical.cut(model, 3).tolist(), hierarchical.cut(model, height=2.0).tolist()
        ([0, 0, 1, 2], [0, 0, 1, 1])
    """
    inputs = checks.Inputs(model, Hierarchical, work=Work.ROWS)
    if (n_clusters is None) == (height is None):
        raise ValueError("A cut needs either n_clusters or height. Pass one of them.")
    model = inputs.as_fitted(model)
    n, merges = len(model.labels), inputs.as_data(model.merges)
    k = 1 if n_clusters is None else inputs.count_up_to_rows(n_clusters, "n_clusters", model.labels)
    height, merges = inputs.optional_number(height, "height"), inputs.laid_out(merges)[0]
    labels = _labels(merges, inputs.counted(n, less=1), inputs.counted(n, less=k), height)
    return inputs.result(labels, n_rows=n)


@compiled(Role.STAGE)
def _labels(
    merges: Array, n_merges: Count, n_made: Count, height: Array | None, is_strict: bool = False
) -> Array:
    steps, n_nodes = jnp.arange(len(merges), dtype=jnp.int32), 2 * len(merges) + 1
    is_made = steps < n_made
    if height is not None:
        is_made &= merges[:, 2] < height if is_strict else merges[:, 2] <= height
    children = jnp.where(is_made[:, None], merges[:, :2].astype(jnp.int32), n_nodes)
    parents = (
        jnp.arange(n_nodes, dtype=jnp.int32)
        .at[children]
        .set(steps[:, None] + n_merges + 1, mode="drop")
    )
    return ops.numbered(ops.flattened(parents)[: len(merges) + 1], n_nodes)


@checks.layer
def predict(model: Hierarchical, x: ArrayLike) -> Array:
    """The cluster (m,) of each new row's nearest training row; -1 if they share no feature."""
    inputs = checks.Inputs(model, Hierarchical)
    x = inputs.new_rows(x, model._rows.shape[1], model._metric, sparse=True)
    return inputs.by_row(_predict, model, x, unused=["merges"])


@compiled
def _predict(model: Hierarchical, x: Rows) -> Array:
    indices, _, is_isolated = nearest_training_rows(*lax.stop_gradient((model, x)), 1)
    return jnp.where(is_isolated, -1, arrays.take(model.labels, indices[:, 0]))
