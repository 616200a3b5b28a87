"""New rows, and their neighbours among the rows that a model was fitted on."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import sparse
from jaxdr._core.checks.metrics import Metric
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.execution.programs import compiled
from jaxdr._core.execution.rows import map_rows
from jaxdr._core.ops.graph.nodes import on_rim
from jaxdr._core.sparse._rows import Rows
from jaxdr._core.values.numerics import take
from jaxdr._core.values.status import refuse_failure
from jaxdr.neighbors._copies import TIE
from jaxdr.neighbors._leaves import LeafIndex
from jaxdr.neighbors._search import find, find_in


def training_rows(model: Any) -> Any:
    """What new rows are searched in. Of distances, a model has kept only their number."""
    return model._rows.T if model._metric.name == "precomputed" else model._rows


def nearest_training_rows(
    model: Any, x: Rows, k: int, index: LeafIndex | None = None
) -> tuple[Array, Array, Array]:
    """The indices and distances (m, k) for new rows, and which of them have no neighbour."""
    rows = training_rows(model)
    if index is None or is_sparse(x):
        near = find(model._metric, rows, x, min(k, len(rows)))
    else:
        near = find_in(index, model._metric, rows, x, k)
    if model._metric.name == "function":
        refuse_failure(near.status)
    return _without_absent(model._metric, x, near.indices, near.distances)


@compiled
def _without_absent(
    metric: Metric, x: Rows, indices: Array, distances: Array
) -> tuple[Array, Array, Array]:
    """A row that shares nothing, or has no stored distance, becomes too far to have weight."""
    is_absent = distances == jnp.inf
    if metric.name == "cosine":
        is_absent = jnp.abs(distances - 1) <= TIE
    elif metric.name == "euclidean":  # rows of length 1, as from TF-IDF, are then √2 apart
        squares = sparse.row_squares(x) if is_sparse(x) else jnp.square(x).sum(axis=1)
        is_absent = (jnp.abs(distances - 2**0.5) <= TIE) & (jnp.abs(squares - 1) <= TIE)[:, None]
    is_absent &= is_absent[:, -1:]
    farthest = jnp.where(is_absent, 0, distances).max(axis=1, keepdims=True)
    distances = jnp.where(is_absent, 100 * jnp.where(farthest > 0, farthest, 1), distances)
    return (
        jnp.where(is_absent, indices[:, :1], indices),
        distances,
        is_absent[:, 0] | jnp.isnan(distances).any(axis=1),
    )


def voted_labels(model: Any, x: Rows, weigh: Callable[[Array], Array]) -> Array:
    """For each new row, the label with most weight among its neighbours; -1 if it has none."""
    indices, distances, is_isolated = nearest_training_rows(
        *lax.stop_gradient((model, x)), model._n_neighbors
    )

    def winner(labels: Array, weights: Array) -> Array:
        return labels[((labels[:, None] == labels) * weights).sum(axis=1).argmax()]

    votes = map_rows(winner, take(model.labels, indices), weigh(distances))
    return jnp.where(is_isolated, -1, votes)


def or_outside(positions: Array, distances: Array, is_isolated: Array, embedding: Array) -> Array:
    """The coordinates of new rows, but those without a neighbour lie outside the map."""
    positions = jnp.where(
        is_isolated[:, None], on_rim(embedding, jnp.ones_like(positions[:1])), positions
    )
    return jnp.where(jnp.isnan(distances).any(axis=1, keepdims=True), jnp.nan, positions)
