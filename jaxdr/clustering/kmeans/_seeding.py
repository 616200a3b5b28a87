"""Where the centres start."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.geometry.distances import FEW_COLUMNS, squared_gap
from jaxdr._core.geometry.seeds import plus_plus
from jaxdr._core.values.bundles import Bundle
from jaxdr._core.values.numerics import matmul, power_of_two, top_k
from jaxdr.clustering.kmeans._centers import best_centers
from jaxdr.clustering.kmeans._costs import all_costs, centers_at, uses_means


def first_centers(problem: Bundle, key: Array) -> Array:
    """The start that the problem asks for."""
    x, k = problem.x, problem.n_clusters
    if not isinstance(problem.init, str):
        return problem.init
    if problem.init == "k-means++":
        sizes = problem.n, problem.k, k
        rows = plus_plus(_cost_function(problem), problem.sample_weight, *sizes, key)
        return centers_at(problem.metric, x, rows)
    rows_key, labels_key, update_key = jax.random.split(key, 3)
    lottery = jnp.log(problem.sample_weight) + jax.random.gumbel(rows_key, (len(x),), x.dtype)
    centers = centers_at(problem.metric, x, top_k(lottery, k)[1])
    if problem.init == "random":
        return centers
    labels = jax.random.randint(labels_key, (len(x),), 0, problem.k, jnp.int32)
    return best_centers(problem, centers, labels, update_key)


def _cost_function(problem: Bundle) -> Callable[[Array], Array]:
    """From a few row indices to their (few, n) costs, up to a common factor."""
    x, metric = problem.x, problem.metric
    if not uses_means(metric) or is_sparse(x):
        return lambda trials: (
            all_costs(metric, x, centers_at(metric, x, trials), problem.may_cancel).T
        )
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
