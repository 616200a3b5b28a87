"""Visit the pairs of tiles that lie within eps and can still change the answer."""

from collections.abc import Callable
from typing import NamedTuple

import jax
from jax import Array

from jaxdr._core.arrays.rows import numbers_for_each
from jaxdr._core.ops.geometry.distances import (
    longest_chord,
    reduced_distance,
    reduced_radius,
)
from jaxdr._core.ops.geometry.roots import largest_square_within
from jaxdr._core.ops.geometry.sweep import Visitor, rows_of, sweep
from jaxdr._core.ops.radius.plain import Counter, counted, distances_from_row
from jaxdr._core.ops.radius.space import Space
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.numerics import Count, take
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

    def visit_pairs(results: PyTree, own: Array, tile: Array, other: Array) -> PyTree:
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
        n_pairs = 4 * n_pairs // max(numbers_for_each(space.metric.of_two_rows, row, row), 4)
    visitor = Visitor(wants_blocks, wants_tiles, visit_pairs, max(n_pairs, 1))
    return sweep(space.queries, space.data, ring, visitor, results)


def limit_of(space: Space) -> Array:
    """The largest of the `sizes_of` that is within eps."""
    if space.metric.name == "euclidean":
        return largest_square_within(space.eps)
    return reduced_radius(space.metric, space.eps)


def sizes_of(space: Space, pairs: Pairs) -> Array:
    """(pairs, rows, queries): numbers that grow with the distance, and take no root to compute."""
    return reduced_distance(space.metric, pairs.queries[:, None], pairs.rows[:, :, None])


def counts_of(count: Counter, space: Space, pairs: Pairs, weights: Array) -> Array:
    """(pairs, queries): what `count` makes of each pair of tiles, and the weights of its rows."""
    limit = limit_of(space)

    def of_pair(queries: Array, rows: Array, weights: Array) -> Array:
        sizes = distances_from_row(reduced_distance, space.metric, rows)
        return counted(count, space.metric, sizes, limit, queries, weights)

    return jax.vmap(of_pair)(pairs.queries, pairs.rows, weights)
