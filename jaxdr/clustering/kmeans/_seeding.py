"""The initialisation of the centres."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core import arrays, is_sparse, ops
from jaxdr.clustering.kmeans._centers import best_centers
from jaxdr.clustering.kmeans._costs import all_costs, centers_at, uses_means
from jaxdr.clustering.kmeans._records import Problem


def first_centers(problem: Problem, key: Array) -> Array:
    """The initial centres that the problem asks for."""
    x, k = problem.x, problem.capacity
    if problem.start is not None:
        return problem.start
    if problem.init == "k-means++" and problem.has_many_centers:
        rows = ops.Vicinities.seeds(x, problem.sample_weight, problem.n_clusters, k, key)
        return centers_at(problem.metric, x, rows)
    if problem.init == "k-means++":
        sizes = problem.n, problem.n_clusters, k
        rows = ops.plus_plus(_cost_function(problem), problem.sample_weight, *sizes, key)
        return centers_at(problem.metric, x, rows)
    rows_key, labels_key, update_key = jax.random.split(key, 3)
    lottery = jnp.log(problem.sample_weight) + jax.random.gumbel(
        rows_key, (len(x),), problem.spread.dtype
    )
    centers = centers_at(problem.metric, x, arrays.top_k(lottery, k)[1])
    if problem.init == "random":
        return centers
    labels = jax.random.randint(labels_key, (len(x),), 0, problem.n_clusters, jnp.int32)
    return best_centers(problem, centers, labels, update_key)


def _cost_function(problem: Problem) -> Callable[[Array], Array]:
    """From a few row indices to their (few, n) costs, up to a common factor."""
    x, metric = problem.x, problem.metric
    if not uses_means(metric) or is_sparse(x):
        return lambda trials: all_costs(metric, x, centers_at(metric, x, trials), problem.sparse).T
    inverse = 1 / arrays.power_of_two(problem.spread)
    if x.shape[1] <= ops.FEW_COLUMNS:
        return lambda trials: ops.squared_distance(x[trials][:, None] * inverse, x * inverse)
    # |x - c|² = |x - o|² + |c - o|² - 2 (x - o)·(c - o), with the last term's o moved outside so
    # that each seed is one product with x itself. That costs digits, which odds can spare.
    middle, weights = problem.n // 2, problem.sample_weight
    origin = arrays.as_floats(x[jnp.where(weights[middle] > 0, middle, weights.argmax())])
    size = len(x) if x.dtype == origin.dtype else arrays.block_rows(x.shape[1])
    squares = arrays.map_blocks(
        lambda rows: ops.squared_distance(rows * inverse, origin * inverse),
        x,
        arrays.block_rows(x.shape[1]),
    )

    def costs_to(trials: Array) -> Array:
        offsets = (x[trials] - origin) * inverse
        products = arrays.map_blocks(lambda rows: arrays.matmul(rows, offsets.T), x, size)
        products = products.T - arrays.matmul(offsets, origin)[:, None]
        return jnp.maximum(squares + squares[trials][:, None] - 2 * inverse * products, 0)

    return costs_to
