"""A Lloyd step among hundreds of centres or more, in which a row tests only those near its own.

A row's own centre is always among them, so no step raises the loss. The rows of one cluster meet
their candidates in one matrix product, about their own centre, which keeps float32's detail.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import arg_min, block_rows, map_blocks, materialize, over_selected
from jaxdr._core.arrays.counting_sort import count_arrivals
from jaxdr._core.arrays.sums import label_means, label_totals
from jaxdr._core.arrays.top_k import top_few, top_k
from jaxdr._core.checks.metrics import EUCLIDEAN
from jaxdr._core.ops.geometry.distances import FEW_COLUMNS, squared_distance_table
from jaxdr._core.ops.geometry.nearest import absent, nearest_centers, unit_for
from jaxdr._core.ops.geometry.seeds import many_seeds
from jaxdr._core.values.numerics import Count, matmul, safe_divide, take, valid_mask
from jaxdr._core.values.records import record
from jaxdr._core.values.tracing import ceil_div

_TILE = 32


@record(saved_as="kmeans.Vicinities")
class Vicinities:
    near: Array
    """(k, m): each centre, and then those near it."""
    n_steps: Array
    gain: Array
    """The share of the loss that the centres last saved by moving. Infinite after a refill."""

    seeds = staticmethod(many_seeds)

    @staticmethod
    def of(centers: Array) -> "Vicinities":
        n_near = min(16 if centers.shape[1] <= FEW_COLUMNS else 32, len(centers))
        near = jnp.zeros((len(centers), n_near), jnp.int32)
        return Vicinities(near, jnp.int32(0), jnp.full((), jnp.inf, centers.dtype))

    def lloyd(
        self, x: Array, weights: Array, centers: Array, k: Count, labels: Array, is_idle: Array
    ) -> tuple[Array, Array, "Vicinities"]:
        """From the last `labels`: better ones among the first k centres, and their means."""
        inverse, is_first = 1 / unit_for(centers - centers[0]), self.n_steps == 0
        labels = lax.cond(
            is_first, lambda: nearest_centers(EUCLIDEAN, x, centers, k), lambda: labels
        )
        # The centres move less and less, so their vicinities are renewed ever more seldom.
        is_due = (self.n_steps & (self.n_steps - 1) == 0) | jnp.isinf(self.gain)
        near = lax.cond(is_due, lambda: _near(centers * inverse, k, self.near), lambda: self.near)
        found = map_blocks(
            lambda rows: _nearest_two(rows[0], rows[1], centers, near, inverse), (x, labels), len(x)
        )
        costs = jnp.where(weights > 0, weights * found.squares, 0)
        is_relocating = (self.n_steps + 1) & self.n_steps == 0  # before the next renewal
        labels = lax.cond(
            is_relocating,
            lambda: _relocated(x, weights, centers, k, near, inverse, found),
            lambda: found.labels,
        )
        labels, is_refilled = _with_empty_refilled(labels, costs, weights, centers, k)
        means = label_means(x, weights, labels, centers)
        shifts = jnp.square((means - centers) * inverse).sum(axis=1)
        gain = safe_divide(matmul(label_totals(weights, labels, len(centers)), shifts), costs.sum())
        return (
            labels,
            means,
            Vicinities(near, self.n_steps + 1, jnp.where(is_refilled, jnp.inf, gain)),
        )


class _Nearest(NamedTuple):
    labels: Array
    squares: Array
    seconds: Array
    second_squares: Array


def _near(centers: Array, k: Count, like: Array) -> Array:
    numbers = jnp.arange(len(centers), dtype=jnp.int32)

    def nearest(block: tuple[Array, Array]) -> Array:
        squares = squared_distance_table(block[0], centers) + absent(centers, k)
        return top_few(jnp.where(block[1][:, None] == numbers, 1, -squares), like.shape[1])[1]

    return map_blocks(nearest, (centers, numbers), max(block_rows(len(centers)), 256))


def _nearest_two(x: Array, labels: Array, centers: Array, near: Array, inverse: Array) -> _Nearest:
    """Each row's two nearest centres in the vicinity of its own, and its scaled squares."""
    tiles, owners, places = _tiles_of(labels, len(centers))

    def visit(found: _Nearest, batch: Array) -> _Nearest:
        own, members = materialize((take(owners, batch, "clip"), take(tiles, batch, "clip")))
        origins, candidates = take(centers, own, "clip")[:, None], take(near, own, "clip")
        rows = materialize((take(x, members, "clip") - origins) * inverse)
        others = materialize((take(centers, candidates) - origins) * inverse)
        norms = (rows * rows).sum(2)[..., None] + (others * others).sum(2)[:, None]
        least, best, squares = arg_min(norms - 2 * matmul(rows, others.mT))
        is_best = jnp.arange(near.shape[1]) == best[..., None]
        next_least, second, _ = arg_min(jnp.where(is_best, jnp.inf, squares))
        best, second = (jnp.take_along_axis(candidates, at, axis=1) for at in (best, second))
        fresh = _Nearest(best, jnp.maximum(least, 0), second, next_least)
        return jax.tree.map(lambda old, new: old.at[batch].set(new, mode="drop"), found, fresh)

    size = block_rows(_TILE * max(x.shape[1], _TILE))
    blank = _Nearest(*[tiles, tiles.astype(centers.dtype)] * 2)
    found = over_selected(owners < len(centers), size, visit, blank)
    return _Nearest(*(take(part.ravel(), places) for part in found))


def _relocated(
    x: Array, weights: Array, centers: Array, k: Count, near: Array, inverse: Array, found: _Nearest
) -> Array:
    """Labels under which the least useful centres split the clusters that gain most from that.

    Lloyd's steps never move a centre from a crowded region to a neglected one (Fritzke 1997).
    """
    labels, n_slots = found.labels, len(centers)
    numbers, is_row = jnp.arange(n_slots, dtype=jnp.int32), weights > 0
    regrets = jnp.where(is_row, weights * (found.second_squares - found.squares), 0)
    uses = label_totals(regrets, labels, n_slots) + absent(centers, k)
    is_beyond, gains = _halves(x, weights, centers, inverse, found)
    # A centre's use assumes that its neighbours stay, so only the least useful of them may go.
    rivals = take(uses, near[:, 1])
    is_spare = (uses < rivals) | ((uses == rivals) & (numbers < near[:, 1]))
    least_uses, leavers = top_k(jnp.where(is_spare, -uses, -jnp.inf), n_slots // 8)
    most_gains, split = top_k(gains, n_slots // 8)
    moves = (most_gains > -least_uses) & (numbers[: n_slots // 8] < k // 8)
    is_leaving = jnp.zeros(n_slots, bool).at[leavers].set(moves)
    heirs = numbers.at[split].set(jnp.where(moves, leavers, split))
    stayers = jnp.where(is_beyond, take(heirs, labels), labels)
    return jnp.where(take(is_leaving, labels), found.seconds, stayers)


def _halves(
    x: Array, weights: Array, centers: Array, inverse: Array, found: _Nearest
) -> tuple[Array, Array]:
    """Which rows lie on the side of their cluster's farthest row, and the gain of that split."""
    labels, n_slots = found.labels, len(centers)
    farthest = take(
        x, _highest_in_each(jnp.where(weights > 0, found.squares, -1), labels, n_slots)[1]
    )
    axes = (farthest - centers) * inverse

    def heights(block: tuple[Array, Array]) -> Array:
        return ((block[0] - take(centers, block[1])) * inverse * take(axes, block[1])).sum(axis=1)

    height = map_blocks(heights, (x, labels), block_rows(x.shape[1]))
    level = label_means(height[:, None], weights, labels, jnp.zeros_like(centers[:, :1]))[:, 0]
    is_beyond = height > take(0.9 * level + 0.1 * (axes * axes).sum(axis=1), labels)
    halves = labels + n_slots * is_beyond
    a, b = jnp.split(label_means(x, weights, halves, jnp.r_[centers, centers]), 2)
    m, n = jnp.split(label_totals(weights, halves, 2 * n_slots), 2)
    return is_beyond, m * safe_divide(n, m + n) * jnp.square((a - b) * inverse).sum(axis=1)


def _highest_in_each(values: Array, labels: Array, n_slots: int) -> tuple[Array, Array]:
    """Each cluster's highest value, and a row that has it."""
    highest = jax.ops.segment_max(values, labels, n_slots)
    rows = jnp.where(values == take(highest, labels), jnp.arange(len(labels), dtype=jnp.int32), 0)
    return highest, jnp.zeros(n_slots, jnp.int32).at[labels].max(rows)


def _tiles_of(labels: Array, k: int) -> tuple[Array, Array, Array]:
    """The rows in tiles of one cluster each; each tile's cluster, or k; and each row's place."""
    rows, n_tiles = jnp.arange(len(labels), dtype=jnp.int32), len(labels) // _TILE + k
    counts, positions = count_arrivals(labels[:, None], jnp.ones((len(rows), 1), bool), k)
    lengths = ceil_div(counts, _TILE)
    places = take(jnp.cumsum(lengths, dtype=jnp.int32) - lengths, labels) * _TILE + positions[:, 0]
    tiles = jnp.full(n_tiles * _TILE, len(rows), jnp.int32).at[places].set(rows).reshape(-1, _TILE)
    return tiles, take(labels, tiles[:, 0], "fill", k), places


def _with_empty_refilled(
    labels: Array, costs: Array, weights: Array, centers: Array, k: Count
) -> tuple[Array, Array]:
    """Each empty cluster takes a costly row, whose vicinity may not list it. Says if any did.

    No cluster gives two rows, since they might be copies, and twin centres would never part.
    """
    n_slots = len(centers)
    is_empty = (label_totals(weights, labels, n_slots) == 0) & valid_mask(centers, k)

    def refilled() -> tuple[Array, Array]:
        highest, rows = _highest_in_each(costs, labels, n_slots)
        highest, givers = top_k(highest, n_slots)
        turn = jnp.cumsum(is_empty) - 1
        moves = is_empty & (take(highest, turn, "fill", 0) > 0)
        rows = jnp.where(moves, take(rows, take(givers, turn, "clip")), len(labels))
        numbers = jnp.arange(n_slots, dtype=jnp.int32)
        return labels.at[rows].set(numbers, mode="drop"), moves.any()

    return lax.cond(is_empty.any(), refilled, lambda: (labels, jnp.array(False)))
