"""Independent items on all of a CPU's cores, for work that XLA would run on one."""

import math
import threading
from collections.abc import Callable, Hashable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arrays.blocks import map_blocks
from jaxdr._core.runtime.machine import n_threads
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.runtime.process import in_threads
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.progress import stage
from jaxdr._core.runtime.roles import Role
from jaxdr._core.values.numerics import Count
from jaxdr._core.values.tracing import PyTree, is_concrete

_MOST_TABLE_BYTES = 2**31


def map_on_cores(
    work: Callable[..., PyTree],
    shared: PyTree,
    items: PyTree,
    *settings: Hashable,
    name: str,
    at_once: int = 8,
    count: int | None = None,
) -> PyTree:
    """`work(shared, item, *settings)` for each of `items`, stacked. `settings` are static.

    `top_k`, sorts and scatters use one core, so a concrete call on one CPU device hands its items
    to threads, `at_once` at a time, as a stage of this `name`. `work` must be a
    module-level function, since its identity keys the compiled code. Items after the first
    `count` are padding, whose results may be left at 0.
    """
    first = jax.tree.leaves(items)[0]
    is_local = is_concrete(shared, items) and len(first.sharding.device_set) == 1
    if not (is_local and tuning().is_cpu) or len(first) < 2 * at_once:
        return _map_all(work, shared, items, settings)

    def run(start: int) -> PyTree:
        some = _map_some(work, shared, items, np.asarray(start, np.int32), at_once, settings)
        advance(1)
        return jax.device_get(some)

    starts = range(0, len(first) if count is None else count, at_once)

    def join(*parts: np.ndarray) -> np.ndarray:
        joined = np.zeros((len(first), *parts[0].shape[1:]), parts[0].dtype)
        for start, part in zip(starts, parts, strict=True):
            joined[min(start, len(first) - at_once) :][:at_once] = part
        return joined

    advance = stage(name, len(starts))
    results = [run(starts[0])]  # alone, since it compiles
    results += in_threads(run, starts[1:])
    return jax.device_put(jax.tree.map(join, *results))


def fold_on_cores(
    update: Callable[..., Array],
    shared: PyTree,
    blank: tuple[tuple[int, ...], int],
    count: int,
    *settings: Hashable,
    name: str,
) -> list[Array]:
    """`table = update(table, shared, i, *settings)` for each i under `count`.

    Each thread has a table of its own, which starts with the shape and the integer in `blank`, and
    gets the same i in every run. The caller joins the tables.
    """
    first = jax.tree.leaves(shared)[0]
    if not (is_concrete(shared) and len(first.sharding.device_set) == 1):
        return [_fold_some(jnp.full(*blank, jnp.int32), update, shared, 0, count, settings)]
    affordable = max(_MOST_TABLE_BYTES // (4 * math.prod(blank[0])), 2)
    n_tables = min(n_threads(), affordable) if tuning().is_cpu else 1
    n_parts = min(count, n_tables * max(blank[0][0] // 2**13, 2))
    bounds = (np.arange(n_parts + 1) * count // n_parts).astype(np.int32)
    is_abandoned, advance = threading.Event(), stage(name, n_parts)

    def filled() -> Array:
        return jax.device_put(
            np.full(*blank, np.int32), first.sharding if first.committed else None
        )

    def fold(own: int) -> Array:
        table = filled() if own else start
        for part in range(own, n_parts, n_tables):
            if not is_abandoned.is_set():
                ends = bounds[part, ...], bounds[part + 1, ...]
                table = _fold_some(table, update, shared, *ends, settings)
                advance(1)
        return table

    start = _fold_some(
        filled(), update, shared, bounds[0, ...], bounds[0, ...], settings
    )  # compiles
    try:
        return in_threads(fold, range(n_tables), n_tables)
    finally:
        is_abandoned.set()


@compiled(Role.FINE_GRAINED, donates=True)
def _fold_some(
    table: Array, update: Callable, shared: PyTree, start: Count, end: Count, settings: tuple
) -> Array:
    return lax.fori_loop(start, end, lambda i, table: update(table, shared, i, *settings), table)


@compiled
def _map_all(work: Callable[..., PyTree], shared: PyTree, items: PyTree, settings: tuple) -> PyTree:
    def map_block(block: PyTree) -> PyTree:
        return lax.map(lambda item: work(shared, item, *settings), block)

    return map_blocks(map_block, items, len(jax.tree.leaves(items)[0]))


@compiled
def _map_some(
    work: Callable[..., PyTree],
    shared: PyTree,
    items: PyTree,
    start: Count,
    count: int,
    settings: tuple,
) -> PyTree:
    """A start too near the end is moved back, so the last part overlaps the one before it."""
    some = jax.tree.map(lambda part: lax.dynamic_slice_in_dim(part, start, count), items)
    return _map_all(work, shared, some, settings)
