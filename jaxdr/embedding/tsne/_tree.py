"""Repulsion by a tree of three levels (after Barnes and Hut 1986), for 3-D maps and very wide ones.

Along a space-filling curve, rows form leaves, and leaves form branches. A block of rows meets most
branches as single masses, the nearer ones leaf by leaf, and the nearest leaves row by row. It opens
a fixed number of each, so the work has one shape, and grows about as the rows do.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.execution.blocks import map_blocks, map_small, stored
from jaxdr._core.geometry.curves import curve_order
from jaxdr._core.geometry.distances import squared_gap
from jaxdr._core.values.numerics import are_real, matmul, safe_divide, take, top_k
from jaxdr.embedding.tsne._exact import is_wide
from jaxdr.embedding.tsne._kernel import MapKernel, slope

_FAN, _BLOCK = 16, 128
_OPENED = 32, 64
"""Branches, and then leaves, at a breadth of 1."""


class _Nodes(NamedTuple):
    places: Array
    """(nodes, d): the centres of mass."""
    masses: Array
    spreads: Array
    """The mean squared distance of a node's rows from its place."""


def tree_repulsion(y: Array, n: Any, kernel: MapKernel, breadth: int = 1) -> tuple[Array, Array]:
    """Z of the rows that `are_real`, and its gradient. `breadth` multiplies the opened nodes."""
    is_wide_map, order = is_wide(y), curve_order(lax.stop_gradient(y))
    slots = jnp.pad(order, (0, -len(y) % _FAN**2), mode="edge")
    masses = take(are_real(y, n, y.dtype), slots) * are_real(slots, len(y))
    rows = stored(_Nodes(take(y, slots), masses, jnp.zeros_like(masses)))
    levels = _parents(leaves := _parents(rows)), leaves, rows

    def field(block: Array) -> tuple[Array, Array]:
        places, masses = _sources(levels, block, kernel, breadth)
        return _field(block, places, masses, kernel, is_wide_map)

    blocks = rows.places.reshape(-1, _BLOCK, y.shape[1])
    potentials, slopes = map_blocks(
        lambda some: map_small(jax.checkpoint(field), some), blocks, len(blocks)
    )
    z = (potentials.ravel() * masses).sum() - masses.sum() * kernel(jnp.zeros((), y.dtype))
    slopes = slopes.reshape(rows.places.shape) * masses[:, None]
    return z, 2 * jnp.zeros_like(y).at[order].set(slopes[: len(y)], unique_indices=True)


def _families(nodes: _Nodes) -> _Nodes:
    return _Nodes(*(part.reshape(-1, _FAN, *part.shape[1:]) for part in nodes))


def _parents(nodes: _Nodes) -> _Nodes:
    places, masses, spreads = _families(nodes)
    shares = safe_divide(masses, masses.sum(axis=1, keepdims=True))
    centers = (shares[..., None] * places).sum(axis=1)
    spreads = (shares * (spreads + squared_gap(places, centers[:, None]))).sum(axis=1)
    return stored(_Nodes(centers, masses.sum(axis=1), spreads))


def _sources(
    levels: tuple[_Nodes, ...], block: Array, kernel: MapKernel, breadth: int
) -> list[Array]:
    """The places and masses that stand for all rows, as seen from this block."""
    nodes, kept = levels[0], []
    indices = jnp.arange(len(nodes.masses))
    for children, n_opened in zip(levels[1:], _OPENED, strict=True):
        # A single mass is wrong by about its spread times the kernel's curvature.
        gaps = jnp.maximum(_least_down(_squares(block, nodes.places)) - nodes.spreads, 0)
        errors = nodes.masses * nodes.spreads / (kernel.width**2 + gaps) ** 2
        errors = lax.stop_gradient(errors).astype(jnp.float32)
        opened = top_k(errors, min(breadth * n_opened, len(errors)))[1]
        kept.append((nodes.places, nodes.masses.at[opened].set(0)))
        parents = take(indices, opened)
        indices = (parents[:, None] * _FAN + jnp.arange(_FAN)).ravel()
        nodes = _Nodes(*(lax.collapse(take(part, parents), 0, 2) for part in _families(children)))
    # The far ones come first, or a float32 sum would drop them.
    return [jnp.concatenate(parts) for parts in zip(*kept, nodes[:2], strict=True)]


def _least_down(values: Array) -> Array:
    """`values.min(axis=0)`. For many nodes, that would wake a second core for every block."""
    folded = stored(functools.reduce(jnp.minimum, jnp.split(stored(values), 8)))
    return functools.reduce(jnp.minimum, folded)


def _squares(a: Array, b: Array) -> Array:
    """|a_i - b_j|². Axis by axis it is three times as quick."""
    axes = zip(*stored((list(a.T), list(b.T))), strict=True)
    return jnp.asarray(sum((one[:, None] - other) ** 2 for one, other in axes))


def _field(
    block: Array, places: Array, masses: Array, kernel: MapKernel, is_wide_map: Array
) -> tuple[Array, Array]:
    """Σ mass · kernel(|y - place|²) at a block's rows y, and its slope."""
    center = lax.stop_gradient(block[_BLOCK // 2])
    y, places = block - center, places - center
    charges = stored(masses * jnp.c_[masses > 0, squared_gap(places, 0 * center), places].T)

    def sums_of(term: Callable[[Array], Array]) -> Array:
        return stored(matmul(charges, term(_squares(places, y)))).T

    sums = sums_of(lambda s: kernel(s) ** 2 if kernel.is_default else -slope(kernel, s))
    total, squares, moments = sums[:, :1], sums[:, 1], sums[:, 2:]
    slopes = 2 * (moments - y * total)

    def summed() -> Array:
        return sums_of(kernel)[:, 0]

    def inferred() -> Array:  # q = q²(1 + s), whose sum follows from the same product
        return total[:, 0] + squares + (y * (y * total - 2 * moments)).sum(axis=1)

    return lax.cond(is_wide_map, summed, inferred) if kernel.is_default else summed(), slopes
