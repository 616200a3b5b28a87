"""t-SNE's customary optimiser, as an optax transformation."""

from typing import NamedTuple

import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxdr._core import PyTree

_MOMENTUM = 0.9
"""Above the customary 0.8: it reaches the same divergence in 450 steps as that does in 750."""
_LONGEST_STEP = 5.0


class _MomentumState(NamedTuple):
    velocity: Array
    gains: Array


def momentum_with_gains(learning_rate: Array, width: Array | float) -> optax.GradientTransformation:
    """Momentum in which a coordinate's rate grows while its gradient keeps one sign.

    The rate and the longest step are those for a kernel whose `width` is 1.
    """
    learning_rate, longest = learning_rate * width**2, _LONGEST_STEP * width

    def init(y: Array) -> _MomentumState:
        return _MomentumState(jnp.zeros_like(y), jnp.ones_like(y))

    def update(
        gradient: PyTree, memory: PyTree, params: PyTree = None
    ) -> tuple[Array, _MomentumState]:
        is_steady = jnp.sign(memory.velocity) != jnp.sign(gradient)
        gains = jnp.where(is_steady, memory.gains + 0.2, memory.gains * 0.8 + 0.01)
        velocity = _MOMENTUM * memory.velocity - learning_rate * gains * gradient
        squared = sum(axis**2 for axis in velocity.T)
        velocity *= (longest * lax.rsqrt(jnp.maximum(squared, longest**2)))[:, None]
        return velocity, _MomentumState(velocity, gains)

    return optax.GradientTransformation(init, update)
