"""The `metric` argument, and what each metric demands of the rows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias, Union

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from jaxdr._core.arrays.rows import over_pairs
from jaxdr._core.checks import row_metrics
from jaxdr._core.checks.inputs import ArrayLike, as_matrix
from jaxdr._core.checks.padding import placed_as
from jaxdr._core.checks.settings import as_choice, as_function, as_number, check_pair_function
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.values.numerics import Boolean, float_for, spread_rows
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import (
    NON_FINITE,
    Flag,
    Status,
    all_clear,
    any_non_finite,
    listing,
    refuse_failure,
    status_of,
)
from jaxdr._core.values.tracing import is_concrete, is_on_host

MetricLike: TypeAlias = Union[str, Callable[[Array, Array], Array], "Metric"]

EARTH_RADIUS_KM = 6371.0088
NAMES = ("euclidean", "cosine", "correlation", "manhattan", "haversine", "earth_km", "precomputed")
_PEERS_NAMES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
}

SLACK = 2e-3
"""As a share of the largest: how wrong distances can be that came from a product in float32."""

ZERO_ROW = Flag(
    "zero_row",
    "A row is all zeros, as an empty document is, so it has no direction and no cosine distance. "
    'Drop such rows, or use metric="euclidean".',
    fatal=True,
)
_CONSTANT_ROW = Flag(
    "constant_row",
    "A row has one value in all columns, so it has no correlation with another. Drop such rows, "
    'or use metric="euclidean".',
    fatal=True,
)
_NOT_RADIANS = Flag(
    "not_radians",
    'metric="haversine" takes (latitude, longitude) in radians, but a latitude exceeds π/2 or a '
    'longitude 2π. If these are degrees, use metric="earth_km".',
    fatal=True,
)
_NOT_DEGREES = Flag(
    "not_degrees",
    'metric="earth_km" takes (latitude, longitude) in degrees, but a latitude exceeds 90 or a '
    "longitude 360. Check that the columns are not swapped.",
    fatal=True,
)
NEGATIVE_DISTANCE = Flag(
    "negative_distance",
    'metric="precomputed" takes distances, but some entries are negative. Convert similarities '
    "to distances first.",
    fatal=True,
)
NOT_DISTANCES = Flag(
    "not_distances",
    'metric="precomputed" takes a symmetric matrix with zeros on its diagonal. Convert '
    "similarities to distances first, and average an asymmetric matrix with its transpose.",
    fatal=True,
)
BAD_METRIC = Flag(
    "bad_metric",
    "The metric returned NaN or a negative distance. Make it 0 or more for every pair of rows. "
    "Hellinger's needs rows with nothing negative.",
    fatal=True,
)
_NEGATIVE_METRIC = Flag(
    "negative_distance",
    "The metric returned a negative distance. Convert a similarity to a distance first.",
    fatal=True,
)
_SIMILARITY = Flag(
    "not_distances",
    "The metric is larger between a row and itself than between different rows, as a similarity "
    "is. Convert it to a distance first.",
    fatal=True,
)
_ASYMMETRIC = Flag(
    "asymmetric_metric",
    "This method needs a symmetric metric, but f(a, b) differs from f(b, a). Use their mean.",
    fatal=True,
)
_N_PROBED = 48


@record(saved_as="jaxdr.Metric")
class Metric:
    """One of `NAMES`, or `"function"` with the user's function or the name of one of ours."""

    name: str = static()
    function: Any = None
    is_centered: bool = static(default=False)
    """The correlation is the cosine of rows less their own means, which `as_rows` subtracts."""
    slack: Array | None = None
    """How far below 0 rounding can put the function's values."""
    own_function: str | None = static(default=None)
    p: Array | None = None
    """Minkowski's exponent."""

    @property
    def of_two_rows(self) -> Partial:
        if self.own_function == "minkowski":
            return Partial(row_metrics.minkowski, self.p)
        return (
            Partial(row_metrics.BY_NAME[self.own_function]) if self.own_function else self.function
        )

    def checked(self, distances: Array) -> Array:
        """The function's values with rounding below 0 as 0, and anything lower as NaN."""
        if self.slack is None:
            return distances
        rounded = jnp.where(distances < 0, 0, distances)
        return jnp.where(distances < -self.slack, jnp.nan, rounded)

    @property
    def as_given(self) -> MetricLike:
        if self.own_function:
            return self.own_function if self.p is None else self
        return "correlation" if self.is_centered else self.function or self.name

    @property
    def is_spherical(self) -> bool:
        return self.name in ("haversine", "earth_km")

    @property
    def has_chords(self) -> bool:
        """Whether it ranks pairs as the straight lines between `as_points` do."""
        return self.is_spherical or self.name in ("euclidean", "cosine")


EUCLIDEAN, PRECOMPUTED = Metric("euclidean"), Metric("precomputed")


def as_metric(metric: MetricLike | Metric) -> Metric:
    """A checked metric."""
    if isinstance(metric, Metric):
        return metric
    if callable(metric):
        return Metric("function", as_function(metric, "metric"))
    name = as_choice(metric, "metric", (*NAMES, *row_metrics.BY_NAME))
    if name in row_metrics.BY_NAME:
        return Metric("function", own_function=name)
    return Metric("cosine", is_centered=True) if name == "correlation" else Metric(name)


def minkowski(p: float) -> MetricLike:
    """The Minkowski distance (Σ |a - b|^p)^(1/p), to pass as `metric`. p must be at least 1.

    Examples:
        >>> from jaxdr import neighbors
        >>> found = neighbors.search([[0, 0], [1, 1]], 1, metric=neighbors.minkowski(3))
        >>> print(found.distances[0].round(2))
        [1.26]
    """
    if is_concrete(p) and p in (1, 2, math.inf):
        return {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}[float(p)]
    return Metric(
        "function", own_function="minkowski", p=as_number(p, "p", float_for(np.dtype(float)), 1)
    )


def from_peer(
    metric: Any, p: float | None = None, params: Mapping[str, Any] | None = None
) -> MetricLike:
    """jaxdr's form of a metric that is given as in scikit-learn."""
    params = dict(params or {})
    if callable(metric):
        return Partial(metric, **params) if params else metric
    if metric in ("minkowski", "p"):
        metric = minkowski(params.pop("p", 2 if p is None else p))
    if params:
        raise ValueError(f"The metric takes no {list(params)}. Write it as a function of two rows.")
    return _PEERS_NAMES.get(metric, metric) if isinstance(metric, str) else metric


def refuse_discrete(metric: Metric, method: str) -> None:
    """For a method that moves centres, which a metric without a slope would leave in place."""
    if metric.own_function in ("hamming", "jaccard"):
        raise ValueError(
            f'{method} cannot move its centres under metric="{metric.own_function}". Use '
            'hierarchical or hdbscan, or for medoids, kmeans on the "precomputed" distances.'
        )


def probe_metric(metric: Metric, x: Array, is_symmetric: bool) -> tuple[Metric, Status]:
    """A user's function with its slack, after the checks of a precomputed matrix on some rows."""
    if metric.own_function:
        return metric, all_clear()
    rows = spread_rows(len(x), min(len(x), _N_PROBED))
    sample = placed_as(np.asarray(x)[rows], x) if is_on_host(x) else x[rows]
    slack, status = _slack_and_status(*lax.stop_gradient((metric.function, sample)), is_symmetric)
    return replace(metric, slack=slack), refuse_failure(status)


@compiled
def _slack_and_status(function: Partial, rows: Array, is_symmetric: bool) -> tuple[Array, Status]:
    table = over_pairs(function, rows[:, None], rows).astype(rows.dtype)
    slack = SLACK * jnp.where(jnp.isfinite(table), jnp.abs(table), 0).max()
    flags = {
        _NEGATIVE_METRIC: (table < -slack).any(),
        _SIMILARITY: table.diagonal().mean() > table.mean() + slack,
        _ASYMMETRIC: is_symmetric & (jnp.abs(table - table.T) > slack).any(),
    }
    return slack, status_of(flags)


def as_rows(
    x: ArrayLike,
    metric: Metric,
    name: str = "x",
    *,
    min_rows: int = 1,
    n_columns: int | None = None,
) -> tuple[Array, Status]:
    """`as_matrix` for rows that `metric` will measure, and their status (checked if concrete).

    New rows come with `n_columns`. Without it, a precomputed matrix is that of a whole data set.
    """
    if metric.name == "precomputed" and is_sparse(x):
        raise TypeError(
            f"This needs the distance of every pair, but {name} is sparse, which leaves the far "
            "ones out. Pass the rows, or all distances: todense() would put absent pairs at 0."
        )
    x = as_matrix(x, name, min_rows=min_rows, n_columns=n_columns)
    if is_whole := metric.name == "precomputed" and n_columns is None:
        check_square(x.shape, name)
    if metric.is_spherical and x.shape[1] != 2:
        raise ValueError(
            f'metric="{metric.name}" takes two columns, latitude and longitude, but {name} has '
            f"{x.shape[1]}."
        )
    if metric.function:
        check_pair_function(metric.function, "metric", x)
    if is_concrete(x) and metric.name in ("euclidean", "manhattan", "function"):
        return x, all_clear(NON_FINITE)  # `as_matrix` has looked
    on_host = is_on_host(x) and not is_whole  # where it compiles nothing
    rows, inspect = (np.asarray(x), _inspect) if on_host else (x, compiled(_inspect))
    status, is_flat, least = inspect(rows, metric, is_whole)
    status = refuse_failure(status_of(flat_rows(metric, is_flat, name), status))
    if metric.is_centered or (least is not None and not (is_concrete(least) and least >= 0)):
        x = placed_as(_adjusted(rows, metric), x) if on_host else compiled(_adjusted)(x, metric)
    return x, status


def flat_rows(metric: Metric, is_flat: Any, name: str) -> dict[Flag, Boolean]:
    """The flag for rows without a direction. If they can be read, an error lists them."""
    if metric.name != "cosine":
        return {}
    flag = _CONSTANT_ROW if metric.is_centered else ZERO_ROW
    if not is_concrete(is_flat):
        return {flag: is_flat.any()}
    if rows := np.flatnonzero(is_flat).tolist():
        raise ValueError(f"{flag.message} In {name}, they are rows {listing(rows, most=50)}.")
    return {flag: np.False_}


def _adjusted(x: Any, metric: Metric) -> Any:
    if metric.name == "precomputed":  # rounding can put a distance just below 0
        return x * (x >= 0)
    x = x - x[:, :1]
    return x - x.mean(axis=1, keepdims=True)


def check_square(shape: tuple[int, ...], name: str) -> None:
    """Refuse distances that cannot be those of a whole data set."""
    if shape[0] != shape[1]:
        raise ValueError(
            f'metric="precomputed" takes a square matrix of distances, but {name} is {shape}.'
        )


def _inspect(x: Any, metric: Metric, is_whole: bool) -> tuple[Status, Any, Any]:
    """The status, and where they matter, which rows have no direction and the least distance."""
    flags = {NON_FINITE: np.False_ if is_concrete(x) else any_non_finite(x)}
    name, is_flat, least = metric.name, None, None
    if name == "cosine":
        is_flat = (x == (x[:, :1] if metric.is_centered else 0)).all(axis=1)
    elif name == "haversine":
        flags[_NOT_RADIANS] = (abs(x) > np.array([0.5, 2], x.dtype) * math.pi * (1 + 1e-6)).any()
    elif name == "earth_km":
        flags[_NOT_DEGREES] = (abs(x) > np.array([90, 360], x.dtype)).any()
    elif name == "precomputed":
        least, slack = x.min(), SLACK * x.max()
        flags[NEGATIVE_DISTANCE] = least < -slack
        if is_whole:
            flags[NOT_DISTANCES] = (jnp.abs(x - x.T).max() > slack) | (x.diagonal().max() > slack)
    return status_of(flags), is_flat, least
