"""The named metrics that have no kernel of their own, and so run as functions of two rows."""

import jax.numpy as jnp
from jax import Array

from jaxdr._core.values.numerics import nearest_quotient, safe_divide, safe_sqrt


def chebyshev(a: Array, b: Array) -> Array:
    return jnp.abs(a - b).max()


def minkowski(p: Array, a: Array, b: Array) -> Array:
    """In units of the largest gap, so that no power overflows."""
    largest = chebyshev(a, b)
    gaps = safe_divide(jnp.abs(a - b), largest)
    powers = jnp.where(gaps > 0, jnp.where(gaps > 0, gaps, 1) ** p.astype(a.dtype), 0)
    return largest * jnp.maximum(powers.sum(), 1) ** (1 / p).astype(a.dtype)


def hamming(a: Array, b: Array) -> Array:
    return nearest_quotient((a != b).sum(dtype=a.dtype), jnp.asarray(len(a), a.dtype))


def jaccard(a: Array, b: Array) -> Array:
    dtype, a, b = a.dtype, a != 0, b != 0
    return nearest_quotient((a ^ b).sum(dtype=dtype), (a | b).sum(dtype=dtype))


def hellinger(a: Array, b: Array) -> Array:
    """Rows are shares of their sums. One of all zeros is at 1 from any other, as in umap-learn."""
    gaps = safe_sqrt(safe_divide(a, a.sum())) - safe_sqrt(safe_divide(b, b.sum()))
    distance = jnp.where(a.any() == b.any(), safe_sqrt(jnp.square(gaps).sum() / 2), 1)
    return jnp.where(jnp.minimum(a, b).min() < 0, jnp.nan, distance)


def hellinger_points(x: Array) -> Array:
    """Points whose Euclidean distances are Hellinger's. Rows of zeros get an axis of their own."""
    shares = jnp.c_[safe_divide(x, x.sum(axis=1, keepdims=True)), ~x.any(axis=1)]
    return jnp.where(x.min(axis=1, keepdims=True) < 0, jnp.nan, safe_sqrt(shares / 2))


BY_NAME = {"chebyshev": chebyshev, "hamming": hamming, "jaccard": jaccard, "hellinger": hellinger}
