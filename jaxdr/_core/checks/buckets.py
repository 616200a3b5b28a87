"""Rounding sizes up, so that nearby shapes share one compiled program.

Padding repeats real rows, so it is valid under any metric, and a kernel has only to give it no
weight. Sparse rows are padded with empty ones. Further columns are zeros, which change no distance.
"""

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
from jaxdr._core.values.records import marked_fields
from jaxdr._core.values.tracing import PyTree, bucket, ceil_div, is_concrete, is_on_host

T = TypeVar("T")

_FEW_ROWS = 64, 128, 256, 512, 1024
_COARSE_ROWS = 64, 256, 1024, 4096, 8192, 16384
"""For work that is nearly all compiling, so that a handful of programs serve all small tables."""
_COARSE_COLUMNS = 1, 2, 3, 32, 64, 128, 256
"""Maps and places keep their columns, since so few have kernels of their own."""
_MOST_COARSE = 2**21
"""Entries. Past this, the arithmetic on the padding would show."""

_WITH_ROOM: dict[int, np.ndarray] = {}
"""By the identity of a private copy of the user's rows, the longer array that starts with it."""


def rows_bucket(n: int, width: int, per_octave: int = 8, *, coarse: bool = False) -> int:
    """One of a few sizes for a small table. For others, at most 1 / `per_octave` more than `n`."""
    sizes = _COARSE_ROWS if coarse else _FEW_ROWS
    fitting = (size for size in sizes if size >= n and size * width <= _MOST_COARSE)
    return next(fitting, bucket(64 * ceil_div(n, 64), per_octave))


def is_small_table(n_rows: int, width: int) -> bool:
    """Whether there are coarse buckets for both its sides."""
    fits = n_rows <= _COARSE_ROWS[-1] and width <= _COARSE_COLUMNS[-1]
    return fits and n_rows * width <= _MOST_COARSE


def columns_bucket(n_rows: int, width: int) -> int:
    """One of a few widths for a small table, and otherwise its own."""
    if not is_small_table(n_rows, width):
        return width
    return min(size for size in _COARSE_COLUMNS if size >= width)


def can_pad(*trees: PyTree) -> bool:
    """A traced call keeps its own shapes, and so do rows that are split over devices."""
    leaves = [leaf for leaf in jax.tree.leaves(trees) if isinstance(leaf, Array)]
    is_known = not is_traced() and is_concrete(leaves)
    return is_known and all(len(leaf.sharding.device_set) == 1 for leaf in leaves)


def padded(x: T, *, where: bool = True, per_octave: int = 8, coarse: bool = False) -> tuple[T, Any]:
    """The rows in their bucket, and how many are real: a traced number, unless that is all."""
    n = len(cast(Any, x))
    if not (where and can_pad(x)):
        return x, n
    is_dense = not isinstance(x, SparseRows)
    width = math.prod(cast(Any, x).shape[1:]) if is_dense else _MOST_COARSE
    return resized(x, rows_bucket(n, width, per_octave, coarse=coarse)), np.asarray(n, np.int32)


def widened(x: T, metric: Any = None) -> T:
    """Dense rows in their `columns_bucket`, unless the `metric` could tell."""
    is_blind = metric is None or metric.name in ("euclidean", "cosine", "manhattan")
    if not (is_blind and isinstance(x, Array) and can_pad(x)):
        return x
    return with_columns(x, columns_bucket(*x.shape))


def with_columns(x: Any, width: int) -> Any:
    """The first `width` entries along the last axis. Further ones are 0."""
    if x is None or x.shape[-1] == width:
        return x
    if not _is_for_host(x):
        return _with_columns(x, width)
    values, n_kept = _aligned((*x.shape[:-1], width), x.dtype), min(x.shape[-1], width)
    values[..., :n_kept], values[..., n_kept:] = np.asarray(x)[..., :n_kept], 0
    return placed_as(values, x)


@compiled
def _with_columns(x: Array, width: int) -> Array:
    return jnp.pad(x[..., :width], [(0, 0)] * (x.ndim - 1) + [(0, max(width - x.shape[-1], 0))])


def resized(x: Any, size: int, fill: float | None = None) -> Any:
    """The first `size` rows. Further ones are copies, or hold `fill`."""
    if (n := len(x)) == size:
        return x
    if isinstance(x, SparseRows):
        return with_n_rows(x, size)
    if not _is_for_host(x):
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
    longer = _aligned((rows_bucket(shape[0], math.prod(shape[1:]), coarse=True), *shape[1:]), dtype)
    fill(longer[: shape[0]])
    array = jax.device_put(longer[: shape[0]])
    if is_on_host(array):
        _WITH_ROOM[id(array)] = longer
        weakref.finalize(array, _WITH_ROOM.pop, id(array))
    return array


def _is_for_host(x: Array) -> bool:
    """A small array is sent back for this, since the device would compile for each shape."""
    return is_on_host(x) or (x.size <= _MOST_COARSE and can_pad(x))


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


def unpadded(model: T, n: Count, n_columns: Count | None = None, **sizes: Count) -> T:
    """A model whose `per_row` and `per_column` fields are cut, and any others to their `sizes`."""
    sizes = dict.fromkeys(marked_fields(model, "is_per_row"), n) | sizes
    known = {name: int(size) for name, size in sizes.items() if is_concrete(size)}
    longer = {name: size for name, size in known.items() if len(getattr(model, name)) > size}
    model = trimmed(model, **longer) if longer else model
    if n_columns is None:
        return model
    wider = marked_fields(model, "is_per_column")
    cut = {name: with_columns(getattr(model, name), int(n_columns)) for name in wider}
    return replace(cast(Any, model), **cut)
