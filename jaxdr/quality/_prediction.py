"""How well an embedding predicts something that it was not shown."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments.inputs import ArrayLike, as_vector
from jaxdr._core.arguments.labels import as_labels
from jaxdr._core.arguments.metrics import EUCLIDEAN, as_rows
from jaxdr._core.arguments.settings import as_count
from jaxdr._core.method.derivatives import refuse_derivative
from jaxdr._core.values.numerics import lengths, take
from jaxdr._core.values.status import Status, failed, spoil
from jaxdr._core.values.tracing import ceil_div, is_concrete
from jaxdr.neighbors._search import find

_N_FOLDS = 5


def nearest_neighbor_error(embedding: ArrayLike, labels: ArrayLike) -> Array:
    """The share of rows whose nearest other row has another label. It costs one search.

    Examples:
        >>> from jaxdr import quality
        >>> float(quality.nearest_neighbor_error([[0], [1], [5], [6]], ["a", "a", "a", "b"]))
        0.5
    """
    y, status = as_rows(embedding, EUCLIDEAN, "embedding", min_rows=2)
    codes = as_labels(labels, "labels", len(y))[0]
    return _error(refuse_derivative(y, "nearest_neighbor_error"), codes, status)


def target_r2(embedding: ArrayLike, target: ArrayLike, n_neighbors: int = 15) -> Array:
    """The share of a target's variance that the mean over each row's neighbours predicts.

    This is 5-fold cross-validated R²: row i is in fold i mod 5, and its neighbours come from the
    other folds. 1 is best, and 0 is no better than the mean.

    Examples:
        >>> import numpy as np
        >>> from jaxdr import quality
        >>> line = np.arange(100.0)
        >>> round(float(quality.target_r2(line[:, None], 2 * line, n_neighbors=2)), 2)
        1.0
    """
    y, status = as_rows(embedding, EUCLIDEAN, "embedding", min_rows=_N_FOLDS)
    values = as_vector(target, "target", len(y))
    if is_concrete(is_constant := values.min() == values.max()) and is_constant:
        raise ValueError("target is constant, so it has no variance to explain.")
    most = len(y) - ceil_div(len(y), _N_FOLDS)
    k = as_count(n_neighbors, "n_neighbors", 1, most, "the rows outside one fold")
    return _r2(refuse_derivative(y, "target_r2"), values, status, k)


@jax.jit
def _error(y: Array, codes: Array, status: Status) -> Array:
    nearest = find(EUCLIDEAN, y, None, 1, status).indices[:, 0]
    return spoil((codes[nearest] != codes).mean(dtype=y.dtype), failed(status))


@jax.jit(static_argnames="k")
def _r2(y: Array, target: Array, status: Status, k: int) -> Array:
    n, size = len(y), ceil_div(len(y), _N_FOLDS)
    target = target - target.mean()

    def predict(fold: Array) -> Array:
        # To keep one shape for all folds, a fold's own rows are moved beyond every other row.
        is_held_out = (jnp.arange(n) % _N_FOLDS == fold)[:, None]
        training = jnp.where(
            is_held_out, y.max(axis=0) + 2 * lengths(jnp.ptp(y, axis=0)) + 1e-30, y
        )
        queries = take(y, fold + _N_FOLDS * jnp.arange(size), "clip")
        return target[find(EUCLIDEAN, training, queries, k, status).indices].mean(axis=1)

    predicted = lax.map(predict, jnp.arange(_N_FOLDS)).T.ravel()[:n]
    return spoil(1 - (lengths(target - predicted) / lengths(target)) ** 2, failed(status))
