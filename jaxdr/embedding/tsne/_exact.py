"""Repulsion summed over all pairs of rows."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.execution.loops import most_in_batch
from jaxdr._core.geometry.distances import squared_gap
from jaxdr._core.values.numerics import are_real, matmul
from jaxdr.embedding.tsne._kernel import MapKernel, slope


def exact_normalizer(y: Array, n: Any, kernel: MapKernel) -> Array:
    """Z alone, right however wide the map is."""
    is_row = are_real(y, n, y.dtype)
    return (_over_others(kernel, y, is_row[None])[:, 0] * is_row).sum()


def exact_repulsion(y: Array, n: Any, kernel: MapKernel) -> tuple[Array, Array]:
    """Z and its gradient, from one fused tile of slopes and one thin matrix product a block."""
    is_row, y = are_real(y, n, y.dtype), y - y.mean(axis=0)

    def steepness(s: Array) -> Array:
        return kernel(s) ** 2 if kernel.is_default else -slope(kernel, s)

    charges = jnp.concatenate([is_row[None], lax.optimization_barrier(y.T) * is_row])
    sums = _over_others(steepness, y, charges) * is_row[:, None]
    push = y * sums[:, :1] - sums[:, 1:]

    def summed() -> Array:
        return (_over_others(kernel, y, charges[:2])[:, 0] * is_row).sum()

    def inferred() -> Array:  # q = q²(1 + s), and Σ q² s = 2 Σ y·push: Z needs no tile
        return sums[:, 0].sum() + 2 * (y * push).sum()

    return lax.cond(is_wide(y), summed, inferred) if kernel.is_default else summed(), -4 * push


def is_wide(y: Array) -> Array:
    """Whether sums of squared coordinates would cancel, and lose the digits of near pairs."""
    return most_in_batch(
        jnp.ptp(lax.stop_gradient(y), axis=0).max() ** 2 * jnp.finfo(y.dtype).eps > 0.02
    )


def field_at(places: Array, y: Array, kernel: MapKernel, masses: Any = 1) -> tuple[Array, Array]:
    """Σ_j kernel(|place - y_j|²) for a block of places, and its slope."""
    s = squared_gap(places[:, None], y)
    slopes = 2 * slope(kernel, s) * masses
    rise = places * slopes.sum(axis=1)[:, None] - matmul(slopes, y)
    return (kernel(s) * masses).sum(axis=1), rise


def _over_others(term: Callable[[Array], Array], y: Array, charges: Array) -> Array:
    """For each row i, Σ term(|y_i - y_j|²) charges[:, j] over the other rows j."""
    rows, axes = jnp.arange(len(y)), lax.optimization_barrier(y.T)

    def block_sums(block: tuple[Array, Array]) -> Array:
        tile = term(squared_gap(block[1][:, None], axes.T))
        return matmul(charges, jnp.where(block[0][:, None] == rows, 0, tile).T).T

    return map_blocks(block_sums, (rows, y), block_rows(len(y)))
