"""Where the centres start."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.geometry.distances import FEW_COLUMNS, squared_gap
from jaxdr._core.values.bundles import Bundle
from jaxdr._core.values.numerics import matmul, power_of_two, take, top_k
from jaxdr.clustering.kmeans._centers import best_centers
from jaxdr.clustering.kmeans._costs import all_costs, centers_at, uses_means


def first_centers(problem: Bundle, key: Array) -> Array:
    """The start that the problem asks for."""
    x, k = problem.x, problem.n_clusters
    if not isinstance(problem.init, str):
        return problem.init
    if problem.init == "k-means++":
        return centers_at(problem.metric, x, _plus_plus(problem, key))
    rows_key, labels_key, update_key = jax.random.split(key, 3)
    lottery = jnp.log(problem.sample_weight) + jax.random.gumbel(rows_key, (len(x),), x.dtype)
    centers = centers_at(problem.metric, x, top_k(lottery, k)[1])
    if problem.init == "random":
        return centers
    labels = jax.random.randint(labels_key, (len(x),), 0, problem.k, jnp.int32)
    return best_centers(problem, centers, labels, update_key)


def _plus_plus(problem: Bundle, key: Array) -> Array:
    """Draw a few rows in proportion to their cost, and keep the one that lowers the loss most."""
    weights, n_slots, costs_to = problem.sample_weight, problem.n_clusters, _cost_function(problem)
    tries, n_tries = jnp.arange(2 + int(math.log(n_slots))), 2 + jnp.log(problem.k).astype(int)
    uniform = jax.random.uniform(key, (n_slots * 2 * len(tries),), weights.dtype)
    # Laid out by the real numbers of centres and tries, so that padding changes no draw.
    uniform = take(uniform, jnp.arange(2 * n_slots).reshape(-1, 2, 1) * n_tries + tries, "clip")

    def pick(index: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        costs, chosen = state
        odds = weights * jnp.maximum(costs, 0)
        trials = _draw(
            jnp.where((index == 0) | ~odds.any(), weights, odds), problem.n, uniform[index]
        )
        outcomes = jnp.minimum(costs, costs_to(trials))
        losses = jnp.where(tries < n_tries, (outcomes * weights).sum(axis=1), jnp.inf)
        best = jnp.where(index == 0, 0, losses.argmin())
        return outcomes[best], chosen.at[index].set(trials[best].astype(jnp.int32))

    start = jnp.full_like(weights, jnp.inf), jnp.zeros(n_slots, jnp.int32)
    return lax.fori_loop(0, problem.k, pick, start)[1]


def _cost_function(problem: Bundle) -> Callable[[Array], Array]:
    """From a few row indices to their (few, n) costs, up to a common factor."""
    x, metric = problem.x, problem.metric
    if not uses_means(metric) or is_sparse(x):
        return lambda trials: all_costs(metric, x, centers_at(metric, x, trials)).T
    inverse = 1 / power_of_two(problem.spread)
    if x.shape[1] <= FEW_COLUMNS:
        return lambda trials: squared_gap(x[trials][:, None] * inverse, x * inverse)
    # |x - c|² = |x - o|² + |c - o|² - 2 (x - o)·(c - o), with the last term's o moved outside so
    # that each seed is one product with x itself. That costs digits, which odds can spare.
    middle, weights = problem.n // 2, problem.sample_weight
    origin = x[jnp.where(weights[middle] > 0, middle, weights.argmax())]
    squares = map_blocks(
        lambda rows: squared_gap(rows * inverse, origin * inverse), x, block_rows(x.shape[1])
    )

    def costs_to(trials: Array) -> Array:
        offsets = (x[trials] - origin) * inverse
        products = matmul(x, offsets.T).T - matmul(offsets, origin)[:, None]
        return jnp.maximum(squares + squares[trials][:, None] - 2 * inverse * products, 0)

    return costs_to


def _draw(odds: Array, n: Any, uniform: Array) -> Array:
    """Rows in proportion to `odds`: one of √n runs, then a row. One long cumsum is far slower."""

    def choose(odds: Array, uniform: Array) -> Array:
        ends = jnp.cumsum(odds, axis=-1)
        is_reached = (ends >= uniform[:, None] * ends[..., -1:]) & (odds > 0)
        return is_reached.argmax(axis=-1)

    most = math.isqrt(len(odds))
    length, odds = jnp.minimum(jnp.sqrt(n).astype(int), most), jnp.pad(odds, (0, 4 * most))
    runs = jax.vmap(lambda run: lax.dynamic_slice_in_dim(odds, run * length, most))(
        jnp.arange(most + 2)
    )
    runs = jnp.where(jnp.arange(most) < length, runs, 0)
    chosen = choose(runs.sum(axis=1), uniform[0])
    return chosen * length + choose(runs[chosen], uniform[1])
