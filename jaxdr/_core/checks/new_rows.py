"""New rows for `transform` and `predict`: any number, through a few fixed block sizes."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxdr._core.checks.padding import can_pad, joined, placed_as, resized
from jaxdr._core.sparse import SparseRows, entries, with_n_rows
from jaxdr._core.values.numerics import Count
from jaxdr._core.values.tracing import PyTree, bucket, is_on_host

_SIZES = (16, 64, 256, *(1024 * each for each in (1, 2, 4, 6, 8, 12, 16, 32, 64)))
_MOST_NUMBERS = 2**23
"""In one block, which for wide rows is then shorter than the longest size."""


def in_blocks(apply: Callable[..., PyTree], rows: Any, model: object) -> PyTree:
    """`apply(rows)`, for a function of a model that treats each row alone.

    A single row has a program of its own, since padding it would take longer than the work.
    """
    if (isinstance(rows, Array) and rows.shape[0] == 1) or not can_pad(model, rows):
        return apply(rows)
    return (_sparse if isinstance(rows, SparseRows) else _dense)(apply, rows)


def _size_for(n: int) -> int:
    return next((size for size in _SIZES if size >= n), bucket(n, 4))


def _dense(apply: Callable[[Array], PyTree], x: Array) -> PyTree:
    longest = max(size for size in _SIZES if size * x.shape[1] <= _MOST_NUMBERS or size <= 256)
    if len(x) <= longest or not is_on_host(x):
        return jax.tree.map(
            lambda part: resized(part, len(x)), apply(resized(x, _size_for(len(x))))
        )
    rows = np.asarray(x)
    blocks = (placed_as(rows[start : start + longest], x) for start in range(0, len(x), longest))
    results = [apply(resized(block, longest)) for block in blocks]
    return jax.tree.map(lambda *parts: joined(parts, len(x), x), *results)


def sparse_block(x: SparseRows) -> tuple[SparseRows, Count]:
    """Sparse rows in one block of a fixed size, and how many are real."""
    if not can_pad(x):
        return x, len(x)
    sizes = len(x), len(entries(x)[2])
    # One size for both rows and chunks, until padding costs more than compiling.
    larger = [_size_for(max(sizes))] * 2 if max(sizes) <= 2**14 else [bucket(s, 4) for s in sizes]
    return with_n_rows(x, *larger), np.asarray(len(x), np.int32)


def _sparse(apply: Callable[[SparseRows], PyTree], x: SparseRows) -> PyTree:
    result = apply(sparse_block(x)[0])
    if isinstance(result, SparseRows):
        return with_n_rows(result, len(x), len(entries(x)[2]))
    return jax.tree.map(lambda part: resized(part, len(x)), result)
