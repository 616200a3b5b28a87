"""The terms of KL(P‖Q) that sum over P's edges. Autodiff gives the kernel's slope."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.execution.blocks import fold_terms, sum_blocks
from jaxdr._core.execution.derivatives import with_quick_gradient
from jaxdr._core.execution.platforms import tuning
from jaxdr._core.geometry.distances import squared_gap
from jaxdr._core.graph.graph import Graph, edge_squares
from jaxdr._core.graph.layout import WIDTH
from jaxdr._core.sparse import add_at
from jaxdr._core.values.numerics import take
from jaxdr._core.values.status import Trouble
from jaxdr.embedding.tsne._kernel import MapKernel, least_value, slope

_MANY_CHUNKS = 2**15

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


def flags_of_kernel(y: Array, p: Graph, kernel: MapKernel) -> dict[Trouble, Any]:
    """Whether some neighbours have stopped attracting each other."""
    if kernel.kernel is None:
        return {_UNDERFLOW: False}
    s = edge_squares(lax.stop_gradient(y), p)
    return {_UNDERFLOW: ((kernel(s) < least_value(y.dtype)) & (slope(kernel.cost, s) == 0)).any()}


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
