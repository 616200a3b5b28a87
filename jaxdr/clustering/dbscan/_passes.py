"""DBSCAN's three passes over the pairs: count, connect, and attach. None stores a pair."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.execution.blocks import stored
from jaxdr._core.graph.parts import roots_of
from jaxdr._core.values.numerics import take
from jaxdr.clustering.dbscan._sweep import EVERYWHERE, OWN_BLOCK, OWN_TILE, Pairs, Space, sweep


class _Forest(NamedTuple):
    roots: Array
    """(tiles, size): each core row's root, as a float, whose minimum is quicker; else infinity."""
    has_hooked: Array
    """(tiles,): whether the last round found an edge from this tile to a lower root."""
    ring: Array


class _Nearest(NamedTuple):
    size: Array
    lowest: Array
    """The least priority among the core rows at that distance."""
    highest: Array


def count_neighbors(space: Space, weights: Array, enough: Any) -> Array:
    """The weight within eps of each row, itself included. Counting stops once it is `enough`."""
    weights = space.data.gather(weights) * space.data.is_row.reshape(-1, space.data.order.shape[2])
    per_block = space.data.order.shape[1]  # a power of two

    def add(counts: Array, pairs: Pairs) -> Array:
        near = jnp.where(pairs.is_near, take(weights, pairs.other)[..., None], 0).sum(axis=1)
        if space.metric.name == "function":
            near = jnp.where(jnp.isnan(pairs.sizes).any(axis=1), jnp.nan, near)
        return counts.at[pairs.own].add(near, mode="drop")

    def count_ring(ring: Array, counts: Array) -> Array:
        def is_wanted(counts: Array, own: Array, tile: Array, other: Array) -> Array:
            rings = (tile != other).astype(jnp.int32) + ((tile ^ other) >= per_block)
            return (rings == ring) & (stored(take(counts, own).min(axis=-1)) < enough)

        return sweep(space, ring, is_wanted, add, counts)

    return lax.fori_loop(OWN_TILE, EVERYWHERE + 1, count_ring, jnp.zeros_like(weights))


def connect(space: Space, is_core: Array) -> Array:
    """For each core row (in tile order), the lowest place in its component; for others, the end.

    In each round, every root hooks onto the lowest root that one of its rows has an edge to.
    """
    n_places = is_core.size

    def as_places(roots: Array) -> Array:
        return jnp.minimum(roots, n_places).astype(jnp.int32).ravel()

    def one_round(forest: _Forest) -> _Forest:
        least = forest.roots.min(axis=1)

        def is_wanted(lowest: Array, own: Array, tile: Array, other: Array) -> Array:
            # An edge that joined two roots before has made one of its tiles hook.
            ours = take(forest.has_hooked, tile), take(lowest, own).max(axis=-1)
            theirs = take(forest.has_hooked, other), take(least, other)
            ours, theirs = stored((ours, theirs))
            return (ours[0] | theirs[0]) & (theirs[1] < ours[1])

        def lower(lowest: Array, pairs: Pairs) -> Array:
            near = jnp.where(pairs.is_near, take(forest.roots, pairs.other)[..., None], jnp.inf)
            return lowest.at[pairs.own].min(near.min(axis=1), mode="drop")

        lowest = jnp.where(is_core, forest.roots, -1)
        lowest = sweep(space, forest.ring, is_wanted, lower, lowest, is_open=forest.has_hooked)
        lowest = jnp.where(is_core, lowest, jnp.inf)
        parents = jnp.append(as_places(forest.roots), n_places)
        parents = roots_of(parents.at[parents[:-1]].min(as_places(lowest)))
        roots = jnp.where(is_core, parents[:-1].reshape(is_core.shape), jnp.inf).astype(jnp.float32)
        has_hooked = (lowest < forest.roots).any(axis=1) | (forest.ring <= OWN_BLOCK)
        return _Forest(roots, has_hooked, jnp.minimum(forest.ring + 1, EVERYWHERE))

    places = jnp.arange(n_places, dtype=jnp.float32).reshape(is_core.shape)
    start = _Forest(jnp.where(is_core, places, jnp.inf), is_core.any(axis=1), jnp.int32(OWN_TILE))
    return as_places(lax.while_loop(lambda f: f.has_hooked.any(), one_round, start).roots)


def attach(space: Space, rows: Array, core_labels: Array, is_loose: Array) -> Array:
    """The label of each loose query's nearest core row within eps, or -1. All in tile order.

    `core_labels` is per row of `rows`, with -1 where a row is not core.
    """
    is_core = space.data.gather(core_labels >= 0)
    has_core = is_core.any(axis=1)

    def nearest(priorities: Array, is_asked: Array) -> _Nearest:
        priorities = space.data.gather(priorities).astype(jnp.float32)
        has_asked = is_asked.any(axis=1)

        def improve(best: _Nearest, pairs: Pairs) -> _Nearest:
            is_near = pairs.is_near & take(is_core, pairs.other)[..., None]
            sizes = stored(jnp.where(is_near, pairs.sizes, jnp.inf))
            before = take(best.size, pairs.own, "clip")
            size = best.size.at[pairs.own].min(sizes.min(axis=1), mode="drop")
            after = take(size, pairs.own, "clip")
            is_nearest, ranks = sizes == after[:, None], take(priorities, pairs.other)[..., None]

            def extreme(old: Array, sign: int) -> Array:
                kept = jnp.where(after < before, jnp.inf, take(old, pairs.own, "clip"))
                found = jnp.where(is_nearest, sign * ranks, jnp.inf).min(axis=1)
                return (
                    old.at[pairs.own].set(kept, mode="drop").at[pairs.own].min(found, mode="drop")
                )

            return _Nearest(size, extreme(best.lowest, 1), extreme(best.highest, -1))

        def is_wanted(_: Any, own: Array, tile: Array, other: Array) -> Array:
            return take(has_asked, tile) & take(has_core, other)

        unknown = jnp.full(is_asked.shape, jnp.inf, jnp.float32)
        start = _Nearest(unknown.astype(rows.dtype), unknown, unknown)
        return sweep(space, EVERYWHERE, is_wanted, improve, start, needs_sizes=True)

    def settle(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        labels, is_asked, is_tie_break = state
        # Sorting by coordinates is slow, so it waits until two clusters are in fact equally near.
        places = jnp.arange(len(rows), dtype=jnp.int32)
        order = lax.cond(is_tie_break, lambda: _by_coordinates(rows), lambda: places)
        priorities = jnp.where(is_tie_break, places.at[order].set(places), core_labels)
        best = nearest(priorities, is_asked)
        is_found, winner = is_asked & (best.size < jnp.inf), best.lowest.astype(jnp.int32)
        winner = jnp.where(is_tie_break, core_labels[order].at[winner].get(mode="clip"), winner)
        is_tied = is_found & (best.lowest != -best.highest) & ~is_tie_break
        return jnp.where(is_found, winner, labels), is_tied, jnp.array(True)

    start = jnp.full(is_loose.shape, -1, jnp.int32), is_loose, jnp.array(False)
    return lax.while_loop(lambda state: state[1].any(), settle, start)[0]


def _by_coordinates(rows: Array) -> Array:
    """The order of the rows by their first column, then their second, and so on."""

    def sort_by(order: Array, column: Array) -> tuple[Array, None]:
        return lax.sort((take(column, order), order), num_keys=1, is_stable=True)[1], None

    return lax.scan(sort_by, jnp.arange(len(rows), dtype=jnp.int32), rows.T, reverse=True)[0]
