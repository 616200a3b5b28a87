"""Rows in tiles with a box around each, and a visit to the pairs of tiles that matter."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import map_blocks, materialize, over_selected
from jaxdr._core.checks.metrics import Metric
from jaxdr._core.ops.geometry.distances import FEW_COLUMNS
from jaxdr._core.ops.geometry.index import Index, index_of
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.numerics import Count, take
from jaxdr._core.values.tracing import PyTree

OWN_TILE, OWN_BLOCK, EVERYWHERE = 0, 1, 2
"""The rings of a sweep."""
FEW_ROWS = 4096
"""Up to here, skipping tiles saves less time than sorting takes to compile."""

_BLOCKS_AT_ONCE, _BLOCK_PAIRS_AT_ONCE = 512, 256


class Tiles(NamedTuple):
    """Tiles of rows, in blocks of several tiles."""

    order: Array
    """(blocks, tiles, size): the row in each place."""
    columns: Array
    """(blocks, tiles, D, size)"""
    low: Array
    """(blocks, tiles, axes): one corner of each tile's box."""
    high: Array


def boxed(
    metric: Metric,
    x: Array,
    points: Array,
    share: float = 0.0,
    is_apart: Array | None = None,
    size: int | None = None,
) -> tuple[Index, Tiles]:
    """The boxes are around the rows' `points`, widened by a `share` of their size for rounding."""
    is_narrow = x.shape[1] <= FEW_COLUMNS
    size = size or tuning().density_tile * (1 if is_narrow else 12)
    per_block = 16 if is_narrow else 4
    located = x if metric.is_spherical else points
    index = index_of(metric, located, size, multiple=per_block, is_compact=points.shape[1] > 0)
    if is_apart is not None:
        both = index.gather(is_apart).ravel(), index.positions.ravel()
        index = replace(index, positions=lax.sort(both, num_keys=1)[1].reshape(-1, size))

    def in_blocks(per_row: Array) -> Array:
        tiles = jnp.moveaxis(index.gather(per_row), 1, -1)
        return tiles.reshape(len(tiles) // per_block, per_block, *tiles.shape[1:])

    low, high = map(in_blocks, around(points, share))
    low, high = low.min(axis=3), high.max(axis=3)
    return index, Tiles(in_blocks(jnp.arange(len(x), dtype=jnp.int32)), in_blocks(x), low, high)


def around(points: Array, share: float) -> tuple[Array, Array]:
    """The corners of a box around each point, which allows for this `share` of rounding."""
    rounding = share and share * jnp.abs(points).sum(axis=1, keepdims=True)
    return points - rounding, points + rounding


def of_tiles(parts: Array, tiles: Array) -> Array:
    """One of the fields of `Tiles`, for the tiles with these numbers."""
    return take(parts.reshape(parts.shape[0] * parts.shape[1], *parts.shape[2:]), tiles, "clip")


def rows_of(tiles: Tiles, chosen: Array) -> Array:
    """(chosen, size, D), laid out in memory by columns."""
    return materialize(of_tiles(tiles.columns, chosen)).swapaxes(1, 2)


class Visitor(NamedTuple):
    """What a sweep does. `own` is a query tile's place in the results, and `tile` in the whole."""

    wants_blocks: Callable[[Array, Array], Array]
    """(query blocks, their squared gaps from all blocks) -> which pairs to look into."""
    wants_tiles: Callable[[PyTree, Array, Array, Array, Array], Array]
    """(the latest results, own, tile, other, squared gaps) -> which pairs to visit."""
    visit: Callable[[PyTree, Array, Array, Array], PyTree]
    """(results, own, tile, other) -> results. `own` is out of range for padding."""
    n_pairs: int
    """In one visit."""


def sweep(queries: Tiles, data: Tiles, ring: Count, visitor: Visitor, results: PyTree) -> PyTree:
    """Fold the visits within a ring into `results`, each leaf of which is (query tiles, size)."""
    (n_blocks, per_block, size), n_others = queries.order.shape, len(data.order)
    slots = jnp.arange(per_block, dtype=jnp.int32)

    def sweep_blocks(part: tuple[Array, Array, Array, PyTree]) -> PyTree:
        blocks, low, high, results = part

        def visit_blocks(results: PyTree, batch: Array) -> PyTree:
            a, b = materialize(
                (batch % len(blocks), jnp.minimum(batch // len(blocks), n_others - 1))
            )
            own, tile = (
                (each * per_block)[:, None, None] + slots[:, None] for each in (a, take(blocks, a))
            )
            own, tile, other = materialize((own, tile, (b * per_block)[:, None, None] + slots))
            gaps = _squared_gaps(take(low, a), take(high, a), take(data.low, b), take(data.high, b))
            is_due = visitor.wants_tiles(results, own, tile, other, gaps)
            is_due &= (batch < len(blocks) * n_others)[:, None, None]
            is_due &= (ring > OWN_TILE) | (tile == other)

            def visit_tiles(results: PyTree, chosen: Array) -> PyTree:
                pair = jnp.minimum(chosen // per_block**2, len(batch) - 1)
                own = take(a, pair) * per_block + chosen // per_block % per_block
                tile = own + blocks[0] * per_block
                other = take(b, pair) * per_block + chosen % per_block
                own = jnp.where(chosen < is_due.size, own, len(blocks) * per_block)
                return visitor.visit(results, own, tile, other)

            return over_selected(is_due.ravel(), visitor.n_pairs, visit_tiles, results)

        gaps = _squared_gaps(low.min(1), high.max(1), data.low.min(1), data.high.max(1))
        is_due = visitor.wants_blocks(blocks, gaps)
        is_due &= (ring == EVERYWHERE) | (blocks[:, None] == jnp.arange(n_others))
        results = jax.tree.map(lambda leaf: leaf.reshape(-1, size), results)
        # A batch holds many query blocks and few others, so that the next sees what it found.
        results = over_selected(is_due.T.ravel(), _BLOCK_PAIRS_AT_ONCE, visit_blocks, results)
        return jax.tree.map(lambda leaf: leaf.reshape(-1, per_block, size), results)

    results = jax.tree.map(lambda leaf: leaf.reshape(-1, per_block, size), results)
    parts = jnp.arange(n_blocks, dtype=jnp.int32), queries.low, queries.high, results
    results = map_blocks(sweep_blocks, parts, _BLOCKS_AT_ONCE)
    return jax.tree.map(lambda leaf: leaf.reshape(-1, size), results)


def _squared_gaps(low: Array, high: Array, other_low: Array, other_high: Array) -> Array:
    """From each of some boxes (..., a, axes) to each other one."""
    corners = [jnp.moveaxis(corner, -1, 0) for corner in (low, high, other_low, other_high)]
    squares = jnp.zeros((*low.shape[:-1], other_low.shape[-2]), low.dtype)
    for low, high, other_low, other_high in zip(*materialize(corners), strict=True):
        before = other_low[..., None, :] - high[..., None]
        after = low[..., None] - other_high[..., None, :]
        squares += jnp.maximum(jnp.maximum(before, after), 0) ** 2
    return squares
