"""The search in a round of `spanning_tree`: a row's shortest edge to a row of another part."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments.metrics import EUCLIDEAN, Metric
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.execution.blocks import arg_min, block_rows, map_blocks, over_selected, stored
from jaxdr._core.execution.platforms import tuning
from jaxdr._core.geometry.distances import (
    FEW_COLUMNS,
    as_points,
    common_unit,
    gap_sizes,
    paired,
    size_at,
)
from jaxdr._core.geometry.rulers import ruler_for
from jaxdr._core.geometry.sweep import (
    EVERYWHERE,
    FEW_ROWS,
    OWN_TILE,
    Visitor,
    boxed,
    rows_of,
    sweep,
)
from jaxdr._core.graph.forests import min_at
from jaxdr._core.values.numerics import take, unit_rows


class Ways(NamedTuple):
    """An edge from each row. Where there is none, its length is infinite."""

    targets: Array
    lengths: Array


Search: TypeAlias = Callable[[Array, Array, Array, Array], tuple[Ways, Array]]
"""(roots, is_asked, bounds, floors) -> ways, and new floors under the asked rows' ways out.

A way need only be found if it is its part's shortest, and so under the bound.
"""


def searcher_for(metric: Metric, x: Any, cores: Array) -> Search:
    """Narrow rows skip distant tiles. Others measure all rows from each that is asked."""
    has_boxes = not is_sparse(x) and (metric.has_chords or metric.name == "manhattan")
    is_tiled = has_boxes and x.shape[1] <= FEW_COLUMNS and len(x) > FEW_ROWS
    return (_by_tiles if is_tiled else _directly)(metric, x, cores)


def _measured(metric: Metric, x: Array, unit: Array, cores: Array, rows: Any, found: Ways) -> Ways:
    """With lengths that subtract first, as those of the listed neighbours do."""
    distances = paired(metric, x[rows], take(x, found.targets)) * unit
    lengths = jnp.maximum(distances, jnp.maximum(cores[rows], take(cores, found.targets)))
    return Ways(found.targets, jnp.where(found.lengths < jnp.inf, lengths, jnp.inf))


def _directly(metric: Metric, x: Any, cores: Array) -> Search:
    ruler = ruler_for(metric, x)
    scaled = cores / ruler.unit

    def search(roots: Array, is_asked: Array, *_: Array) -> tuple[Ways, Array]:
        def visit(ways: Ways, batch: Array) -> Ways:
            rows = jnp.minimum(batch, len(x) - 1)

            def lengths(distances: Array) -> Array:
                is_own = take(roots, rows)[:, None] == roots
                return jnp.where(is_own, jnp.inf, jnp.maximum(distances, scaled))

            least, targets, _ = arg_min(lengths(ruler.distances(rows, lambda d: lengths(d).min(1))))
            found = Ways(targets, jnp.maximum(least * ruler.unit, take(cores, rows)))
            if not (is_sparse(x) or metric.name == "precomputed"):
                found = _measured(metric, ruler.rows, ruler.unit, cores, rows, found)
            return Ways(
                *(a.at[batch].set(b, mode="drop") for a, b in zip(ways, found, strict=True))
            )

        ways = over_selected(
            is_asked, ruler.block_size, visit, Ways(roots, jnp.full_like(cores, jnp.inf))
        )
        return ways, ways.lengths

    return search


def _by_tiles(metric: Metric, x: Array, cores: Array) -> Search:
    unit = common_unit(metric, x)
    scaled = unit_rows(x) if metric.name == "cosine" else x / unit
    plain = EUCLIDEAN if metric.name == "cosine" else metric
    index, tiles = boxed(plain, scaled, as_points(plain, scaled))
    (n_blocks, per_block, size), nowhere = tiles.order.shape, jnp.full_like(cores, jnp.inf)
    rows = tiles.order.reshape(-1, size)

    def sizes_at(lengths: Array) -> Array:
        return 2 * lengths if metric.name == "cosine" else size_at(metric, lengths / unit)

    def gaps_within(sizes: Array) -> Array:
        """The squared chord of rows at such sizes, or more."""
        if metric.is_spherical:
            return (2 * jnp.sqrt(sizes) + 8 * jnp.finfo(sizes.dtype).eps) ** 2
        return sizes**2 if metric.name == "manhattan" else sizes

    own_sizes = index.gather(sizes_at(cores))

    def search(roots: Array, is_asked: Array, bounds: Array, floors: Array) -> tuple[Ways, Array]:
        parts, floors = (
            index.gather(roots),
            index.gather(sizes_at(jnp.where(is_asked, floors, jnp.inf))),
        )
        tile_parts, block_parts = _sole(parts), _sole(parts.reshape(n_blocks, -1))
        floats = parts.astype(jnp.float32)

        def visit(best: Ways, own: Array, tile: Array, other: Array) -> Ways:
            ours, theirs = stored(
                (take(floats, tile, "clip"), (take(floats, other), take(own_sizes, other)))
            )
            sizes = gap_sizes(
                plain, rows_of(tiles, tile)[:, None], rows_of(tiles, other)[:, :, None]
            )
            sizes = jnp.maximum(sizes, theirs[1][..., None])
            sizes = stored(jnp.where(ours[:, None] == theirs[0][..., None], jnp.inf, sizes))
            least, places = sizes.min(axis=1), jnp.arange(size, dtype=jnp.float32)[:, None]
            places = jnp.where(sizes == least[:, None], places, 0).max(axis=1).astype(jnp.int32)
            # Read first and stored, or XLA would copy all lengths to keep them for this.
            before = stored(take(best.lengths, own, "clip"))
            lengths = best.lengths.at[own].min(jnp.minimum(least, before), mode="drop")
            is_best = (least == take(lengths, own, "clip")) & (least < before)
            winners = jnp.where(is_best, own[:, None], len(lengths)), jnp.arange(size)
            return Ways(
                best.targets.at[winners].set(other[:, None] * size + places, mode="drop"), lengths
            )

        def bounded(best: Ways, bounds: Array) -> Array:
            lengths = jnp.maximum(best.lengths, own_sizes)
            return take(min_at(nowhere, parts, jnp.minimum(lengths, bounds)), parts)

        def in_ring(ring: Array, state: tuple[Ways, Array]) -> tuple[Ways, Array]:
            best, bounds = state
            reach = gaps_within(jnp.where(floors < bounds, bounds, -1).max(axis=1))
            reach = stored(jnp.where((floors < bounds).any(axis=1), reach, -1))

            def wants_blocks(blocks: Array, gaps: Array) -> Array:
                is_near = gaps < take(reach.reshape(-1, per_block).max(axis=1), blocks)[:, None]
                return is_near & (take(block_parts, blocks)[:, None] != block_parts)

            def wants_tiles(_: Any, own: Array, tile: Array, other: Array, gaps: Array) -> Array:
                ours, theirs = stored(
                    ((take(reach, tile), take(tile_parts, tile)), take(tile_parts, other))
                )
                rings = (tile != other).astype(jnp.int32) + ((tile ^ other) >= per_block)
                return (gaps < ours[0]) & (ours[1] != theirs) & (rings == ring)

            visitor = Visitor(
                wants_blocks, wants_tiles, visit, tuning().tile_elements // size**2 // 4
            )
            best = sweep(tiles, tiles, ring, visitor, best)
            return best, bounded(best, bounds)

        start = _among_firsts(plain, tiles.columns[:, 0, :, 0], own_sizes, parts, per_block)
        state = start, bounded(start, index.gather(sizes_at(bounds)))
        best = lax.fori_loop(OWN_TILE, EVERYWHERE + 1, in_ring, state)[0]
        found = Ways(take(rows.ravel(), index.scatter(best.targets)), index.scatter(best.lengths))
        found = _measured(metric, x / unit, unit, cores, slice(None), found)
        return found, take(min_at(nowhere, roots, jnp.minimum(found.lengths, bounds)), roots)

    return search


def _sole(parts: Array) -> Array:
    """The part that fills each row of `parts`, or NaN, which equals none."""
    return jnp.where((parts == parts[:, :1]).all(axis=1), parts[:, 0].astype(jnp.float32), jnp.nan)


def _among_firsts(
    metric: Metric, firsts: Array, cores: Array, parts: Array, per_block: int
) -> Ways:
    """Ways among the blocks' first rows, which bound those of large parts that lie far apart."""
    own_cores, own_parts = cores[::per_block, 0], parts[::per_block, 0]

    def nearest(block: tuple[Array, Array]) -> tuple[Array, Array]:
        sizes = jnp.maximum(gap_sizes(metric, block[0][:, None], firsts), own_cores)
        return arg_min(jnp.where(block[1][:, None] == own_parts, jnp.inf, sizes))[:2]

    least, blocks = map_blocks(nearest, (firsts, own_parts), block_rows(len(firsts)))
    targets = jnp.zeros_like(parts).at[::per_block, 0].set(blocks * per_block * parts.shape[1])
    return Ways(targets, jnp.full_like(cores, jnp.inf).at[::per_block, 0].set(least))
