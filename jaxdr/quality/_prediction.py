"""How well an embedding predicts something that it was not shown."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import ArrayLike, Count, Work, arrays, checks, compiled
from jaxdr.neighbors._search import find

_N_FOLDS = 5


@checks.public
@checks.no_derivative("nearest_neighbor_error")
def nearest_neighbor_error(
    embedding: ArrayLike, labels: ArrayLike, *, where: ArrayLike | None = None
) -> Array:
    """The fraction of rows whose nearest neighbour has a different label. It costs one search.

    Rows for which `where` is false are ignored.

    Examples:
        >>> from jaxdr import quality
        >>> float(quality.nearest_neighbor_error([[0], [1], [5], [6]], ["a", "a", "a", "b"]))
        0.5
    """
    checks.check_row_order(embedding, labels, "embedding")
    inputs = checks.Inputs(work=Work.PAIRS, where=where)
    embedding = inputs.rows(embedding, "embedding", min_rows=2)
    codes = inputs.labels(labels, "labels", len(embedding))[0]
    y, n = inputs.laid_out(embedding)
    return inputs.result(_error(y, n, inputs.per_row(codes)))


@checks.public
def target_r2(
    embedding: ArrayLike,
    target: ArrayLike,
    n_neighbors: int = 15,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The R² of a k-nearest-neighbour regression of the target on the embedding.

    It uses 5-fold cross-validation: row i is in fold i mod 5, and its neighbours come from the
    other folds. 1 is best, and 0 is no better than the mean.

    Rows for which `where` is false are ignored.

    Examples:
        >>> import numpy as np
        >>> from jaxdr import quality
        >>> line = np.arange(100.0)
        >>> round(float(quality.target_r2(line[:, None], 2 * line, n_neighbors=2)), 2)
        1.0
    """
    checks.check_row_order(embedding, target, "embedding", "target")
    inputs = checks.Inputs(work=Work.PAIRS, where=where)
    embedding = inputs.rows(embedding, "embedding", min_rows=_N_FOLDS)
    most = len(embedding) - arrays.ceil_div(len(embedding), _N_FOLDS)
    k = checks.as_count(n_neighbors, "n_neighbors", 1, most, "the rows outside one fold")
    inputs.needs_rows(arrays.ceil_div(k * _N_FOLDS, _N_FOLDS - 1))
    values = checks.as_vector(inputs.kept(target, "target"), "target", len(embedding))
    if checks.is_concrete(values) and np.ptp(np.asarray(values)) == 0:
        raise ValueError("target is constant, so it has no variance to explain.")
    y, n = inputs.laid_out(checks.refuse_derivative(embedding, "target_r2"))
    return inputs.result(_r2(y, n, inputs.per_row(values), k))


@compiled
def _error(y: Array, n: Count, codes: Array) -> Array:
    nearest = find(checks.EUCLIDEAN, y, None, 1, n).indices[:, 0]
    return ((codes[nearest] != codes) & arrays.valid_mask(y, n)).sum(dtype=y.dtype) / n


@compiled
def _r2(y: Array, n: Count, target: Array, k: int) -> Array:
    is_row, size = arrays.valid_mask(y, n), arrays.ceil_div(len(y), _N_FOLDS)
    target = (target - target.mean(where=is_row)) * is_row

    def predict(fold: Array) -> Array:
        turns, places = jnp.divmod(jnp.arange((_N_FOLDS - 1) * size), _N_FOLDS - 1)
        others = jnp.minimum(_N_FOLDS * turns + places + (places >= fold), len(y) - 1)
        n_others = (n - arrays.ceil_div(n - fold, _N_FOLDS)).astype(jnp.int32)
        queries = arrays.take(y, fold + _N_FOLDS * jnp.arange(size), "clip")
        found = find(checks.EUCLIDEAN, y[others], queries, k, n_others)
        return target[others][found.indices].mean(axis=1)

    predicted = lax.map(predict, jnp.arange(_N_FOLDS)).T.ravel()[: len(y)] * is_row
    return 1 - (arrays.lengths(target - predicted) / arrays.lengths(target)) ** 2
