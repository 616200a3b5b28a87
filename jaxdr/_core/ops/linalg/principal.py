"""Principal axes, by the solver that suits the data's shape."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from jaxdr._core import sparse
from jaxdr._core.arrays.blocks import block_rows, map_blocks, sum_blocks
from jaxdr._core.arrays.loops import most_in_batch
from jaxdr._core.arrays.sums import column_deviation, column_mean
from jaxdr._core.checks.padding import resized
from jaxdr._core.ops.linalg.deflation import are_blurred, by_deflation
from jaxdr._core.ops.linalg.eigen import (
    LEAST_RESOLVED,
    dense_eigenpairs,
    is_worth_iterating,
    operator_eigenpairs,
    top_eigenpairs,
)
from jaxdr._core.ops.linalg.eigenpairs import Eigenpairs, leading_signs
from jaxdr._core.ops.linalg.graded import rounding_along, singular_pairs, square_root
from jaxdr._core.ops.linalg.moments import Moments, careful_moments, moments_of
from jaxdr._core.sparse._rows import Rows
from jaxdr._core.values.numerics import (
    Boolean,
    Count,
    Valid,
    float_for,
    matmul,
    power_of_two,
    safe_divide,
    safe_sqrt,
    take,
    unit_rows,
    valid_mask,
)

MOST_DENSE = 2048
"""The side of the largest covariance or Gram matrix that is quicker than a matrix-free solver."""


class PrincipalAxes(NamedTuple):
    mean: Array
    scale: Array
    components: Array
    """(k, D), with zero rows beyond the rank."""
    deviations: Array
    shares: Array
    """Of the total variance."""
    converged: Array
    is_blurred: Boolean = False
    """Whether the first axes have drowned the last ones in rounding."""

    def first(self, k: int) -> "PrincipalAxes":
        """The leading k of concrete axes."""
        components, deviations, shares = (resized(each, k) for each in self[2:5])
        return self._replace(components=components, deviations=deviations, shares=shares)


class _Centered(NamedTuple):
    """Z = (x - mean) * weights, for sparse rows."""

    x: Rows
    transposed: Rows
    mean: Array
    weights: Array
    is_row: Array

    def forth(self, block: Array) -> Array:
        """Z @ block."""
        block = block * self.weights[:, None]
        return (self.x @ block - matmul(self.mean, block)) * self.is_row[:, None]

    def back(self, block: Array) -> Array:
        """Z' @ block."""
        product = self.transposed @ block - jnp.outer(self.mean, matmul(self.is_row, block))
        return product * self.weights[:, None]


def principal_axes(
    x: Array,
    k: int,
    standardize: bool = False,
    n: Valid = None,
    is_careful: bool = False,
    n_wanted: Count | None = None,
    center: bool = True,
) -> PrincipalAxes:
    """The top `k` axes of the first n dense rows. Faint ones may blur, unless it `is_careful`.

    Of a small covariance, the axes after the first `n_wanted` are 0.
    """
    width, is_row = x.shape[1], valid_mask(x, n, float_for(x.dtype))
    if width <= min(len(x), max(MOST_DENSE, 20 * k)):
        quick = _quick_axes(moments_of(x, n, center), k, standardize, n_wanted)
        if not is_careful:
            return quick
        return lax.cond(
            most_in_batch(quick.is_blurred),
            lambda: _graded_axes(careful_moments(x, n, k, standardize, center), k, standardize),
            lambda: quick,
        )
    mean, n = column_mean(x, is_row) * center, is_row.sum()
    spread = column_deviation(x, mean, is_row) * (n / (n - 1)) ** 0.5
    weights = _column_weights(spread, standardize)[0]
    covariance = Partial(_dense_covariance, (x, is_row), mean, weights)
    if len(x) <= max(MOST_DENSE, 20 * k):
        z = (x - mean) * weights * is_row[:, None]
        pairs = top_eigenpairs(matmul(z, z.T) / (n - 1), k)
        axes = unit_rows(matmul(pairs.vectors.T, z)).T
    else:
        pairs = operator_eigenpairs(covariance, width, k, mean.dtype)
        axes = pairs.vectors
    again = covariance if is_careful else None
    return _of_one_solve(mean, spread, standardize, pairs, axes, n.astype(int) - center, again)


def axes_of_moments(moments: Moments, k: int, standardize: bool) -> PrincipalAxes:
    """The top `k` axes of the rows that careful `moments` sum up."""
    if not is_worth_iterating(len(moments.origin), k):
        return _graded_axes(moments, k, standardize)
    covariance, spread, weights = _weighted(moments, standardize)
    pairs, sizes = top_eigenpairs(covariance, k), (spread, moments.mean)
    rounding = rounding_along(pairs.vectors, *(each / moments.unit * weights for each in sizes))
    least = LEAST_RESOLVED * jnp.finfo(spread.dtype).eps * pairs.values[0]
    is_real = pairs.values > jnp.maximum(least, rounding**2)
    return lax.cond(
        most_in_batch(~(is_real.all() & pairs.converged)),
        lambda: _graded_axes(moments, k, standardize),
        lambda: _axes(moments.mean, spread, standardize, pairs, pairs.vectors, is_real),
    )


def _graded_axes(moments: Moments, k: int, standardize: bool) -> PrincipalAxes:
    """From several full decompositions, each of which resolves fainter axes."""
    covariance, spread, weights = _weighted(moments, standardize)
    fixed, weights = lax.stop_gradient((moments, weights))
    root = jnp.hstack([fixed.strong.T, square_root(fixed.weak)]) * weights[:, None]
    order = jnp.argsort(-lax.stop_gradient(covariance.diagonal()))
    deviations, vectors = singular_pairs(root[order] / jnp.sqrt(fixed.count - 1), len(fixed.strong))
    vectors = vectors[jnp.argsort(order)]
    sizes = lax.stop_gradient(spread), fixed.mean
    is_real = deviations > rounding_along(vectors, *(each / fixed.unit * weights for each in sizes))
    # An axis that is only the rounding of large columns may be longer than a real one.
    ranks = jnp.argsort(~is_real, stable=True)
    values, vectors, is_real = (is_real * deviations**2)[ranks], vectors[:, ranks], is_real[ranks]
    is_kept = is_real & valid_mask(is_real, k)
    basis = jnp.where(is_kept, vectors, jnp.linalg.qr(vectors)[0])  # a derivative needs them all
    pairs = dense_eigenpairs(covariance, k, (values, basis))
    return _axes(moments.mean, spread, standardize, pairs, pairs.vectors, is_real[:k])


def _quick_axes(
    moments: Moments, k: int, standardize: bool, n_wanted: Count | None
) -> PrincipalAxes:
    covariance, spread, _ = _weighted(moments, standardize)
    pairs = dense_eigenpairs(covariance, k)
    rounding = jnp.finfo(spread.dtype).eps * pairs.values[0]
    n_wanted = k if n_wanted is None else n_wanted
    is_real = (pairs.values > 16 * rounding) & valid_mask(pairs.values, n_wanted)
    found = _axes(moments.mean, spread, standardize, pairs, pairs.vectors, is_real)
    return found._replace(is_blurred=pairs.values[n_wanted - 1] < LEAST_RESOLVED * rounding)


def _weighted(moments: Moments, standardize: bool) -> tuple[Array, Array, Array]:
    """The covariance to decompose, the columns' deviations, and the weights of z in it."""
    covariance = moments.covariance
    spread = safe_sqrt(covariance.diagonal()) * moments.unit
    weights = _column_weights(spread, standardize)[0] * moments.unit * (spread > 0)
    return covariance * weights * weights[:, None], spread, weights


def sparse_axes(
    x: Any,
    transposed: Any,
    k: int,
    standardize: bool,
    n: Count,
    is_careful: bool = False,
    center: bool = True,
) -> PrincipalAxes:
    """The top `k` axes of the first n sparse rows, which are centred only implicitly."""
    offsets = sparse.offsets_of(x, valid_mask(x, n)) * center
    x = sparse.shifted(x, take(offsets, sparse.entries(x)[1]))
    transposed = sparse.shifted(transposed, take(offsets, sparse.entries(transposed)[2])[:, None])
    is_row = valid_mask(x, n, x.dtype)
    mean, deviation = sparse.column_moments(x, is_row)
    if not center:
        mean, deviation = 0 * mean, jnp.hypot(mean, deviation)
    spread = deviation * jnp.sqrt(is_row.sum() / (is_row.sum() - 1))
    weights = _column_weights(spread, standardize)[0] * (spread > 0)
    z = _Centered(x, transposed, mean, weights, is_row)
    # The solver's own work grows with its vectors' length, so it takes the shorter side.
    is_wide = x.shape[1] > len(x)
    operator = Partial(_sparse_gram if is_wide else _sparse_covariance, z)
    pairs = operator_eigenpairs(operator, min(x.shape), k, x.dtype)
    axes = unit_rows(z.back(pairs.vectors).T).T if is_wide else pairs.vectors
    covariance = Partial(_sparse_covariance, z) if is_careful else None
    return _of_one_solve(offsets + mean, spread, standardize, pairs, axes, n - center, covariance)


def project(x: Rows, mean: Array, directions: Array) -> Array:
    """`(x - mean) @ directions`, without a centred copy of `x`."""
    if isinstance(x, sparse.SparseRows):
        is_row = sparse.row_sizes(x) > 0
        offsets = sparse.offsets_of(x, is_row)
        near = sparse.shifted(x, take(offsets, sparse.entries(x)[1])) @ directions
        origins = matmul(mean - offsets, directions), matmul(mean, directions)
        return near - jnp.where(is_row[:, None], *origins)
    size = 4 * block_rows(x.shape[1])
    return map_blocks(lambda rows: matmul(rows - mean, directions), x, size)


def _column_weights(spread: Array, standardize: bool) -> tuple[Array, Array]:
    """Factors that bring the columns near 1, and the size that 1 then stands for."""
    if standardize:
        return safe_divide(1, spread), jnp.ones((), spread.dtype)
    unit = power_of_two(spread.max())
    return jnp.ones_like(spread) / unit, unit


def _of_one_solve(
    mean: Array,
    spread: Array,
    standardize: bool,
    pairs: Eigenpairs,
    axes: Array,
    most_rank: Count,
    covariance: Partial | None,
) -> PrincipalAxes:
    """With the `covariance` operator, the axes that the solve has blurred are found again."""
    if covariance is not None:
        weights = _column_weights(spread, standardize)[0] * (spread > 0)
        again = by_deflation(covariance, spread * weights, mean * weights, most_rank, pairs, axes)
        return _axes(mean, spread, standardize, *again)
    is_real = pairs.values > 16 * jnp.finfo(axes.dtype).eps * pairs.values[0]
    found = _axes(mean, spread, standardize, pairs, axes, is_real)
    return found._replace(is_blurred=are_blurred(pairs.values, pairs.values[0], most_rank))


def _axes(
    mean: Array, spread: Array, standardize: bool, pairs: Eigenpairs, axes: Array, is_real: Array
) -> PrincipalAxes:
    weights, unit = _column_weights(spread, standardize)
    values = jnp.where(is_real, pairs.values, 0)
    # The slack settles ties between loadings by column order, where rounding would go by row order.
    components = (axes * leading_signs(axes, slack=1e-3) * is_real).T
    scale = jnp.where(standardize & (spread > 0), spread, 1)
    shares = safe_divide(values, jnp.square(spread * weights).sum())
    return PrincipalAxes(mean, scale, components, safe_sqrt(values) * unit, shares, pairs.converged)


def _dense_covariance(
    rows: tuple[Array, Array], mean: Array, weights: Array, block: Array
) -> Array:
    def block_sum(some: tuple[Array, Array], is_new: Array) -> Array:
        z = (some[0] - mean) * weights
        return matmul((matmul(z, block) * (some[1] * is_new)[:, None]).T, z)

    return sum_blocks(block_sum, rows, max(block_rows(len(mean)), 256)).T / (rows[1].sum() - 1)


def _sparse_covariance(z: _Centered, block: Array) -> Array:
    return z.back(z.forth(block)) / (z.is_row.sum() - 1)


def _sparse_gram(z: _Centered, block: Array) -> Array:
    return z.forth(z.back(block)) / (z.is_row.sum() - 1)
