"""The graph at one level, and the smaller one whose nodes are groups of its nodes.

Every level has the arrays of the first, of which it fills the front. Work goes through them in
batches, so one compiled program serves all levels, at a cost that shrinks with them.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import Count, Graph, arrays, ops, sparse

BATCH = 1024
"""It decides which nodes move together, so it is the same on all hardware."""


class Level(NamedTuple):
    targets: Array
    """(chunks, width). A node's chunks lie together, and padding has no weight."""
    weights: Array
    firsts: Array
    """(nodes,): each node's first chunk."""
    counts: Array
    """(nodes,): its number of chunks."""
    degrees: Array
    """(nodes,): its share of all weight, that of the edges inside it included."""
    n_nodes: Array


def batch_size(level: Level) -> int:
    """In chunks. Less than `BATCH` only if all fit, so that padding changes no move."""
    return min(BATCH, max(len(level.targets), len(level.degrees)))


def first_level(graph: Graph, n: Count) -> Level:
    """The rows themselves."""
    weights, n_chunks = graph._weights / graph._weights.max(), len(graph._owners)
    weights /= weights.sum()
    chunks, none = jnp.arange(n_chunks, dtype=jnp.int32), jnp.zeros(graph.n_rows, jnp.int32)
    firsts = (none + n_chunks).at[graph._owners].min(chunks)
    ends = none.at[graph._owners].max(jnp.where(weights.any(axis=0), chunks + 1, 0))
    degrees = sparse.add_at(none.astype(weights.dtype), graph._owners, weights.sum(axis=0))
    return Level(
        graph._targets.T,
        weights.T,
        firsts,
        jnp.maximum(ends - firsts, 0),
        degrees,
        jnp.asarray(n, jnp.int32),
    )


def merged_weights(owners: Array, labels: Array, weights: Array, salt: Array) -> Array:
    """The weights of a batch's edges, with those of one owner and label moved onto the first.

    A hash table finds them. Where another pair has taken their slot, they stay apart.
    """
    (_, width), n_bits = labels.shape, (BATCH * labels.shape[1]).bit_length()
    edges = jnp.arange(labels.size, dtype=jnp.int32).reshape(labels.shape)
    keys = arrays.materialize(arrays.scrambled(owners.astype(jnp.uint32) + salt))[
        :, None
    ] ^ labels.astype(jnp.uint32)
    slots = (keys * jnp.uint32(0x9E3779B1) >> (32 - n_bits)).astype(jnp.int32)
    slots = arrays.materialize(jnp.where(weights > 0, slots, 2**n_bits))
    firsts = arrays.materialize(
        arrays.take(
            ops.min_at(jnp.full(2**n_bits + 1, labels.size, jnp.int32), slots, edges), slots
        )
    )
    is_same = (arrays.take(labels.ravel(), firsts) == labels) & (
        arrays.take(owners, firsts // width) == owners[:, None]
    )
    sums = sparse.add_at(
        jnp.zeros(labels.size, weights.dtype),
        arrays.materialize(jnp.where(is_same, firsts, edges)),
        weights,
    )
    return sums.reshape(labels.shape)


def aggregated(level: Level, groups: Array, n_groups: Array) -> Level:
    """The graph of the `groups`, numbered from 0. Two of them may keep several edges."""
    n, size, (n_chunks, width) = len(groups), batch_size(level), level.targets.shape
    order = _by_group(groups, level.n_nodes)
    counts = arrays.take(level.counts, order)
    ends, positions = arrays.running_count(counts), jnp.arange(size, dtype=jnp.int32)

    def add_batch(batch: Array, state: tuple[Level, Array]) -> tuple[Level, Array]:
        (new, n_written), wanted = state, batch * size + positions
        ranks = arrays.materialize(jnp.minimum(jnp.searchsorted(ends, wanted, side="right"), n - 1))
        nodes = arrays.take(order, ranks)
        chunks = arrays.materialize(
            arrays.take(level.firsts, nodes)
            + wanted
            - arrays.take(ends, ranks)
            + arrays.take(counts, ranks)
        )
        owners, labels = arrays.materialize(
            (
                arrays.take(groups, nodes),
                arrays.take(groups, arrays.take(level.targets, chunks, "clip")),
            )
        )
        weights = arrays.take(level.weights, chunks, "clip") * (
            (labels != owners[:, None]) & (wanted < ends[-1])[:, None]
        )
        weights = merged_weights(
            owners, labels, arrays.materialize(weights), batch.astype(jnp.uint32)
        )

        # Each owner's remaining edges move up into whole chunks.
        runs = arrays.running_count(owners != jnp.append(-1, owners[:-1])) - 1
        through = arrays.materialize(
            arrays.running_count((weights > 0).ravel()).reshape(weights.shape)
        )
        n_through = jnp.zeros_like(runs).at[runs].max(through[:, -1])
        n_before = jnp.append(0, n_through[:-1])
        n_filled = arrays.ceil_div(jnp.maximum(n_through - n_before, 0), width)
        starts = arrays.running_count(n_filled) - n_filled
        slots = arrays.materialize(
            jnp.where(
                weights > 0,
                arrays.take(starts * width - n_before, runs)[:, None] + through - 1,
                size * width,
            )
        )
        sources = (
            jnp.full(size * width, size * width, jnp.int32)
            .at[slots.ravel()]
            .set(jnp.arange(size * width, dtype=jnp.int32), mode="drop")
        )

        def written(old: Array, values: Array) -> Array:
            packed = arrays.materialize(
                arrays.take(values.ravel(), sources, "fill", 0).reshape(size, width)
            )
            return old.at[n_written + positions].set(packed, mode="drop")

        run_owners = jnp.zeros_like(runs).at[runs].set(owners)
        new = new._replace(
            targets=written(new.targets, labels),
            weights=written(new.weights, weights),
            firsts=ops.min_at(
                new.firsts, run_owners, jnp.where(n_filled > 0, n_written + starts, n_chunks)
            ),
            counts=sparse.add_at(new.counts, run_owners, n_filled),
        )
        return new, n_written + n_filled.sum(dtype=jnp.int32)

    degrees = sparse.add_at(jnp.zeros_like(level.degrees), groups, level.degrees)
    empty = Level(
        0 * level.targets,
        0 * level.weights,
        jnp.full_like(groups, n_chunks),
        0 * groups,
        degrees,
        n_groups,
    )
    return lax.fori_loop(0, arrays.ceil_div(ends[-1], size), add_batch, (empty, jnp.int32(0)))[0]


def _by_group(groups: Array, n_nodes: Array) -> Array:
    """The nodes in the order of their groups. A small level sorts only the front."""
    n, few = len(groups), 2**13
    if n <= few:
        return arrays.order_of(groups, n.bit_length())
    rest = jnp.arange(few, n, dtype=jnp.int32)
    return lax.cond(
        n_nodes <= few,
        lambda: jnp.append(arrays.order_of(groups[:few], n.bit_length()), rest),
        lambda: arrays.order_of(groups, n.bit_length()),
    )
