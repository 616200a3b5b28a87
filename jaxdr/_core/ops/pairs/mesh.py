"""A sum over all pairs by the particle-mesh method, in one or two dimensions.

Rows are spread on a mesh by cubic B-splines, the mesh is convolved with the kernel, and a
row's gradient is that of the spline through that potential. The mesh has a fixed number of
cells, so its spacing follows the map.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import map_blocks, sum_blocks
from jaxdr._core.ops.pairs.convolution import convolved, used_cells
from jaxdr._core.ops.pairs.elementwise import OfSquares, width_of
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.numerics import Count, n_valid, valid_mask

_FINEST_SPACING = 0.1
"""As a share of the kernel's width. On a finer mesh, rounding would drown its derivative."""
_ROUGHEST = 0.94
"""The largest fourth difference over the kernel's range. 1 / (1 + s) has it at a spacing of 0.6."""
_MOST_FOR_INTEGERS = 2**21
"""Rows. The digits of more would be too short, if no cell is to overflow."""


class Potential(NamedTuple):
    values: Array
    """(size,) * d: the spline coefficients of Σ_j f(|y - y_j|²)."""
    origin: Array
    spacing: Array


def fits_mesh(y: Array, n: Count, f: OfSquares, size: int) -> Array:
    """Whether `size` cells a side cover the map so finely that a cubic spline can follow `f`."""
    spacing = _extent(y, n, f, size)[1]
    values = f(jnp.square(spacing * jnp.arange(-2, size, dtype=y.dtype)))
    bends = jnp.pad(jnp.abs(jnp.diff(values, 4)), 2)
    roughness, high, minus_low = jnp.stack([bends, values, -values]).max(axis=1)
    spread = high + minus_low
    return ((roughness <= _ROUGHEST * spread) & (spread < jnp.inf)) | ~jnp.isfinite(spacing)


def mesh_sum_and_gradient(y: Array, n: Count, f: OfSquares, size: int) -> tuple[Array, Array]:
    """Σ f(s_ij) over all i ≠ j among the valid rows, and its gradient."""
    potential, density = _solve(y, n, f, size)
    derivatives = map_blocks(lambda rows: interpolate(potential, rows)[1], y, len(y))
    own = jnp.asarray(n_valid(n), y.dtype) * f(jnp.zeros((), y.dtype))
    return (density * potential.values).sum() - own, 2 * derivatives * valid_mask(y, n)[:, None]


def potential_of(y: Array, n: Count, f: OfSquares, size: int) -> Potential:
    """The field of the first n rows of `y`."""
    return _solve(y, n, f, size)[0]


def interpolate(potential: Potential, y: Array) -> tuple[Array, Array]:
    """The potential (n,) at `y`, and its derivative (n, d). Points off the mesh read its edge."""
    d, size = y.shape[1], len(potential.values)
    corners, weights, derivatives = _stencil(y, potential.origin, potential.spacing, size)
    window = lax.GatherDimensionNumbers(tuple(range(d)), (), tuple(range(d)))
    values = lax.optimization_barrier(potential.values)
    near = lax.gather(values, corners, window, (4,) * d, mode="promise_in_bounds")
    near = lax.optimization_barrier(near)

    def along(axis: int | None) -> Array:
        factors = [derivatives[each] if each == axis else weights[each] for each in range(d)]
        # Unrolled: a reduction over four entries would not vectorise.
        return functools.reduce(lambda a, f: sum(a[i] * f[i] for i in range(4)), factors, near)

    return along(None), jnp.stack([along(axis) for axis in range(d)], axis=1)


def _room(size: int) -> int:
    return used_cells(size) - 4


def _extent(y: Array, n: Count, f: OfSquares, size: int) -> tuple[Array, Array]:
    """The origin and the spacing of a mesh that just covers the valid rows."""
    y, is_row = lax.stop_gradient(y), valid_mask(y, n)[:, None]
    low = jnp.where(is_row, y, jnp.inf).min(axis=0)
    high = jnp.where(is_row, y, -jnp.inf).max(axis=0)
    spacing = jnp.maximum((high - low).max() / _room(size), _FINEST_SPACING * width_of(f, y))
    return (low + high - spacing * _room(size)) / 2, spacing


def _solve(y: Array, n: Count, f: OfSquares, size: int) -> tuple[Potential, Array]:
    d, is_row = y.shape[1], valid_mask(y, n)
    origin, spacing = _extent(y, n, f, size)

    def spread(block: tuple[Array, Array], is_new: Array) -> Array:
        corners, weights, _ = _stencil(block[0], origin, spacing, size)
        weights = weights.swapaxes(1, 2)
        shares = jnp.where((is_new & block[1])[:, None], weights[0], 0)
        shares = shares if d == 1 else shares[:, :, None] * weights[1][:, None]
        as_floats = tuning().is_cpu or len(y) > _MOST_FOR_INTEGERS
        return (_scattered if as_floats else _scattered_as_integers)(size, corners, shares)

    density = sum_blocks(spread, (y, is_row), len(y))
    return Potential(convolved(density, spacing, f), origin, spacing), density


def _scattered(size: int, corners: Array, shares: Array) -> Array:
    """The mesh that holds each row's `shares` (n, 4, ...) from its corner on."""
    d, n_axes = corners.shape[1], shares.ndim - 1
    window = lax.ScatterDimensionNumbers(tuple(range(1, n_axes + 1)), (), tuple(range(d)))
    empty = jnp.zeros((size,) * d + shares.shape[d + 1 :], shares.dtype)
    return lax.scatter_add(empty, corners, shares, window, mode="promise_in_bounds")


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _scattered_as_integers(size: int, corners: Array, shares: Array) -> Array:
    """`_scattered`, in two digits whose sums are exact, so that a GPU's order changes no bit."""
    base = 2.0 ** min(31 - len(shares).bit_length(), 16)
    high = jnp.floor(shares * base)
    digits = jnp.stack([high, jnp.round((shares * base - high) * base)], axis=-1)
    sums = _scattered(size, corners, digits.astype(jnp.int32)).astype(shares.dtype)
    return (sums[..., 0] + sums[..., 1] / base) / base


@_scattered_as_integers.defjvp
def _scattered_jvp(size: int, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    return _scattered_as_integers(size, *primals), _scattered(size, primals[0], tangents[1])


def _stencil(y: Array, origin: Array, spacing: Array, size: int) -> tuple[Array, Array, Array]:
    """The first of a row's 4^d cells (n, d), and the spline's weights and derivatives (d, 4, n)."""
    place = jnp.clip(((y - origin) / spacing).T, 0, _room(size))
    corner = jnp.floor(place)
    f = place - corner
    g = 1 - f
    weights = jnp.stack([g**3, 4 - 6 * f * f + 3 * f**3, 4 - 6 * g * g + 3 * g**3, f**3], 1) / 6
    derivatives = jnp.stack([-g * g, 3 * f * f - 4 * f, 4 * g - 3 * g * g, f * f], 1) / (
        2 * spacing
    )
    return lax.optimization_barrier((corner.T.astype(jnp.int32), weights, derivatives))
