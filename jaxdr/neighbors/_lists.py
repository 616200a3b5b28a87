"""Each row's neighbours, and their way to and from other tools."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.checks.boundary import with_flags
from jaxdr._core.checks.frames import refuse_container
from jaxdr._core.checks.inputs import ArrayLike, as_matrix
from jaxdr._core.checks.metrics import BAD_METRIC, SLACK, Metric, MetricLike, as_metric
from jaxdr._core.checks.settings import as_count, check_single
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.checks.sparse_metrics import stored_distances
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr._core.runtime.kinds import in_kind
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import (
    NON_FINITE,
    Flag,
    Status,
    listing,
    refuse_failure,
    status_of,
    warn,
)
from jaxdr._core.values.tracing import is_concrete
from jaxdr.neighbors._leaves import LeafIndex

_FAULTY = Flag(
    "faulty_lists",
    "The graph lists a row twice or one that there is not, or has a negative distance. Build it by "
    "searching the data against itself, with a distance rather than a similarity.",
    fatal=True,
)


@record(saved_as="neighbors.Neighbors")
class Neighbors:
    """The result of `search`. Methods that build a neighbour graph take one as `graph=`.

    Attributes:
        indices: (m, k) row numbers in `x`, nearest first. Ties go to the lowest index.
        distances: (m, k) distances to those rows. After `from_arrays`, a missing neighbour has the
            index -1 and an infinite distance.
        status: What went wrong, if anything.
    """

    indices: Array
    distances: Array
    status: Status
    _metric: Metric | None = None
    _n_searched: int | None = static(default=None)
    _index: LeafIndex | None = None
    """Inside a fit, what an approximate search has left for new rows."""

    @property
    def metric(self) -> MetricLike | None:
        """The metric of the distances, or None if they were loaded from format version 1."""
        return None if self._metric is None else self._metric.as_given

    def to_scipy(self) -> Any:
        """The (m, n) distances as a `scipy.sparse.csr_array`, as scikit-learn and scanpy take them.

        Each row's entries come nearest first, and a distance of 0 is a stored zero.
        """
        import scipy.sparse  # here, to keep `import jaxdr` quick

        check_single(self, self.indices.ndim == 2, "to_scipy takes one graph")
        refuse_failure(self.status)
        (m, k), is_listed = self.indices.shape, np.asarray(self.indices) >= 0
        indices, distances = (
            np.asarray(part)[is_listed] for part in (self.indices, self.distances)
        )
        starts = np.append(0, is_listed.sum(axis=1).cumsum()).astype(
            np.int32 if m * k < 2**31 else np.int64
        )
        shape = m, self._n_searched or max(m, indices.max() + 1)
        return scipy.sparse.csr_array((distances, indices, starts), shape)


@in_kind
@at_full_precision
def from_arrays(
    indices: ArrayLike, distances: ArrayLike, *, metric: MetricLike = "euclidean"
) -> Neighbors:
    """Convert the neighbours that another tool has found, such as pynndescent or faiss.

    If any row lists itself, every row loses one entry: itself if it is listed, and otherwise its
    farthest neighbour. Traced arrays cannot lose a column, so there the last one becomes missing,
    and faulty lists set a flag.

    Args:
        indices: (n, k) integers, in any order within a row. An index of -1 or an infinite distance
            marks a missing neighbour.
        distances: (n, k) distances. faiss returns squared distances, so take their square root.
        metric: The metric of the distances. A fit checks them against its data, and its `transform`
            uses this metric. For a metric that jaxdr lacks, pass `"precomputed"`.

    Examples:
        >>> from jaxdr import neighbors
        >>> neighbors.from_arrays([[0, 1], [1, 0]], [[0, 3], [0, 3]]).indices.tolist()
        [[1], [0]]
    """
    refuse_container(indices, "indices")
    refuse_container(distances, "distances")
    xp: Any = np if is_concrete(indices, distances) else jnp
    indices = xp.asarray(np.ma.filled(indices, -1) if np.ma.isMA(indices) else indices)
    lengths = xp.asarray(distances)
    if indices.dtype.kind not in "iu" or indices.shape != lengths.shape:
        raise ValueError(
            f"indices must be whole numbers of the distances' shape {lengths.shape}, but is "
            f"{indices.dtype}{list(indices.shape)}. scikit-learn and faiss give distances first."
        )
    is_absent = (indices == -1) | (lengths == np.inf)
    lengths = xp.asarray(as_matrix(xp.where(is_absent, 0, lengths), "distances", min_rows=2))
    rows, indices = xp.arange(len(indices))[:, None], xp.where(is_absent, -1, indices.astype(int))
    ordered = xp.sort(indices)
    faults = {
        "lists a row that there is not": (indices < -1) | (indices >= len(indices)),
        "lists a row twice": (xp.diff(ordered) == 0) & (ordered[:, 1:] >= 0),
        "has a negative distance": lengths < -SLACK * lengths.max(),
    }
    flags = {
        NON_FINITE: ~xp.isfinite(lengths).all(),
        _FAULTY: xp.any(xp.array([each.any() for each in faults.values()])),
    }
    lengths, is_own = xp.where(is_absent, np.inf, xp.maximum(lengths, 0)), indices == rows
    order = xp.lexsort((indices, lengths, is_own))
    indices, lengths = indices[rows, order].astype(np.int32), lengths[rows, order]
    status = status_of({BAD_METRIC: False})
    if xp is jnp:
        is_lost = is_own.any() & (jnp.arange(order.shape[1]) == order.shape[1] - 1)
        lists = jnp.where(is_lost, -1, indices), jnp.where(is_lost, jnp.inf, lengths)
        return with_flags(Neighbors(*lists, status, as_metric(metric), len(rows)), status_of(flags))
    _refuse_faults(faults)
    if not (k := order.shape[1] - is_own.any()):
        raise ValueError("The graph lists only the rows themselves. Ask for more neighbours.")
    nearest, lengths = jax.device_put((indices[:, :k], lengths[:, :k]))
    return Neighbors(nearest, lengths, status, as_metric(metric), len(rows))


def _refuse_faults(faults: dict[str, np.ndarray]) -> None:
    for fault, is_wrong in faults.items():
        if wrong := np.flatnonzero(is_wrong.any(axis=1)).tolist():
            raise ValueError(
                f"The graph {fault}, in rows {listing(wrong)}. Build it by searching the data "
                "against itself, with a distance rather than a similarity."
            )


@in_kind
def from_scipy(
    distances: ArrayLike, *, metric: MetricLike = "euclidean", n_neighbors: int | None = None
) -> Neighbors:
    """The neighbours in a sparse (n, n) matrix of distances, such as scanpy's `obsp["distances"]`.

    A stored zero is a distance of 0, and the diagonal is left out. Call this outside `jit`.

    Args:
        distances: Row i holds the distances to its neighbours.
        metric: As in `from_arrays`.
        n_neighbors: How many to keep; by default as many as the shortest row holds.

    Examples:
        >>> from jaxdr import neighbors
        >>> matrix = neighbors.search([[0], [1], [5]], 1).to_scipy()
        >>> neighbors.from_scipy(matrix).distances.tolist()
        [[1.0], [1.0], [4.0]]
    """
    if not (is_sparse(distances) and is_concrete(distances)):
        raise TypeError(
            f"from_scipy takes a sparse matrix outside jit, but got {type(distances).__name__}. "
            'For dense distances, use search(distances, k, metric="precomputed").'
        )
    stored = stored_distances(distances, "distances", is_whole=True)
    counts = np.diff(stored.indptr)
    k = max(counts.min(), 1) if n_neighbors is None else as_count(n_neighbors, "n_neighbors")
    if short := np.flatnonzero(counts < k).tolist():
        raise ValueError(
            f"Rows {listing(short)} hold fewer than {k} distances. Build the graph with more "
            "neighbours, and keep its stored zeros."
        )
    if n_neighbors is None and 2 * k < np.median(counts):
        warn(
            f"Row {counts.argmin()} holds only {k} distances, so every row keeps {k}, though most "
            f"hold {np.median(counts):.0f}. Pass n_neighbors={k} if that is meant."
        )
    order = np.lexsort((stored.data, np.repeat(np.arange(len(counts)), counts)))
    kept = order[stored.indptr[:-1, None] + np.arange(k)]
    lengths = stored.data[kept] * (stored.data[kept] > np.finfo(stored.dtype).tiny)
    return from_arrays(stored.indices[kept], lengths, metric=metric)
