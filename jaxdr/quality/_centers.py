"""How well clusters stand apart, judged by their means."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdr._core import ArrayLike, Work, arrays, checks, compiled, ops
from jaxdr.quality._silhouette import clustered_rows


class _Clusters(NamedTuple):
    sizes: Array
    means: Array
    squares: Array
    """(n,): each row's squared distance from its own mean."""


@checks.public
def davies_bouldin(x: ArrayLike, labels: ArrayLike, *, where: ArrayLike | None = None) -> Array:
    """The mean over clusters i of the largest (s_i + s_j) / d_ij (Davies and Bouldin 1979).

    s is the mean distance of a cluster's rows from its centroid, and d is the distance between two
    centroids. Lower is better. Every label counts as a cluster, so drop noise first.
    Takes O((n + k²)D) time for k clusters. If the labels are traced, as in `jit`, k counts as n.

    Rows for which `where` is false are ignored.

    Examples:
        >>> from jaxdr import quality
        >>> float(quality.davies_bouldin([[0], [2], [8], [10]], [0, 0, 1, 1]))
        0.25
    """
    checks.check_row_order(x, labels)
    inputs = checks.Inputs(work=Work.PAIRS, where=where)
    x = inputs.rows(x, min_rows=2)
    return inputs.result(_davies_bouldin(*clustered_rows(inputs, checks.EUCLIDEAN, x, labels)))


@checks.public
def calinski_harabasz(x: ArrayLike, labels: ArrayLike, *, where: ArrayLike | None = None) -> Array:
    """The ratio of between-cluster to within-cluster variance (Caliński and Harabasz 1974).

    Higher is better. Each sum of squares is divided by its degrees of freedom, k - 1 and n - k. The
    score is infinite if no cluster has any spread. Every label counts as a cluster, so drop noise
    first. Takes O(nD) time.

    Rows for which `where` is false are ignored.

    Examples:
        >>> from jaxdr import quality
        >>> float(quality.calinski_harabasz([[0], [2], [8], [10]], [0, 0, 1, 1]))
        32.0
    """
    checks.check_row_order(x, labels)
    inputs = checks.Inputs(work=Work.PAIRS, where=where)
    x = inputs.rows(x, min_rows=2)
    return inputs.result(_calinski_harabasz(*clustered_rows(inputs, checks.EUCLIDEAN, x, labels)))


def _clusters_of(x: Array, codes: Array, n_codes: int) -> _Clusters:
    """In a safe unit. Rows are summed as offsets from one of their own cluster."""
    x, is_row = x / ops.common_unit(checks.EUCLIDEAN, x, 20), codes < n_codes
    members = (
        jnp.zeros(n_codes, jnp.int32)
        .at[codes]
        .max(jnp.arange(len(x), dtype=jnp.int32), mode="drop")
    )
    anchors, sizes = (
        arrays.take(x, members),
        arrays.label_totals(is_row.astype(x.dtype), codes, n_codes),
    )
    offsets = x - arrays.take(anchors, codes, "clip")
    means = arrays.safe_divide(arrays.label_totals(offsets, codes, n_codes), sizes[:, None])
    squares = jnp.where(is_row, ops.squared_distance(offsets, arrays.take(means, codes, "clip")), 0)
    return _Clusters(sizes, anchors - x[0] + means, squares)


@compiled
def _davies_bouldin(x: Array, codes: Array, n_codes: int) -> Array:
    sizes, means, squares = _clusters_of(x, codes, n_codes)
    spreads = arrays.safe_divide(
        arrays.label_totals(arrays.safe_sqrt(squares), codes, n_codes), sizes
    )
    slots = jnp.arange(n_codes)

    def worst(slot: Array, mean: Array, spread: Array) -> Array:
        gaps, sums = arrays.safe_sqrt(ops.squared_distance(means, mean)), spread + spreads
        ratios = jnp.where((gaps == 0) & (sums > 0), jnp.inf, arrays.safe_divide(sums, gaps))
        return jnp.where((sizes > 0) & (slots != slot), ratios, 0).max()

    score = arrays.map_rows(worst, slots, means, spreads).mean(where=sizes > 0)
    return jnp.where((sizes > 0).sum() > 1, score, jnp.nan)


@compiled
def _calinski_harabasz(x: Array, codes: Array, n_codes: int) -> Array:
    sizes, means, squares = _clusters_of(x, codes, n_codes)
    n, k = sizes.sum(), (sizes > 0).sum().astype(x.dtype)
    between = (sizes * ops.squared_distance(means, (sizes[:, None] * means).sum(axis=0) / n)).sum()
    return jnp.where(k > 1, between / squares.sum() * (n - k) / (k - 1), jnp.nan)
