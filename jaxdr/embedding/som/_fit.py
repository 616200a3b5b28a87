"""The self-organising map: each epoch moves each unit towards the rows mapped near it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxdr._core import ArrayLike, Flag, MetricLike, Role, arrays, checks, compiled, loop
from jaxdr.embedding.som._grid import as_grid, neighbors_on, positions_on
from jaxdr.embedding.som._records import SOM, Problem
from jaxdr.embedding.som._settings import as_initialization, as_schedule
from jaxdr.embedding.som._training import (
    batch_epoch,
    given_init,
    online_epoch,
    pca_init,
    random_init,
)
from jaxdr.embedding.som._units import gaps, mean_distance, units_of, winners

State: TypeAlias = loop.State[Array, None]

_DIVERGED = Flag(
    "diverged",
    "The training diverged. A schedule must give finite values, and learning_rate must stay "
    "between 0 and 1.",
    fatal=True,
)


@compiled
def loss(problem: Problem, params: Array) -> Array:
    """The codebook's quantisation error: the mean distance from a row to its nearest unit."""
    Problem.check(problem)
    codebook = checks.with_shape(params, "params", (len(problem.positions), problem.x.shape[1]))
    units = units_of(problem.metric, problem.x, codebook)
    return mean_distance(units, problem.x, winners(units, problem.x))


@compiled
def step(problem: Problem, state: State) -> State:
    """One epoch."""
    Problem.check(problem, state)
    time = state.n_iter.astype(state.params.dtype)
    if problem.method == "batch":
        codebook = batch_epoch(problem, state.params, time)
    else:
        key = replace(state, n_iter=state.n_iter + 1).key
        codebook = online_epoch(problem, state.params, time, key)
    return loop.next_state(problem, state, codebook, None)


@compiled(Role.STAGE)
def init(problem: Problem, *, key: Array | None = None) -> State:
    """The state before the first epoch."""
    Problem.check(problem)
    later = checks.as_key(key, 'method="online"') if problem.method == "online" else None
    if problem.start is not None:
        codebook = (
            problem.start if problem.method == "online" else given_init(problem, problem.start)
        )
    elif problem.init == "random":
        codebook = random_init(problem, checks.as_key(key, 'init="random"'))
    else:
        codebook = pca_init(problem)
    return loop.first_state(problem, codebook, None, later)


@checks.public
def fit(
    x: ArrayLike,
    grid: Sequence[int] = (10, 10),
    *,
    key: Array | None = None,
    method: Literal["batch", "online"] = "batch",
    topology: Literal["rectangular", "hexagonal"] = "rectangular",
    metric: MetricLike = "euclidean",
    init: str | ArrayLike = "pca",
    sigma: float | Array | optax.Schedule = 0.4,
    learning_rate: float | Array | optax.Schedule = 0.5,
    max_iter: int = 20,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> SOM:
    """Fit a grid of units m_i to the rows, so that neighbouring units are alike (Kohonen 1982).

    A row's best-matching unit (BMU) W is its nearest unit, and h = exp(-|g_i - g_W|² / 2σ(t)²) for
    grid positions g. `"batch"` sets each unit to the h-weighted mean of the rows. `"online"` visits
    the rows one by one: m_i += α(t) h (x - m_i). With U units, an epoch takes O((n + U)UD) time and
    O((n + U)D) memory.

    Args:
        x: (n, D) rows.
        grid: The number of units along each axis. There can be any number of axes.
        key: Needed for `method="online"` and `init="random"`.
        method: `"batch"` or `"online"`.
        topology: `"rectangular"`, or `"hexagonal"` for a two-dimensional grid.
        metric: As in `neighbors.search`. It determines the best-matching units. Means are taken on
            the sphere for the cosine and for latitudes and longitudes. `"precomputed"` needs
            `method="batch"`.
        init: `"pca"`, `"random"` rows, or a (U, D) codebook.
        sigma: The final neighbourhood width σ, in grid steps; it shrinks to that from a quarter of
            the longest side. Or an optax schedule of t, the number of epochs so far (fractional
            when online).
        learning_rate: The initial α, which falls linearly to 0; or a schedule of t. Online only.
        max_iter: The number of epochs.
        max_time: Stop after this many seconds of epochs.
        callback: Sees the state after each epoch, and stops the run by returning true.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import som
        >>> som.fit([[0], [1], [50], [51]], (2,)).labels.tolist()
        [0, 0, 1, 1]
    """
    problem = partial(
        prepare,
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
    return loop.fit(
        problem,
        _init,
        step,
        finish,
        key=key,
        max_time=max_time,
        callback=callback,
        progress=progress,
        derivative="Its embedding moves in jumps.",
    )


@loop.piece
def prepare(
    x: ArrayLike,
    grid: Sequence[int] = (10, 10),
    *,
    method: Literal["batch", "online"] = "batch",
    topology: Literal["rectangular", "hexagonal"] = "rectangular",
    metric: MetricLike = "euclidean",
    init: str | ArrayLike = "pca",
    sigma: float | Array | optax.Schedule = 0.4,
    learning_rate: float | Array | optax.Schedule = 0.5,
    max_iter: int = 20,
) -> Problem:
    """The data and the settings of a fit, as a pytree. The arguments are those of `fit`."""
    inputs = loop.inputs()
    x, measure = inputs.rows_and_metric(x, metric, min_rows=2)
    checks.refuse_discrete(measure, "A self-organising map")
    grid = as_grid(grid, checks.as_choice(topology, "topology", ("rectangular", "hexagonal")))
    n_units = math.prod(grid)
    init, start = as_initialization(inputs, init, x, measure, n_units)
    if (
        checks.as_choice(method, "method", ("batch", "online")) == "online"
        and measure.name == "precomputed"
    ):
        raise ValueError('method="online" needs coordinates. For distances, use method="batch".')
    n_bytes = n_units * (3 * x.shape[1] * x.dtype.itemsize + 64 * len(grid))
    checks.check_room(n_bytes, f"A map of {n_units:,} units", "Use a smaller grid")
    problem = Problem(
        x=x,
        metric=measure,
        positions=jax.device_put(positions_on(grid, topology).astype(x.dtype)),
        start=start,
        sigma=as_schedule(inputs, sigma, "sigma"),
        learning_rate=as_schedule(inputs, learning_rate, "learning_rate", high=1),
        grid=grid,
        topology=topology,
        method=method,
        init=init,
        max_iter=checks.as_max_iter(max_iter),
    )
    return inputs.prepared(problem)


@loop.piece
def finish(problem: Problem, state: State) -> SOM:
    """The model at this state."""
    Problem.check(problem, state)
    return loop.conclude(problem, _model(problem, state))


_init = init  # inside `fit`, that name is an argument's


@compiled(Role.STAGE)
def _model(problem: Problem, state: State) -> SOM:
    x, codebook, positions = problem.x, state.params, problem.positions
    units = units_of(problem.metric, x, codebook)
    labels = winners(units, x)
    error = mean_distance(units, x, labels)
    neighbors = neighbors_on(problem.grid, problem.topology)
    is_real = neighbors != np.arange(neighbors.shape[1])
    shares = (is_real / is_real.sum(axis=0)).astype(x.dtype)
    heights = (gaps(units, x, jnp.asarray(neighbors, jnp.int32)) * shares).sum(axis=0)
    status = loop.final_status(
        state, {_DIVERGED: checks.any_non_finite(codebook), checks.BAD_METRIC: jnp.isnan(error)}
    )
    results = (
        arrays.take(positions, labels),
        labels,
        codebook,
        positions,
        error,
        state.n_iter,
        state.converged,
    )
    private = heights.reshape(problem.grid), units.spreads, problem.metric
    return SOM(*results, status, *private, problem.grid, problem.topology)
