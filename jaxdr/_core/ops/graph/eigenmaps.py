"""A Laplacian eigenmap of each connected part of a graph, all at once and in a bounded time.

The Laplacian never mixes connected components, so one subspace iteration serves them all, if each
is filtered and orthogonalised by its own numbers.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import materialize
from jaxdr._core.arrays.sums import label_totals, run_sums
from jaxdr._core.ops.graph.components import component_roots, connected_components
from jaxdr._core.ops.graph.graph import Graph, degrees_of, weighted_sums
from jaxdr._core.ops.linalg.chebyshev import chebyshev_filter
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.sparse import add_at
from jaxdr._core.values.numerics import (
    Count,
    Valid,
    fixed_noise,
    safe_divide,
    safe_sqrt,
    take,
    valid_mask,
)

_MOST_DEGREE = 24


def weighted_components(graph: Graph) -> tuple[Array, Array]:
    """`Graph.parts`, for which an edge of no weight is none."""
    return connected_components(_weighted_ends(graph), graph._owners, graph.n_rows)


def _weighted_ends(graph: Graph) -> Array:
    return jnp.where(graph._weights > 0, graph._targets, graph._owners)


def eigenmaps_of_components(graph: Graph, guess: Array, n_rounds: Count, n: Valid = None) -> Array:
    """(n, d): from a smooth `guess`, each part's own map, laid beside the others'."""
    (size, d), degrees = guess.shape, degrees_of(graph)
    components = component_roots(_weighted_ends(graph), graph._owners, size)
    degrees = jnp.where(degrees > 0, degrees, 1)[:, None]
    in_part = _sums_within(components)
    shares, times_weights = degrees / in_part(degrees), weighted_sums(graph)

    def laplacian(y: Array) -> Array:
        return y - times_weights(y) / degrees

    def orthonormal(y: Array) -> Array:
        def settle(column: Array, y: Array) -> Array:
            own = lax.dynamic_slice_in_dim(y, column, 1, axis=1)
            products = in_part(shares * own * y)
            square = lax.dynamic_slice_in_dim(products, column, 1, axis=1)
            square = square * (square > 1e-10)  # a part of d rows or fewer runs out of axes
            positions = jnp.arange(d + 2)
            later = y - own * safe_divide(products, square) * (positions > column)
            return jnp.where(positions == column, safe_divide(own, safe_sqrt(square)), later)

        # The first column is the trivial eigenvector, which centres the others.
        return lax.fori_loop(0, d + 2, settle, jnp.c_[jnp.ones_like(degrees), y])[:, 1:]

    def one_round(turn: Array, y: Array) -> Array:
        # A Chebyshev polynomial damps all above the spare column's value, and lifts 0 tenfold.
        y = orthonormal(y)
        moved = materialize(laplacian(y))
        cut = in_part(shares * (y * moved)[:, -1:]).clip(1e-6, 1.5)
        rate = 2 / (2 - cut)
        degree = jnp.where(turn < n_rounds, jnp.maximum(3 / jnp.arccosh(1 + rate * cut), 1), 0)

        most: Count = jnp.minimum(jnp.ceil(degree.max()), _MOST_DEGREE).astype(jnp.int32)
        most = most if tuning().is_cpu else _MOST_DEGREE  # the further steps are 0
        return chebyshev_filter(laplacian, y, cut, rate, degree, most, moved)

    noise = fixed_noise((size, d + 1), guess.dtype)
    start = jnp.c_[guess + 1e-3 * noise[:, :d], noise[:, d:]]
    maps = lax.fori_loop(0, n_rounds + 1, one_round, start)[:, :d]
    return _side_by_side(maps, components, valid_mask(maps, n, jnp.int32))


def _sums_within(components: Array) -> Callable[[Array], Array]:
    """Values -> for each row, their sum over its component, which a GPU adds in a fixed order."""
    size = len(components)
    if tuning().is_cpu:
        return lambda values: take(label_totals(values, components, size), components)
    owners, order = lax.sort((components, jnp.arange(size, dtype=jnp.int32)), num_keys=1)
    sums = run_sums(owners, size, size)
    return lambda values: take(sums(take(values, order)), components)


def _side_by_side(maps: Array, components: Array, is_row: Array) -> Array:
    """From the largest outwards, as a sunflower's seeds lie, with room for each one's rows."""
    size, d = maps.shape
    sizes = add_at(jnp.zeros_like(is_row), components, is_row).astype(maps.dtype)
    shares = sizes / is_row.sum().astype(maps.dtype)
    order = jnp.argsort(-shares, stable=True)
    before = jnp.cumsum(shares[order]) - shares[order]
    reach = jax.ops.segment_max(jnp.abs(maps).max(axis=1), components, size)
    if d == 1:
        centers, radii = 2 * (before + shares[order] / 2)[:, None] - 1, 0.8 * shares
    else:
        angles = math.pi * (3 - 5**0.5) * jnp.arange(size, dtype=maps.dtype)
        centers = jnp.sqrt(before)[:, None] * jnp.c_[jnp.cos(angles), jnp.sin(angles)]
        centers, radii = jnp.pad(centers, ((0, 0), (0, d - 2))), 0.35 * jnp.sqrt(shares)
    centers = jnp.zeros_like(maps).at[order].set(centers)
    return take(centers, components) + maps * take(safe_divide(radii, reach), components)[:, None]
