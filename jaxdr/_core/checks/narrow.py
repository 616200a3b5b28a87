"""Large tables of 8-bit or 16-bit numbers, which are widened only a part at a time."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.checks.inputs import as_matrix
from jaxdr._core.checks.padding import joined, with_room
from jaxdr._core.runtime.devices import without_explicit_split
from jaxdr._core.runtime.memory import check_room
from jaxdr._core.runtime.precision import working_type
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.values.status import NON_FINITE, Status, any_non_finite, status_of
from jaxdr._core.values.tracing import is_concrete

_TYPES = tuple(map(np.dtype, (np.int8, np.uint8, np.int16, np.uint16, np.float16, jnp.bfloat16)))
_PIECE_ENTRIES = 2**23
"""A table of up to twice as many is widened whole, and so shares the programs of float32."""


def is_large_and_narrow(x: Any) -> bool:
    is_array = isinstance(x, Array) or type(x) in (np.ndarray, np.memmap)
    if not (is_array and x.ndim == 2 and x.dtype in _TYPES and isinstance(x.size, int)):
        return False
    return len(x) > 256 and x.size > 2 * _PIECE_ENTRIES and working_type(x.dtype) == np.float32


def as_narrow_rows(x: Any, name: str) -> tuple[Array, Status]:
    """`as_rows` in their own type, for a method that widens each block as it reads that."""
    if isinstance(x, Array):
        rows = without_explicit_split(x)
    else:
        rows = with_room(x.shape, x.dtype, lambda copy: np.copyto(copy, x))
    is_bad = compiled(any_non_finite)(rows) if jnp.issubdtype(x.dtype, jnp.floating) else np.False_
    if is_concrete(is_bad) and is_bad:
        as_matrix(x, name)  # which raises, and names the place
    return rows, status_of({NON_FINITE: is_bad})


def in_pieces(function: Callable[[np.ndarray], Any], x: np.ndarray) -> Any:
    """`function(x)`, for a function that treats each row alone."""
    size = 2 ** max(_PIECE_ENTRIES // x.shape[1], 256).bit_length() // 2
    with contextlib.suppress(ValueError):  # all rows raise it again, with their own numbers
        if isinstance(first := function(x[:size]), Array):
            check_room(2 * first.nbytes * len(x) // size, "This result", "Pass fewer rows")
            others = [function(x[start : start + size]) for start in range(size, len(x), size)]
            return joined([first, *others], len(x), first)
    return function(x)
