"""How well an embedding keeps each row's neighbours."""

from typing import Annotated, Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import resized
from jaxdr._core.arguments.given import Check, Given
from jaxdr._core.arguments.metrics import EUCLIDEAN, Metric, as_rows
from jaxdr._core.arguments.public import public
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.execution.blocks import map_blocks
from jaxdr._core.execution.derivatives import no_derivative
from jaxdr._core.execution.programs import compiled
from jaxdr._core.execution.rows import map_rows
from jaxdr._core.geometry.rulers import ruler_for
from jaxdr._core.values.numerics import take
from jaxdr.neighbors._search import find, without_self
from jaxdr.neighbors._sparse import sparse_search
from jaxdr.quality._anchors import Anchors, anchor_rows, padded_for


def _same_rows(embedding: Any, name: str, given: Given) -> Array:
    n, embedding = len(given.rows), given.noting(*as_rows(embedding, EUCLIDEAN, name))
    if len(embedding) != n:
        raise ValueError(f"x has {n} rows, but embedding has {len(embedding)}. They must match.")
    return embedding


_Ranked = Annotated[Any, takes.rows(3, sparse=True)]
_Embedding = Annotated[Any, Check("the same rows, embedded", _same_rows)]
_UnderHalf = Annotated[
    int, takes.count(1, lambda given: (len(given.rows) - 1) // 2, "under half the rows")
]
_Space = tuple[Metric, Any]


@public
@no_derivative("A score made of ranks")
def trustworthiness(
    x: _Ranked,
    embedding: _Embedding,
    n_neighbors: _UnderHalf = 12,
    *,
    metric: takes.Metric = "euclidean",
    max_rows: takes.Count | None = None,
) -> Array:
    """How far the embedding's neighbours are true ones: 1 is best, and 0.5 is chance.

    T = 1 - 2 / (nk(2n - 3k - 1)) Σ_i Σ_j max(0, r(i, j) - k), over the k neighbours j of i in the
    embedding, with r their rank in `x` (Venna and Kaski 2001). Takes O(n²(D + k)) time.

    Args:
        x: (n, D) rows, dense or sparse.
        embedding: (n, d) rows.
        n_neighbors: k, under n / 2.
        metric: For `x`, as in `neighbors.search`.
        max_rows: Estimate the score from this many rows i, each still ranked against all n.

    Examples:
        >>> from jaxdr import quality
        >>> float(quality.trustworthiness([[0, 0], [1, 0], [5, 0]], [[0], [1], [5]], 1))
        1.0
    """
    data, picture, n, anchors = _spaces(metric, x, embedding, max_rows)
    return _rank_score(picture, data, n, anchors, n_neighbors)


@public
@no_derivative("A score made of ranks")
def continuity(
    x: _Ranked,
    embedding: _Embedding,
    n_neighbors: _UnderHalf = 12,
    *,
    metric: takes.Metric = "euclidean",
    max_rows: takes.Count | None = None,
) -> Array:
    """How far true neighbours stay near in the embedding: `trustworthiness` the other way round."""
    return _rank_score(*_spaces(metric, x, embedding, max_rows), n_neighbors)


@public
@no_derivative("A score made of ranks")
def neighbor_recall(
    x: takes.SeveralAnyRows,
    embedding: _Embedding,
    n_neighbors: takes.UnderRows = 12,
    *,
    metric: takes.Metric = "euclidean",
    max_rows: takes.Count | None = None,
) -> Array:
    """The share of each row's k nearest in `x` that are among its k nearest in the embedding.

    The arguments are those of `trustworthiness`. It costs two neighbour searches.
    """
    return _recall(*_spaces(metric, x, embedding, max_rows), n_neighbors)


def _spaces(
    metric: Metric, x: Array, embedding: Array, max_rows: int | None
) -> tuple[_Space, _Space, Any, Anchors]:
    rows, n = padded_for(metric, x, embedding)
    picture = EUCLIDEAN, resized(embedding, len(rows))
    return (metric, rows), picture, n, anchor_rows(len(x), max_rows, len(rows))


def _neighbors_of(space: _Space, n: Any, anchors: Anchors, k: int) -> Array:
    metric, rows = space
    if anchors.is_all:
        return find(metric, rows, None, k, n).indices
    if is_sparse(rows):
        return sparse_search(metric, rows, n, None, k, anchors.rows).indices
    found = find(metric, rows, take(rows, anchors.rows), k + 1, n)
    return without_self(anchors.rows, found.indices, found.distances)[0]


@compiled
def _rank_score(chosen_in: _Space, ranked_in: _Space, n: Any, anchors: Anchors, k: int) -> Array:
    metric, rows = ranked_in
    ruler = ruler_for(metric, rows)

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
    excess = map_blocks(excess_ranks, (anchors.rows, chosen), ruler.block_size)
    return 1 - anchors.mean(excess) * (2 / k) / (2 * n - 3 * k - 1)


@compiled
def _recall(data: _Space, picture: _Space, n: Any, anchors: Anchors, k: int) -> Array:
    def share(true: Array, kept: Array) -> Array:
        return (true[:, None] == kept).sum(dtype=data[1].dtype) / k

    lists = [_neighbors_of(space, n, anchors, k) for space in (data, picture)]
    return anchors.mean(map_rows(share, *lists))
