"""Visit the pairs of tiles that lie within eps and can still change the answer."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.execution.blocks import map_blocks, over_selected, stored
from jaxdr._core.execution.platforms import tuning
from jaxdr._core.geometry.distances import (
    FEW_COLUMNS,
    expansion_error,
    haversine,
    longest_chord,
    paired,
    sphere_radius,
    squared_gap,
)
from jaxdr._core.values.numerics import matmul, take
from jaxdr.clustering.dbscan._space import Space, Tiles

OWN_TILE, OWN_BLOCK, EVERYWHERE = 0, 1, 2

_BLOCKS_AT_ONCE, _BLOCK_PAIRS_AT_ONCE = 512, 256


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


def sweep(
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
    data, (n_blocks, per_block, size) = space.data, space.queries.order.shape
    if n_blocks * per_block == 1:
        first = jnp.zeros(1, jnp.int32)

        def visit_all(results: Any) -> Any:
            sizes, limit = _measure(space, space.queries, first, first, needs_sizes)
            return visit(results, Pairs(first, first, sizes, limit))

        is_due = is_wanted(results, first, first, first)[0]
        return lax.cond(is_due, visit_all, lambda results: results, results)
    reach = longest_chord(space.metric, space.eps)
    n_pairs = max(tuning().tile_elements // size**2, 1)
    n_pairs = 1 if _is_screened(space) else n_pairs

    def are_close(low: Array, high: Array, other_low: Array, other_high: Array) -> Array:
        """Whether each of some boxes (..., a, axes) lies within reach of each other one."""
        corners = [jnp.moveaxis(corner, -1, 0) for corner in (low, high, other_low, other_high)]
        squares = jnp.zeros((*low.shape[:-1], other_low.shape[-2]), low.dtype)
        for low, high, other_low, other_high in zip(*stored(corners), strict=True):
            before = other_low[..., None, :] - high[..., None]
            after = low[..., None] - other_high[..., None, :]
            squares += jnp.maximum(jnp.maximum(before, after), 0) ** 2
        return squares <= reach**2

    def sweep_blocks(part: tuple[Array, Tiles, Any]) -> Any:
        blocks, queries, results = part
        n_others = len(data.order)

        def visit_blocks(results: Any, batch: Array) -> Any:
            a, b = batch % len(blocks), jnp.minimum(batch // len(blocks), n_others - 1)
            a, b = stored((a, b))
            slots = jnp.arange(per_block, dtype=jnp.int32)
            own, other = (
                (a * per_block)[:, None, None] + slots[:, None],
                (b * per_block)[:, None, None] + slots,
            )
            tile = (take(blocks, a) * per_block)[:, None, None] + slots[:, None]
            own, other, tile = stored((own, other, tile))
            is_due = are_close(*(take(c, a) for c in queries[2:]), *(take(c, b) for c in data[2:]))
            is_due &= (batch < len(blocks) * n_others)[:, None, None] & is_wanted(
                results, own, tile, other
            )
            is_due &= (ring > OWN_TILE) | (tile == other)

            def visit_tiles(results: Any, chosen: Array) -> Any:
                pair = jnp.minimum(chosen // per_block**2, len(batch) - 1)
                own = take(a, pair) * per_block + chosen // per_block % per_block
                other = take(b, pair) * per_block + chosen % per_block
                sizes, limit = _measure(space, queries, own, other, needs_sizes)
                own = jnp.where(chosen < is_due.size, own, len(blocks) * per_block)
                return visit(results, Pairs(own, other, sizes, limit))

            return over_selected(is_due.ravel(), n_pairs, visit_tiles, results)

        is_due = are_close(
            queries.low.min(1), queries.high.max(1), data.low.min(1), data.high.max(1)
        )
        is_due &= (ring == EVERYWHERE) | (blocks[:, None] == jnp.arange(n_others))
        results = jax.tree.map(lambda leaf: leaf.reshape(-1, size), results)
        if is_open is not None:
            has_open = is_open.reshape(-1, per_block).any(axis=1)
            is_due &= take(has_open, blocks)[:, None] | has_open
        # A batch holds many query blocks and few others, so that the next sees what it found.
        results = over_selected(is_due.T.ravel(), _BLOCK_PAIRS_AT_ONCE, visit_blocks, results)
        return jax.tree.map(lambda leaf: leaf.reshape(-1, per_block, size), results)

    results = jax.tree.map(lambda leaf: leaf.reshape(-1, per_block, size), results)
    parts = jnp.arange(n_blocks, dtype=jnp.int32), space.queries, results
    results = map_blocks(sweep_blocks, parts, _BLOCKS_AT_ONCE)
    return jax.tree.map(lambda leaf: leaf.reshape(-1, size), results)


def _is_screened(space: Space) -> bool:
    return space.metric.name == "euclidean" and space.data.columns.shape[2] > FEW_COLUMNS


def _measure(
    space: Space, queries: Tiles, own: Array, other: Array, needs_sizes: bool
) -> tuple[Array, Array]:
    """Sizes (pairs, data rows, query rows), and the largest size that is within eps."""

    def pick(parts: Array, tiles: Array) -> Array:
        return take(parts.reshape(parts.shape[0] * parts.shape[1], *parts.shape[2:]), tiles)

    metric, eps = space.metric, space.eps
    if space.distances is not None:
        rows, columns = pick(queries.order, own), pick(space.data.order, other)
        return take(space.distances, (rows[:, None], columns[..., None])), eps
    a, b = stored((pick(queries.columns, own), pick(space.data.columns, other)))
    a, b = a.swapaxes(1, 2), b.swapaxes(1, 2)
    if metric.is_spherical:
        angle = eps / sphere_radius(metric)
        limit = jnp.where(angle < math.pi, jnp.sin(angle / 2) ** 2, jnp.inf)
        return haversine(metric, a[:, None], b[:, :, None]), limit
    if metric.name != "euclidean":
        return paired(metric, a[:, None], b[:, :, None]), eps
    # The largest square whose root rounds to eps or less, so that eps = sqrt(3) includes 3.
    squares = (
        jnp.square(eps).view(f"int{8 * eps.itemsize}") + jnp.arange(-2, 4, dtype=jnp.int32)
    ).view(eps.dtype)
    limit = jnp.where(jnp.sqrt(squares) <= eps, squares, 0).max()
    limit = jnp.where(jnp.isinf(eps**2), jnp.inf, limit)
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
