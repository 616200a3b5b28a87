"""The distance between two clusters. A cluster lives in the slot of one of its rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import Metric, PyTree, arrays, checks, ops

FEW_SLOTS, _NARROW = 2048, 128
"""Up to so many rows and columns, screening saves less time than it takes to compile."""
_CHUNK = 256
"""Clusters that are measured at once. Those that have merged away then cost nothing."""
_GROUP, _KEPT_GROUPS = 16, 3


def _least(own: Array, slots: Array, costs: Array) -> tuple[Array, Array]:
    """The nearest of `slots` for each of `own`, and the cost.

    Ties go to the least XOR of the two slots, so that tied clusters pair off.
    """
    costs = arrays.materialize(jnp.where(slots == own[:, None], jnp.inf, costs))
    least = costs.min(axis=1)
    keys = jnp.where(
        costs <= _or_tied(least)[:, None], (slots ^ own[:, None]).astype(jnp.float32), 2**24
    )
    return keys.min(axis=1).astype(jnp.int32) ^ own, least


def _or_tied(costs: Array) -> Array:
    return costs * (1 + 4 * jnp.finfo(costs.dtype).eps)


@arrays.record
class Table:
    """Average or complete linkage: each cluster's mean or largest distance to every row."""

    distances: Array
    unit: Array
    is_mean: bool = arrays.static()

    @staticmethod
    def of(metric: Metric, x: Any, is_mean: bool) -> "Table":
        ruler, rows = ops.ruler_for(metric, x), jnp.arange(len(x), dtype=jnp.int32)

        def fill(table: Array, batch: Array) -> Array:
            return table.at[batch].set(arrays.materialize(ruler.distances(batch)), mode="drop")

        table = arrays.over_selected(
            rows >= 0, ruler.block_size, fill, jnp.zeros((len(x), len(x)), x.dtype)
        )
        return Table(table, ruler.unit, is_mean)

    def searcher(self, sizes: Array, owners: Array) -> Callable[[Array], tuple[Array, Array]]:
        def nearest(own: Array) -> tuple[Array, Array]:
            distances = arrays.materialize(arrays.take(self.distances, own).T)
            positions = jnp.zeros_like(distances).at[owners]
            totals = (positions.add if self.is_mean else positions.max)(distances, mode="drop").T
            costs = jnp.where(sizes > 0, totals / sizes if self.is_mean else totals, jnp.inf)
            return _least(own, jnp.arange(len(sizes), dtype=jnp.int32), costs)

        return nearest

    def merged(self, a: Array, b: Array, shares: Array) -> "Table":
        ours, theirs = (arrays.take(self.distances, each, "clip") for each in (a, b))
        both = (
            ours + shares[:, None] * (theirs - ours) if self.is_mean else jnp.maximum(ours, theirs)
        )
        return replace(
            self, distances=self.distances.at[a].set(arrays.materialize(both), mode="drop")
        )

    def heights(self, costs: Array) -> Array:
        return costs * self.unit


@arrays.record
class Ward:
    """The rise in the sum of squares, |c_a - c_b|² / (1/n_a + 1/n_b), from the centres alone.

    A centre is its slot's row plus an offset, which keeps its detail far from the origin.
    """

    rows: Array
    offsets: Array
    unit: Array

    @staticmethod
    def of(x: Array) -> "Ward":
        unit = ops.common_unit(checks.EUCLIDEAN, x, 40)
        return Ward(x / unit, jnp.zeros_like(x), unit)

    def searcher(self, sizes: Array, owners: Array) -> Callable[[Array], tuple[Array, Array]]:
        n, inverses = len(sizes), 1 / sizes
        everyone = jnp.arange(n, dtype=jnp.int32)

        def among(own: Array, slots: Array) -> tuple[Array, Array]:
            theirs = arrays.take(inverses, slots, "fill", jnp.inf)
            costs = self._squares(own[:, None], slots) / (
                arrays.take(inverses, own)[:, None] + theirs
            )
            return _least(own, slots, jnp.where(theirs < jnp.inf, costs, jnp.inf))

        if arrays.takes_plain_form(n * n * 64, _CHUNK**2 * 64):
            return lambda own: among(own, everyone)
        is_small = n <= FEW_SLOTS and self.rows.shape[1] <= _NARROW
        size = _CHUNK if is_small else min(arrays.block_rows(512), n) // _GROUP * _GROUP
        living, n_living = arrays.positions_of(sizes > 0)
        living = jnp.pad(living, (0, -n % size), constant_values=n).reshape(-1, size)

        def by_chunks(own: Array) -> tuple[Array, Array]:
            def visit(chunk: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
                slot, cost = among(own, living[chunk])
                is_tied = (cost <= _or_tied(best[1])) & (slot ^ own < best[0] ^ own)
                is_better = (_or_tied(cost) < best[1]) | is_tied
                return jnp.where(is_better, slot, best[0]), jnp.minimum(cost, best[1])

            unknown = own, jnp.full(len(own), jnp.inf, sizes.dtype)
            return lax.fori_loop(0, arrays.ceil_div(n_living, size), visit, unknown)

        def nearest(own: Array) -> tuple[Array, Array]:
            """Keep a floor under the costs of each group of clusters, and measure the best."""
            floors_to = self._screen(own)

            def fill(chunk: Array, floors: Array) -> Array:
                theirs = arrays.take(inverses, living[chunk], "fill", 0)[:, None]
                costs = floors_to(living[chunk]) / (theirs + arrays.take(inverses, own))
                least = arrays.materialize(costs.reshape(-1, _GROUP, len(own)).min(axis=1))
                return lax.dynamic_update_slice_in_dim(
                    floors, arrays.materialize(-least.T), chunk * len(least), 1
                )

            unknown = jnp.full((len(own), living.size // _GROUP), -jnp.inf, sizes.dtype)
            floors = lax.fori_loop(0, arrays.ceil_div(n_living, size), fill, unknown)
            floors, groups = arrays.top_few(floors, _KEPT_GROUPS + 1)
            slots = arrays.take(living.reshape(-1, _GROUP), groups[:, :-1]).reshape(len(own), -1)
            found = among(own, arrays.materialize(slots))

            def settle(found: PyTree, batch: Array) -> PyTree:
                direct = among(arrays.take(own, batch, "clip"), everyone)
                return tuple(
                    a.at[batch].set(b, mode="drop") for a, b in zip(found, direct, strict=True)
                )

            return arrays.over_selected(-floors[:, -1] <= _or_tied(found[1]), 2, settle, found)

        return by_chunks if is_small else nearest

    def _squares(self, a: Array, b: Array) -> Array:
        """Between the centres of slots that broadcast together."""
        ours, theirs = (
            [arrays.take(part, slots, "clip") for part in (self.rows, self.offsets)]
            for slots in (a, b)
        )
        if b.ndim > 1 or len(b) > FEW_SLOTS or self.rows.shape[1] > 2 * ops.FEW_COLUMNS:
            return ops.squared_distance(ours[0] - theirs[0], theirs[1] - ours[1])
        # With each column an array of its own, the sum vectorises.
        rows, offsets = arrays.materialize([list(part.T) for part in theirs])
        ours = arrays.materialize(ours)
        gaps = [
            (ours[0][..., i] - rows[i]) + (ours[1][..., i] - offsets[i]) for i in range(len(rows))
        ]
        return sum((gap * gap for gap in gaps[1:]), gaps[0] * gaps[0])

    def _screen(self, own: Array) -> Callable[[Array], Array]:
        """slots -> (slots, own): at most their squared distances; infinite for padding."""
        origin, n = arrays.rough_center(self.rows[:256]), len(self.rows)

        def centers(slots: Array) -> tuple[Array, Array]:
            points = arrays.materialize(
                arrays.take(self.rows, slots, "clip")
                - origin
                + arrays.take(self.offsets, slots, "clip")
            )
            return points, (points * points).sum(axis=1) * (1 - 4 * ops.expansion_error(points))

        ours, own_squares = centers(own)

        def floors_to(slots: Array) -> Array:
            absent = jnp.where(slots < n, 0, jnp.inf).astype(ours.dtype)[:, None]
            if ours.shape[1] <= ops.FEW_COLUMNS:
                return self._squares(slots[:, None], own) + absent
            theirs, squares = centers(slots)
            return squares[:, None] + absent + own_squares + arrays.matmul(theirs, -2 * ours.T)

        return floors_to

    def merged(self, a: Array, b: Array, shares: Array) -> "Ward":
        rows, offsets = (
            arrays.take(part, b, "clip") - arrays.take(part, a, "clip")
            for part in (self.rows, self.offsets)
        )
        moves = arrays.materialize(shares[:, None] * (rows + offsets))
        return replace(self, offsets=self.offsets.at[a].add(moves, mode="drop"))

    def heights(self, costs: Array) -> Array:
        return jnp.sqrt(2 * costs) * self.unit
