"""Local moves: a batch of nodes at a time, each to the community that gains most from it."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import arrays, ops, sparse
from jaxdr.clustering._communities.aggregation import BATCH, Level, batch_size, merged_weights

_MOST_LAPS, _GAIN_PER_BATCH, _GAIN_PER_LAP = 50, 5e-5, 5e-3
"""Laps end once the modularity rises by less than both. Later levels make up for that."""
_BLANK = np.uint32(2**32 - 1)


class _Moving(NamedTuple):
    labels: Array
    totals: Array
    """Each community's degree."""
    is_active: Array
    board: Array
    """Blank between batches. Made anew for each, it would take quadratic time."""
    cursor: Array
    gain: Array
    n_batches: Array
    """In this lap, as the gain is."""
    n_laps: Array


class _Batch(NamedTuple):
    nodes: Array
    """Out of range for padding."""
    owners: Array
    """(chunks,): a place in `nodes`."""
    targets: Array
    weights: Array
    n_passed: Array
    """How many of the offered nodes it has dealt with."""
    n_nodes: Array
    """Of the whole level."""

    def by_node(self, on_edges: Array) -> Array:
        return sparse.add_at(
            jnp.zeros(len(self.nodes), on_edges.dtype),
            self.owners,
            arrays.across(jnp.add, on_edges),
        )

    def on_edges(self, by_node: Array) -> Array:
        return arrays.materialize(arrays.take(by_node, self.owners))[:, None]


def moved(level: Level, labels: Array, resolution: Array, salt: Array, is_refining: Array) -> Array:
    """Better labels, or if it `is_refining`, connected groups within them.

    To refine, nodes start alone, and only one that is still alone joins a group.
    """
    n, size = len(labels), batch_size(level)
    fences, stride = jnp.where(is_refining, labels, 0), arrays.ceil_div(level.n_nodes, size)

    def move_batch(state: _Moving) -> _Moving:
        # A lap strides through the nodes, so that neighbours in sorted rows fall in other batches.
        turns = state.cursor + jnp.arange(size, dtype=jnp.int32)
        offered = arrays.materialize(
            jnp.where(turns < stride * size, turns % size * stride + turns // size, n)
        )
        batch = _batch_of(
            level, offered, arrays.take(state.is_active, offered, "fill", False), fences
        )
        seed = arrays.scrambled(salt + state.n_laps.astype(jnp.uint32))
        noise = arrays.scrambled(batch.nodes.astype(jnp.uint32) ^ seed)
        own, degrees = arrays.materialize(
            [arrays.take(each, batch.nodes, "clip") for each in (state.labels, level.degrees)]
        )
        theirs, prices = (
            arrays.materialize(arrays.take(state.labels, batch.targets)),
            resolution * degrees,
        )
        wishes, gains = _wishes(batch, own, theirs, state.totals, degrees, prices, noise, seed)
        is_keen, is_wished = gains > 1e-6 * degrees, theirs == batch.on_edges(wishes)
        losses, board = _losses(batch, state.board, own, wishes, is_keen, is_wished, noise)
        is_free = is_keen & jnp.where(is_refining, losses == 0, losses < gains)
        # A crowd that enters or leaves one community is thinned to what its gains pay for.
        crowds = _crowds(own, wishes, degrees * is_free) * (noise % 256).astype(gains.dtype) / 256
        is_moving = arrays.materialize(is_free & (prices * crowds < gains))

        after, flows = jnp.where(is_moving, wishes, own), degrees * is_moving
        is_woken = batch.on_edges(is_moving & ~is_refining) & ~is_wished & (batch.weights > 0)
        is_active = state.is_active.at[batch.nodes].set(is_keen & ~is_moving, mode="drop")
        is_active = is_active.at[arrays.materialize(jnp.where(is_woken, batch.targets, n))].set(
            True, mode="drop"
        )
        return state._replace(
            labels=state.labels.at[batch.nodes].set(after, mode="drop"),
            totals=sparse.add_at(sparse.add_at(state.totals, own, -flows), after, flows),
            is_active=is_active.at[jnp.where(is_moving & is_refining, wishes, n)].set(
                False, mode="drop"
            ),
            board=board,
            cursor=state.cursor + batch.n_passed,
            gain=state.gain + jnp.where(is_keen & ~(is_refining & is_moving), gains, 0).sum(),
            n_batches=state.n_batches + 1,
        )

    def lap(state: _Moving) -> _Moving:
        state = state._replace(
            cursor=zero, gain=0 * state.gain, n_batches=zero, n_laps=state.n_laps + 1
        )
        return lax.while_loop(lambda state: state.cursor < stride * size, move_batch, state)

    def is_gaining(state: _Moving) -> Array:
        least = jnp.minimum(
            _GAIN_PER_BATCH * state.n_batches.astype(state.gain.dtype), _GAIN_PER_LAP
        )
        return (state.gain > least) & (state.n_laps < _MOST_LAPS)

    labels, zero = jnp.where(is_refining, jnp.arange(n, dtype=jnp.int32), labels), jnp.int32(0)
    totals = sparse.add_at(jnp.zeros_like(level.degrees), labels, level.degrees)
    is_active = (level.counts > 0) & (level.counts <= size)  # a hub waits for others to come to it
    board = jnp.full(n, _BLANK)
    start = _Moving(labels, totals, is_active, board, zero, jnp.ones_like(resolution), zero, zero)
    return lax.while_loop(is_gaining, lap, start).labels


def _batch_of(level: Level, offered: Array, is_due: Array, fences: Array) -> _Batch:
    """As many due nodes as fit, with their edges to those inside the same fence."""
    size, positions = len(offered), jnp.arange(len(offered), dtype=jnp.int32)
    counts = arrays.take(level.counts, offered, "clip")
    is_due &= counts <= size
    ends = arrays.running_count(counts * is_due)
    nodes = jnp.where(is_due & (ends <= size), offered, len(fences))
    owners = arrays.materialize(
        jnp.minimum(
            arrays.running_count(jnp.zeros_like(ends).at[ends].add(1, mode="drop")), size - 1
        )
    )
    is_used = (positions < arrays.take(ends, owners)) & (arrays.take(nodes, owners) < len(fences))
    chunks = arrays.materialize(
        arrays.take(arrays.take(level.firsts, nodes, "clip") - ends + counts, owners) + positions
    )
    fence = arrays.materialize(
        jnp.where(is_used, arrays.take(arrays.take(fences, nodes, "clip"), owners), -1)
    )
    targets, weights = arrays.materialize(
        [arrays.take(each, chunks, "clip") for each in (level.targets, level.weights)]
    )
    weights = arrays.materialize(
        jnp.where(arrays.take(fences, targets) == fence[:, None], weights, 0)
    )
    return _Batch(
        nodes, owners, targets, weights, (ends <= size).sum(dtype=jnp.int32), level.n_nodes
    )


def _wishes(
    batch: _Batch,
    own: Array,
    theirs: Array,
    totals: Array,
    degrees: Array,
    prices: Array,
    noise: Array,
    seed: Array,
) -> tuple[Array, Array]:
    """The best other community for each node, and the gain. In c, a node is worth w_c - γ d D_c."""
    n, is_inside = len(totals), theirs == batch.on_edges(own)
    links = merged_weights(batch.owners, theirs, batch.weights * ~is_inside, seed)
    worths = arrays.materialize(
        jnp.where(links > 0, links - batch.on_edges(prices) * arrays.take(totals, theirs), -jnp.inf)
    )
    best = jnp.full_like(prices, -jnp.inf).at[batch.owners].max(arrays.across(jnp.maximum, worths))
    shifts = batch.on_edges(
        (noise % batch.n_nodes.astype(jnp.uint32)).astype(jnp.int32)
    )  # for ties
    ranked = jnp.where(
        worths == batch.on_edges(best), jnp.where(theirs < shifts, theirs + n, theirs), 2 * n
    )
    wishes = (
        ops.min_at(jnp.full_like(own, 2 * n), batch.owners, arrays.across(jnp.minimum, ranked)) % n
    )
    signs = (theirs == batch.on_edges(wishes)).astype(links.dtype) - is_inside.astype(links.dtype)
    rises = arrays.materialize(arrays.take(totals, wishes) - arrays.take(totals, own) + degrees)
    return wishes, jnp.where(
        best > -jnp.inf, batch.by_node(batch.weights * signs) - prices * rises, 0
    )


def _losses(
    batch: _Batch,
    board: Array,
    own: Array,
    wishes: Array,
    is_keen: Array,
    is_wished: Array,
    noise: Array,
) -> tuple[Array, Array]:
    """What each node's gain would lose by the moves of the keen neighbours that rank before it."""
    # One number holds a rank in its high bits, and the wish in its low ones.
    n_bits, keen = len(board).bit_length(), jnp.where(is_keen, batch.nodes, len(board))
    claims = noise >> n_bits << n_bits | wishes.astype(jnp.uint32)
    board = board.at[keen].set(claims, mode="drop")
    theirs = arrays.materialize(arrays.take(board, batch.targets))
    # Only if the wiping depends on the reading does XLA do both in place.
    board = board.at[keen].set(
        jnp.maximum(theirs[0, 0], lax.optimization_barrier(_BLANK)), mode="drop"
    )
    enters = (theirs & jnp.uint32(2**n_bits - 1)).astype(jnp.int32) == batch.on_edges(own)
    weights = jnp.where(theirs <= batch.on_edges(claims), batch.weights, 0)
    return batch.by_node(jnp.where(is_wished, weights, 0) + jnp.where(enters, weights, 0)), board


def _crowds(own: Array, wishes: Array, flows: Array) -> Array:
    """For each node, at least the degree of the others that leave with it or arrive with it."""
    doors = jnp.stack([2 * wishes, 2 * own + 1]) % (8 * BATCH)
    totals = sparse.add_at(jnp.zeros(8 * BATCH, flows.dtype), doors, jnp.stack([flows, flows]))
    return arrays.take(totals, doors[0]) + arrays.take(totals, doors[1]) - 2 * flows
