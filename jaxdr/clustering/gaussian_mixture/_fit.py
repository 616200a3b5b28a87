"""A Gaussian mixture: expectation-maximisation, from one or several initialisations."""

from functools import partial
from typing import Literal, TypeAlias, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import ArrayLike, Flag, Role, Work, arrays, checks, compiled, loop
from jaxdr.clustering.gaussian_mixture._em import are_thin, em_step, over_rows, pivots_of, shares_of
from jaxdr.clustering.gaussian_mixture._initialization import describe_columns, first_mixture
from jaxdr.clustering.gaussian_mixture._records import Components, GaussianMixture, Problem, Run
from jaxdr.clustering.gaussian_mixture._use import labels_of

State: TypeAlias = loop.State[Components, Run]
"""Its `params` are those of the best restart, and it carries all the restarts."""

_COVARIANCES = "full", "diagonal", "diag", "tied", "spherical"
_STEPS_FOR_DERIVATIVE = 10_000
"""Where components overlap, the loss levels off hundreds of steps before the parameters do."""
_COLLAPSED = Flag(
    "collapsed",
    "A component is empty, or so thin that the ridge sets its width, which inflates its density. "
    "It sits on a few rows, on one value of a column, or on columns that repeat each other. Lower "
    "n_components, drop such columns, or choose another covariance or reg.",
)


@compiled
def loss(problem: Problem, params: Components) -> Array:
    """-Σ w ln p(x) / Σ w."""
    Problem.check(problem)
    return _loss_and_labels(problem, params)[0]


def step_restarts(problem: Problem, state: State) -> State:
    """One `em_step` in every restart that has not settled."""
    runs = lax.map(lambda run: loop.unless_converged(_step_of_run, problem, run), state.opt_state)
    return loop.next_state(problem, state, _best(runs), runs, runs.converged.all())


@compiled
def step(problem: Problem, state: State) -> State:
    """One step of EM. A converged state is unchanged, so it suits `lax.scan`."""
    Problem.check(problem, state)
    return loop.unless_converged(step_restarts, problem, state)


@compiled(Role.STAGE)
def init(problem: Problem, *, key: Array | None = None) -> State:
    """The state before the first step."""
    Problem.check(problem)
    key = checks.as_key(key, 'init="k-means"') if problem.start is None else jax.random.key(0)

    def start(key: Array) -> Run:
        mixture = first_mixture(lax.stop_gradient(problem), key)
        return Run(mixture, jnp.array(jnp.inf, problem.x.dtype), jnp.array(False))

    runs = lax.map(start, jax.random.split(key, problem.n_init))
    return loop.first_state(problem, _best(runs), runs)


@checks.public
def fit(
    x: ArrayLike,
    n_components: int,
    *,
    key: Array | None = None,
    covariance: Literal["full", "diagonal", "diag", "tied", "spherical"] = "full",
    init: str | ArrayLike = "k-means",
    n_init: int = 1,
    reg: float | Array = 1e-9,
    reg_covar: float | Array = 0.0,
    max_iter: int = 500,
    tol: float | Array = 1e-4,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> GaussianMixture:
    """Fit p(x) = Σ π_c N(x; μ_c, Σ_c) by expectation-maximisation (Dempster, Laird and Rubin 1977).

    A step takes O(nkD²) time for full or tied covariances, and O(nkD) for the others. Memory is
    O(nD + kD²). `jax.grad` gives the derivative of the optimum that the steps approach.

    Args:
        x: (n, D) rows.
        n_components: k, at most n.
        key: Needed unless `init` gives the means.
        covariance: `"full"`; `"diagonal"` (or `"diag"`); `"tied"`, one full covariance shared by
            all components; or `"spherical"`.
        init: `"k-means"`, which runs on three scalings of the columns and keeps the result with the
            highest likelihood; or (k, D) means. The initial components are fitted to the rows
            nearest to each mean.
        n_init: The number of restarts, of which the best is kept.
        reg: Added to each variance, as a fraction of its column's variance without the gaps between
            groups.
        reg_covar: Added to each variance too, in the columns' own squared units.
        max_iter: The maximum number of steps.
        tol: Stop once a step raises the mean log density by no more than this.
        sample_weight: (n,) non-negative weights.
        where: (n,) booleans, which may be traced. The other rows are ignored, and get the label -1.
        max_time: Stop after this many seconds of steps.
        callback: Sees the state after each step, and stops the run by returning true.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import gaussian_mixture
        >>> model = gaussian_mixture.fit([[0], [2], [20], [26]], 2, init=[[0], [20]])
        >>> print(model.means.ravel().round(1), model.covariances.ravel().round(1))
        [ 1. 23.] [1. 9.]
    """
    problem = partial(
        prepare,
        x,
        n_components,
        covariance=covariance,
        init=init,
        n_init=n_init,
        reg=reg,
        reg_covar=reg_covar,
        max_iter=max_iter,
        tol=tol,
        sample_weight=sample_weight,
        where=where,
    )
    return loop.fit(
        problem,
        _init,
        step_restarts,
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
    n_components: int,
    *,
    covariance: Literal["full", "diagonal", "diag", "tied", "spherical"] = "full",
    init: str | ArrayLike = "k-means",
    n_init: int = 1,
    reg: float | Array = 1e-9,
    reg_covar: float | Array = 0.0,
    max_iter: int = 500,
    tol: float | Array = 1e-4,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Problem:
    """The data and the settings of a fit, as a pytree. The arguments are those of `fit`."""
    inputs = loop.inputs(Work.COMPONENTS, where=where)
    x = inputs.rows(x, min_rows=2)
    k, d, start = inputs.count_up_to_rows(n_components, "n_components", x), x.shape[1], None
    form = (
        "diagonal"
        if checks.as_choice(covariance, "covariance", _COVARIANCES) == "diag"
        else covariance
    )
    if isinstance(init, str):
        checks.as_choice(init, "init", ["k-means"])
    else:
        start = checks.with_shape(inputs.more_rows(init, "init", x), "init", (k, d))
    n_init = checks.as_count(
        n_init, "n_init", 1, 2**20 if start is None else 1, "a given init has no restarts"
    )
    weights = inputs.weights(sample_weight)
    n_numbers = (4 + n_init) * k * d * (d if form in ("full", "tied") else 1)
    remedy = 'Lower n_components, or pass covariance="diagonal"'
    checks.check_room(n_numbers * x.dtype.itemsize, "This mixture", remedy)

    x, n = inputs.laid_out(x)
    columns, shares = describe_columns(x, n, inputs.per_row(weights, fill=0), form)
    capacity, _ = inputs.capacity(k)
    problem = Problem(
        x=x,
        shares=shares,
        columns=columns,
        reg=inputs.number(reg, "reg"),
        reg_covar=inputs.number(reg_covar, "reg_covar"),
        start=inputs.per_component(start),
        k=np.asarray(k, np.int32),
        n_components=capacity,
        covariance=form,
        n_init=n_init,
        max_iter=checks.as_max_iter(max_iter),
        tol=inputs.number(tol, "tol"),
    )
    return inputs.prepared(problem)


@loop.piece
def finish(problem: Problem, state: State) -> GaussianMixture:
    """The model at this state."""
    Problem.check(problem, state)
    fields = ["weights", "means", "_factors"] + ["covariances"] * (problem.covariance != "tied")
    return loop.conclude(problem, _model(problem, state), **dict.fromkeys(fields, problem.k))


_init = init  # inside `fit`, that name is an argument's


def _loss_and_labels(problem: Problem, mixture: Components) -> tuple[Array, Array]:
    logs, labels = over_rows(
        mixture,
        problem.columns.units,
        problem.x,
        lambda scores: (shares_of(scores)[1], labels_of(scores)),
    )
    mean = (problem.shares * jnp.where(problem.shares > 0, logs, 0)).sum()
    return jnp.log(problem.columns.units).sum() - mean, labels


def _step_of_run(problem: Problem, run: Run) -> Run:
    mixture, loss = em_step(problem, run.components)
    # With a large ridge the loss may rise on the way, by more than its rounding.
    fall, rounding = run.loss - loss, 64 * jnp.finfo(loss.dtype).eps * (1 + jnp.abs(loss))
    is_moving = jnp.maximum(fall, -fall - rounding) > cast(Array, problem.tol)
    return Run(mixture, loss, ~is_moving)


def _best(runs: Run) -> Components:
    best = jnp.nan_to_num(runs.loss, nan=jnp.inf).argmin()
    return jax.tree.map(lambda part: part[best], runs.components)


@compiled
def _at_the_optimum(problem: Problem, state: State) -> Components:
    units = problem.columns.units
    sizes = Components(
        jnp.ones((), units.dtype),
        units,
        units[:, None] if state.params.factors.ndim == 3 else units,
    )
    return loop.at_fixed_point(
        lambda *both: em_step(*both)[0],
        _STEPS_FOR_DERIVATIVE,
        problem,
        state.params,
        sizes,
        state.converged,
    )


@compiled(Role.STAGE)
def _model(problem: Problem, state: State) -> GaussianMixture:
    mixture, units = state.params, problem.columns.units
    is_dense, is_thin = mixture.factors.ndim == 3, are_thin(problem, mixture)
    covariances = (
        arrays.matmul(mixture.factors, mixture.factors.mT) if is_dense else mixture.factors**2
    )
    is_empty = mixture.weights <= jnp.finfo(units.dtype).eps ** 2
    flags = {
        checks.OVERFLOW: checks.any_non_finite(covariances),
        checks.UNDERFLOW: (pivots_of(covariances) == 0).any(where=mixture.weights[:, None] > 0),
        _COLLAPSED: ((is_thin | is_empty) & (mixture.weights > 0)).any(),
    }
    if problem.covariance in ("tied", "spherical"):
        covariances = covariances[0] if is_dense else covariances[:, 0]
    value, labels = _loss_and_labels(problem, mixture)
    results = labels, mixture.weights, mixture.means, covariances, value
    ending = state.n_iter, state.converged, loop.final_status(state, flags)
    return GaussianMixture(*results, *ending, mixture.factors, units, problem.covariance)
