"""Screening: a matrix product picks candidates, and one bound says which of them are certain.

The product expands |a - b|² into |a|² + |b|² - 2a·b, for offsets a and b from a nearby origin. Its
factors may be rounded to a shorter format, in which the hardware multiplies sooner.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.numerics import Scalar, matmul


def quick_format(x: Array) -> DTypeLike:
    """The type in which these rows are multiplied soonest."""
    is_worth_rounding = x.dtype == jnp.float32 and x.shape[-1] >= tuning().bfloat16_columns
    return jnp.bfloat16 if is_worth_rounding else x.dtype


def screening_product(a: Array, b: Array, format: DTypeLike | None = None) -> Array:
    """`a @ b`. With a `format`, the factors are rounded to that, and their sums are not."""
    if format != jnp.bfloat16:
        return matmul(a, b)
    factors = a.astype(format), b.astype(format)
    return jnp.matmul(*factors, precision="default", preferred_element_type=jnp.float32)


def expansion_error(x: Array | np.ndarray, format: DTypeLike | None = None) -> float:
    """A bound on the rounding of |a|² + |b|² - 2a·b, as a share of (|a| + |b|)²."""
    of_sums = (math.sqrt(x.shape[-1]) + 4) * float(jnp.finfo(x.dtype).eps) / 2
    of_factors = float(jnp.finfo(format).eps) / 2 if format == jnp.bfloat16 else 0.0
    return of_sums + of_factors * (1 + of_factors)


def screening_error(
    x: Array, own: Scalar, square: Scalar, format: DTypeLike | None = None
) -> Array:
    """How wrong a screened squared distance of up to `square` can be, for rows such as `x`.

    `own` is the squared offset of one of the two rows. The other's is at most √own + √square.
    """
    return jnp.asarray(expansion_error(x, format) * (8 * own + 2 * square))
