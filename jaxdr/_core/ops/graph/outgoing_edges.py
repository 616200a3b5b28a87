"""The search in a round of `spanning_tree`: a row's shortest edge to a row of another component."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import arg_min, block_rows, map_blocks, materialize, over_selected
from jaxdr._core.checks.metrics import EUCLIDEAN, Metric
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.ops.geometry.distances import (
    FEW_COLUMNS,
    as_points,
    common_unit,
    paired,
    reduced_distance,
    reduced_radius,
)
from jaxdr._core.ops.geometry.rulers import ruler_for
from jaxdr._core.ops.geometry.screening import screening_error
from jaxdr._core.ops.geometry.sweep import (
    EVERYWHERE,
    FEW_ROWS,
    OWN_TILE,
    Visitor,
    boxed,
    rows_of,
    sweep,
)
from jaxdr._core.ops.graph.forests import min_at
from jaxdr._core.runtime.platforms import takes_plain_form, tuning
from jaxdr._core.values.numerics import matmul, rough_center, take, unit_rows

_MANY_ROWS, _CHUNK, _GROUP = 2**15, 2048, 32


class Edges(NamedTuple):
    """An edge from each row. Where there is none, its length is infinite."""

    targets: Array
    lengths: Array


Search: TypeAlias = Callable[[Array, Array, Array, Array], tuple[Edges, Array]]
"""(roots, is_asked, bounds, floors) -> edges, and new floors under the asked rows' outgoing edges.

An edge need only be found if it is its component's shortest, and so under the bound.
"""


def searcher_for(metric: Metric, x: Any, cores: Array) -> Search:
    """Narrow rows skip distant tiles. Others measure all rows from each that is asked."""
    has_boxes = not is_sparse(x) and (metric.has_chords or metric.name == "manhattan")
    work = len(x) ** 2 * FEW_COLUMNS
    is_large = not takes_plain_form(work, FEW_ROWS**2 * FEW_COLUMNS)
    is_tiled = has_boxes and x.shape[1] <= FEW_COLUMNS and is_large
    is_flat = has_boxes and metric.name in ("euclidean", "cosine")
    if is_flat and not is_tiled and is_large and len(x) >= _MANY_ROWS:
        return _by_products(metric, x, cores)
    return (_by_tiles if is_tiled else _directly)(metric, x, cores)


def _measure_edges(
    metric: Metric, x: Array, unit: Array, cores: Array, rows: Any, found: Edges
) -> Edges:
    """With lengths that subtract first, as those of the listed neighbours do."""
    distances = paired(metric, x[rows], take(x, found.targets)) * unit
    lengths = jnp.maximum(distances, jnp.maximum(cores[rows], take(cores, found.targets)))
    return Edges(found.targets, jnp.where(found.lengths < jnp.inf, lengths, jnp.inf))


def _directly(metric: Metric, x: Any, cores: Array) -> Search:
    ruler = ruler_for(metric, x)
    scaled = cores / ruler.unit

    def search(roots: Array, is_asked: Array, *_: Array) -> tuple[Edges, Array]:
        def visit(edges: Edges, batch: Array) -> Edges:
            rows = jnp.minimum(batch, len(x) - 1)

            def lengths(distances: Array) -> Array:
                is_own = take(roots, rows)[:, None] == roots
                return jnp.where(is_own, jnp.inf, jnp.maximum(distances, scaled))

            least, targets, _ = arg_min(lengths(ruler.distances(rows, lambda d: lengths(d).min(1))))
            found = Edges(targets, jnp.maximum(least * ruler.unit, take(cores, rows)))
            if not (is_sparse(x) or metric.name == "precomputed"):
                found = _measure_edges(metric, ruler.rows, ruler.unit, cores, rows, found)
            return Edges(
                *(a.at[batch].set(b, mode="drop") for a, b in zip(edges, found, strict=True))
            )

        edges = over_selected(
            is_asked, ruler.block_size, visit, Edges(roots, jnp.full_like(cores, jnp.inf))
        )
        return edges, edges.lengths

    return search


def _by_products(metric: Metric, x: Array, cores: Array) -> Search:
    """`_directly`, for so many rows that the distances to all of them would outgrow the cache."""
    unit, directly = common_unit(metric, x), _directly(metric, x, cores)
    points = as_points(metric, x / unit)
    points, sizes = (
        points - rough_center(points),
        2 * cores if metric.name == "cosine" else (cores / unit) ** 2,
    )
    norms = (points * points).sum(axis=1)

    def in_chunks(values: Array, fill: float) -> Array:
        spare = [(0, -len(x) % _CHUNK)] + [(0, 0)] * (values.ndim - 1)
        return jnp.pad(values, spare, constant_values=fill).reshape(-1, _CHUNK, *values.shape[1:])

    others = materialize((in_chunks(points, 0), in_chunks(norms, 0), in_chunks(sizes, jnp.inf)))

    def search(roots: Array, is_asked: Array, *rest: Array) -> tuple[Edges, Array]:
        components = roots.astype(jnp.float32)
        chunks = *others, materialize(in_chunks(components, 0))

        def visit(found: tuple[Edges, Array], batch: Array) -> tuple[Edges, Array]:
            rows = jnp.minimum(batch, len(x) - 1)
            factors, own, ours = materialize(
                (-2 * take(points, rows).T, take(norms, rows), take(components, rows))
            )

            def least_in_groups(chunk: tuple[Array, ...]) -> Array:
                norms, sizes, theirs = (part[:, None] for part in chunk[1:])
                squares = jnp.maximum(materialize(matmul(chunk[0], factors)) + norms + own, sizes)
                squares = jnp.where(theirs == ours, jnp.inf, squares).reshape(-1, _GROUP, len(rows))
                return functools.reduce(jnp.minimum, list(squares.swapaxes(0, 1)))

            least, groups, _ = arg_min(lax.map(least_in_groups, chunks).reshape(-1, len(rows)).T)
            members = groups[:, None] * _GROUP + jnp.arange(_GROUP, dtype=jnp.int32)
            members = jnp.minimum(members, len(x) - 1)
            distances = paired(metric, take(x, rows)[:, None] / unit, take(x, members) / unit)
            lengths = jnp.maximum(distances * unit, take(cores, members))
            length, best, _ = arg_min(
                jnp.where(take(components, members) == ours[:, None], jnp.inf, lengths)
            )
            targets = jnp.take_along_axis(members, best[:, None], axis=1)[:, 0]
            is_blurred = ~(screening_error(x, own, 0) <= 2e-3 * least)  # as in the direct search
            fresh = Edges(targets, jnp.maximum(length, take(cores, rows))), is_blurred
            return jax.tree.map(lambda a, b: a.at[batch].set(b, mode="drop"), found, fresh)

        start = Edges(roots, jnp.full_like(cores, jnp.inf)), jnp.zeros_like(is_asked)
        quick, is_blurred = over_selected(is_asked, tuning().search_tile, visit, start)
        careful = directly(roots, is_blurred, *rest)[0]
        edges = jax.tree.map(functools.partial(jnp.where, is_blurred), careful, quick)
        return edges, edges.lengths

    return search


def _by_tiles(metric: Metric, x: Array, cores: Array) -> Search:
    unit = common_unit(metric, x)
    scaled = unit_rows(x) if metric.name == "cosine" else x / unit
    plain = EUCLIDEAN if metric.name == "cosine" else metric
    index, tiles = boxed(plain, scaled, as_points(plain, scaled))
    (n_blocks, per_block, size), nowhere = tiles.order.shape, jnp.full_like(cores, jnp.inf)
    rows = tiles.order.reshape(-1, size)

    def sizes_at(lengths: Array) -> Array:
        return 2 * lengths if metric.name == "cosine" else reduced_radius(metric, lengths / unit)

    def gaps_within(sizes: Array) -> Array:
        """The squared chord of rows at such sizes, or more."""
        if metric.is_spherical:
            return (2 * jnp.sqrt(sizes) + 8 * jnp.finfo(sizes.dtype).eps) ** 2
        return sizes**2 if metric.name == "manhattan" else sizes

    own_sizes = index.gather(sizes_at(cores))

    def search(roots: Array, is_asked: Array, bounds: Array, floors: Array) -> tuple[Edges, Array]:
        components = index.gather(roots)
        floors = index.gather(sizes_at(jnp.where(is_asked, floors, jnp.inf)))
        tile_components = _sole(components)
        block_components = _sole(components.reshape(n_blocks, -1))
        floats = components.astype(jnp.float32)

        def visit(best: Edges, own: Array, tile: Array, other: Array) -> Edges:
            ours, theirs = materialize(
                (take(floats, tile, "clip"), (take(floats, other), take(own_sizes, other)))
            )
            sizes = reduced_distance(
                plain, rows_of(tiles, tile)[:, None], rows_of(tiles, other)[:, :, None]
            )
            sizes = jnp.maximum(sizes, theirs[1][..., None])
            sizes = materialize(jnp.where(ours[:, None] == theirs[0][..., None], jnp.inf, sizes))
            least, positions = sizes.min(axis=1), jnp.arange(size, dtype=jnp.float32)[:, None]
            positions = (
                jnp.where(sizes == least[:, None], positions, 0).max(axis=1).astype(jnp.int32)
            )
            # Read first and stored, or XLA would copy all lengths to keep them for this.
            before = materialize(take(best.lengths, own, "clip"))
            lengths = best.lengths.at[own].min(jnp.minimum(least, before), mode="drop")
            is_best = (least == take(lengths, own, "clip")) & (least < before)
            winners = jnp.where(is_best, own[:, None], len(lengths)), jnp.arange(size)
            return Edges(
                best.targets.at[winners].set(other[:, None] * size + positions, mode="drop"),
                lengths,
            )

        def bounded(best: Edges, bounds: Array) -> Array:
            lengths = jnp.maximum(best.lengths, own_sizes)
            return take(min_at(nowhere, components, jnp.minimum(lengths, bounds)), components)

        def in_ring(ring: Array, state: tuple[Edges, Array]) -> tuple[Edges, Array]:
            best, bounds = state
            reach = gaps_within(jnp.where(floors < bounds, bounds, -1).max(axis=1))
            reach = materialize(jnp.where((floors < bounds).any(axis=1), reach, -1))

            def wants_blocks(blocks: Array, gaps: Array) -> Array:
                is_near = gaps < take(reach.reshape(-1, per_block).max(axis=1), blocks)[:, None]
                return is_near & (take(block_components, blocks)[:, None] != block_components)

            def wants_tiles(_: object, own: Array, tile: Array, other: Array, gaps: Array) -> Array:
                ours, theirs = materialize(
                    ((take(reach, tile), take(tile_components, tile)), take(tile_components, other))
                )
                rings = (tile != other).astype(jnp.int32) + ((tile ^ other) >= per_block)
                return (gaps < ours[0]) & (ours[1] != theirs) & (rings == ring)

            visitor = Visitor(
                wants_blocks, wants_tiles, visit, tuning().tile_elements // size**2 // 4
            )
            best = sweep(tiles, tiles, ring, visitor, best)
            return best, bounded(best, bounds)

        start = _among_firsts(plain, tiles.columns[:, 0, :, 0], own_sizes, components, per_block)
        state = start, bounded(start, index.gather(sizes_at(bounds)))
        best = lax.fori_loop(OWN_TILE, EVERYWHERE + 1, in_ring, state)[0]
        found = Edges(take(rows.ravel(), index.scatter(best.targets)), index.scatter(best.lengths))
        found = _measure_edges(metric, x / unit, unit, cores, slice(None), found)
        return found, take(min_at(nowhere, roots, jnp.minimum(found.lengths, bounds)), roots)

    return search


def _sole(components: Array) -> Array:
    """The component that fills each row of `components`, or NaN, which equals none."""
    return jnp.where(
        (components == components[:, :1]).all(axis=1), components[:, 0].astype(jnp.float32), jnp.nan
    )


def _among_firsts(
    metric: Metric, firsts: Array, cores: Array, components: Array, per_block: int
) -> Edges:
    """Edges among the blocks' first rows, which bound those of large, distant components."""
    own_cores, own_components = cores[::per_block, 0], components[::per_block, 0]

    def nearest(block: tuple[Array, Array]) -> tuple[Array, Array]:
        sizes = jnp.maximum(reduced_distance(metric, block[0][:, None], firsts), own_cores)
        return arg_min(jnp.where(block[1][:, None] == own_components, jnp.inf, sizes))[:2]

    least, blocks = map_blocks(nearest, (firsts, own_components), block_rows(len(firsts)))
    targets = (
        jnp.zeros_like(components).at[::per_block, 0].set(blocks * per_block * components.shape[1])
    )
    return Edges(targets, jnp.full_like(cores, jnp.inf).at[::per_block, 0].set(least))
