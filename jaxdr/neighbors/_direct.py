"""Search by measuring every pair: any metric, and the fallback of the tiled search."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.arrays.blocks import block_rows, map_blocks
from jaxdr._core.arrays.cores import map_on_cores
from jaxdr._core.arrays.top_k import top_k
from jaxdr._core.checks.metrics import Metric
from jaxdr._core.ops.geometry.distances import distance_table
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.values.numerics import Count, take, valid_mask
from jaxdr._core.values.tracing import ceil_div


@compiled
def direct_search(
    metric: Metric, x: Array, queries: Array | None, k: int, n: Count
) -> tuple[Array, Array]:
    """Indices and distances (m, k) among the first n rows. A NaN spreads to its query's others."""

    def nearest(block: Array) -> tuple[Array, Array]:
        distances = jnp.where(valid_mask(x, n), distance_table(metric, block, x), jnp.inf)
        # top_k would tell -0 from 0.
        closeness, indices = top_k(-jnp.where(distances == 0, 0, distances), k)
        if metric.name == "euclidean":  # NaN then comes only from the input, which is flagged
            return indices, -closeness
        return indices, jnp.where(jnp.isnan(distances).any(1, keepdims=True), jnp.nan, -closeness)

    return map_blocks(nearest, x if queries is None else queries, block_rows(len(x)))


def long_direct_search(
    metric: Metric, x: Array, queries: Array | None, k: int, n: Count
) -> list[Array]:
    """`direct_search` in pieces, which go to all cores and show their progress."""
    queries, size = x if queries is None else queries, 2 * tuning().min_block_rows
    pieces = in_pieces(len(queries), size)
    found = map_on_cores(_search_piece, (metric, x, queries, n), pieces, k, name="Neighbours")
    return joined(found, len(queries))


def _search_piece(shared: tuple, chosen: Array, k: int) -> tuple[Array, Array]:
    metric, x, queries, n = shared
    return direct_search(metric, x, take(queries, chosen), k, n)


@compiled
def joined(found: tuple[Array, ...], m: int) -> list[Array]:
    """The first m lists of all pieces."""
    return [part.reshape(-1, *part.shape[2:])[:m] for part in found]


def in_pieces(m: int, size: int) -> Array:
    """(pieces, size): the numbers of m rows, the last of them repeated."""
    rows = np.arange(size * ceil_div(m, size), dtype=np.int32)
    return jax.device_put(np.minimum(rows, m - 1).reshape(-1, size))
