"""The rows whose scores are averaged."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.arguments.buckets import can_pad, padded
from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.values.numerics import are_real, spread_rows
from jaxdr._core.values.records import record, static


@record
class Anchors:
    """Row indices, of which the first `count` are not padding."""

    rows: Any
    count: Any
    is_all: bool = static()

    def mean(self, scores: Array) -> Array:
        return jnp.where(are_real(scores, self.count), scores, 0).sum() / self.count


def anchor_rows(n: int, max_rows: int | None, size: int) -> Anchors:
    """All n rows, which are padded to `size`, or `max_rows` spread over them."""
    m = min(max_rows or n, n)
    return Anchors(
        np.resize(spread_rows(n, m), size if m == n else m), np.asarray(m, np.int32), m == n
    )


def padded_for(metric: Metric, x: Any, *others: Any) -> tuple[Array, Any]:
    """`padded`, for work on all pairs that also reads the `others`."""
    if metric.name == "precomputed" and is_sparse(x):
        raise ValueError(
            "A score needs the distance of every pair, but sparse distances leave the far ones "
            "out. Pass the rows, or a dense matrix of all distances."
        )
    return padded(x, where=metric.name != "precomputed" and can_pad(metric, others), per_octave=16)
