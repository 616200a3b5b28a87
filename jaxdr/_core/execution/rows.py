"""A function of one row, run in blocks of rows whose size follows from what it allocates."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core.execution.blocks import block_rows, map_blocks, sum_blocks
from jaxdr._core.execution.devices import without_explicit_split


def map_rows(function: Callable[..., Any], *rows: Any) -> Any:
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


def sum_rows(function: Callable[..., Any], *rows: Any) -> Any:
    """The sum of `map_rows` over the rows, which is never held whole."""

    def block_sum(block: Any, is_new: Array) -> Any:
        def total(terms: Array) -> Array:
            return jnp.where(is_new, terms.T, 0).sum(axis=-1).T

        return jax.tree.map(total, jax.vmap(function)(*block))

    return sum_blocks(block_sum, *_in_blocks(function, rows))


def _in_blocks(function: Callable[..., Any], rows: Any) -> tuple[Any, int]:
    rows = jax.tree.map(lambda part: without_explicit_split(jnp.asarray(part)), rows)
    shapes = [part.shape for part in jax.tree.leaves(rows)]
    if len({shape[:1] for shape in shapes}) != 1 or shapes[0][:1] in ((), (0,)):
        raise ValueError(f"The arrays need the same number of rows, above 0, but are {shapes}.")
    row = jax.tree.map(lambda part: jax.ShapeDtypeStruct(part.shape[1:], part.dtype), rows)
    return rows, min(block_rows(_largest_array(jax.make_jaxpr(function)(*row))), 2**14)


def _largest_array(program: Any) -> int:
    steps = program.eqns
    sizes = [math.prod(getattr(each.aval, "shape", ())) for step in steps for each in step.outvars]
    inner = [each for step in steps for each in jax.tree.leaves(list(step.params.values()))]
    return max([1, *sizes, *(_largest_array(each) for each in inner if hasattr(each, "eqns"))])
