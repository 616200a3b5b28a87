"""A Gaussian mixture's loss, its step, and `fit`."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import can_pad, padded, resized
from jaxdr._core.arguments.given import Given, rows_check
from jaxdr._core.arguments.inputs import with_shape
from jaxdr._core.arguments.settings import as_choice, as_key
from jaxdr._core.execution.memory import check_room
from jaxdr._core.execution.programs import compiled
from jaxdr._core.execution.sums import column_deviation, column_mean
from jaxdr._core.method import loop
from jaxdr._core.method.fixed_point import at_fixed_point
from jaxdr._core.method.iterative import iterative_method
from jaxdr._core.method.states import State
from jaxdr._core.values.bundles import Bundle
from jaxdr._core.values.numerics import lengths, matmul, power_of_two
from jaxdr._core.values.status import OVERFLOW, UNDERFLOW, Trouble, any_non_finite, status_of
from jaxdr.clustering.gaussian_mixture._em import (
    are_thin,
    em_step,
    over_rows,
    pivots_of,
    shares_of,
)
from jaxdr.clustering.gaussian_mixture._records import Components, GaussianMixture, Run
from jaxdr.clustering.gaussian_mixture._start import first_mixture, group_widths
from jaxdr.clustering.gaussian_mixture._use import labels_of, slots_for

_COLLAPSED = Trouble(
    "collapsed",
    "A component is empty, or so thin that the ridge sets its width, which inflates its density. "
    "It sits on a few rows, on one value of a column, or on columns that repeat each other. Lower "
    "n_components, drop such columns, or choose another covariance or reg.",
)


def _loss(problem: Bundle, mixture: Components) -> Array:
    """-Σ w ln p(x) / Σ w."""
    return _loss_and_labels(problem, mixture)[0]


def _loss_and_labels(problem: Bundle, mixture: Components) -> tuple[Array, Array]:
    logs, labels = over_rows(
        mixture, problem.units, problem.x, lambda scores: (shares_of(scores)[1], labels_of(scores))
    )
    mean = (problem.shares * jnp.where(problem.shares > 0, logs, 0)).sum()
    return jnp.log(problem.units).sum() - mean, labels


def _advanced(problem: Bundle, run: Run) -> Run:
    mixture, loss = em_step(problem, run.components)
    return Run(mixture, loss, ~(run.loss - loss > problem.tol))


def _step(problem: Bundle, state: State) -> State:
    """One step of EM in every restart. The parameters are those of the best."""
    runs = lax.map(lambda run: loop.unless_converged(_advanced, problem, run), state._memory)
    return replace(state, params=_best(runs), converged=runs.converged.all(), _memory=runs)


def _best(runs: Run) -> Components:
    best = jnp.nan_to_num(runs.loss, nan=jnp.inf).argmin()
    return jax.tree.map(lambda part: part[best], runs.components)


def _init(problem: Bundle, key: Array | None) -> State:
    key = as_key(key, 'init="k-means"') if isinstance(problem.init, str) else jax.random.key(0)

    def start(key: Array) -> Run:
        mixture = first_mixture(lax.stop_gradient(problem), key)
        return Run(mixture, jnp.array(jnp.inf, problem.x.dtype), jnp.array(False))

    runs = lax.map(start, jax.random.split(key, problem.n_init))
    return State(_best(runs), _memory=runs)


def _prepare(given: Bundle) -> dict[str, Any]:
    (n_rows, d), k = given.x.shape, given.n_components
    covariance = {"diag": "diagonal"}.get(given.covariance, given.covariance)
    n_numbers = (4 + given.n_init) * k * d * (d if covariance in ("full", "tied") else 1)
    check_room(
        n_numbers * given.x.dtype.itemsize,
        "This mixture",
        'Lower n_components, or pass covariance="diagonal"',
    )
    may_pad = given.may_pad and can_pad(given)
    (x, n), n_slots = padded(given.x, where=may_pad), slots_for(k) if may_pad else k
    by_component = ["weights", "means", "_factors", *["covariances"] * (covariance != "tied")]
    return _surveyed(x, n, resized(given.sample_weight, len(x), fill=0), covariance) | {
        "x": x,
        "n": n,
        "k": np.asarray(k, np.int32),
        "n_components": n_slots,
        "covariance": covariance,
        "init": given.init if isinstance(given.init, str) else resized(given.init, n_slots),
        "sample_weight": None,
        "sizes": {"labels": n_rows} | dict.fromkeys(by_component, k),
    }


@compiled
def _surveyed(x: Array, n: Any, weights: Array, covariance: str) -> dict[str, Array]:
    """The columns' middles and spreads. Spheres need one spread for all."""
    origin = column_mean(x, weights)
    deviations = column_deviation(x, origin, weights)
    widths = group_widths(x, n, weights)
    widths = jnp.where(widths > 0, widths, deviations)
    if covariance == "spherical":
        deviations, widths = (
            jnp.full_like(origin, lengths(each) / len(origin) ** 0.5)
            for each in (deviations, widths)
        )
    is_constant, shares = deviations == 0, weights / weights.sum()
    deviations = jnp.where(is_constant, 1, deviations)
    return {
        "origin": origin,
        "deviations": deviations,
        "widths": jnp.where(is_constant, 1, widths),
        "units": power_of_two(deviations),
        "is_constant": is_constant,
        "shares": shares,
    }


def _at_the_optimum(problem: Bundle, state: State) -> Components:
    units = problem.units
    sizes = Components(
        jnp.ones((), units.dtype),
        units,
        units[:, None] if state.params.factors.ndim == 3 else units,
    )
    return at_fixed_point(
        lambda *both: em_step(*both)[0], problem, state.params, sizes, state.converged
    )


def _result(problem: Bundle, state: State) -> GaussianMixture:
    mixture, units = state.params, problem.units
    is_dense, is_thin = mixture.factors.ndim == 3, are_thin(problem, mixture)
    covariances = matmul(mixture.factors, mixture.factors.mT) if is_dense else mixture.factors**2
    is_empty = mixture.weights <= jnp.finfo(units.dtype).eps ** 2
    flags = {
        OVERFLOW: any_non_finite(covariances),
        UNDERFLOW: (pivots_of(covariances) == 0).any(where=mixture.weights[:, None] > 0),
        _COLLAPSED: ((is_thin | is_empty) & (mixture.weights > 0)).any(),
    }
    if problem.covariance in ("tied", "spherical"):
        covariances = covariances[0] if is_dense else covariances[:, 0]
    value, labels = _loss_and_labels(problem, mixture)
    results = labels, mixture.weights, mixture.means, covariances, value
    ending = state.n_iter, state.converged, status_of(flags)
    return GaussianMixture(*results, *ending, mixture.factors, units, problem.covariance)


def _start(init: Any, name: str, given: Given) -> Any:
    if isinstance(init, str):
        return as_choice(init, name, ["k-means"])
    return with_shape(
        takes.more_rows(init, name, given), name, (given["n_components"], given.rows.shape[1])
    )


_Restarts = Annotated[
    int,
    takes.count(
        1,
        lambda given: 2**20 if isinstance(given["init"], str) else 1,
        "a given init has no restarts",
    ),
]


def fit(
    x: takes.SeveralRows,
    n_components: takes.UpToRows,
    *,
    key: Array | None = None,
    covariance: Literal["full", "diagonal", "diag", "tied", "spherical"] = "full",
    init: Annotated[Any, rows_check('"k-means", or means', _start)] = "k-means",
    n_init: _Restarts = 1,
    reg: takes.NotNegative = 1e-9,
    max_iter: takes.Steps = 500,
    tol: takes.NotNegative = 1e-4,
    sample_weight: takes.Weights = None,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> GaussianMixture:
    """Fit p(x) = Σ π_c N(x; μ_c, Σ_c) by expectation-maximisation (Dempster, Laird and Rubin 1977).

    A step takes O(nkD²) time for full or tied covariances, and O(nkD) for the others. Memory is
    O(nD + kD²). `jax.grad` passes through the fit at its fixed point, so lower `tol` for it.

    Args:
        x: (n, D) rows.
        n_components: k, at most n.
        key: Needed unless `init` gives the means.
        covariance: `"full"`; `"diagonal"` (or `"diag"`); `"tied"`, one full one for all; or
            `"spherical"`.
        init: `"k-means"`, the likeliest of three scalings of the columns, or (k, D) means. The
            first mixture is that of the rows nearest to each.
        n_init: Restarts, of which the best is kept.
        reg: Added to each variance, as a share of its column's own without the gaps between
            groups.
        max_iter: The most steps.
        tol: Stop once a step raises the mean log density by no more than this.
        sample_weight: (n,) weights, none negative.
        max_time: Stop after this many seconds of steps.
        callback: Sees the state after each step, and stops the run by returning true.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import gaussian_mixture
        >>> model = gaussian_mixture.fit([[0], [2], [20], [26]], 2, init=[[0], [20]])
        >>> print(model.means.ravel().round(1), model.covariances.ravel().round(1))
        [ 1. 23.] [1. 9.]
    """
    return _MIXTURE.fit(**locals())


_MIXTURE = iterative_method(
    _prepare,
    _init,
    _step,
    _loss,
    finish=_result,
    derivative=_at_the_optimum,
    settings=fit,
    name="the mixture",
)
prepare, init, step = _MIXTURE.prepare, _MIXTURE.init, _MIXTURE.step
loss, finish = _MIXTURE.loss, _MIXTURE.finish
