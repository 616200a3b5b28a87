"""The scales at which a method needs its input's detail. If float32 blurs one, float64 is used.

Every call keeps the detail of its columns and of its clusters. These are the further scales that a
method names, some of them once it has a first result.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array

from jaxdr._core.checks.metrics import Metric
from jaxdr._core.runtime.precision import use_float64_if
from jaxdr._core.values import rounding
from jaxdr._core.values.numerics import Boolean, Count
from jaxdr._core.values.rounding import HostRows
from jaxdr._core.values.tracing import is_concrete, is_traced


def keep_distances(metric: Metric, *, between_neighbors: bool = True) -> None:
    """The distances under `metric`, among the rows and the queries that have been checked."""

    def is_blurred(rows: HostRows, *others: HostRows) -> bool:
        others = tuple(each for each in others if each.shape[1] == rows.shape[1])
        if metric.own_function in ("hamming", "jaccard"):  # they ask whether values are equal
            return any(map(rounding.is_rounded, (rows, *others)))
        if metric.name == "precomputed" or not between_neighbors:
            return False
        is_angle = metric.name == "cosine" or metric.own_function == "hellinger"
        return rounding.blurs_neighbors(
            rows, *others, is_angle=is_angle, is_centered=metric.is_centered
        )

    use_float64_if(is_blurred, "the distances between neighbours")


def keep_radius(radius: float | Array, has_ties: Callable[[], Boolean]) -> None:
    """Which side of `radius` each distance is on. Exact input decides its own ties."""

    def is_blurred(*inputs: HostRows) -> Boolean:
        if is_traced() or not is_concrete(radius):
            return False
        return any(map(rounding.is_rounded, (np.asarray(radius), *inputs))) and has_ties()

    use_float64_if(is_blurred, "which distances are within the radius")


def keep_axes(axes: Array, deviations: Array, scale: Array, k: Count | None = None) -> None:
    """The first k `deviations` of the rows over the columns' `scale`, along the `axes` (k, D)."""

    def is_blurred(rows: HostRows, *_: HostRows) -> bool:
        if not is_concrete(axes):
            return False
        first = slice(None if k is None else int(k))
        weights = (np.asarray(axes, float) / np.asarray(scale))[first, : rows.shape[1]]
        return rounding.blurs_axes(rows, weights, np.asarray(deviations)[first])

    use_float64_if(is_blurred, "the smallest axes")


def keep_eigenvalues(values: Array) -> None:
    """The last of these falling eigenvalues, each of which has the rounding of the first."""
    use_float64_if(
        lambda *_: is_concrete(values) and rounding.blurs_eigenvalues(np.asarray(values)),
        "the smallest axes",
    )


def keep_relations() -> None:
    """What a column or the target adds to a sum of the others, on which a linear model depends."""
    use_float64_if(rounding.blurs_relations, "what tells some columns from a sum of the others")


def keep_batch() -> None:
    """The detail of a stream's batch. Later ones may show that of a column that is constant yet."""

    def is_blurred(rows: HostRows, *_: HostRows) -> Any:
        tests = rounding.blurred_columns, rounding.blurs_clusters, rounding.has_rounded_constant
        return any(test(rows) for test in tests)

    use_float64_if(is_blurred, "the detail of this batch")


def use_float64_for(trouble: Boolean, what: str) -> None:
    """For a flag whose remedy is more digits."""
    use_float64_if(lambda *_: is_concrete(trouble) and trouble, what)
