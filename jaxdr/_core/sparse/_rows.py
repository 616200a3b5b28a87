"""`SparseRows` and its layout.

Each row's entries are cut into chunks of one width, so that a long row takes more chunks and
widens nothing. Chunks are sorted by row, and a row names a column at most once. Padding has the
value 0: it ends a row's last chunk, and whole chunks of it end the last row.
"""

import operator
import sys
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arrays.blocks import materialize
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr._core.runtime.kinds import in_kind, is_numpy_kind, to_jax, to_numpy
from jaxdr._core.runtime.precision import in_precision, is_narrowed, note_narrowing, working_type
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.values.numerics import take
from jaxdr._core.values.records import outcome, record, static
from jaxdr._core.values.tracing import bucket, ceil_div, is_concrete

CHUNK_WIDTH = 16


@record(saved_as="jaxdr.SparseRows")
class SparseRows:
    """A sparse matrix that passes through `jax.jit`, `jax.vmap` and `jax.grad`.

    Memory is about 8 bytes for each nonzero and 64 for each row. `x[rows]` takes a slice, indices
    or a mask (under a trace, only a slice of step 1), and `x @ dense` is a dense array. The layout
    is private: make one with `from_scipy`.

    Examples:
        >>> import scipy.sparse
        >>> x = SparseRows.from_scipy(scipy.sparse.csr_array([[0, 2, 0], [1, 0, 3]]))
        >>> x[1:].todense().tolist()
        [[1.0, 0.0, 3.0]]
    """

    _values: Array = outcome()  # (chunks, width)
    _columns: Array  # (chunks, width)
    _rows: Array  # (chunks,)
    shape: tuple[int, int] = static()

    @staticmethod
    @in_kind
    def from_scipy(matrix: Any) -> "SparseRows":
        """Copy a SciPy sparse matrix or array of any format. Its values are those of `toarray`."""
        if not is_scipy(matrix):
            raise TypeError(f"from_scipy takes a SciPy sparse matrix, not {type(matrix).__name__}.")
        return from_csr(as_csr(matrix, "matrix"))

    def to_scipy(self) -> Any:
        """The same matrix as a `scipy.sparse.csr_array`."""
        import scipy.sparse  # here, to keep `import jaxdr` quick

        if not is_concrete(self):
            raise TypeError("to_scipy cannot read traced values. Call it outside jit or vmap.")
        values, columns, rows = self._on_host()
        is_kept = values != 0
        ends = np.append(0, np.cumsum(is_kept.sum(axis=1)))
        starts = ends[np.searchsorted(rows, np.arange(len(self) + 1))]
        starts = starts.astype(np.int32 if ends[-1] < 2**31 else np.int64)
        return scipy.sparse.csr_array((values[is_kept], columns[is_kept], starts), self.shape)

    @in_kind
    @at_full_precision
    def todense(self) -> Array:
        """The same matrix as a dense array."""
        dense = jnp.zeros(self.shape, self.dtype)
        return dense.at[self._rows[:, None], self._columns].add(self._values)

    @property
    def dtype(self) -> np.dtype:
        """The type of the values."""
        return self._values.dtype

    def __len__(self) -> int:
        return self.shape[0]

    @in_kind
    @at_full_precision
    def __getitem__(self, rows: Any) -> "SparseRows":
        if isinstance(rows, tuple):
            raise TypeError("SparseRows selects rows only. For columns, use x.to_scipy()[:, ...].")
        if is_concrete(self, rows):
            return _select(self, np.atleast_1d(np.arange(len(self))[rows]))
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise TypeError("Under jit or vmap, SparseRows takes only a slice such as x[2:5].")
        return _slice(self, range(len(self))[rows])

    @in_precision
    @at_full_precision
    def __matmul__(self, dense: Any) -> Array:
        wants_numpy, dense = is_numpy_kind(self, dense), jnp.asarray(dense)
        if dense.ndim not in (1, 2) or len(dense) != self.shape[1]:
            raise ValueError(f"Shapes {self.shape} and {dense.shape} do not multiply.")
        product = _product(to_jax(self), dense)
        return to_numpy(product) if wants_numpy else product

    def __array__(self, *_: object, **__: object) -> np.ndarray:
        raise TypeError("SparseRows is never made dense unasked. Call todense() or to_scipy().")

    def __repr__(self) -> str:
        return f"SparseRows({getattr(self._values, 'dtype', '')}{list(self.shape)})"

    def _on_host(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self._rows.ndim != 1:
            raise ValueError("This is a batch of matrices. Pick one with jax.tree.map first.")
        return np.asarray(self._values), np.asarray(self._columns), np.asarray(self._rows)


Rows: TypeAlias = Array | SparseRows
"""Checked rows, dense or sparse."""


def entries(x: SparseRows) -> tuple[Array, Array, Array]:
    """Values (chunks, width), their columns (chunks, width) and each chunk's row (chunks,)."""
    return x._values, x._columns, x._rows


def add_at(totals: Array, indices: Array | tuple[Array, ...], amounts: Array) -> Array:
    """`totals.at[indices].add(amounts)` for indices known to be in range."""
    return totals.at[indices].add(amounts, mode="promise_in_bounds", wrap_negative_indices=False)


def sum_chunks(x: SparseRows, per_chunk: Array) -> Array:
    """Add up, for each row, what was computed for its chunks."""
    # Fused into the scatter, the work that makes `per_chunk` would be scalar and on one core.
    per_chunk = lax.optimization_barrier(per_chunk)
    return add_at(jnp.zeros((len(x), *per_chunk.shape[1:]), per_chunk.dtype), x._rows, per_chunk)


def weighted_rows(values: Array, columns: Array, dense: Array) -> Array:
    """For each chunk, the sum of `dense[column] * value` over its entries."""
    # Written out, this fuses into one vector loop; as a reduction it would store the gathered rows.
    terms = [values[:, i, None] * take(dense, columns[:, i]) for i in range(values.shape[1])]
    return sum(terms[1:], terms[0])


@compiled
def _product(x: SparseRows, dense: Array) -> Array:
    factor = materialize(dense.reshape(len(dense), -1))
    product = sum_chunks(x, weighted_rows(x._values, x._columns, factor))
    return product.reshape(len(x), *dense.shape[1:])


def is_scipy(x: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(x)


def working_dtype(x: Any, name: str) -> Any:
    if x.ndim != 2:
        raise ValueError(f"{name} must have two axes (rows, columns), but has shape {x.shape}.")
    if max(x.shape) >= 2**31:
        raise ValueError(f"{name} has shape {x.shape}, but each axis must be under 2**31.")
    if x.dtype.kind == "c":
        raise TypeError(f"{name} is complex. Pass its real and imaginary parts as columns.")
    return working_type(x.dtype)


def as_csr(
    matrix: Any, name: str, columns: Sequence[Hashable] | None = None, *, is_new: bool = False
) -> Any:
    """A copy in the call's precision, with sorted columns and no duplicates or stored zeros."""
    dtype = working_dtype(matrix, name)
    matrix = matrix if matrix.format in ("coo", "csr", "csc") else matrix.tocoo()
    note_sparse_narrowing(matrix, name, columns, is_new)
    with np.errstate(over="ignore"):  # `as_sparse` reports the infinities
        values = matrix.data.astype(dtype)  # before summing, which would wrap small integers
    if matrix.format == "coo":
        csr = type(matrix)((values, matrix.coords), matrix.shape).tocsr()
    else:
        csr = type(matrix)((values, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)
    if not csr.has_sorted_indices and csr.format == "csr":
        csr = csr.tocsc()  # there and back is a counting sort, and quicker than sorting each row
    csr = csr.tocsr()
    csr.sum_duplicates()
    csr.eliminate_zeros()
    if matrix.dtype == bool:  # true and true make true
        csr.data[:] = 1
    return csr


def note_sparse_narrowing(
    matrix: Any, name: str, columns: Sequence[Hashable] | None, is_new: bool
) -> None:
    """`note_narrowing` for a SciPy matrix. The caller refuses one that is not finite."""
    import scipy.sparse

    if is_narrowed(matrix.dtype) and matrix.nnz:
        size = np.maximum(-float(matrix.data.min()), float(matrix.data.max()))
        if np.isfinite(size):
            note_narrowing(scipy.sparse.csr_array(matrix), size, name, columns, is_new)


def from_csr(csr: Any, width: int = CHUNK_WIDTH) -> SparseRows:
    lengths = np.diff(csr.indptr).astype(np.int64)
    rows = _padded_rows(ceil_div(lengths, width))
    n_filled = np.minimum(lengths[rows] - width * _rank_in_row(rows), width)
    is_filled = np.arange(width) < n_filled[:, None]
    values, columns = np.zeros(is_filled.shape, csr.dtype), np.zeros(is_filled.shape, np.int32)
    values[is_filled], columns[is_filled] = csr.data, csr.indices
    return _on_device(values, columns, rows, static_shape(csr))


@compiled
def from_entries(
    values: Array,
    rows: Array,
    columns: Array,
    is_kept: Array,
    shape: tuple[int, int],
    n_chunks: int,
    width: int = CHUNK_WIDTH,
) -> SparseRows:
    """`from_csr` under a trace, for distinct entries whose columns rise within each row."""
    keys = jnp.where(is_kept, rows, shape[0]).ravel()
    rows, columns, values = lax.sort((keys, columns.ravel(), values.ravel()), is_stable=True)
    lengths = jnp.zeros(shape[0], jnp.int32).at[rows].add(1, mode="drop")
    sizes = jnp.stack([lengths, ceil_div(lengths, width)])
    first_entry, first_chunk = (jnp.cumsum(sizes, axis=1, dtype=jnp.int32) - sizes)[:, rows]
    rank = jnp.arange(len(rows), dtype=jnp.int32) - first_entry
    chunk = jnp.where(rows < shape[0], first_chunk + rank // width, n_chunks)

    def place(part: Array) -> Array:
        empty = jnp.zeros((n_chunks, width), part.dtype)
        return empty.at[chunk, rank % width].set(part, mode="drop")

    chunk_rows = jnp.full(n_chunks, shape[0] - 1, jnp.int32).at[chunk].set(rows, mode="drop")
    return SparseRows(place(values), place(columns), chunk_rows, shape)


def static_shape(x: Any) -> tuple[int, int]:
    return operator.index(x.shape[0]), operator.index(x.shape[1])


def _on_device(values: Any, columns: Any, rows: Any, shape: tuple[int, int]) -> SparseRows:
    with jax.ensure_compile_time_eval():  # a constant inside `jit` stays readable by the host
        values, columns, rows = jax.device_put((values, columns, rows))
    return SparseRows(values, columns, rows, shape)


def _padded_rows(chunks_per_row: np.ndarray) -> np.ndarray:
    """Each chunk's row, with spare chunks so that matrices of similar size compile once."""
    rows = np.repeat(np.arange(len(chunks_per_row), dtype=np.int32), chunks_per_row)
    size = bucket(max(len(rows), 64), per_octave=8) if len(chunks_per_row) else 0
    return np.pad(rows, (0, size - len(rows)), constant_values=len(chunks_per_row) - 1)


def _rank_in_row(rows: np.ndarray) -> np.ndarray:
    positions = np.arange(len(rows))
    return positions - np.maximum.accumulate(np.where(np.diff(rows, prepend=-1), positions, 0))


def _select(x: SparseRows, chosen: np.ndarray) -> SparseRows:
    if chosen.ndim != 1:
        raise ValueError(f"Row indices must have one axis, but have shape {chosen.shape}.")
    values, columns, rows = x._on_host()
    chosen = chosen.astype(rows.dtype)
    first = np.searchsorted(rows, chosen)
    sizes = np.searchsorted(rows, chosen, side="right") - first
    sizes = np.minimum(sizes, ceil_div(x.shape[1], values.shape[1]))
    new_rows = _padded_rows(sizes)
    used = new_rows[: sizes.sum()]
    chunks, spare = first[used] + _rank_in_row(used), ((0, len(new_rows) - len(used)), (0, 0))
    values, columns = np.pad(values[chunks], spare), np.pad(columns[chunks], spare)
    return _on_device(values, columns, new_rows, (len(chosen), x.shape[1]))


def _slice(x: SparseRows, chosen: range) -> SparseRows:
    """Keep as many chunks as before: how many the rows need is not known under a trace."""
    shift = -jnp.searchsorted(x._rows, chosen.start)
    values, columns, rows = (jnp.roll(part, shift, axis=0) for part in entries(x))
    is_kept = (rows >= chosen.start) & (rows < chosen.stop)
    return SparseRows(
        jnp.where(is_kept[:, None], values, 0),
        jnp.where(is_kept[:, None], columns, 0),
        jnp.where(is_kept, rows - chosen.start, len(chosen) - 1),
        (len(chosen), x.shape[1]),
    )
