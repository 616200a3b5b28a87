"""New rows, placed one by one against the fixed map."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import ArrayLike, arrays, checks, compiled, ops
from jaxdr.embedding.sammon._pairs import weights_of
from jaxdr.embedding.sammon._records import Sammon

_N_STARTS, _N_STEPS = 8, 100


@checks.layer
def transform(model: Sammon, x: ArrayLike) -> Array:
    """Embed new rows (m, D), or their (m, n) distances to the training rows, on the fixed map.

    Each row minimises its own stress, Σ_j w(d_j) (d_j - |y - y_j|)², starting from the best of the
    coordinates of its 8 nearest training rows. A duplicate of a training row gets that row's
    coordinates. Takes O(mn) time.
    """
    inputs = checks.Inputs(model, Sammon)
    x = inputs.new_rows(x, model._rows.shape[1], model._metric)
    return inputs.by_row(_transform, model, x)


@compiled
def _transform(model: Sammon, x: Array) -> Array:
    x = x.astype(model.embedding.dtype)
    metric, unit, center = model._metric, model._unit, model.embedding.mean(axis=0)
    anchors = (model.embedding - center) / unit
    charges = jnp.column_stack([jnp.ones(len(anchors), x.dtype), anchors])

    def to_anchors(y: Array) -> Array:
        return arrays.safe_sqrt(ops.squared_distance(y[..., None, :], anchors))

    def settle(rows: Array) -> Array:
        if metric.name == "euclidean":
            d = ops.distance_table(metric, rows / unit, model._rows / unit)
        else:
            d = ops.distance_table(metric, rows, model._rows) / unit
        is_duplicate = d <= jnp.finfo(d.dtype).eps
        weights = weights_of(model._weight, unit, jnp.where(is_duplicate, 0, d))
        pulls, reach = arrays.matmul(weights, charges), 1 if model._weight is None else weights * d

        def improve(y: Array, _: None) -> tuple[Array, None]:
            # The minimum of a quadratic bound on the stress, so it needs no learning rate.
            pushes = arrays.matmul(arrays.safe_divide(reach, to_anchors(y)), charges)
            return arrays.safe_divide(
                pulls[:, 1:] + y * pushes[:, :1] - pushes[:, 1:], pulls[:, :1]
            ), None

        starts = arrays.take(anchors, arrays.top_k(-d, min(_N_STARTS, len(anchors)))[1])
        costs = (weights[:, None] * (d[:, None] - to_anchors(starts)) ** 2).sum(axis=2)
        start = jnp.take_along_axis(starts, costs.argmin(axis=1)[:, None, None], axis=1)[:, 0]
        y = lax.scan(jax.checkpoint(improve, prevent_cse=False), start, length=_N_STEPS)[0]
        # A row that has no weight on any pair joins its nearest, as a copy does.
        return jnp.where(
            is_duplicate.any(axis=1, keepdims=True) | (pulls[:, :1] == 0), starts[:, 0], y
        )

    return center + unit * arrays.map_blocks(settle, x, arrays.block_rows(4 * len(anchors)))
