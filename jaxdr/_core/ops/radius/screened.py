"""The fast form of the three passes, for many wide Euclidean rows.

The boxes of two wide tiles are seldom far apart, but one row is far from most boxes. So each tile
gathers the queries that are near its box and still need it, and meets them in a matrix product.
"""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core.arrays.blocks import map_blocks, materialize, over_selected
from jaxdr._core.arrays.rows import vmapped_as
from jaxdr._core.ops.geometry.distances import longest_chord, squared_distance
from jaxdr._core.ops.geometry.roots import largest_square_within
from jaxdr._core.ops.geometry.screening import screening_error
from jaxdr._core.ops.geometry.sweep import Tiles, of_tiles
from jaxdr._core.ops.radius.labels import Nearest, attached, connected
from jaxdr._core.ops.radius.plain import Counter
from jaxdr._core.ops.radius.space import Space
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.numerics import matmul, take
from jaxdr._core.values.records import record

T = TypeVar("T")


@record
class Screened:
    """Inside the passes, values for each row are flat, and in the order of the tiles."""

    space: Space
    rows: Array
    corners: tuple[Array, Array]
    """(queries, axes): each query's own box, which allows for the rounding of its projection."""

    def count(self, count: Counter, weights: Array, enough: Array | float) -> Array:
        """The weight within eps of each row, itself included. Counting stops at `enough`."""
        space, limit = self.space, largest_square_within(self.space.eps)
        weights = space.index.gather(weights) * space.index.is_row
        squares = vmapped_as(functools.partial(_squares, needs_sizes=False))

        def add(counts: Array, queries: Array, tile: Array) -> Array:
            columns = self._columns(tile)
            return counts + count(
                lambda row: squares(row, columns, limit), limit, queries, weights[tile]
            )

        start = jnp.where(space.index.is_row, 0, jnp.inf).astype(weights.dtype).ravel()
        counts = self._sweep(lambda counts, _: counts < enough, add, start, is_own_first=True)
        return space.index.scatter(counts.reshape(weights.shape))

    def connect(self, is_core: Array) -> Array:
        limit = largest_square_within(self.space.eps)

        def lowest_near(
            roots: Array, is_core: Array, has_hooked: Array
        ) -> tuple[Array, Array, Array]:
            least, holds_hooked = roots.min(axis=1), has_hooked.any(axis=1)

            def is_wanted(own: tuple[Array, Array], tile: Array) -> Array:
                # An edge that joined two roots before has made one of its ends hook.
                return (own[0] > least[tile]) & (own[1] | holds_hooked[tile])

            def lower(own: tuple[Array, Array], queries: Array, tile: Array) -> tuple[Array, Array]:
                columns = self._columns(tile)
                is_near = _squares(queries, columns, limit, needs_sizes=False) <= limit
                return jnp.minimum(own[0], jnp.where(is_near, roots[tile], jnp.inf).min(1)), own[1]

            start = jnp.where(is_core, roots, -1).ravel(), has_hooked.ravel()
            lowest = self._sweep(is_wanted, lower, start)[0].reshape(roots.shape)
            has_hooked = is_core & (lowest < roots)
            return lowest, has_hooked, has_hooked.any()

        return connected(lowest_near, self.space, is_core, lambda is_core: is_core)

    def attach(self, core_labels: Array, is_loose: Array) -> Array:
        limit = largest_square_within(self.space.eps)

        def improved(best: Nearest, is_asked: Array, is_core: Array, priorities: Array) -> Nearest:
            has_core = is_core.any(axis=1)

            def improve(best: Nearest, queries: Array, tile: Array) -> Nearest:
                bound = jnp.minimum(best.size, limit)
                squares = _squares(queries, self._columns(tile), bound, True, is_core[tile])
                squares = materialize(jnp.where(squares <= limit, squares, jnp.inf))
                size = jnp.minimum(best.size, squares.min(axis=1))
                return best.with_rows(size, squares, priorities[tile])

            best = jax.tree.map(jnp.ravel, best._replace(size=jnp.where(is_asked, best.size, -1)))
            best = self._sweep(lambda best, tile: (best.size >= 0) & has_core[tile], improve, best)
            return Nearest(*(part.reshape(is_asked.shape) for part in best))

        return attached(improved, self.space, self.rows, core_labels, is_loose)

    def _columns(self, tile: Array) -> Array:
        return materialize(of_tiles(self.space.data.columns, tile))

    def _sweep(
        self,
        is_wanted: Callable[[T, Array], Array],
        visit: Callable[[T, Array, Array], T],
        results: T,
        is_own_first: bool = False,
    ) -> T:
        """`results = visit(results, queries, tile)`, for the queries that want a near tile.

        Tiles come in their order, or if `is_own_first`, from those of the queries on.
        """
        space, size = self.space, tuning().search_tile
        n_tiles, reach = len(space.index.positions), longest_chord(space.metric, space.eps) ** 2
        low, high = (of_tiles(part, jnp.arange(n_tiles)) for part in space.data[2:])

        def sweep_block(block: tuple[Array, Array, tuple[Array, Array], T]) -> T:
            positions, queries, corners, results = block
            own_low, own_high = materialize([corner.T for corner in corners])
            first = positions[0] // space.index.positions.shape[1] * is_own_first

            def visit_tile(results: T, turn: Array) -> T:
                tile = (first + turn[0]) % n_tiles
                is_near = _squared_gaps(own_low, own_high, low[tile], high[tile]) <= reach

                def visit_queries(results: T, chosen: Array) -> T:
                    own = jax.tree.map(lambda part: take(part, chosen, "clip"), (results, queries))
                    own = materialize(own)
                    return jax.tree.map(
                        lambda old, new: old.at[chosen].set(new, mode="drop"),
                        results,
                        materialize(visit(own[0], own[1], tile)),
                    )

                return over_selected(
                    is_near & is_wanted(results, tile), size, visit_queries, results
                )

            gaps = _squared_gaps(low.T, high.T, own_low.min(axis=1), own_high.max(axis=1))
            return over_selected(jnp.roll(gaps <= reach, -first), 1, visit_tile, results)

        queries = _flat_rows(space.queries)
        rows = jnp.arange(len(queries), dtype=jnp.int32), queries, self.corners, results
        return map_blocks(sweep_block, rows, 12 * tuning().gather_rows)


def _flat_rows(tiles: Tiles) -> Array:
    return tiles.columns.swapaxes(2, 3).reshape(-1, tiles.columns.shape[2])


def _squared_gaps(low: Array, high: Array, other_low: Array, other_high: Array) -> Array:
    """From boxes (axes, boxes) to one other."""
    squares = jnp.zeros(low.shape[1], low.dtype)
    for axis in range(len(low)):
        gaps = jnp.maximum(other_low[axis] - high[axis], low[axis] - other_high[axis])
        squares += jnp.maximum(gaps, 0) ** 2
    return squares


def _squares(
    queries: Array, columns: Array, limit: Array, needs_sizes: bool, is_read: Array | bool = True
) -> Array:
    """(queries, rows) by a matrix product, and directly where its rounding could tell.

    All are on the right side of the `limit`. If the caller `needs_sizes`, those within are exact.
    """
    u, v = materialize((queries - columns[:, 0], columns - columns[:, :1]))
    ones, far = jnp.ones(len(v), v.dtype), jnp.where(is_read, 0, jnp.inf).astype(v.dtype)
    own, norms = materialize((matmul(u * u, ones), matmul(ones, v * v)))
    squares = materialize(own[:, None] + (norms + far) - 2 * materialize(matmul(u, v)))
    excess = squares - jnp.reshape(limit, (-1, 1))
    error = screening_error(queries, own, jnp.maximum(limit, 0))
    is_unsure = materialize(excess if needs_sizes else jnp.abs(excess)).min(axis=1) <= error

    def settle(squares: Array, batch: Array) -> Array:
        direct = squared_distance(take(queries, batch, "clip")[:, None], columns.T)
        return squares.at[batch].set(direct + far, mode="drop")

    return over_selected(is_unsure, tuning().min_block_rows // 8, settle, squares)
