"""What the self-organising map's functions take and return."""

from typing import Any

from jax import Array

from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import Status


@record
class Problem:
    """The result of `prepare`."""

    max_iter: Array
    status: Status
    _rows: Array
    _metric: Metric
    _positions: Array
    _start: Array | None
    """None for a random start."""
    _sigma: Any
    """A schedule, as is `_learning_rate`."""
    _learning_rate: Any
    _grid: tuple[int, ...] = static()
    _topology: str = static()
    _method: str = static()


@record
class State:
    """The result of `init` and `step`."""

    params: Array
    """(units, D): the codebook so far."""
    n_iter: Array
    converged: Array
    _key: Array | None


@record
class SOM:
    """The result of `fit`."""

    embedding: Array
    """(n, len(grid)): the position of each row's winner."""
    labels: Array
    """(n,): each row's winner. Units are numbered in the grid's row-major order."""
    codebook: Array
    """(units, D). With precomputed distances, each unit's weights on the n training rows."""
    positions: Array
    """(units, len(grid)): where each unit sits. Neighbours lie 1 apart."""
    loss: Array
    """The quantisation error of the training rows."""
    n_iter: Array
    converged: Array
    """Whether the whole schedule has run."""
    status: Status
    _heights: Array
    """The U-matrix, which precomputed distances give only while they are at hand."""
    _spreads: Array | None
    _metric: Metric
    grid: tuple[int, ...] = static()
    topology: str = static()
