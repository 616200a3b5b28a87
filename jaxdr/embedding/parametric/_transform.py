"""The fitted network, and its map of new rows."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from jaxdr._core import (
    ArrayLike,
    Named,
    PyTree,
    Rows,
    Status,
    arrays,
    checks,
    compiled,
    is_sparse,
    per_row,
    record,
    sparse,
    static,
)
from jaxdr.embedding.parametric._default_network import Scaling, forward, scaled


@record(saved_as="parametric.Parametric")
class Parametric(Named):
    """The result of `fit`. It keeps no training rows.

    Attributes:
        embedding: (n, d) the network's output for the training rows.
        params: The network's parameters; by default, a tuple of layers with `weights` and `bias`.
        loss: That of `parametric.loss`, with the penalty if there is one.
        n_iter: The steps taken.
        converged: Whether the whole schedule has run.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    embedding: Array = per_row()
    params: PyTree
    loss: Array
    n_iter: Array
    converged: Array
    status: Status
    _network: Partial | None
    """The user's network."""
    _scaling: Scaling | None
    """The default network's."""
    _n_columns: int = static()


@checks.layer
def transform(model: Parametric, x: ArrayLike) -> Array:
    """The coordinates (m, d) of new rows (m, D), dense or sparse, by the network alone."""
    inputs = checks.Inputs(model, Parametric)
    x = inputs.new_rows(x, model._n_columns, sparse=True)
    return inputs.by_row(_mapped, model, x, unused=["embedding"])


@compiled
def _mapped(model: Parametric, x: Rows) -> Array:
    x = x if model._scaling is None else scaled(model._scaling, x)
    return all_coordinates(model._network, model.params, x)


def coordinates(network: Partial | None, params: PyTree, rows: Array) -> Array:
    """f(rows), for dense rows that are scaled if the network is the default one."""
    return (network or forward)(params, rows)


def dense_rows(x: Any, indices: Array) -> Array:
    """`x[indices]` as a dense batch."""
    return sparse.dense_rows(x, indices) if is_sparse(x) else arrays.take(x, indices)


def all_coordinates(network: Partial | None, params: PyTree, x: Any) -> Array:
    """`coordinates` of any number of rows, a batch at a time."""
    if not isinstance(x.shape[0], int):  # jax.export, for batches of any size
        return coordinates(network, params, x)
    size = min(arrays.block_rows(x.shape[1]), 2048)
    indices = jnp.arange(len(x), dtype=jnp.int32)
    return arrays.map_blocks(
        lambda i: coordinates(network, params, dense_rows(x, i)), indices, size
    )
