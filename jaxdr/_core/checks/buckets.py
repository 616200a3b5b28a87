"""Rounding sizes up, so that nearby shapes share one compiled program.

Padding repeats real rows, so it is valid under any metric, and a kernel has only to give it no
weight. Sparse rows are padded with empty ones.
"""

import dataclasses
import math
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.execution.programs import compiled, is_traced
from jaxdr._core.sparse import SparseRows, with_n_rows
from jaxdr._core.values.numerics import Count
from jaxdr._core.values.tracing import PyTree, bucket, ceil_div, is_concrete, is_on_host

T = TypeVar("T")

_WITH_ROOM: dict[int, np.ndarray] = {}
"""By the identity of a private copy of the user's rows, the longer array that starts with it."""


def rows_bucket(n: int, per_octave: int = 8) -> int:
    """A multiple of 64, which for many rows is at most 1 / `per_octave` more than `n`."""
    return bucket(64 * ceil_div(n, 64), per_octave)


def can_pad(*trees: PyTree) -> bool:
    """A traced call keeps its own shapes, and so do rows that are split over devices."""
    leaves = [leaf for leaf in jax.tree.leaves(trees) if isinstance(leaf, Array)]
    is_known = not is_traced() and is_concrete(leaves)
    return is_known and all(len(leaf.sharding.device_set) == 1 for leaf in leaves)


def padded(x: T, *, where: bool = True, per_octave: int = 8) -> tuple[T, Any]:
    """The rows in their bucket, and how many are real: a traced number, unless that is all."""
    n = len(cast(Any, x))
    if not (where and can_pad(x)):
        return x, n
    return resized(x, rows_bucket(n, per_octave)), np.asarray(n, np.int32)


def resized(x: Any, size: int, fill: float | None = None) -> Any:
    """The first `size` rows. Further ones are copies, or hold `fill`."""
    if (n := len(x)) == size:
        return x
    if isinstance(x, SparseRows):
        return with_n_rows(x, size)
    if not is_on_host(x):
        return _resized(x, size, fill)
    rows = np.asarray(x)  # since JAX would compile a program for each length
    if size > n:
        longer = _WITH_ROOM.get(id(x), rows)
        if len(longer) < size or fill is not None:
            longer = _aligned((size, *rows.shape[1:]), rows.dtype)
            longer[:n] = rows
        longer[n:size] = rows[np.arange(size - n) % n] if fill is None else fill
        rows = longer
    return placed_as(rows[:size], x)


def with_room(shape: tuple[int, ...], dtype: np.dtype, fill: Callable[[np.ndarray], None]) -> Array:
    """A new array that `fill` writes, and that can grow to its bucket without another copy."""
    longer = _aligned((rows_bucket(shape[0]), *shape[1:]), dtype)
    fill(longer[: shape[0]])
    array = jax.device_put(longer[: shape[0]])
    if is_on_host(array):
        _WITH_ROOM[id(array)] = longer
        weakref.finalize(array, _WITH_ROOM.pop, id(array))
    return array


def _aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Memory that JAX adopts as it is."""
    n_bytes = math.prod(shape) * dtype.itemsize
    buffer = np.empty(n_bytes + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return buffer[start : start + n_bytes].view(dtype).reshape(shape)


def trimmed(model: T, **sizes: int) -> T:
    """A record with the named fields `resized`, mostly to cut the padding off."""
    cut = {name: resized(getattr(model, name), size) for name, size in sizes.items()}
    return replace(cast(Any, model), **cut)


def placed_as(values: np.ndarray, array: Any) -> Array:
    """Host values on the device of `array`."""
    return jax.device_put(values, array.sharding if getattr(array, "committed", False) else None)


@compiled
def _resized(x: Array, size: int, fill: float | None) -> Array:
    rows = jnp.resize(x, (size, *x.shape[1:]))
    return rows if fill is None else rows.at[len(x) :].set(fill)


def unpadded(model: T, n: Count, **sizes: Count) -> T:
    """A model whose `per_row` fields are cut to n entries, and any others to their `sizes`."""
    fields = dataclasses.fields(cast(Any, model))
    sizes = {field.name: n for field in fields if "is_per_row" in field.metadata} | sizes
    known = {name: int(size) for name, size in sizes.items() if is_concrete(size)}
    longer = {name: size for name, size in known.items() if len(getattr(model, name)) > size}
    return trimmed(model, **longer) if longer else model
