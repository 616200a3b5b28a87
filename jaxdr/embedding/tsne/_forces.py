"""The terms of KL(P‖Q). Autodiff gives the kernel's slope, and the sums use P's symmetry."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.execution.blocks import block_rows, map_blocks, sum_blocks
from jaxdr._core.geometry.distances import squared_gap
from jaxdr._core.graph.graph import Graph
from jaxdr._core.method.derivatives import with_quick_gradient
from jaxdr._core.values.numerics import matmul, spread_rows, take
from jaxdr._core.values.status import Trouble
from jaxdr.embedding.tsne._kernel import MapKernel, least_value, slope
from jaxdr.embedding.tsne._mesh import (
    COARSEST_SPACING,
    mesh_repulsion,
    potential_of,
    sample,
    spacing_of,
)

_COARSE_MESH = Trouble(
    "coarse_mesh",
    "The map outgrew the mesh, so the repulsion between near rows is inaccurate. Pass a larger "
    'mesh_size, or method="exact".',
)
_UNDERFLOW = Trouble(
    "kernel_underflow",
    "The kernel is 0 for some neighbours, so they no longer attract each other, and the loss is "
    "too low. Give it a heavier tail, or write it as jnp.exp of its logarithm.",
)


def entropy(p: Graph) -> Array:
    """-Σ p ln p."""
    return -(p._weights * jnp.log(jnp.where(p._weights > 0, p._weights, 1))).sum(axis=0).sum()


def _attraction(y: Array, p: Graph, kernel: MapKernel) -> Array:
    """Σ p_ij cost(|y_i - y_j|²)."""
    return (p._weights * kernel.cost(_edge_squares(y, p))).sum(axis=0).sum()


attraction = with_quick_gradient(
    _attraction, lambda *given: (_attraction(*given), 4 * _pull(*given))
)


def normalizer(y: Array, kernel: MapKernel, mesh_size: int | None) -> Array:
    """Z = Σ_{i≠j} kernel(|y_i - y_j|²), exactly or on a mesh."""

    def both(y: Array, kernel: MapKernel) -> tuple[Array, Array]:
        return _repulsion(y, kernel) if mesh_size is None else mesh_repulsion(y, kernel, mesh_size)

    return with_quick_gradient(lambda y, kernel: both(y, kernel)[0], both)(y, kernel)


def field_at(places: Array, y: Array, kernel: MapKernel) -> tuple[Array, Array]:
    """Σ_j kernel(|place - y_j|²) for a block of places, and its slope."""
    s = squared_gap(places[:, None], y)
    slopes = 2 * slope(kernel, s)
    return kernel(s).sum(axis=1), places * slopes.sum(axis=1)[:, None] - matmul(slopes, y)


def flags_of_map(
    y: Array, p: Graph, kernel: MapKernel, mesh_size: int | None
) -> dict[Trouble, Any]:
    """Whether the forces were wrong at the end."""
    is_coarse: Any = False
    y, is_lost = lax.stop_gradient(y), False
    if mesh_size is not None and kernel.is_default:
        is_coarse = spacing_of(y, kernel, mesh_size) > COARSEST_SPACING
    elif mesh_size is not None:  # the spacing that another kernel allows is not known in advance
        places = y[spread_rows(len(y), min(len(y), 128))]
        exact, found = (
            field_at(places, y, kernel)[1],
            sample(potential_of(y, kernel, mesh_size), places)[1],
        )
        is_coarse = jnp.linalg.norm(found - exact) > 0.1 * jnp.linalg.norm(exact)
    if kernel.kernel is not None:
        s = _edge_squares(y, p)
        is_lost = ((kernel(s) < least_value(y.dtype)) & (slope(kernel.cost, s) == 0)).any()
    return {_COARSE_MESH: is_coarse, _UNDERFLOW: is_lost}


def _edge_squares(y: Array, p: Graph) -> Array:
    return jnp.asarray(sum((take(axis, p._owners) - take(axis, p._targets)) ** 2 for axis in y.T))


def _pull(y: Array, p: Graph, kernel: MapKernel) -> Array:
    """Σ_j p_ij cost'(s_ij) (y_i - y_j). P is symmetric, so no edge has to scatter."""
    n, d = y.shape
    # Two axes ride in one complex number: one gather and one output, which XLA fuses into one loop.
    planes = [lax.complex(y[:, a], y[:, a + 1]) if a + 1 < d else y[:, a] for a in range(0, d, 2)]
    planes = lax.optimization_barrier(planes)

    def pull_along(block: tuple[Array, Array, Array], is_new: Array) -> list[Array]:
        owners, targets, weights = block
        own = [take(plane, owners) for plane in planes]

        def add_column(sums: list[Array], column: tuple[Array, Array]) -> tuple[list[Array], None]:
            gaps = [
                start - take(plane, column[0]) for start, plane in zip(own, planes, strict=True)
            ]
            strength = column[1] * slope(kernel.cost, sum(a.real**2 + a.imag**2 for a in gaps))
            return [total + gap * strength for total, gap in zip(sums, gaps, strict=True)], None

        sums = lax.scan(add_column, list(map(jnp.zeros_like, own)), (targets.T, weights.T))[0]
        return [jax.ops.segment_sum(jnp.where(is_new, total, 0), owners, n) for total in sums]

    chunks = p._owners, p._targets.T, p._weights.T
    pulls = sum_blocks(pull_along, chunks, len(p._owners))
    return jnp.stack([part for pull in pulls for part in (pull.real, pull.imag)][:d], axis=1)


def _repulsion(y: Array, kernel: MapKernel) -> tuple[Array, Array]:
    """Z and its gradient, from one fused tile of slopes and one thin matrix product a block."""
    n = len(y)
    y = y - y.mean(axis=0)
    axes = lax.optimization_barrier(y.T)
    rows, charges = jnp.arange(n), jnp.concatenate([jnp.ones((1, n), y.dtype), axes])

    def sums_of(term: Callable[[Array], Array], charges: Array) -> Array:
        def block_sums(block: tuple[Array, Array]) -> Array:
            tile = term(squared_gap(block[1][:, None], axes.T))
            return matmul(charges, jnp.where(block[0][:, None] == rows, 0, tile).T).T

        return map_blocks(block_sums, (rows, y), block_rows(n))

    sums = sums_of(lambda s: kernel(s) ** 2 if kernel.is_default else -slope(kernel, s), charges)
    push = y * sums[:, :1] - sums[:, 1:]
    if kernel.is_default:  # q = q²(1 + s), and Σ q² s = 2 Σ y·push, so Z needs no tile of its own
        return sums[:, 0].sum() + 2 * (y * push).sum(), -4 * push
    return sums_of(kernel, charges[:2])[:, 0].sum(), -4 * push
