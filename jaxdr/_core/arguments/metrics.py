"""The `metric` argument, and what each metric demands of the rows."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.arguments.inputs import ArrayLike, as_matrix
from jaxdr._core.arguments.settings import as_choice, as_function, check_pair_function
from jaxdr._core.execution.programs import compiled
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import (
    NON_FINITE,
    Status,
    Trouble,
    all_clear,
    any_non_finite,
    refuse_failure,
    status_of,
)
from jaxdr._core.values.tracing import is_concrete, is_on_host

MetricLike: TypeAlias = str | Callable[[Array, Array], Array]

EARTH_RADIUS_KM = 6371.0088
NAMES = ("euclidean", "cosine", "manhattan", "haversine", "earth_km", "precomputed")

ZERO_ROW = Trouble(
    "zero_row",
    "A row is all zeros, so it has no direction and no cosine distance. Drop such rows, or use "
    'metric="euclidean".',
    fatal=True,
)
_NOT_RADIANS = Trouble(
    "not_radians",
    'metric="haversine" takes (latitude, longitude) in radians, but a latitude exceeds π/2 or a '
    'longitude 2π. If these are degrees, use metric="earth_km".',
    fatal=True,
)
_NOT_DEGREES = Trouble(
    "not_degrees",
    'metric="earth_km" takes (latitude, longitude) in degrees, but a latitude exceeds 90 or a '
    "longitude 360. Check that the columns are not swapped.",
    fatal=True,
)
_NEGATIVE_DISTANCE = Trouble(
    "negative_distance",
    'metric="precomputed" takes distances, but some entries are negative. Convert similarities '
    "to distances first.",
    fatal=True,
)
_NOT_DISTANCES = Trouble(
    "not_distances",
    'metric="precomputed" takes a symmetric matrix with zeros on its diagonal. Convert '
    "similarities to distances first, and average an asymmetric matrix with its transpose.",
    fatal=True,
)
BAD_METRIC = Trouble(
    "bad_metric", "The metric returned NaN. Make it defined for every pair of rows.", fatal=True
)


@record(saved_as="jaxdr.Metric")
class Metric:
    """One of `NAMES`, or `"function"` with the user's function."""

    name: str = static()
    function: Any = None

    @property
    def is_spherical(self) -> bool:
        return self.name in ("haversine", "earth_km")

    @property
    def has_chords(self) -> bool:
        """Whether it ranks pairs as the straight lines between `as_points` do."""
        return self.is_spherical or self.name in ("euclidean", "cosine")


EUCLIDEAN = Metric("euclidean")


def as_metric(metric: MetricLike | Metric) -> Metric:
    """A checked metric."""
    if isinstance(metric, Metric):
        return metric
    if callable(metric):
        return Metric("function", as_function(metric, "metric"))
    return Metric(as_choice(metric, "metric", NAMES))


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
    x = as_matrix(x, name, min_rows=min_rows, n_columns=n_columns)
    is_whole = metric.name == "precomputed" and n_columns is None
    if is_whole and x.shape[0] != x.shape[1]:
        raise ValueError(
            f'metric="precomputed" takes a square matrix of distances, but {name} is {x.shape}.'
        )
    if metric.is_spherical and x.shape[1] != 2:
        raise ValueError(
            f'metric="{metric.name}" takes two columns, latitude and longitude, but {name} has '
            f"{x.shape[1]}."
        )
    if metric.name == "function":
        check_pair_function(metric.function, "metric", x)
    if is_concrete(x) and metric.name in ("euclidean", "manhattan", "function"):
        return x, all_clear(NON_FINITE)  # `as_matrix` has looked
    if is_on_host(x) and not is_whole:  # where that compiles nothing
        return x, refuse_failure(_inspect(np.asarray(x), metric.name, is_whole))
    return x, refuse_failure(compiled(_inspect)(x, metric.name, is_whole))


def _inspect(x: Any, name: str, is_whole: bool) -> Status:
    flags = {NON_FINITE: np.False_ if is_concrete(x) else any_non_finite(x)}
    if name == "cosine":
        flags[ZERO_ROW] = (x == 0).all(axis=1).any()
    elif name == "haversine":
        flags[_NOT_RADIANS] = (abs(x) > np.array([0.5, 2], x.dtype) * math.pi * (1 + 1e-6)).any()
    elif name == "earth_km":
        flags[_NOT_DEGREES] = (abs(x) > np.array([90, 360], x.dtype)).any()
    elif name == "precomputed":
        flags[_NEGATIVE_DISTANCE] = x.min() < -1e-6 * x.max()
        if is_whole:
            # Wide enough for distances that came from an expanded square in float32.
            slack = 2e-3 * x.max()
            flags[_NOT_DISTANCES] = (jnp.abs(x - x.T).max() > slack) | (x.diagonal().max() > slack)
    return status_of(flags)
