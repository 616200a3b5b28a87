"""The columns of a frame or of records, each as numbers or as codes of its distinct texts."""

import numbers
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from jaxdr._core.checks.frames import is_frame, names_of, refuse_container
from jaxdr._core.checks.inputs import is_missing_value
from jaxdr.tables._text import Convention, factorized

EXACT_INTEGERS = 2**53
"""Floats merge the integers beyond this."""
_EPOCH, _DAY = datetime(1970, 1, 1), timedelta(days=1)
_KINDS: dict[str, Any] = {
    "number": (numbers.Real, Decimal),
    "date": date,
    "time": time,
    "duration": timedelta,
}


class Column(NamedTuple):
    kind: str
    """One of the numeric "number", "date", "time" and "duration", or "text", or "category" and
    "ordered", which are text that is never parsed."""
    values: np.ndarray
    """Numbers or days, with NaN for a gap; or positions in `texts`, with -1. Dates are in UTC."""
    texts: tuple[str, ...] = ()
    convention: Convention = Convention()
    """How it was written, if it was parsed from text."""
    offsets: np.ndarray | None = None
    """The days by which each date's time zone is ahead of UTC, and NaN if it has none."""
    words: "Column | None" = None
    """The answers among the numbers that are no numbers, such as "Don't know"."""

    @property
    def is_numeric(self) -> bool:
        return self.kind in _KINDS

    @property
    def is_gap(self) -> np.ndarray:
        is_gap = np.isnan(self.values) if self.is_numeric else self.values < 0
        return is_gap if self.words is None else is_gap & self.words.is_gap

    @property
    def local_values(self) -> np.ndarray:
        """`values`, with dates as the local clock shows them."""
        return self.values if self.offsets is None else self.values + np.nan_to_num(self.offsets)

    def counts(self) -> np.ndarray:
        """The number of rows that have each text."""
        return np.bincount(self.values + 1, minlength=len(self.texts) + 1)[1:]

    def as_text(self) -> "Column":
        if not self.is_numeric:
            return self
        distinct, codes = np.unique(self.local_values, return_inverse=True)
        cells = as_microseconds(distinct, "M" if self.kind == "date" else "m").tolist()
        if self.kind == "time":
            cells = [each if each is None else (_EPOCH + each).time() for each in cells]
        return of_texts(distinct.tolist() if self.kind == "number" else cells, codes, "category")

    def without(self, texts: Set[str]) -> "Column":
        """With gaps in place of these texts."""
        if texts.isdisjoint(self.texts):
            return self
        return self.keeping(np.array([text not in texts for text in self.texts], bool))

    def keeping(self, is_kept: np.ndarray) -> "Column":
        """With gaps in place of all but the texts that this mask picks."""
        return self if is_kept.all() else self.reordered(np.flatnonzero(is_kept).tolist())

    def reordered(self, order: list[int]) -> "Column":
        """With the texts at these positions, and gaps in place of the others."""
        places = np.full(len(self.texts) + 1, -1)
        places[order] = np.arange(len(order))
        texts = tuple(map(self.texts.__getitem__, order))
        return self._replace(values=places[self.values], texts=texts)

    def sorted(self) -> "Column":
        return self.reordered(sorted(range(len(self.texts)), key=self.texts.__getitem__))


def raw_columns(table: Any, name: str, only: Any = None) -> dict[Hashable, Column]:
    """Of a frame, a record, or a list of records. Text is left as text."""
    if isinstance(table, Mapping):
        is_record = not any(np.ndim(value) for value in table.values())
        columns = {
            key: _of_list([value]) if is_record else _of_values(value)
            for key, value in table.items()
        }
        if len({len(column.values) for column in columns.values()}) > 1:
            raise ValueError(f"The columns of {name} differ in length.")
        return columns
    if isinstance(table, list) and table and all(isinstance(row, Mapping) for row in table):
        keys = dict.fromkeys(key for row in table for key in row)
        return {key: _of_list([row.get(key) for row in table]) for key in keys}
    refuse_container(table, name)
    if not is_frame(table):
        raise TypeError(
            f"{name} must be a pandas or polars frame, or records as dicts, but is "
            f"{type(table).__name__}. For an array of numbers, use standardize."
        )
    import narwhals  # here, to keep `import jaxdr` quick

    names = names_of(table) or ()
    if len(set(names)) < len(names):
        twice = next(each for each in names if names.count(each) > 1)
        raise ValueError(f"Several columns of {name} are named {twice!r}. Rename them.")
    series = zip(names, narwhals.from_native(table, eager_only=True).iter_columns(), strict=True)
    return {key: _of_series(each) for key, each in series if only is None or key in only}


def of_objects(distinct: list[Any], codes: np.ndarray) -> Column:
    """Of a column's distinct Python values, and each row's position among them, or -1."""
    if set(map(type, distinct)) <= {str, type(None)} and any(distinct):
        return of_texts(distinct, codes, "text")
    distinct = [cell or None if type(cell) is str else _as_python(cell) for cell in [*distinct, ""]]
    if {type(cell).__name__ for cell in distinct} == {"Period", "NoneType"}:
        distinct = [cell and cell.start_time for cell in distinct]
    known = set(map(type, distinct)) - {type(None)}
    if bool in known:
        return of_texts(distinct, codes, "category")
    kinds = (kind for kind, types in _KINDS.items() if all(issubclass(t, types) for t in known))
    if (kind := next(kinds, None)) is None or any(map(_is_long_integer, distinct)):
        # A fourth decimal shows that the point of a float marks no thousands.
        padded = [f"{cell}0" if _has_three_decimals(cell) else cell for cell in distinct]
        return of_texts(padded, codes, "text")
    if kind != "date":
        return Column(kind, np.array(list(map(_as_number, distinct)), float)[codes])
    local, offsets = np.array(list(map(local_days, distinct)))[codes].T
    return Column(kind, local - np.nan_to_num(offsets), offsets=offsets)


def of_texts(distinct: Iterable[Any], codes: np.ndarray, kind: str) -> Column:
    """Values that differ only in outer or no-break spaces, or in Unicode form, are one."""
    texts = [cell.strip() if type(cell) is str else as_text(cell).strip() for cell in distinct]
    if not (joined := "".join(texts)).isascii() or "\0" in joined:
        spaced = (text.strip("\0").strip().replace("\xa0", " ") for text in texts)
        texts = [unicodedata.normalize("NFC", text) for text in spaced]
    if texts == distinct and all(texts):  # they are still distinct
        return Column(kind, codes, tuple(texts))
    texts, places = factorized(["", *texts])
    return Column(kind, np.append(places[1:] - 1, -1)[codes], tuple(texts[1:]))


def local_days(moment: date | None) -> tuple[float, float]:
    """The days since 1970 by the local clock, and the zone's offset, or NaN if there is none."""
    if not isinstance(moment, datetime):
        return np.nan if moment is None else (moment - _EPOCH.date()).days, np.nan
    offset, since = moment.utcoffset(), datetime.combine(moment.date(), moment.time()) - _EPOCH
    return since / _DAY, np.nan if offset is None else offset / _DAY


def as_microseconds(days: np.ndarray, kind: str) -> np.ndarray:
    """NumPy's dates ("M") or durations ("m"). Far from 1970, days hold only milliseconds."""
    days = np.where(np.abs(days) < 1e8, days, np.nan)
    whole, step = np.floor(days), np.where(np.abs(days) < 2**15, 1, 1000)
    rest = np.round((days - whole) * 86_400e6 / step) * step
    return (whole.astype("m8[D]") + rest.astype("m8[us]")).view(f"{kind}8[us]")


def _of_series(series: Any) -> Column:
    import narwhals

    dtype = series.dtype
    if dtype.is_integer() or dtype.is_float():
        values = np.asarray(series.cast(narwhals.Float64).to_numpy(), float)
        if dtype.is_float() or not (np.abs(values) >= EXACT_INTEGERS).any():
            return Column("number", values)
    if dtype == narwhals.Datetime:
        local = _in_days(series.dt.replace_time_zone(None).to_numpy() - np.datetime64(0, "s"))
        if dtype.time_zone is None:
            return Column("date", local)
        in_utc = _of_series(series.dt.convert_time_zone("UTC").dt.replace_time_zone(None))
        return in_utc._replace(offsets=np.round((local - in_utc.values) * 86_400) / 86_400)
    if dtype == narwhals.Duration:
        return Column("duration", _in_days(series.to_numpy()))
    if dtype in (narwhals.Categorical, narwhals.Enum):
        levels = list(dtype.categories) if dtype == narwhals.Enum else []
        return _of_categories(series.to_list(), levels)
    return _of_list(series.to_list())


def _of_categories(cells: list[Any], levels: list[Any]) -> Column:
    distinct, codes = factorized(levels + cells)
    return of_texts(distinct, codes[len(levels) :], "ordered" if levels else "category")


def _of_values(values: Any) -> Column:
    is_plain = type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "iuf"
    if is_plain and (values.dtype.kind == "f" or np.abs(values).max(initial=0) < EXACT_INTEGERS):
        return Column("number", values.astype(float))
    return _of_list(list(values), values)


def _of_list(cells: list[Any], source: Any = None) -> Column:
    if (dtype := getattr(source, "dtype", None)) is not None and hasattr(dtype, "categories"):
        is_ordered = getattr(dtype, "ordered", type(dtype).__name__ == "Enum")
        return _of_categories(cells, list(dtype.categories) if is_ordered else [])
    # Types are tested once each, since a test for every cell would take most of the time.
    if not all(issubclass(each, Hashable) for each in set(map(type, cells))):
        cells = [cell if isinstance(cell, Hashable) else str(cell) for cell in cells]
    return of_objects(*factorized(cells))


def _in_days(durations: np.ndarray) -> np.ndarray:
    return durations.astype("m8[us]") / np.timedelta64(1, "D")


def _is_long_integer(cell: Any) -> bool:
    return isinstance(cell, int) and abs(cell) > EXACT_INTEGERS


def _has_three_decimals(cell: Any) -> bool:
    return type(cell) is float and bool(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", str(cell)))


def _as_python(cell: Any) -> Any:
    if is_missing_value(cell):
        return None
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return cell.astype(f"{cell.dtype.kind}8[us]").item()
    return cell.item() if isinstance(cell, np.generic) else cell


def as_text(cell: Any) -> str:
    cell = _as_python(cell)
    is_whole = isinstance(cell, float) and cell.is_integer()
    return "" if cell is None else str(int(cell) if is_whole else cell)


def _as_number(cell: Any) -> float:
    if isinstance(cell, time):
        cell = datetime.combine(_EPOCH, cell, None) - _EPOCH
    return np.nan if cell is None else cell / _DAY if isinstance(cell, timedelta) else float(cell)
