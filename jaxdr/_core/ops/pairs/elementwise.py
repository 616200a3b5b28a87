"""A Python function of numbers, in the form that a derivative rule can take as an argument."""

from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Jaxpr

from jaxdr._core.values.numerics import derivative
from jaxdr._core.values.records import record, static

OfSquares: TypeAlias = Callable[[Array], Array]
"""An elementwise function of squared distances."""

PROBES = 4.0 ** np.arange(-20, 21)
"""Squared distances at which a kernel is tried."""


@record
class Elementwise:
    """A traced function. What it closed over are its leaves, so they have derivatives too."""

    constants: list[Array]
    program: Jaxpr = static()

    def __call__(self, *arrays: Array) -> Array:
        def of_numbers(*numbers: Array) -> Array:
            return jax.core.eval_jaxpr(self.program, self.constants, *numbers)[0]

        return jnp.vectorize(of_numbers)(*arrays).astype(arrays[-1].dtype)


def elementwise(f: Callable[..., Array], *like: Array) -> Elementwise:
    """`f`, for one number of the type of each of these arrays."""
    numbers = [jax.ShapeDtypeStruct((), each.dtype) for each in like]
    # Given `f` itself, JAX would remember its last trace, though a global may have changed.
    traced, result = jax.make_jaxpr(lambda *given: f(*given), return_shape=True)(*numbers)
    if getattr(result, "shape", None) != ():
        raise ValueError(f"f must return one number for a pair of rows, but gives {result}.")
    return Elementwise(list(traced.consts), traced.jaxpr)


def finite_derivative(f: OfSquares, s: Array) -> Array:
    """f'(s), but 0 where that is not finite, as a root's is at s = 0, where no force acts."""
    derivatives = derivative(f, s)
    return jnp.where(jnp.abs(derivatives) < jnp.inf, derivatives, 0)


def off_zero(f: OfSquares, like: Array) -> OfSquares:
    """`f`, whose derivatives in its constants stay finite at s = 0, where a root's would not."""
    is_finite = jnp.isfinite(f(jnp.zeros((), like.dtype)))
    held = jax.tree.map(lambda each: jnp.where(is_finite, each, lax.stop_gradient(each)), f)
    least = jnp.where(is_finite, PROBES[0] ** 2, 0).astype(like.dtype)
    return lambda s: held(jnp.maximum(s, least))


def width_of(f: OfSquares, like: Array) -> Array:
    """A power of two: the distance that plays the part which 1 plays for 1 / (1 + s)."""
    squares = jnp.asarray(PROBES, like.dtype)
    values = lax.stop_gradient(f(squares))
    is_flat = jnp.abs(values - values[0]) < 0.15 * jnp.abs(values[0])
    return 2 * jnp.sqrt(jnp.where(is_flat, squares[-1], squares).min())
