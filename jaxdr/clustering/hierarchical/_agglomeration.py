"""Merging, in each round, every two clusters that are each other's nearest.

A merge never brings a cluster nearer to a third, so only those whose nearest has merged must search
again. They wait their turn, or a cluster that all are nearest to would cost n searches a merge.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import arrays
from jaxdr.clustering.hierarchical._linkages import FEW_SLOTS

_SEARCHES_PER_MERGE, _FEW_SEARCHES = 4, 8


class _Round(NamedTuple):
    linkage: Any
    sizes: Array
    """0 for a slot whose cluster has moved to another."""
    owners: Array
    """Each row's slot."""
    nearest: Array
    """For an emptied slot, where its cluster went."""
    costs: Array
    is_stale: Array
    is_urgent: Array
    n_searches: Array
    """How many may search that are not urgent."""
    levels: Array
    """The cost of the last merge that each slot took part in."""
    times: Array
    """That merge's round."""
    n_idle: Array
    """The rounds since the clusters last became fewer."""


def merges_of(linkage: Any, sizes: Array) -> tuple[Array, Array, Array]:
    """(2, n - 1) rows whose clusters merge, lowest first; the heights; and whether it got stuck.

    Padding comes last.
    """
    n = len(sizes)
    slots, is_row = jnp.arange(n, dtype=jnp.int32), sizes > 0

    def advance(old: _Round) -> _Round:
        is_due = old.is_stale & (
            old.is_urgent | (arrays.running_count(old.is_stale) <= old.n_searches)
        )
        nearest, costs = _searched(old, is_due)
        is_fresh = (old.sizes > 0) & (is_due | ~old.is_stale)
        is_mutual = (
            is_fresh & arrays.take(is_fresh, nearest) & (arrays.take(nearest, nearest) == slots)
        )
        # Rounding and ties can leave no pair mutual. The least cost of all is then safe to merge.
        is_stuck = ~(is_mutual | (old.is_stale & ~is_due)).any()
        is_least = slots == jnp.where(is_fresh, costs, jnp.inf).argmin()
        is_leaving = jnp.where(is_stuck, is_least, is_mutual & (slots > nearest))
        homes = jnp.where(is_leaving, nearest, n)

        def merge(linkage: Any, batch: Array) -> Any:
            into, own = arrays.take(homes, batch, "fill", n), arrays.take(old.sizes, batch, "clip")
            return linkage.merged(into, batch, own / (own + arrays.take(old.sizes, into, "clip")))

        sizes = jnp.where(is_leaving, 0, old.sizes.at[homes].add(old.sizes, mode="drop"))
        levels = jnp.maximum(costs, jnp.maximum(old.levels, arrays.take(old.levels, nearest)))
        levels = jnp.where(is_leaving, levels, old.levels.at[homes].set(levels, mode="drop"))
        has_changed, n_merges = sizes != old.sizes, is_leaving.sum(dtype=jnp.int32)
        is_stale = (sizes > 0) & (~is_fresh | has_changed | arrays.take(has_changed, nearest))
        return _Round(
            linkage=arrays.over_selected(
                is_leaving, arrays.tuning().min_block_rows // 2, merge, old.linkage
            ),
            sizes=sizes,
            owners=arrays.take(jnp.where(is_leaving, nearest, slots), old.owners, "fill", n),
            nearest=nearest,
            costs=costs,
            is_stale=is_stale,
            is_urgent=has_changed.at[jnp.where(is_due, nearest, n)].set(True, mode="drop"),
            n_searches=jnp.where(
                n_merges > 0, _SEARCHES_PER_MERGE * n_merges, jnp.minimum(2 * old.n_searches, n)
            ),
            levels=levels,
            times=jnp.where(is_leaving, old.times.max() + 1, old.times),
            n_idle=jnp.where((sizes > 0).sum() < (old.sizes > 0).sum(), 0, old.n_idle + 1),
        )

    # An idle round doubles the searches, so after these every cluster has searched.
    most_idle = n.bit_length() + 2

    def is_unfinished(state: _Round) -> Array:
        is_sound = jnp.isfinite(state.costs).all() & (state.n_idle <= most_idle)
        return ((state.sizes > 0).sum() > 1) & is_sound

    none, owners = jnp.zeros_like(sizes), jnp.where(is_row, slots, n)
    start = (
        linkage,
        sizes,
        owners,
        0 * slots,
        none,
        is_row,
        is_row,
        jnp.int32(1),
        none,
        0 * slots,
    )
    last, _ = arrays.bounded_while(
        is_unfinished, advance, _Round(*start, jnp.int32(0)), n * (most_idle + 1)
    )
    levels = jnp.where(last.sizes > 0, jnp.nan, jnp.where(is_row, last.levels, jnp.inf))
    levels, _, order = (part[:-1] for part in lax.sort((levels, last.times, slots), num_keys=2))
    ends = jnp.stack([order, arrays.take(last.nearest, order)])
    is_whole = (last.sizes > 0).sum() == 1  # else a chain keeps the tree valid, and NaN says so
    chain = jnp.stack([slots[1:], slots[:-1]])
    heights = jnp.where(is_whole, last.linkage.heights(levels), jnp.nan)
    return jnp.where(is_whole, ends, chain), heights, last.n_idle > most_idle


def _searched(state: _Round, is_due: Array) -> tuple[Array, Array]:
    n, search = len(is_due), state.linkage.searcher(state.sizes, state.owners)

    def visit(found: tuple[Array, Array], batch: Array) -> tuple[Array, Array]:
        slots, costs = search(jnp.where(batch < n, batch, batch[0]))
        slots = found[0].at[batch].set(jnp.minimum(slots, n - 1), mode="drop")
        return slots, found[1].at[batch].set(costs, mode="drop")

    found, are_many = (state.nearest, state.costs), is_due.sum() > 3 * _FEW_SEARCHES
    if n <= FEW_SLOTS:
        return arrays.over_selected(is_due, 4 * _FEW_SEARCHES, visit, found)
    size = arrays.tuning().search_tile
    return lax.cond(
        are_many,
        lambda: arrays.over_selected(is_due, size, visit, found),
        lambda: arrays.over_selected(is_due, _FEW_SEARCHES, visit, found),
    )
