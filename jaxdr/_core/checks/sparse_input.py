"""From the sparse or dense rows that users have to `SparseRows`."""

import sys
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.checks.frames import Names, at_positions, is_frame, names_of
from jaxdr._core.checks.inputs import ArrayLike, as_host_matrix, as_matrix, check_shape
from jaxdr._core.runtime.devices import placed_like, without_explicit_split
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
from jaxdr._core.values.numerics import float_for
from jaxdr._core.values.status import (
    NON_FINITE,
    Flag,
    Status,
    listing,
    status_of,
)
from jaxdr._core.values.tracing import is_concrete, is_on_host, readable

if TYPE_CHECKING:
    from typing_extensions import TypeIs

_NARROW = 2 * CHUNK_WIDTH
"""A dense row of this many columns takes no more memory than one chunk."""


def is_sparse(x: object) -> "TypeIs[SparseRows]":
    """Whether `x` is `SparseRows`, a SciPy, BCOO or BCSR matrix, or a frame with sparse columns."""
    return isinstance(x, SparseRows) or is_scipy(x) or _is_jax_sparse(x) or any(sparse_columns(x))


def sparse_columns(x: Any) -> list[bool]:
    """For each column of a pandas frame, whether it leaves out its zeros."""
    kinds = x.dtypes if hasattr(x, "iloc") and is_frame(x) else []
    return [str(getattr(kind, "fill_value", None)) in ("0", "0.0", "False") for kind in kinds]


def as_sparse(
    x: ArrayLike, name: str = "x", n_columns: int | None = None, *, min_rows: int = 1
) -> SparseRows:
    """Sparse or dense rows as `SparseRows`, under the rules of `as_matrix`."""
    if not is_sparse(x):
        return from_dense(as_matrix(x, name, min_rows=min_rows, n_columns=n_columns))
    names = names_of(x)
    if isinstance(x, SparseRows):
        values, columns, rows = map(without_explicit_split, entries(x))
        x = SparseRows(values, columns, rows, x.shape)
    elif is_concrete(x):
        x = from_csr(as_csr(as_scipy(x, name), name, names, is_new=n_columns is not None))
    else:
        x = _from_traced(_as_bcoo(x, name))
    check_shape(x.shape, name, min_rows, n_columns)
    if is_concrete(x) and (is_bad := ~np.isfinite(np.asarray(x._values))).any():
        raise ValueError(
            f"{name} has missing values (NaN), or values that are infinite in {x.dtype}, "
            f"{locate(x, is_bad, names)}. Drop those rows, or fill or rescale those entries."
        )
    return x


def as_host_sparse(x: ArrayLike, name: str) -> Any:
    """Sparse or dense rows as a CSR array of float64, for work in SciPy. It starts no device."""
    import scipy.sparse

    rows = as_scipy(x, name) if is_sparse(x) else as_host_matrix(x, name)
    working_dtype(rows, name)
    check_shape(rows.shape, name, 1, None)
    rows = scipy.sparse.csr_array(rows.astype(float))
    if not np.isfinite(rows.data).all():
        raise ValueError(f"{name} has NaN or infinite values. Drop those rows, or fill them.")
    return rows


def locate(x: SparseRows, is_marked: np.ndarray, names: Names | None = None) -> str:
    """Where the marked entries are, for a message."""
    _, columns, rows = x._on_host()
    first = rows[is_marked.any(axis=1).argmax()]
    marked = [(names or range(x.shape[1]))[each] for each in np.unique(columns[is_marked])]
    return f"in columns {listing(marked)}, first in row {first}"


def _from_frame(frame: object, name: str) -> Any:
    import scipy.sparse

    is_kept = np.array(sparse_columns(frame))
    positions = [np.flatnonzero(mask).tolist() for mask in (is_kept, ~is_kept)]
    parts = [at_positions(frame, positions[0]).sparse.to_coo()]
    if positions[1]:
        dense = as_host_matrix(at_positions(frame, positions[1]), name)
        parts.append(scipy.sparse.coo_array(dense))
    return scipy.sparse.hstack(parts, "csc")[:, np.argsort(positions[0] + positions[1])]


def _is_jax_sparse(x: object) -> bool:
    module = sys.modules.get("jax.experimental.sparse")
    return module is not None and isinstance(x, module.BCOO | module.BCSR)


def from_dense(dense: Array) -> SparseRows:
    """Checked dense rows as sparse ones."""
    if is_concrete(dense):
        import scipy.sparse

        return placed_like(from_csr(scipy.sparse.csr_array(np.asarray(dense))), dense)
    padding = ((0, 0), (0, -dense.shape[1] % CHUNK_WIDTH))
    values = jnp.pad(dense, padding).reshape(-1, CHUNK_WIDTH)
    columns = jnp.pad(lax.broadcasted_iota(jnp.int32, dense.shape, 1), padding)
    rows = jnp.arange(len(values), dtype=jnp.int32) // (len(values) // len(dense))
    return SparseRows(values, columns.reshape(values.shape), rows, static_shape(dense))


def as_scipy(x: object, name: str) -> Any:
    """Concrete sparse rows of any kind as a SciPy matrix, with any stored zeros."""
    import scipy.sparse

    if isinstance(x, SparseRows):
        return x.to_scipy()
    if not _is_jax_sparse(x):
        return _from_frame(x, name) if is_frame(x) else x
    x = _as_bcoo(x, name)
    indices = np.asarray(x.indices)
    is_kept = (indices < x.shape).all(axis=1)  # BCOO pads with indices out of range
    values = np.asarray(x.data, bool if x.dtype == bool else float_for(x.dtype))
    return scipy.sparse.coo_array((values[is_kept], tuple(indices[is_kept].T)), x.shape)


def _as_bcoo(x: Any, name: str) -> Any:
    working_dtype(x, name)
    x = x.to_bcoo() if hasattr(x, "to_bcoo") else x
    return x.update_layout(n_batch=0, n_dense=0) if x.n_batch or x.n_dense else x


def _from_traced(x: Any) -> SparseRows:
    is_boolean, x = x.dtype == bool, x.astype(float_for(x.dtype)).sum_duplicates(nse=max(x.nse, 1))
    values = jnp.minimum(x.data, 1) if is_boolean else x.data
    rows, columns = x.indices.astype(jnp.int32).T
    is_kept = (rows < x.shape[0]) & (columns < x.shape[1])
    n_chunks = x.nse // CHUNK_WIDTH + x.shape[0]
    return from_entries(values, rows, columns, is_kept, static_shape(x), n_chunks)


def as_dense_or_sparse(
    x: ArrayLike, name: str = "x", *, min_rows: int = 1, n_columns: int | None = None
) -> Any:
    """`as_matrix`, but sparse rows stay sparse wherever that saves memory.

    New rows, which come with `n_columns`, go by their width alone, so that all batches go alike.
    """
    if not is_sparse(x):
        return as_matrix(x, name, min_rows=min_rows, n_columns=n_columns)
    x = as_sparse(x, name, n_columns, min_rows=min_rows)
    if _saves_memory(x, is_new=n_columns is not None):
        return x
    if all(map(is_on_host, entries(x))):  # where that compiles nothing
        return as_matrix(x.to_scipy().toarray(), name, n_columns=n_columns)
    return x.todense()


def _saves_memory(x: SparseRows, is_new: bool) -> bool:
    n_rows, width = x.shape
    return width > _NARROW and (is_new or n_rows * width > 2 * entries(x)[0].size)


_EXTREME = Flag(
    "extreme_scale",
    "The sparse values are so large or so small that their squares are out of range. Multiply "
    "the matrix by a constant that brings them nearer to 1.",
    fatal=True,
)


def status_for_squares(x: SparseRows) -> Status:
    """Whether sparse values can be squared and summed as they are."""
    size, most = abs(readable(entries(x)[0])).max(), jnp.finfo(x.dtype).max ** 0.38
    is_extreme = (size > most) | ((size > 0) & (size < 1 / most))
    return status_of({NON_FINITE: ~(size < np.inf), _EXTREME: is_extreme})
