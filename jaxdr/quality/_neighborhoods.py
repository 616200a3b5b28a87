"""How well an embedding keeps each row's neighbours."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments.inputs import ArrayLike
from jaxdr._core.arguments.metrics import EUCLIDEAN, Metric, MetricLike, as_metric, as_rows
from jaxdr._core.arguments.settings import as_count
from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.geometry.distances import common_unit, distances_to_within
from jaxdr._core.method.derivatives import refuse_derivative
from jaxdr._core.values.numerics import take
from jaxdr._core.values.status import Status, failed, spoil, status_of
from jaxdr.neighbors._search import find, without_self
from jaxdr.quality._anchors import anchor_rows

_Space = tuple[Metric, Array, Status]


def trustworthiness(
    x: ArrayLike,
    embedding: ArrayLike,
    n_neighbors: int = 12,
    *,
    metric: MetricLike = "euclidean",
    max_rows: int | None = None,
) -> Array:
    """How far the embedding's neighbours are true ones: 1 is best, and 0.5 is chance.

    T = 1 - 2 / (nk(2n - 3k - 1)) Σ_i Σ_j max(0, r(i, j) - k), over the k neighbours j of i in the
    embedding, with r their rank in `x` (Venna and Kaski 2001). Takes O(n²(D + k)) time.

    Args:
        x: (n, D) rows.
        embedding: (n, d) rows.
        n_neighbors: k, under n / 2.
        metric: For `x`, as in `neighbors.search`.
        max_rows: Estimate the score from this many rows i, each still ranked against all n.

    Examples:
        >>> from jaxdr import quality
        >>> float(quality.trustworthiness([[0, 0], [1, 0], [5, 0]], [[0], [1], [5]], 1))
        1.0
    """
    data, picture, k = _spaces(x, embedding, metric, n_neighbors, is_ranked=True)
    return _rank_score(picture, data, anchor_rows(len(data[1]), max_rows), k)


def continuity(
    x: ArrayLike,
    embedding: ArrayLike,
    n_neighbors: int = 12,
    *,
    metric: MetricLike = "euclidean",
    max_rows: int | None = None,
) -> Array:
    """How far true neighbours stay near in the embedding: `trustworthiness` the other way round."""
    data, picture, k = _spaces(x, embedding, metric, n_neighbors, is_ranked=True)
    return _rank_score(data, picture, anchor_rows(len(data[1]), max_rows), k)


def neighbor_recall(
    x: ArrayLike,
    embedding: ArrayLike,
    n_neighbors: int = 12,
    *,
    metric: MetricLike = "euclidean",
    max_rows: int | None = None,
) -> Array:
    """The share of each row's k nearest in `x` that are among its k nearest in the embedding.

    The arguments are those of `trustworthiness`. It costs two neighbour searches.
    """
    data, picture, k = _spaces(x, embedding, metric, n_neighbors, is_ranked=False)
    return _recall(data, picture, anchor_rows(len(data[1]), max_rows), k)


def _spaces(
    x: ArrayLike, embedding: ArrayLike, metric: MetricLike, n_neighbors: int, is_ranked: bool
) -> tuple[_Space, _Space, int]:
    measure = as_metric(metric)
    data = measure, *as_rows(x, measure, min_rows=2 + is_ranked)
    picture = EUCLIDEAN, *as_rows(embedding, EUCLIDEAN, "embedding")
    n = len(data[1])
    if len(picture[1]) != n:
        raise ValueError(f"x has {n} rows, but embedding has {len(picture[1])}. They must match.")
    limit = ((n - 1) // 2, "under half the rows") if is_ranked else (n - 1, "under the rows")
    data, picture = refuse_derivative((data, picture), "A score made of ranks")
    return data, picture, as_count(n_neighbors, "n_neighbors", 1, *limit)


def _neighbors_of(space: _Space, anchors: Array, k: int) -> Array:
    metric, rows, status = space
    if len(anchors) == len(rows):
        return jnp.maximum(find(metric, rows, None, k, status).indices, 0)
    found = find(metric, rows, take(rows, anchors), k + 1, status)
    return jnp.maximum(without_self(anchors, found.indices, found.distances)[0], 0)


@jax.jit(static_argnames="k")
def _rank_score(chosen_in: _Space, ranked_in: _Space, anchors: Array, k: int) -> Array:
    metric, rows, _ = ranked_in
    n, rows = len(rows), rows / common_unit(metric, rows)

    def excess_ranks(block: tuple[Array, Array]) -> Array:
        own, chosen = block

        def at_chosen(distances: Array) -> Array:
            return jnp.take_along_axis(distances, chosen, axis=1)

        distances = distances_to_within(
            metric, take(rows, own), rows, lambda d: at_chosen(d).max(1)
        )
        columns = jnp.arange(n, dtype=jnp.int32)
        distances = lax.optimization_barrier(jnp.where(columns == own[:, None], jnp.inf, distances))
        limits, others = at_chosen(distances)[..., None], distances[:, None]
        is_before = jnp.where(columns < chosen[..., None], others <= limits, others < limits)
        return jnp.maximum(is_before.sum(axis=2, dtype=rows.dtype) + 1 - k, 0).sum(axis=1)

    chosen = _neighbors_of(chosen_in, anchors, k)
    excess = map_blocks(
        excess_ranks, (anchors, chosen), max(block_rows(n), min(rows.shape[1], 128))
    )
    score = 1 - excess.mean() * (2 / (k * (2 * n - 3 * k - 1)))
    return spoil(score, failed(status_of({}, chosen_in[2], ranked_in[2])))


@jax.jit(static_argnames="k")
def _recall(data: _Space, picture: _Space, anchors: Array, k: int) -> Array:
    def share(block: list[Array]) -> Array:
        return (block[0][:, :, None] == block[1][:, None]).sum(axis=(1, 2), dtype=data[1].dtype) / k

    lists = [_neighbors_of(space, anchors, k) for space in (data, picture)]
    score = map_blocks(share, lists, block_rows(k * k)).mean()
    return spoil(score, failed(status_of({}, data[2], picture[2])))
