"""A polynomial filter, which lifts the lowest eigenvectors of a matrix over the others."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.values.numerics import Count


def chebyshev_filter(
    apply: Callable[[Array], Array],
    block: Array,
    cut: Array,
    rate: Array,
    degree: Array,
    n_steps: Count,
    image: Array | None = None,
) -> Array:
    """T(1 + rate · (cut - M)) `block`, for the Chebyshev polynomial T of this `degree`.

    `apply` multiplies by M, and `image` is `apply(block)` if that is known. The settings may differ
    from row to row, and no degree counts past `n_steps`.
    """

    def raised(index: Count, state: tuple[Array, Array], image: Array) -> tuple[Array, Array]:
        # Reinsch's form: the usual recurrence holds 1 - λ, which rounds a small λ away.
        step = state[1] + jnp.where(index == 0, 1, 2) * rate * (cut * state[0] - image)
        step = step * (index < degree)
        return state[0] + step, step

    start = block, jnp.zeros_like(block)
    first, start = (0, start) if image is None else (1, raised(0, start, image))
    return lax.fori_loop(first, n_steps, lambda i, state: raised(i, state, apply(state[0])), start)[
        0
    ]
