"""Bringing arrays to their padded sizes, and results back.

Padding repeats real rows, so it is valid under any metric, and a kernel has only to give it no
weight. Sparse rows are padded with empty ones. Further columns are zeros, which change no distance.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.checks.sizes import MOST_COARSE, Work, padded_columns, padded_shape
from jaxdr._core.runtime.calls import current_call
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.sparse import SparseRows, with_n_rows
from jaxdr._core.values.numerics import Count, valid_mask
from jaxdr._core.values.tracing import PyTree, is_concrete, is_on_host, is_traced
from jaxdr._core.values.transfer import to_device

T = TypeVar("T")


def can_pad(*trees: PyTree) -> bool:
    """A traced call keeps its own shapes, and so do rows that are split over devices."""
    leaves = [leaf for leaf in jax.tree.leaves(trees) if isinstance(leaf, Array)]
    is_known = not is_traced() and is_concrete(leaves)
    return is_known and all(len(leaf.sharding.device_set) == 1 for leaf in leaves)


def padded(x: T, work: Work, metric: str = "euclidean", n_centers: int = 0) -> tuple[T, Any]:
    """The rows in their padded shape, and how many are real: a traced number, if not all."""
    rows = cast(Any, x)
    if metric == "precomputed" or not can_pad(x):
        return x, len(rows)
    width = None if isinstance(x, SparseRows) else math.prod(rows.shape[1:])
    n_rows, n_columns = padded_shape(work, len(rows), width, metric, n_centers)
    longer = resized(x, n_rows)
    wider = longer if n_columns == width else with_columns(longer, cast(int, n_columns))
    return wider, np.asarray(len(rows), np.int32)


def widened(x: T, metric: str = "euclidean") -> T:
    """Dense rows with their `padded_columns`, unless the `metric` could tell."""
    if not (metric in ("euclidean", "cosine", "manhattan") and isinstance(x, Array) and can_pad(x)):
        return x
    return with_columns(x, padded_columns(*x.shape))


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
        rooms = call.rooms if (call := current_call.get()) else []
        longer = next((room for array, room in rooms if array is x), rows)
        if len(longer) < size or fill is not None:
            longer = _aligned((size, *rows.shape[1:]), rows.dtype)
            longer[:n] = rows
        longer[n:size] = rows[np.arange(size - n) % n] if fill is None else fill
        rows = longer
    return placed_as(rows[:size], x)


def joined(blocks: Sequence[Array], n: int, like: Array) -> Array:
    """The first n rows of blocks as long as the first, copied once, on the device of `like`."""
    rows, size = _aligned((n, *blocks[0].shape[1:]), blocks[0].dtype), len(blocks[0])
    for start, block in zip(range(0, n, size), blocks, strict=True):
        rows[start : start + size] = np.asarray(block)[: n - start]
    return placed_as(rows, like)


def with_room(shape: tuple[int, ...], dtype: np.dtype, fill: Callable[[np.ndarray], None]) -> Array:
    """A new array that `fill` writes, and that can grow to its padded size without another copy."""
    n_rows = padded_shape(Work.COLUMNS, shape[0], math.prod(shape[1:]))[0]
    longer = _aligned((n_rows, *shape[1:]), dtype)
    fill(longer[: shape[0]])
    array = to_device(longer[: shape[0]])
    if (call := current_call.get()) and is_on_host(array):
        call.rooms.append((array, longer))
    return array


def _is_for_host(x: Array) -> bool:
    """A small array is sent back for this, since the device would compile for each shape."""
    return is_on_host(x) or (x.size <= MOST_COARSE and can_pad(x))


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
    is_committed = getattr(array, "committed", False)
    return jax.device_put(values, array.sharding) if is_committed else to_device(values)


@compiled
def _resized(x: Array, size: int, fill: float | None) -> Array:
    rows = jnp.resize(x, (size, *x.shape[1:]))
    return rows if fill is None else rows.at[len(x) :].set(fill)


def unpadded(model: T, sizes: Mapping[str, Count | None], **lengths: Count) -> T:
    """A model whose fields are cut to the `sizes` of their axes, or to their own `lengths`."""
    cuts = {}
    for field in dataclasses.fields(cast(Any, model)):
        value = getattr(model, field.name)
        first, last = (sizes.get(axis) for axis in field.metadata.get("axes", (None, None)))
        first = lengths.get(field.name, first)
        if value is None:
            continue
        if first is not None and is_concrete(first) and len(value) > int(first):
            value = cuts[field.name] = resized(value, int(first))
        if last is not None and is_concrete(last) and value.shape[-1] > int(last):
            cuts[field.name] = with_columns(value, int(last))
    return replace(cast(Any, model), **cuts) if cuts else model


def blanked(model: T, lengths: Mapping[str, Count]) -> T:
    """A model whose fields are 0 beyond their `lengths`, which cannot be cut off if traced."""
    fields = {name: getattr(model, name) for name in lengths}
    return replace(
        cast(Any, model),
        **{
            name: jnp.where(valid_mask(value, lengths[name]), value.T, jnp.zeros_like(value.T)).T
            for name, value in fields.items()
        },
    )
