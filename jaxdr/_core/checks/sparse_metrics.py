"""Rows that may be sparse, and what each metric demands of those.

Among sparse distances, an absent entry means far. `SparseRows` holds no zeros, so there the least
float stands for a distance of 0.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import sparse
from jaxdr._core.checks.inputs import ArrayLike, check_shape
from jaxdr._core.checks.metrics import (
    NEGATIVE_DISTANCE,
    NOT_DISTANCES,
    SLACK,
    Metric,
    as_rows,
    check_square,
    flat_rows,
)
from jaxdr._core.checks.sparse_input import as_dense_or_sparse, as_scipy, as_sparse, is_sparse
from jaxdr._core.sparse import SparseRows
from jaxdr._core.sparse._rows import from_csr, is_scipy, working_dtype
from jaxdr._core.values.numerics import fixed_noise
from jaxdr._core.values.status import (
    NON_FINITE,
    Status,
    all_clear,
    any_non_finite,
    refuse_failure,
    status_of,
)
from jaxdr._core.values.tracing import is_concrete


def as_any_rows(x: ArrayLike, metric: Metric, name: str = "x", **limits: Any) -> tuple[Any, Status]:
    """`as_rows`, but sparse rows stay sparse wherever that saves memory."""
    if is_sparse(x) and metric.name == "precomputed":
        return _as_sparse_distances(x, name, **limits)
    if is_sparse(x) and metric.name != "function" and not metric.is_spherical:
        x = as_dense_or_sparse(x, name, **limits)
        if isinstance(x, SparseRows):
            non_finite = not is_concrete(x) and any_non_finite(sparse.entries(x)[0])
            is_flat = _are_flat(x, metric) if metric.name == "cosine" else None
            return x, status_of({NON_FINITE: non_finite, **flat_rows(metric, is_flat, name)})
    if is_scipy(x):  # `todense()` would give an `np.matrix`, which other libraries refuse
        raise TypeError(
            f"This metric takes dense rows, but {name} is sparse. Pass {name}.toarray()."
        )
    return as_rows(x, metric, name, **limits)


def _are_flat(x: SparseRows, metric: Metric) -> Array:
    if is_concrete(x):
        rows = x.to_scipy()
        low, high = (end(axis=1).toarray().ravel() for end in (rows.min, rows.max))
        return (low == high) & (metric.is_centered or high == 0)
    if not metric.is_centered:
        return sparse.row_sizes(x) == 0
    return jnp.abs(sparse.row_sums(x)) >= sparse.row_sizes(x) * x.shape[1]


def distances_in(values: Array) -> Array:
    """The distances that the entries of checked sparse distances stand for."""
    return jnp.where(
        values == 0, jnp.inf, jnp.where(values > jnp.finfo(values.dtype).tiny, values, 0)
    )


def n_stored(distances: SparseRows) -> np.ndarray:
    """How many distances each row holds."""
    return np.diff(distances.to_scipy().indptr)


def stored_distances(matrix: Any, name: str, is_whole: bool) -> Any:
    """A checked CSR copy that keeps the stored zeros, without a whole matrix's diagonal."""
    if is_whole:
        check_square(matrix.shape, name)
    stored = as_scipy(matrix, name).tocoo(copy=True)
    stored.data = stored.data.astype(working_dtype(stored, name))
    if not np.isfinite(stored.data).all():
        raise ValueError(f"{name} holds NaN or infinity. Leave out the pairs that are far apart.")
    slack, is_own = SLACK * stored.data.max(initial=0), (stored.row == stored.col) & is_whole
    flags = {NEGATIVE_DISTANCE: stored.data < -slack, NOT_DISTANCES: stored.data[is_own] > slack}
    refuse_failure(status_of({flag: are_bad.any() for flag, are_bad in flags.items()}))
    stored.data = np.maximum(stored.data, np.finfo(stored.dtype).tiny) * ~is_own
    stored.eliminate_zeros()
    if (rows := stored.tocsr()).nnz < stored.nnz:
        raise ValueError(f"{name} lists some pairs more than once. Give each pair one distance.")
    return rows


def _as_sparse_distances(
    x: ArrayLike, name: str, min_rows: int = 1, n_columns: int | None = None
) -> tuple[SparseRows, Status]:
    is_whole = n_columns is None
    if not is_concrete(x):
        x = as_sparse(x, name, n_columns, min_rows=min_rows)
        return _inspected(x, name, is_whole)
    stored = stored_distances(x, name, is_whole)
    check_shape(stored.shape, name, min_rows, n_columns)
    if is_whole:  # a distance that is known one way is known both ways
        both = stored.maximum(stored.T)
        gaps = (both - stored).multiply(stored != 0)
        refuse_failure(status_of({NOT_DISTANCES: gaps.max() > SLACK * both.max()}))
        stored = both
    return from_csr(stored), all_clear(NON_FINITE, NEGATIVE_DISTANCE, NOT_DISTANCES)


def _inspected(x: SparseRows, name: str, is_whole: bool) -> tuple[SparseRows, Status]:
    """Traced entries cannot be mirrored, so a product shows whether they are symmetric."""
    values, columns, rows = sparse.entries(x)
    slack = SLACK * values.max()
    flags = {NON_FINITE: any_non_finite(values), NEGATIVE_DISTANCE: values.min() < -slack}
    if is_whole:
        check_square(x.shape, name)
        probe, is_own = fixed_noise((len(x),), x.dtype), columns == rows[:, None]
        gaps = x @ probe - sparse.column_sums(sparse.scale_rows(x, probe))
        flags[NOT_DISTANCES] = jnp.maximum(jnp.abs(gaps).max(), (values * is_own).max()) > slack
        x = sparse.with_values(x, values * ~is_own)
    return x, status_of(flags)
