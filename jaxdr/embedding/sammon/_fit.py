"""Sammon mapping's five pieces, and `fit`, which is made of them."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments.inputs import ArrayLike, as_matrix, with_shape
from jaxdr._core.arguments.metrics import Metric, MetricLike, as_metric, as_rows
from jaxdr._core.arguments.settings import (
    as_choice,
    as_count,
    as_function,
    as_key,
    as_max_iter,
    as_number,
)
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES, check_memory
from jaxdr._core.method import loop
from jaxdr._core.method.descent import as_optimizer, descend, first_memory
from jaxdr._core.values.numerics import fixed_noise
from jaxdr._core.values.status import (
    DIVERGED,
    NOT_CONVERGED,
    any_non_finite,
    checked,
    failed,
    spoil,
    status_of,
)
from jaxdr._core.values.tracing import ceil_div
from jaxdr.embedding import classical_scaling
from jaxdr.embedding.sammon._optimum import following_the_problem, objective, optimizer_of, tied
from jaxdr.embedding.sammon._pairs import pairs_of, tiles_shape
from jaxdr.embedding.sammon._records import Problem, Sammon, State

_MOST_SCALED_ROWS = 4096
_PATIENCE = 30
"""A pair of points can take this many steps to pass each other, with no visible gain."""


def fit(
    x: ArrayLike,
    n_components: int = 2,
    *,
    key: Array | None = None,
    metric: MetricLike = "euclidean",
    init: str | ArrayLike = "classical_scaling",
    optimizer: Any = None,
    penalty: Callable[[Array], Array] | None = None,
    max_iter: int = 2000,
    tol: float | None = None,
    max_bytes: float = DEFAULT_MAX_BYTES,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> Sammon:
    """Minimise the stress Σ_{i<j} (d_ij - |y_i - y_j|)² / d_ij ÷ Σ_{i<j} d_ij (Sammon 1969).

    Pairs at distance 0 are skipped, and equal rows land together. The distances take O(n²D) time
    and 2n² bytes in float32, and a step takes O(n²d) time. `jax.grad` works through a fit that
    has converged, for functions of the map that shifts and turns leave alone.

    Args:
        x: (n, D) rows; with `metric="precomputed"`, (n, n) distances.
        n_components: d, less than n.
        key: Needed for `init="random"` only.
        metric: As in `neighbors.search`.
        init: `"classical_scaling"`, `"random"`, or an (n, d) start.
        optimizer: Any optax optimiser, or `"pseudo_newton"` for Sammon's own step; by default
            `optax.lbfgs()`. It sees the map in units of a typical distance, and the loss times
            n / 4, so one learning rate suits any data.
        penalty: A function of the (n, d) map that is added to the loss.
        max_iter: The most steps.
        tol: Stop once that gradient's root mean square is below this; by default 1e-6 in float32
            and 2e-15 in float64. The run also stops when only rounding changes the loss.
        max_bytes: Refuse a fit whose distances need more than this.
        max_time: Stop after this many seconds of steps.
        callback: Sees the state after each step, and stops the run by returning true.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import sammon
        >>> y = sammon.fit([[0, 0], [3, 4], [9, 12]], 1).embedding[:, 0]
        >>> abs(y - y[0]).round(2).tolist()
        [0.0, 5.0, 15.0]
    """
    problem = prepare(
        x,
        n_components,
        metric=metric,
        init=init,
        optimizer=optimizer,
        penalty=penalty,
        max_iter=max_iter,
        tol=tol,
        max_bytes=max_bytes,
    )
    fixed = lax.stop_gradient(problem)
    state = _init(fixed, key=key)
    state = loop.run(
        step, fixed, state, name="Sammon", max_time=max_time, callback=callback, progress=progress
    )
    problem = dataclasses.replace(problem, _start=None)
    optimum = following_the_problem(problem, state.params, state.converged)
    return finish(problem, dataclasses.replace(state, params=optimum))


def prepare(
    x: ArrayLike,
    n_components: int = 2,
    *,
    metric: MetricLike = "euclidean",
    init: str | ArrayLike = "classical_scaling",
    optimizer: Any = None,
    penalty: Callable[[Array], Array] | None = None,
    max_iter: int = 2000,
    tol: float | None = None,
    max_bytes: float = DEFAULT_MAX_BYTES,
) -> Problem:
    """The distances, start and settings of a fit. The arguments are those of `fit`."""
    measure = as_metric(metric)
    x, status = as_rows(x, measure, min_rows=2)
    n = len(x)
    shape = n, as_count(n_components, "n_components", 1, n - 1, "one less than the rows of x")
    n_steps = as_max_iter(max_iter)
    tolerance = as_number(8 * np.finfo(x.dtype).eps if tol is None else tol, "tol", x.dtype)
    if isinstance(optimizer, str):
        as_choice(optimizer, "optimizer", ("pseudo_newton",))
    else:
        as_optimizer(optimizer)
    penalty = as_function(penalty, "penalty")
    n_bytes = math.prod(tiles_shape(n)) * x.dtype.itemsize
    remedy = "Fit a sample and transform the rest, use tsne.fit"
    check_memory(n_bytes, max_bytes, f"Sammon mapping of {n:,} rows", remedy)
    pairs, status = pairs_of(x, measure, status)
    start = _start(init, x, measure, shape, pairs.unit)
    rows = x[:0] if measure.name == "precomputed" else x
    return Problem(
        n_steps, checked(status), pairs, start, tolerance, penalty, rows, measure, shape, optimizer
    )


def init(problem: Problem, *, key: Array | None = None) -> State:
    """The state before the first step."""
    return _first_state(problem, as_key(key, 'init="random"') if problem._start is None else None)


_init = init


@jax.jit
def step(problem: Problem, state: State) -> State:
    """One step of the optimiser down the gradient of the loss, or none once converged."""
    return loop.unless_converged(_step, problem, state)


@jax.jit
def loss(problem: Problem, params: Array) -> Array:
    """The stress of the (n, d) map `params`, plus the penalty if there is one."""
    params = with_shape(params, "params", problem._shape)
    return objective(problem, params / problem._pairs.unit) / (len(params) / 4)


def finish(problem: Problem, state: State) -> Sammon:
    """The model at this state."""
    return checked(_finish(problem, state))


def _step(problem: Problem, state: State) -> State:
    unit = problem._pairs.unit
    moved = descend(
        optimizer_of(problem),
        lambda y: objective(problem, tied(problem, y)),
        state.params / unit,
        state._memory,
        reuse_search=problem._optimizer is None,
    )
    eps, force = jnp.finfo(unit.dtype).eps, jnp.sqrt(jnp.square(moved.gradient).mean())
    # A tiny learning rate stalls too, but leaves a large gradient.
    is_still = jnp.abs(moved.value - state._objective) <= 2 * eps * jnp.abs(moved.value)
    n_stalled = jnp.where(is_still & (force < eps ** (1 / 3)), state._n_stalled + 1, 0)
    is_settled = (force <= problem._tol) | (n_stalled >= _PATIENCE)
    return loop.counted(
        state,
        params=jnp.where(is_settled, state.params, unit * tied(problem, moved.params)),
        converged=is_settled | ~jnp.isfinite(moved.value),
        _objective=moved.value,
        _n_stalled=n_stalled,
        _first_objective=jnp.where(state.n_iter == 0, moved.value, state._first_objective),
        _memory=moved.memory,
    )


def _start(init: Any, x: Array, metric: Metric, shape: tuple[int, int], unit: Array) -> Any:
    if isinstance(init, str):
        is_random = as_choice(init, "init", ("classical_scaling", "random")) == "random"
        return None if is_random else _classical_start(x, metric, shape[1], unit)
    return with_shape(as_matrix(init, "init"), "init", shape).astype(x.dtype)


@jax.jit(static_argnames="d")
def _classical_start(x: Array, metric: Any, d: int, unit: Array) -> Array:
    stride = ceil_div(len(x), max(_MOST_SCALED_ROWS, 2 * d + 2))
    shrink = unit if metric.name in ("euclidean", "manhattan", "precomputed") else 1
    x = x / shrink  # or the eigenvalues could overflow
    if metric.name == "euclidean" or stride == 1:
        y = classical_scaling.fit(x, d, metric=metric).embedding
    else:  # a sample, since scaling all the rows would take six times the memory of the fit
        x = x[:, ::stride] if metric.name == "precomputed" else x
        y = classical_scaling.transform(classical_scaling.fit(x[::stride], d, metric=metric), x)
    # No force parts rows that start in one place, or lifts an axis that starts flat.
    return shrink * y + 1e-5 * unit * fixed_noise(y.shape, x.dtype)


@jax.jit
def _first_state(problem: Problem, key: Any) -> State:
    y, unit = problem._start, problem._pairs.unit
    if y is None:
        y = unit / 4 * jax.random.normal(key, problem._shape, unit.dtype)
    memory = first_memory(optimizer_of(problem), y / unit)
    zero, unknown = jnp.zeros((), jnp.int32), jnp.full((), jnp.inf, y.dtype)
    y = tied(problem, y) * (problem._pairs.total > 0)
    return State(y, zero, jnp.array(False), unknown, zero, unknown, memory)


@jax.jit
def _finish(problem: Problem, state: State) -> Sammon:
    y, first = state.params, state._first_objective / (len(state.params) / 4)
    value = loss(problem, y)
    # All rows in one place have a stress of 1, so a rise of 10 is no passing overshoot.
    has_diverged = any_non_finite(y, value) | (value > first + 10)
    converged = state.converged & ~has_diverged
    status = status_of({DIVERGED: has_diverged, NOT_CONVERGED: ~converged}, problem.status)
    results = *spoil((y, value), failed(status)), state.n_iter, converged
    return Sammon(*results, status, problem._rows, problem._metric, problem._pairs.unit)
