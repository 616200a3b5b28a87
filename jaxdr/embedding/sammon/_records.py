"""What Sammon mapping's functions take and return."""

from typing import Any

from jax import Array

from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import Status


@record
class Pairs:
    """The distance of every pair i < j, in square tiles."""

    tiles: Array
    """(tiles, size, size): the upper triangle, in `unit`. 0 stands for a pair to skip."""
    total: Array
    unit: Array
    """A power of two near the typical distance."""
    twins: Array
    """(n,): the first row that is the same as each row."""


@record
class Problem:
    """The result of `prepare`."""

    max_iter: Array
    status: Status
    _pairs: Pairs
    _start: Array | None
    """None for a random start."""
    _tol: Array
    _penalty: Any
    _rows: Array
    _metric: Metric
    _shape: tuple[int, int] = static()
    _optimizer: Any = static()


@record
class State:
    """The result of `init` and `step`."""

    params: Array
    """(n, d): the map so far."""
    n_iter: Array
    converged: Array
    """Whether to stop: at an optimum, or after diverging."""
    _objective: Array
    """Before the last step."""
    _n_stalled: Array
    """The steps in a row that have changed it by no more than rounding."""
    _first_objective: Array
    _memory: tuple[Array, ...]


@record
class Sammon:
    """The result of `fit`."""

    embedding: Array
    """(n, d), in the units of the distances."""
    loss: Array
    """The stress, plus the penalty if there is one."""
    n_iter: Array
    converged: Array
    status: Status
    _rows: Array
    """The training rows, for `transform`; none of them if the distances were precomputed."""
    _metric: Metric
    _unit: Array
