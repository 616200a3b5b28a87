"""An accelerator's search among many rows: one matrix product screens each block of queries.

The few best candidates are measured again by subtracting first. A query is settled if no other row
could, within rounding, be as near as its k-th. The first product runs in bfloat16, on the tensor
cores. The queries that it leaves unsettled get one in float32, and then the direct search.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxdr._core.arrays.blocks import block_rows, map_blocks, over_selected
from jaxdr._core.arrays.top_k import top_k
from jaxdr._core.checks.metrics import Metric
from jaxdr._core.ops.geometry.distances import FEW_COLUMNS, paired
from jaxdr._core.ops.geometry.screening import quick_format, screening_error, screening_product
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.values.numerics import Count, rough_center, take, valid_mask
from jaxdr.neighbors._measuring import with_the_unsettled

_N_SPARE = 8
_LEAST_WORK = 2**39
"""Pairs times columns. Below this, the product would save less time than it takes to compile."""


def is_worth_products(metric: Metric, x: Array, n_queries: int, k: int) -> bool:
    """In few columns, subtracting first is as quick."""
    is_large = x.size * n_queries >= _LEAST_WORK and k + _N_SPARE < len(x)
    is_flat = metric.name in ("euclidean", "cosine") and x.shape[1] > FEW_COLUMNS
    return is_large and is_flat and not tuning().is_cpu


@compiled
def product_search(
    metric: Metric, x: Array, queries: Array | None, k: int, n: Count
) -> tuple[Array, Array]:
    """Indices and Euclidean distances (m, k) among the first n rows."""
    queries, center = x if queries is None else queries, rough_center(x)
    points = x - center
    norms = jnp.where(valid_mask(x, n), (points * points).sum(axis=1), jnp.inf)

    format, size = quick_format(x), block_rows(len(x))

    def nearest(block: Array, format: DTypeLike) -> tuple[Array, Array, Array]:
        offsets, n_spare = block - center, _N_SPARE + (k + _N_SPARE) * (format != x.dtype)
        products = screening_product(2 * offsets, points.T, format)
        scores, indices = top_k(products - norms, min(k + n_spare, len(x)))
        distances = jnp.where(
            indices < n, paired(metric, block[:, None], take(x, indices)), jnp.inf
        )
        distances, indices = (part[:, :k] for part in lax.sort((distances, indices), num_keys=2))
        own, square = (offsets * offsets).sum(axis=1), distances[:, -1] ** 2
        error = screening_error(x, own, square, format)
        return indices, distances, ~(own - scores[:, -1] > square + error)

    def settle(found: tuple[Array, Array, Array], batch: Array) -> tuple[Array, Array, Array]:
        again = nearest(take(queries, batch, "clip"), x.dtype)
        return jax.tree.map(lambda old, new: old.at[batch].set(new, mode="drop"), found, again)

    found = map_blocks(lambda block: nearest(block, format), queries, size)
    if format != x.dtype:
        found = over_selected(found[2], size, settle, found)
    indices, distances, is_unsettled = found
    return with_the_unsettled(metric, x, n, queries, (indices, distances), is_unsettled)
