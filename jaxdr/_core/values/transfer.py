"""From a NumPy array to a JAX array, for the many small ones that every call makes."""

import functools
from typing import Any

import jax
import numpy as np
from jax import Array
from jax._src.interpreters.pxla import batched_device_put

from jaxdr._core.values.tracing import is_traced


def to_device(values: np.ndarray | np.generic) -> Array:
    """`jax.device_put(values)`, without the checks that take four fifths of its time.

    `jnp.asarray` would compile a program for each shape.
    """
    values = np.asarray(values)
    has_mesh = not jax.sharding.get_abstract_mesh().empty
    if is_traced() or has_mesh or jax.dtypes.canonicalize_dtype(values.dtype) != values.dtype:
        return jax.device_put(values)
    sharding, devices = _default_place(jax.default_device.value, jax.default_backend())
    kind = _type_of(values.shape, values.dtype)
    return batched_device_put(kind, sharding, [values], devices, committed=False)


def as_constant(values: np.ndarray | np.generic) -> Array:
    """`to_device`, as an array that the host can read even inside `jit`."""
    if not is_traced():
        return to_device(values)
    with jax.ensure_compile_time_eval():
        return jax.device_put(values)


@functools.cache
def _default_place(*settings: object) -> tuple[Any, list[Any]]:
    sharding = jax.device_put(np.False_).sharding
    return sharding, list(sharding.device_set)


_type_of = functools.lru_cache(1024)(jax.core.ShapedArray)
