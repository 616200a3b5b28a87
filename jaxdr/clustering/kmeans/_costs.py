"""The cost f(row, centre): the squared distance if Euclidean, and otherwise the distance."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import sparse
from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.execution.blocks import arg_min, block_rows, map_blocks
from jaxdr._core.geometry.distances import distance_table, paired, squared_gap
from jaxdr._core.geometry.nearest import absent, nearest_centers
from jaxdr._core.values.numerics import safe_divide, safe_sqrt, take, unit_rows


def uses_means(metric: Metric) -> bool:
    """Whether the best centre is a mean (of unit rows, for the cosine)."""
    return metric.name in ("euclidean", "cosine")


def as_clustered(metric: Metric, x: Any) -> Any:
    """Dense or sparse rows, which under the cosine are scaled to length 1."""
    if metric.name != "cosine":
        return x
    if not is_sparse(x):
        return unit_rows(x)
    x = sparse.scale_rows(x, safe_divide(1, lax.stop_gradient(sparse.row_sizes(x))))
    return sparse.scale_rows(x, safe_divide(1, safe_sqrt(sparse.row_squares(x))))


def centers_at(metric: Metric, x: Any, indices: Array) -> Array:
    """Centres that sit on the given rows."""
    if metric.name == "precomputed":
        return jax.nn.one_hot(indices, len(x), dtype=x.dtype)
    return sparse.dense_rows(x, indices) if is_sparse(x) else take(x, indices)


def all_costs(metric: Metric, x: Any, centers: Array) -> Array:
    """(n, k). Sparse rows under the cosine must have length 1."""
    if metric.name == "precomputed":
        return x[:, centers.argmax(axis=1)]
    if not is_sparse(x):
        distances = distance_table(metric, x, centers)
        return distances**2 if metric.name == "euclidean" else distances
    if metric.name == "cosine":
        return jnp.maximum(1 - x @ unit_rows(centers).T, 0)
    squares = sparse.row_squares(x)[:, None] + (centers * centers).sum(axis=1)
    return jnp.maximum(squares - x @ (2 * centers.T), 0)


def assign(metric: Metric, x: Any, centers: Array, k: Any = None) -> Array:
    """Each row's cheapest among the first k centres."""
    if metric.name == "precomputed" or is_sparse(x):
        return arg_min(lax.stop_gradient(all_costs(metric, x, centers)) + absent(centers, k))[1]
    return nearest_centers(metric, x, centers, k)


def own_costs(metric: Metric, x: Any, centers: Array, labels: Array, unit: Any = 1) -> Array:
    """(n,): each row's cost at the centre that `labels` names; over `unit`², if Euclidean."""
    if metric.name == "precomputed" or is_sparse(x):
        costs = jnp.take_along_axis(all_costs(metric, x, centers), labels[:, None], axis=1)[:, 0]
        return costs / unit / unit if metric.name == "euclidean" else costs

    def block_costs(block: tuple[Array, Array]) -> Array:
        rows, own = block[0], take(centers, block[1], "clip")
        if metric.name == "euclidean":
            return squared_gap(rows * (1 / unit), own * (1 / unit))
        return paired(metric, rows, own)

    return map_blocks(block_costs, (x, labels), block_rows(x.shape[1]))
