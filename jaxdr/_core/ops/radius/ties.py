"""Distances so near the radius that rounding decides which side they are on."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import sparse
from jaxdr._core.checks.detail import keep_radius
from jaxdr._core.checks.metrics import Metric
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.ops.geometry.distances import sphere_radius
from jaxdr._core.ops.geometry.rulers import ruler_for
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.roles import Role
from jaxdr._core.sparse._rows import Rows
from jaxdr._core.values.numerics import spread_rows, take
from jaxdr._core.values.rounding import ROUNDING


def keep_ties(metric: Metric, x: Rows, radius: float | Array, queries: Rows | None = None) -> None:
    """Work in float64 if the rounding of the input moves pairs across the `radius`."""
    keep_radius(radius, lambda: _has_ties(metric, x, queries, np.asarray(radius, x.dtype)))


@compiled(Role.STAGE)
def _has_ties(metric: Metric, x: Rows, queries: Rows | None, radius: Any) -> Array:
    """Whether more than 1 in 1,000 of a sample's near pairs tie, as on a grid of decimals."""
    asked = x if queries is None else queries
    chosen = spread_rows(len(asked), min(max(2**16 // len(x), 16), len(asked)))
    ruler = ruler_for(metric, x, queries)
    distances = ruler.distances(jnp.asarray(chosen)) * ruler.unit
    margin = 4 * ROUNDING * (radius + _rounded_part(metric, asked, chosen, radius))
    is_tied = (jnp.abs(distances - radius) <= margin) & (distances > 0)
    return 1000 * is_tied.sum(dtype=x.dtype) > (distances <= radius).sum(dtype=x.dtype)


def _rounded_part(metric: Metric, x: Rows, chosen: np.ndarray, radius: Array) -> Array | float:
    """The size, as a distance, of the numbers whose rounding goes into a chosen row's distances."""
    if metric.name == "precomputed" or metric.own_function in ("hamming", "jaccard"):
        return 0.0
    if metric.name == "cosine":
        return jnp.sqrt(2 * radius)
    sizes = sparse.row_sizes(x) if is_sparse(x) else jnp.abs(x).max(axis=1)
    sizes = take(sizes, chosen)[:, None]
    return sizes * sphere_radius(metric) * math.pi / 180 if metric.name == "earth_km" else sizes
