"""Visit the pairs of tiles that lie within eps and can still change the answer."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.execution.blocks import over_selected
from jaxdr._core.execution.platforms import tuning
from jaxdr._core.geometry.distances import (
    FEW_COLUMNS,
    expansion_error,
    gap_sizes,
    longest_chord,
    size_at,
    squared_gap,
)
from jaxdr._core.geometry.roots import largest_square_within
from jaxdr._core.geometry.sweep import Visitor, of_tiles, rows_of, sweep
from jaxdr._core.values.numerics import matmul, take
from jaxdr.clustering.dbscan._space import Space


class Pairs(NamedTuple):
    """A batch of pairs of tiles."""

    own: Array
    """(pairs,): where the query tile's results are. Out of range for padding."""
    other: Array
    """(pairs,): the data tile."""
    sizes: Array
    """(pairs, data rows, query rows): numbers that grow with the distance."""
    limit: Array
    """The largest size that is within eps."""

    @property
    def is_near(self) -> Array:
        return self.sizes <= self.limit


def sweep_near(
    space: Space,
    ring: Any,
    is_wanted: Callable[[Any, Array, Array, Array], Array],
    visit: Callable[[Any, Pairs], Any],
    results: Any,
    needs_sizes: bool = False,
    is_open: Array | None = None,
) -> Any:
    """Fold `results = visit(results, pairs)`. Each leaf of `results` is (query tiles, size).

    `is_wanted(results, own, tile, other)` screens pairs by their latest results, which are
    indexed by `own`; `tile` is the same query tile's index in the whole. With `is_open`, a
    pair of blocks is skipped unless one of them has an open tile.
    """
    n_blocks, per_block, size = space.queries.order.shape
    reach = longest_chord(space.metric, space.eps) ** 2

    def measured(results: Any, own: Array, tile: Array, other: Array) -> Any:
        return visit(results, Pairs(own, other, *_measure(space, tile, other, needs_sizes)))

    if n_blocks * per_block == 1:
        first = [jnp.zeros(1, jnp.int32)] * 3
        is_due = is_wanted(results, *first)[0]
        return lax.cond(is_due, lambda: measured(results, *first), lambda: results)

    def wants_blocks(blocks: Array, gaps: Array) -> Array:
        if is_open is None:
            return gaps <= reach
        has_open = is_open.reshape(-1, per_block).any(axis=1)
        return (gaps <= reach) & (take(has_open, blocks)[:, None] | has_open)

    def wants_tiles(results: Any, own: Array, tile: Array, other: Array, gaps: Array) -> Array:
        return (gaps <= reach) & is_wanted(results, own, tile, other)

    n_pairs = 1 if _is_screened(space) else max(tuning().tile_elements // size**2, 1)
    visitor = Visitor(wants_blocks, wants_tiles, measured, n_pairs)
    return sweep(space.queries, space.data, ring, visitor, results)


def _is_screened(space: Space) -> bool:
    return space.metric.name == "euclidean" and space.data.columns.shape[2] > FEW_COLUMNS


def _measure(space: Space, tile: Array, other: Array, needs_sizes: bool) -> tuple[Array, Array]:
    """Sizes (pairs, data rows, query rows), and the largest size that is within eps."""
    metric, eps = space.metric, space.eps
    if space.distances is not None:
        rows, columns = of_tiles(space.queries.order, tile), of_tiles(space.data.order, other)
        return take(space.distances, (rows[:, None], columns[..., None])), eps
    a, b = rows_of(space.queries, tile), rows_of(space.data, other)
    if metric.name != "euclidean":
        return gap_sizes(metric, a[:, None], b[:, :, None]), size_at(metric, eps)
    limit = largest_square_within(eps)
    if _is_screened(space):
        return _screened_squares(a[0], b[0], limit, needs_sizes)[None], limit
    return squared_gap(a[:, None], b[:, :, None]), limit


def _screened_squares(a: Array, b: Array, limit: Array, needs_sizes: bool) -> Array:
    """By a matrix product; directly for the rows of `b` on which its rounding could tell."""
    u, v = a - a[0], b - a[0]
    norms, other_norms = (u * u).sum(axis=1), (v * v).sum(axis=1)
    squares = norms + other_norms[:, None] - matmul(v, 2 * u.T)
    error = 2 * expansion_error(a) * (norms.max() + other_norms)
    is_unsure = (squares - limit if needs_sizes else jnp.abs(squares - limit)).min(axis=1) <= error

    def settle(squares: Array, batch: Array) -> Array:
        return squares.at[batch].set(squared_gap(take(b, batch, "clip")[:, None], a), mode="drop")

    return over_selected(is_unsure, tuning().min_block_rows // 8, settle, squares)
