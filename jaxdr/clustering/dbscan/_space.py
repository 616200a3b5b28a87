"""The rows in the tiles of the spatial index, with a box around each tile."""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments.metrics import EUCLIDEAN, Metric
from jaxdr._core.execution.platforms import tuning
from jaxdr._core.geometry.distances import FEW_COLUMNS, as_points, common_unit
from jaxdr._core.geometry.index import CURVE_AXES, Index, index_of
from jaxdr._core.linalg.principal import principal_axes, project
from jaxdr._core.values.numerics import unit_rows
from jaxdr._core.values.records import record

_FEW_ROWS = 4096
"""Up to here, skipping tiles saves less time than sorting takes to compile."""
_ONE_TILE = 1024
"""Up to here, all pairs are measured at once."""


class Tiles(NamedTuple):
    """Tiles of rows, in blocks of several tiles."""

    order: Array
    """(blocks, tiles, size): the row in each place."""
    columns: Array
    """(blocks, tiles, D, size); for precomputed distances, D is 0."""
    low: Array
    """(blocks, tiles, axes): one corner of each tile's box."""
    high: Array


@record
class Space:
    """Queries, the rows that they are measured against, and what counts as near."""

    metric: Metric
    eps: Array
    index: Index
    data: Tiles
    query_index: Index
    queries: Tiles
    distances: Array | None
    """Only if they are precomputed."""


def is_blunt(x: Array) -> bool:
    """Whether rows are many, and so wide that their boxes rule out few pairs."""
    return x.shape[1] > FEW_COLUMNS and len(x) > _FEW_ROWS


def space_of(
    metric: Metric,
    eps: Array,
    x: Array,
    queries: Array | None = None,
    is_apart: Array | None = None,
) -> Space:
    """The queries are by default the rows themselves. Those that `is_apart` get their own tiles."""
    sets = [x] if queries is None else [x, queries.astype(x.dtype)]
    distances = sets[-1] if metric.name == "precomputed" else None
    if metric.name == "cosine":
        metric, eps, sets = EUCLIDEAN, jnp.sqrt(2 * eps), [unit_rows(rows) for rows in sets]
    unit = common_unit(metric, sets[0])
    sets = [rows[:, :0] if metric.name == "precomputed" else rows / unit for rows in sets]
    can_prune = (metric.has_chords or metric.name == "manhattan") and len(x) > _FEW_ROWS
    points, share = [as_points(metric, rows)[:, : None if can_prune else 0] for rows in sets], 0.0
    if points[0].shape[1] > CURVE_AXES:
        # A projection never lengthens a distance, and the principal axes shorten it least.
        axes = principal_axes(points[0], min(FEW_COLUMNS, x.shape[1]))
        points, share = [project(each, axes.mean, axes.components.T) for each in points], 1e-5
    is_small = max(map(len, sets)) <= _ONE_TILE
    tiled = [
        _tiled(metric, *both, is_small, share, is_apart) for both in zip(sets, points, strict=True)
    ]
    return Space(metric, eps / unit, *tiled[0], *tiled[-1], distances)


def _tiled(
    metric: Metric, x: Array, points: Array, is_small: bool, share: float, is_apart: Array | None
) -> tuple[Index, Tiles]:
    """The boxes are around the rows' `points`, widened by a `share` of their size for rounding."""
    is_narrow = x.shape[1] <= FEW_COLUMNS
    size, per_block = tuning().density_tile * (1 if is_narrow else 12), 16 if is_narrow else 4
    if is_small:
        size, per_block = len(x), 1
    located = x if metric.is_spherical else points
    index = index_of(metric, located, size, multiple=per_block, is_compact=points.shape[1] > 0)
    if is_apart is not None:
        both = index.gather(is_apart).ravel(), index.places.ravel()
        index = replace(index, places=lax.sort(both, num_keys=1)[1].reshape(-1, size))

    def in_blocks(per_row: Array) -> Array:
        tiles = jnp.moveaxis(index.gather(per_row), 1, -1)
        return tiles.reshape(len(tiles) // per_block, per_block, *tiles.shape[1:])

    rounding = share and share * jnp.abs(points).sum(axis=1, keepdims=True)
    low, high = in_blocks(points - rounding).min(axis=3), in_blocks(points + rounding).max(axis=3)
    return index, Tiles(in_blocks(jnp.arange(len(x), dtype=jnp.int32)), in_blocks(x), low, high)
