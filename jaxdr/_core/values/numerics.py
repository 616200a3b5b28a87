"""Arithmetic that stays right in float32, and quick on a CPU."""

import functools
import math
from collections.abc import Callable, Sized
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

Count: TypeAlias = int | np.ndarray | Array
"""A whole number that may be traced."""
Scalar: TypeAlias = float | Array
"""A real number that may be traced."""
Boolean: TypeAlias = bool | np.bool_ | np.ndarray | Array
"""A truth value that may be traced."""
Valid: TypeAlias = Count | None
"""The rows that are not padding: the first so many, those where a mask is true, or for None all."""


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` at full precision: GPUs and TPUs round the factors by default."""
    exact = functools.partial(jnp.matmul, precision="highest")
    if min(np.ndim(a), np.ndim(b)) > 1 and a.shape[-2] != 1 and b.shape[-1] != 1:
        return exact(a, b)
    # A CPU never rounds them. At "highest", jax 0.12 multiplies by a vector ten times as slowly.
    quick = functools.partial(jnp.matmul, precision="default")
    return lax.platform_dependent(a, b, cpu=quick, default=exact)


@jax.jit(static_argnames=("mode", "fill_value"), inline=True)
def take(
    array: Array,
    indices: jax.typing.ArrayLike,
    mode: str = "promise_in_bounds",
    fill_value: float | None = None,
) -> Array:
    """`array[indices]`, for indices that are not negative; by default, known to be in range."""
    return array.at[indices].get(mode=mode, fill_value=fill_value, wrap_negative_indices=False)


def safe_sqrt(value: Array) -> Array:
    """The square root, with value and derivative 0 at and below 0. NaN stays NaN."""
    is_zero = value <= 0
    return jnp.where(is_zero, 0, jnp.sqrt(jnp.where(is_zero, 1, value)))


def safe_divide(numerator: jax.typing.ArrayLike, denominator: Array) -> Array:
    """The quotient, with value and derivative 0 where the denominator is 0."""
    is_zero = denominator == 0
    return jnp.where(is_zero, 0, numerator / jnp.where(is_zero, 1, denominator))


def nearest_quotient(count: Array, total: Array) -> Array:
    """`safe_divide` of whole numbers, rounded to the nearest float, so that 3 / 30 is 0.1.

    XLA multiplies by the inverse of a constant, and a GPU's division is approximate.
    """
    rough, limits = safe_divide(count, total), jnp.finfo(count.dtype)

    def halves(value: Array) -> tuple[Array, Array]:  # their products have no rounding
        high = lax.reduce_precision(value, limits.nexp, (limits.nmant - 1) // 2)
        return high, value - high

    (a, b), (c, d) = halves(rough), halves(total)
    return rough + safe_divide(count - a * c - a * d - b * c - b * d, total)


def power_of_two(size: Array) -> Array:
    """A power of two near `size` (1 for 0). Dividing by it is exact, and keeps squares in range."""
    size, limits = lax.stop_gradient(size), jnp.finfo(size.dtype)
    clipped = jnp.clip(size, limits.tiny, 0.5 / limits.tiny)
    if limits.bits <= 32:
        floor = (clipped.view(f"int{limits.bits}") >> limits.nmant << limits.nmant).view(size.dtype)
    else:  # a TPU cannot read the bits of a float64
        powers = jnp.asarray(np.exp2(np.arange(limits.minexp, limits.maxexp)))
        near = take(powers, jnp.round(jnp.log2(clipped)).astype(jnp.int32) - limits.minexp, "clip")
        floor = jnp.where(near > clipped, near / 2, near)
    return jnp.where(size > 0, 2 * floor, 1)


def largest_size(x: Array) -> Array:
    """max |x|. On a CPU, jax 0.12 takes ten times as long for one maximum over a large matrix."""
    if x.ndim < 2 or x.shape[-1] <= 8 or x.size < 2**19:
        return jnp.abs(x).max()
    return lax.optimization_barrier(jnp.abs(x).max(axis=-1)).max()


def heaviest_row(x: Array, weights: Array) -> Array:
    """Without the barrier, the compiler would search constant weights itself, for minutes."""
    return x[lax.optimization_barrier(lax.stop_gradient(weights)).argmax()]


def rough_center(x: Array, weights: Array | None = None) -> Array:
    """A point amid the rows that have weight, to subtract first. Exact in a constant column."""
    x, some = lax.stop_gradient(x), slice(None, None, max(len(x) // 256, 1))
    sample = as_floats(x[some])
    if weights is not None:
        sample = jnp.where(weights[some, None] > 0, sample, heaviest_row(x, weights))
    is_constant = (sample == sample[0]).all(axis=0)
    return jnp.where(is_constant, sample[0], (sample / len(sample)).sum(axis=0))


def fixed_noise(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Values in [-1, 1) that look random, for solvers to start from. It compiles in no time."""
    bits = scrambled(jnp.arange(1, math.prod(shape) + 1, dtype=jnp.uint32))
    return (bits.view(jnp.int32).astype(dtype) / 2.0**31).reshape(shape)


def scrambled(bits: Array) -> Array:
    """A hash of unsigned integers, which leaves 0 as it is."""
    for _ in range(3):
        bits = (bits ^ (bits >> 16)) * jnp.uint32(0x45D9F3B)
    return bits


def spread_rows(n: int, m: int) -> np.ndarray:
    """One row from each of m runs, at golden-ratio offsets that no period in the data matches."""
    edges = np.arange(m + 1) * n // m
    return (edges[:-1] + np.arange(m) * (5**0.5 - 1) / 2 % 1 * np.diff(edges)).astype(np.int32)


def lengths(x: Array) -> Array:
    """|x| along the last axis, at any magnitude."""
    unit = power_of_two(jnp.abs(x).max(-1))
    return unit * safe_sqrt(jnp.square(x / unit[..., None]).sum(-1))


def unit_rows(x: Array) -> Array:
    """Rows of length 1. A zero row stays zero."""
    x = x / power_of_two(jnp.abs(x).max(-1, keepdims=True))
    return x * safe_divide(1, safe_sqrt((x * x).sum(-1, keepdims=True)))


def float_for(dtype: np.dtype) -> np.dtype:
    """The type that values of `dtype` are worked in."""
    is_double = dtype.kind == "f" and dtype.itemsize >= 8
    return jax.dtypes.canonicalize_dtype(np.float64 if is_double else np.float32)


def as_floats(x: Array) -> Array:
    """Rows in the type that they are worked in. A large table may be stored in a narrower one."""
    return x.astype(float_for(x.dtype))


def valid_mask(rows: Sized, n: Valid, dtype: DTypeLike = bool) -> Array:
    """The mask of the valid rows."""
    if n is None or (isinstance(n, int) and n == len(rows)):
        return jnp.ones(len(rows), dtype)
    if np.ndim(n):
        return jnp.asarray(n, dtype)
    return (jnp.arange(len(rows)) < n).astype(dtype)


def n_valid(n: Count) -> Count:
    """How many rows are valid."""
    return jnp.sum(n, dtype=jnp.int32) if np.ndim(n) else n


def derivative(function: Callable[[Array], Array], at: Array) -> Array:
    """The derivative of an elementwise function at each entry, by autodiff."""
    return jax.jvp(function, (at,), (jnp.ones_like(at),))[1]


def times_square(value: Array, unit: Array | int) -> Array:
    """value · unit², in an order that stays in range where unit² alone would not."""
    return lax.optimization_barrier(value * unit) * unit
