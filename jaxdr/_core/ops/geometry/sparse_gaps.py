"""Σ_j f(a_j - b_j) for a sparse row a and a dense row b, without cancelling.

The columns that a leaves out add Σ f(b_j) over all columns, less that over a's. That difference
would cancel, so each f(b_j) is cut into a multiple of a quantum, whose sums are exact, and a rest.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.values.numerics import power_of_two
from jaxdr._core.values.tracing import PyTree

Term = Callable[[Array], Array]


def quantum_for(total: Array) -> Array:
    """The least step whose multiples add up exactly, as far as about `total`."""
    limits = jnp.finfo(total.dtype)
    return jnp.maximum(power_of_two(total) * limits.eps, limits.tiny)


def whole_parts(f: Term, b: Array, quantum: Array) -> tuple[Array, Array]:
    """The terms to sum over all the columns of b."""
    # Rounded outright: a fused multiply-add would round it in one of the two sums only.
    term = lax.reduce_precision(f(b), jnp.finfo(b.dtype).nexp, jnp.finfo(b.dtype).nmant - 1)
    coarse = jnp.floor(lax.stop_gradient(term) / quantum) * quantum
    return coarse, term - coarse


def stored_parts(f: Term, a: Array, b: Array, quantum: Array) -> tuple[Array, Array, Array]:
    """The terms to sum over a's entries. A stored zero adds 0, with a square's derivative."""
    coarse, fine = (jnp.where(a != 0, part, 0) for part in whole_parts(f, b, quantum))
    return jnp.where(a != 0, f(a - b), -2 * a * b), coarse, fine


def gap_of(stored: PyTree, whole: PyTree) -> Array:
    """The sum over all columns, from the sums of the two kinds of parts."""
    rest = lax.optimization_barrier(whole[0] - stored[1]) + (whole[1] - stored[2])
    return stored[0] + jnp.where(rest > 16 * jnp.finfo(rest.dtype).eps * whole[1], rest, 0)
