"""How well an embedding predicts something that it was not shown."""

from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.given import Given
from jaxdr._core.arguments.inputs import ArrayLike, as_vector
from jaxdr._core.arguments.labels import as_labels
from jaxdr._core.arguments.metrics import EUCLIDEAN
from jaxdr._core.arguments.public import public
from jaxdr._core.execution.programs import compiled
from jaxdr._core.method.derivatives import no_derivative, refuse_derivative
from jaxdr._core.values.numerics import lengths, take
from jaxdr._core.values.tracing import ceil_div, is_concrete
from jaxdr.neighbors._search import find

_N_FOLDS = 5


@public
@no_derivative("nearest_neighbor_error")
def nearest_neighbor_error(embedding: takes.SeveralRows, labels: ArrayLike) -> Array:
    """The share of rows whose nearest other row has another label. It costs one search.

    Examples:
        >>> from jaxdr import quality
        >>> float(quality.nearest_neighbor_error([[0], [1], [5], [6]], ["a", "a", "a", "b"]))
        0.5
    """
    return _error(embedding, as_labels(labels, "labels", len(embedding))[0])


def _outside_a_fold(given: Given) -> int:
    return len(given.rows) - ceil_div(len(given.rows), _N_FOLDS)


@public
def target_r2(
    embedding: Annotated[Any, takes.rows(_N_FOLDS)],
    target: ArrayLike,
    n_neighbors: Annotated[int, takes.count(1, _outside_a_fold, "the rows outside one fold")] = 15,
) -> Array:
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
    values = as_vector(target, "target", len(embedding))
    if is_concrete(values) and np.ptp(np.asarray(values)) == 0:
        raise ValueError("target is constant, so it has no variance to explain.")
    return _r2(refuse_derivative(embedding, "target_r2"), values, n_neighbors)


@compiled
def _error(y: Array, codes: Array) -> Array:
    nearest = find(EUCLIDEAN, y, None, 1).indices[:, 0]
    return (codes[nearest] != codes).mean(dtype=y.dtype)


@compiled
def _r2(y: Array, target: Array, k: int) -> Array:
    n, size = len(y), ceil_div(len(y), _N_FOLDS)
    target = target - target.mean()

    def predict(fold: Array) -> Array:
        # To keep one shape for all folds, a fold's own rows are moved beyond every other row.
        is_held_out = (jnp.arange(n) % _N_FOLDS == fold)[:, None]
        training = jnp.where(
            is_held_out, y.max(axis=0) + 2 * lengths(jnp.ptp(y, axis=0)) + 1e-30, y
        )
        queries = take(y, fold + _N_FOLDS * jnp.arange(size), "clip")
        return target[find(EUCLIDEAN, training, queries, k).indices].mean(axis=1)

    predicted = lax.map(predict, jnp.arange(_N_FOLDS)).T.ravel()[:n]
    return 1 - (lengths(target - predicted) / lengths(target)) ** 2
