"""The E-step and the M-step. A block of rows lies by columns, and meets one component at a time."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import PyTree, arrays, ops
from jaxdr.clustering.gaussian_mixture._records import Components, Problem

_ROUNDING = 64
"""In epsilons of a variance: a ridge that keeps Cholesky's rounding from making it negative."""


def block_size(x: Array) -> int:
    return arrays.block_rows(2 * max(x.shape[1], 32))


def in_units(mixture: Components, units: Array) -> Array:
    """The factors, for columns that are divided by their `units`."""
    return mixture.factors / (units[:, None] if mixture.factors.ndim == 3 else units)


def pivots_of(factors: Array) -> Array:
    """(k, D): each column's deviation, given those before it."""
    return jnp.diagonal(factors, axis1=1, axis2=2) if factors.ndim == 3 else factors


def scorer(mixture: Components, units: Array) -> Callable[[Array], Array]:
    """From columns (D, m) to ln(weight · density) (k, m), for a density per those `units`."""
    factors, d = in_units(mixture, units), mixture.means.shape[1]
    logs = jnp.log(jnp.where(mixture.weights > 0, mixture.weights, 1))
    levels = logs - jnp.log(pivots_of(factors)).sum(axis=1) - d / 2 * math.log(2 * math.pi)
    whiteners = ops.lower_inverses(factors) / units if factors.ndim == 3 else 1 / mixture.factors

    def score(columns: Array) -> Array:
        def of_one(mean: Array, whitener: Array, level: Array) -> Array:
            gaps = columns - mean[:, None]
            white = (
                arrays.matmul(whitener, gaps) if whitener.ndim == 2 else whitener[:, None] * gaps
            )
            return level - jnp.minimum(arrays.down(white * white), jnp.finfo(level.dtype).max) / 2

        return _for_each(of_one, mixture, (mixture.means, whiteners, levels), -jnp.inf)

    return score


def shares_of(scores: Array) -> tuple[Array, Array]:
    """The softmax over the components (k, m), and ln Σ exp (m,)."""
    top = lax.stop_gradient(
        arrays.materialize(
            functools.reduce(jnp.maximum, scores) if len(scores) <= 32 else scores.max(axis=0)
        )
    )
    odds = arrays.materialize(jnp.exp(scores - top))
    totals = arrays.materialize(arrays.down(odds))
    return odds / totals, top + jnp.log(totals)


def over_rows(
    mixture: Components, units: Array, x: Array, result: Callable[[Array], PyTree]
) -> PyTree:
    """`result(scores)` of each block of rows, joined."""
    score = scorer(mixture, units)
    return arrays.map_blocks(
        lambda rows: result(score(arrays.materialize(rows.T))), x, block_size(x)
    )


def em_step(problem: Problem, mixture: Components) -> tuple[Components, Array]:
    """The next mixture, and the loss of this one per the problem's units."""
    score = scorer(mixture, problem.columns.units)
    return refitted(problem, mixture, lambda columns: shares_of(score(columns)))


def refitted(
    problem: Problem, old: Components, expect: Callable[[Array], tuple[Array, Array]]
) -> tuple[Components, Array]:
    """The best mixture for the shares that `expect(columns)` gives, and minus its mean log."""
    units, is_dense = problem.columns.units, old.factors.ndim == 3
    # Where the old component is round, float32 sums keep even its thinnest direction.
    frames = in_units(old, units) if is_dense else jnp.ones_like(old.factors)
    frames = jnp.broadcast_to(frames[0], frames.shape) if problem.covariance == "tied" else frames
    whiteners = ops.lower_inverses(frames) if is_dense else frames

    def sums_of(block: tuple[Array, Array], is_new: Array) -> tuple[tuple[Array, ...], Array]:
        weights = block[1] * is_new
        rows = jnp.where(weights[:, None] > 0, block[0], problem.columns.origin)
        columns = arrays.materialize(rows.T)
        shares, logs = expect(columns)

        def moments(mean: Array, whitener: Array, shares: Array) -> tuple[Array, ...]:
            """About the old mean, so that nothing large is squared."""
            if is_dense:
                return _dense_moments(rows, mean, (whitener / units).T, shares)
            gaps = (columns - mean[:, None]) * (1 / units)[:, None]
            return shares.sum(), arrays.matmul(gaps, shares), arrays.matmul(gaps * gaps, shares)

        sums = _for_each(
            moments, old, (old.means, whiteners, arrays.materialize(shares * weights)), 0
        )
        return sums, arrays.matmul(weights, logs)

    rows = problem.x, problem.shares
    (sizes, firsts, seconds), total = arrays.sum_blocks(sums_of, rows, block_size(problem.x))
    sizes = sizes + jnp.finfo(sizes.dtype).eps ** 3  # an emptied component stays, and is flagged
    moves = firsts / sizes[:, None]
    squares = moves[:, None] * moves[..., None] if is_dense else moves * moves
    spreads = (seconds.T / sizes).T - squares
    weights = jnp.where(old.weights > 0, sizes, 0)
    if problem.covariance == "tied":
        spreads = jnp.broadcast_to(
            jnp.tensordot(weights, spreads, 1, precision="highest"), spreads.shape
        )
    if problem.covariance == "spherical":
        spreads = jnp.broadcast_to(spreads.mean(axis=1, keepdims=True), spreads.shape)
    if is_dense:
        spreads += arrays.matmul(whiteners * ridge_of(problem), whiteners.mT)
        rounding = jax.vmap(jnp.diag)(rounding_of(pivots_of(spreads) + moves * moves))
        factors = units[:, None] * arrays.matmul(frames, jnp.linalg.cholesky(spreads + rounding))
        moves = arrays.matmul(frames, moves[..., None])[..., 0]
    else:
        ridges = ridge_of(problem) + rounding_of(spreads + moves * moves)
        factors = units * jnp.sqrt(jnp.maximum(spreads, 0) + ridges)
    return Components(weights / weights.sum(), old.means + moves * units, factors), -total


def _dense_moments(rows: Array, mean: Array, to_frame: Array, shares: Array) -> tuple[Array, ...]:
    """In many columns, most rows have no share in a component that rounding would keep."""

    def of(rows: Array, shares: Array) -> tuple[Array, Array, Array]:
        gaps = arrays.matmul(rows - mean, to_frame)
        weighted = arrays.materialize((gaps * shares[:, None]).T)
        return shares.sum(), arrays.matmul(shares, gaps), arrays.matmul(weighted, gaps)

    if min(rows.shape[1] / ops.FEW_COLUMNS, len(rows) / 1024) <= 1:
        return of(rows, shares)
    chosen, count = arrays.positions_of(shares > shares.max() * jnp.finfo(shares.dtype).eps / 64)
    sizes = [len(rows) // 6, len(rows) // 3]

    def of_first(size: int) -> tuple[Array, ...]:
        return of(
            arrays.materialize(arrays.take(rows, chosen[:size], "clip")),
            arrays.take(shares, chosen[:size], "fill", 0),
        )

    branches: list[Callable] = [
        *(functools.partial(of_first, size) for size in sizes),
        lambda: of(rows, shares),
    ]
    return lax.switch(sum((count > size).astype(jnp.int32) for size in sizes), branches)


def ridge_of(problem: Problem) -> Array:
    """What `reg` and `reg_covar` add to the (D,) variances, in the problem's units."""
    spreads = jnp.minimum(problem.columns.deviations, problem.columns.widths)
    units = problem.columns.units
    absolute = jnp.square(arrays.safe_sqrt(problem.reg_covar) / units)
    return jnp.maximum(problem.reg * (spreads / units) ** 2 + absolute, 1e-30)


def are_thin(problem: Problem, mixture: Components) -> Array:
    """(k,): whether the ridge sets a component's width in some direction."""
    scaled = in_units(mixture, problem.columns.units)
    variances = (scaled**2).sum(axis=2) if scaled.ndim == 3 else scaled**2
    ridges = ridge_of(problem) + rounding_of(rounding_of(variances))
    # A column that repeats another is left with both of their ridges, and rounding.
    return ((pivots_of(scaled) ** 2 <= 4 * ridges) & ~problem.columns.is_constant).any(axis=1)


def rounding_of(variances: Array) -> Array:
    return _ROUNDING * jnp.finfo(variances.dtype).eps * jnp.abs(variances)


def _for_each(
    function: Callable[..., PyTree], mixture: Components, parts: PyTree, absent: float
) -> PyTree:
    """`vmap(function)(*parts)`, but one by one, and `absent` for the padding."""
    function = jax.jit(function)
    shapes = jax.eval_shape(function, *(part[0] for part in parts))
    nothing = jax.tree.map(lambda each: jnp.full(each.shape, absent, each.dtype), shapes)

    def visit(each: PyTree) -> PyTree:
        return lax.cond(each[0] == 0, lambda *_: nothing, function, *each[1])

    return lax.map(visit, (mixture.weights, parts))
