"""The multilayer perceptron of the autoencoder and of parametric maps, and their optimisers."""

import itertools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.typing import DTypeLike

from jaxdr._core import Count, arrays, checks, record


@record(saved_as="autoencoder.Layer")
class Layer:
    """x ↦ x @ weights + bias."""

    weights: Array
    bias: Array


def as_widths(hidden: Sequence[int]) -> tuple[int, ...]:
    """The checked widths of the hidden layers."""
    if np.ndim(hidden) != 1:
        raise TypeError(f"hidden must list the layers' widths, such as (128, 64), not {hidden!r}.")
    return tuple(checks.as_count(width, "each width in hidden") for width in hidden)


def check_room_for(widths: tuple[int, ...], dtype: np.dtype) -> None:
    """Refuse layers that would not fit, with their gradient and two moments of it."""
    n_bytes = 4 * sum(a * b for a, b in itertools.pairwise(widths)) * dtype.itemsize
    checks.check_room(n_bytes, f"A network of widths {widths}", "Make the layers narrower")


def perceptron(layers: tuple[Layer, ...], activation: Callable[[Array], Array], x: Array) -> Array:
    """The layers in turn. The last one is linear."""
    for layer in layers[:-1]:
        x = activation(arrays.matmul(x, layer.weights) + layer.bias)
    return arrays.matmul(x, layers[-1].weights) + layers[-1].bias


def random_layers(
    key: Array, widths: tuple[int, ...], gains: Sequence[float], dtype: DTypeLike
) -> tuple[Layer, ...]:
    """Glorot's uniform weights, of variance 2 / (inputs + outputs), times each layer's gain."""
    shapes = list(itertools.pairwise(widths))
    ends = np.cumsum([a * b for a, b in shapes])
    # One draw for all layers, since each call of the generator is compiled anew.
    draws = jnp.split(jax.random.uniform(key, (ends[-1],), dtype, -1, 1), ends[:-1])
    return tuple(
        Layer(gain * (6 / (a + b)) ** 0.5 * draw.reshape(a, b), jnp.zeros(b, dtype))
        for draw, gain, (a, b) in zip(draws, gains, shapes, strict=True)
    )


def adamw(peak: float, n_steps: Count) -> optax.GradientTransformation:
    """AdamW, with a warm-up and a cosine decay."""
    by_percent = optax.warmup_cosine_decay_schedule(peak / 100, peak, 5, 100)
    total = jnp.maximum(n_steps, 1)
    return optax.adamw(lambda count: by_percent(count / total * 100), b2=0.99, weight_decay=0.03)


def muon(peak: float, n_steps: Count) -> optax.GradientTransformation:
    """Muon (Jordan et al. 2024): momentum, with each matrix's singular values brought near 1."""

    def rate(count: Array) -> Array:
        done = (count + 0.5) / jnp.maximum(n_steps, 1)
        return peak * jnp.minimum(done / 0.03, 1 - done).clip(0)

    return optax.chain(
        optax.trace(0.9, nesterov=True),
        optax.stateless_with_tree_map(lambda update, _: _orthogonalized(jnp.asarray(update))),
        optax.add_decayed_weights(0.02),
        optax.scale_by_learning_rate(rate),
    )


def _orthogonalized(update: Array) -> Array:
    """Three Newton-Schulz steps. A bias or a very narrow layer is only normalised."""
    x = update * lax.rsqrt(jnp.square(update).sum() + 1e-24)
    if x.ndim < 2 or x.shape[1] <= 3:
        return 0.3 * x
    is_tall = len(x) > x.shape[1]
    x = x.T if is_tall else x
    for _ in range(3):
        gram = arrays.matmul(x, x.T)
        x = 3.4445 * x + arrays.matmul(2.0315 * arrays.matmul(gram, gram) - 4.775 * gram, x)
    return x.T if is_tall else x
