"""From the sparse or dense rows that users have to `SparseRows`."""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments.inputs import ArrayLike, as_matrix, check_shape
from jaxdr._core.execution.devices import placed_like, without_explicit_split
from jaxdr._core.sparse import entries
from jaxdr._core.sparse._rows import (
    CHUNK_WIDTH,
    SparseRows,
    as_csr,
    from_csr,
    from_entries,
    is_scipy,
    static_shape,
    working_dtype,
)
from jaxdr._core.values.status import (
    NON_FINITE,
    Status,
    Trouble,
    any_non_finite,
    listing,
    status_of,
)
from jaxdr._core.values.tracing import is_concrete


def is_sparse(x: Any) -> bool:
    """Whether `x` is `SparseRows`, or a SciPy, BCOO or BCSR matrix."""
    return isinstance(x, SparseRows) or is_scipy(x) or _is_jax_sparse(x)


def as_sparse(
    x: ArrayLike, name: str = "x", n_columns: int | None = None, *, min_rows: int = 1
) -> SparseRows:
    """Sparse or dense rows as `SparseRows`, under the rules of `as_matrix`."""
    if not is_sparse(x):
        return _from_dense(as_matrix(x, name, min_rows=min_rows, n_columns=n_columns))
    if is_scipy(x):
        x = from_csr(as_csr(x, name))
    elif _is_jax_sparse(x):
        x = _from_jax_sparse(x, name)
    else:
        x = jax.tree.map(without_explicit_split, x)
    check_shape(x.shape, name, min_rows, n_columns)
    if is_concrete(x) and (is_bad := ~np.isfinite(np.asarray(x._values))).any():
        raise ValueError(
            f"{name} has missing values (NaN), or values that are infinite in {x.dtype}, "
            f"{locate(x, is_bad)}. Drop those rows, or fill or rescale those entries."
        )
    return x


def locate(x: SparseRows, is_marked: np.ndarray) -> str:
    """Where the marked entries are, for a message."""
    _, columns, rows = x._on_host()
    first = rows[is_marked.any(axis=1).argmax()]
    return f"in columns {listing(np.unique(columns[is_marked]).tolist())}, first in row {first}"


def _is_jax_sparse(x: Any) -> bool:
    module = sys.modules.get("jax.experimental.sparse")
    return module is not None and isinstance(x, module.BCOO | module.BCSR)


def _from_dense(dense: Array) -> SparseRows:
    if is_concrete(dense):
        import scipy.sparse

        return placed_like(from_csr(scipy.sparse.csr_array(np.asarray(dense))), dense)
    padding = ((0, 0), (0, -dense.shape[1] % CHUNK_WIDTH))
    values = jnp.pad(dense, padding).reshape(-1, CHUNK_WIDTH)
    columns = jnp.pad(lax.broadcasted_iota(jnp.int32, dense.shape, 1), padding)
    rows = jnp.arange(len(values), dtype=jnp.int32) // (len(values) // len(dense))
    return SparseRows(values, columns.reshape(values.shape), rows, static_shape(dense))


def _from_jax_sparse(x: Any, name: str) -> SparseRows:
    dtype = working_dtype(x, name)
    x = x.to_bcoo() if hasattr(x, "to_bcoo") else x
    x = x.update_layout(n_batch=0, n_dense=0) if x.n_batch or x.n_dense else x
    if is_concrete(x):
        import scipy.sparse

        indices = np.asarray(x.indices)
        is_kept = (indices < x.shape).all(axis=1)  # BCOO pads with indices out of range
        parts = np.asarray(x.data).astype(dtype)[is_kept], tuple(indices[is_kept].T)
        return from_csr(as_csr(scipy.sparse.coo_array(parts, x.shape), name))
    x = x.astype(dtype).sum_duplicates(nse=max(x.nse, 1))
    rows, columns = x.indices.astype(jnp.int32).T
    is_kept = (rows < x.shape[0]) & (columns < x.shape[1])
    n_chunks = x.nse // CHUNK_WIDTH + x.shape[0]
    return from_entries(x.data, rows, columns, is_kept, static_shape(x), n_chunks)


def as_dense_or_sparse(x: ArrayLike, name: str = "x", **limits: Any) -> Any:
    """`as_sparse` for sparse input, and `as_matrix` for all else."""
    return (as_sparse if is_sparse(x) else as_matrix)(x, name, **limits)


_EXTREME = Trouble(
    "extreme_scale",
    "The sparse values are so large or so small that their squares are out of range. Multiply "
    "the matrix by a constant that brings them nearer to 1.",
    fatal=True,
)


def status_for_squares(x: SparseRows) -> Status:
    """Whether sparse values can be squared and summed as they are."""
    size, most = jnp.abs(entries(x)[0]).max(), jnp.finfo(x.dtype).max ** 0.38
    is_extreme = (size > most) | ((size > 0) & (size < 1 / most))
    return status_of({NON_FINITE: any_non_finite(size), _EXTREME: is_extreme})
