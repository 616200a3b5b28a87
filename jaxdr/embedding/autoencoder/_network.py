"""The encoder and the decoder, and the scaling of their rows."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import DTypeLike

from jaxdr._core import Role, arrays, checks, compiled
from jaxdr.embedding._perceptron import Layer, perceptron, random_layers
from jaxdr.embedding.autoencoder._records import Activation, Network, Scaling

# Each with the gain at which a random layer keeps the size of its input.
_ACTIVATIONS: dict[str, tuple[Callable[[Array], Array], float]] = {
    "sigmoid": (jax.nn.sigmoid, 4.0),
    "tanh": (jnp.tanh, 1.0),
    "relu": (jax.nn.relu, 2**0.5),
    "gelu": (jax.nn.gelu, 2**0.5),
}


def as_activation(activation: str | Callable[[Array], Array]) -> Activation:
    """A checked activation."""
    if callable(activation):
        return Activation("function", checks.as_function(activation, "activation"))
    return Activation(checks.as_choice(activation, "activation", _ACTIVATIONS))


def forward(layers: tuple[Layer, ...], activation: Activation, x: Array) -> Array:
    """The encoder or the decoder. Its last layer is linear."""
    return perceptron(layers, activation.function or _ACTIVATIONS[activation.name][0], x)


def random_network(
    key: Array, widths: tuple[int, ...], activation: Activation, dtype: DTypeLike
) -> Network:
    """An encoder of these widths, and a decoder that mirrors it."""
    gain = _ACTIVATIONS[activation.name][1] if activation.function is None else 1.0
    gains = [gain] * (len(widths) - 2) + [1]
    layers = random_layers(key, widths + widths[-2::-1], 2 * gains, dtype)
    return Network(layers[: len(gains)], layers[len(gains) :])


def random_batch(key: Array, x: Array, size: int, width: int) -> tuple[Array, Array]:
    """`size` rows drawn with replacement, or all of them if there are no more.

    Each comes with `width` uniform numbers inside (0, 1), which spares compiling a second draw.
    """
    bits = jax.random.bits(key, (1 + width, min(size, len(x))), jnp.uint32)
    rows = x if len(x) <= size else arrays.take(x, (bits[0] % len(x)).astype(jnp.int32))
    return rows, ((bits[1:].T >> 9).astype(x.dtype) + 0.5) / 2**23


def as_normal(uniform: Array) -> Array:
    """Standard normal numbers, by the inverse of their distribution function."""
    # The draws have 23 bits, and float64's erf_inv needs bit operations that a TPU lacks.
    centered = (2 * uniform - 1).astype(jnp.float32)
    return 2**0.5 * jax.lax.erf_inv(centered).astype(uniform.dtype)


@compiled(Role.STAGE)
def with_scaling(x: Array, is_binary: bool, standardize: bool) -> tuple[Scaling, Array]:
    """To mean 0 and mean variance 1, or into [0, 1]. Columns share a factor unless standardised."""
    if is_binary:
        offset = x.min(axis=0)
        spread = x.max(axis=0) - offset
        shared = spread.max()
    else:
        offset = arrays.column_mean(x)
        spread = arrays.column_deviation(x, offset)
        shared = arrays.lengths(spread) / len(spread) ** 0.5
    scaling = Scaling(offset, spread if standardize else shared * (spread > 0), is_binary)
    return scaling, scaled(scaling, x)


def scaled(scaling: Scaling, x: Array) -> Array:
    """Rows as the network sees them."""
    return (x - scaling.offset) * arrays.safe_divide(1, scaling.scale)


def unscaled(scaling: Scaling, output: Array) -> Array:
    """The decoder's output, in the units of the rows."""
    return scaling.offset + scaling.scale * (
        jax.nn.sigmoid(output) if scaling.is_binary else output
    )


def row_losses(scaling: Scaling, output: Array, target: Array) -> Array:
    """Each row's mean squared error, or its mean cross-entropy from the logits."""
    if scaling.is_binary:
        return optax.sigmoid_binary_cross_entropy(output, target).mean(axis=1)
    return jnp.square(output - target).mean(axis=1)
