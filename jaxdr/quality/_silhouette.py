"""How well clusters stand apart."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core import ArrayLike, Metric, MetricLike, Rows, Work, arrays, checks, compiled, ops
from jaxdr.quality._anchors import Anchors, all_pairs_of, anchor_rows

_FEW_CLUSTERS = 64


@checks.public
def silhouette(
    x: ArrayLike,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    max_rows: int | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """The mean of (b - a) / max(a, b), from -1 to 1 (Rousseeuw 1987). Takes O(n²D) time.

    a is a row's mean distance to the rest of its cluster, and b to the nearest other cluster. A
    row alone in its cluster scores 0. Every label counts as a cluster, so drop noise first.

    Args:
        x: (n, D) rows, dense or sparse.
        labels: (n,) labels of any kind, of at least two clusters.
        metric: As in `neighbors.search`.
        max_rows: Estimate the mean from this many rows, each still measured against all n.
        where: (n,) booleans, which may be traced. The other rows are ignored.

    Examples:
        >>> from jaxdr import quality
        >>> float(quality.silhouette([[0], [0], [7], [7]], [0, 0, 1, 1]))
        1.0
    """
    checks.check_row_order(x, labels)
    inputs = checks.Inputs(work=Work.PAIRS, where=where)
    x, measure = inputs.rows_and_metric(x, metric, min_rows=2, sparse=True)
    rows, codes, n_codes = clustered_rows(inputs, measure, x, labels)
    anchors = anchor_rows(inputs, max_rows, len(rows))
    return inputs.result(_silhouette(measure, rows, codes, anchors, n_codes))


def clustered_rows(
    inputs: checks.Inputs, metric: Metric, x: Rows, labels: ArrayLike
) -> tuple[Any, Array, int]:
    """Padded rows, their labels as codes, and a bound on those, which is the padding's code."""
    codes, classes = inputs.labels(labels, "labels", len(x))
    if classes is not None and len(classes) < 2:
        raise ValueError("labels holds one cluster, but this score compares at least two.")
    n_codes = len(x) if classes is None else arrays.bucket(max(len(classes), 16), 1)
    rows = all_pairs_of(inputs, metric, x)[0]
    return rows, inputs.per_row(codes, fill=n_codes), n_codes


@compiled
def _silhouette(metric: Metric, x: Rows, codes: Array, anchors: Anchors, n_codes: int) -> Array:
    n, ruler = len(x), ops.ruler_for(metric, x)
    sizes = arrays.label_totals(jnp.ones(n, x.dtype), codes, n_codes)
    members = jax.nn.one_hot(codes, n_codes, dtype=x.dtype) if n_codes <= _FEW_CLUSTERS else None

    def scores(rows: Array) -> Array:
        own = arrays.take(codes, rows)

        def mean_distances(distances: Array) -> tuple[Array, Array]:
            distances = jnp.where(jnp.arange(n) == rows[:, None], 0, distances)
            if members is None:
                sums = arrays.label_sums(distances.T, codes, n_codes).T
            else:
                sums = arrays.matmul(distances, members)
            is_own = jnp.arange(n_codes) == own[:, None]
            inside = arrays.safe_divide(
                jnp.where(is_own, sums, 0).sum(axis=1), arrays.take(sizes, own) - 1
            )
            outside = jnp.where(is_own | (sizes == 0), jnp.inf, arrays.safe_divide(sums, sizes))
            return inside, outside.min(axis=1)

        distances = ruler.distances(rows, lambda d: mean_distances(d)[1])
        a, b = mean_distances(distances)
        return jnp.where(
            arrays.take(sizes, own) > 1, arrays.safe_divide(b - a, jnp.maximum(a, b)), 0
        )

    return anchors.mean(arrays.map_blocks(scores, anchors.rows, ruler.block_size))
