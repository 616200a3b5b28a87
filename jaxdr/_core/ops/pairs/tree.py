"""A sum over all pairs by a tree of three levels (after Barnes and Hut 1986).

Along a space-filling curve, rows form leaves, and leaves form branches. A block of rows meets most
branches as single masses, the nearer ones leaf by leaf, and the nearest leaves row by row. It opens
a fixed number of each, so the work has one shape, and grows about as the rows do.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import map_blocks, map_small, materialize
from jaxdr._core.arrays.top_k import top_k
from jaxdr._core.ops.geometry.curves import curve_order
from jaxdr._core.ops.geometry.distances import squared_distance
from jaxdr._core.ops.pairs.elementwise import OfSquares, width_of
from jaxdr._core.ops.pairs.tiles import field_at, squares_between
from jaxdr._core.values.numerics import Count, safe_divide, take, valid_mask

_FAN, _BLOCK = 16, 128
_OPENED = 32, 64
"""Branches, and then leaves, at a breadth of 1."""


class _Nodes(NamedTuple):
    coordinates: Array
    """(nodes, d): the centres of mass."""
    masses: Array
    spreads: Array
    """The mean squared distance of a node's rows from its place."""


def tree_sum_and_gradient(
    y: Array, n: Count, f: OfSquares, breadth: int = 1
) -> tuple[Array, Array]:
    """Σ f(s_ij) over the valid i ≠ j, and its gradient. `breadth` multiplies the opened nodes."""
    width, order = width_of(f, y), curve_order(lax.stop_gradient(y))
    slots = jnp.pad(order, (0, -len(y) % _FAN**2), mode="edge")
    masses = take(valid_mask(y, n, y.dtype), slots) * valid_mask(slots, len(y))
    rows = materialize(_Nodes(take(y, slots), masses, jnp.zeros_like(masses)))
    levels = _parents(leaves := _parents(rows)), leaves, rows

    def field(block: Array) -> tuple[Array, Array]:
        coordinates, masses = _sources(levels, block, width, breadth)
        center = lax.stop_gradient(block[_BLOCK // 2])
        return field_at(block - center, coordinates - center, f, masses)

    blocks = rows.coordinates.reshape(-1, _BLOCK, y.shape[1])
    potentials, gradients = map_blocks(
        lambda some: map_small(jax.checkpoint(field), some), blocks, len(blocks)
    )
    z = (potentials.ravel() * masses).sum() - masses.sum() * f(jnp.zeros((), y.dtype))
    gradients = gradients.reshape(rows.coordinates.shape) * masses[:, None]
    return z, 2 * jnp.zeros_like(y).at[order].set(gradients[: len(y)], unique_indices=True)


def _families(nodes: _Nodes) -> _Nodes:
    return _Nodes(*(part.reshape(-1, _FAN, *part.shape[1:]) for part in nodes))


def _parents(nodes: _Nodes) -> _Nodes:
    coordinates, masses, spreads = _families(nodes)
    shares = safe_divide(masses, masses.sum(axis=1, keepdims=True))
    centers = (shares[..., None] * coordinates).sum(axis=1)
    spreads = (shares * (spreads + squared_distance(coordinates, centers[:, None]))).sum(axis=1)
    return materialize(_Nodes(centers, masses.sum(axis=1), spreads))


def _sources(levels: tuple[_Nodes, ...], block: Array, width: Array, breadth: int) -> list[Array]:
    """The coordinates and masses that stand for all rows, as seen from this block."""
    nodes, kept = levels[0], []
    indices = jnp.arange(len(nodes.masses))
    for children, n_opened in zip(levels[1:], _OPENED, strict=True):
        # A single mass is wrong by about its spread times the kernel's curvature.
        gaps = jnp.maximum(
            _least_down(squares_between(block, nodes.coordinates)) - nodes.spreads, 0
        )
        errors = nodes.masses * nodes.spreads / (width**2 + gaps) ** 2
        errors = lax.stop_gradient(errors).astype(jnp.float32)
        opened = top_k(errors, min(breadth * n_opened, len(errors)))[1]
        kept.append((nodes.coordinates, nodes.masses.at[opened].set(0)))
        parents = take(indices, opened)
        indices = (parents[:, None] * _FAN + jnp.arange(_FAN)).ravel()
        nodes = _Nodes(*(lax.collapse(take(part, parents), 0, 2) for part in _families(children)))
    # The far ones come first, or a float32 sum would drop them.
    return [jnp.concatenate(parts) for parts in zip(*kept, nodes[:2], strict=True)]


def _least_down(values: Array) -> Array:
    """`values.min(axis=0)`. For many nodes, that would wake a second core for every block."""
    folded = materialize(functools.reduce(jnp.minimum, jnp.split(materialize(values), 8)))
    return functools.reduce(jnp.minimum, folded)
