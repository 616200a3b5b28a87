"""Repulsion by the particle-mesh method, in one or two dimensions.

Rows are spread on a mesh by cubic B-splines, the mesh is convolved with the kernel, and the
force on a row is the slope of the spline through that potential. The mesh has a fixed number of
cells, so its spacing follows the map.
"""

import functools
from typing import Annotated, Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments.given import Check, Given
from jaxdr._core.arguments.settings import as_count
from jaxdr._core.execution.blocks import map_blocks, sum_blocks
from jaxdr._core.values.numerics import are_real, n_real
from jaxdr.embedding.tsne._convolution import convolved, used_cells
from jaxdr.embedding.tsne._kernel import MapKernel

_FINEST_SPACING, _COARSEST_SPACING = 0.1, 0.6


class Potential(NamedTuple):
    values: Array
    """(size,) * d: the spline coefficients of Σ_j kernel(|y - y_j|²)."""
    origin: Array
    spacing: Array


def fits_mesh(y: Array, n: Any, size: int) -> Array:
    """Whether `size` cells a side cover the map finely enough for the default kernel."""
    low, high = _bounds(y, n)
    return ~((high - low).max() > _COARSEST_SPACING * _room(size))


def mesh_repulsion(y: Array, n: Any, kernel: MapKernel, size: int) -> tuple[Array, Array]:
    """Z of the rows that `are_real`, and its gradient."""
    potential, density = _solve(y, n, kernel, size)
    slopes = map_blocks(lambda rows: sample(potential, rows)[1], y, len(y))
    own = jnp.asarray(n_real(n), y.dtype) * kernel(jnp.zeros((), y.dtype))
    return (density * potential.values).sum() - own, 2 * slopes * are_real(y, n)[:, None]


def potential_of(y: Array, kernel: MapKernel, size: int) -> Potential:
    """The field of the rows `y`."""
    return _solve(y, len(y), kernel, size)[0]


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
    return used_cells(size) - 4


def _bounds(y: Array, n: Any) -> tuple[Array, Array]:
    y, is_row = lax.stop_gradient(y), are_real(y, n)[:, None]
    return jnp.where(is_row, y, jnp.inf).min(axis=0), jnp.where(is_row, y, -jnp.inf).max(axis=0)


def _solve(y: Array, n: Any, kernel: MapKernel, size: int) -> tuple[Potential, Array]:
    d, is_row = y.shape[1], are_real(y, n)
    low, high = _bounds(y, n)
    spacing = jnp.maximum((high - low).max() / _room(size), _FINEST_SPACING * kernel.width)
    origin = (low + high - spacing * _room(size)) / 2

    def spread(block: tuple[Array, Array], is_new: Array) -> Array:
        corners, weights, _ = _stencil(block[0], origin, spacing, size)
        weights = weights.swapaxes(1, 2)
        shares = jnp.where((is_new & block[1])[:, None], weights[0], 0)
        shares = shares if d == 1 else shares[:, :, None] * weights[1][:, None]
        window = lax.ScatterDimensionNumbers(tuple(range(1, d + 1)), (), tuple(range(d)))
        empty = jnp.zeros((size,) * d, y.dtype)
        return lax.scatter_add(empty, corners, shares, window, mode="promise_in_bounds")

    density = sum_blocks(spread, (y, is_row), len(y))
    return Potential(convolved(density, spacing, kernel), origin, spacing), density


def _stencil(y: Array, origin: Array, spacing: Array, size: int) -> tuple[Array, Array, Array]:
    """The first of each row's 4^d cells (n, d), and the spline's weights and slopes (d, 4, n)."""
    place = jnp.clip(((y - origin) / spacing).T, 0, _room(size))
    corner = jnp.floor(place)
    f = place - corner
    g = 1 - f
    weights = jnp.stack([g**3, 4 - 6 * f * f + 3 * f**3, 4 - 6 * g * g + 3 * g**3, f**3], 1) / 6
    slopes = jnp.stack([-g * g, 3 * f * f - 4 * f, 4 * g - 3 * g * g, f * f], 1) / (2 * spacing)
    return lax.optimization_barrier((corner.T.astype(jnp.int32), weights, slopes))


def _components(d: Any, name: str, given: Given) -> int:
    if as_count(d, name) > 2 and given["method"] == "mesh":
        raise ValueError(f'method="mesh" takes 1 or 2 components, not {d}. Use method="auto".')
    if d > 3 and given["method"] == "tree":
        raise ValueError(f'method="tree" takes up to 3 components, not {d}. Use method="exact".')
    return int(d)


Components = Annotated[int, Check("a whole number", _components)]
