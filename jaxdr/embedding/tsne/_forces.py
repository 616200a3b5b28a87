"""The two terms of KL(P‖Q) = Σ p ln p + attraction + ln Z, each with a quick derivative rule."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxdr._core.execution.blocks import block_rows, map_blocks, sum_blocks
from jaxdr._core.geometry.distances import squared_gap
from jaxdr._core.graph.edges import Edges
from jaxdr._core.values.numerics import matmul, take
from jaxdr.embedding.tsne._mesh import mesh_repulsion


@jax.custom_jvp
def attraction(y: Array, edges: Edges) -> Array:
    """Σ p_ij ln(1 + |y_i - y_j|²)."""
    return (edges.weights * _edge_costs(y, edges)).sum(axis=0).sum()


@functools.partial(attraction.defjvp, symbolic_zeros=True)
def _attraction_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    (y, edges), (dy, dedges) = primals, tangents
    change = jnp.zeros((), y.dtype)
    if not isinstance(dy, SymbolicZero):
        change += (4 * _pull(y, edges) * dy).sum()
    if not isinstance(dedges.weights, SymbolicZero):
        change += (dedges.weights * _edge_costs(y, edges)).sum()
    return attraction(y, edges), change


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def normalizer(y: Array, mesh_size: int | None) -> Array:
    """Z = Σ_{i≠j} 1 / (1 + |y_i - y_j|²), exactly or on a mesh."""
    return _repulsion(y, mesh_size)[0]


@normalizer.defjvp
def _normalizer_jvp(mesh_size: int | None, primals: Any, tangents: Any) -> tuple[Array, Array]:
    value, gradient = _repulsion(primals[0], mesh_size)
    return value, (gradient * tangents[0]).sum()


def _repulsion(y: Array, mesh_size: int | None) -> tuple[Array, Array]:
    return _exact_repulsion(y) if mesh_size is None else mesh_repulsion(y, mesh_size)


def _edge_costs(y: Array, edges: Edges) -> Array:
    gaps = [take(axis, edges.owners) - take(axis, edges.targets) for axis in y.T]
    return jnp.log1p(sum(gap**2 for gap in gaps))


def _pull(y: Array, edges: Edges) -> Array:
    """Σ_j p_ij (y_i - y_j) / (1 + |y_i - y_j|²). P is symmetric, so no edge has to scatter."""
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
            strength = column[1] / (1 + sum(gap.real**2 + gap.imag**2 for gap in gaps))
            return [total + gap * strength for total, gap in zip(sums, gaps, strict=True)], None

        sums = lax.scan(add_column, list(map(jnp.zeros_like, own)), (targets.T, weights.T))[0]
        return [jax.ops.segment_sum(jnp.where(is_new, total, 0), owners, n) for total in sums]

    chunks = edges.owners, edges.targets.T, edges.weights.T
    pulls = sum_blocks(pull_along, chunks, len(edges.owners))
    return jnp.stack([part for pull in pulls for part in (pull.real, pull.imag)][:d], axis=1)


def _exact_repulsion(y: Array) -> tuple[Array, Array]:
    """Z and its gradient, from one fused tile of q² and one thin matrix product for each block."""
    n = len(y)
    y = y - y.mean(axis=0)
    axes = lax.optimization_barrier(y.T)
    rows, charges = jnp.arange(n), jnp.concatenate([jnp.ones((1, n), y.dtype), axes])

    def block_sums(block: tuple[Array, Array]) -> Array:
        squared = (1 / (1 + squared_gap(block[1][:, None], axes.T))) ** 2
        return matmul(charges, jnp.where(block[0][:, None] == rows, 0, squared).T).T

    sums = map_blocks(block_sums, (rows, y), block_rows(n))
    push = y * sums[:, :1] - sums[:, 1:]
    # q = q²(1 + r²), and Σ q² r² = 2 Σ y·push, so Z needs no tile of its own.
    return sums[:, 0].sum() + 2 * (y * push).sum(), -4 * push
