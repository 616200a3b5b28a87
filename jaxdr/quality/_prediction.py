"""How well an embedding predicts something that it was not shown."""

from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import resized
from jaxdr._core.arguments.given import Given
from jaxdr._core.arguments.inputs import ArrayLike, as_vector
from jaxdr._core.arguments.labels import as_labels
from jaxdr._core.arguments.metrics import EUCLIDEAN
from jaxdr._core.arguments.public import public
from jaxdr._core.execution.derivatives import no_derivative, refuse_derivative
from jaxdr._core.execution.programs import compiled
from jaxdr._core.values.numerics import are_real, lengths, take
from jaxdr._core.values.tracing import ceil_div, is_concrete
from jaxdr.neighbors._search import find
from jaxdr.quality._anchors import padded_for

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
    codes = as_labels(labels, "labels", len(embedding))[0]
    y, n = padded_for(EUCLIDEAN, embedding, codes)
    return _error(y, n, resized(codes, len(y)))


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
    y, n = padded_for(EUCLIDEAN, refuse_derivative(embedding, "target_r2"), values)
    return _r2(y, n, resized(values, len(y)), n_neighbors)


@compiled
def _error(y: Array, n: Any, codes: Array) -> Array:
    nearest = find(EUCLIDEAN, y, None, 1, n).indices[:, 0]
    return ((codes[nearest] != codes) & are_real(y, n)).sum(dtype=y.dtype) / n


@compiled
def _r2(y: Array, n: Any, target: Array, k: int) -> Array:
    is_row, size = are_real(y, n), ceil_div(len(y), _N_FOLDS)
    target = (target - target.mean(where=is_row)) * is_row

    def predict(fold: Array) -> Array:
        # To keep one shape for all folds, a fold's own rows are moved beyond every other row.
        is_held_out = (jnp.arange(len(y)) % _N_FOLDS == fold)[:, None]
        training = jnp.where(
            is_held_out, y.max(axis=0) + 2 * lengths(jnp.ptp(y, axis=0)) + 1e-30, y
        )
        queries = take(y, fold + _N_FOLDS * jnp.arange(size), "clip")
        return target[find(EUCLIDEAN, training, queries, k, n).indices].mean(axis=1)

    predicted = lax.map(predict, jnp.arange(_N_FOLDS)).T.ravel()[: len(y)] * is_row
    return 1 - (lengths(target - predicted) / lengths(target)) ** 2
