"""The autoencoder's five pieces, `fit`, which is made of them, and the network's two halves."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxdr._core.arguments.inputs import ArrayLike, as_matrix
from jaxdr._core.arguments.settings import (
    as_choice,
    as_count,
    as_function,
    as_key,
    as_max_iter,
    as_number,
    out_of_range,
)
from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.execution.memory import check_room
from jaxdr._core.method import loop
from jaxdr._core.method.derivatives import refuse_derivative
from jaxdr._core.method.descent import as_optimizer, descend, first_memory
from jaxdr._core.values.status import (
    DIVERGED,
    NON_FINITE,
    NOT_CONVERGED,
    Status,
    Trouble,
    any_non_finite,
    checked,
    failed,
    spoil,
    status_of,
)
from jaxdr._core.values.tracing import is_concrete
from jaxdr.embedding.autoencoder._boltzmann import pretrained
from jaxdr.embedding.autoencoder._network import (
    as_activation,
    as_normal,
    forward,
    random_batch,
    random_network,
    row_losses,
    scaled,
    scaling_of,
    unscaled,
)
from jaxdr.embedding.autoencoder._records import Autoencoder, Network, Problem, Scaling, State

_PEAK_RATE, _WEIGHT_DECAY = 0.01, 0.03
_PRETRAINING_SHARE = 8
"""Each machine takes one step for this many of fine-tuning."""

_LEARNED_NOTHING = Trouble(
    "learned_nothing",
    "The network rebuilds the rows no better than their mean does. Raise max_iter, change the "
    "optimizer's learning rate, or weaken any penalty or noise.",
)


def fit(
    x: ArrayLike,
    n_components: int = 2,
    *,
    key: Array | None = None,
    hidden: Sequence[int] = (128, 64),
    pretrain: bool = True,
    activation: str | Callable[[Array], Array] = "sigmoid",
    loss: str = "squared",
    standardize: bool = False,
    noise: float = 0.0,
    batch_size: int = 128,
    max_iter: int = 2000,
    optimizer: Any = None,
    penalty: Callable[[Network], Array] | None = None,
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
    problem = prepare(
        x,
        n_components,
        hidden=hidden,
        pretrain=pretrain,
        activation=activation,
        loss=loss,
        standardize=standardize,
        noise=noise,
        batch_size=batch_size,
        max_iter=max_iter,
        optimizer=optimizer,
        penalty=penalty,
    )
    why = "Its training ends at no optimum. Differentiate a scan of autoencoder.step."
    problem = refuse_derivative(problem, "autoencoder.fit", why)
    controls: dict[str, Any] = {"max_time": max_time, "callback": callback, "progress": progress}
    state = loop.run(step, problem, init(problem, key=key), name="Autoencoder", **controls)
    return finish(problem, state)


def transform(model: Autoencoder, x: ArrayLike) -> Array:
    """The encoder: the codes (m, d) of new rows (m, D)."""
    return _encode(model, as_matrix(x, n_columns=len(model._scaling.offset)))


def inverse_transform(model: Autoencoder, embedding: ArrayLike) -> Array:
    """The decoder: rows (m, D) in the original units, from codes (m, d)."""
    return _decode(model, as_matrix(embedding, "embedding", n_columns=model.embedding.shape[1]))


def prepare(
    x: ArrayLike,
    n_components: int = 2,
    *,
    hidden: Sequence[int] = (128, 64),
    pretrain: bool = True,
    activation: str | Callable[[Array], Array] = "sigmoid",
    loss: str = "squared",
    standardize: bool = False,
    noise: float = 0.0,
    batch_size: int = 128,
    max_iter: int = 2000,
    optimizer: Any = None,
    penalty: Callable[[Network], Array] | None = None,
) -> Problem:
    """The scaled rows and the settings of a fit. The arguments are those of `fit`."""
    x, bend = as_matrix(x, min_rows=2), as_activation(activation)
    if np.ndim(hidden) != 1:
        raise TypeError(f"hidden must list the layers' widths, such as (128, 64), not {hidden!r}.")
    if pretrain and bend.name != "sigmoid":
        raise ValueError(
            "Pretraining gives weights for sigmoid layers. With another activation, pass "
            "pretrain=False."
        )
    inner = [as_count(width, "each width in hidden") for width in hidden]
    widths = x.shape[1], *inner, as_count(n_components, "n_components")
    # Two halves, each with its gradient and Adam's two moments.
    n_bytes = 8 * sum(a * b for a, b in itertools.pairwise(widths)) * x.dtype.itemsize
    check_room(n_bytes, f"A network of widths {widths}", "Make the layers narrower")
    is_binary = as_choice(loss, "loss", ("squared", "cross_entropy")) == "cross_entropy"
    deviation = as_number(noise, "noise", x.dtype)
    rows, scaling, status = _scale(x, deviation, is_binary, bool(standardize))
    return Problem(
        max_iter=as_max_iter(max_iter),
        status=status,
        _rows=rows,
        _scaling=scaling,
        _activation=bend,
        _noise=None if is_concrete(noise) and float(noise) == 0 else deviation,
        _penalty=as_function(penalty, "penalty"),
        _widths=widths,
        _batch_size=as_count(batch_size, "batch_size"),
        _pretrain=bool(pretrain),
        _optimizer=as_optimizer(optimizer),
    )


def init(problem: Problem, *, key: Array | None = None) -> State:
    """The state before fine-tuning: any pretraining happens here."""
    return _first_state(problem, as_key(key, "The autoencoder"))


@jax.jit
def step(problem: Problem, state: State) -> State:
    """One step of the optimiser on one mini-batch."""
    key = jax.random.fold_in(state._key, state.n_iter)
    width = 0 if problem._noise is None else problem._widths[0]
    rows, uniform = random_batch(key, problem._rows, problem._batch_size, width)
    noisy = rows if problem._noise is None else rows + problem._noise * as_normal(uniform)

    def objective(params: Network) -> Array:
        return _rebuild(problem, params, noisy, rows)[1].mean() + _penalty(problem, params)

    moved = descend(_optimizer(problem), objective, state.params, state._memory)
    n_iter = state.n_iter + 1
    return State(moved.params, n_iter, n_iter >= problem.max_iter, state._key, moved.memory)


@jax.jit
def loss(problem: Problem, params: Network) -> Array:
    """The mean loss of a scaled entry, over all rows and without noise, plus any penalty."""
    return _rebuild_all(problem, params)[1] + _penalty(problem, params)


def finish(problem: Problem, state: State) -> Autoencoder:
    """The model at this state."""
    return checked(_finish(problem, state))


def _rebuild(problem: Problem, params: Network, rows: Array, target: Array) -> tuple[Array, Array]:
    """The codes of `rows`, and the loss of each."""
    codes = forward(params.encoder, problem._activation, rows)
    output = forward(params.decoder, problem._activation, codes)
    return codes, row_losses(problem._scaling, output, target)


def _rebuild_all(problem: Problem, params: Network) -> tuple[Array, Array]:
    size = block_rows(max(problem._widths))
    codes, losses = map_blocks(lambda z: _rebuild(problem, params, z, z), problem._rows, size)
    return codes, losses.mean()


def _penalty(problem: Problem, params: Network) -> Any:
    return 0 if problem._penalty is None else problem._penalty(params)


def _optimizer(problem: Problem) -> optax.GradientTransformation:
    # Adam's steps have one size for every weight, so a very wide network needs smaller ones.
    peak = _PEAK_RATE / max(max(problem._widths) / 1000, 1) ** 0.5
    by_percent = optax.warmup_cosine_decay_schedule(peak / 100, peak, 5, 100)
    total = jnp.maximum(problem.max_iter, 1)
    return problem._optimizer or optax.adamw(
        lambda count: by_percent(count / total * 100), b2=0.99, weight_decay=_WEIGHT_DECAY
    )


@jax.jit(static_argnames=("is_binary", "standardize"))
def _scale(
    x: Array, noise: Array, is_binary: bool, standardize: bool
) -> tuple[Array, Scaling, Status]:
    scaling = scaling_of(x, is_binary, standardize)
    flags = {NON_FINITE: any_non_finite(x), out_of_range("noise", "at least 0"): ~(noise >= 0)}
    return scaled(scaling, x), scaling, status_of(flags)


@jax.jit
def _first_state(problem: Problem, key: Array) -> State:
    x, (start_key, machine_key, key) = problem._rows, jax.random.split(key, 3)
    params = random_network(start_key, problem._widths, problem._activation, x.dtype)
    if problem._pretrain:
        n_steps, is_binary = problem.max_iter // _PRETRAINING_SHARE, problem._scaling.is_binary
        params = pretrained(machine_key, params, x, is_binary, n_steps, problem._batch_size)
    memory = first_memory(_optimizer(problem), params)
    return State(params, jnp.zeros((), jnp.int32), problem.max_iter == 0, key, memory)


@jax.jit
def _finish(problem: Problem, state: State) -> Autoencoder:
    codes, error = _rebuild_all(problem, state.params)
    value = error + _penalty(problem, state.params)
    is_trained = state.converged & (state.n_iter > 0) & problem._scaling.scale.any()
    flags = {
        # Sigmoids saturate, so a run can blow up and stay finite. The mean's loss is at most 1.
        DIVERGED: any_non_finite(codes, value) | (error > 100),
        NOT_CONVERGED: ~state.converged,
        _LEARNED_NOTHING: is_trained & (error > 0.999 * _loss_of_the_mean(problem)),
    }
    status = status_of(flags, problem.status)
    results = *spoil((codes, state.params, value), failed(status)), state.n_iter, state.converged
    return Autoencoder(*results, status, problem._scaling, problem._activation)


def _loss_of_the_mean(problem: Problem) -> Array:
    if not problem._scaling.is_binary:
        return jnp.square(problem._rows).mean()
    mean = problem._rows.mean(axis=0).clip(0, 1)
    return (jax.scipy.special.entr(mean) + jax.scipy.special.entr(1 - mean)).mean()


@jax.jit
def _encode(model: Autoencoder, x: Array) -> Array:
    def encode(rows: Array) -> Array:
        return forward(model.params.encoder, model._activation, scaled(model._scaling, rows))

    return map_blocks(encode, x, _block(model))


@jax.jit
def _decode(model: Autoencoder, codes: Array) -> Array:
    def decode(block: Array) -> Array:
        return unscaled(model._scaling, forward(model.params.decoder, model._activation, block))

    return map_blocks(decode, codes, _block(model))


def _block(model: Autoencoder) -> int:
    return block_rows(max(max(layer.weights.shape) for layer in model.params.encoder))
