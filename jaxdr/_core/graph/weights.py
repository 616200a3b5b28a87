"""From the distances in lists of neighbours to the weights of a graph's edges."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.execution.programs import compiled
from jaxdr._core.graph.graph import Graph, undirected
from jaxdr._core.values.numerics import are_real, power_of_two, safe_divide


def memberships(distances: Array) -> Array:
    """(n, k): the weights that rows give their neighbours."""
    return map_blocks(
        lambda block: _memberships(block.T).T, distances, block_rows(8 * distances.shape[1])
    )


def _memberships(distances: Array) -> Array:
    distances = distances / power_of_two(distances.max(axis=0))
    nearest = jnp.where(distances > 0, distances, 1).min(axis=0)
    excess, target = (
        jnp.where(distances > nearest, distances - nearest, 0),
        math.log2(len(distances) + 1),
    )

    def weigh(log_rate: Array, excess: Array) -> Array:
        return jnp.exp(-jnp.minimum(jnp.exp(log_rate) * excess, 50))

    def bisect(halving: Array, log_rate: Array) -> Array:
        is_too_wide = weigh(log_rate, lax.stop_gradient(excess)).sum(axis=0) > target
        return log_rate + jnp.where(is_too_wide, 8, -8) * 0.5 ** halving.astype(excess.dtype)

    # Bisection has no derivative. The Newton steps after it add digits, and bring the right one.
    log_rate = lax.stop_gradient(lax.fori_loop(0, 14, bisect, jnp.full_like(nearest, 8)))
    for _ in range(1 if excess.dtype == jnp.float32 else 2):
        weights = weigh(log_rate, excess)
        surplus, slope = (
            weights.sum(axis=0) - target,
            (weights * excess).sum(axis=0) * jnp.exp(log_rate),
        )
        log_rate += safe_divide(
            surplus, lax.stop_gradient(slope * (jnp.abs(surplus) < 0.01 * slope))
        )
    return weigh(log_rate, excess)


def either(a: Array, b: Array) -> Array:
    """The chance of at least one of two independent events."""
    return a + b - a * b


@compiled
def fuzzy_graph(indices: Array, distances: Array, n: Any) -> Graph:
    """UMAP's weights for the first n rows."""
    weights = memberships(distances)
    is_kept = are_real(weights, n)[:, None] & (weights > 1e-12)
    return undirected(indices, jnp.where(is_kept, weights, 0), either)


def closeness(distances: Array) -> Array:
    """(n, k): exp(-d² / s), with s the mean of a row's d²."""
    squares = jnp.square(distances / power_of_two(distances.max(axis=1, keepdims=True)))
    return jnp.exp(-safe_divide(squares, squares.mean(axis=1, keepdims=True)))


def gaussian_graph(indices: Array, distances: Array) -> Graph:
    """The mean of the `closeness` that two rows give each other."""
    return undirected(indices, _halved_closeness(distances), jnp.add)


@compiled
def _halved_closeness(distances: Array) -> Array:
    return closeness(distances) / 2
