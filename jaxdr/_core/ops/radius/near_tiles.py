"""Visit the pairs of tiles that lie within eps and can still change the answer."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core.execution.blocks import over_selected
from jaxdr._core.execution.platforms import tuning
from jaxdr._core.execution.rows import numbers_for_each, vmapped_as
from jaxdr._core.ops.geometry.distances import (
    FEW_COLUMNS,
    expansion_error,
    longest_chord,
    reduced_distance,
    reduced_radius,
    squared_distance,
)
from jaxdr._core.ops.geometry.roots import largest_square_within
from jaxdr._core.ops.geometry.sweep import Visitor, rows_of, sweep
from jaxdr._core.ops.radius.plain import Counter, counted, distances_from_row
from jaxdr._core.ops.radius.space import Space
from jaxdr._core.values.numerics import Count, matmul, take
from jaxdr._core.values.tracing import PyTree


class Pairs(NamedTuple):
    """A batch of pairs of tiles."""

    own: Array
    """(pairs,): where the query tile's results are. Out of range for padding."""
    other: Array
    """(pairs,): the data tile."""
    queries: Array
    """(pairs, size, D)"""
    rows: Array


def sweep_near(
    space: Space,
    ring: Count,
    is_wanted: Callable[[PyTree, Array, Array, Array], Array],
    visit: Callable[[PyTree, Pairs], PyTree],
    results: PyTree,
    is_open: Array | None = None,
) -> PyTree:
    """Fold `results = visit(results, pairs)`. Each leaf of `results` is (query tiles, size).

    `is_wanted(results, own, tile, other)` screens pairs by their latest results, which are
    indexed by `own`; `tile` is the same query tile's index in the whole. With `is_open`, a
    pair of blocks is skipped unless one of them has an open tile.
    """
    _, per_block, size = space.queries.order.shape
    reach = longest_chord(space.metric, space.eps) ** 2

    def measured(results: PyTree, own: Array, tile: Array, other: Array) -> PyTree:
        return visit(
            results, Pairs(own, other, rows_of(space.queries, tile), rows_of(space.data, other))
        )

    def wants_blocks(blocks: Array, gaps: Array) -> Array:
        if is_open is None:
            return gaps <= reach
        has_open = is_open.reshape(-1, per_block).any(axis=1)
        return (gaps <= reach) & (take(has_open, blocks)[:, None] | has_open)

    def wants_tiles(results: PyTree, own: Array, tile: Array, other: Array, gaps: Array) -> Array:
        return (gaps <= reach) & is_wanted(results, own, tile, other)

    n_pairs = tuning().tile_elements // size**2
    if space.metric.name == "function":
        row = jax.ShapeDtypeStruct(space.data.columns.shape[2:3], space.eps.dtype)
        n_pairs = 4 * n_pairs // max(numbers_for_each(space.metric.function, row, row), 4)
    n_pairs = 1 if _is_screened(space) else max(n_pairs, 1)
    visitor = Visitor(wants_blocks, wants_tiles, measured, n_pairs)
    return sweep(space.queries, space.data, ring, visitor, results)


def _is_screened(space: Space) -> bool:
    return space.metric.name == "euclidean" and space.data.columns.shape[2] > FEW_COLUMNS


def limit_of(space: Space) -> Array:
    """The largest of the `sizes_of` that is within eps."""
    if space.metric.name == "euclidean":
        return largest_square_within(space.eps)
    return reduced_radius(space.metric, space.eps)


def sizes_of(space: Space, pairs: Pairs, needs_sizes: bool = False) -> Array:
    """(pairs, rows, queries): numbers that grow with the distance, and take no root to compute.

    They are on the right side of the limit. Those within it are exact, if the caller `needs_sizes`.
    """
    if _is_screened(space):
        return _screened_squares(pairs.queries[0], pairs.rows[0], limit_of(space), needs_sizes)[
            None
        ]
    return reduced_distance(space.metric, pairs.queries[:, None], pairs.rows[:, :, None])


def counts_of(count: Counter, space: Space, pairs: Pairs, weights: Array) -> Array:
    """(pairs, queries): what `count` makes of each pair of tiles, and the weights of its rows."""
    limit = limit_of(space)
    if _is_screened(space):
        squares = vmapped_as(
            lambda queries, rows, limit: _screened_squares(rows, queries, limit, False)
        )
        rows = pairs.rows[0]
        return count(lambda row: squares(row, rows, limit), limit, pairs.queries[0], weights[0])[
            None
        ]

    def of_pair(queries: Array, rows: Array, weights: Array) -> Array:
        sizes = distances_from_row(reduced_distance, space.metric, rows)
        return counted(count, space.metric, sizes, limit, queries, weights)

    return jax.vmap(of_pair)(pairs.queries, pairs.rows, weights)


def _screened_squares(a: Array, b: Array, limit: Array, needs_sizes: bool) -> Array:
    """By a matrix product; directly for the rows of `b` on which its rounding could tell."""
    u, v = a - a[0], b - a[0]
    norms, other_norms = (u * u).sum(axis=1), (v * v).sum(axis=1)
    squares = norms + other_norms[:, None] - matmul(v, 2 * u.T)
    error = 2 * expansion_error(a) * (norms.max() + other_norms)
    is_unsure = (squares - limit if needs_sizes else jnp.abs(squares - limit)).min(axis=1) <= error

    def settle(squares: Array, batch: Array) -> Array:
        return squares.at[batch].set(
            squared_distance(take(b, batch, "clip")[:, None], a), mode="drop"
        )

    return over_selected(is_unsure, tuning().min_block_rows // 8, settle, squares)
