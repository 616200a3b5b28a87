"""What t-SNE's functions take and return."""

from typing import Any

from jax import Array

from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.graph.edges import Edges
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import Status


@record
class Problem:
    """The result of `prepare`."""

    max_iter: Array
    status: Status
    _edges: Edges
    _start: Array | None
    """None for a random start."""
    _exaggeration: Array
    _exaggeration_iter: Array
    _penalty: Any
    _rows: Array
    _metric: Metric
    _shape: tuple[int, int] = static()
    _mesh_size: int | None = static()
    _optimizer: Any = static()


@record
class State:
    """The result of `init` and `step`."""

    params: Array
    """(n, d): the map so far."""
    n_iter: Array
    converged: Array
    _memory: tuple[Array, ...]


@record
class TSNE:
    """The result of `fit`."""

    embedding: Array
    """(n, d)"""
    loss: Array
    """KL(P‖Q), plus the penalty if there is one."""
    n_iter: Array
    converged: Array
    """Whether the whole schedule has run. The map has no optimum: it keeps expanding."""
    status: Status
    _rows: Array
    """The training rows, for `transform`; none of them if the distances were precomputed."""
    _metric: Metric
    _mesh_size: int | None = static()
