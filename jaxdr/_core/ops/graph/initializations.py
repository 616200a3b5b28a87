"""Where the maps of a graph start."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import sparse
from jaxdr._core.checks.metrics import EUCLIDEAN, Metric
from jaxdr._core.checks.padding import widened
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.ops.geometry.distances import as_points, common_unit
from jaxdr._core.ops.graph.eigenmaps import eigenmaps_of_components
from jaxdr._core.ops.graph.graph import Graph, edge_squares
from jaxdr._core.ops.graph.nodes import Nodes
from jaxdr._core.ops.linalg.eigenpairs import leading_signs
from jaxdr._core.ops.linalg.principal import principal_axes, project, sparse_axes
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.roles import Role
from jaxdr._core.sparse._rows import Rows
from jaxdr._core.values.numerics import (
    Count,
    Scalar,
    fixed_noise,
    power_of_two,
    safe_divide,
    valid_mask,
)

_ROW_ROUNDS = 150_000
"""The rows times the rounds that a spectral start may take."""
_FEWEST_STEPS = 10
"""A shorter run builds no map. It scores or nudges the given one, whatever its units."""


def pca_init(x: Rows, n: Count, metric: Metric, d: int) -> Array:
    """The top principal scores of the first n rows, the first with deviation 1."""
    return _pca_init(widened(x, metric.name), n, Metric(metric.name), d)


@compiled(Role.MINOR_STAGE)
def _pca_init(x: Rows, n: Count, metric: Metric, d: int) -> Array:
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


def in_map_units(
    start: Array,
    graph: Graph,
    nodes: Nodes,
    n_steps: Count,
    limits: tuple[Scalar, Scalar],
    radius: Scalar,
) -> Array:
    """A user's start as it is, or if it is in other units than a map, centred and of this radius.

    The steps of a fit can handle a start whose radius is within the `limits`. An earlier map may be
    wider than that, and is known by its short edges.
    """
    is_row = valid_mask(start, nodes.n)[:, None]
    unit = power_of_two(jnp.abs(start).max())
    centered = (start - start[0]) / unit
    centered -= centered.mean(axis=0, where=is_row)
    reach = jnp.abs(centered).max(where=is_row, initial=0)
    (least, most), own = limits, reach * unit
    # In logarithms, since even a good map has a few long edges.
    lengths = jnp.log1p(edge_squares(start * (10 / most), graph))
    has_long_edges = ~((graph._weights * lengths).sum() < jnp.log(2) * graph._weights.sum())
    is_foreign = (own < least) | ((own > most) & has_long_edges) | (own > 30 * most)
    is_foreign &= n_steps >= _FEWEST_STEPS
    return jnp.where(is_foreign, centered * safe_divide(radius, reach), start)


def spectral_guess(x: Rows, n: Count, metric: Metric, d: int) -> Array | None:
    """What `spectral_init` starts from, if there are dense rows."""
    has_rows = not (is_sparse(x) or metric.name == "precomputed")
    return pca_init(lax.stop_gradient(x), n, metric, d) if has_rows else None


def spectral_init(graph: Graph, guess: Array | None, nodes: Nodes, d: int) -> Array:
    """A Laplacian eigenmap within ±1, rough for many rows."""
    graph = lax.stop_gradient(graph)
    clip: Any = np.clip if isinstance(nodes.n, int) else jnp.clip  # so that XLA knows the trips
    n_rounds = clip(_ROW_ROUNDS // nodes.n, 12 if guess is None else 2, 30)
    guess = fixed_noise((graph.n_rows, d), graph._weights.dtype) if guess is None else guess
    y = eigenmaps_of_components(graph, guess, n_rounds, nodes.valid)
    y *= valid_mask(y, nodes.valid)[:, None]
    y, reach = y * leading_signs(y), jnp.abs(y).max()
    # Rows that start in one place, as duplicates do, would never feel each other.
    return y / jnp.where(reach > 0, reach, 1) + 1e-3 * fixed_noise(y.shape, y.dtype)
