"""The largest few entries of long rows, without sorting those."""

import functools

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.execution.platforms import tuning
from jaxdr._core.values.tracing import ceil_div

_WIDEST_SORT = 1024
_MOST_FOR_KERNEL = 16
"""For up to so many of float32, a GPU has a kernel. For more, XLA sorts each row in full."""


def top_k(values: Array, k: int) -> tuple[Array, Array]:
    """The `k` largest along the last axis, and their positions. Ties go to the first."""
    has_kernel = tuning().is_serial or (k <= _MOST_FOR_KERNEL and values.dtype == jnp.float32)
    is_long = values.shape[-1] > _WIDEST_SORT >= 2 * k
    if is_long and not has_kernel and jnp.issubdtype(values.dtype, jnp.floating):
        return _by_groups(values, k)
    # Without barriers, XLA turns a top_k whose result is sliced into a full sort. One barrier
    # around both results crashes its compiler for several devices.
    largest, positions = map(lax.optimization_barrier, lax.top_k(values, k))
    return largest, positions


def _by_groups(values: Array, k: int) -> tuple[Array, Array]:
    """The k largest values lie in the k groups whose own largest are largest."""
    *rows, width = values.shape
    size = _WIDEST_SORT // k
    along = functools.partial(jnp.take_along_axis, mode="promise_in_bounds")
    padding = [(0, 0)] * len(rows) + [(0, -width % size)]
    groups = jnp.pad(values, padding, constant_values=-jnp.inf)
    groups = groups.reshape(*rows, ceil_div(width, size), size)
    chosen = jnp.sort(top_k(groups.max(axis=-1), k)[1])  # in their own order, for the ties
    largest, positions = top_k(along(groups, chosen[..., None], -2).reshape(*rows, k * size), k)
    return largest, along(chosen, positions // size, -1) * size + positions % size
