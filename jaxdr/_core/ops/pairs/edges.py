"""Σ f(w_ij, s_ij) over a graph's edges, for the squared distances s between the rows of a map."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import block_rows, fold_terms, map_blocks, map_small, sum_blocks
from jaxdr._core.arrays.derivatives import with_gradient
from jaxdr._core.ops.geometry.distances import squared_distance
from jaxdr._core.ops.graph.graph import Graph, sum_by_owner
from jaxdr._core.ops.graph.layout import WIDTH
from jaxdr._core.ops.pairs.elementwise import Elementwise, elementwise, finite_derivative
from jaxdr._core.runtime.platforms import takes_plain_form
from jaxdr._core.sparse._rows import add_at
from jaxdr._core.values.numerics import take

_MANY_CHUNKS = 2**15


def edge_sum(f: Callable[[Array, Array], Array], graph: Graph, y: Array) -> Array:
    """Each edge counts in both directions. The derivative of `f` comes from autodiff."""
    return _edge_sum(y, graph, elementwise(f, graph._weights, y))


def _value(y: Array, graph: Graph, f: Elementwise) -> Array:
    """On a CPU, one slot of the chunks at a time: all at once would double the memory."""
    own = take(y, graph._owners)

    def of_slot(slot: tuple[Array, Array]) -> Array:
        is_edge = slot[0] != graph._owners
        # Padding must not reach `f` either, whose derivative could be NaN there.
        weights = jnp.where(is_edge, slot[1], 1)
        squares = jnp.where(is_edge, squared_distance(own, take(y, slot[0])), 1)
        return jnp.where(is_edge, f(weights, squares), 0).sum()

    return map_small(of_slot, (graph._targets, graph._weights)).sum()


def _value_and_gradient(y: Array, graph: Graph, f: Elementwise) -> tuple[Array, Array]:
    """The graph is symmetric, so each row gathers its own gradient, and no edge has to scatter."""
    is_plain = takes_plain_form(graph._weights.size, 2**14)
    return _value(y, graph, f), 4 * (_plain_gradient if is_plain else _fast_gradient)(y, graph, f)


_edge_sum = with_gradient(_value, _value_and_gradient)


def _plain_gradient(y: Array, graph: Graph, f: Elementwise) -> Array:
    """Σ_j f'(w_ij, s_ij) (y_i - y_j)."""

    def of_block(block: tuple[Array, Array, Array]) -> Array:
        owners, targets, weights = block
        gaps = take(y, owners)[:, None] - take(y, targets)
        strengths = finite_derivative(functools.partial(f, weights), (gaps * gaps).sum(axis=2))
        return (strengths[..., None] * gaps).sum(axis=1)

    chunks = graph._owners, graph._targets.T, graph._weights.T
    return sum_by_owner(graph, map_blocks(of_block, chunks, block_rows(WIDTH * y.shape[1])))


def _fast_gradient(y: Array, p: Graph, f: Elementwise) -> Array:
    """`_plain_gradient`, one slot of the chunks at a time, so that no gathered rows are stored."""
    n, d = y.shape
    # Two axes ride in one complex number: one gather and one output, which XLA fuses into one loop.
    planes = [lax.complex(y[:, a], y[:, a + 1]) if a + 1 < d else y[:, a] for a in range(0, d, 2)]
    planes = lax.optimization_barrier(planes)

    def pull_along(block: tuple[Array, Array, Array], is_new: Array) -> list[Array]:
        owners, targets, weights = block[0], block[1].T, block[2].T

        def add_part(pulls: list[Array], start: Array, size: int) -> list[Array]:
            def cut(array: Array) -> Array:
                return lax.dynamic_slice_in_dim(array, start, size, axis=-1)

            own = [take(plane, cut(owners)) for plane in planes]

            def add_slot(sums: list[Array], slot: Array) -> list[Array]:
                others, w = (
                    lax.dynamic_slice(a, (slot, start), (1, size))[0] for a in (targets, weights)
                )
                gaps = [a - take(plane, others) for a, plane in zip(own, planes, strict=True)]
                s = sum(a.real**2 + a.imag**2 for a in gaps)
                strength = finite_derivative(functools.partial(f, w), jnp.asarray(s))
                return [total + gap * strength for total, gap in zip(sums, gaps, strict=True)]

            slots = jnp.arange(WIDTH, dtype=jnp.int32)
            sums = fold_terms(add_slot, list(map(jnp.zeros_like, own)), slots)
            return [
                add_at(pull, cut(owners), jnp.where(cut(is_new), total, 0))
                for pull, total in zip(pulls, sums, strict=True)
            ]

        # A large graph's last chunks are mostly spare, so a CPU visits them only if in use.
        size, n_parts = len(owners) // 16, 6 * (len(owners) > _MANY_CHUNKS)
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
