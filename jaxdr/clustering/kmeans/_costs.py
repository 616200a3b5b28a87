"""The cost f(row, centre): the squared distance if Euclidean, and otherwise the distance."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import Metric, Rows, Scalar, SparseRows, checks, is_sparse, ops, sparse

_LEAST_DIGITS = 4e4
"""A cost is kept if it is this many times its own rounding."""


def uses_means(metric: Metric) -> bool:
    """Whether the best centre is a mean (of unit rows, for the cosine)."""
    return metric.name in ("euclidean", "cosine")


def as_clustered(metric: Metric, x: Any) -> Any:
    """Dense or sparse rows, which under the cosine are scaled to length 1."""
    if metric.name != "cosine":
        return x
    return sparse.unit_rows(x) if is_sparse(x) else ops.unit_rows(x)


def centers_at(metric: Metric, x: Any, indices: Array) -> Array:
    """Centres that sit on the given rows."""
    if metric.name == "precomputed":
        return jax.nn.one_hot(indices, len(x), dtype=x.dtype)
    return sparse.dense_rows(x, indices) if is_sparse(x) else ops.take(x, indices)


def all_costs(metric: Metric, x: Any, centers: Array, may_cancel: bool = True) -> Array:
    """(n, k). Sparse rows under the cosine must have length 1."""
    if metric.name == "precomputed":
        return x[:, centers.argmax(axis=1)]
    if not is_sparse(x):
        distances = ops.distance_table(metric, x, centers)
        return distances**2 if metric.name == "euclidean" else distances
    if metric.name == "cosine":
        return _sparse_table(x, ops.unit_rows(centers), may_cancel) / 2
    return _sparse_table(x, centers, may_cancel)


def squares_may_cancel(x: Rows) -> bool:
    """Whether sparse rows lie far nearer to each other than to 0, as a sample of them shows.

    Others need no second, careful measure, and their fit does not compile one.
    """
    if not (is_sparse(x) and checks.is_concrete(x)):
        return is_sparse(x)
    rows = x.to_scipy().astype(float)
    norms = rows.power(2).sum(axis=1)
    sample = np.r_[ops.spread_rows(len(x), min(len(x), 12)), np.argsort(norms)[-4:]]
    squares = norms[:, None] + norms[sample] - 2 * (rows @ rows[sample].T).toarray()
    least, most = 1e-15 * norms[sample], _LEAST_DIGITS * np.finfo(x.dtype).eps * norms[sample]
    is_blurred = (squares > least) & (squares < most)
    return bool((is_blurred.sum(axis=0) > 1).any())


def _sparse_table(x: SparseRows, centers: Array, may_cancel: bool) -> Array:
    """|x|² + |c|² - 2 x·c. Where that cancels, as it does far from 0, measure again with care."""
    norms = sparse.row_squares(x)[:, None]
    table = jnp.maximum(norms + (centers * centers).sum(axis=1) - x @ (2 * centers.T), 0)
    if not may_cancel:
        return table
    is_blurred = table < _LEAST_DIGITS * jnp.finfo(x.dtype).eps * norms

    def to_center(each: tuple[Array, Array, Array]) -> Array:
        center, costs, is_blurred = each

        def measured() -> Array:
            squares = _sparse_squares(x, center[None], jnp.zeros(len(x), jnp.int32), 1)
            return jnp.where(is_blurred, squares, costs)

        return lax.cond(ops.most_in_batch(is_blurred.any()), measured, lambda: costs)

    return lax.map(to_center, (centers, table.T, is_blurred.T)).T


def assign(metric: Metric, x: Any, centers: Array, k: Any = None, may_cancel: bool = True) -> Array:
    """Each row's cheapest among the first k centres."""
    if metric.name == "precomputed" or is_sparse(x):
        costs = lax.stop_gradient(all_costs(metric, x, centers, may_cancel))
        return ops.arg_min(costs + ops.absent(centers, k))[1]
    return ops.nearest_centers(metric, x, centers, k)


def own_costs(metric: Metric, x: Any, centers: Array, labels: Array, unit: Scalar = 1) -> Array:
    """(n,): each row's cost at the centre that `labels` names; over `unit`², if Euclidean."""
    if is_sparse(x) and metric.name == "euclidean":
        return _sparse_squares(x, centers, labels, 1 / unit)
    if is_sparse(x):
        return _sparse_squares(x, ops.unit_rows(centers), labels, 1) / 2
    if metric.name == "precomputed":
        return jnp.take_along_axis(all_costs(metric, x, centers), labels[:, None], axis=1)[:, 0]

    def block_costs(block: tuple[Array, Array]) -> Array:
        rows, own = block[0], ops.take(centers, block[1], "clip")
        if metric.name == "euclidean":
            return ops.squared_distance(rows * (1 / unit), own * (1 / unit))
        return ops.paired(metric, rows, own)

    return ops.map_blocks(block_costs, (x, labels), ops.block_rows(x.shape[1]))


def _sparse_squares(x: SparseRows, centers: Array, labels: Array, factor: Scalar) -> Array:
    (values, columns, rows), centers = sparse.entries(x), centers * factor
    quanta = ops.quantum_for(jnp.square(centers).sum(axis=1, keepdims=True))
    own = ops.take(labels, rows)
    theirs = ops.take(centers, (own[:, None], columns), "clip")
    parts = ops.stored_parts(jnp.square, values * factor, theirs, ops.take(quanta, own, "clip"))
    whole = [part.sum(axis=1)[labels] for part in ops.whole_parts(jnp.square, centers, quanta)]
    return ops.gap_of([sparse.sum_chunks(x, part.sum(axis=1)) for part in parts], whole)
