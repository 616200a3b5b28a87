"""Search by measuring every pair: any metric, and the fallback of the tiled search."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.geometry.distances import distance_table
from jaxdr._core.values.numerics import top_k


@jax.jit(static_argnames="k")
def direct_search(metric: Metric, x: Array, queries: Array, k: int) -> tuple[Array, Array]:
    """Indices and distances (m, k). A NaN distance makes all of its query's distances NaN."""

    def nearest(block: Array) -> tuple[Array, Array]:
        distances = distance_table(metric, block, x)
        # top_k would tell -0 from 0.
        closeness, indices = top_k(-jnp.where(distances == 0, 0, distances), k)
        return indices, jnp.where(jnp.isnan(distances).any(1, keepdims=True), jnp.nan, -closeness)

    return map_blocks(nearest, queries, block_rows(len(x)))
