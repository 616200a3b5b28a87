"""DBSCAN's public functions."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr import neighbors
from jaxdr._core.arguments.inputs import ArrayLike
from jaxdr._core.arguments.metrics import (
    BAD_METRIC,
    EUCLIDEAN,
    Metric,
    MetricLike,
    as_metric,
    as_rows,
)
from jaxdr._core.arguments.settings import as_count, as_number, out_of_range
from jaxdr._core.arguments.weights import as_weights
from jaxdr._core.execution.blocks import running_count
from jaxdr._core.execution.devices import splitting
from jaxdr._core.geometry.distances import common_unit
from jaxdr._core.method.derivatives import refuse_derivative
from jaxdr._core.values.numerics import unit_rows
from jaxdr._core.values.records import record
from jaxdr._core.values.status import Status, checked, failed, spoil, status_of
from jaxdr.clustering.dbscan._passes import attach, connect, count_neighbors
from jaxdr.clustering.dbscan._sweep import Space
from jaxdr.clustering.dbscan._tiling import is_blunt, tiled

_MOST_ROWS = 16_000_000
"""Row numbers and counts ride in float32."""
_BAD_EPS = out_of_range("eps", "finite and at least 0")


@record
class DBSCAN:
    """The result of `fit`."""

    labels: Array
    """(n,): clusters, numbered in the order of their first core rows; -1 for noise."""
    is_core: Array
    """(n,)"""
    is_border: Array
    """(n,): in a cluster, but not core."""
    n_clusters: Array
    status: Status
    _rows: Array
    """The training rows, for `predict`; no columns of them if the distances were precomputed."""
    _eps: Array
    _metric: Metric


@splitting
def fit(
    x: ArrayLike,
    eps: float,
    *,
    min_samples: int = 5,
    metric: MetricLike = "euclidean",
    sample_weight: ArrayLike | None = None,
) -> DBSCAN:
    """Cluster rows by density (Ester, Kriegel, Sander and Xu 1996).

    A row is core if at least `min_samples` rows, itself included, lie within `eps` (<=). Clusters
    are the connected components of core rows. Any other row within `eps` of a core row joins the
    nearest one, ties going to the lowest coordinates, so row order never changes the partition.

    Memory is O(nD), however large the neighbourhoods. Time is near O(n log n) in few dimensions,
    and at worst O(n²D).

    Args:
        x: (n, D) rows, at most 16 million.
        eps: The radius, in the metric's units. `k_distances` helps to choose it.
        min_samples: The weight that makes a row core.
        metric: As in `neighbors.search`. A function must be symmetric.
        sample_weight: (n,) weights, none negative: a row counts as that many rows.

    Examples:
        >>> from jaxdr import dbscan
        >>> dbscan.fit([[0], [1], [2], [9]], 1.0, min_samples=3).labels.tolist()
        [0, 0, 0, -1]
    """
    inputs = _inputs(x, eps, metric, sample_weight, "dbscan.fit")
    enough = as_number(min_samples, "min_samples", inputs[1].dtype, positive=True)
    return checked(_fit(*inputs, enough))


def predict(model: DBSCAN, x: ArrayLike) -> Array:
    """The cluster (m,) of each new row's nearest core row within eps, or -1."""
    x, status = as_rows(x, model._metric, n_columns=model._rows.shape[1] or len(model._rows))
    return _predict(model, x.astype(model._rows.dtype), status)


def neighbor_counts(
    x: ArrayLike,
    eps: float,
    *,
    metric: MetricLike = "euclidean",
    sample_weight: ArrayLike | None = None,
) -> Array:
    """How many rows (n,) lie within `eps` of each row, itself included; or their summed weight.

    Unlike `fit`, it counts to the end, so its time grows with the number of neighbours.
    """
    counts, status = _counts(*_inputs(x, eps, metric, sample_weight, "neighbor_counts"))
    return spoil(counts.astype(jnp.int32) if sample_weight is None else counts, failed(status))


def k_distances(x: ArrayLike, min_samples: int = 5, *, metric: MetricLike = "euclidean") -> Array:
    """For each row (n,), the least `eps` that makes it core. `plot.k_distances` shows them sorted.

    Examples:
        >>> from jaxdr import dbscan
        >>> dbscan.k_distances([[0], [1], [2], [9]], 3).tolist()
        [2.0, 1.0, 2.0, 8.0]
    """
    x = as_rows(x, as_metric(metric), min_rows=2)[0]
    k = as_count(min_samples, "min_samples", 1, len(x), "the number of rows")
    return neighbors.search(x, max(k - 1, 1), metric=metric).distances[:, -1] * (k > 1)


def _inputs(
    x: ArrayLike, eps: float, metric: MetricLike, sample_weight: ArrayLike | None, what: str
) -> tuple[Metric, Array, Array, Array, tuple[Status, Status]]:
    measure = as_metric(metric)
    x, status = as_rows(x, measure)
    if len(x) > _MOST_ROWS:
        raise ValueError(
            f"x has {len(x):,} rows, but DBSCAN takes at most {_MOST_ROWS:,}. Merge near rows, "
            "and pass their counts as sample_weight."
        )
    weights, weights_status = as_weights(sample_weight, len(x), x.dtype)
    inputs = measure, x, as_number(eps, "eps", x.dtype), weights, (status, weights_status)
    return refuse_derivative(inputs, what)


def _status(eps: Array, counts: Array, statuses: tuple[Status, ...]) -> Status:
    return status_of(
        {_BAD_EPS: ~(eps >= 0) | jnp.isinf(eps), BAD_METRIC: jnp.isnan(counts).any()}, *statuses
    )


def _space(
    metric: Metric,
    eps: Array,
    x: Array,
    queries: Array | None = None,
    is_apart: Array | None = None,
) -> Space:
    sets = [x] if queries is None else [x, queries]
    distances = sets[-1] if metric.name == "precomputed" else None
    if metric.name == "cosine":
        metric, eps, sets = EUCLIDEAN, jnp.sqrt(2 * eps), [unit_rows(rows) for rows in sets]
    unit = common_unit(metric, sets[0])
    tiles = tiled(metric, *(rows / unit for rows in sets), is_apart=is_apart)
    return Space(metric, eps / unit, tiles[-1], tiles[0], distances)


@jax.jit
def _fit(
    metric: Metric,
    x: Array,
    eps: Array,
    weights: Array,
    statuses: tuple[Status, ...],
    enough: Array,
) -> DBSCAN:
    n, space = len(x), _space(metric, eps, x)
    tiles, rows = space.data, x[:, :0] if metric.name == "precomputed" else x
    # The slack lets ten weights of 0.1 make 1, in whatever order they are added.
    enough = enough - jnp.minimum(4 * jnp.finfo(x.dtype).eps * enough, 0.5)
    is_row = tiles.is_row.reshape(-1, tiles.order.shape[2])
    counts = count_neighbors(space, weights, enough)
    is_core, status = (counts >= enough) & is_row, _status(eps, counts, statuses)
    if is_blunt(rows):
        # The passes that follow can then skip whole tiles by their kind.
        core_rows = tiles.scatter(is_core, n)
        space = _space(metric, eps, x, is_apart=core_rows)
        tiles, is_core = space.data, space.data.gather(core_rows) & is_row
    core_labels = _numbered(tiles.scatter(connect(space, is_core), n), is_core.size)
    borders = tiles.scatter(attach(space, rows, core_labels, is_row & ~is_core), n)
    results = (
        jnp.maximum(core_labels, borders),
        core_labels >= 0,
        borders >= 0,
        core_labels.max() + 1,
    )
    return DBSCAN(*spoil(results, failed(status)), status, rows, eps, metric)


def _numbered(roots: Array, no_root: int) -> Array:
    """Components numbered by their first rows, and -1 for the rows without one."""
    rows, is_core = jnp.arange(len(roots), dtype=jnp.int32), roots < no_root
    first = jnp.full(no_root + 1, len(roots), jnp.int32).at[roots].min(rows)[roots]
    return jnp.where(is_core, running_count(is_core & (first == rows))[first] - 1, -1)


@jax.jit
def _predict(model: DBSCAN, x: Array, status: Status) -> Array:
    model, x = jax.lax.stop_gradient((model, x))
    space = _space(model._metric, model._eps, model._rows, x)
    is_row = space.queries.is_row.reshape(-1, space.queries.order.shape[2])
    labels = attach(space, model._rows, jnp.where(model.is_core, model.labels, -1), is_row)
    return spoil(space.queries.scatter(labels, len(x)), failed(status))


@jax.jit
def _counts(
    metric: Metric, x: Array, eps: Array, weights: Array, statuses: tuple[Status, ...]
) -> tuple[Array, Status]:
    space = _space(metric, eps, x)
    counts = count_neighbors(space, weights, jnp.inf)
    return space.data.scatter(counts, len(x)), _status(eps, counts, statuses)
