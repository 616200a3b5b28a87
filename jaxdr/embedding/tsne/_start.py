"""Where the map starts."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.geometry.distances import as_points
from jaxdr._core.linalg.principal import principal_axes, project
from jaxdr._core.values.numerics import fixed_noise, safe_divide


def principal_start(x: Array, n: Any, metric: Metric, d: int) -> Array:
    """The top principal scores, the first with deviation 1."""
    points = as_points(metric, x)
    axes = principal_axes(points, min(d, *points.shape), n=n)
    scores = project(points, axes.mean, axes.components.T) * safe_divide(1, axes.deviations[0])
    scores = jnp.pad(scores, ((0, 0), (0, d - scores.shape[1])))
    # An axis that starts flat would stay flat.
    ripple = fixed_noise(scores.shape, x.dtype)
    return jnp.where((scores == 0).all(axis=0), 0.01 * ripple, scores)
