"""The rows whose scores are averaged."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import Count, Metric, arrays, checks, is_sparse, record, static


@record
class Anchors:
    """Row indices, of which the first `count` are not padding."""

    rows: Any
    count: Count
    is_all: bool = static()

    def mean(self, scores: Array) -> Array:
        return jnp.where(arrays.valid_mask(scores, self.count), scores, 0).sum() / self.count


def anchor_rows(inputs: checks.Inputs, max_rows: int | None, size: int) -> Anchors:
    """All the rows, which are padded to `size`, or `max_rows` spread over them."""
    if max_rows is not None:
        inputs.refuse_traced_mask("max_rows")
    if inputs.n_kept is not None:
        return Anchors(jnp.arange(size, dtype=jnp.int32) % inputs.n_kept, inputs.n_kept, True)
    n = inputs.n_rows
    m = n if max_rows is None else min(checks.as_count(max_rows, "max_rows"), n)
    return Anchors(
        np.resize(arrays.spread_rows(n, m), size if m == n else m), np.asarray(m, np.int32), m == n
    )


def all_pairs_of(inputs: checks.Inputs, metric: Metric, x: Any) -> tuple[Array, Any]:
    """The rows `laid_out`, for a score that measures all their pairs."""
    if metric.name == "precomputed" and is_sparse(x):
        raise TypeError(
            "A score needs the distance of every pair, but sparse distances leave the far ones "
            "out. Pass the rows, or a dense matrix of all distances."
        )
    return inputs.laid_out(x, metric)
