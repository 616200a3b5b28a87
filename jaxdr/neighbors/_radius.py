"""All the rows within a radius, as a sparse matrix."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.arrays.blocks import map_blocks
from jaxdr._core.checks.boundary import public
from jaxdr._core.checks.call import Inputs
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.metrics import Metric, MetricLike
from jaxdr._core.checks.padding import placed_as
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.ops.geometry.rulers import ruler_for
from jaxdr._core.ops.radius.ties import keep_ties
from jaxdr._core.runtime.memory import check_room
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.values.numerics import spread_rows
from jaxdr._core.values.status import refuse_failure
from jaxdr._core.values.tracing import ceil_div, is_concrete
from jaxdr.neighbors._search import find

_FIRST_LENGTH, _N_SAMPLED = 16, 128
_MOST_ENTRIES = 2**22
"""In the lists of one search, unless the first holds more. It takes many times their memory."""


@public
def within_radius(
    x: ArrayLike,
    radius: float,
    *,
    queries: ArrayLike | None = None,
    metric: MetricLike = "euclidean",
) -> Any:
    """The distances (m, n) that are at most `radius`, as a `scipy.sparse.csr_array`.

    Each row's entries come nearest first, and a distance of 0 is a stored zero. The other arguments
    are those of `search`, which this repeats with more neighbours for the queries that need them.
    The result's size depends on the values, so this cannot run inside `jit` or `vmap`. One that
    would not fit in memory raises a `ValueError`.

    Examples:
        >>> from jaxdr import neighbors
        >>> neighbors.within_radius([[0], [1], [5]], 2.0).toarray().tolist()
        [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
    """
    import scipy.sparse  # here, to keep `import jaxdr` quick

    if not is_concrete(x, queries, radius):
        raise TypeError("within_radius cannot be traced. Use search, and mask its distances.")
    inputs = Inputs()
    x, measure = inputs.rows_and_metric(x, metric, sparse=True)
    asked: Any = x
    if queries is not None:
        asked = inputs.queries(queries, "queries", x, measure)
    limit, is_self = np.asarray(inputs.number(radius, "radius")), queries is None
    keep_ties(measure, x, radius, None if is_self else asked)
    found, counts = [], np.zeros(len(asked), np.int64)
    for rows, indices, distances in _whole_lists(measure, x, asked, limit):
        is_kept = (distances <= limit) & ((indices != rows[:, None]) | (not is_self))
        counts[rows] = is_kept.sum(axis=1)
        found.append((rows, indices[is_kept], distances[is_kept]))
    starts = np.append(0, counts.cumsum()).astype(np.int32 if counts.sum() < 2**31 else np.int64)
    indices, distances = np.empty(starts[-1], starts.dtype), np.empty(starts[-1], x.dtype)
    for rows, own_indices, own_distances in found:
        shifts = starts[rows + 1] - counts[rows].cumsum()
        places = np.arange(len(own_indices)) + shifts.repeat(counts[rows])
        indices[places], distances[places] = own_indices, own_distances
    return scipy.sparse.csr_array((distances, indices, starts), (len(asked), len(x)))


def _whole_lists(
    metric: Metric, x: Any, asked: Any, limit: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Some queries at a time, with the indices and distances of lists that reach past the limit."""
    tasks, is_counted = [(np.arange(len(asked)), min(_FIRST_LENGTH, len(x)))], False
    while tasks:
        waiting, k = tasks.pop()
        n_blocks = ceil_div(len(waiting) * k, max(_MOST_ENTRIES, _FIRST_LENGTH * len(asked), k))
        if n_blocks > 1 and not is_counted:
            _check_room(metric, x, asked, waiting, limit)
            is_counted = True
        if n_blocks > 1:
            tasks += [(block, k) for block in np.array_split(waiting, n_blocks)]
            continue
        found = find(metric, x, _rows_at(asked, waiting, x), k)
        refuse_failure(found.status)
        indices, distances = np.asarray(found.indices), np.asarray(found.distances)
        is_whole = (distances[:, -1] > limit) | (k == len(x))
        yield waiting[is_whole], indices[is_whole], distances[is_whole]
        if not is_whole.all():
            tasks.append((waiting[~is_whole], min(4 * k, len(x))))


def _rows_at(asked: Any, chosen: np.ndarray, x: Any) -> Any:
    return asked[chosen] if is_sparse(asked) else placed_as(np.asarray(asked)[chosen], x)


def _check_room(metric: Metric, x: Any, asked: Any, waiting: np.ndarray, limit: np.ndarray) -> None:
    """Refuse a result that cannot fit, judged by a sample, before the long searches for it."""
    sample = waiting[spread_rows(len(waiting), min(len(waiting), _N_SAMPLED))]
    counts = np.asarray(_counts_within(metric, x, _rows_at(asked, sample, x), limit))
    n_pairs = int(len(waiting) * (counts.mean() - 2 * counts.std() / len(counts) ** 0.5))
    what = f"Listing some {n_pairs:,} pairs within this radius"
    check_room(2 * n_pairs * (4 + x.dtype.itemsize), what, "Lower radius, or use fewer rows")


@compiled
def _counts_within(metric: Metric, x: Any, queries: Any, limit: np.ndarray) -> Array:
    ruler = ruler_for(metric, x, queries)

    def count(chosen: Array) -> Array:
        return (ruler.distances(chosen) * ruler.unit <= limit).sum(axis=1)

    return map_blocks(count, jnp.arange(len(queries), dtype=jnp.int32), ruler.block_size)
