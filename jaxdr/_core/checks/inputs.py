"""From the data that users have to float arrays, or to an error that names the cause."""

import contextlib
import contextvars
import numbers
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, Protocol, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.checks.frames import columns_of, is_frame, refuse_container
from jaxdr._core.checks.padding import with_room
from jaxdr._core.runtime.devices import without_explicit_split
from jaxdr._core.runtime.precision import is_narrowed, note_narrowing, working_type
from jaxdr._core.runtime.process import in_threads
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.values.status import any_non_finite, listing
from jaxdr._core.values.tracing import is_concrete, is_on_host
from jaxdr._core.values.transfer import to_device


class Shaped(Protocol):
    """An array, a sparse matrix, or a pandas or polars frame or series, without importing those."""

    @property
    def shape(self) -> tuple[int, ...]: ...


ArrayLike: TypeAlias = Shaped | list[Any] | tuple[Any, ...] | range
"""Data as users bring it: anything with a shape, or nested lists."""

TableLike: TypeAlias = ArrayLike | Mapping[Any, Any]
"""A frame or a matrix, records as dicts, or a dict of columns."""

Column = TypeVar("Column", np.ndarray, Array)

_FEW_ENTRIES = 2**14
"""So few are copied again sooner than room for their padding is made."""
_any_non_finite = compiled(any_non_finite)
_TRUSTED: contextvars.ContextVar[tuple[object, ...]] = contextvars.ContextVar("trusted", default=())


def as_matrix(
    x: ArrayLike,
    name: str = "x",
    *,
    min_rows: int = 1,
    n_columns: int | None = None,
    allow_missing: bool = False,
) -> Array:
    """Rows as a matrix of floats in the call's precision. New rows come with `n_columns`.

    Concrete NaN raises here, before any work. Traced NaN is for the caller's status.
    """
    values, columns = _as_table(x, name, min_rows, n_columns)
    if is_trusted(x):
        return values
    return _as_float(values, name, columns, allow_missing, n_columns is not None)


def as_host_matrix(x: ArrayLike, name: str = "x", *, allow_missing: bool = False) -> np.ndarray:
    """`as_matrix`, for work in NumPy. It keeps float64, and starts no device."""
    values, columns = _as_table(x, name, 1, None)
    return _as_host_float(values, name, columns, allow_missing)


def as_host_vector(
    values: ArrayLike, name: str, length: int, *, allow_missing: bool = False
) -> np.ndarray:
    """`as_vector`, for work in NumPy."""
    array = one_per_row(np.asarray(as_array(values, name)[0]), name, length)
    return _as_host_float(array, name, None, allow_missing)


def _as_table(
    x: ArrayLike, name: str, min_rows: int, n_columns: int | None
) -> tuple[Any, list[Any] | None]:
    values, columns = as_array(x, name)
    if values.ndim > 2:
        raise ValueError(
            f"{name} must have two axes (rows, columns), but has shape {values.shape}. Use "
            f"jax.vmap for several data sets, {name}.reshape(-1, {values.shape[-1]}) to pool "
            f"their rows, or {name}.reshape(len({name}), -1) to flatten images."
        )
    if values.ndim != 2:
        raise ValueError(
            f"{name} must have two axes (rows, columns), but has shape {values.shape}. Use "
            f"{name}.reshape(-1, 1) for one column, or {name}.reshape(1, -1) for one row."
        )
    check_shape(values.shape, name, min_rows, n_columns)
    return values, columns


@contextlib.contextmanager
def trusting(*matrices: object) -> Iterator[None]:
    """Let one method hand these checked matrices to another, which need not read them again."""
    token = _TRUSTED.set((*_TRUSTED.get(), *matrices))
    try:
        yield
    finally:
        _TRUSTED.reset(token)


def is_trusted(x: object) -> bool:
    return any(x is each for each in _TRUSTED.get())


def check_shape(shape: tuple[int, ...], name: str, min_rows: int, n_columns: int | None) -> None:
    """Refuse a matrix with too few rows, or with the wrong number of columns."""
    if shape[0] < min_rows or shape[1] == 0:
        raise ValueError(
            f"{name} has too few rows or columns: its shape is {shape}, and this needs "
            f"at least {min_rows} row(s) and 1 column."
        )
    if n_columns is not None and shape[1] != n_columns:
        raise ValueError(
            f"{name} has {shape[1]} columns, but {n_columns} are expected. Pass the same "
            "columns, in the same order, as in the data that it is used with."
        )


def check_symmetric(matrix: Any, name: str) -> None:
    """Refuse a NumPy or SciPy matrix that differs from its transpose by more than rounding."""
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be square, but has shape {matrix.shape}.")
    if abs(matrix - matrix.T).max() > 1e-4 * abs(matrix).max():
        raise ValueError(f"{name} is not symmetric. Average it with its transpose.")


def with_shape(array: Array, name: str, shape: tuple[int, ...]) -> Array:
    """`array`, which must have exactly this shape."""
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, but has {array.shape}.")
    return array


def as_vector(values: ArrayLike, name: str, length: int, *, allow_missing: bool = False) -> Array:
    """One float for each of `length` rows."""
    array = as_array(values, name)[0]
    array = one_per_row(np.asarray(array) if is_on_host(array) else array, name, length)
    return _as_float(array, name, None, allow_missing)


def one_per_row(array: Column, name: str, length: int | None) -> Column:
    """A vector or a single column, as a vector."""
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or array.size == 0 or length not in (None, array.size):
        expected = "" if length is None else f" ({length})"
        raise ValueError(
            f"{name} must hold one value for each row{expected}, but has shape {array.shape}."
        )
    return array


def as_array(x: Any, name: str) -> tuple[Any, list[Any] | None]:
    """A real array, and its columns' names if it has any."""
    refuse_container(x, name)
    if hasattr(x, "todense"):
        raise TypeError(f"{name} is sparse, but this takes dense rows. Pass {name}.todense().")
    columns = list(x.columns) if is_frame(x) else None
    _refuse_ambiguous(columns_of(x) if columns else [x], name, columns)
    if isinstance(x, jax.Array) or not is_concrete(x):
        array: Any = without_explicit_split(jnp.asarray(x))
    elif np.ma.isMaskedArray(x):
        array = np.ma.filled(x.astype(np.result_type(x.dtype, np.float32)), np.nan)
    elif columns:
        array = _join_columns(list(map(np.asarray, columns_of(x))), name, columns)
    else:
        try:
            array = np.asarray(x, object if _holds_text(x) else None)
        except ValueError:
            raise ValueError(f"The rows of {name} differ in length. Make them equal.") from None
    if array.dtype.kind in "OUSTMm":
        if array.ndim not in (1, 2):
            raise TypeError(f"{name} must be an array of numbers, but is {type(x).__name__}.")
        if array.size == 0:
            return np.zeros(array.shape), columns
        parts = list(array.reshape(len(array), -1).T)
        array = _join_columns(parts, name, list(range(len(parts)))).reshape(array.shape)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} is complex. Pass its real and imaginary parts as columns.")
    if array.dtype.names:
        raise TypeError(f"{name} is a structured array. Pass pandas.DataFrame({name}).")
    return array, columns


def _refuse_ambiguous(parts: list[Any], name: str, columns: list[Hashable] | None) -> None:
    """Refuse the pandas columns that NumPy would turn into numbers which mean something else."""

    def where(is_marked: Callable[[np.ndarray], bool]) -> str | None:
        positions = [place for place, part in enumerate(parts) if is_marked(part)]
        if not positions or columns is None:
            return name if positions else None
        return f"{name}, in columns {listing([columns[place] for place in positions], most=50)},"

    def has_gaps(part: Any) -> bool:
        fill = getattr(getattr(part, "dtype", None), "fill_value", 0)
        return is_missing_value(fill) and bool(part.isna().any())

    if subject := where(lambda part: hasattr(getattr(part, "dtype", None), "categories")):
        raise TypeError(
            f"{subject} holds categories, which are not quantities even if they are numbers. Drop "
            "or encode them, or if they are quantities, convert them with .astype(float)."
        )
    if subject := where(has_gaps):
        raise ValueError(
            f"{subject} is sparse with the fill value NaN, so its absent entries count as missing. "
            "If they are zeros, pass the SciPy matrix itself, or .fillna(0). If they are missing, "
            "pass .sparse.to_dense()."
        )


def with_nan_for_missing(values: np.ndarray) -> np.ndarray:
    """An array of objects, in which every missing value is NaN."""
    fill = np.frompyfunc(lambda a: np.nan if np.ndim(a) == 0 and is_missing_value(a) else a, 1, 1)
    return fill(values)


def _holds_text(x: ArrayLike) -> bool:
    return isinstance(x, list | tuple) and np.asarray(x).dtype.kind in "US"


def is_missing_value(value: object) -> bool:
    """Whether this is None, NaN, masked or pandas' NA."""
    is_marker = value is None or type(value).__name__ in ("NAType", "MaskedConstant")
    return is_marker or bool(value != value)


def _join_columns(parts: list[np.ndarray], name: str, columns: list[Hashable]) -> np.ndarray:
    parsed = [_as_numbers(part) for part in parts]
    text = [index for index, part in enumerate(parsed) if part is None]
    if text:
        values = parts[text[0]].tolist()
        example = next((value for value in values if not _reads_as_number(value)), values[0])
        raise TypeError(
            f"{name} has text or other values that are not numbers in columns "
            f"{listing([columns[index] for index in text], most=50)} (for example {example!r}). "
            "Drop or encode those columns. If the text marks a missing value, read the file "
            "with na_values=."
        )
    return np.stack(parsed, axis=1)  # type: ignore[arg-type]


def _as_numbers(column: np.ndarray) -> np.ndarray | None:
    if column.dtype != object:
        return column if column.dtype.kind in "biufc" else None
    values = with_nan_for_missing(column).tolist()
    is_number = all(isinstance(value, numbers.Number | np.bool_) for value in values)
    return np.array(values, float) if is_number else None


def _reads_as_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _as_float(
    values: Any,
    name: str,
    columns: list[Hashable] | None,
    allow_missing: bool,
    is_new: bool = False,
) -> Array:
    dtype, size = working_type(values.dtype), None
    is_readable = is_concrete(values) and getattr(values, "is_fully_addressable", True)
    is_bad: Any
    if not is_on_host(values):
        matrix = values.astype(dtype)
        is_bad = is_concrete(matrix) and _any_non_finite(matrix)
    elif isinstance(values, Array) and values.dtype == dtype:
        matrix, is_bad = values, not np.isfinite(_size_of(np.asarray(values)))
    else:
        matrix, size = _private_copy(np.asarray(values), dtype)
        is_bad = not np.isfinite(size)
    if is_concrete(is_bad) and is_bad:
        if not is_readable:
            return _refuse_unseen(matrix, name, allow_missing)
        size = np.nanmax(np.abs(_as_host_float(values, name, columns, allow_missing)), initial=0)
    if is_readable and is_narrowed(values.dtype):
        rows = np.asarray(values).reshape(len(values), -1)
        note_narrowing(rows, float(_size_of(rows) if size is None else size), name, columns, is_new)
    return matrix


def _as_host_float(
    values: Array | np.ndarray, name: str, columns: list[Hashable] | None, allow_missing: bool
) -> np.ndarray:
    floats = np.asarray(values, np.float32 if values.dtype == np.float32 else np.float64)
    table = floats.reshape(len(floats), -1)
    is_bad = np.isinf(table) if allow_missing else ~np.isfinite(table)
    if is_bad.any():
        kind = "missing values (NaN)" if np.isnan(table[is_bad]).any() else "infinite values"
        names = [columns[i] if columns else i for i in np.flatnonzero(is_bad.any(0)).tolist()]
        raise ValueError(
            f"{name} has {kind} in columns {listing(names, most=50)}, first in row "
            f"{is_bad.any(1).argmax()}. Drop those rows, or fill NaN with "
            "standardize.fit(x, fill_missing=True)."
        )
    return floats


def _refuse_unseen(matrix: Array, name: str, allow_missing: bool) -> Array:
    """For rows that other processes hold."""
    if not allow_missing or jnp.isinf(matrix).any():
        raise ValueError(f"{name} has NaN or infinite values. Drop those rows, or fill them.")
    return matrix


def _size_of(values: np.ndarray) -> float:
    """The largest magnitude, or NaN. On the host, where it compiles nothing."""
    return max(-float(values.min()), float(values.max()))  # both are NaN, or neither


def _private_copy(values: np.ndarray, dtype: np.dtype) -> tuple[Array, float]:
    """A copy that the caller cannot change, and its size, which is 0 only if all values are."""
    if values.size <= _FEW_ENTRIES:
        with np.errstate(over="ignore"):
            copy = values.astype(dtype, order="C")
        return to_device(copy), _size_of(copy) or _size_of(values)
    n_rows, sizes = max(2**19 // values[0].size, 1), []

    def fill(copy: np.ndarray) -> None:
        def fill_from(first: int) -> float:
            part = slice(first, first + n_rows)
            with np.errstate(over="ignore"):  # the size shows it
                copy[part] = values[part]
            return _size_of(copy[part]) or _size_of(values[part])

        sizes.extend(in_threads(fill_from, range(0, len(values), n_rows)))

    return with_room(values.shape, dtype, fill), np.max(sizes)
