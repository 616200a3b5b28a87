"""Repulsion by the particle-mesh method, in one or two dimensions.

Rows are spread on a mesh by cubic B-splines, the mesh is convolved with 1 / (1 + r²), and the
force on a row is the slope of the spline through that potential. The mesh has a fixed number of
cells, so its spacing follows the map.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.execution.blocks import map_blocks, sum_blocks
from jaxdr._core.values.numerics import matmul

FINEST_SPACING, COARSEST_SPACING = 0.1, 0.6

_USED_SHARE = 0.9
"""The rest of the mesh is a margin that keeps the FFT from wrapping around."""
_CHEBYSHEV_NODES = 48


class Potential(NamedTuple):
    values: Array
    """(size,) * d: the spline coefficients of Σ_j 1 / (1 + |y - y_j|²)."""
    origin: Array
    spacing: Array


def spacing_of(y: Array, size: int) -> Array:
    """The width of a cell, when `size` cells a side have to cover the map."""
    return jnp.maximum(jnp.ptp(y, axis=0).max() / _room(size), FINEST_SPACING)


def mesh_repulsion(y: Array, size: int) -> tuple[Array, Array]:
    """Z and its gradient."""
    potential, density = _solve(y, size)
    slopes = map_blocks(lambda rows: sample(potential, rows)[1], y, len(y))
    return (density * potential.values).sum() - len(y), 2 * slopes


def potential_of(y: Array, size: int) -> Potential:
    """The field of the rows `y`."""
    return _solve(y, size)[0]


def sample(potential: Potential, y: Array) -> tuple[Array, Array]:
    """The potential (n,) at `y`, and its slope (n, d). Places off the mesh read its edge."""
    d, size = y.shape[1], len(potential.values)
    corners, weights, slopes = _stencil(y, potential.origin, potential.spacing, size)
    window = lax.GatherDimensionNumbers(tuple(range(d)), (), tuple(range(d)))
    values = lax.optimization_barrier(potential.values)
    near = lax.gather(values, corners, window, (4,) * d, mode="promise_in_bounds")
    near = lax.optimization_barrier(near)

    def along(axis: int | None) -> Array:
        factors = [slopes[each] if each == axis else weights[each] for each in range(d)]
        # Unrolled: a reduction over four entries would not vectorise.
        return functools.reduce(lambda a, f: sum(a[i] * f[i] for i in range(4)), factors, near)

    return along(None), jnp.stack([along(axis) for axis in range(d)], axis=1)


def _room(size: int) -> int:
    return int(_USED_SHARE * size) - 4


def _solve(y: Array, size: int) -> tuple[Potential, Array]:
    d = y.shape[1]
    fixed = lax.stop_gradient(y)
    spacing = spacing_of(fixed, size)
    origin = (fixed.min(axis=0) + fixed.max(axis=0) - spacing * _room(size)) / 2

    def spread(rows: Array, is_new: Array) -> Array:
        corners, weights, _ = _stencil(rows, origin, spacing, size)
        weights = weights.swapaxes(1, 2)
        shares = jnp.where(is_new[:, None], weights[0], 0)
        shares = shares if d == 1 else shares[:, :, None] * weights[1][:, None]
        window = lax.ScatterDimensionNumbers(tuple(range(1, d + 1)), (), tuple(range(d)))
        empty = jnp.zeros((size,) * d, y.dtype)
        return lax.scatter_add(empty, corners, shares, window, mode="promise_in_bounds")

    density = sum_blocks(spread, y, len(y))
    return Potential(_convolve(density, spacing), origin, spacing), density


def _stencil(y: Array, origin: Array, spacing: Array, size: int) -> tuple[Array, Array, Array]:
    """The first of each row's 4^d cells (n, d), and the spline's weights and slopes (d, 4, n)."""
    place = jnp.clip(((y - origin) / spacing).T, 0, _room(size))
    corner = jnp.floor(place)
    f = place - corner
    g = 1 - f
    weights = jnp.stack([g**3, 4 - 6 * f * f + 3 * f**3, 4 - 6 * g * g + 3 * g**3, f**3], 1) / 6
    slopes = jnp.stack([-g * g, 3 * f * f - 4 * f, 4 * g - 3 * g * g, f * f], 1) / (2 * spacing)
    return lax.optimization_barrier((corner.T.astype(jnp.int32), weights, slopes))


def _convolve(density: Array, spacing: Array) -> Array:
    """density * 1 / (1 + r²), without doubling the mesh as a plain FFT would have to.

    The kernel is ∫ exp(-t) exp(-t r²) dt, so a quadrature makes it a sum of Gaussians. The narrow
    ones die out within the margin, and the wide ones are smooth enough for a few nodes.
    """
    log_step = 0.8
    rates = np.exp(np.arange(-17, 3, log_step))
    heights = jnp.asarray(log_step * rates * np.exp(-rates), density.dtype)
    rates = jnp.asarray(rates, density.dtype) * spacing**2
    is_wide = rates < 0.5 / (len(density) / 32) ** 2
    narrow = _periodic_gaussians(density, rates, heights * ~is_wide)
    return narrow + _smooth_gaussians(density, rates, heights * is_wide)


def _periodic_gaussians(density: Array, rates: Array, heights: Array) -> Array:
    size = len(density)
    waves = 2 * np.pi * np.fft.fftfreq(size)
    # The least-squares filter that undoes the spline's smoothing, on the way in and out.
    overlap = np.cos(np.outer(waves, range(4))) @ np.array([2416, 2382, 240, 2]) / 5040
    sharpen = jnp.asarray(np.sinc(waves / (2 * np.pi)) ** 8 / overlap**2, density.dtype)
    decay = jnp.minimum(jnp.asarray(waves**2 / 4, density.dtype) / rates[:, None], 25)
    spectra = jnp.sqrt(np.pi / rates)[:, None] * jnp.exp(-decay) * sharpen
    leading = heights if density.ndim == 1 else spectra.T * heights
    spectrum = matmul(leading, spectra[:, : size // 2 + 1])
    return jnp.fft.irfftn(jnp.fft.rfftn(density) * spectrum, density.shape)


def _smooth_gaussians(density: Array, rates: Array, heights: Array) -> Array:
    size, used, m = len(density), _room(len(density)) + 4, _CHEBYSHEV_NODES
    nodes, basis = np.cos(np.pi * (np.arange(m) + 0.5) / m), np.polynomial.chebyshev.chebvander
    interpolation = basis(np.linspace(-1, 1, used), m - 1) @ np.linalg.inv(basis(nodes, m - 1))
    to_nodes = jnp.asarray(np.pad(interpolation, ((0, size - used), (0, 0))), density.dtype)
    squares = jnp.asarray(((nodes[:, None] - nodes) * (used - 1) / 2) ** 2, density.dtype)
    kernels = jnp.exp(-jnp.minimum(rates[:, None, None] * squares, 25))

    def on_each_axis(array: Array, matrix: Array) -> Array:
        for _ in range(density.ndim):
            array = matmul(array, matrix).T
        return array

    blurred = jax.vmap(on_each_axis, (None, 0))(on_each_axis(density, to_nodes), kernels)
    return on_each_axis(jnp.tensordot(heights, blurred, 1, precision="highest"), to_nodes.T)
