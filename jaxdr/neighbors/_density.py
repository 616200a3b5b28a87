"""The density around each row, from the distances to its neighbours."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdr._core.values.numerics import safe_divide, take

_MOST_DIMENSIONS = 3.3
"""Rows that fill a volume measure up to this. In more dimensions, neighbours say too little."""


class Density(NamedTuple):
    logs: Array
    """(n,), up to a constant. It is -inf for a row whose neighbours are absent, or its copies."""
    is_reliable: Array
    """Whether the rows lie along curves, on surfaces or in a volume, whatever their columns."""
    error: float
    """About the standard error of a difference between two of the logs."""


def density_of(indices: Array, distances: Array, is_row: Array) -> Density:
    """-d ln r, for a row's mean distance r to its neighbours, averaged once over them.

    The dimension d follows from how the distance grows with a neighbour's rank.
    """
    k = distances.shape[1]
    near = max(k // 3, 1)
    is_known = is_row & (distances[:, near - 1] > 0) & (distances[:, -1] < jnp.inf)
    distances = jnp.where(is_known[:, None], distances, 1)

    def dimension_between(low: int, high: int) -> Array:
        inner, outer = distances[:, low - 1], distances[:, high - 1]
        growth = jnp.log(safe_divide(outer, inner)).mean(where=is_known & (inner > 0))
        return math.log((high - 0.5) / (low - 0.5)) / growth

    dimension = dimension_between(near, k)
    # Tiny clumps look flat from afar, but their nearest neighbours show their true dimension.
    up_close = dimension_between(2, near) if near > 4 else dimension
    logs, counts = -jnp.log(distances.mean(axis=1)), is_known.astype(distances.dtype)
    logs = safe_divide(*(each + take(each, indices).sum(axis=1) for each in (logs, counts)))
    is_reliable = (dimension > 0) & (jnp.fmax(dimension, up_close) < _MOST_DIMENSIONS)
    logs *= jnp.where(is_reliable, dimension, 1)
    return Density(jnp.where(is_known, logs, -jnp.inf), is_reliable, (2 / k) ** 0.5)
