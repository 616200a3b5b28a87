"""The first mixture: one M-step on hard clusters of the standardised rows."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments.metrics import EUCLIDEAN
from jaxdr._core.execution.blocks import stored
from jaxdr._core.geometry.distances import squared_distances
from jaxdr._core.geometry.nearest import at_their_means, nearest_centers
from jaxdr._core.geometry.seeds import plus_plus
from jaxdr._core.values.bundles import Bundle
from jaxdr._core.values.numerics import are_real, take
from jaxdr.clustering.gaussian_mixture._em import refitted
from jaxdr.clustering.gaussian_mixture._records import Components

_MOST_STEPS = 30


def first_mixture(problem: Bundle, key: Any) -> Components:
    """About the given means, or else about those of k-means."""
    origin, scales = problem.origin, problem.deviations
    if isinstance(problem.init, str):
        rows = jnp.where(problem.shares[:, None] > 0, (problem.x - origin) / scales, 0)
        centers = _k_means(problem, rows, key)
    else:
        centers = (problem.init - origin) / scales
    slots = jnp.arange(len(centers))

    def expect(columns: Array) -> tuple[Array, Array]:
        labels = stored(
            nearest_centers(EUCLIDEAN, stored((columns.T - origin) / scales), centers, problem.k)
        )
        return (slots[:, None] == labels).astype(centers.dtype), jnp.zeros_like(columns[0])

    factors = jnp.diag(problem.units) if problem.covariance in ("full", "tied") else problem.units
    bare = Components(
        are_real(centers, problem.k, centers.dtype),
        origin + centers * scales,
        jnp.broadcast_to(factors, (len(centers), *factors.shape)),
    )
    return refitted(problem, bare, expect)[0]


def _k_means(problem: Bundle, rows: Array, key: Array) -> Array:
    """A rough one, which unlike `kmeans.fit` takes a traced k."""
    weights, k, n_slots = problem.shares, problem.k, problem.n_components

    def advance(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        centers = at_their_means(state[0], rows, weights, k)
        return centers, jnp.square(centers - state[0]).sum(), state[2] + 1

    seeds = plus_plus(
        lambda some: squared_distances(take(rows, some), rows), weights, problem.n, k, n_slots, key
    )
    start = take(rows, seeds), jnp.ones((), rows.dtype), jnp.int32(0)
    return lax.while_loop(
        lambda state: (state[1] > 1e-3) & (state[2] < _MOST_STEPS), advance, start
    )[0]
