"""Local moves: a batch of nodes at a time, each to the community that gains most from it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.execution.blocks import running_count, stored
from jaxdr._core.graph.forests import min_at
from jaxdr._core.sparse import add_at
from jaxdr._core.values.numerics import scrambled, take
from jaxdr._core.values.tracing import ceil_div
from jaxdr.clustering.leiden._levels import Level, batch_size, leaders_of, summed_at

_MOST_LAPS, _LEAST_GAIN = 50, 2e-5
"""A level is left once a lap raises the modularity by less."""


class _Moving(NamedTuple):
    labels: Array
    totals: Array
    """Each community's degree."""
    is_active: Array
    cursor: Array
    gain: Array
    n_batches: Array


def moved(level: Level, labels: Array, resolution: Array, salt: Array, is_refining: Array) -> Array:
    """Better labels, or if it `is_refining`, connected groups within them.

    To refine, nodes start alone, and only one that is still alone joins a group.
    """
    n, size = len(labels), batch_size(level)
    nodes, places = jnp.arange(n, dtype=jnp.int32), jnp.arange(size, dtype=jnp.int32)
    fences = jnp.where(is_refining, labels, 0)
    # A lap strides through the nodes, so that neighbours in sorted rows fall in other batches.
    stride = ceil_div(level.n_nodes, size)

    def move_batch(state: _Moving) -> _Moving:
        turns = state.cursor + places
        batch = stored(jnp.where(turns < stride * size, turns % size * stride + turns // size, n))
        is_due = take(state.is_active, batch, "fill", False)
        counts = jnp.minimum(take(level.counts, batch, "clip"), size) * is_due
        ends = running_count(counts)
        n_taken, batch = (
            (ends <= size).sum(dtype=jnp.int32),
            jnp.where(is_due & (ends <= size), batch, n),
        )
        owners = running_count(jnp.zeros_like(ends).at[ends].add(1, mode="drop"))
        owners = stored(jnp.minimum(owners, size - 1))
        is_used = (places < take(ends, owners)) & (take(batch, owners) < n)
        chunks = stored(take(take(level.firsts, batch, "clip") - ends + counts, owners) + places)
        targets = stored(take(level.targets, chunks, "clip"))
        own, degrees, fence = stored(
            [take(each, batch, "clip") for each in (state.labels, level.degrees, fences)]
        )
        is_open = is_used[:, None] & (take(fences, targets) == take(fence, owners)[:, None])
        theirs, weights = stored(
            (take(state.labels, targets), take(level.weights, chunks, "clip") * is_open)
        )

        def by_node(values: Array) -> Array:
            return add_at(jnp.zeros_like(degrees), owners, stored(values.sum(axis=1)))

        def on_edges(values: Array) -> Array:
            return stored(take(values, owners))[:, None]

        # The gain of node i in community c is w_ic - γ d_i D_c.
        noise = scrambled(
            batch.astype(jnp.uint32) + salt + state.n_batches.astype(jnp.uint32) * 0x10001
        )
        prices, is_inside = resolution * degrees, theirs == on_edges(own)
        leaders = leaders_of(owners, theirs, (weights > 0) & ~is_inside, noise[0].astype(jnp.int32))
        links = summed_at(leaders, weights)
        worths = links - on_edges(prices) * take(state.totals, theirs)
        worths = stored(jnp.where((links > 0) & ~is_inside, worths, -jnp.inf))
        best = jnp.full_like(degrees, -jnp.inf).at[owners].max(worths.max(axis=1))
        shifts = (noise % n).astype(jnp.int32)  # so that ties fall at random
        ranked = jnp.where(
            worths == on_edges(best), theirs + n * (theirs < on_edges(shifts)), 2 * n
        )
        wishes = min_at(jnp.full_like(own, 2 * n), owners, stored(ranked.min(axis=1))) % n
        rests, others = stored((take(state.totals, own) - degrees, take(state.totals, wishes)))
        is_wished = theirs == on_edges(wishes)
        gains = by_node(weights * (is_wished.astype(weights.dtype) - is_inside)) - prices * (
            others - rests
        )
        is_whole = counts == take(level.counts, batch, "clip")
        is_keen = (batch < n) & is_whole & (best > -jnp.inf) & (gains > 1e-6 * degrees)

        # A node yields to keen neighbours ahead of it, if their moves would eat its gain.
        ahead = jnp.full(n, -1, jnp.int32).at[jnp.where(is_keen, batch, n)].set(places, mode="drop")
        ahead = stored(take(ahead, targets))
        ranks = (noise >> 8).astype(jnp.int32)
        is_ahead = (ahead >= 0) & (take(ranks, ahead, "clip") <= on_edges(ranks))
        losses = by_node(
            weights
            * is_ahead
            * (is_wished.astype(weights.dtype) + (take(wishes, ahead, "clip") == on_edges(own)))
        )
        is_moving = is_keen & (losses < gains) & ~(is_refining & (losses > 0))
        # A crowd that enters or leaves one community is thinned to as many as its gains pay for.
        flows = add_at(
            jnp.zeros(4 * size, degrees.dtype),
            jnp.append(2 * wishes, 2 * own + 1) % (4 * size),
            jnp.tile(degrees * is_moving, 2),
        )
        crowds = (
            take(flows, 2 * wishes % (4 * size))
            + take(flows, (2 * own + 1) % (4 * size))
            - 2 * degrees
        )
        is_moving = stored(
            is_moving & (prices * crowds * (noise % 256).astype(degrees.dtype) / 256 < gains)
        )

        flow, after = degrees * is_moving, jnp.where(is_moving, wishes, own)
        woken = jnp.where(
            on_edges(is_moving & ~is_refining) & ~is_wished & (weights > 0), targets, n
        )
        is_active = state.is_active.at[batch].set(
            is_keen & ~is_moving & take(is_due, places), mode="drop"
        )
        is_active = is_active.at[stored(woken)].set(True, mode="drop")
        return _Moving(
            labels=state.labels.at[batch].set(after, mode="drop"),
            totals=add_at(add_at(state.totals, own, -flow), after, flow),
            is_active=is_active.at[jnp.where(is_moving & is_refining, wishes, n)].set(
                False, mode="drop"
            ),
            cursor=state.cursor + n_taken,
            gain=state.gain + (gains * is_keen).sum(),
            n_batches=state.n_batches + 1,
        )

    def lap(carry: tuple[_Moving, Array]) -> tuple[_Moving, Array]:
        state = carry[0]._replace(cursor=jnp.int32(0), gain=0 * carry[0].gain)
        return lax.while_loop(lambda state: state.cursor < stride * size, move_batch, state), carry[
            1
        ] + 1

    labels = jnp.where(is_refining, nodes, labels)
    totals = add_at(jnp.zeros_like(level.degrees), labels, level.degrees)
    start = _Moving(labels, totals, level.counts > 0, jnp.int32(0), 1 + 0 * totals[0], jnp.int32(0))
    return lax.while_loop(
        lambda carry: (carry[0].gain > _LEAST_GAIN) & (carry[1] < _MOST_LAPS),
        lap,
        (start, jnp.int32(0)),
    )[0].labels
