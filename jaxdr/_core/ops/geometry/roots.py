"""Square roots on which `distance <= eps` can rely. An accelerator's own can be slightly off."""

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.numerics import power_of_two, safe_divide, safe_sqrt


def nearest_root(square: Array) -> Array:
    """`safe_sqrt`, rounded to the nearest float, so that the root of 25 is 5 on any hardware."""
    root = safe_sqrt(square)
    if tuning().has_exact_root:
        return root
    # One Newton step. In halves, the root's square has no rounding.
    limits, (square, rough) = jnp.finfo(root.dtype), lax.stop_gradient((square, root))
    high = lax.reduce_precision(rough, limits.nexp, (limits.nmant - 1) // 2)
    low = rough - high
    step = safe_divide(square - high * high - 2 * high * low - low * low, 2 * rough)
    return root + jnp.where(jnp.isfinite(step), step, 0)


def largest_square_within(radius: Array) -> Array:
    """The largest number whose root is `radius` or less, so that a radius of √3 includes 3."""
    square = jnp.square(radius)
    half_step = power_of_two(square) * jnp.finfo(square.dtype).eps / 4
    nearby = square + half_step * jnp.arange(-4, 9, dtype=square.dtype)
    largest = jnp.where(nearest_root(nearby) <= radius, nearby, 0).max()
    return jnp.where(jnp.isinf(square), jnp.inf, largest)
