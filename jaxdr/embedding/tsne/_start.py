"""Where the map starts."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxdr._core import sparse
from jaxdr._core.arguments.metrics import EUCLIDEAN, Metric
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.geometry.distances import as_points, common_unit
from jaxdr._core.graph.graph import Graph
from jaxdr._core.graph.laplacian import laplacian_eigenpairs
from jaxdr._core.linalg.principal import principal_axes, project, sparse_axes
from jaxdr._core.values.numerics import fixed_noise, safe_divide


def principal_start(x: Any, n: Any, metric: Metric, d: int) -> Array:
    """The top principal scores, the first with deviation 1."""
    if is_sparse(x):
        points: Any = sparse.without_unused_columns(x)
        unit = common_unit(EUCLIDEAN, sparse.entries(x)[0], 0)
        points = sparse.with_values(points, sparse.entries(x)[0] / unit)
        points = sparse.unit_rows(points) if metric.name == "cosine" else points
        axes = sparse_axes(points, sparse.transpose(points), min(d, len(x)), False, n)
    else:
        points = as_points(metric, x)
        axes = principal_axes(points, min(d, *points.shape), n=n)
    scores = project(points, axes.mean, axes.components.T) * safe_divide(1, axes.deviations[0])
    scores = jnp.pad(scores, ((0, 0), (0, d - scores.shape[1])))
    # An axis that starts flat would stay flat.
    ripple = fixed_noise(scores.shape, x.dtype)
    return jnp.where((scores == 0).all(axis=0), 0.01 * ripple, scores)


def spectral_start(p: Graph, d: int) -> Array:
    """The smoothest functions on the graph. A ripple spreads the parts on which they are flat."""
    vectors = laplacian_eigenpairs(p, min(d, p.n_rows - 1)).vectors * p.n_rows**0.5
    ripple = fixed_noise((p.n_rows, d), vectors.dtype)
    return jnp.pad(vectors, ((0, 0), (0, d - vectors.shape[1]))) + 0.01 * ripple
