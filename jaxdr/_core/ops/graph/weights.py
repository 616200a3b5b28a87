"""From the distances in lists of neighbours to the weights of a graph's edges."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import block_rows, map_blocks
from jaxdr._core.arrays.derivatives import in_own_rule
from jaxdr._core.ops.graph.graph import Graph, undirected
from jaxdr._core.ops.graph.layout import MANY_ROWS
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.roles import Role
from jaxdr._core.values.numerics import Count, Valid, power_of_two, safe_divide, valid_mask


def in_own_unit(distances: Array) -> tuple[Array, Array]:
    """Lists (k, rows) scaled to at most 1, with absent entries at the longest; and 1 if listed."""
    is_listed = distances != jnp.inf
    longest = jnp.where(is_listed, distances, 0).max(axis=0)
    scaled = jnp.where(is_listed, distances, longest) / power_of_two(longest)
    return scaled, is_listed.astype(distances.dtype)


def memberships(distances: Array) -> Array:
    """(n, k): the weights that rows give their neighbours."""
    return map_blocks(
        lambda block: _memberships(block.T).T, distances, block_rows(8 * distances.shape[1])
    )


def _memberships(distances: Array) -> Array:
    distances, is_listed = in_own_unit(distances)
    nearest = jnp.where(distances > 0, distances, 1).min(axis=0)
    excess = jnp.where(distances > nearest, distances - nearest, 0)
    target = jnp.log2(is_listed.sum(axis=0) + 1)

    def weights_at(log_rate: Array) -> Array:
        return jnp.exp(-jnp.minimum(jnp.exp(log_rate) * excess, 50)) * is_listed

    def surplus_at(log_rate: Array) -> tuple[Array, Array]:
        weights = weights_at(log_rate)
        return weights.sum(axis=0) - target, (weights * excess).sum(axis=0) * jnp.exp(log_rate)

    return weights_at(root_of(surplus_at, jnp.full_like(nearest, 8), 16, 14))


def root_of(
    falling: Callable[[Array], tuple[Array, Array]], middle: Array, reach: float, n_halvings: int
) -> Array:
    """Each row's zero within `reach` of `middle`. `falling` gives f and minus its derivative."""

    def bisect(halving: Array, guess: Array) -> Array:
        step = reach / 2 * 0.5 ** halving.astype(guess.dtype)
        return guess + jnp.where(falling(guess)[0] > 0, step, -step)

    root = lax.fori_loop(0, n_halvings, bisect, middle)
    for _ in range(1 if root.dtype == jnp.float32 else 2):
        root += _newton_step(*falling(root))
    function, given = jax.closure_convert(falling, root)
    return _at_root(function, lax.stop_gradient(root), given)


def _newton_step(value: Array, fall: Array, change: Array | None = None) -> Array:
    """The move that undoes a `change` in f, by default all of it. It is 0 away from a root."""
    is_near = (jnp.abs(value) < 0.01 * fall) & (fall > 1e-6)
    return safe_divide(value if change is None else change, fall * is_near)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _at_root(falling: Callable, root: Array, given: list[Array]) -> Array:
    return root


@_at_root.defjvp
@at_full_precision
def _at_root_jvp(falling: Callable, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    root = in_own_rule(lambda: _at_root(falling, *primals))
    (value, fall), changes = jax.jvp(lambda given: falling(root, *given), primals[1:], tangents[1:])
    return root, _newton_step(value, fall, changes[0])


def edge_ends(indices: Array, distances: Array, n: Valid) -> Array:
    """The lists of the valid rows. Other entries name their own row, and are no edge."""
    is_edge = valid_mask(indices, n)[:, None] & (distances != jnp.inf)
    return jnp.where(is_edge, indices, jnp.arange(len(indices), dtype=indices.dtype)[:, None])


def either(a: Array, b: Array) -> Array:
    """The chance of at least one of two independent events."""
    return a + b - a * b


def fuzzy_graph(indices: Array, distances: Array, n: Count) -> Graph:
    """UMAP's weights for the valid rows."""
    if len(indices) < MANY_ROWS:
        return _small_fuzzy_graph(indices, distances, n)
    return undirected(*_directed_memberships(indices, distances, n), either)


@compiled(Role.STAGE)
def _small_fuzzy_graph(indices: Array, distances: Array, n: Count) -> Graph:
    return undirected(*_directed_memberships(indices, distances, n), either)


@compiled(Role.STAGE)
def _directed_memberships(indices: Array, distances: Array, n: Count) -> tuple[Array, Array]:
    weights = memberships(distances)
    return edge_ends(indices, distances, n), jnp.where(weights > 1e-12, weights, 0)


def closeness(distances: Array) -> Array:
    """(n, k): exp(-d² / s), with s the mean of a row's d²."""
    distances, is_listed = in_own_unit(distances.T)
    squares = jnp.square(distances) * is_listed
    means = safe_divide(squares.sum(axis=0), is_listed.sum(axis=0))
    return (jnp.exp(-safe_divide(squares, means)) * is_listed).T


def gaussian_graph(indices: Array, distances: Array, n: Valid) -> Graph:
    """The mean of the `closeness` that two rows give each other, if they `valid_mask`."""
    return undirected(*_halved_closeness(indices, distances, n), _sum)


@compiled(Role.STAGE)
def _halved_closeness(indices: Array, distances: Array, n: Valid) -> tuple[Array, Array]:
    return edge_ends(indices, distances, n), closeness(distances) / 2


def _sum(a: Array, b: Array) -> Array:
    return a + b
