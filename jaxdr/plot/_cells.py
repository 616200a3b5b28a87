"""A column as its reader knows it: exact values in their own order, and dates in local time."""

import contextlib
import dataclasses
import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np

from jaxdr._core.checks.frames import columns_of, is_frame, names_of, refuse_container
from jaxdr._core.checks.inputs import is_missing_value, one_per_row
from jaxdr.tables._columns import EXACT_INTEGERS, Column, raw_columns
from jaxdr.tables._parsing import parsed_columns
from jaxdr.tables._text import Clues

_MOMENTS, _DURATIONS = date | np.datetime64, timedelta | np.timedelta64


@dataclasses.dataclass(frozen=True)
class Cells:
    """The distinct values of a column, and which of them each row has."""

    values: Any
    """An array of floats, or a list of texts."""
    codes: np.ndarray
    """A gap is `len(values)`."""
    n_ordered: int = 0
    """This many of the first values rise. The others, such as "n/a", have no place on a scale."""

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.values, np.ndarray)

    def text(self, code: int) -> str:
        return number_text(self.values[code]) if self.is_numeric else self.values[code]


def number_text(number: Any) -> str:
    """The fewest digits that tell the number from the others of its type."""
    is_whole = abs(number) <= EXACT_INTEGERS and number == int(number)
    return str(int(number)) if is_whole else str(number)


def named_columns(table: Any, name: str, n_rows: int) -> list[tuple[str, Any]]:
    """The columns of a frame or a dict, each `as_column`."""
    pairs = (
        zip(names_of(table) or (), columns_of(table), strict=True)
        if is_frame(table)
        else table.items()
    )
    return [(str(key), as_column(values, name, n_rows)) for key, values in pairs]


def is_table(table: Any) -> bool:
    return isinstance(table, Mapping) or is_frame(table)


def as_column(values: Any, name: str, n_rows: int) -> Any:
    """A narwhals series or a NumPy vector. An array of positions picks rows from either."""
    import narwhals  # here, since most plots do without it

    refuse_container(values, name)
    if type(getattr(values, "dtype", None)).__module__.startswith("pandas"):
        # NumPy would lose a bare array's or an index's order, zone or long integers.
        from pandas import Series

        values = Series(values)
    column = narwhals.from_native(values, series_only=True, pass_through=True)
    if not isinstance(column, narwhals.Series):
        if np.ma.isMaskedArray(values):
            column = np.array(values.tolist(), object)
        elif hasattr(values, "__array__"):
            column = np.asarray(values)
        else:
            column = np.fromiter([values] if np.isscalar(values) else values, object)
        column = one_per_row(column, name, None)
    if len(column) != n_rows:
        raise ValueError(
            f"{name} has {len(column)} rows, but the map has {n_rows}. Pass one for each point."
        )
    return column


def cells_of(column: Any) -> Cells:
    """Of a result of `as_column`."""
    if not isinstance(column, np.ndarray):
        return _of_series(column)
    if column.dtype.kind in "iu" and (abs(column.astype(float)) >= EXACT_INTEGERS).any():
        return _of_objects(column.tolist())
    if column.dtype.kind in "iuf":
        return _of_numbers(column)
    return _of_times(column) if column.dtype.kind == "M" else _of_objects(list(column))


def _of_series(series: Any) -> Cells:
    import narwhals

    if series.dtype == narwhals.Datetime:
        return _of_times(series.dt.replace_time_zone(None).to_numpy())
    native = series.to_native()
    if str(native.dtype).lower() == "float16":
        return _of_numbers(np.asarray(native))
    if series.dtype.is_float() or series.dtype.is_integer():
        kind = narwhals.Float32 if series.dtype == narwhals.Float32 else narwhals.Float64
        values = series.cast(kind).to_numpy()
        if series.dtype.is_float() or not (abs(values) >= EXACT_INTEGERS).any():
            return _of_numbers(values)
    if hasattr(native, "cat") and hasattr(native.dtype, "ordered"):  # pandas
        return _in_declared_order(
            native.cat.codes.to_numpy(), native.cat.categories, native.cat.ordered
        )
    if series.dtype == narwhals.Enum:  # polars
        return _in_declared_order(
            native.to_physical().cast(int).fill_null(-1).to_numpy(), native.dtype.categories, True
        )
    return _of_objects(series.to_list())


def _in_declared_order(codes: np.ndarray, categories: Any, is_ordered: bool) -> Cells:
    """A gap comes as the code -1."""
    texts: list[str] = []
    if len(categories):
        named = cells_of(as_column(categories, "categories", len(categories)))
        texts = [
            named.text(code) if code < len(named.values) else "" for code in named.codes.tolist()
        ]
    return Cells(texts, np.where(codes < 0, len(texts), codes.astype(int)), len(texts) * is_ordered)


def _ranked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, codes = np.unique(values, return_inverse=True)  # NaN is one value, and the last
    return distinct[distinct == distinct], codes


def _of_numbers(values: np.ndarray) -> Cells:
    if values.dtype == np.float16:
        values = values.astype(str)
    distinct, codes = _ranked(values if values.dtype == np.float32 else values.astype(float))
    return Cells(distinct, codes, len(distinct))


def _of_times(times: np.ndarray) -> Cells:
    distinct, codes = _ranked(times)
    units = (
        u for u in ("D", "m", "s", "ms", "us") if (distinct.astype(f"M8[{u}]") == distinct).all()
    )
    texts = np.datetime_as_string(distinct, unit=next(units, None))  # type: ignore[arg-type]
    return Cells([text.replace("T", " ") for text in texts.tolist()], codes, len(distinct))


def _of_objects(cells: list[Any]) -> Cells:
    types = set(map(type, cells))
    if any(issubclass(each, _MOMENTS | _DURATIONS) for each in types):
        cells = [None if is_missing_value(cell) else _without_zone(cell) for cell in cells]
        if all(isinstance(cell, _MOMENTS | None) for cell in cells):
            return _of_times(np.array(cells, "M8[us]"))
        if all(isinstance(cell, _DURATIONS | None) for cell in cells):
            distinct, codes = _ranked(np.array(cells, "m8[us]"))
            return Cells(list(map(str, distinct.tolist())), codes, len(distinct))
    if np.float32 in types:
        cells = [float(str(cell)) if type(cell) is np.float32 else cell for cell in cells]
    if written := {each for each in types if each is time or each.__name__ == "Period"}:
        cells = [str(cell) if type(cell) in written else cell for cell in cells]  # not as days
    (column,) = raw_columns({"cells": np.fromiter(cells, object)}, "a column").values()
    return _of_numbers(column.values) if column.is_numeric else _of_texts(column.sorted())


def _without_zone(cell: Any) -> Any:
    return cell.replace(tzinfo=None) if isinstance(cell, datetime) else cell


def _of_texts(column: Column) -> Cells:
    """Numbers and dates in text show as they were written, and are ordered by their value."""
    texts: Sequence[str] = column.texts
    order, n_ordered = np.arange(len(texts)), 0
    if column.kind == "text" and all(re.fullmatch(r"0|-?[1-9]\d{0,99}", each) for each in texts):
        order, n_ordered = np.argsort(np.fromiter(map(int, texts), object)), len(texts)
    elif column.kind == "text":
        with contextlib.suppress(ValueError):  # an ambiguous form stays text
            (parsed,) = parsed_columns({"": column._replace(values=order)}, Clues())[0].values()
            if parsed.is_numeric:
                order, n_ordered = np.argsort(parsed.values), int((~np.isnan(parsed.values)).sum())
    codes = np.append(np.argsort(order), len(texts))[column.values]
    return Cells([texts[place] for place in order.tolist()], codes, n_ordered)
