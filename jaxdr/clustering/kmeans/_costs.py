"""The cost f(row, centre): the squared distance if Euclidean, and otherwise the distance."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import Metric, Scalar, arrays, is_sparse, ops, sparse
from jaxdr.clustering.kmeans._records import Problem

_CAREFUL = ops.SparseCenters()


def uses_means(metric: Metric) -> bool:
    """Whether the best centre is a mean (of unit rows, for the cosine)."""
    return metric.name in ("euclidean", "cosine")


def as_clustered(metric: Metric, x: Any) -> Any:
    """Dense or sparse rows, which under the cosine are scaled to length 1."""
    if metric.name != "cosine":
        return x
    return sparse.unit_rows(x) if is_sparse(x) else arrays.unit_rows(x)


def centers_at(metric: Metric, x: Any, indices: Array) -> Array:
    """Centres that sit on the given rows."""
    if metric.name == "precomputed":
        return jax.nn.one_hot(indices, len(x), dtype=x.dtype)
    return (
        sparse.dense_rows(x, indices) if is_sparse(x) else arrays.as_floats(arrays.take(x, indices))
    )


def all_costs(metric: Metric, x: Any, centers: Array, how: ops.SparseCenters = _CAREFUL) -> Array:
    """(n, k). Sparse rows under the cosine must have length 1."""
    if metric.name == "precomputed":
        return x[:, centers.argmax(axis=1)]
    if not is_sparse(x):
        distances = ops.distance_table(metric, x, centers)
        return distances**2 if metric.name == "euclidean" else distances
    if metric.name == "cosine":
        return how.squares(x, arrays.unit_rows(centers)) / 2
    return how.squares(x, centers)


def cheapest_centers(
    metric: Metric, x: Any, centers: Array, k: Any = None, how: ops.SparseCenters = _CAREFUL
) -> Array:
    """Each row's cheapest among the first k centres."""
    if metric.name == "precomputed" or is_sparse(x):
        costs = lax.stop_gradient(all_costs(metric, x, centers, how))
        return arrays.arg_min(jnp.where(arrays.valid_mask(centers, k), costs, jnp.inf))[1]
    return ops.nearest_centers(metric, x, centers, k)


def own_costs(metric: Metric, x: Any, centers: Array, labels: Array, unit: Scalar = 1) -> Array:
    """(n,): each row's cost at the centre that `labels` names; over `unit`², if Euclidean."""
    if is_sparse(x) and metric.name == "euclidean":
        return _CAREFUL.own_squares(x, centers, labels, 1 / unit)
    if is_sparse(x):
        return _CAREFUL.own_squares(x, arrays.unit_rows(centers), labels) / 2
    if metric.name == "precomputed":
        return jnp.take_along_axis(all_costs(metric, x, centers), labels[:, None], axis=1)[:, 0]

    def block_costs(block: tuple[Array, Array]) -> Array:
        rows, own = arrays.as_floats(block[0]), arrays.take(centers, block[1], "clip")
        if metric.name == "euclidean":
            return ops.squared_distance(rows * (1 / unit), own * (1 / unit))
        return ops.paired(metric, rows, own)

    return arrays.map_blocks(block_costs, (x, labels), arrays.block_rows(x.shape[1]))


def nearest_centers(problem: Problem, centers: Array) -> Array:
    """(n,): the label of each of the problem's rows."""
    return cheapest_centers(problem.metric, problem.x, centers, problem.n_clusters, problem.sparse)


def scaled_costs(problem: Problem, centers: Array, labels: Array) -> Array:
    """Each row's weighted cost, in a unit that neither overflows nor underflows."""
    unit = arrays.power_of_two(problem.spread)
    costs = own_costs(problem.metric, problem.x, centers, labels, unit)
    return jnp.where(problem.sample_weight > 0, problem.sample_weight * costs, 0)


def summed_costs(problem: Problem, centers: Array, labels: Array) -> tuple[Array, Array]:
    """The loss, and the same in a unit in which it cannot underflow."""
    is_squared = problem.metric.name == "euclidean"
    unit = jnp.minimum(arrays.power_of_two(problem.spread), 1) if is_squared else 1
    costs = own_costs(problem.metric, problem.x, centers, labels, unit)
    costs = jnp.where(jnp.isinf(costs) & (problem.sample_weight == 0), 0, costs)
    scaled = (problem.sample_weight * costs).sum()
    return arrays.times_square(scaled, unit), scaled
