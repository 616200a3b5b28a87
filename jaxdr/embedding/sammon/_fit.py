"""Sammon mapping: its loss, its step, and `fit`."""

import math
from dataclasses import replace
from typing import Annotated, Any

import jax
import numpy as np
from jax import Array

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.given import Check, Given
from jaxdr._core.arguments.inputs import with_shape
from jaxdr._core.arguments.optimizers import as_optimizer
from jaxdr._core.arguments.settings import as_choice, as_key
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES, check_memory
from jaxdr._core.method import loop
from jaxdr._core.method.descent import descend, first_descent
from jaxdr._core.method.iterative import iterative_method
from jaxdr._core.method.states import State
from jaxdr._core.values.bundles import Bundle
from jaxdr._core.values.numerics import take
from jaxdr._core.values.status import DIVERGED, any_non_finite, refuse_failure, status_of
from jaxdr.embedding.sammon._optimum import at_optimum, objective, optimizer_of
from jaxdr.embedding.sammon._pairs import pairs_of, tiles_shape
from jaxdr.embedding.sammon._records import Sammon
from jaxdr.embedding.sammon._start import classical_start


def _loss(problem: Bundle, y: Array) -> Array:
    y = with_shape(y, "params", (len(problem.pairs.twins), problem.n_components))
    return objective(problem.pairs, problem.penalty, y / problem.pairs.unit) / (len(y) / 4)


def _step(problem: Bundle, state: State) -> State:
    """Down the gradient of the stress, in units of a typical distance. Twins move as one."""
    pairs, optimizer = problem.pairs, optimizer_of(problem.pairs, problem.optimizer)
    y, descent, converged = descend(
        optimizer,
        lambda y: objective(pairs, problem.penalty, take(y, pairs.twins)),
        state.params / pairs.unit,
        state._memory,
        problem.tol,
        reuse_search=problem.optimizer is None,
    )
    return replace(
        state, params=pairs.unit * take(y, pairs.twins), converged=converged, _memory=descent
    )


def _prepare(given: Bundle) -> dict[str, Any]:
    x, metric = given.x, given.metric
    n_bytes = math.prod(tiles_shape(len(x))) * x.dtype.itemsize
    remedy = "Fit a sample and transform the rest, use tsne.fit"
    check_memory(n_bytes, given.max_bytes, f"Sammon mapping of {len(x):,} rows", remedy)
    pairs, status = pairs_of(x, metric, given.weight)
    refuse_failure(status)
    is_classical = isinstance(given.init, str) and given.init == "classical_scaling"
    return {
        "pairs": pairs,
        "init": classical_start(x, metric, given.n_components, pairs.unit)
        if is_classical
        else given.init,
        "tol": np.asarray(8 * np.finfo(x.dtype).eps) if given.tol is None else given.tol,
        "x": x[:0] if metric.name == "precomputed" else x,
        "status": status,
    }


def _init(problem: Bundle, key: Array | None) -> State:
    y, pairs = problem.init, problem.pairs
    if isinstance(y, str):
        shape = len(pairs.twins), problem.n_components
        y = pairs.unit / 4 * jax.random.normal(as_key(key, 'init="random"'), shape, problem.x.dtype)
    optimizer = optimizer_of(pairs, problem.optimizer)
    descent = first_descent(optimizer, y / pairs.unit, problem.tol, is_scaled=True)
    return State(take(y, pairs.twins) * (pairs.total > 0), _memory=descent)


def _result(problem: Bundle, state: State) -> Sammon:
    y, value = state.params, _loss(problem, state.params)
    # All rows in one place have a stress of 1, so a rise of 10 is no passing overshoot.
    has_risen = value > state._memory.progress.first_value / (len(y) / 4) + 10
    status = status_of({DIVERGED: any_non_finite(y, value) | has_risen})
    results = y, value, state.n_iter, state.converged, status
    return Sammon(*results, problem.x, problem.metric, problem.pairs.unit, problem.weight)


def _as_optimizer(optimizer: Any, name: str, given: Given) -> Any:
    is_named = isinstance(optimizer, str)
    return as_choice(optimizer, name, ("pseudo_newton",)) if is_named else as_optimizer(optimizer)


def fit(
    x: takes.SeveralRows,
    n_components: takes.UnderRows = 2,
    *,
    key: Array | None = None,
    metric: takes.Metric = "euclidean",
    init: Annotated[Any, takes.start("classical_scaling", "random")] = "classical_scaling",
    weight: takes.Function = None,
    optimizer: Annotated[Any, Check('an optax optimiser or "pseudo_newton"', _as_optimizer)] = None,
    penalty: takes.Function = None,
    max_iter: takes.Steps = 2000,
    tol: takes.NotNegative = None,
    max_bytes: takes.Bytes = DEFAULT_MAX_BYTES,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> Sammon:
    """Minimise the stress Σ w(d) (d - r)² ÷ Σ w(d) d² over the pairs of rows (Sammon 1969).

    d is a pair's distance, r its distance in the map, and w(d) by default 1 / d.
    Pairs at distance 0 are skipped, and equal rows land together. The distances take O(n²D) time
    and 2n² bytes in float32, and a step takes O(n²d) time. `jax.grad` works through a fit that
    has converged, for functions of the map that shifts and turns leave alone.

    Args:
        x: (n, D) rows; with `metric="precomputed"`, (n, n) distances.
        n_components: d, less than n.
        key: Needed for `init="random"` only.
        metric: As in `neighbors.search`.
        init: `"classical_scaling"`, `"random"`, or an (n, d) start.
        weight: w, a JAX function of a distance in the units of `x`. It must not be negative.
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
    return _SAMMON.fit(**locals())


_SAMMON = iterative_method(
    _prepare,
    _init,
    _step,
    _loss,
    finish=_result,
    derivative=at_optimum,
    settings=fit,
    name="Sammon",
)
prepare, init, step = _SAMMON.prepare, _SAMMON.init, _SAMMON.step
loss, finish = _SAMMON.loss, _SAMMON.finish
