"""Sums over many rows, by label or by column, in blocks that keep their digits."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import block_rows, sum_blocks
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.numerics import (
    matmul,
    power_of_two,
    rough_center,
    safe_divide,
    safe_sqrt,
    take,
)
from jaxdr._core.values.tracing import PyTree

_FEW_LABELS, _FAN = 256, 8


def label_sums(values: Array, labels: Array, n_labels: int) -> Array:
    """The sum of a block's `values` for each label. Labels out of range are left out."""
    # On an accelerator, a scatter into few segments is one long queue, so a product takes those.
    # Of many labels, such as a graph's connected components, the first are the most crowded.
    n_crowded = 0 if tuning().is_cpu else n_labels if n_labels <= _FEW_LABELS else 16
    sums = jnp.zeros((n_labels, *values.shape[1:]), values.dtype)
    if n_crowded < n_labels:
        others = jnp.where(labels < n_crowded, n_labels, labels) if n_crowded else labels
        sums = sums.at[others].add(values, mode="drop", wrap_negative_indices=False)
    if n_crowded:
        members = jax.nn.one_hot(labels, n_crowded, dtype=values.dtype)
        sums = sums.at[:n_crowded].set(jnp.tensordot(members, values, (0, 0), precision="highest"))
    return lax.optimization_barrier(sums)  # or XLA would scatter into the caller's running sum


def sum_by_label(
    term: Callable[[PyTree, Array], Array], rows: PyTree, labels: Array, n_labels: int
) -> Array:
    """`label_sums(term(rows, labels), ...)` in blocks, which keeps long sums accurate."""

    def block_sums(block: tuple[PyTree, Array], is_new: Array) -> Array:
        return label_sums(term(*block), jnp.where(is_new, block[1], n_labels), n_labels)

    width = max(leaf[0].size for leaf in jax.tree.leaves(rows))
    size = max(min(block_rows(width), 16 * tuning().gather_rows), n_labels)
    return sum_blocks(block_sums, (rows, labels), size)


def label_totals(values: Array, labels: Array, n_labels: int) -> Array:
    """The sum of `values` for each label, over any number of rows."""
    return sum_by_label(lambda block, _: block, values, labels, n_labels)


def label_means(x: Array, weights: Array, labels: Array, near: Array) -> Array:
    """Each label's weighted mean, summed about a point `near` it, which keeps its digits.

    A label without weight keeps that point.
    """

    def offsets(block: tuple[Array, Array], labels: Array) -> Array:
        return block[1][:, None] * (block[0] - take(near, labels))

    sizes = label_totals(weights, labels, len(near))[:, None]
    return near + safe_divide(sum_by_label(offsets, (x, weights), labels, len(near)), sizes)


def run_sums(owners: Array, n_owners: int, longest: int) -> Callable[[Array], Array]:
    """Values -> their sum for each of the sorted `owners`, none of which has over `longest`.

    A GPU's scatter adds in no fixed order, so there each entry gathers the next ones of its run.
    """

    def scattered(values: Array) -> Array:
        sums = jnp.zeros((n_owners, *values.shape[1:]), values.dtype)
        return sums.at[owners].add(values, mode="promise_in_bounds", wrap_negative_indices=False)

    if tuning().is_cpu:
        return scattered
    positions, starts = jnp.arange(len(owners), dtype=jnp.int32), run_starts(owners, n_owners)
    strides = [_FAN**each for each in range(max(math.ceil(math.log(longest, _FAN)), 1))]

    def with_later(values: Array, stride: Array) -> tuple[Array, None]:
        total = values
        for later in (positions + stride * step for step in range(1, _FAN)):
            is_same = take(owners, later, "fill", -1) == owners
            total += jnp.where(is_same, take(values, later, "clip").T, 0).T
        return total, None

    def gathered(values: Array) -> Array:
        totals = lax.scan(with_later, values, jnp.array(strides, jnp.int32))[0]
        return take(totals, starts, "fill", 0)

    return gathered


def run_starts(owners: Array, n_owners: int) -> Array:
    """The first position of each of the sorted `owners`; for an absent one, past the last."""
    positions = jnp.arange(len(owners), dtype=jnp.int32)
    return jnp.full(n_owners, len(owners), jnp.int32).at[owners].min(positions, mode="drop")


def column_mean(x: Array, weights: Array | None = None) -> Array:
    """The (weighted) mean of each column, summed in blocks about a rough centre."""
    center = rough_center(x, weights)
    weights = jnp.ones(len(x), x.dtype) if weights is None else weights

    def block_sum(block: tuple[Array, Array], is_new: Array) -> Array:
        rows, shares = block
        return matmul(shares * is_new, rows - center)

    size = min(block_rows(x.shape[1]), 2**14)
    return center + sum_blocks(block_sum, (x, weights / weights.sum()), size)


def column_deviation(x: Array, mean: Array, weights: Array | None = None) -> Array:
    """The (weighted) root mean square of each column about `mean`, at any magnitude."""
    weights = jnp.ones(len(x), x.dtype) if weights is None else weights
    size = min(block_rows(x.shape[1]), 2**14)

    def gaps(block: tuple[Array, Array]) -> Array:
        return jnp.where(block[1][:, None] > 0, block[0], mean) - mean

    def block_sum(block: tuple[Array, Array], is_new: Array) -> Array:
        return matmul(block[1] * is_new, (gaps(block) / unit) ** 2)

    # The blocks' largest gaps add up to a bound on all, which is found without a copy of x.
    bound = sum_blocks(lambda block, _: jnp.abs(gaps(block)).max(axis=0), (x, weights), size)
    unit = power_of_two(bound)
    sums = sum_blocks(block_sum, (x, weights), size)
    return unit * safe_sqrt(sums / weights.sum())


def down(values: Array) -> Array:
    """`values.sum(axis=0)` of a few long rows, which on a CPU is far slower than these."""
    if len(values) <= 16:
        return functools.reduce(jnp.add, values)
    return matmul(jnp.ones(len(values), values.dtype), values)
