"""Sammon's stress, E = Σ w(d) (d - r)² ÷ Σ w(d) d² over the pairs, for distances r in the map."""

import jax.numpy as jnp
from jax import Array

from jaxdr._core.execution.blocks import stored
from jaxdr._core.execution.derivatives import with_quick_gradient
from jaxdr._core.geometry.distances import squared_gap
from jaxdr._core.values.numerics import matmul, safe_divide, safe_sqrt
from jaxdr.embedding.sammon._pairs import sum_over_pairs, weights_of
from jaxdr.embedding.sammon._records import Pairs


def stress(y: Array, pairs: Pairs) -> Array:
    """E, for a map `y` in `pairs.unit`."""
    misfit = _default_misfit if pairs.weight is None else _misfit
    return safe_divide(misfit(y, pairs), pairs.total)


def _misfit(y: Array, pairs: Pairs) -> Array:
    def tile_sum(a: Array, b: Array, d: Array) -> tuple[Array, Array, Array]:
        costs = weights_of(pairs.weight, pairs.unit, d) * (d - _distances(a, b)) ** 2
        return _tile_sum(costs), a, b

    return sum_over_pairs(tile_sum, y, pairs.tiles)[0]


# Autodiff visits each tile twice. For w = 1 / d, this does so once.
_default_misfit = with_quick_gradient(
    _misfit, lambda y, pairs: sum_over_pairs(_misfit_and_forces, y - y.mean(axis=0), pairs.tiles)
)


def curvature(y: Array, pairs: Pairs) -> Array:
    """(n, d): the second derivative of E along each coordinate."""

    def tile_sums(a: Array, b: Array, d: Array) -> tuple[Array, Array, Array]:
        r, w = _distances(a, b), weights_of(pairs.weight, pairs.unit, d)
        bending = safe_divide(w * d, r**3) * (a.T[:, :, None] - b.T[:, None]) ** 2
        terms = w * safe_divide(r - d, r) + bending
        return jnp.zeros((), y.dtype), terms.sum(axis=2).T, terms.sum(axis=1).T

    return safe_divide(2 * sum_over_pairs(tile_sums, y, pairs.tiles)[1], pairs.total)


def _misfit_and_forces(a: Array, b: Array, d: Array) -> tuple[Array, Array, Array]:
    """Σ_j t_ij (a_i - b_j) is a_i Σ t - Σ t b_j: one thin matrix product for each side."""
    r = _distances(a, b)
    tensions = safe_divide(r - d, d * r)
    a, b = (jnp.concatenate([jnp.ones((1, len(side)), d.dtype), side.T]) for side in (a, b))
    from_b, from_a = matmul(tensions, b.T).T, matmul(a, tensions)
    on_a, on_b = a[1:] * from_b[0] - from_b[1:], b[1:] * from_a[0] - from_a[1:]
    return _tile_sum(safe_divide((d - r) ** 2, d)), 2 * on_a.T, 2 * on_b.T


def _distances(a: Array, b: Array) -> Array:
    a, b = stored((a.T, b.T))  # each axis contiguous, so that the tile's loop vectorises
    return safe_sqrt(squared_gap(a.T[:, None], b.T))


def _tile_sum(costs: Array) -> Array:
    return matmul(jnp.ones(len(costs), costs.dtype), costs).sum()
