"""Hierarchical clustering's public functions."""

from typing import Annotated, Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import padded, resized
from jaxdr._core.arguments.given import Given, rows_check
from jaxdr._core.arguments.metrics import BAD_METRIC, Metric
from jaxdr._core.arguments.public import public
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.execution.derivatives import no_derivative
from jaxdr._core.execution.devices import on_every_device
from jaxdr._core.execution.loops import UNFINISHED
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES, check_memory
from jaxdr._core.execution.programs import compiled, in_turn
from jaxdr._core.geometry.duplicates import reordered, sorted_by_hash
from jaxdr._core.graph.dendrogram import dendrogram_of
from jaxdr._core.graph.forests import flattened, min_at, numbered
from jaxdr._core.graph.spanning import spanning_tree, useful_neighbors
from jaxdr._core.method.direct import direct_method
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.values.names import Named
from jaxdr._core.values.numerics import are_real, take
from jaxdr._core.values.records import record
from jaxdr._core.values.status import OVERFLOW, Status, Trouble, refuse_failure, status_of
from jaxdr._core.values.tracing import is_concrete
from jaxdr.clustering.hierarchical._linkages import Table, Ward
from jaxdr.clustering.hierarchical._rounds import merges_of
from jaxdr.neighbors import _ready as ready
from jaxdr.neighbors._new_rows import nearest_training_rows
from jaxdr.neighbors._search import find

_DISCONNECTED = Trouble(
    "disconnected",
    "The sparse distances leave the rows in several parts, which merge at an infinite height and "
    "in an order that means nothing. Store more distances.",
)


@record(saved_as="hierarchical.Hierarchical")
class Hierarchical(Named):
    """The result of `fit`.

    Attributes:
        labels: (n,) clusters, numbered in the order of their first rows.
        merges: (n - 1, 4), SciPy's linkage matrix. Row i makes cluster n + i, and holds the two
            clusters that merge, their distance, and the new size.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    labels: Array
    merges: Array
    status: Status
    _rows: Any
    _metric: Metric

    def to_scipy(self) -> np.ndarray:
        """`merges` as a float64 NumPy array, which SciPy's functions demand."""
        if not is_concrete(self) or self.merges.ndim != 2:
            raise TypeError("to_scipy takes one model, outside jit and vmap.")
        refuse_failure(self.status)
        return np.array(self.merges, np.float64)


def _rows(x: Any, name: str, given: Given) -> Any:
    linkage, metric = given["linkage"], given["metric"]
    may_be_sparse = linkage == "single" or metric.name != "precomputed"
    x = takes.rows(2, sparse=may_be_sparse, most=takes.MOST_NUMBERED // 2).run(x, name, given)
    if linkage == "ward" and (metric.name != "euclidean" or is_sparse(x)):
        raise ValueError(
            'linkage="ward" works on the centres of dense rows, under metric="euclidean". Pass '
            'linkage="average", or the embedding from pca or classical_scaling.'
        )
    return x


@direct_method
@no_derivative("hierarchical.fit")
def fit(
    x: Annotated[Any, rows_check("dense or sparse rows", _rows)],
    n_clusters: takes.UpToRows = 2,
    *,
    linkage: Literal["ward", "single", "average", "complete"] = "ward",
    metric: takes.SymmetricMetric = "euclidean",
    max_bytes: takes.Bytes = DEFAULT_MAX_BYTES,
) -> Hierarchical:
    """Merge the two nearest clusters until one is left, and undo the last `n_clusters` - 1 merges.

    Two clusters are as far apart as the least (`"single"`), mean (`"average"`) or largest
    (`"complete"`) distance between their rows. For `"ward"` (Ward 1963) it is the root of twice the
    rise in the sum of squares. Ties go by the rows' values, so row order changes no partition.

    Time is O(n²D), and for single linkage near O(n log n) in few dimensions. Ward and single take
    O(nD) memory. The others hold n x n distances.

    Args:
        x: (n, D) rows, at most 8 million; sparse too, but for Ward. Sparse distances, among which
            an absent entry means far, suit single linkage alone.
        n_clusters: For `labels`. `cut` gives other cuts of the same tree.
        linkage: `"ward"`, `"single"`, `"average"` or `"complete"`.
        metric: As in `neighbors.search`; for Ward, Euclidean. A function must be symmetric.
        max_bytes: Refuse a matrix of distances that needs more memory than this.

    Examples:
        >>> from jaxdr import hierarchical
        >>> model = hierarchical.fit([[0], [1], [5]], linkage="average")
        >>> model.labels.tolist(), model.merges.tolist()
        ([0, 0, 1], [[0.0, 1.0, 1.0, 2.0], [2.0, 3.0, 4.5, 3.0]])
    """
    is_square = metric.name == "precomputed"
    if linkage in ("average", "complete"):
        n_bytes = len(x) ** 2 * x.dtype.itemsize * (1 + is_square)
        check_memory(n_bytes, max_bytes, f"{linkage.title()} linkage", 'Use "ward" or "single"')
    rows, n = padded(x, where=not is_square, per_octave=16)
    rows, order = _in_own_order(rows, n, is_square)
    lists = None
    if linkage == "single":
        found = find(metric, rows, None, min(useful_neighbors(x), len(x) - 1), n)
        lists = found.indices, found.distances
    merges, status = _merges(metric, rows, n, order, linkage, lists)
    merges = resized(merges, len(x) - 1)
    return Hierarchical(
        _cut(merges, n_clusters, None), merges, status, ready.kept_rows(x, metric), metric
    )


@compiled
def _in_own_order(x: Any, n: Any, is_square: bool) -> tuple[Any, Array]:
    """The rows in an order that their values decide, so that ties fall alike however they come."""
    order = sorted_by_hash(x, n, ignores_columns=is_square)[0]
    return reordered(x, order, is_square), order


@in_turn
def _merges(
    metric: Metric, x: Any, n: Any, order: Array, linkage: str, lists: Any
) -> tuple[Array, Status]:
    x, order, lists = on_every_device((x, order, lists))
    sizes, is_stuck = are_real(x, n, x.dtype), jnp.array(False)
    if linkage == "single":
        ends, heights = spanning_tree(metric, x, jnp.where(sizes > 0, 0, jnp.inf + sizes), *lists)
    else:
        clusters = Ward.of(x) if linkage == "ward" else Table.of(metric, x, linkage == "average")
        ends, heights, is_stuck = merges_of(clusters, sizes)
    tree, is_broken = dendrogram_of(take(order, ends), heights, 0 * sizes, sizes)
    nodes = jnp.arange(len(tree.parents) - 1, dtype=jnp.int32)
    merge_of, names = (
        tree.parents[:-1] - len(x),
        jnp.where(nodes < len(x), nodes, nodes - len(x) + n),
    )
    children = [
        sign * min_at(jnp.full_like(nodes[: len(x) - 1], 2 * len(x)), merge_of, sign * names)
        for sign in (1, -1)
    ]
    is_nan = jnp.isnan(heights).any() | (lists is not None and jnp.isnan(lists[1]).any())
    is_infinite = (jnp.isinf(heights) & are_real(heights, n - 1)).any()
    is_listed = is_sparse(x) and metric.name == "precomputed"
    status = status_of(
        {
            BAD_METRIC: is_nan & ~is_stuck,
            _DISCONNECTED if is_listed else OVERFLOW: is_infinite,
            UNFINISHED: is_stuck | is_broken,
        }
    )
    return jnp.stack([*children, heights, tree.sizes[len(x) :]], axis=1, dtype=x.dtype), status


_UpToLeaves = Annotated[
    int, takes.count(1, lambda given: len(given["model"].labels), "the number of rows")
]


@public
def cut(
    model: takes.Model[Hierarchical],
    n_clusters: _UpToLeaves | None = None,
    *,
    height: takes.NotNegative | None = None,
) -> Array:
    """The labels (n,) of another cut: into `n_clusters`, or of all merges up to a `height`.

    Examples:
        >>> from jaxdr import hierarchical
        >>> model = hierarchical.fit([[0], [1], [5], [7]], linkage="single")
        >>> hierarchical.cut(model, 3).tolist(), hierarchical.cut(model, height=2.0).tolist()
        ([0, 0, 1, 2], [0, 0, 1, 1])
    """
    if (n_clusters is None) == (height is None):
        raise ValueError("A cut needs either n_clusters or height. Pass one of them.")
    return _cut(model.merges, n_clusters, height)


def _cut(merges: Array, n_clusters: int | None, height: Array | None) -> Array:
    n = len(merges) + 1
    steps, n_steps = padded(merges)
    return resized(_labels(steps, n_steps, np.asarray(n - (n_clusters or 1), np.int32), height), n)


@compiled
def _labels(merges: Array, n_merges: Any, n_made: Any, height: Array | None) -> Array:
    steps, n_nodes = jnp.arange(len(merges), dtype=jnp.int32), 2 * len(merges) + 1
    is_made = (steps < n_made) & (merges[:, 2] <= (jnp.inf if height is None else height))
    children = jnp.where(is_made[:, None], merges[:, :2].astype(jnp.int32), n_nodes)
    parents = (
        jnp.arange(n_nodes, dtype=jnp.int32)
        .at[children]
        .set(steps[:, None] + n_merges + 1, mode="drop")
    )
    return numbered(flattened(parents)[: len(merges) + 1], n_nodes)


@row_wise("merges")
@compiled
def predict(model: takes.Model[Hierarchical], x: takes.NewAnyRows) -> Array:
    """The cluster (m,) of each new row's nearest training row; -1 if it shares nothing."""
    indices, _, is_isolated = nearest_training_rows(*lax.stop_gradient((model, x)), 1)
    return jnp.where(is_isolated, -1, take(model.labels, indices[:, 0]))
