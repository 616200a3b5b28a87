"""Where the maps of a graph start."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import sparse
from jaxdr._core.checks.metrics import EUCLIDEAN, Metric
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.ops.geometry.distances import as_points, common_unit
from jaxdr._core.ops.graph.eigenmaps import eigenmaps_of_components
from jaxdr._core.ops.graph.graph import Graph
from jaxdr._core.ops.graph.nodes import Nodes
from jaxdr._core.ops.linalg.eigen import leading_signs
from jaxdr._core.ops.linalg.principal import principal_axes, project, sparse_axes
from jaxdr._core.sparse._rows import Rows
from jaxdr._core.values.numerics import Count, fixed_noise, safe_divide, valid_mask

_ROW_ROUNDS = 300_000
"""The rows times the rounds that a spectral start may take."""


def pca_init(x: Rows, n: Count, metric: Metric, d: int) -> Array:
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


def spectral_init(graph: Graph, x: Rows, nodes: Nodes, metric: Metric, d: int) -> Array:
    """A Laplacian eigenmap within ±1, rough for many rows. Dense rows give its first guess."""
    (graph, x), n = lax.stop_gradient((graph, x)), nodes.n
    has_rows = not (is_sparse(x) or metric.name == "precomputed")
    guess = pca_init(x, n, metric, d) if has_rows else fixed_noise((len(x), d), x.dtype)
    n_rounds = jnp.clip(_ROW_ROUNDS // n, 5 if has_rows else 12, 30)
    y = eigenmaps_of_components(graph, guess, n_rounds, nodes.valid)
    y *= valid_mask(x, nodes.valid)[:, None]
    y, reach = y * leading_signs(y), jnp.abs(y).max()
    # Rows that start in one place, as duplicates do, would never feel each other.
    return y / jnp.where(reach > 0, reach, 1) + 1e-3 * fixed_noise(y.shape, y.dtype)
