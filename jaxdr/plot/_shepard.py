"""Distances in an embedding against those in the data."""

import numpy as np
from jax import Array

from jaxdr._core.arrays.blocks import block_rows, map_blocks
from jaxdr._core.checks.boundary import public
from jaxdr._core.checks.call import Inputs
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.metrics import Metric, MetricLike
from jaxdr._core.checks.settings import as_count
from jaxdr._core.ops.geometry.distances import paired
from jaxdr._core.runtime.programs import compiled
from jaxdr.plot._axes import Axes, axes
from jaxdr.plot._embedding import Embedded, points_of


def shepard(
    x: ArrayLike,
    embedding: ArrayLike | Embedded,
    *,
    metric: MetricLike = "euclidean",
    n_pairs: int = 20_000,
    ax: Axes | None = None,
) -> Axes:
    """Draw a point for each pair of rows: its distance in `x` against that in the embedding.

    Points on the dashed diagonal keep their distance; a thin rising band keeps their order. This
    takes O(n_pairs · D) time, and O(n_pairs) memory beyond the rows.

    Args:
        x: (n, D) rows; with `metric="precomputed"`, (n, n) distances.
        embedding: (n, d) rows, or a model that has an `embedding`.
        metric: The metric for `x`, as in `neighbors.search`.
        n_pairs: If there are more pairs, draw a sample of this many: the same one on every call.
        ax: The axes to draw on; by default those of a new figure.

    Examples:
        >>> import numpy as np
        >>> from jaxdr import pca, plot
        >>> x = np.random.default_rng(0).normal(size=(60, 5))
        >>> ax = plot.shepard(x, pca.fit(x))
    """
    points = points_of(embedding).astype(float)
    first, second = _pairs(len(points), as_count(n_pairs, "n_pairs"))
    before = np.asarray(_distances_in_data(x, metric, len(points), first, second))
    after = np.linalg.norm(points[first] - points[second], axis=1)

    ax = axes(ax, (5.4, 5.0))
    size, opacity = np.clip([20_000 / len(first), 4000 / len(first)], [3, 0.1], [20, 0.8])
    ax.scatter(before, after, s=size, alpha=opacity, linewidths=0, rasterized=len(first) > 5000)
    ax.axline((0, 0), slope=1, color="0.3", linestyle="--", linewidth=1)
    ax.set(xlabel="distance in the data", ylabel="distance in the embedding")
    ax.set(xlim=(0, None), ylim=(0, None))
    return ax


@public
def _distances_in_data(
    x: ArrayLike, metric: MetricLike, n_points: int, first: np.ndarray, second: np.ndarray
) -> Array:
    rows, measure = Inputs().rows_and_metric(x, metric, min_rows=2)
    if len(rows) != n_points:
        raise ValueError(f"x has {len(rows)} rows, but embedding has {n_points}. Match them.")
    return _distances(measure, rows, first, second)


def _pairs(n: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Distinct pairs. Pair p joins row p mod n to the row 1 + p // n steps on, round a ring."""
    total = n * (n - 1) // 2
    chosen = np.random.default_rng(0).choice(total, min(most, total), replace=False)
    steps, first = np.divmod(chosen, n)
    return first.astype(np.int32), ((first + steps + 1) % n).astype(np.int32)


@compiled
def _distances(metric: Metric, rows: Array, first: np.ndarray, second: np.ndarray) -> Array:
    if metric.name == "precomputed":
        return rows[first, second]
    return map_blocks(
        lambda pair: paired(metric, rows[pair[0]], rows[pair[1]]),
        (first, second),
        block_rows(rows.shape[1]),
    )
