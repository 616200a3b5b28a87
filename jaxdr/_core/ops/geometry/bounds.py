"""Nearest centres and their means, for centres that move little: the fast form of a Lloyd step.

By the triangle inequality, a row stays put while an upper bound on the distance to its centre is
below a lower bound on the distance to the others (Elkan 2003; Ding et al. 2015). The means are
then patched for the rows that moved.
"""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdr._core.arrays.blocks import block_rows, map_blocks, over_selected, sum_blocks
from jaxdr._core.arrays.sums import label_sums, label_totals
from jaxdr._core.ops.geometry.nearest import screen_of, screened
from jaxdr._core.runtime.platforms import takes_plain_form, tuning
from jaxdr._core.values.numerics import Count, lengths, safe_divide, take
from jaxdr._core.values.records import record


@record(saved_as="kmeans.Bounds")
class Bounds:
    """Bounds are stored net of the centres' total travel, so a skipped row costs no write."""

    upper: Array
    """(n,)"""
    lower: Array
    """(n, groups)"""
    travel: Array
    """(k,): how far each centre has moved in all."""
    group_travel: Array
    residuals: Array
    """(k, D): Σ w (x - centre) over each cluster. Near 0, so patching it loses no digits."""
    peak_sizes: Array
    """The largest weight that each cluster has had since `residuals` was last built afresh."""
    centers: Array
    """(k, D): those that the rest holds for."""
    sizes: Array

    @staticmethod
    def if_they_help(x: Array, centers: Array) -> "Bounds | None":
        """Bounds that rule nothing out yet. Among few rows, one batch measures them all anyway."""
        (n, width), k, dtype = x.shape, len(centers), centers.dtype
        if takes_plain_form(x.size * k, 1024 * width * k):
            return None
        # In few dimensions, reading a bound costs as much as computing a distance.
        n_groups = 1 if width < 32 else min(k, width // 4)
        lower, zeros = jnp.zeros((n, n_groups), dtype), jnp.zeros(k, dtype)
        upper, residuals = jnp.full(n, jnp.inf, dtype), jnp.zeros_like(centers)
        return Bounds(upper, lower, zeros, lower[0], residuals, zeros, centers, zeros)

    def lloyd(
        self, x: Array, weights: Array, centers: Array, k: Count, labels: Array, is_idle: Array
    ) -> tuple[Array, Array, "Bounds"]:
        """From the last `labels`: each row's nearest of the first k centres, and their means."""
        nearest, bounds = _reassigned(x, centers, k, labels, _moved_to(self, centers), is_idle)
        sizes = label_totals(weights, nearest, len(centers))
        means, bounds = _patched_means(x, weights, centers, labels, nearest, sizes, bounds)
        return nearest, means, replace(bounds, sizes=sizes)


class _Rows(NamedTuple):
    labels: Array
    upper: Array
    lower: Array


def _reassigned(
    x: Array, centers: Array, k: Count, labels: Array, bounds: Bounds, is_idle: Array
) -> tuple[Array, Bounds]:
    """Each row's nearest of the first k centres, and new bounds for the rows that it measured."""
    screen = screen_of(centers, k)
    size = min(block_rows(max(centers.shape)), 4 * tuning().gather_rows)
    slack = 1 + 16 * jnp.finfo(bounds.upper.dtype).eps

    def refresh(block: tuple[Array, _Rows]) -> _Rows:
        x, known = block

        def measure(known: _Rows, batch: Array) -> _Rows:
            found = screened(screen, x, batch, len(bounds.group_travel))
            upper = found.upper - take(bounds.travel, found.labels)
            fresh = found.labels, upper, found.lower + bounds.group_travel
            pairs = zip(known, fresh, strict=True)
            return _Rows(*(old.at[batch].set(new, mode="drop") for old, new in pairs))

        upper = known.upper + slack * take(bounds.travel, known.labels, "clip")
        is_stale = upper >= (known.lower - slack * bounds.group_travel).min(axis=1)
        return over_selected(is_stale & ~is_idle, size, measure, known)

    rows = x, _Rows(labels, bounds.upper, bounds.lower)
    labels, upper, lower = map_blocks(refresh, rows, len(labels))
    return labels, replace(bounds, upper=upper, lower=lower)


def _patched_means(
    x: Array,
    weights: Array,
    centers: Array,
    old_labels: Array,
    labels: Array,
    sizes: Array,
    bounds: Bounds,
) -> tuple[Array, Bounds]:
    """The clusters' means under the new `labels`."""
    k = len(centers)
    # What a much larger cluster left in rounding would swamp a small one.
    starts_afresh = (8 * sizes < bounds.peak_sizes).any()
    size = max(min(block_rows(2 * centers.shape[1]), 2 * tuning().gather_rows), k)

    def change(block: tuple[Array, ...], is_new: Array) -> Array:
        def move(total: Array, batch: Array) -> Array:
            x, weights = (take(part, batch, "clip") for part in block[:2])
            for sign, column in ((-1, block[2]), (1, block[3])):
                own = take(column, batch, "fill", k)
                offsets = x - take(centers, own, "clip")
                total += label_sums(sign * weights[:, None] * offsets, own, k)
            return total

        has_moved = (block[2] != block[3]) & is_new
        return over_selected(has_moved, size, move, jnp.zeros_like(centers))

    rows = x, weights, jnp.where(starts_afresh, k, old_labels), labels
    residuals = jnp.where(starts_afresh, 0, bounds.residuals) + sum_blocks(
        change, rows, len(labels)
    )
    peaks = jnp.where(starts_afresh, sizes, jnp.maximum(sizes, bounds.peak_sizes))
    means = centers + safe_divide(residuals, sizes[:, None])
    return means, replace(bounds, residuals=residuals, peak_sizes=peaks)


def _moved_to(bounds: Bounds, centers: Array) -> Bounds:
    shift = centers - bounds.centers
    steps, n_groups = lengths(shift), len(bounds.group_travel)
    group_steps = jnp.pad(steps, (0, -len(steps) % n_groups)).reshape(-1, n_groups).max(axis=0)
    return replace(
        bounds,
        travel=bounds.travel + steps,
        group_travel=bounds.group_travel + group_steps,
        residuals=bounds.residuals - bounds.sizes[:, None] * shift,
        centers=centers,
    )
