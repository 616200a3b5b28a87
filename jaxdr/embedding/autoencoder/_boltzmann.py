"""Pretraining by a stack of restricted Boltzmann machines (Hinton and Salakhutdinov 2006).

A machine gives visible units v and hidden units h the energy c(v) + c(h) - v'Wh - a'v - b'h, where
c is 0 for binary units and |·|² / 2 for Gaussian ones.
"""

from typing import NamedTuple

import jax
import optax
from jax import Array, lax

from jaxdr._core import Count, arrays
from jaxdr.embedding._perceptron import Layer
from jaxdr.embedding.autoencoder._network import as_normal, random_batch
from jaxdr.embedding.autoencoder._records import Network

_LEARNING_RATE = 0.1
_START = 0.1


class Machine(NamedTuple):
    weights: Array
    visible_bias: Array
    hidden_bias: Array


class Kinds(NamedTuple):
    """Whether each side's units are binary, not Gaussian."""

    visible: bool
    hidden: bool


def pretrained(
    key: Array, start: Network, x: Array, is_binary: bool, n_steps: Count, batch_size: int
) -> Network:
    """Train a machine on each layer's output in turn, and unroll the stack into a network."""
    encoder: list[Layer] = []
    decoder: list[Layer] = []
    for layer, own_key in zip(
        start.encoder, jax.random.split(key, len(start.encoder)), strict=True
    ):
        kinds = Kinds(is_binary or bool(encoder), layer is not start.encoder[-1])
        mean = x.mean(axis=0)
        visible_bias = jax.scipy.special.logit(mean.clip(1e-3, 1 - 1e-3)) if kinds.visible else mean
        machine = Machine(_START * layer.weights, visible_bias, layer.bias)
        machine = trained(own_key, machine, kinds, x, n_steps, batch_size)
        encoder.append(Layer(machine.weights, machine.hidden_bias))
        decoder.insert(0, Layer(machine.weights.T, machine.visible_bias))
        x = _hidden_means(machine, kinds, x)
    return Network(tuple(encoder), tuple(decoder))


def trained(
    key: Array, machine: Machine, kinds: Kinds, x: Array, n_steps: Count, batch_size: int
) -> Machine:
    """`machine` after `n_steps` of contrastive divergence on the rows `x`."""
    # Adam's steps have one size for every weight, so a wide layer needs smaller ones.
    optimizer = optax.adam(_LEARNING_RATE / max(machine.weights.shape) ** 0.5)

    def update(
        turn: Array, carry: tuple[Machine, optax.OptState]
    ) -> tuple[Machine, optax.OptState]:
        machine, memory = carry
        batch = random_batch(jax.random.fold_in(key, turn), x, batch_size, len(machine.hidden_bias))
        gradient = _divergence(machine, kinds, *batch)
        changes, memory = optimizer.update(gradient, memory)
        return optax.apply_updates(machine, changes), memory

    return lax.fori_loop(0, n_steps, update, (machine, optimizer.init(machine)))[0]


def _divergence(machine: Machine, kinds: Kinds, visible: Array, uniform: Array) -> Machine:
    """The gradient of -ln p(v), with one Gibbs step in place of the machine's own distribution."""
    hidden = _hidden_means(machine, kinds, visible)
    is_on = (uniform < hidden).astype(hidden.dtype)
    sample = is_on if kinds.hidden else hidden + as_normal(uniform)
    dreamt = _means(arrays.matmul(sample, machine.weights.T) + machine.visible_bias, kinds.visible)
    dreamt_hidden = _hidden_means(machine, kinds, dreamt)
    return Machine(
        (arrays.matmul(dreamt.T, dreamt_hidden) - arrays.matmul(visible.T, hidden)) / len(visible),
        (dreamt - visible).mean(axis=0),
        (dreamt_hidden - hidden).mean(axis=0),
    )


def _hidden_means(machine: Machine, kinds: Kinds, visible: Array) -> Array:
    return _means(arrays.matmul(visible, machine.weights) + machine.hidden_bias, kinds.hidden)


def _means(inputs: Array, is_binary: bool) -> Array:
    return jax.nn.sigmoid(inputs) if is_binary else inputs
