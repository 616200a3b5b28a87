"""The columns' scales, and the first mixture: one M-step on hard clusters."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import Count, Role, arrays, checks, compiled, ops
from jaxdr.clustering.gaussian_mixture._em import are_thin, in_units, pivots_of, refitted
from jaxdr.clustering.gaussian_mixture._records import Columns, Components, Problem

_MOST_STEPS = 30
_MARGIN = 0.05
"""In nats a row. A start that is no likelier than this loses to one that ignores the units."""
_N_SAMPLED = 256


@compiled(Role.STAGE)
def describe_columns(x: Array, n: Count, weights: Array, covariance: str) -> tuple[Columns, Array]:
    """The columns, and the rows' shares. Spheres need one spread for all columns."""
    origin = arrays.column_mean(x, weights)
    deviations = arrays.column_deviation(x, origin, weights)
    widths = _group_widths(x, n, weights)
    widths = jnp.where(widths > 0, widths, deviations)
    if covariance == "spherical":
        deviations, widths = (
            jnp.full_like(origin, arrays.lengths(each) / len(origin) ** 0.5)
            for each in (deviations, widths)
        )
    is_constant, shares = deviations == 0, weights / weights.sum()
    deviations = jnp.where(is_constant, 1, deviations)
    widths = jnp.where(is_constant, 1, widths)
    return Columns(origin, deviations, widths, arrays.power_of_two(deviations), is_constant), shares


def first_mixture(problem: Problem, key: Array) -> Components:
    """About the given means, or else the likeliest of k-means on three scalings of the columns.

    Standardised columns suit mixed units, but a gap between groups inflates a column's deviation,
    and so hides itself. So also try the columns as they are, and stretched where they have gaps.
    """
    deviations = problem.columns.deviations
    if problem.start is not None:
        return _about(problem, (problem.start - problem.columns.origin) / deviations, deviations)

    def start(scales: Array) -> Components:
        rows = jnp.where(
            problem.shares[:, None] > 0, (problem.x - problem.columns.origin) / scales, 0
        )
        return _about(problem, _k_means(problem, rows, key), scales)

    if problem.covariance == "spherical":
        return start(deviations)
    gaps = jnp.square(deviations / problem.columns.widths)
    by_gaps = deviations * gaps.max() / gaps
    as_they_are = jnp.full_like(deviations, (deviations * ~problem.columns.is_constant).max())
    as_they_are = jnp.where(problem.columns.is_constant, 1, as_they_are)
    starts = lax.map(start, jnp.stack([deviations, by_gaps, as_they_are]))
    costs = jax.vmap(lambda mixture: _cost(problem, mixture))(starts)
    best = jnp.nan_to_num(costs + _MARGIN * jnp.arange(3), nan=jnp.inf).argmin()
    return jax.tree.map(lambda part: part[best], starts)


def _group_widths(x: Array, n: Count, weights: Array) -> Array:
    """Each column's range without its gaps: the median step between sorted values, times the steps.

    For one Gaussian that is about two deviations. It is 0 if a sample of the column is constant.
    """
    rows = (jnp.arange(_N_SAMPLED, dtype=jnp.float32) / _N_SAMPLED * n).astype(jnp.int32)
    rows = jnp.where(arrays.take(weights, rows) > 0, rows, weights.argmax())
    steps = jnp.diff(jnp.sort(arrays.take(x, rows), axis=0), axis=0)
    n_steps = (steps > 0).sum(axis=0)
    middle = len(steps) - 1 - n_steps // 2
    return jnp.take_along_axis(jnp.sort(steps, axis=0), middle[None], axis=0)[0] * n_steps


def _cost(problem: Problem, mixture: Components) -> Array:
    """Minus the mean log density of the hard clusters. A collapse must not make a start likely."""
    weights, pivots = mixture.weights, pivots_of(in_units(mixture, problem.columns.units))
    logs = jnp.log(pivots).sum(axis=1) - jnp.log(jnp.where(weights > 0, weights, 1))
    return (weights * jnp.where(are_thin(problem, mixture), logs + 1e3, logs)).sum()


def _about(problem: Problem, centers: Array, scales: Array) -> Components:
    """The mixture of the rows nearest to each centre, among columns divided by their `scales`."""
    origin = problem.columns.origin
    slots = jnp.arange(len(centers))

    def expect(columns: Array) -> tuple[Array, Array]:
        labels = arrays.materialize(
            ops.nearest_centers(
                checks.EUCLIDEAN,
                arrays.materialize((columns.T - origin) / scales),
                centers,
                problem.k,
            )
        )
        return (slots[:, None] == labels).astype(centers.dtype), jnp.zeros_like(columns[0])

    factors = (
        jnp.diag(problem.columns.units)
        if problem.covariance in ("full", "tied")
        else problem.columns.units
    )
    bare = Components(
        arrays.valid_mask(centers, problem.k, centers.dtype),
        origin + centers * scales,
        jnp.broadcast_to(factors, (len(centers), *factors.shape)),
    )
    return refitted(problem, bare, expect)[0]


def _k_means(problem: Problem, rows: Array, key: Array) -> Array:
    """A rough one, which unlike `kmeans.fit` takes a traced k."""
    weights, k, n_slots = problem.shares, problem.k, problem.n_components

    def advance(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        centers = ops.at_their_means(state[0], rows, weights, k)
        return centers, jnp.square(centers - state[0]).sum(), state[2] + 1

    seeds = ops.plus_plus(
        lambda some: ops.squared_distance_table(arrays.take(rows, some), rows),
        weights,
        problem.n,
        k,
        n_slots,
        key,
    )
    start = arrays.take(rows, seeds), jnp.ones((), rows.dtype), jnp.int32(0)
    return lax.while_loop(
        lambda state: (state[1] > 1e-3) & (state[2] < _MOST_STEPS), advance, start
    )[0]
