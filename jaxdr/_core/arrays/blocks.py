"""The row-block primitive: work on a few rows at a time, so that memory follows the job."""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.runtime.contexts import traced_once
from jaxdr._core.runtime.devices import mesh_of, over_devices
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.numerics import Count, take
from jaxdr._core.values.tracing import PyTree, ceil_div

T = TypeVar("T")

_SHORT_MASK = 4096


def block_rows(width: int) -> int:
    """How many rows make a block, if the work holds `width` numbers for each."""
    return max(tuning().tile_elements // max(width, 1), tuning().min_block_rows)


def fused_rows(width: int, n_reduced: int) -> int:
    """`block_rows`, for `width` results that each reduce so many numbers.

    An accelerator never stores those numbers. On a CPU they should nearly fit in the cache.
    """
    return block_rows(width * n_reduced // (8 if tuning().is_cpu else 64))


def over_blocks(
    work: Callable[[PyTree, Array], tuple[PyTree, PyTree]], rows: PyTree, size: int
) -> PyTree:
    """Run `work(block, is_new) -> (per_row, total)` on blocks of at most `size` rows.

    `rows` is a pytree of arrays of one length. Returns the `per_row` parts joined and the `total`
    parts summed. The last block overlaps the one before it, which spares a padded copy of the
    input: a total must leave out the rows that are not `is_new`. Reverse mode recomputes each
    block, and so stores none. Rows that live on a mesh are first split over its devices.
    """
    if (mesh := mesh_of(rows)) is not None:
        return over_devices(lambda share, is_new: _in_turn(work, share, is_new, size), rows, mesh)
    return _in_turn(work, rows, None, size)


def _in_turn(
    work: Callable[..., tuple[PyTree, PyTree]], rows: PyTree, is_new: Array | None, size: int
) -> PyTree:
    n_rows = len(jax.tree.leaves(rows)[0])
    n_blocks = ceil_div(n_rows, size)
    if n_blocks <= 1:
        return work(rows, jnp.ones(n_rows, bool) if is_new is None else is_new)
    size = ceil_div(n_rows, n_blocks)

    def work_at(first: Array) -> tuple[PyTree, PyTree]:
        start = jnp.minimum(first, n_rows - size)
        block = jax.tree.map(lambda part: lax.dynamic_slice_in_dim(part, start, size), rows)
        is_unseen = start + jnp.arange(size) >= first
        if is_new is not None:
            is_unseen &= lax.dynamic_slice_in_dim(is_new, start, size)
        return work(block, is_unseen)

    work_at = traced_once(jax.checkpoint(work_at, prevent_cse=False))

    def visit(total: PyTree, first: Array) -> tuple[PyTree, PyTree]:
        per_row, part = work_at(first)
        return jax.tree.map(jnp.add, total, part), per_row

    def join(stacked: Array) -> Array:
        flat = stacked.reshape(n_blocks * size, *stacked.shape[2:])
        overlap, last = n_blocks * size - n_rows, (n_blocks - 1) * size
        return jnp.concatenate([flat[:last], flat[last + overlap :]]) if overlap else flat

    firsts = jnp.arange(n_blocks, dtype=jnp.int32) * size
    shapes = jax.eval_shape(work_at, firsts[0])[1]
    total, stacked = lax.scan(visit, jax.tree.map(jnp.zeros_like, shapes), firsts)
    return jax.tree.map(join, stacked), total


def map_blocks(work: Callable[[PyTree], PyTree], rows: PyTree, size: int) -> PyTree:
    """`work(rows)`, for work that treats each row alone."""
    return over_blocks(lambda block, _: (work(block), None), rows, size)[0]


def map_unpadded(
    work: Callable[[PyTree], PyTree], rows: PyTree, size: int, n: Count | None
) -> PyTree:
    """`map_blocks`, but the blocks after the first n rows may be skipped, and are then 0."""
    n_rows, step = len(jax.tree.leaves(rows)[0]), tuning().gather_rows
    if n is None or n_rows % step or not step < n_rows <= 16 * step:
        return map_blocks(work, rows, size)
    blocks = jax.tree.map(lambda part: part.reshape(-1, step, *part.shape[1:]), rows)

    def work_at(each: tuple[Array, PyTree]) -> PyTree:
        first, block = each
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(work, block))
        return lax.cond(first < n, work, lambda _: blank, block)

    results = lax.map(work_at, (jnp.arange(0, n_rows, step, dtype=jnp.int32), blocks))
    return jax.tree.map(lambda part: part.reshape(n_rows, *part.shape[2:]), results)


def sum_blocks(work: Callable[[PyTree, Array], PyTree], rows: PyTree, size: int) -> PyTree:
    """The sum of `work(block, is_new)` over the blocks."""
    return over_blocks(lambda block, is_new: (None, work(block, is_new)), rows, size)[1]


def map_small(work: Callable[[PyTree], PyTree], items: PyTree) -> PyTree:
    """`lax.map` of work that fits a CPU's cache. An accelerator takes many items at once."""
    n_items = len(jax.tree.leaves(items)[0])
    if not tuning().is_cpu and n_items <= 256:
        return jax.vmap(work)(items)
    return lax.map(work, items, batch_size=None if tuning().is_cpu else 256)


def fold_terms(add: Callable[[T, PyTree], T], total: T, terms: PyTree) -> T:
    """`total = add(total, term)` for a few terms. An accelerator fuses them into one kernel."""
    unrolls = not tuning().is_cpu
    return lax.scan(lambda total, term: (add(total, term), None), total, terms, unroll=unrolls)[0]


def materialize(tree: T) -> T:
    """`tree`, computed once and held in memory.

    XLA's CPU compiler would fuse its recipe into every reader, even across an optimization
    barrier. It cannot see across a branch.
    """
    if not tuning().is_cpu:
        return tree
    is_true = lax.optimization_barrier(jnp.array(True))
    return lax.cond(is_true, lambda: tree, lambda: jax.tree.map(jnp.zeros_like, tree))


def positions_of(mask: Array) -> tuple[Array, Array]:
    """The indices of the true entries, padded with `len(mask)`, and their number."""
    size, mask = len(mask), materialize(mask)
    counts = running_count(mask)
    slots = jnp.where(mask, counts - 1, size)
    indices = jnp.arange(size, dtype=jnp.int32)
    return jnp.full(size, size, jnp.int32).at[slots].set(indices, mode="drop"), counts[-1]


def running_count(mask: Array) -> Array:
    """`cumsum` of a mask or of small counts. A CPU's is slow, so a product sums runs of 64."""
    if not tuning().is_cpu:
        return jnp.cumsum(mask, dtype=jnp.int32)
    runs = jnp.pad(mask, (0, -len(mask) % 64)).reshape(-1, 64).astype(jnp.float32)
    upper = jnp.tri(64, dtype=jnp.float32).T
    within = jnp.matmul(runs, upper, precision="highest").astype(jnp.int32)
    before = jnp.cumsum(within[:, -1], dtype=jnp.int32) - within[:, -1]
    return (within + before[:, None]).ravel()[: len(mask)]


def over_selected(mask: Array, size: int, visit: Callable[[T, Array], T], state: T) -> T:
    """Fold `state = visit(state, indices)` over the true entries of `mask`, `size` at a time.

    Shapes are fixed and the trip count is not, so skipped entries cost almost nothing. The last
    batch is padded with `len(mask)`: read with `mode="clip"`, and write with `mode="drop"`.
    """
    size = min(size, len(mask))
    if len(mask) <= _SHORT_MASK:
        return _over_few(mask, size, visit, state)
    positions, count = positions_of(mask)
    positions = jnp.pad(positions, (0, -len(mask) % size), constant_values=len(mask))
    batches = positions.reshape(-1, size)
    return lax.fori_loop(0, ceil_div(count, size), lambda i, s: visit(s, batches[i]), state)


def _over_few(mask: Array, size: int, visit: Callable[[T, Array], T], state: T) -> T:
    """Search a short mask anew for each batch, which compiles to far less code than counting."""

    def next_batch(carry: tuple[Array, T]) -> tuple[Array, T]:
        is_due, positions = lax.top_k(carry[0], size)
        batch = jnp.where(is_due > 0, positions, len(mask))
        return carry[0].at[batch].set(0, mode="drop"), visit(carry[1], batch)

    start = mask.astype(jnp.float32), state
    return lax.while_loop(lambda carry: carry[0].max() > 0, next_batch, start)[1]


def arg_min(values: Array) -> tuple[Array, Array, Array]:
    """Along the last axis: the least value, its first position, and the values as they were read.

    It takes two plain minima, since a CPU's argmin is scalar.
    """
    if not tuning().is_cpu:
        return values.min(-1), values.argmin(-1).astype(jnp.int32), values
    # Computed anew for each minimum, the values could round otherwise, and none equal the least.
    size, values = values.shape[-1], materialize(values)
    least = values.min(-1, keepdims=True)
    positions = lax.broadcasted_iota(
        values.dtype if size <= 2**24 else jnp.int32, values.shape, values.ndim - 1
    )
    first = jnp.where(values == least, positions, size - 1).min(-1)
    return least[..., 0], first.astype(jnp.int32), values


def order_of(keys: Array, n_bits: int = 31) -> Array:
    """A stable `argsort` of keys that are not negative, and if whole, under 2^`n_bits`.

    It goes digit by digit, since a CPU sorts lone numbers five times as fast as pairs.
    """
    place_bits, positions = len(keys).bit_length(), jnp.arange(len(keys), dtype=jnp.int32)
    n_digits = ceil_div(n_bits, 32 - place_bits)
    if n_digits > 3 or keys.itemsize > 4 or len(keys) <= _SHORT_MASK or not tuning().is_cpu:
        return lax.sort((keys, positions), num_keys=1)[1]
    bits = jnp.abs(keys).view(jnp.int32)

    def by_digit(order: Array, shift: Array) -> tuple[Array, None]:
        digits = take(bits, order) >> shift << place_bits
        both = lax.sort((digits | positions).view(jnp.uint32), is_stable=False).view(jnp.int32)
        return take(order, both & (2**place_bits - 1)), None

    shifts = jnp.arange(n_digits, dtype=jnp.int32) * (32 - place_bits)
    return lax.scan(by_digit, positions, shifts)[0]


def across(combine: Callable[[Array, Array], Array], values: Array) -> Array:
    """Reduce a short last axis. Written out, that is several times as quick on a CPU."""
    return materialize(functools.reduce(combine, list(jnp.moveaxis(values, -1, 0))))
