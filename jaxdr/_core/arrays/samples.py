"""A sample of the rows from which no label is absent."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdr._core.arrays.blocks import order_of, running_count
from jaxdr._core.values.numerics import Count, take


class Sample(NamedTuple):
    rows: Array
    """In the order of their labels. Spare entries at the end repeat the first row."""
    weights: Array
    """1 for a row of an even sample, less if its label is sampled more densely, and 0 if spare."""
    n: Array


def sample_by_label(labels: Array, n_labels: int, n_even: Count, least: int, length: int) -> Sample:
    """About `n_even` evenly spaced rows, but `least` of each label that has so many.

    Labels from `n_labels` on are left out. A `length` of `n_even + least * n_labels` holds all.
    """
    sizes = jnp.zeros(n_labels, jnp.int32).at[labels].add(1, mode="drop")
    shares = sizes.astype(jnp.float32) * jnp.minimum(
        jnp.float32(n_even) / jnp.float32(sizes.sum()), 1
    )
    counts = jnp.minimum(jnp.maximum(shares.astype(jnp.int32), least), sizes)
    ends, slots = running_count(counts), jnp.arange(length, dtype=jnp.int32)
    owners = jnp.minimum(jnp.searchsorted(ends, slots, side="right"), n_labels - 1)
    size, count = take(sizes, owners), jnp.maximum(take(counts, owners), 1)
    turn = slots - take(ends - counts, owners)
    spare = (turn.astype(jnp.float32) * (size % count / count).astype(jnp.float32)).astype(
        jnp.int32
    )
    positions = take(running_count(sizes) - sizes, owners) + turn * (size // count) + spare
    order, is_used = order_of(labels, n_labels.bit_length()), slots < ends[-1]
    weights = jnp.where(is_used, take(shares, owners) / count.astype(jnp.float32), 0)
    return Sample(take(order, jnp.where(is_used, positions, 0)), weights, ends[-1])
