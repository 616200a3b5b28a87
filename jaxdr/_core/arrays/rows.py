"""A function of one row, run in blocks of rows whose size follows from what it allocates."""

import math
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxdr._core.arrays.blocks import block_rows, map_blocks, sum_blocks
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr._core.runtime.devices import without_explicit_split
from jaxdr._core.runtime.kinds import in_kind
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.tracing import PyTree, ceil_div

_MANY = 1024


@in_kind
@at_full_precision
def map_rows(function: Callable[..., PyTree], *rows: PyTree) -> PyTree:
    """`jax.vmap(function)(*rows)`, a block of rows at a time, and split over any devices.

    Memory is that of one block, in reverse mode too, so `function` may compare its row with all
    the others.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jaxdr import toolkit
        >>> x = jnp.array([0.0, 1, 5])
        >>> toolkit.map_rows(lambda row: abs(row - x).max(), x).tolist()
        [5.0, 4.0, 5.0]
    """
    return map_blocks(lambda block: jax.vmap(function)(*block), *_in_blocks(function, rows))


@in_kind
@at_full_precision
def sum_rows(function: Callable[..., PyTree], *rows: PyTree) -> PyTree:
    """The sum of `map_rows` over the rows, which is never held whole."""

    def block_sum(block: PyTree, is_new: Array) -> PyTree:
        def total(terms: Array) -> Array:
            return jnp.where(is_new, terms.T, 0).sum(axis=-1).T

        return jax.tree.map(total, jax.vmap(function)(*block))

    return sum_blocks(block_sum, *_in_blocks(function, rows))


def _in_blocks(function: Callable[..., PyTree], rows: PyTree) -> tuple[PyTree, int]:
    rows = jax.tree.map(lambda part: without_explicit_split(jnp.asarray(part)), rows)
    shapes = [part.shape for part in jax.tree.leaves(rows)]
    if len({shape[:1] for shape in shapes}) != 1 or shapes[0][:1] in ((), (0,)):
        raise ValueError(f"The arrays need the same number of rows, above 0, but are {shapes}.")
    row = jax.tree.map(lambda part: jax.ShapeDtypeStruct(part.shape[1:], part.dtype), rows)
    return rows, min(block_rows(numbers_for_each(function, *row)), 2**14)


def numbers_for_each(function: Callable[..., PyTree], *arguments: object) -> int:
    """The largest array of `vmap(function)`, for each member. Its constants hardly count."""
    batch = jax.tree.map(lambda a: jax.ShapeDtypeStruct((_MANY, *a.shape), a.dtype), arguments)
    return ceil_div(_largest_array(jax.make_jaxpr(jax.vmap(function))(*batch)), _MANY)


def over_pairs(function: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    """A function of two rows, for rows that broadcast together, in parts that fit in a tile."""
    n_axes = max(a.ndim, b.ndim)
    both = [each.reshape((1,) * (n_axes - each.ndim) + each.shape) for each in (a, b)]
    row = (jax.ShapeDtypeStruct(each.shape[-1:], each.dtype) for each in both)
    most_pairs = 2 * tuning().tile_elements // numbers_for_each(function, *row)

    def in_parts(both: list[Array]) -> Array:
        shape = jnp.broadcast_shapes(*(each.shape[:-1] for each in both))
        if math.prod(shape) <= max(most_pairs, 1):
            return jnp.vectorize(function, signature="(d),(d)->()")(*both)
        if shape[0] == 1:
            return in_parts([each[0] for each in both])[None]
        long = {side: each for side, each in enumerate(both) if len(each) > 1}
        size = max(most_pairs // math.prod(shape[1:]), 1)
        return map_blocks(lambda cut: in_parts([cut.get(*s) for s in enumerate(both)]), long, size)

    return in_parts(both)


def _largest_array(program: Any) -> int:
    steps = program.eqns
    sizes = [math.prod(getattr(each.aval, "shape", ())) for step in steps for each in step.outvars]
    inner = [each for step in steps for each in jax.tree.leaves(list(step.params.values()))]
    return max([1, *sizes, *(_largest_array(each) for each in inner if hasattr(each, "eqns"))])


def vmapped_as(of_block: Callable[..., Array]) -> Callable[..., Array]:
    """A function `(row, *shared)`, whose `vmap` over rows runs `of_block(rows, *shared)`."""
    of_row = custom_vmap(lambda row, *shared: of_block(row[None], *shared)[0])
    of_row.def_vmap(lambda size, is_batched, rows, *shared: (of_block(rows, *shared), True))
    return of_row


def of_all_devices(parts: PyTree, axis_name: Hashable) -> PyTree:
    """Stacked, by a sum, whose result `jax.shard_map` knows to be the same on every device."""
    is_own = jnp.arange(lax.axis_size(axis_name)) == lax.axis_index(axis_name)
    stacked = jax.tree.map(lambda part: jnp.where(is_own, part.T[..., None], 0).T, parts)
    return lax.psum(stacked, axis_name)
