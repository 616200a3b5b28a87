"""Telling concrete calls from traced ones, and choosing shapes that rarely recompile."""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer
from jax.extend.core import get_opaque_trace_state
from jax.tree_util import tree_leaves
from jax.typing import DTypeLike

PyTree: TypeAlias = Any
"""Arrays in any nest of tuples, dicts and records, which a type cannot describe."""


with jax.ensure_compile_time_eval():
    _OUTSIDE_A_TRACE = get_opaque_trace_state()


def is_traced() -> bool:
    """Whether this runs under `jit`, `vmap` or `grad`, even if on constants."""
    return bool(get_opaque_trace_state() != _OUTSIDE_A_TRACE)


def is_concrete(*trees: PyTree) -> bool:
    """Whether Python can read the value of every leaf."""
    return not any([isinstance(leaf, Tracer) for leaf in tree_leaves(trees)])


def is_x64() -> bool:
    """Whether JAX keeps float64 in this context."""
    return bool(jax.enable_x64.value)


def ceil_div(numerator: Any, denominator: Any) -> Any:
    """Integer division that rounds up."""
    return (numerator + denominator - 1) // denominator


def bucket(size: int, per_octave: int = 2) -> int:
    """Round a size read off the data up to one of `per_octave` values between powers of two."""
    step = max(2 ** (max(int(size), 1).bit_length() - 1) // per_octave, 1)
    return max(ceil_div(int(size), step) * step, 1)


def strongly_typed(leaf: object, dtype: DTypeLike | None = None) -> Array:
    """An array whose type no later step can change, as a loop demands of its state."""
    leaf = jnp.asarray(leaf)
    if jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return leaf
    return lax.convert_element_type(leaf, dtype or leaf.dtype)


def is_on_host(array: object) -> bool:
    """Whether NumPy can read this array where it lies."""
    if not isinstance(array, Array):
        return True
    return is_concrete(array) and [each.platform for each in array.devices()] == ["cpu"]


def readable(array: Any) -> Any:
    """As a NumPy array if it lies on the host, where reading it compiles nothing."""
    return np.asarray(array) if is_on_host(array) else array
