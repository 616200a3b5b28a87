"""The self-organising map's five pieces, and `fit`, which is made of them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from jaxdr._core.arguments.inputs import ArrayLike, with_shape
from jaxdr._core.arguments.metrics import BAD_METRIC, Metric, MetricLike, as_metric, as_rows
from jaxdr._core.arguments.settings import (
    as_choice,
    as_function,
    as_key,
    as_max_iter,
    as_number,
    out_of_range,
)
from jaxdr._core.execution.memory import check_room
from jaxdr._core.method import loop
from jaxdr._core.method.derivatives import refuse_derivative
from jaxdr._core.values.numerics import take
from jaxdr._core.values.status import (
    NOT_CONVERGED,
    Status,
    Trouble,
    any_non_finite,
    checked,
    failed,
    spoil,
    status_of,
)
from jaxdr.embedding.som._grid import as_grid, neighbors_on, positions_on
from jaxdr.embedding.som._records import SOM, Problem, State
from jaxdr.embedding.som._training import batch_epoch, online_epoch, principal_start, random_start
from jaxdr.embedding.som._units import gaps, mean_distance, units_of, winners

Schedule: TypeAlias = float | Callable[[Array], Any]

_DIVERGED = Trouble(
    "diverged",
    "The training diverged. A schedule must give finite values, and learning_rate must stay "
    "between 0 and 1.",
    fatal=True,
)


def fit(
    x: ArrayLike,
    grid: Sequence[int] = (10, 10),
    *,
    key: Array | None = None,
    method: str = "batch",
    topology: str = "rectangular",
    metric: MetricLike = "euclidean",
    init: str | ArrayLike = "pca",
    sigma: Schedule = 0.4,
    learning_rate: Schedule = 0.5,
    max_iter: int = 20,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> SOM:
    """Fit a grid of units m_i to the rows, so that neighbouring units are alike (Kohonen 1982).

    A row's winner W is its nearest unit, and h = exp(-|g_i - g_W|² / 2σ(t)²) for grid positions
    g. `"batch"` sets each unit to the h-weighted mean of the rows. `"online"` visits the rows one
    by one: m_i += α(t) h (x - m_i). With U units, an epoch takes O((n + U)UD) time and
    O((n + U)D) memory.

    Args:
        x: (n, D) rows.
        grid: The number of units along each side; any number of sides.
        key: Needed for `method="online"` and `init="random"`.
        method: `"batch"` or `"online"`.
        topology: `"rectangular"`, or `"hexagonal"` for two sides.
        metric: As in `neighbors.search`. It picks the winners. Means are taken on the sphere for
            the cosine and for places. `"precomputed"` needs `method="batch"`.
        init: `"pca"`, `"random"` rows, or a (U, D) codebook.
        sigma: The last σ, in grid steps; it shrinks to that from a quarter of the longest side.
            Or an optax schedule of t, the number of epochs so far (fractional when online).
        learning_rate: The first α, which falls linearly to 0; or a schedule of t. Online only.
        max_iter: The number of epochs.
        max_time: Stop after this many seconds of epochs.
        callback: Sees the state after each epoch, and stops the run by returning true.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import som
        >>> som.fit([[0], [1], [50], [51]], (2,)).labels.tolist()
        [0, 0, 1, 1]
    """
    problem = prepare(
        x,
        grid,
        method=method,
        topology=topology,
        metric=metric,
        init=init,
        sigma=sigma,
        learning_rate=learning_rate,
        max_iter=max_iter,
    )
    problem = refuse_derivative(problem, "som.fit", "Its embedding moves in jumps.")
    state = _init(problem, key=key)
    state = loop.run(
        step, problem, state, name="SOM", max_time=max_time, callback=callback, progress=progress
    )
    return finish(problem, state)


def prepare(
    x: ArrayLike,
    grid: Sequence[int] = (10, 10),
    *,
    method: str = "batch",
    topology: str = "rectangular",
    metric: MetricLike = "euclidean",
    init: str | ArrayLike = "pca",
    sigma: Schedule = 0.4,
    learning_rate: Schedule = 0.5,
    max_iter: int = 20,
) -> Problem:
    """The rows, grid and schedules of a fit. The arguments are those of `fit`."""
    measure, sides = as_metric(metric), as_grid(grid, topology)
    x, status = as_rows(x, measure, min_rows=2)
    n_bytes = math.prod(sides) * (3 * x.shape[1] * x.dtype.itemsize + 64 * len(sides))
    check_room(n_bytes, f"A map of {math.prod(sides):,} units", "Use a smaller grid")
    method = as_choice(method, "method", ("batch", "online"))
    if method == "online" and measure.name == "precomputed":
        raise ValueError('method="online" needs coordinates. For distances, use method="batch".')
    n_epochs = as_max_iter(max_iter)
    # Online, t runs up to the end of the last epoch; in batches, only to its start.
    last_time = np.asarray(max_iter - (method == "batch"), x.dtype)
    if not callable(sigma):
        last = as_number(sigma, "sigma", x.dtype, positive=True)
        sigma = Partial(_shrinking, np.asarray(max(sides) / 4, x.dtype), last, last_time)
        status = _with_range(status, last, np.inf, "sigma", "above 0")
    if not callable(learning_rate):
        first = as_number(learning_rate, "learning_rate", x.dtype, high=1, positive=True)
        learning_rate = Partial(_fading, first, last_time)
        status = _with_range(status, first, 1.0, "learning_rate", "above 0 and at most 1")
    schedules = as_function(sigma, "sigma"), as_function(learning_rate, "learning_rate")
    positions = jax.device_put(positions_on(sides, topology).astype(x.dtype))
    start = _start(init, x, measure, positions, sides)
    return Problem(
        n_epochs, status, x, measure, positions, start, *schedules, sides, topology, method
    )


def init(problem: Problem, *, key: Array | None = None) -> State:
    """The state before the first epoch."""
    if problem._method == "online":
        return _first_state(problem, as_key(key, 'method="online"'))
    return _first_state(problem, as_key(key, 'init="random"') if problem._start is None else None)


_init = init


@jax.jit
def step(problem: Problem, state: State) -> State:
    """One epoch: a pass over all the rows."""
    time, n_iter = state.n_iter.astype(state.params.dtype), state.n_iter + 1
    if state._key is None:
        codebook = batch_epoch(problem, state.params, time)
    else:
        codebook = online_epoch(problem, state.params, time, jax.random.fold_in(state._key, n_iter))
    return State(codebook, n_iter, n_iter >= problem.max_iter, state._key)


@jax.jit
def loss(problem: Problem, params: Array) -> Array:
    """The quantisation error of the codebook `params`: the mean distance to the winner."""
    params = with_shape(params, "params", (len(problem._positions), problem._rows.shape[1]))
    units = units_of(problem._metric, problem._rows, params)
    return mean_distance(units, problem._rows, winners(units, problem._rows))


def finish(problem: Problem, state: State) -> SOM:
    """The model at this state."""
    return checked(_finish(problem, state))


def _shrinking(first: Array, last: Array, last_time: Array, time: Array) -> Array:
    to_go = jnp.maximum(last_time - time, 0) / jnp.maximum(last_time, 1)
    return last * jnp.maximum(first / last, 1) ** (to_go**2)


def _fading(first: Array, last_time: Array, time: Array) -> Array:
    return first * jnp.maximum(last_time - time, 0) / jnp.maximum(last_time, 1)


@jax.jit(static_argnames=("high", "name", "limits"))
def _with_range(status: Status, value: Array, high: float, name: str, limits: str) -> Status:
    return status_of({out_of_range(name, limits): ~((value > 0) & (value <= high))}, status)


def _start(
    init: Any, x: Array, metric: Metric, positions: Array, grid: tuple[int, ...]
) -> Array | None:
    if isinstance(init, str):
        is_random = as_choice(init, "init", ("pca", "random")) == "random"
        return None if is_random else principal_start(x, metric, positions, grid)
    if metric.name == "precomputed":
        raise ValueError('With metric="precomputed", init must be "pca" or "random".')
    start = as_rows(init, metric, "init", n_columns=x.shape[1])[0]
    if len(start) != len(positions):
        raise ValueError(f"init needs a row for each of {len(positions)} units, not {len(start)}.")
    return start.astype(x.dtype)


@jax.jit
def _first_state(problem: Problem, key: Any) -> State:
    codebook = random_start(problem, key) if problem._start is None else problem._start
    own_key = key if problem._method == "online" else None
    return State(codebook, jnp.zeros((), jnp.int32), problem.max_iter == 0, own_key)


@jax.jit
def _finish(problem: Problem, state: State) -> SOM:
    x, metric, grid = problem._rows, problem._metric, problem._grid
    units = units_of(metric, x, state.params)
    labels = winners(units, x)
    error = mean_distance(units, x, labels)
    neighbors = neighbors_on(grid, problem._topology)
    is_real = neighbors != np.arange(neighbors.shape[1])
    shares = (is_real / is_real.sum(axis=0)).astype(x.dtype)
    heights = (gaps(units, x, jnp.asarray(neighbors, jnp.int32)) * shares).sum(axis=0)
    flags = {
        _DIVERGED: any_non_finite(state.params),
        BAD_METRIC: jnp.isnan(error),
        NOT_CONVERGED: ~state.converged,
    }
    status = status_of(flags, problem.status)
    results = take(problem._positions, labels), labels, state.params, error, heights.reshape(grid)
    embedding, labels, codebook, error, heights = spoil(results, failed(status))
    return SOM(
        embedding=embedding,
        labels=labels,
        codebook=codebook,
        positions=problem._positions,
        loss=error,
        n_iter=state.n_iter,
        converged=state.converged,
        status=status,
        _heights=heights,
        _spreads=units.spreads,
        _metric=metric,
        grid=grid,
        topology=problem._topology,
    )
