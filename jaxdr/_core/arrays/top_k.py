"""The largest few entries of long rows, without sorting those."""

import functools

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import materialize
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.tracing import ceil_div

_WIDEST_SORT, _MOST_PASSES = 1024, 48
_MOST_FOR_KERNEL = 16
"""For up to so many of float32, a GPU has a kernel. For more, XLA sorts each row in full."""


def top_k(values: Array, k: int) -> tuple[Array, Array]:
    """The `k` largest along the last axis, and their positions. Ties go to the first."""
    has_kernel = tuning().is_cpu or (k <= _MOST_FOR_KERNEL and values.dtype == jnp.float32)
    is_long = values.shape[-1] > _WIDEST_SORT >= 2 * (k + 1)
    if is_long and not has_kernel and jnp.issubdtype(values.dtype, jnp.floating):
        return _by_groups(values, k, _WIDEST_SORT // (k + 1), is_interleaved=False)
    # Without barriers, XLA turns a top_k whose result is sliced into a full sort. One barrier
    # around both results crashes its compiler for several devices.
    largest, positions = map(lax.optimization_barrier, lax.top_k(values, k))
    return largest, positions


def top_few(values: Array, k: int) -> tuple[Array, Array]:
    """`top_k` of long rows, with ties in any order. A CPU's is scalar, and maxima are not."""
    if values.shape[-1] // 8 < 4 * k or not tuning().is_cpu:
        return top_k(values, k)
    return _by_groups(values, k, 8, is_interleaved=True)


def _by_groups(values: Array, k: int, size: int, is_interleaved: bool) -> tuple[Array, Array]:
    """The k largest values lie in the k groups whose own largest are largest, or in no group.

    Groups of adjacent values keep the order of ties. Interleaved ones suit a CPU's vectors.
    """
    *rows, width = values.shape
    n_groups, members = (
        width // size,
        lax.broadcasted_iota(jnp.int32, (*rows, 1, size), len(rows) + 1),
    )
    if is_interleaved:
        parts = [values[..., at : at + n_groups] for at in range(0, size * n_groups, n_groups)]
        groups = top_k(functools.reduce(jnp.maximum, parts), k)[1]
        members = groups[..., None, :] + n_groups * members.swapaxes(-1, -2)
    else:
        largest = values[..., : size * n_groups].reshape(*rows, n_groups, size).max(axis=-1)
        members = size * jnp.sort(top_k(largest, k)[1])[..., None] + members
    rest = jnp.arange(size * n_groups, width, dtype=jnp.int32)
    parts = [members.reshape(*rows, k * size), jnp.broadcast_to(rest, (*rows, len(rest)))]
    members = materialize(jnp.concatenate(parts, axis=-1))
    along = functools.partial(jnp.take_along_axis, axis=-1, mode="promise_in_bounds")
    largest, positions = top_k(along(values, members), k)
    return largest, along(members, positions)


def nearly_least(values: Array, k: int) -> tuple[Array, Array]:
    """The positions of each row's `k` least values, none negative, and the levels of those.

    A level is its value, perhaps rounded down. Values on one level may be chosen in any order.
    """
    if not (tuning().is_cpu and values.dtype == jnp.float32 and k <= _MOST_PASSES):
        levels, positions = top_k(-values, k)
        return positions, -levels
    # Each value carries its position in its last bits.
    tag_mask = 2 ** (values.shape[1] - 1).bit_length() - 1
    tags = lax.broadcasted_iota(jnp.int32, values.shape, 1)
    keys = materialize(jnp.abs(values).view(jnp.int32) & ~tag_mask | tags)
    least = least_keys(keys.T, k).T
    return least & tag_mask, (least & ~tag_mask).view(jnp.float32)


def least_keys(keys: Array, k: int) -> Array:
    """The k least in each column of keys that differ from each other, and are not negative.

    It makes k passes of elementwise minima, which a CPU takes in vector steps, unlike `top_k`.
    """
    keys, size = materialize(keys), ceil_div(len(keys), 8)
    starts = [min(start, len(keys) - size) for start in range(0, len(keys), size)]

    def next_least(last: Array, _: None) -> tuple[Array, Array]:
        # Written out in two stages, since a CPU would store all that a reduction reads.
        parts = [keys[start : start + size] for start in starts]
        few = functools.reduce(
            jnp.minimum, [jnp.where(part > last, part, 2**31 - 1) for part in parts]
        )
        return (materialize(functools.reduce(jnp.minimum, list(materialize(few)))),) * 2

    return lax.scan(next_least, jnp.full(keys.shape[1], -1, jnp.int32), length=k)[1]
