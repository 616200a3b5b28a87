"""The approximate search's index: small leaves that overlap, as in PiPNN (Rubel et al. 2026).

Some rows are leaders. Every row joins the leaves of its few nearest leaders, and of any others
that are nearly as near. Two near rows have much the same nearest leaders, so they share a leaf,
also in a rare cluster that is far from all leaders.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arrays.blocks import block_rows, map_blocks, running_count
from jaxdr._core.arrays.counting_sort import Lists, count_arrivals, lists_of
from jaxdr._core.arrays.sums import label_totals
from jaxdr._core.arrays.top_k import top_k
from jaxdr._core.checks.metrics import EUCLIDEAN
from jaxdr._core.ops.geometry.distances import distance_table
from jaxdr._core.ops.geometry.nearest import at_their_means, nearest_centers
from jaxdr._core.ops.linalg.principal import principal_axes, project
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.roles import Role
from jaxdr._core.values.numerics import Count, safe_divide, spread_rows, take
from jaxdr._core.values.records import record, static
from jaxdr._core.values.tracing import bucket, ceil_div, is_concrete
from jaxdr.neighbors._scanning import ABSENT, Scan, best_of, scanned, squares_of

MOST_LEAVES = 24
"""For one row."""
_LEADERS_IN_A_CELL = 16
_MOST_AXES = 64
"""Leaders of much wider rows are ranked on this many principal axes."""


@record(saved_as="neighbors.Leaders")
class Leaders:
    rows: Array
    """(leaders,): the rows that they started from. The last head the cells, a coarser partition."""
    points: Array
    """Where they lie in the space in which they are ranked."""
    near_cells: Lists
    """For each cell, the leaders that its rows rank: those that are fairly near its head."""
    projection: tuple[Array, Array] | None
    """The mean and the axes that lead to that space."""

    @property
    def n_cells(self) -> int:
        return len(self.near_cells.counts)


@record(saved_as="neighbors.LeafIndex")
class LeafIndex:
    """What the search of a set of rows leaves for later queries."""

    leaders: Leaders
    leaves: Lists
    reach: Array
    """The largest of a row's `Ranking.ratios` at which it joins a leaf."""
    least_leaves: int = static()
    cells: Lists | None = None
    exact_from: Array | None = None
    """The `Ranking.remoteness` past which a query reads all the cells, and so all rows."""


class Ranking(NamedTuple):
    """(rows, `MOST_LEAVES`): each row's nearest leaders."""

    leaders: Array
    ratios: Array
    """0 for the leaves that it joins in any case; then squared distances, over the last one's."""
    remoteness: Array
    """(rows,): the squared distance to the second, since the first may be the row itself."""


class Cells(NamedTuple):
    points: Array | None
    """The projected rows, if there is a projection."""
    lists: Lists
    stand_ins: Array
    """For each row, itself. A cell's head keeps only a few copies, and stands in for the others."""


@compiled(Role.MINOR_STAGE)
def leaders_and_cells(x: Array, n: Count, k: int) -> tuple[Leaders, Cells]:
    """Leaders among the first n rows: evenly spread, but more where rows stray from their cell."""
    size, width = x.shape
    # Ranking the leaders and reading the leaves then cost about the same.
    cheapness = max(width / _MOST_AXES, 1) * min(max(size / 2**17, 1), 2)
    n_leaders = min(int(4 * math.sqrt(size * cheapness)), size // (2 * k))
    n_cells, rows = ceil_div(n_leaders, _LEADERS_IN_A_CELL), jnp.arange(size, dtype=jnp.int32)
    points, projection = x, None
    if width > 1.5 * _MOST_AXES:
        axes = principal_axes(take(x, spread_rows(size, 2048) % n), _MOST_AXES)
        projection = axes.mean, axes.components.T
        points = project(x, *projection)
    heads = spread_rows(size, n_cells) % n
    labels = nearest_centers(EUCLIDEAN, points, take(points, heads))
    is_first = take(labels, heads) == rows[:n_cells]
    own_heads = take(heads, labels)
    squares = map_blocks(
        lambda block: squares_of(block[0] - take(x, block[1])),
        (x, own_heads),
        block_rows(width),
    )
    is_copy = (squares == 0) & (rows != own_heads)
    n_earlier = count_arrivals(labels[:, None], is_copy[:, None], n_cells)[1][:, 0]
    is_kept = (rows < n) & ~(is_copy & (n_earlier >= k))
    cells = lists_of(labels[:, None], is_kept[:, None], n_cells, size)

    odds = _odds(squares, labels, is_kept & (squares > 0), n_cells, size / n_leaders)
    ends = running_count(jnp.where(rows < cells.counts.sum(), take(odds, cells.members), 0))
    marks = (jnp.arange(n_leaders, dtype=jnp.float32) + 0.5) / n_leaders * ends[-1]
    drawn = take(cells.members, jnp.searchsorted(ends, marks.astype(jnp.int32), "right"), "clip")
    # Two of Lloyd's steps on a sample spare a quarter of all pairs.
    sample = take(points, spread_rows(size, min(12 * n_leaders, size)) % n)
    means = lax.fori_loop(0, 2, lambda _, means: at_their_means(means, sample), take(points, drawn))
    located = jnp.r_[means, take(points, heads)]
    gaps = jnp.where(is_first, distance_table(EUCLIDEAN, located, located[n_leaders:]), jnp.inf)
    near = top_k(-gaps, min(n_cells, max(n_cells // 4, 72)))[1]
    is_used = jnp.pad(is_first, (n_leaders, 0), constant_values=True)[:, None]
    listed = lists_of(near, jnp.broadcast_to(is_used, near.shape), n_cells, near.size)
    return (
        Leaders(jnp.r_[drawn, heads], located, listed, projection),
        Cells(projection and points, cells, jnp.where(is_kept, rows, own_heads)),
    )


def _odds(squares: Array, labels: Array, is_drawn: Array, n_cells: int, spacing: float) -> Array:
    """Whole numbers: the odds that a row becomes a leader. Strays take up to a third of all."""
    logs = jnp.where(is_drawn, jnp.log(jnp.where(is_drawn, squares, 1)), 0).astype(jnp.float32)
    totals = label_totals(jnp.c_[logs, is_drawn.astype(logs.dtype)], labels, n_cells)
    typical = jnp.minimum(safe_divide(*totals.T), safe_divide(*totals.sum(axis=0)))
    extra = jnp.clip(4 * (jnp.exp(logs - take(typical, labels)) - 3), 0, spacing / 4) * is_drawn
    # A large cluster that lacks a head is all strays, and would be cut into too small leaves.
    of_cells = label_totals(extra[:, None], labels, n_cells)[:, 0]
    extra *= take(jnp.minimum(safe_divide(2 * _LEADERS_IN_A_CELL * spacing, of_cells), 1), labels)
    extra *= jnp.minimum(safe_divide(totals[:, 1].sum() / 2, extra.sum()), 1)
    return (8 * (1 + extra) * is_drawn).astype(jnp.int32)


@compiled(Role.MINOR_STAGE)
def cells_of_queries(leaders: Leaders, queries: Array) -> Cells:
    points = queries if leaders.projection is None else project(queries, *leaders.projection)
    labels = nearest_centers(EUCLIDEAN, points, _heads(leaders))[:, None]
    cells = lists_of(labels, jnp.ones(labels.shape, bool), leaders.n_cells, len(labels))
    return Cells(leaders.projection and points, cells, jnp.arange(len(labels), dtype=jnp.int32))


def ranked(leaders: Leaders, x: Array, cells: Cells, least_leaves: int, size: int) -> Ranking:
    """Each cell's rows meet its leaders about the cell's head, which keeps float32's detail."""
    points = x if cells.points is None else cells.points
    scan = Scan(leaders.points, leaders.near_cells, points, cells.lists, _heads(leaders))
    return _ranking(scanned(scan, MOST_LEAVES, size, "Index", is_once=True), least_leaves)


@compiled(Role.MINOR_STAGE)
def _heads(leaders: Leaders) -> Array:
    return leaders.points[-leaders.n_cells :]


@compiled(Role.MINOR_STAGE)
def _ranking(tables: list[Array], least_leaves: int) -> Ranking:
    squares, nearest = best_of(tables, is_once=True)
    last = jnp.maximum(squares[:, least_leaves - 1, None], jnp.finfo(squares.dtype).tiny)
    ratios = jnp.where(jnp.arange(MOST_LEAVES) < least_leaves, 0, squares / last)
    return Ranking(nearest, jnp.where(squares < jnp.inf, ratios, jnp.inf), squares[:, 1])


def leaves_of(ranking: Ranking, reach: Array, n_leaders: int) -> Lists:
    """The rows in each leader's leaf."""
    capacity = ranking.ratios.size
    if is_concrete(ranking, reach) and len(ranking.ratios) > 2**16:
        capacity = bucket(int((np.asarray(ranking.ratios) <= np.asarray(reach)).sum()))
    return _leaves(ranking, reach, n_leaders, capacity)


@compiled(Role.MINOR_STAGE)
def _leaves(ranking: Ranking, reach: Array, n_leaders: int, capacity: int) -> Lists:
    is_joined = (ranking.ratios <= reach) & (ranking.leaders < ABSENT)
    return lists_of(ranking.leaders, is_joined, n_leaders, capacity)
