"""Core distances: how far a row must reach to gather `min_samples` of weight."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import Count, Metric, Rows, arrays, checks, ops
from jaxdr.neighbors._lists import Neighbors


def n_listed(x: Rows, min_samples: int, weights: Array, *, skips_weightless: bool = False) -> int:
    """How many neighbours to list. Spare ones show edges of the tree, and so save it searches."""
    if checks.is_concrete(weights):
        known = np.asarray(weights)
        mean = known.mean(where=(known > 0) | (not skips_weightless))
        min_samples *= 2 ** int(np.clip(np.ceil(-np.log2(mean)), 0, 3))
    return min(max(min_samples, ops.useful_neighbors(x)), len(x) - 1)


def core_distances(
    metric: Metric, x: Rows, weights: Array, is_weighted: bool, min_samples: Count, found: Neighbors
) -> Array:
    """For each row, the radius that holds a weight of `min_samples`, its own included."""
    if is_weighted:
        missing = checks.with_slack(jnp.asarray(min_samples, x.dtype)) - weights
        cores = listed_cores(found.distances, arrays.take(weights, found.indices), missing)
        cores = remeasured_cores(metric, x, None, weights, missing, cores)
    else:  # a row is its own nearest, at distance 0
        cores = jnp.pad(found.distances, ((0, 0), (1, 1)), constant_values=(0, jnp.inf))
        cores = cores[:, jnp.minimum(min_samples, cores.shape[1]) - 1]
    return jnp.where(weights > 0, cores, jnp.inf)


def listed_cores(distances: Array, weights: Array, missing: Array) -> Array:
    """The distance, in each sorted list, at which the weights add up to what is missing."""
    is_enough = jnp.cumsum(weights, axis=1) >= missing[:, None]
    return jnp.where(missing <= 0, 0, jnp.where(is_enough, distances, jnp.inf).min(axis=1))


def remeasured_cores(
    metric: Metric, x: Rows, queries: Rows | None, weights: Array, missing: Array, cores: Array
) -> Array:
    """`cores`, with those whose lists weighed too little taken from all rows."""
    ruler, rows = ops.ruler_for(metric, x, queries), jnp.arange(len(weights))

    def visit(cores: Array, batch: Array) -> Array:
        distances = ruler.distances(batch) * ruler.unit
        others = jnp.where((rows == batch[:, None]) & (queries is None), 0, weights)
        distances, others = lax.sort((distances, others))
        found = listed_cores(distances, others, arrays.take(missing, batch, "clip"))
        return cores.at[batch].set(found, mode="drop")

    is_short = jnp.isinf(cores) & (weights > 0 if queries is None else True)
    return arrays.over_selected(is_short, arrays.tuning().min_block_rows // 8, visit, cores)
