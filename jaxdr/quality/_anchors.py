"""The rows whose scores are averaged."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import Count, Metric, checks, is_sparse, ops, record, static


@record
class Anchors:
    """Row indices, of which the first `count` are not padding."""

    rows: Any
    count: Count
    is_all: bool = static()

    def mean(self, scores: Array) -> Array:
        return jnp.where(ops.valid_mask(scores, self.count), scores, 0).sum() / self.count


def anchor_rows(n: int, max_rows: int | None, size: int) -> Anchors:
    """All n rows, which are padded to `size`, or `max_rows` spread over them."""
    m = n if max_rows is None else min(checks.as_count(max_rows, "max_rows"), n)
    return Anchors(
        np.resize(ops.spread_rows(n, m), size if m == n else m), np.asarray(m, np.int32), m == n
    )


def padded_for(metric: Metric, x: Any, *others: Any) -> tuple[Array, Any]:
    """`padded`, for work on all pairs that also reads the `others`."""
    if metric.name == "precomputed" and is_sparse(x):
        raise TypeError(
            "A score needs the distance of every pair, but sparse distances leave the far ones "
            "out. Pass the rows, or a dense matrix of all distances."
        )
    return checks.padded(
        x, where=metric.name != "precomputed" and checks.can_pad(metric, others), per_octave=16
    )
