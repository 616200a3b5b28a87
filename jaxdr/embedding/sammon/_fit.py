"""Sammon mapping: gradient descent on the stress, Σ w(d) (d - r)² ÷ Σ w(d) d² over the pairs."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.tree_util import Partial

from jaxdr._core import ArrayLike, Count, MetricLike, Role, arrays, checks, compiled, loop, ops
from jaxdr.embedding.sammon._initialization import classical_init
from jaxdr.embedding.sammon._optimum import at_optimum
from jaxdr.embedding.sammon._pairs import pairs_of, weights_of
from jaxdr.embedding.sammon._records import Pairs, Problem, Sammon

State: TypeAlias = loop.State[Array, loop.Descent]

_MAGIC_FACTOR = 0.2
"""Sammon's name for the length of his step."""


def pair_cost(pairs: Pairs, d: Array, s: Array) -> Array:
    """For a pair at distance d, whose squared distance in the map is s."""
    return weights_of(pairs.weight, pairs.unit, d) * (d - arrays.safe_sqrt(s)) ** 2


def objective(pairs: Pairs, penalty: Partial | None, y: Array, n_iter: Count) -> Array:
    """The loss of a map in `pairs.unit`, times n / 4: its curvature is then near 1 for any data."""
    stress = arrays.safe_divide(
        ops.table_sum(partial(pair_cost, pairs), pairs.tiles, y), pairs.total
    )
    return (stress + loop.penalty_at(penalty, y * pairs.unit, n_iter)) * (len(y) / 4)


@compiled
def loss(problem: Problem, params: Array) -> Array:
    """The stress of the (n, d) map `params`, plus the penalty if there is one."""
    Problem.check(problem)
    y = checks.with_shape(params, "params", (len(problem.pairs.duplicates), problem.n_components))
    value = objective(problem.pairs, problem.penalty, y / problem.pairs.unit, problem.max_iter)
    return value / (len(y) / 4)


def gradient_step(problem: Problem, state: State) -> State:
    """Down the gradient, in units of a typical distance. Duplicate rows move as one."""
    pairs, optimizer = problem.pairs, _optimizer(problem)
    y = state.params / pairs.unit

    def value_fn(y: Array) -> Array:
        return objective(pairs, problem.penalty, arrays.take(y, pairs.duplicates), state.n_iter)

    if problem.optimizer is None:  # L-BFGS's line search has already called jax.grad at y
        searched = _unless_stale(problem, state, optimizer.unpacked(state.opt_state, y))
        value, gradient = optax.value_and_grad_from_state(value_fn)(y, state=searched)
    else:
        value, gradient = jax.value_and_grad(value_fn)(y)
    updates, opt_state = optimizer.update(
        gradient, state.opt_state, y, value=value, value_fn=value_fn
    )
    y = pairs.unit * arrays.take(optax.apply_updates(y, updates), pairs.duplicates)
    is_final = ~_penalty_differs(problem, y, state.n_iter, problem.max_iter)
    return loop.next_state(problem, state, y, opt_state, opt_state.has_settled & is_final)


@compiled
def step(problem: Problem, state: State) -> State:
    """One `gradient_step`. A converged state is unchanged, so it suits `lax.scan`."""
    Problem.check(problem, state)
    return loop.unless_converged(gradient_step, problem, state)


@compiled
def init(problem: Problem, *, key: Array | None = None) -> State:
    """The state before the first step."""
    Problem.check(problem)
    y, pairs = problem.start, problem.pairs
    if y is None:
        shape = len(pairs.duplicates), problem.n_components
        y = (
            pairs.unit
            / 4
            * jax.random.normal(checks.as_key(key, 'init="random"'), shape, problem.x.dtype)
        )
    opt_state = _optimizer(problem).init(y / pairs.unit)
    return loop.first_state(
        problem, arrays.take(y, pairs.duplicates) * (pairs.total > 0), opt_state
    )


@checks.public
def fit(
    x: ArrayLike,
    n_components: int = 2,
    *,
    key: Array | None = None,
    metric: MetricLike = "euclidean",
    init: str | ArrayLike = "classical_scaling",
    weight: Callable[[Array], Array] | None = None,
    optimizer: optax.GradientTransformation | str | None = None,
    penalty: Callable[..., Array] | None = None,
    max_iter: int = 2000,
    tol: float | Array | None = None,
    max_bytes: float = checks.DEFAULT_MAX_BYTES,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> Sammon:
    """Minimise the stress Σ w(d) (d - r)² ÷ Σ w(d) d² over the pairs of rows (Sammon 1969).

    d is a pair's distance, r its distance in the map, and w(d) by default 1 / d. Pairs at distance
    0 are skipped, and duplicate rows get the same coordinates. The distances take O(n²D) time and
    2n² bytes in float32, and a step takes O(n²d) time. `jax.grad` works through a fit that has
    converged, for functions of the map that are invariant to translation and rotation.

    Args:
        x: (n, D) rows; with `metric="precomputed"`, (n, n) distances.
        n_components: d, less than n.
        key: Needed for `init="random"` only.
        metric: As in `neighbors.search`.
        init: `"classical_scaling"`, `"random"`, or (n, d) initial coordinates.
        weight: w, a JAX function of a distance in the units of `x`. It must not be negative.
        optimizer: An optax optimiser, or `"pseudo_newton"` for Sammon's own step; by default
            `optax.lbfgs()`. It sees the map in units of a typical distance, and the loss times
            n / 4, so one learning rate suits any data.
        penalty: A function of the (n, d) map that is added to the loss. If it needs a second
            argument, that is the number of the step.
        max_iter: The maximum number of steps.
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
    problem = partial(
        prepare,
        x,
        n_components,
        metric=metric,
        init=init,
        weight=weight,
        optimizer=optimizer,
        penalty=penalty,
        max_iter=max_iter,
        tol=tol,
        max_bytes=max_bytes,
    )
    return loop.fit(
        problem,
        _init,
        gradient_step,
        finish,
        key=key,
        max_time=max_time,
        callback=callback,
        progress=progress,
        derivative=_at_the_optimum,
    )


@loop.piece
def prepare(
    x: ArrayLike,
    n_components: int = 2,
    *,
    metric: MetricLike = "euclidean",
    init: str | ArrayLike = "classical_scaling",
    weight: Callable[[Array], Array] | None = None,
    optimizer: optax.GradientTransformation | str | None = None,
    penalty: Callable[..., Array] | None = None,
    max_iter: int = 2000,
    tol: float | Array | None = None,
    max_bytes: float = checks.DEFAULT_MAX_BYTES,
) -> Problem:
    """The data and the settings of a fit, as a pytree. The arguments are those of `fit`."""
    inputs = loop.inputs()
    x, measure = inputs.rows_and_metric(x, metric, min_rows=2)
    d = checks.count_under_rows(n_components, "n_components", x)
    init, start = inputs.initialization(init, ("classical_scaling", "random"), d)
    if isinstance(optimizer, str):
        checks.as_choice(optimizer, "optimizer", ["pseudo_newton"])
    else:
        optimizer = checks.as_optimizer(optimizer)
    tol = inputs.number(8 * np.finfo(x.dtype).eps if tol is None else tol, "tol")
    n_bytes = math.prod(ops.tiles_shape(len(x))) * x.dtype.itemsize
    remedy = "Fit a sample and transform the rest, use tsne.fit"
    checks.check_memory(n_bytes, max_bytes, f"Sammon mapping of {len(x):,} rows", remedy)

    pairs, status = pairs_of(x, measure, checks.as_function(weight, "weight"))
    inputs.noted(pairs, checks.refuse_failure(status))
    problem = Problem(
        pairs=pairs,
        x=x[:0] if measure.name == "precomputed" else x,
        metric=measure,
        start=classical_init(x, measure, d, pairs.unit) if init == "classical_scaling" else start,
        penalty=checks.as_function(penalty, "penalty"),
        n_components=d,
        optimizer=optimizer,
        max_iter=checks.as_max_iter(max_iter),
        tol=tol,
    )
    return inputs.prepared(problem)


@loop.piece
def finish(problem: Problem, state: State) -> Sammon:
    """The model at this state."""
    Problem.check(problem, state)
    return loop.conclude(problem, _model(problem, state))


_init = init  # inside `fit`, that name is an argument's


def _at_the_optimum(problem: Problem, state: State) -> Array:
    return at_optimum(objective, problem, state.params, state.converged)


def _penalty_differs(problem: Problem, y: Array, one: Count, other: Count) -> Array:
    """Whether the penalty has a schedule that tells these two steps apart."""
    at_one, at_other = (loop.penalty_at(problem.penalty, y, each) for each in (one, other))
    return jnp.less(at_one, at_other) | jnp.greater(at_one, at_other)


def _unless_stale(problem: Problem, state: State, searched: optax.OptState) -> optax.OptState:
    """The last line search's value, unless it was for another penalty or its step was not taken."""
    if problem.penalty is None:
        return searched
    is_stale = _penalty_differs(
        problem, state.params, jnp.maximum(state.n_iter - 1, 0), state.n_iter
    )
    value = optax.tree.get(searched, "value")
    return optax.tree.set(
        searched, value=jnp.where(is_stale | state.opt_state.has_settled, jnp.inf, value)
    )


def _optimizer(problem: Problem) -> loop.Optimizer:
    is_named = isinstance(problem.optimizer, str)
    chosen = _pseudo_newton(problem.pairs) if is_named else problem.optimizer or optax.lbfgs()
    return loop.Optimizer(chosen, problem.tol, scaled=True)


def _pseudo_newton(pairs: Pairs) -> optax.GradientTransformation:
    """Each coordinate's gradient over its second derivative, halved until the stress falls."""

    def newton_step(gradient: Array, y: Array) -> Array:
        second = ops.table_curvature(partial(pair_cost, pairs), pairs.tiles, y)
        second = arrays.safe_divide(jnp.zeros_like(y).at[pairs.duplicates].add(second), pairs.total)
        return -_MAGIC_FACTOR * arrays.safe_divide(gradient, jnp.abs(second) * (len(y) / 4))

    halving = optax.scale_by_backtracking_linesearch(
        max_backtracking_steps=30, slope_rtol=0, decrease_factor=0.5, increase_factor=2.0**30
    )
    return optax.chain(optax.stateless(newton_step), halving)


@compiled(Role.STAGE)
def _model(problem: Problem, state: State) -> Sammon:
    y, value = state.params, loss(problem, state.params)
    # All rows in one place have a stress of 1, so a rise of 10 is no passing overshoot.
    first, last = (loop.penalty_at(problem.penalty, y, each) for each in (0, problem.max_iter))
    has_risen = value - (last - first) > state.opt_state.first_value / (len(y) / 4) + 10
    return Sammon(
        embedding=y,
        loss=value,
        n_iter=state.n_iter,
        converged=state.converged,
        status=loop.final_status(
            state, {checks.DIVERGED: checks.any_non_finite(y, value) | has_risen}
        ),
        _rows=problem.x,
        _metric=problem.metric,
        _unit=problem.pairs.unit,
        _weight=problem.pairs.weight,
    )
