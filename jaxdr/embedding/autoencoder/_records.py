"""What the autoencoder's functions take and return."""

from typing import Any

from jax import Array

from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import Status


@record
class Layer:
    """x ↦ x @ weights + bias."""

    weights: Array
    bias: Array


@record
class Network:
    """The parameters. They act on scaled rows, and each half ends in a linear layer."""

    encoder: tuple[Layer, ...]
    decoder: tuple[Layer, ...]


@record
class Activation:
    """A built-in name, or `"function"` with the user's function."""

    name: str = static()
    function: Any = None


@record
class Scaling:
    """The network sees (x - offset) / scale."""

    offset: Array
    scale: Array
    """(D,): 0 for a constant column, which the network never sees."""
    is_binary: bool = static()
    """Whether that lies in [0, 1], and the decoder gives its logit."""


@record
class Problem:
    """The result of `prepare`."""

    max_iter: Array
    status: Status
    _rows: Array
    _scaling: Scaling
    _activation: Activation
    _noise: Array | None
    _penalty: Any
    _widths: tuple[int, ...] = static()
    """From the input to the code."""
    _batch_size: int = static()
    _pretrain: bool = static()
    _optimizer: Any = static()


@record
class State:
    """The result of `init` and `step`."""

    params: Network
    n_iter: Array
    converged: Array
    _key: Array
    _memory: tuple[Array, ...]


@record
class Autoencoder:
    """The result of `fit`."""

    embedding: Array
    """(n, d): the codes of the training rows."""
    params: Network
    """`encoder` and `decoder`: tuples of layers, each with `weights` and `bias`."""
    loss: Array
    """The mean loss of a scaled entry, plus the penalty if there is one."""
    n_iter: Array
    converged: Array
    """Whether the whole schedule has run."""
    status: Status
    _scaling: Scaling
    _activation: Activation
