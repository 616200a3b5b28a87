"""Rows sorted into lists by counting, which on a CPU takes no sort."""

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.sums import run_starts
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.numerics import Count, take
from jaxdr._core.values.records import record


@record(saved_as="jaxdr.Lists")
class Lists:
    """List i is `members[firsts[i]:][:counts[i]]`."""

    members: Array
    firsts: Array
    counts: Array

    def part(self, which: Count, start: Count, size: int, fill: int) -> Array:
        """`size` members of one list from position `start` on, and past its end `fill`."""
        return self.at(which, jnp.arange(size, dtype=jnp.int32) + start, fill)

    def at(self, which: Count, positions: Array, fill: int) -> Array:
        members = take(self.members, self.firsts[which] + positions, "clip")
        return jnp.where(positions < self.counts[which], members, fill)


def lists_of(targets: Array, is_counted: Array, n_lists: int, capacity: int) -> Lists:
    """Each row, in the lists that its counted `targets` (n, k) name."""
    counts, positions = count_arrivals(targets, is_counted, n_lists)
    firsts = jnp.cumsum(counts, dtype=jnp.int32) - counts
    slots = jnp.where(is_counted, take(firsts, targets, "clip") + positions, capacity)
    rows = lax.broadcasted_iota(jnp.int32, slots.shape, 0)
    members = jnp.zeros(capacity, jnp.int32).at[slots.ravel()].set(rows.ravel(), mode="drop")
    return Lists(members, firsts, counts)


def count_arrivals(targets: Array, is_counted: Array, n: int) -> tuple[Array, Array]:
    """How many counted entries name each of n targets, and each one's place in that queue.

    The counted targets of one row are distinct.
    """
    if tuning().is_cpu:

        def arrive(counts: Array, row: Array) -> tuple[Array, Array]:
            positions = take(counts, row)
            return counts.at[row].set(positions + 1, mode="promise_in_bounds"), positions

        start = jnp.zeros(n + 1, jnp.int32)
        counts, positions = lax.scan(arrive, start, jnp.where(is_counted, targets, n))
        return counts[:n], positions
    keys = jnp.where(is_counted, targets, n).ravel()
    ranks = jnp.arange(len(keys), dtype=jnp.int32)
    ordered, order = lax.sort((keys, ranks), num_keys=1)
    counts = jnp.zeros(n + 1, jnp.int32).at[keys].add(1)
    starts = run_starts(ordered, n + 1)
    positions = jnp.zeros_like(keys).at[order].set(ranks - starts[ordered], unique_indices=True)
    return counts[:n], positions.reshape(targets.shape)
