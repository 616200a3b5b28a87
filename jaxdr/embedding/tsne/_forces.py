"""The terms of KL(P‖Q). Autodiff gives the kernel's slope, and the sums use P's symmetry."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.execution.blocks import block_rows, fold_terms, map_blocks, sum_blocks
from jaxdr._core.execution.derivatives import with_quick_gradient
from jaxdr._core.execution.platforms import tuning
from jaxdr._core.geometry.distances import squared_gap
from jaxdr._core.graph.graph import Graph, edge_squares
from jaxdr._core.graph.layout import WIDTH
from jaxdr._core.sparse import add_at
from jaxdr._core.values.numerics import are_real, matmul, spread_rows, take
from jaxdr._core.values.status import Trouble
from jaxdr.embedding.tsne._kernel import MapKernel, least_value, slope
from jaxdr.embedding.tsne._mesh import (
    COARSEST_SPACING,
    mesh_repulsion,
    potential_of,
    sample,
    spacing_of,
)
from jaxdr.embedding.tsne._tree import tree_repulsion

_MANY_CHUNKS = 2**15

_COARSE_MESH = Trouble(
    "coarse_mesh",
    "The map outgrew the mesh, so the repulsion between near rows is inaccurate. Pass a larger "
    'mesh_size, or method="exact".',
)
_COARSE_TREE = Trouble(
    "coarse_tree",
    'The tree is too coarse for this map, so its repulsion is inaccurate. Pass method="exact".',
)
_UNDERFLOW = Trouble(
    "kernel_underflow",
    "The kernel is 0 for some neighbours, so they no longer attract each other, and the loss is "
    "too low. Give it a heavier tail, or write it as jnp.exp of its logarithm.",
)


def entropy(p: Graph) -> Array:
    """-Σ p ln p."""
    return -_edge_total(p, lambda _, weights: weights * jnp.log(jnp.where(weights > 0, weights, 1)))


def _attraction(y: Array, p: Graph, kernel: MapKernel) -> Array:
    """Σ p_ij cost(|y_i - y_j|²)."""
    own = take(y, p._owners)
    return _edge_total(p, lambda targets, w: w * kernel.cost(squared_gap(own, take(y, targets))))


def _edge_total(p: Graph, term: Callable[[Array, Array], Array]) -> Array:
    """Σ `term(targets, weights)`, one slot of the chunks at a time: all would double the memory."""
    return lax.map(lambda slot: term(*slot).sum(), (p._targets, p._weights)).sum()


attraction = with_quick_gradient(
    _attraction, lambda *given: (_attraction(*given), 4 * _pull(*given))
)


def normalizer(
    y: Array, n: Any, kernel: MapKernel, mesh_size: int | None, is_tree: bool = False
) -> Array:
    """Z = Σ_{i≠j} kernel(|y_i - y_j|²) over the first n rows, exactly, on a mesh or by a tree."""
    both: Any = functools.partial(mesh_repulsion, size=mesh_size) if mesh_size else _repulsion
    both = tree_repulsion if is_tree else both
    alone = _pair_total if both is _repulsion else lambda *given: both(*given)[0]
    return with_quick_gradient(alone, both)(y, jnp.asarray(n), kernel)


def field_at(places: Array, y: Array, kernel: MapKernel, masses: Any = 1) -> tuple[Array, Array]:
    """Σ_j kernel(|place - y_j|²) for a block of places, and its slope."""
    s = squared_gap(places[:, None], y)
    slopes = 2 * slope(kernel, s) * masses
    rise = places * slopes.sum(axis=1)[:, None] - matmul(slopes, y)
    return (kernel(s) * masses).sum(axis=1), rise


def flags_of_map(
    y: Array, n: Any, p: Graph, kernel: MapKernel, mesh_size: int | None
) -> dict[Trouble, Any]:
    """Whether the forces were wrong at the end."""
    is_coarse: Any = False
    y, is_lost = lax.stop_gradient(jnp.where(are_real(y, n)[:, None], y, y[0])), False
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
        s = edge_squares(y, p)
        is_lost = ((kernel(s) < least_value(y.dtype)) & (slope(kernel.cost, s) == 0)).any()
    return {_COARSE_MESH: is_coarse, _UNDERFLOW: is_lost}


def flags_of_tree(y: Array, n: Any, kernel: MapKernel) -> dict[Trouble, Any]:
    """Whether the tree's forces on a sample of the rows were off by a tenth at the end."""
    y, is_row = lax.stop_gradient(y), are_real(y, n)[:, None]
    some = spread_rows(len(y), min(len(y), 128))
    found = tree_repulsion(y, n, kernel)[1][some] / 2
    exact = field_at(y[some], y, kernel, is_row.T)[1] * is_row[some]
    return {_COARSE_TREE: jnp.linalg.norm(found - exact) > 0.1 * jnp.linalg.norm(exact)}


def _pull(y: Array, p: Graph, kernel: MapKernel) -> Array:
    """Σ_j p_ij cost'(s_ij) (y_i - y_j). P is symmetric, so no edge has to scatter."""
    n, d = y.shape
    # Two axes ride in one complex number: one gather and one output, which XLA fuses into one loop.
    planes = [lax.complex(y[:, a], y[:, a + 1]) if a + 1 < d else y[:, a] for a in range(0, d, 2)]
    planes = lax.optimization_barrier(planes)

    def pull_along(block: tuple[Array, Array, Array], is_new: Array) -> list[Array]:
        owners, targets, weights = block[0], block[1].T, block[2].T

        def add_part(pulls: list[Array], start: Any, size: int) -> list[Array]:
            def cut(array: Array) -> Array:
                return lax.dynamic_slice_in_dim(array, start, size, axis=-1)

            own = [take(plane, cut(owners)) for plane in planes]

            def add_slot(sums: list[Array], slot: Array) -> list[Array]:
                others, w = (
                    lax.dynamic_slice(a, (slot, start), (1, size))[0] for a in (targets, weights)
                )
                gaps = [a - take(plane, others) for a, plane in zip(own, planes, strict=True)]
                strength = w * slope(kernel.cost, sum(a.real**2 + a.imag**2 for a in gaps))
                return [total + gap * strength for total, gap in zip(sums, gaps, strict=True)]

            slots = jnp.arange(WIDTH, dtype=jnp.int32)
            sums = fold_terms(add_slot, list(map(jnp.zeros_like, own)), slots)
            return [
                add_at(pull, cut(owners), jnp.where(cut(is_new), total, 0))
                for pull, total in zip(pulls, sums, strict=True)
            ]

        # A large graph's last chunks are mostly spare, so a CPU visits them only if in use.
        size, n_parts = len(owners) // 16, 6 * (len(owners) > _MANY_CHUNKS and tuning().is_serial)
        head = len(owners) - n_parts * size
        pulls = add_part(list(map(jnp.zeros_like, planes)), jnp.int32(0), head)

        def add_if_used(pulls: list[Array], start: Array) -> tuple[list[Array], None]:
            is_used = (owners[start] < n - 1) | (targets[:, start] != n - 1).any()
            return lax.cond(is_used, lambda: add_part(pulls, start, size), lambda: pulls), None

        starts = head + size * jnp.arange(n_parts, dtype=jnp.int32)
        return lax.scan(add_if_used, pulls, starts)[0] if n_parts else pulls

    chunks = p._owners, p._targets.T, p._weights.T
    pulls = sum_blocks(pull_along, chunks, len(p._owners))
    return jnp.stack([part for pull in pulls for part in (pull.real, pull.imag)][:d], axis=1)


def _pair_total(y: Array, n: Any, kernel: MapKernel) -> Array:
    """Z alone, right however wide the map is."""
    is_row = are_real(y, n, y.dtype)
    return (_over_others(kernel, y, is_row[None])[:, 0] * is_row).sum()


def _repulsion(y: Array, n: Any, kernel: MapKernel) -> tuple[Array, Array]:
    """Z and its gradient, from one fused tile of slopes and one thin matrix product a block."""
    is_row, y = are_real(y, n, y.dtype), y - y.mean(axis=0)

    def steepness(s: Array) -> Array:
        return kernel(s) ** 2 if kernel.is_default else -slope(kernel, s)

    charges = jnp.concatenate([is_row[None], lax.optimization_barrier(y.T) * is_row])
    sums = _over_others(steepness, y, charges) * is_row[:, None]
    push = y * sums[:, :1] - sums[:, 1:]
    if kernel.is_default:  # q = q²(1 + s), and Σ q² s = 2 Σ y·push, so Z needs no tile of its own
        return sums[:, 0].sum() + 2 * (y * push).sum(), -4 * push
    return (_over_others(kernel, y, charges[:2])[:, 0] * is_row).sum(), -4 * push


def _over_others(term: Callable[[Array], Array], y: Array, charges: Array) -> Array:
    """For each row i, Σ term(|y_i - y_j|²) charges[:, j] over the other rows j."""
    rows, axes = jnp.arange(len(y)), lax.optimization_barrier(y.T)

    def block_sums(block: tuple[Array, Array]) -> Array:
        tile = term(squared_gap(block[1][:, None], axes.T))
        return matmul(charges, jnp.where(block[0][:, None] == rows, 0, tile).T).T

    return map_blocks(block_sums, (rows, y), block_rows(len(y)))
