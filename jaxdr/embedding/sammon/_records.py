"""The pairs' distances, and the fitted map."""

from typing import Any

from jax import Array

from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.values.names import Named
from jaxdr._core.values.records import record
from jaxdr._core.values.status import Status


@record
class Pairs:
    """The distance of every pair i < j, in square tiles."""

    tiles: Array
    """(tiles, size, size): the upper triangle, in `unit`. 0 stands for a pair to skip."""
    total: Array
    """Σ w(d) d²."""
    unit: Array
    """A power of two near the typical distance."""
    twins: Array
    """(n,): the first row that is the same as each row."""
    weight: Any
    """w, or None for 1 / d."""


@record(saved_as="sammon.Sammon")
class Sammon(Named):
    """The result of `fit`.

    Attributes:
        embedding: (n, d), in the units of the distances.
        loss: The stress, plus the penalty if there is one.
        n_iter: The steps taken.
        converged: Whether the run has settled.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    embedding: Array
    loss: Array
    n_iter: Array
    converged: Array
    status: Status
    _rows: Array
    """The training rows, for `transform`; none of them if the distances were precomputed."""
    _metric: Metric
    _unit: Array
    _weight: Any
