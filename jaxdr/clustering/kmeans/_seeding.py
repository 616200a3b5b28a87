"""Where the centres start."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.execution.programs import Bundle
from jaxdr._core.geometry.distances import FEW_COLUMNS, squared_gap
from jaxdr._core.values.numerics import matmul, power_of_two, top_k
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
    labels = jax.random.randint(labels_key, (len(x),), 0, k, jnp.int32)
    return best_centers(problem, centers, labels, update_key)


def _plus_plus(problem: Bundle, key: Array) -> Array:
    """Draw a few rows in proportion to their cost, and keep the one that lowers the loss most."""
    weights, k, costs_to = problem.sample_weight, problem.n_clusters, _cost_function(problem)

    def pick(costs: Array, draws: tuple[Array, Array]) -> tuple[Array, Array]:
        is_first, uniform = draws
        odds = weights * jnp.maximum(costs, 0)
        trials = _draw(jnp.where(is_first | ~odds.any(), weights, odds), uniform)
        outcomes = jnp.minimum(costs, costs_to(trials))
        best = jnp.where(is_first, 0, (outcomes * weights).sum(axis=1).argmin())
        return outcomes[best], trials[best]

    uniform = jax.random.uniform(key, (k, 2, 2 + int(math.log(k))), weights.dtype)
    return lax.scan(pick, jnp.full_like(weights, jnp.inf), (jnp.arange(k) == 0, uniform))[1]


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
    origin = x[len(x) // 2]
    squares = map_blocks(
        lambda rows: squared_gap(rows * inverse, origin * inverse), x, block_rows(x.shape[1])
    )

    def costs_to(trials: Array) -> Array:
        offsets = (x[trials] - origin) * inverse
        products = matmul(x, offsets.T).T - matmul(offsets, origin)[:, None]
        return jnp.maximum(squares + squares[trials][:, None] - 2 * inverse * products, 0)

    return costs_to


def _draw(odds: Array, uniform: Array) -> Array:
    """Indices in proportion to `odds`: a run of rows, then a row. One long cumsum is far slower."""

    def choose(odds: Array, uniform: Array) -> Array:
        ends = jnp.cumsum(odds, axis=-1)
        is_reached = (ends >= uniform[:, None] * ends[..., -1:]) & (odds > 0)
        return is_reached.argmax(axis=-1)

    length = math.isqrt(len(odds))
    runs = jnp.pad(odds, (0, -len(odds) % length)).reshape(-1, length)
    chosen = choose(runs.sum(axis=1), uniform[0])
    return chosen * length + choose(runs[chosen], uniform[1])
