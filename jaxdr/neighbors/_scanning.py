"""The approximate search's kernel: each query's nearest rows, in all the lists that it is sent to.

A block of queries meets a chunk of a list in one matrix product. A CPU's `top_k` is scalar, and
would take longer than that product, so the selection is made of elementwise minima instead: each
squared distance carries its row's position in its last bits, which makes it unique.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arrays.blocks import materialize
from jaxdr._core.arrays.cores import fold_on_cores
from jaxdr._core.arrays.counting_sort import Lists
from jaxdr._core.arrays.top_k import least_keys
from jaxdr._core.ops.geometry.screening import expansion_error
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.numerics import Count, matmul, take
from jaxdr._core.values.tracing import ceil_div

ABSENT = 2**31 - 1
"""The index of no row, and a key above all others."""
_FAR = 2.0**120
"""Beyond any squared distance, since the rows come in a unit that keeps those in range."""


class Scan(NamedTuple):
    """The queries in `asked`'s list i search the rows in `listed`'s list i, near `centers[i]`."""

    rows: Array
    listed: Lists
    queries: Array
    asked: Lists
    centers: Array


def scanned(scan: Scan, k: int, size: int, name: str, *, is_once: bool = False) -> list[Array]:
    """Tables (m, 2k) for `best_of`. Each query may be in several lists, unless it `is_once`.

    Queries go in blocks of this `size`. No result depends on which of them share a block.
    """
    blank = (len(scan.queries), 2 * k), ABSENT
    return fold_on_cores(_with_list, scan, blank, len(scan.centers), size, is_once, name=name)


def best_of(tables: list[Array], is_once: bool = False) -> tuple[Array, Array]:
    """(m, k): upper bounds on the least squared distances, in order; and their rows or `ABSENT`."""
    if is_once or len(tables) == 1:
        table = functools.reduce(jnp.minimum, tables)
    else:
        first, *others = materialize([each.T for each in tables])
        table = lax.scan(lambda a, b: (_merged(a, b), None), first, jnp.stack(others))[0].T
    keys, rows = jnp.split(table, 2, axis=1)
    return jnp.where(rows < ABSENT, keys.view(jnp.float32), jnp.inf), rows


def _with_list(table: Array, scan: Scan, which: Array, size: int, is_once: bool) -> Array:
    """`table` (m, 2k) holds each query's keys so far, and then their rows."""

    def with_block(block: Array, table: Array) -> Array:
        own = materialize(scan.asked.part(which, block * size, size, len(table)))
        best = _nearest_in_list(scan, which, take(scan.queries, own, "clip"), table.shape[1] // 2)
        if not is_once:
            best = _merged(materialize(take(table, own, "clip").T), best)
        return table.at[own].set(materialize(best.T), mode="drop")

    return lax.fori_loop(0, ceil_div(scan.asked.counts[which], size), with_block, table)


def _nearest_in_list(scan: Scan, which: Array, queries: Array, k: int) -> Array:
    """(2k, queries): the least keys, and their rows.

    The list's rows take turns in so many lanes, each of which keeps its best two. That loses one
    neighbour in a hundred at most, which another list usually holds too.
    """
    n_lanes = max(64, 2 ** (k + k // 4).bit_length())
    chunk, center = max(tuning().search_tile, n_lanes), scan.centers[which]
    n_chunks = jnp.maximum(ceil_div(scan.listed.counts[which], chunk), 1)
    tag_mask = ABSENT >> (lax.clz(n_chunks * chunk - 1) - 1)
    # With the rounding added, a list whose centre is far away cannot crowd out a better one.
    slack = 1 + 2 * expansion_error(np.zeros(len(center), np.float32))
    queries = (queries - center).astype(jnp.float32)
    factors, own = materialize((-2 * queries.T, slack * jnp.square(queries).sum(axis=1)))

    def with_chunk(index: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        members = materialize(scan.listed.part(which, index * chunk, chunk, ABSENT))
        rows = materialize((take(scan.rows, members, "clip") - center).astype(jnp.float32))
        norms = jnp.where(members < ABSENT, slack * jnp.square(rows).sum(axis=1), _FAR)
        products, norms = materialize((matmul(rows, factors), norms))
        first, second = best
        for lane in range(0, chunk, n_lanes):
            squares = products[lane : lane + n_lanes] + norms[lane : lane + n_lanes, None] + own
            tags = index * chunk + lane + lax.broadcasted_iota(jnp.int32, squares.shape, 0)
            keys = squares.view(jnp.int32) & (ABSENT - tag_mask) | tags
            first, second = jnp.minimum(first, keys), jnp.minimum(second, jnp.maximum(first, keys))
        return first, second

    nothing = jnp.full((n_lanes, len(queries)), ABSENT, jnp.int32)
    least = least_keys(jnp.vstack(lax.fori_loop(0, n_chunks, with_chunk, (nothing, nothing))), k)
    return _untagged(least, tag_mask, scan.listed.at(which, least & tag_mask, ABSENT))


def _merged(old: Array, new: Array) -> Array:
    """Two (2k, queries) as one. A row that is in both counts once, at its lesser key."""
    k, columns = len(old) // 2, jnp.arange(old.shape[1])

    def compare(position: Array, twins: Array) -> Array:
        return jnp.where(new[k:] == old[k + position], position, twins)

    twins = lax.fori_loop(0, k, compare, jnp.full_like(new[k:], k), unroll=3)
    keys = old[:k].at[twins, columns].min(new[:k], mode="drop", wrap_negative_indices=False)
    keys, rows = jnp.vstack([keys, jnp.where(twins < k, ABSENT, new[:k])]), jnp.r_[old[k:], new[k:]]
    tag_mask = 2 ** (2 * k).bit_length() - 1
    least = least_keys(keys & ~tag_mask | lax.broadcasted_iota(jnp.int32, keys.shape, 0), k)
    return _untagged(least, tag_mask, take(rows, (least & tag_mask, columns), "clip"))


def _untagged(least: Array, tag_mask: Count, rows: Array) -> Array:
    is_found = (least < ABSENT - tag_mask) & (rows < ABSENT)
    return materialize(
        jnp.where(jnp.r_[is_found, is_found], jnp.r_[least & ~tag_mask, rows], ABSENT)
    )


def squares_of(offsets: Array) -> Array:
    """|offsets|² along the last axis. Fused with a gather, a CPU would sum them one by one."""
    return jnp.square(materialize(offsets)).sum(axis=-1)
