"""How well an embedding keeps each row's neighbours."""

from typing import Any, cast

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxdr._core import (
    ArrayLike,
    Count,
    Metric,
    MetricLike,
    Work,
    arrays,
    checks,
    compiled,
    is_sparse,
    ops,
)
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._ready import graph_inputs
from jaxdr.neighbors._search import find, without_self
from jaxdr.neighbors._sparse import sparse_search
from jaxdr.quality._anchors import Anchors, all_pairs_of, anchor_rows

_Space = tuple[Metric, Any]


@checks.public
@checks.no_derivative("A score made of ranks")
def trustworthiness(
    x: ArrayLike,
    embedding: ArrayLike,
    n_neighbors: int = 12,
    *,
    metric: MetricLike = "euclidean",
    max_rows: int | None = None,
    per_row: bool = False,
    where: ArrayLike | None = None,
) -> Array:
    """Whether neighbours in the embedding are also near in `x`: 1 is best, and 0.5 is chance.

    T = 1 - 2 / (nk(2n - 3k - 1)) Σ_i Σ_j max(0, r(i, j) - k), over the k neighbours j of i in the
    embedding, with r their rank in `x` (Venna and Kaski 2001). Takes O(n²(D + k)) time.

    Args:
        x: (n, D) rows, dense or sparse.
        embedding: (n, d) coordinates.
        n_neighbors: The number of neighbours, k, which must be less than n / 2.
        metric: The metric for `x`, as in `neighbors.search`.
        max_rows: Estimate the score from this many rows i, each still ranked against all n.
        per_row: Return the (n,) scores of the rows, whose mean is the score. A row that `max_rows`
            leaves out gets NaN.
        where: (n,) booleans, which may be traced. The other rows are ignored, and get a score of 0.

    Examples:
        >>> from jaxdr import quality
        >>> float(quality.trustworthiness([[0, 0], [1, 0], [5, 0]], [[0], [1], [5]], 1))
        1.0
    """
    inputs = checks.Inputs(work=Work.PAIRS, where=where)
    data, picture, n, anchors = _spaces(inputs, x, embedding, metric, max_rows, min_rows=3)
    scores = _rank_scores(
        picture, data, n, anchors, _under_half(inputs, n_neighbors), bool(per_row)
    )
    return inputs.result(scores, n_rows=inputs.n_rows if per_row else None)


@checks.public
@checks.no_derivative("A score made of ranks")
def continuity(
    x: ArrayLike,
    embedding: ArrayLike,
    n_neighbors: int = 12,
    *,
    metric: MetricLike = "euclidean",
    max_rows: int | None = None,
    per_row: bool = False,
    where: ArrayLike | None = None,
) -> Array:
    """Whether neighbours in `x` are also near in the embedding: 1 is best.

    This is `trustworthiness` with the two spaces swapped, and it takes the same arguments.
    """
    inputs = checks.Inputs(work=Work.PAIRS, where=where)
    data, picture, n, anchors = _spaces(inputs, x, embedding, metric, max_rows, min_rows=3)
    scores = _rank_scores(
        data, picture, n, anchors, _under_half(inputs, n_neighbors), bool(per_row)
    )
    return inputs.result(scores, n_rows=inputs.n_rows if per_row else None)


@checks.public
@checks.no_derivative("A score made of ranks")
def neighbor_recall(
    x: ArrayLike | None,
    embedding: ArrayLike,
    n_neighbors: int = 12,
    *,
    metric: MetricLike = "euclidean",
    max_rows: int | None = None,
    per_row: bool = False,
    where: ArrayLike | None = None,
    graph: Neighbors | None = None,
) -> Array:
    """The fraction of each row's k nearest neighbours in `x` that the embedding preserves.

    The arguments are those of `trustworthiness`. It costs two neighbour searches. `graph` saves the
    costly one: it holds precomputed `Neighbors` of the rows, at least k for each, and `x` may then
    be None.

    Examples:
        >>> from jaxdr import quality
        >>> quality.neighbor_recall([[0], [1], [5]], [[0], [4], [5]], 1, per_row=True).tolist()
        [1.0, 0.0, 1.0]
    """
    inputs = checks.Inputs(work=Work.PAIRS, where=where)
    if graph is None:
        data, picture, n, anchors = _spaces(inputs, x, embedding, metric, max_rows, min_rows=2)
        k = checks.as_count(
            n_neighbors, "n_neighbors", 1, inputs.n_rows - 1, "one less than the rows of x"
        )
        inputs.needs_rows(k + 1)
        scores = _recall(data, picture, n, anchors, k, bool(per_row))
        return inputs.result(scores, n_rows=inputs.n_rows if per_row else None)
    ready = graph_inputs(inputs, x, n_neighbors=n_neighbors, metric=metric, graph=graph)
    y, n = inputs.laid_out(_as_embedding(inputs, embedding, len(ready.x)))
    anchors, k = anchor_rows(inputs, max_rows, len(y)), ready.n_neighbors
    true = inputs.per_row(cast(Neighbors, ready.graph).indices)
    scores = _recall_of_graph(true, (checks.EUCLIDEAN, y), n, anchors, k, bool(per_row))
    return inputs.result(scores, n_rows=inputs.n_rows if per_row else None)


def _spaces(
    inputs: checks.Inputs,
    x: Any,
    embedding: ArrayLike,
    metric: MetricLike,
    max_rows: int | None,
    min_rows: int,
) -> tuple[_Space, _Space, Count, Anchors]:
    """The checked and padded rows and embedding, their number, and the rows to score."""
    x, measure = inputs.rows_and_metric(x, metric, min_rows=min_rows, sparse=True)
    y = _as_embedding(inputs, embedding, len(x))
    rows, n = all_pairs_of(inputs, measure, x)
    return (
        (measure, rows),
        (checks.EUCLIDEAN, inputs.per_row(y)),
        n,
        anchor_rows(inputs, max_rows, len(rows)),
    )


def _as_embedding(inputs: checks.Inputs, embedding: ArrayLike, n_rows: int) -> Array:
    embedding = inputs.kept(embedding, "embedding")
    y = inputs.noted(*checks.as_rows(embedding, checks.EUCLIDEAN, "embedding"))
    if len(y) != n_rows:
        raise ValueError(f"x has {n_rows} rows, but embedding has {len(y)}. They must match.")
    return y


def _under_half(inputs: checks.Inputs, n_neighbors: int) -> int:
    most = (inputs.n_rows - 1) // 2
    k = checks.as_count(n_neighbors, "n_neighbors", 1, most, "under half the rows")
    inputs.needs_rows(2 * k + 1)
    return k


def _neighbors_of(space: _Space, n: Count, anchors: Anchors, k: int) -> Array:
    metric, rows = space
    if anchors.is_all:
        return find(metric, rows, None, k, n).indices
    if is_sparse(rows):
        return sparse_search(metric, rows, n, None, k, anchors.rows).indices
    found = find(metric, rows, arrays.take(rows, anchors.rows), k + 1, n)
    return without_self(anchors.rows, found.indices, found.distances)[0]


@compiled
def _rank_scores(
    chosen_in: _Space, ranked_in: _Space, n: Count, anchors: Anchors, k: int, per_row: bool
) -> Array:
    metric, rows = ranked_in
    ruler = ops.ruler_for(metric, rows)

    def excess_ranks(block: tuple[Array, Array]) -> Array:
        own, chosen = block

        def at_chosen(distances: Array) -> Array:
            return jnp.take_along_axis(distances, chosen, axis=1)

        distances = ruler.distances(own, lambda d: at_chosen(d).max(1))
        columns = jnp.arange(len(rows), dtype=jnp.int32)
        distances = lax.optimization_barrier(
            jnp.where((columns == own[:, None]) | (columns >= n), jnp.inf, distances)
        )
        limits, others = at_chosen(distances)[..., None], distances[:, None]
        is_before = jnp.where(columns < chosen[..., None], others <= limits, others < limits)
        return jnp.maximum(is_before.sum(axis=2, dtype=rows.dtype) + 1 - k, 0).sum(axis=1)

    chosen = _neighbors_of(chosen_in, n, anchors, k)
    excess = arrays.map_blocks(excess_ranks, (anchors.rows, chosen), ruler.block_size)
    return 1 - _gathered(excess, anchors, len(rows), per_row) * (2 / k) / (2 * n - 3 * k - 1)


@compiled
def _recall(
    data: _Space, picture: _Space, n: Count, anchors: Anchors, k: int, per_row: bool
) -> Array:
    true, kept = (_neighbors_of(space, n, anchors, k) for space in (data, picture))
    return _gathered(_shares_kept(true, kept, data[1].dtype), anchors, len(picture[1]), per_row)


@compiled
def _recall_of_graph(
    lists: Array, picture: _Space, n: Count, anchors: Anchors, k: int, per_row: bool
) -> Array:
    shares = _shares_kept(
        lists[anchors.rows, :k], _neighbors_of(picture, n, anchors, k), picture[1].dtype
    )
    return _gathered(shares, anchors, len(lists), per_row)


def _shares_kept(true: Array, kept: Array, dtype: DTypeLike) -> Array:
    def share(true: Array, kept: Array) -> Array:
        return (true[:, None] == kept).sum(dtype=dtype) / len(kept)

    return arrays.map_rows(share, true, kept)


def _gathered(scores: Array, anchors: Anchors, size: int, per_row: bool) -> Array:
    """The anchors' mean score, or each one's in its row, among NaN."""
    if not per_row:
        return anchors.mean(scores)
    if anchors.is_all:
        return scores
    return jnp.full(size, jnp.nan, scores.dtype).at[anchors.rows].set(scores)
