"""New rows, placed one by one against the fixed map."""

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import ArrayLike, Rows, arrays, checks, compiled, ops
from jaxdr.embedding._curve import Curve
from jaxdr.embedding.umap._records import UMAP
from jaxdr.neighbors._new_rows import nearest_training_rows, or_outside

_N_STEPS = 8
_SOFTNESS = 0.1
"""Stands in for the repulsion, without which a row would fall onto one neighbour."""


@checks.layer
def transform(model: UMAP, x: ArrayLike) -> Array:
    """Place new rows (m, D) on the map, which stays as it is.

    Each row descends its own attraction, -Σ w_j ln q_j over its k nearest training rows, from
    beside the most central of them. It draws nothing, and a copy of a training row lands on it.
    """
    inputs = checks.Inputs(model, UMAP)
    x = inputs.new_rows(x, model._rows.shape[1], model._metric, sparse=True)
    return inputs.by_row(_transform, model, x)


def _transform(model: UMAP, x: Rows) -> Array:
    near = nearest_training_rows(model, x, model._n_neighbors, model._index)
    return _placed(model.embedding, model._curve, *near)


@compiled
def _placed(y: Array, curve: Curve, indices: Array, distances: Array, is_isolated: Array) -> Array:
    def settle(block: tuple[Array, Array]) -> Array:
        weights, anchors = ops.memberships(block[0]), arrays.take(y, block[1])

        def improve(coordinates: Array, _: None) -> tuple[Array, None]:
            # The step that minimises a quadratic bound on the attraction, so it needs no rate.
            pulls = weights * arrays.derivative(
                curve.attraction, ops.squared_distance(coordinates[:, None], anchors) + _SOFTNESS
            )
            return (pulls[..., None] * anchors).sum(axis=1) / pulls.sum(axis=1)[:, None], None

        costs = curve.attraction(ops.squared_distance(anchors[:, :, None], anchors[:, None]))
        central = (weights[:, None] * costs).sum(axis=2).argmin(axis=1)
        start = jnp.take_along_axis(anchors, central[:, None, None], axis=1)[:, 0]
        placed = lax.scan(improve, start, length=_N_STEPS)[0]
        return jnp.where(block[0][:, :1] == 0, anchors[:, 0], placed)

    width = indices.shape[1] ** 2 * y.shape[1]
    return or_outside(
        arrays.map_blocks(settle, (distances, indices), arrays.block_rows(width)),
        distances,
        is_isolated,
        y,
    )
