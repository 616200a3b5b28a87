"""Sammon's stress, E = Σ (d - r)² / d ÷ Σ d over the pairs, for distances r in the map."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jaxdr._core.execution.blocks import stored
from jaxdr._core.geometry.distances import squared_gap
from jaxdr._core.values.numerics import matmul, safe_divide, safe_sqrt
from jaxdr.embedding.sammon._pairs import sum_over_pairs
from jaxdr.embedding.sammon._records import Pairs


def stress(y: Array, pairs: Pairs) -> Array:
    """E, for a map `y` in `pairs.unit`."""
    return safe_divide(_misfit(y, pairs.tiles), pairs.total)


def curvature(y: Array, pairs: Pairs) -> Array:
    """(n, d): the second derivative of E along each coordinate."""

    def tile_sums(a: Array, b: Array, d: Array) -> tuple[Array, Array, Array]:
        r = _distances(a, b)
        bending = (d > 0) * safe_divide(1, r**3)
        terms = _tensions(d, r) + bending * (a.T[:, :, None] - b.T[:, None]) ** 2
        return jnp.zeros((), y.dtype), terms.sum(axis=2).T, terms.sum(axis=1).T

    return safe_divide(2 * sum_over_pairs(tile_sums, y, pairs.tiles)[1], pairs.total)


@jax.custom_jvp
def _misfit(y: Array, tiles: Array) -> Array:
    """Σ (d - r)² / d. Autodiff would visit each tile twice, and its rule does so once."""
    return _plain_misfit(y, tiles)


@functools.partial(_misfit.defjvp, symbolic_zeros=True)
def _misfit_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    (y, tiles), (dy, dtiles) = primals, tangents
    value, gradient = sum_over_pairs(_misfit_and_forces, y - y.mean(axis=0), tiles)
    change = jnp.zeros_like(value)
    if not isinstance(dy, SymbolicZero):
        change += (gradient * dy).sum()
    if not isinstance(dtiles, SymbolicZero):
        change += jax.jvp(lambda tiles: _plain_misfit(y, tiles), (tiles,), (dtiles,))[1]
    return value, change


def _plain_misfit(y: Array, tiles: Array) -> Array:
    return sum_over_pairs(lambda a, b, d: (_cost(d, _distances(a, b)), a, b), y, tiles)[0]


def _misfit_and_forces(a: Array, b: Array, d: Array) -> tuple[Array, Array, Array]:
    """Σ_j t_ij (a_i - b_j) is a_i Σ t - Σ t b_j: one thin matrix product for each side."""
    r = _distances(a, b)
    tensions = _tensions(d, r)
    a, b = (jnp.concatenate([jnp.ones((1, len(side)), d.dtype), side.T]) for side in (a, b))
    from_b, from_a = matmul(tensions, b.T).T, matmul(a, tensions)
    on_a, on_b = a[1:] * from_b[0] - from_b[1:], b[1:] * from_a[0] - from_a[1:]
    return _cost(d, r), 2 * on_a.T, 2 * on_b.T


def _distances(a: Array, b: Array) -> Array:
    a, b = stored((a.T, b.T))  # each axis contiguous, so that the tile's loop vectorises
    return safe_sqrt(squared_gap(a.T[:, None], b.T))


def _cost(d: Array, r: Array) -> Array:
    return matmul(jnp.ones(len(d), d.dtype), safe_divide((d - r) ** 2, d)).sum()


def _tensions(d: Array, r: Array) -> Array:
    return safe_divide(r - d, d * r)
