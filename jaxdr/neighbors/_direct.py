"""Search by measuring every pair: any metric, and the fallback of the tiled search."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.execution.programs import compiled
from jaxdr._core.geometry.distances import distance_table
from jaxdr._core.values.numerics import are_real, top_k


@compiled
def direct_search(metric: Metric, x: Array, queries: Any, k: int, n: Any) -> tuple[Array, Array]:
    """Indices and distances (m, k) among the first n rows. A NaN spreads to its query's others."""

    def nearest(block: Array) -> tuple[Array, Array]:
        distances = jnp.where(are_real(x, n), distance_table(metric, block, x), jnp.inf)
        # top_k would tell -0 from 0.
        closeness, indices = top_k(-jnp.where(distances == 0, 0, distances), k)
        return indices, jnp.where(jnp.isnan(distances).any(1, keepdims=True), jnp.nan, -closeness)

    return map_blocks(nearest, x if queries is None else queries, block_rows(len(x)))
