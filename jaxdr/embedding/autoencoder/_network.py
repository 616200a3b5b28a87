"""The multilayer perceptron, and the scaling of its input."""

import itertools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import DTypeLike

from jaxdr._core import checks, compiled_lightly, ops
from jaxdr.embedding.autoencoder._records import Activation, Layer, Network, Scaling

# Each with the gain at which a random layer keeps the size of its input.
_ACTIVATIONS: dict[str, tuple[Callable[[Array], Array], float]] = {
    "sigmoid": (jax.nn.sigmoid, 4.0),
    "tanh": (jnp.tanh, 1.0),
    "relu": (jax.nn.relu, 2**0.5),
    "gelu": (jax.nn.gelu, 2**0.5),
}


def as_widths(hidden: Sequence[int]) -> tuple[int, ...]:
    """The checked widths of the hidden layers."""
    if np.ndim(hidden) != 1:
        raise TypeError(f"hidden must list the layers' widths, such as (128, 64), not {hidden!r}.")
    return tuple(checks.as_count(width, "each width in hidden") for width in hidden)


def as_activation(activation: str | Callable[[Array], Array]) -> Activation:
    """A checked activation."""
    if callable(activation):
        return Activation("function", checks.as_function(activation, "activation"))
    return Activation(checks.as_choice(activation, "activation", _ACTIVATIONS))


def forward(layers: tuple[Layer, ...], activation: Activation, x: Array) -> Array:
    """The encoder or the decoder. Its last layer is linear."""
    bend = activation.function or _ACTIVATIONS[activation.name][0]
    for layer in layers[:-1]:
        x = bend(ops.matmul(x, layer.weights) + layer.bias)
    return ops.matmul(x, layers[-1].weights) + layers[-1].bias


def random_network(
    key: Array, widths: tuple[int, ...], activation: Activation, dtype: DTypeLike
) -> Network:
    """Uniform weights of variance 2 / (inputs + outputs), times the gain."""
    shapes = list(itertools.pairwise(widths + widths[-2::-1]))
    ends = np.cumsum([a * b for a, b in shapes])
    # One draw for all layers, since each call of the generator is compiled anew.
    draws = jnp.split(jax.random.uniform(key, (ends[-1],), dtype, -1, 1), ends[:-1])
    gain = _ACTIVATIONS[activation.name][1] if activation.function is None else 1.0
    depth, layers = len(widths) - 1, []
    for index, (draw, (a, b)) in enumerate(zip(draws, shapes, strict=True)):
        is_linear = (index + 1) % depth == 0
        size = (1 if is_linear else gain) * (6 / (a + b)) ** 0.5
        layers.append(Layer(size * draw.reshape(a, b), jnp.zeros(b, dtype)))
    return Network(tuple(layers[:depth]), tuple(layers[depth:]))


def random_batch(key: Array, x: Array, size: int, width: int) -> tuple[Array, Array]:
    """`size` rows drawn with replacement, or all of them if there are no more.

    Each comes with `width` uniform numbers inside (0, 1), which spares compiling a second draw.
    """
    bits = jax.random.bits(key, (1 + width, min(size, len(x))), jnp.uint32)
    rows = x if len(x) <= size else ops.take(x, (bits[0] % len(x)).astype(jnp.int32))
    return rows, ((bits[1:].T >> 9).astype(x.dtype) + 0.5) / 2**23


def as_normal(uniform: Array) -> Array:
    """Standard normal numbers, by the inverse of their distribution function."""
    return 2**0.5 * jax.lax.erf_inv(2 * uniform - 1)


@compiled_lightly
def with_scaling(x: Array, is_binary: bool, standardize: bool) -> tuple[Scaling, Array]:
    """To mean 0 and mean variance 1, or into [0, 1]. Columns share a factor unless standardised."""
    if is_binary:
        offset = x.min(axis=0)
        spread = x.max(axis=0) - offset
        shared = spread.max()
    else:
        offset = ops.column_mean(x)
        spread = ops.column_deviation(x, offset)
        shared = ops.lengths(spread) / len(spread) ** 0.5
    scaling = Scaling(offset, spread if standardize else shared * (spread > 0), is_binary)
    return scaling, scaled(scaling, x)


def scaled(scaling: Scaling, x: Array) -> Array:
    """Rows as the network sees them."""
    return (x - scaling.offset) * ops.safe_divide(1, scaling.scale)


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
