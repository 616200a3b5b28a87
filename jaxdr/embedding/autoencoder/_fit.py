"""The autoencoder: stochastic gradient descent on the error of rebuilding rows from their codes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.tree_util import Partial

from jaxdr._core import (
    ArrayLike,
    Flag,
    Role,
    arrays,
    checks,
    compiled,
    loop,
    record,
    static,
)
from jaxdr.embedding._perceptron import adamw, as_widths, check_room_for
from jaxdr.embedding.autoencoder._boltzmann import pretrained
from jaxdr.embedding.autoencoder._network import (
    as_activation,
    as_normal,
    forward,
    random_batch,
    random_network,
    row_losses,
    with_scaling,
)
from jaxdr.embedding.autoencoder._records import Activation, Autoencoder, Network, Scaling

State: TypeAlias = loop.State[Network, loop.Descent]

_PEAK_RATE = 0.01
_PRETRAINING_SHARE = 8
"""Each machine takes one step for this many of fine-tuning."""
_LEARNED_NOTHING = Flag(
    "learned_nothing",
    "The network rebuilds the rows no better than their mean does. Raise max_iter, change the "
    "optimizer's learning rate, or weaken any penalty or noise.",
)


@record
class Problem(loop.Problem):
    """The result of `prepare`."""

    name = "the autoencoder"

    x: Array
    """The rows as the network sees them."""
    scaling: Scaling
    activation: Activation
    noise: Array | None
    penalty: Partial | None
    widths: tuple[int, ...] = static()
    """Of the encoder's layers, from the input to the code."""
    pretrain: bool = static()
    batch_size: int = static()
    optimizer: optax.GradientTransformation | None = static()


@compiled
def loss(problem: Problem, params: Network) -> Array:
    """The mean error of a rebuilt entry, plus the penalty if there is one."""
    Problem.check(problem)
    return _rebuild_all(problem, params)[1] + loop.penalty_at(
        problem.penalty, params, problem.max_iter
    )


@compiled(Role.TRAINING)
def step(problem: Problem, state: State) -> State:
    """One step down the gradient of the loss on a random batch, with any noise on its input."""
    Problem.check(problem, state)
    width = 0 if problem.noise is None else problem.widths[0]
    rows, uniform = random_batch(state.key, problem.x, problem.batch_size, width)
    noisy = rows if problem.noise is None else rows + problem.noise * as_normal(uniform)

    def objective(network: Network) -> Array:
        errors = _rebuild(problem, network, noisy, rows)[1]
        return errors.mean() + loop.penalty_at(problem.penalty, network, state.n_iter)

    value, gradient = jax.value_and_grad(objective)(state.params)
    updates, opt_state = _optimizer(problem).update(
        gradient, state.opt_state, state.params, value=value, value_fn=objective
    )
    return loop.next_state(problem, state, optax.apply_updates(state.params, updates), opt_state)


@compiled(Role.TRAINING)
def init(problem: Problem, *, key: Array | None = None) -> State:
    """The state before the first step: random weights, by default pretrained layer by layer."""
    Problem.check(problem)
    start_key, machine_key, key = jax.random.split(checks.as_key(key, "The autoencoder"), 3)
    network = random_network(start_key, problem.widths, problem.activation, problem.x.dtype)
    if problem.pretrain:
        n_steps, is_binary = problem.max_iter // _PRETRAINING_SHARE, problem.scaling.is_binary
        network = pretrained(
            machine_key, network, problem.x, is_binary, n_steps, problem.batch_size
        )
    return loop.first_state(problem, network, _optimizer(problem).init(network), key)


@checks.public
def fit(
    x: ArrayLike,
    n_components: int = 2,
    *,
    key: Array | None = None,
    hidden: Sequence[int] = (128, 64),
    pretrain: bool = True,
    activation: str | Callable[[Array], Array] = "sigmoid",
    loss: Literal["squared", "cross_entropy"] = "squared",
    standardize: bool = False,
    noise: float | Array = 0.0,
    batch_size: int = 128,
    max_iter: int = 2000,
    optimizer: optax.GradientTransformation | None = None,
    penalty: Callable[..., Array] | None = None,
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
        optimizer: An optax optimiser; by default AdamW, with a warm-up and a cosine decay.
        penalty: A function of `params` that is added to the loss. If it needs a second
            argument, that is the number of the step.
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
    key = checks.as_key(key, "The autoencoder")
    problem = partial(
        prepare,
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
    return loop.fit(
        problem,
        init,
        step,
        finish,
        key=key,
        max_time=max_time,
        callback=callback,
        progress=progress,
        derivative="Its training ends at no optimum. Differentiate a scan of autoencoder.step.",
    )


@loop.piece
def prepare(
    x: ArrayLike,
    n_components: int = 2,
    *,
    hidden: Sequence[int] = (128, 64),
    pretrain: bool = True,
    activation: str | Callable[[Array], Array] = "sigmoid",
    loss: Literal["squared", "cross_entropy"] = "squared",
    standardize: bool = False,
    noise: float | Array = 0.0,
    batch_size: int = 128,
    max_iter: int = 2000,
    optimizer: optax.GradientTransformation | None = None,
    penalty: Callable[..., Array] | None = None,
) -> Problem:
    """The data and the settings of a fit, as a pytree. The arguments are those of `fit`."""
    inputs = loop.inputs()
    x = inputs.rows(x, min_rows=2)
    widths = x.shape[1], *as_widths(hidden), checks.as_count(n_components, "n_components")
    nonlinearity, noise = as_activation(activation), inputs.number(noise, "noise")
    is_binary = checks.as_choice(loss, "loss", ("squared", "cross_entropy")) == "cross_entropy"
    if pretrain and nonlinearity.name != "sigmoid":
        raise ValueError(
            "Pretraining gives weights for sigmoid layers. With another activation, pass "
            "pretrain=False."
        )
    check_room_for(widths + widths[-2::-1], x.dtype)

    scaling, x = with_scaling(x, is_binary, bool(standardize))
    problem = Problem(
        x=x,
        scaling=scaling,
        activation=nonlinearity,
        noise=None if checks.is_exactly(noise, 0) else noise,
        penalty=checks.as_function(penalty, "penalty"),
        widths=widths,
        pretrain=bool(pretrain),
        batch_size=checks.as_count(batch_size, "batch_size"),
        optimizer=checks.as_optimizer(optimizer),
        max_iter=checks.as_max_iter(max_iter),
    )
    return inputs.prepared(problem)


@loop.piece
def finish(problem: Problem, state: State) -> Autoencoder:
    """The model at this state."""
    Problem.check(problem, state)
    return loop.conclude(problem, _model(problem, state))


def _rebuild(problem: Problem, network: Network, rows: Array, target: Array) -> tuple[Array, Array]:
    """The codes of `rows`, and how far each one's decoding lies from its target."""
    codes = forward(network.encoder, problem.activation, rows)
    output = forward(network.decoder, problem.activation, codes)
    return codes, row_losses(problem.scaling, output, target)


def _rebuild_all(problem: Problem, network: Network) -> tuple[Array, Array]:
    size = arrays.block_rows(max(problem.widths))
    codes, losses = arrays.map_blocks(lambda z: _rebuild(problem, network, z, z), problem.x, size)
    return codes, losses.mean()


def _loss_of_the_mean(problem: Problem) -> Array:
    if not problem.scaling.is_binary:
        return jnp.square(problem.x).mean()
    mean = problem.x.mean(axis=0).clip(0, 1)
    return (jax.scipy.special.entr(mean) + jax.scipy.special.entr(1 - mean)).mean()


def _optimizer(problem: Problem) -> loop.Optimizer:
    if problem.optimizer is not None:
        return loop.Optimizer(problem.optimizer)
    # Adam's steps have one size for every weight, so a very wide network needs smaller ones.
    peak = _PEAK_RATE / max(max(problem.widths) / 1000, 1) ** 0.5
    return loop.Optimizer(adamw(peak, problem.max_iter))


@compiled(Role.STAGE)
def _model(problem: Problem, state: State) -> Autoencoder:
    codes, error = _rebuild_all(problem, state.params)
    value = error + loop.penalty_at(problem.penalty, state.params, problem.max_iter)
    is_trained = state.converged & (state.n_iter > 0) & problem.scaling.scale.any()
    flags = {
        # Sigmoids saturate, so a run can blow up and stay finite. The mean's loss is at most 1.
        checks.DIVERGED: checks.any_non_finite(state.params, codes, value) | (error > 100),
        _LEARNED_NOTHING: is_trained & (error > 0.999 * _loss_of_the_mean(problem)),
    }
    results = codes, state.params, value, state.n_iter, state.converged
    return Autoencoder(
        *results, loop.final_status(state, flags), problem.scaling, problem.activation
    )
