"""The mesh's density, convolved with the kernel."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.values.numerics import matmul
from jaxdr.embedding.tsne._kernel import MapKernel

_USED_SHARE = 0.9
"""The rest of the mesh is a margin that keeps the FFT from wrapping around."""
_CHEBYSHEV_NODES = 48


def used_cells(size: int) -> int:
    """How many cells along an axis may hold density."""
    return int(_USED_SHARE * size)


def convolved(density: Array, spacing: Array, kernel: MapKernel) -> Array:
    """Spline coefficients of density * kernel, by FFT on a mesh of twice the size."""
    if kernel.is_default:
        return _with_cauchy(density, spacing)
    size, d = len(density), density.ndim
    squares = jnp.asarray(np.fft.fftfreq(2 * size, 0.5 / size) ** 2, density.dtype) * spacing**2
    sharpen = _sharpening(2 * size, density.dtype)
    spectrum = jnp.fft.rfftn(kernel(squares if d == 1 else squares[:, None] + squares)).real
    spectrum *= sharpen[: size + 1] * (1 if d == 1 else sharpen[:, None])
    doubled = (2 * size,) * d
    return jnp.fft.irfftn(jnp.fft.rfftn(density, doubled) * spectrum, doubled)[(slice(size),) * d]


def _sharpening(size: int, dtype: Any) -> Array:
    """The least-squares filter that undoes the spline's smoothing, on the way in and out."""
    waves = np.fft.fftfreq(size)
    overlap = np.cos(2 * np.pi * np.outer(waves, range(4))) @ np.array([2416, 2382, 240, 2]) / 5040
    return jnp.asarray(np.sinc(waves) ** 8 / overlap**2, dtype)


def _with_cauchy(density: Array, spacing: Array) -> Array:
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
    sharpen = _sharpening(size, density.dtype)
    decay = jnp.minimum(jnp.asarray(waves**2 / 4, density.dtype) / rates[:, None], 25)
    spectra = jnp.sqrt(np.pi / rates)[:, None] * jnp.exp(-decay) * sharpen
    leading = heights if density.ndim == 1 else spectra.T * heights
    spectrum = matmul(leading, spectra[:, : size // 2 + 1])
    return jnp.fft.irfftn(jnp.fft.rfftn(density) * spectrum, density.shape)


def _smooth_gaussians(density: Array, rates: Array, heights: Array) -> Array:
    size, used, m = len(density), used_cells(len(density)), _CHEBYSHEV_NODES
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
