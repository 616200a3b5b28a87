"""A sample of the rows, as points in a few dimensions with no gaps that rounding has made."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import Count, Metric, Role, arrays, checks, compiled, is_sparse, ops, sparse

_N_SAMPLED, _PER_CLUSTER = 8192, 32
_N_AXES = 32
_FEW_VALUES, _MOST_COLUMNS = 64, 128
"""Among more columns, no single one's steps show."""


class Points(NamedTuple):
    rows: Array
    codes: Array
    weights: Array
    """As in a `Sample`: 0 for the spare rows at the end."""
    n: Array


@compiled(Role.MINOR_STAGE)
def sampled_points(metric: Metric, x: Any, codes: Array, n: Count, capacity: int) -> Points:
    """Every cluster keeps enough rows to be told from its surroundings."""
    groups = jnp.where(arrays.valid_mask(codes, n), codes % capacity, capacity)
    n_even = jnp.maximum(_PER_CLUSTER * (codes.max() + 1), _N_SAMPLED)
    length = min(len(codes), max(_PER_CLUSTER * capacity, _N_SAMPLED) + _PER_CLUSTER * capacity)
    chosen, weights, n_chosen = arrays.sample_by_label(
        groups, capacity, n_even, _PER_CLUSTER, length
    )
    if is_sparse(x):
        rows = arrays.take(_sparse_points(metric, x, n), chosen)
    else:
        rows = arrays.take(x, chosen)
        if metric.name in ("euclidean", "manhattan", "function") and x.shape[1] <= _MOST_COLUMNS:
            rows = _dithered(rows, n_chosen)
        rows = ops.as_points(metric, rows)
        rows /= ops.common_unit(checks.EUCLIDEAN, rows, 20)
        if min(rows.shape) > _N_AXES:
            axes = ops.principal_axes(rows, _N_AXES, n=n_chosen).components
            rows = ops.project(rows, arrays.rough_center(rows, weights), axes.T)
    # If rows are repeated as a rule, copies are no evidence, and would fill each other's lists.
    order, is_new = ops.sorted_by_hash(rows, n_chosen)
    is_kept = (weights > 0) & jnp.zeros_like(is_new).at[order].set(is_new)
    is_kept = jnp.where(1.5 * is_kept.sum() < n_chosen, is_kept, weights > 0)
    kept, n_kept = arrays.positions_of(is_kept)
    weights = arrays.take(weights.astype(rows.dtype), kept, "fill", 0)
    return Points(
        arrays.take(rows, kept % length), arrays.take(codes, chosen[kept % length]), weights, n_kept
    )


def _sparse_points(metric: Metric, x: Any, n: Count) -> Array:
    x = sparse.unit_rows(x) if metric.name == "cosine" else x
    axes = ops.sparse_axes(x, sparse.transpose(x), min(_N_AXES, *x.shape), False, n)
    rows = ops.project(x, axes.mean, axes.components.T)
    return rows / ops.common_unit(checks.EUCLIDEAN, rows, 20)


def _dithered(rows: Array, n: Array) -> Array:
    """In each column of few values, every value is spread evenly up to halfway to the next ones."""

    def following(values: Array, _: None) -> tuple[Array, Array]:
        return (rows.min(axis=0, where=rows > values, initial=jnp.inf),) * 2

    values = lax.scan(following, jnp.full_like(rows[0], -jnp.inf), length=_FEW_VALUES + 1)[1]
    n_values = jnp.isfinite(values).sum(axis=0)

    def narrow(gaps: tuple[Array, Array], value: Array) -> tuple[tuple[Array, Array], None]:
        below, above = gaps
        return (
            jnp.where(value < rows, rows - value, below),
            jnp.where(value > rows, jnp.minimum(value - rows, above), above),
        ), None

    below, above = lax.scan(narrow, (jnp.full_like(rows, jnp.inf),) * 2, values)[0]
    # The outermost values reach as far outwards as inwards, and a real gap stays open.
    step = jnp.minimum(below, above)
    below, above = (
        jnp.where(each < jnp.inf, jnp.minimum(each, 2 * step), step) for each in (below, above)
    )
    seeds = [arrays.scrambled(jnp.arange(1, size + 1, dtype=jnp.uint32)) for size in rows.shape]
    shares = (arrays.scrambled(seeds[0][:, None] + 3 * seeds[1]) >> 8).astype(rows.dtype) / 2**24
    is_coarse = (n_values > 1) & (n_values <= _FEW_VALUES) & (3 * n_values <= n)
    return jnp.where(is_coarse, rows + (shares * (below + above) - below) / 2, rows)
