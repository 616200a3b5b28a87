"""The autoencoder: its loss, its start, `fit`, and the network's two halves."""

import itertools
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.given import Check
from jaxdr._core.arguments.settings import as_key
from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.execution.memory import check_room
from jaxdr._core.execution.programs import compiled, runs_long
from jaxdr._core.execution.rows import map_rows
from jaxdr._core.method import loop
from jaxdr._core.method.gradient import gradient_method
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.method.states import State
from jaxdr._core.values.bundles import Bundle
from jaxdr._core.values.status import DIVERGED, Trouble, any_non_finite, status_of
from jaxdr._core.values.tracing import is_concrete
from jaxdr.embedding.autoencoder._boltzmann import pretrained
from jaxdr.embedding.autoencoder._network import (
    as_activation,
    as_normal,
    as_widths,
    forward,
    random_batch,
    random_network,
    row_losses,
    scaled,
    unscaled,
    with_scaling,
)
from jaxdr.embedding.autoencoder._records import Autoencoder, Network

_PEAK_RATE, _WEIGHT_DECAY = 0.01, 0.03
_PRETRAINING_SHARE = 8
"""Each machine takes one step for this many of fine-tuning."""
_LEARNED_NOTHING = Trouble(
    "learned_nothing",
    "The network rebuilds the rows no better than their mean does. Raise max_iter, change the "
    "optimizer's learning rate, or weaken any penalty or noise.",
)


def _rebuild(problem: Bundle, network: Network, rows: Array, target: Array) -> tuple[Array, Array]:
    """The codes of `rows`, and how far each one's decoding lies from its target."""
    codes = forward(network.encoder, problem.activation, rows)
    output = forward(network.decoder, problem.activation, codes)
    return codes, row_losses(problem.scaling, output, target)


def _rebuild_all(problem: Bundle, network: Network) -> tuple[Array, Array]:
    size = block_rows(max(problem.widths))
    codes, losses = map_blocks(lambda z: _rebuild(problem, network, z, z), problem.x, size)
    return codes, losses.mean()


def _batch_loss(problem: Bundle, network: Network, state: State) -> Array:
    """What a step descends: the loss on a random batch, with any noise on its input."""
    width = 0 if problem.noise is None else problem.widths[0]
    rows, uniform = random_batch(state.key, problem.x, problem.batch_size, width)
    noisy = rows if problem.noise is None else rows + problem.noise * as_normal(uniform)
    return _rebuild(problem, network, noisy, rows)[1].mean()


def _optimizer(problem: Bundle, state: State) -> optax.GradientTransformation:
    # Adam's steps have one size for every weight, so a very wide network needs smaller ones.
    peak = _PEAK_RATE / max(max(problem.widths) / 1000, 1) ** 0.5
    by_percent = optax.warmup_cosine_decay_schedule(peak / 100, peak, 5, 100)
    total = jnp.maximum(problem.max_iter, 1)
    return optax.adamw(
        lambda count: by_percent(count / total * 100), b2=0.99, weight_decay=_WEIGHT_DECAY
    )


def _prepare(given: Bundle) -> dict[str, Any]:
    if given.pretrain and given.activation.name != "sigmoid":
        raise ValueError(
            "Pretraining gives weights for sigmoid layers. With another activation, pass "
            "pretrain=False."
        )
    widths = given.x.shape[1], *given.hidden, given.n_components
    # Two halves, each with its gradient and Adam's two moments.
    n_bytes = 8 * sum(a * b for a, b in itertools.pairwise(widths)) * given.x.dtype.itemsize
    check_room(n_bytes, f"A network of widths {widths}", "Make the layers narrower")
    scaling, x = with_scaling(given.x, given.loss == "cross_entropy", given.standardize)
    noise = None if is_concrete(given.noise) and np.asarray(given.noise) == 0 else given.noise
    return {"x": x, "scaling": scaling, "widths": widths, "noise": noise}


def _init(problem: Bundle, key: Array | None) -> State:
    start_key, machine_key, key = jax.random.split(as_key(key, "The autoencoder"), 3)
    network = random_network(start_key, problem.widths, problem.activation, problem.x.dtype)
    if problem.pretrain:
        n_steps, is_binary = problem.max_iter // _PRETRAINING_SHARE, problem.scaling.is_binary
        network = pretrained(
            machine_key, network, problem.x, is_binary, n_steps, problem.batch_size
        )
    return State(network, _key=key)


def _result(problem: Bundle, state: State) -> Autoencoder:
    codes, error = _rebuild_all(problem, state.params)
    is_trained = state.converged & (state.n_iter > 0) & problem.scaling.scale.any()
    flags = {
        # Sigmoids saturate, so a run can blow up and stay finite. The mean's loss is at most 1.
        DIVERGED: any_non_finite(codes) | (error > 100),
        _LEARNED_NOTHING: is_trained & (error > 0.999 * _loss_of_the_mean(problem)),
    }
    results = codes, state.params, error, state.n_iter, state.converged, status_of(flags)
    return Autoencoder(*results, problem.scaling, problem.activation)


def _loss_of_the_mean(problem: Bundle) -> Array:
    if not problem.scaling.is_binary:
        return jnp.square(problem.x).mean()
    mean = problem.x.mean(axis=0).clip(0, 1)
    return (jax.scipy.special.entr(mean) + jax.scipy.special.entr(1 - mean)).mean()


def fit(
    x: takes.SeveralRows,
    n_components: takes.Count = 2,
    *,
    key: takes.Key = None,
    hidden: Annotated[Sequence[int], Check("widths", as_widths)] = (128, 64),
    pretrain: bool = True,
    activation: Annotated[Any, Check("a name or a function", as_activation)] = "sigmoid",
    loss: Literal["squared", "cross_entropy"] = "squared",
    standardize: bool = False,
    noise: takes.NotNegative = 0.0,
    batch_size: takes.Count = 128,
    max_iter: takes.Steps = 2000,
    optimizer: takes.Optimizer = None,
    penalty: takes.Function = None,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> Autoencoder:
    """Train a network to copy its input through d numbers (Hinton and Salakhutdinov 2006).

    It minimises the mean of |decode(encode(z)) - z|² / D, for the rows z that it has centred and
    scaled. The encoder's widths are D, `hidden`, d, and the decoder mirrors them. With P weights,
    a step takes O(batch_size · P) time, whatever n is; memory is O(P + n(D + hidden[0])).

    Args:
        x: (n, D) rows, in any units.
        n_components: d, the width of the linear bottleneck.
        key: For the first weights, the batches and the noise.
        hidden: The widths of the encoder's hidden layers.
        pretrain: Start from a stack of restricted Boltzmann machines, each trained for an eighth
            of `max_iter` steps. Needs the sigmoid.
        activation: `"sigmoid"`, `"tanh"`, `"relu"`, `"gelu"`, or a JAX function.
        loss: `"squared"`; or `"cross_entropy"`, which scales rows into [0, 1] and suits pixels
            and binary columns.
        standardize: Scale each column on its own. By default all share one factor, as in PCA.
        noise: The deviation of Gaussian noise on the scaled input, which the network learns to
            remove.
        batch_size: Rows in one step, drawn with replacement.
        max_iter: The number of steps.
        optimizer: Any optax optimiser; by default AdamW, with a warm-up and a cosine decay.
        penalty: A function of `params` that is added to the loss.
        max_time: Stop after this many seconds of fine-tuning.
        callback: Sees the state after each step, and stops the run by returning true.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> import jax
        >>> from jaxdr import autoencoder
        >>> x = [[0, 100], [10, 200], [20, 100]]
        >>> model = autoencoder.fit(x, 1, key=jax.random.key(0), hidden=(16,))
        >>> autoencoder.inverse_transform(model, model.embedding)[1].round().tolist()
        [10.0, 200.0]
    """
    with runs_long(True):
        return _AUTOENCODER.fit(**locals())


_AUTOENCODER = gradient_method(
    _prepare,
    _init,
    lambda problem, network: _rebuild_all(problem, network)[1],
    objective=_batch_loss,
    optimizer=_optimizer,
    finish=_result,
    derivative="Its training ends at no optimum. Differentiate a scan of autoencoder.step.",
    settings=fit,
    name="the autoencoder",
)
prepare, init, step = _AUTOENCODER.prepare, _AUTOENCODER.init, _AUTOENCODER.step
loss, finish = _AUTOENCODER.loss, _AUTOENCODER.finish


@row_wise("embedding")
@compiled
def transform(model: takes.Model[Autoencoder], x: takes.NewRows) -> Array:
    """The encoder: the codes (m, d) of new rows (m, D)."""
    layers, scaling = model.params.encoder, model._scaling
    return map_rows(lambda row: forward(layers, model._activation, scaled(scaling, row)), x)


@row_wise("embedding")
@compiled
def inverse_transform(model: takes.Model[Autoencoder], embedding: takes.Points) -> Array:
    """The decoder: rows (m, D) in the original units, from codes (m, d)."""
    layers, scaling = model.params.decoder, model._scaling
    return map_rows(
        lambda code: unscaled(scaling, forward(layers, model._activation, code)), embedding
    )
