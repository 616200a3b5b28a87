"""Independent items on all of a CPU's cores, for work that XLA would run on one."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jax import lax

from jaxdr._core.execution.blocks import map_blocks
from jaxdr._core.execution.contexts import with_these_contexts
from jaxdr._core.execution.machine import n_threads
from jaxdr._core.execution.platforms import tuning
from jaxdr._core.execution.programs import compiled
from jaxdr._core.execution.progress import progress_bar
from jaxdr._core.values.numerics import Count
from jaxdr._core.values.tracing import PyTree, is_concrete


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
    to threads, `at_once` at a time, under a progress bar of this `name`. `work` must be a
    module-level function, since its identity keys the compiled code. Items after the first
    `count` are padding, whose results may be left at 0.
    """
    first = jax.tree.leaves(items)[0]
    is_local = is_concrete(shared, items) and len(first.sharding.device_set) == 1
    if not (is_local and tuning().is_serial) or len(first) < 2 * at_once:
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

    with progress_bar(name, len(starts)) as advance:
        results = [run(starts[0])]  # alone, since it compiles
        results += in_threads(run, starts[1:])
    return jax.device_put(jax.tree.map(join, *results))


def in_threads(work: Callable[[PyTree], PyTree], items: Sequence[PyTree]) -> list[PyTree]:
    """`work` on each item, for work that releases Python's lock."""
    if len(items) < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(n_threads()) as pool:
        return list(pool.map(with_these_contexts(work), items))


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
