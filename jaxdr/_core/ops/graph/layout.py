"""Lists of neighbours made symmetric, and laid out so that sums over edges need no scatter.

Each row's edges are cut into chunks of one width, so that a hub widens no other row.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import block_rows, map_blocks
from jaxdr._core.arrays.counting_sort import count_arrivals
from jaxdr._core.runtime.devices import on_every_device
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.roles import Role
from jaxdr._core.sparse._rows import CHUNK_WIDTH
from jaxdr._core.values.numerics import take
from jaxdr._core.values.tracing import PyTree, bucket, ceil_div, is_concrete

WIDTH = CHUNK_WIDTH
MANY_ROWS = 2**17
"""From here on the stages run apart: in one program, XLA would wake all cores for each row."""


class _Plan(NamedTuple):
    mirrors: Array
    """(n, k): where the neighbour lists this row in turn, or k if it does not."""
    arrivals: Array
    """(n, k): for an edge without a mirror, how many such edges reach its target before it."""
    sizes: Array
    """(n,): the chunks that each row needs."""
    n_chunks: Array


def both_ways(indices: Array, weights: Array, combine: Callable[..., Array]) -> list[Array]:
    """A `Graph`'s arrays, from the edges that lead from row i to the distinct rows `indices[i]`.

    An entry that names the row itself is no edge.
    """
    n, k = indices.shape
    most_chunks = 8 * ceil_div(2 * n * k // WIDTH + n, 8)  # so that devices can share them evenly
    if most_chunks * WIDTH >= 2**31:
        raise ValueError(
            f"A graph of {n:,} rows with {k} neighbours has too many edges. Use fewer."
        )
    plan = _plan(indices) if n < MANY_ROWS else _queued(indices, _mirrors(indices))
    n_chunks = bucket(int(plan.n_chunks), 16) if is_concrete(plan) else most_chunks
    return _lay_out(indices, weights, plan, combine, min(max(n_chunks, 2**12), most_chunks))


@compiled(Role.STAGE)
def _plan(indices: Array) -> _Plan:
    return _queued(indices, _mirrors(indices))


@compiled
def _mirrors(indices: Array) -> Array:
    n, k = indices.shape

    def find_mirrors(block: tuple[Array, Array]) -> Array:
        rows, targets = block
        is_mirror = take(indices, targets) == rows[:, None, None]
        first = jnp.where(is_mirror, jnp.arange(k, dtype=jnp.float32), k).min(2)
        return first.astype(jnp.int8 if k < 128 else jnp.int32)

    rows = jnp.arange(n, dtype=jnp.int32)
    return map_blocks(find_mirrors, (rows, indices), block_rows(k * k if tuning().is_cpu else k))


@compiled(Role.FINE_GRAINED)
def _queued(indices: Array, mirrors: Array) -> _Plan:
    n, k = indices.shape
    indices, mirrors = on_every_device((indices, mirrors))
    counts, arrivals = on_every_device(count_arrivals(indices, mirrors == k, n))
    sizes = ceil_div(k + counts, WIDTH)
    return _Plan(mirrors, arrivals, sizes, sizes.sum())


@compiled(Role.STAGE)
def _lay_out(
    indices: Array,
    weights: Array,
    plan: _Plan,
    combine: Callable[[Array, Array], Array],
    n_chunks: int,
) -> list[Array]:
    n, k = indices.shape
    indices, weights, plan = on_every_device((indices, weights, plan))
    ends = jnp.cumsum(plan.sizes, dtype=jnp.int32)
    starts = (ends - plan.sizes) * WIDTH
    n_blocks = ceil_div(n, 8 * block_rows(k))
    blocks = jnp.arange(n_blocks * ceil_div(n, n_blocks), dtype=jnp.int32).reshape(n_blocks, -1)

    def fill(part: tuple[Array, Array]) -> tuple[Array, ...]:
        chunks, owners = part

        def place(filled: tuple[Array, ...], rows: Array) -> tuple[PyTree, None]:
            given = indices, weights, plan.mirrors, plan.arrivals
            targets, own, mirrors, arrivals = (take(each, rows, "clip") for each in given)
            mirrored = take(weights.ravel(), targets * k + jnp.minimum(mirrors, k - 1))
            own, is_row = jnp.where(mirrors < k, combine(own, mirrored), own), rows[:, None] < n
            own = jnp.where(targets == rows[:, None], 0, own)
            leaving = take(starts, rows, "clip")[:, None] + jnp.arange(k, dtype=jnp.int32)
            arriving = take(starts, targets) + k + arrivals
            positions, offsets = jnp.stack([leaving, arriving]), targets - rows[:, None]
            chunk = positions // WIDTH - chunks[0]
            is_here = jnp.stack([mirrors <= k, mirrors == k]) & is_row
            is_here &= (chunk >= 0) & (chunk < len(chunks))
            nowhere = -1 - jnp.arange(positions.size, dtype=jnp.int32).reshape(positions.shape)
            flat = jnp.where(is_here, positions % WIDTH * len(chunks) + chunk, nowhere).ravel()
            values = jnp.stack([offsets, -offsets]), jnp.stack([own, own])
            return tuple(
                old.at[flat].add(
                    new.ravel(), mode="drop", unique_indices=True, wrap_negative_indices=False
                )
                for old, new in zip(filled, values, strict=True)
            ), None

        # A block of rows at a time, and straight into the last layout, which spares six copies.
        empty = jnp.tile(owners, WIDTH), jnp.zeros(WIDTH * len(chunks), weights.dtype)
        return owners, *(each.reshape(WIDTH, -1).T for each in lax.scan(place, empty, blocks)[0])

    chunks = jnp.arange(n_chunks, dtype=jnp.int32)
    is_first = jnp.zeros_like(chunks).at[ends[:-1]].add(1, mode="drop")
    owners = on_every_device(jnp.cumsum(is_first, dtype=jnp.int32))
    return [part.T for part in map_blocks(fill, (chunks, owners), n_chunks)]
