"""A mesh's density, convolved with any function of the squared distance."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.ops.pairs.elementwise import OfSquares
from jaxdr._core.runtime.platforms import takes_plain_form, tuning
from jaxdr._core.values.numerics import matmul

_USED_SHARE = 0.9
"""The rest of the mesh is a margin that keeps an FFT from wrapping around."""
_N_LONG_WAVES = 48
_MOST_SPLIT_CELLS = 2048


def used_cells(size: int) -> int:
    """How many cells along an axis may hold density."""
    return int(_USED_SHARE * size)


def convolved(density: Array, spacing: Array, f: OfSquares) -> Array:
    """The spline coefficients of density * f."""
    is_plain = takes_plain_form(density.size, 128**2) or density.ndim == 1
    convolve = _doubled if is_plain or len(density) > _MOST_SPLIT_CELLS else _near_and_far
    # A TPU has no complex128, and the mesh's own error is far above float32's.
    dtype = density.dtype if tuning().is_cpu else jnp.float32

    def in_cells(squares: Array) -> Array:
        return f(squares.astype(density.dtype) * spacing**2).astype(dtype)

    return convolve(density.astype(dtype), in_cells).astype(density.dtype)


def _doubled(density: Array, f: OfSquares) -> Array:
    """The plain form: an FFT on a mesh of twice the size, where nothing wraps around."""
    size, d, waves = len(density), density.ndim, np.fft.fftfreq(2 * len(density))
    squares = jnp.asarray((2 * size * waves) ** 2, density.dtype)
    sharpen = jnp.asarray(_sharpening(waves), density.dtype)
    spectrum = jnp.fft.rfftn(f(squares if d == 1 else squares[:, None] + squares)).real
    spectrum *= sharpen[: size + 1] * (1 if d == 1 else sharpen[:, None])
    doubled = (2 * size,) * d
    return jnp.fft.irfftn(jnp.fft.rfftn(density, doubled) * spectrum, doubled)[(slice(size),) * d]


def _near_and_far(density: Array, f: OfSquares) -> Array:
    """The fast form in two dimensions, on a quarter of the cells, as in Ewald summation.

    The far part is f with its peak rounded off, which a few long waves describe. The near part is
    the rest. It dies out within the margin, so its FFT needs no larger mesh.
    """
    size, margin = len(density), len(density) - used_cells(len(density))
    rounding = (margin / 2.7) ** 2

    def far(squares: Array) -> Array:
        return f(squares + rounding * jnp.exp(-jnp.minimum(squares / rounding, 25)))

    def spectrum(
        part: OfSquares, reach: int, n_nodes: int, waves: np.ndarray, n_kept: int
    ) -> Array:
        """The Fourier transform of an even function within ±`reach`, by the midpoint rule."""
        nodes = (np.arange(n_nodes) + 0.5) * reach / n_nodes
        weights = 2 * reach / n_nodes * _sharpening(waves)[:, None]
        cosines = jnp.asarray(weights * np.cos(2 * np.pi * np.outer(waves, nodes)), density.dtype)
        values = part(jnp.asarray(nodes[:, None] ** 2 + nodes**2, density.dtype))
        return matmul(cosines, matmul(values, cosines[:n_kept].T))

    waves = np.fft.fftfreq(size)
    near = spectrum(lambda s: f(s) - far(s), margin, 2 * margin, waves, size // 2 + 1)
    nearby = jnp.fft.irfftn(jnp.fft.rfftn(density) * near, density.shape)

    waves = np.arange(_N_LONG_WAVES) / (2 * size)
    angles = 2 * np.pi * np.outer(np.arange(size), waves)
    norms = np.sqrt((1 + (waves > 0)) / (2 * size))
    basis = jnp.asarray(np.hstack([norms * np.cos(angles), norms * np.sin(angles)]), density.dtype)
    factors = jnp.tile(spectrum(far, size, 2 * len(waves), waves, len(waves)), (2, 2))
    amplitudes = matmul(basis.T, matmul(density, basis)) * factors
    return nearby + matmul(matmul(basis, amplitudes), basis.T)


def _sharpening(waves: np.ndarray) -> np.ndarray:
    """The least-squares filter that undoes the spline's smoothing, on the way in and out."""
    overlap = np.cos(2 * np.pi * np.outer(waves, range(4))) @ np.array([2416, 2382, 240, 2]) / 5040
    return np.sinc(waves) ** 8 / overlap**2
