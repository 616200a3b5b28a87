"""Shortest paths from many sources at once, by Bellman-Ford sweeps that update in place."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arrays.blocks import block_rows, map_blocks
from jaxdr._core.ops.graph.graph import Graph
from jaxdr._core.ops.graph.layout import WIDTH
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.runtime.process import in_threads
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.values.numerics import take
from jaxdr._core.values.tracing import PyTree, ceil_div, is_concrete

_SOURCES_AT_ONCE = 768
"""Rows of this length stay in a CPU's cache, and still outweigh the cost of a loop's trip."""


class _Sweeps(NamedTuple):
    distances: Array
    order: Array
    """Of the chunks, in the next sweep."""
    remoteness: Array
    """Of each column, from the pivots so far."""
    checksums: Array
    has_changed: Array
    n_sweeps: Array


def shortest_paths(graph: Graph, sources: Array) -> Array:
    """(n, m) path lengths in a connected graph. Derivatives hold the paths fixed."""
    return _shortest_paths(graph, np.arange(graph.n_rows, dtype=np.int32), sources)


def relaxed(graph: Graph, distances: Array) -> Array:
    """Lower each column of `distances` (n, m) until no edge offers a shorter way."""
    if not tuning().is_cpu:
        return _relaxed_together(graph, distances)
    n = len(distances)
    bits = f"int{jnp.finfo(distances.dtype).bits}"
    table = graph._owners, graph._targets.T, graph._weights.T

    def advance(state: _Sweeps) -> _Sweeps:
        # One sweep settles every path that runs its way. So sweeps go out from a pivot and back,
        # and each pivot is the source farthest from those before it.
        distances = _sweep(state.distances, *(take(part, state.order) for part in table))
        checksums = distances.view(bits).sum(axis=1, dtype=bits)  # spares a copy to compare with
        pivot = distances[:, jnp.argmax(state.remoteness)]

        def from_pivot() -> tuple[Array, Array]:
            order = jnp.argsort(take(pivot, graph._owners)).astype(jnp.int32)
            return order, jnp.minimum(state.remoteness, take(pivot, sources))

        order, remoteness = lax.cond(
            state.n_sweeps % 2 == 1, from_pivot, lambda: (state.order[::-1], state.remoteness)
        )
        has_changed = (checksums != state.checksums).any()
        return _Sweeps(distances, order, remoteness, checksums, has_changed, state.n_sweeps + 1)

    sources = jnp.where(distances == 0, jnp.arange(n, dtype=jnp.int32)[:, None], 0).max(axis=0)
    order = jnp.arange(len(graph._owners), dtype=jnp.int32)
    far = jnp.full_like(distances[0], jnp.inf)
    start = _Sweeps(distances, order, far, jnp.full(n, -1, bits), jnp.array(True), jnp.array(0))
    # Distances settle within n sweeps, unless a metric gives negative lengths.
    return lax.while_loop(lambda s: s.has_changed & (s.n_sweeps <= n), advance, start).distances


def _sweep(distances: Array, owners: Array, targets: Array, lengths: Array) -> Array:
    """row v = min(row v, row u + length) for each edge in turn. A row is contiguous: all SIMD."""

    def row(distances: Array, index: Array) -> Array:
        return lax.dynamic_index_in_dim(distances, index, 0, False, allow_negative_indices=False)

    def written(distances: Array, owner: Array, best: Array) -> Array:
        return lax.dynamic_update_index_in_dim(
            distances, best, owner, 0, allow_negative_indices=False
        )

    def visit(pending: PyTree, chunk: tuple[Array, ...]) -> tuple[PyTree, None]:
        # The write is one step late: if one fusion read and wrote the matrix, XLA would copy rows.
        distances, (owner, targets, lengths) = written(*pending), chunk
        ways = [row(distances, targets[slot]) + lengths[slot] for slot in range(WIDTH)]
        return (distances, owner, _least([*ways, row(distances, owner)])), None

    start = distances, owners[0], row(distances, owners[0])
    return written(*lax.scan(visit, start, (owners, targets, lengths))[0])


def _least(arrays: list[Array]) -> Array:
    """Cheaper than `minimum`, which minds NaN. In halves, as a long chain stalls XLA."""
    if len(arrays) == 1:
        return arrays[0]
    first, second = _least(arrays[: len(arrays) // 2]), _least(arrays[len(arrays) // 2 :])
    return jnp.where(first < second, first, second)


def _offers(graph: Graph, distances: Array) -> list[Array]:
    """For each slot, (chunks, m): the length of the way through that edge."""
    return [take(distances, graph._targets[i]) + graph._weights[i, :, None] for i in range(WIDTH)]


def _relaxed_together(graph: Graph, distances: Array) -> Array:
    """An accelerator relaxes every edge at once, and so needs a trip for each hop."""

    def advance(state: tuple[Array, Array]) -> tuple[Array, Array]:
        lowered = state[0].at[graph._owners].min(jnp.stack(_offers(graph, state[0])).min(axis=0))
        return lowered, jnp.where((lowered < state[0]).any(), state[1] - 1, 0)

    return lax.while_loop(
        lambda state: state[1] > 0, advance, (distances, jnp.array(len(distances)))
    )[0]


@compiled
def _from_sources(graph: Graph, rows: Array, sources: Array) -> Array:
    return relaxed(
        graph, jnp.where(rows[:, None] == sources, 0, jnp.inf).astype(graph._weights.dtype)
    )


@jax.custom_jvp
def _shortest_paths(graph: Graph, rows: Array, sources: Array) -> Array:
    m = len(sources)
    if not (is_concrete(graph, rows, sources) and tuning().is_cpu) or len(rows) * m < 2**21:
        return _from_sources(graph, rows, sources)
    # A sweep uses one core, so each thread takes some of the sources.
    n_groups = 2 * ceil_div(m, 2 * _SOURCES_AT_ONCE)
    groups = np.resize(np.asarray(sources), (n_groups, ceil_div(m, n_groups)))
    parts = in_threads(lambda some: _from_sources(graph, rows, some), list(groups))
    return _joined(parts, m)


@compiled
def _joined(groups: list[Array], m: int) -> Array:
    return jnp.hstack(groups)[:, :m]


@_shortest_paths.defjvp
@at_full_precision
def _shortest_paths_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    (graph, rows, sources), distances = primals, _shortest_paths(*primals)
    return distances, _along_paths(graph, rows, sources, distances, tangents[0]._weights)


@compiled
def _along_paths(
    graph: Graph, rows: Array, sources: Array, distances: Array, terms: Array
) -> Array:
    """(n, m): the sum of `terms`, one for each edge, along every shortest path."""
    # Duplicates could name each other as the way back. With a least length, no path has a loop.
    limits = jnp.finfo(distances.dtype)
    least = jnp.maximum(2 * limits.eps * distances.max(), limits.tiny)
    is_edge = graph._targets != graph._owners
    strict = replace(
        graph, _weights=jnp.where(is_edge, jnp.maximum(graph._weights, least), jnp.inf)
    )
    has_short = (is_edge & (graph._weights < least)).any()
    distances = lax.cond(has_short, lambda: _from_sources(strict, rows, sources), lambda: distances)
    last = map_blocks(
        lambda block: _last_edges(strict, block.T).T,
        distances.T,
        4 * block_rows(len(graph._owners)),
    )
    has_edge = (last >= 0) & (rows != sources[:, None])
    last = jnp.maximum(last, 0)
    parents = jnp.where(has_edge, take(graph._targets.ravel(), last), -1)
    return _sums_to_root(parents, take(terms.ravel(), last) * has_edge).T


def _last_edges(graph: Graph, distances: Array) -> Array:
    """(n, m): the flat index of an edge by which the shortest path arrives, or -1."""
    n_chunks, own = len(graph._owners), take(distances, graph._owners)
    chunks, found = jnp.arange(n_chunks, dtype=jnp.int32)[:, None], jnp.int32(-1)
    for slot, offer in enumerate(_offers(graph, distances)):
        found = jnp.where(offer <= own, slot * n_chunks + chunks, found)
    return jnp.full(distances.shape, -1, jnp.int32).at[graph._owners].max(found)


def _sums_to_root(parents: Array, steps: Array) -> Array:
    """Solve sums = steps + sums[parents] in each of m trees (m, n), by doubling the jumps."""
    n = parents.shape[1]

    def from_ancestor(values: Array, ancestors: Array, missing: int = 0) -> Array:
        return jnp.where(ancestors >= 0, take(values, jnp.maximum(ancestors, 0)), missing)

    def to_ancestor(values: Array, ancestors: Array) -> Array:
        return jnp.zeros_like(values).at[ancestors].add(values, wrap_negative_indices=False)

    def solver(move: Callable) -> Callable:
        def double(state: tuple[Array, Array, int]) -> tuple[Array, Array, int]:
            sums, ancestors, span = state
            return sums + move(sums, ancestors), from_ancestor(ancestors, ancestors, -1), 2 * span

        def in_tree(tree: tuple[Array, Array]) -> Array:
            return lax.while_loop(lambda s: (s[1].max() >= 0) & (s[2] < n), double, (*tree, 1))[0]

        if tuning().is_cpu:  # one tree stays in cache
            return lambda _, values: lax.map(in_tree, (values, parents))
        return lambda _, values: jax.vmap(in_tree)((values, parents))

    return lax.custom_linear_solve(
        lambda sums: sums - jax.vmap(from_ancestor)(sums, parents),
        steps,
        solver(from_ancestor),
        solver(to_ancestor),
    )
