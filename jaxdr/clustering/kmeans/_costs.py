"""The cost f(row, centre): the squared distance if Euclidean, and otherwise the distance."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import sparse
from jaxdr._core.arguments.metrics import EUCLIDEAN, Metric
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.execution.blocks import arg_min, block_rows, map_blocks
from jaxdr._core.geometry.distances import distance_table, paired, squared_gap
from jaxdr._core.geometry.nearest import absent, nearest_centers
from jaxdr._core.geometry.sparse_gaps import gap_of, quantum_for, stored_parts, whole_parts
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.numerics import take, unit_rows


def uses_means(metric: Metric) -> bool:
    """Whether the best centre is a mean (of unit rows, for the cosine)."""
    return metric.name in ("euclidean", "cosine")


def as_clustered(metric: Metric, x: Any) -> Any:
    """Dense or sparse rows, which under the cosine are scaled to length 1."""
    if metric.name != "cosine":
        return x
    return sparse.unit_rows(x) if is_sparse(x) else unit_rows(x)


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
    if is_sparse(x) and metric.name == "euclidean":
        return _sparse_squares(x, centers, labels, 1 / unit)
    if metric.name == "precomputed" or is_sparse(x):
        return jnp.take_along_axis(all_costs(metric, x, centers), labels[:, None], axis=1)[:, 0]

    def block_costs(block: tuple[Array, Array]) -> Array:
        rows, own = block[0], take(centers, block[1], "clip")
        if metric.name == "euclidean":
            return squared_gap(rows * (1 / unit), own * (1 / unit))
        return paired(metric, rows, own)

    return map_blocks(block_costs, (x, labels), block_rows(x.shape[1]))


def _sparse_squares(x: SparseRows, centers: Array, labels: Array, factor: Any) -> Array:
    (values, columns, rows), centers = sparse.entries(x), centers * factor
    quanta, own = quantum_for(jnp.square(centers).sum(axis=1, keepdims=True)), take(labels, rows)
    theirs = take(centers, (own[:, None], columns), "clip")
    parts = stored_parts(jnp.square, values * factor, theirs, take(quanta, own, "clip"))
    whole = [part.sum(axis=1)[labels] for part in whole_parts(jnp.square, centers, quanta)]
    return gap_of([sparse.sum_chunks(x, part.sum(axis=1)) for part in parts], whole)


def are_labels_blurred(x: SparseRows, centers: Array, k: Any, weights: Array, loss: Array) -> Array:
    """Whether the rounding of expanded squares, which chose the labels, could show in the loss."""
    errors = 4 * jnp.finfo(x.dtype).eps * sparse.row_squares(x)
    costs = all_costs(EUCLIDEAN, x, centers) + absent(centers, k)
    is_tied = (costs <= (costs.min(axis=1) + errors)[:, None]).sum(axis=1) > 1
    return (loss > 0) & ((weights * errors * is_tied).sum() > 0.01 * loss)
