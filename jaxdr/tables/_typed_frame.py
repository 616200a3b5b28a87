"""From the columns of a file to a pandas frame, with the user's marks for gaps taken out."""

import datetime
import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas

from jaxdr._core.values.status import listing
from jaxdr.tables._columns import EXACT_INTEGERS, Column, as_microseconds, as_text
from jaxdr.tables._numbers import read_numbers
from jaxdr.tables._parsing import parsed_columns
from jaxdr.tables._text import Clues


def typed(
    raw: dict[Hashable, Column], clues: Clues, missing: list[Any], notes: list[str]
) -> dict[Hashable, Column]:
    """A mark that is a number matches in any spelling: -200 is also -200.0 and -200,0."""
    marks = {as_text(each) for each in missing}
    numbers = [read_numbers([mark], clues._replace(expects_point=True)).values[0] for mark in marks]
    columns, troubles = parsed_columns({a: b.without(marks) for a, b in raw.items()}, clues)
    notes += troubles.values()
    for name, column in columns.items():
        if column.kind == "number" and marks:
            is_marked = np.isin(column.values, numbers)
            columns[name] = column._replace(values=np.where(is_marked, np.nan, column.values))
        if column.convention.last_year:
            last = column.convention.last_year
            notes.append(f"In {name!r}, years of two digits were read as {last - 99} to {last}.")
    _note_gap_marks(columns, notes)
    return columns


def as_array(column: Column, raw: Column) -> Any:
    """In pandas' own type for its kind. `raw` is the column as it was written."""
    if column.words is not None:  # a scale with words stays text, as `encode` takes it
        column = _as_written(column, raw)
    if not column.is_numeric:
        return _of_words(column)
    values, is_gap = column.values, column.is_gap
    if column.kind == "number":
        if (np.abs(values) >= EXACT_INTEGERS).any() and raw.texts:
            written = _as_written(column, raw)
            return _of_words(written) if re.fullmatch(r"[-\d]*", "".join(written.texts)) else values
        is_whole = not is_gap.any() and (np.abs(values) < EXACT_INTEGERS).all()
        return (
            values.astype(np.int64) if is_whole and (values == np.floor(values)).all() else values
        )
    if column.kind == "duration":
        return as_microseconds(values, "m")
    moments = pandas.DatetimeIndex(as_microseconds(values, "M"))
    if column.kind == "time":
        return np.where(is_gap, np.array(None), moments.time)
    if column.offsets is None or np.isnan(column.offsets[~is_gap]).any() or is_gap.all():
        return as_microseconds(column.local_values, "M")
    # A column has one zone. In the most eastern, a midnight of winter or summer keeps its date.
    offset = datetime.timedelta(seconds=round(np.nanmax(column.offsets) * 86_400))
    return moments.tz_localize("UTC").tz_convert(datetime.timezone(offset))


def _as_written(column: Column, raw: Column) -> Column:
    """The texts of `raw`, without those that `column` takes for gaps."""
    return raw.keeping(np.bincount(raw.values[~column.is_gap], minlength=len(raw.texts)) > 0)


def _of_words(column: Column) -> Any:
    """Text, or booleans, or integers that are too long for a float."""
    texts = column.texts
    if not texts:
        return np.full(len(column.values), np.nan)
    if all(text.lower() in ("true", "false") for text in texts):
        distinct = pandas.array([text.lower() == "true" for text in texts], "boolean")
    elif all(re.fullmatch(r"0|-?[1-9]\d{0,18}", text) and abs(int(text)) < 2**63 for text in texts):
        distinct = pandas.array(list(map(int, texts)), "Int64")
    else:
        return np.array([*texts, None], object)[column.values]
    array = distinct.take(column.values, allow_fill=True)
    return array if column.is_gap.any() else array.to_numpy(array.dtype.numpy_dtype)


def _note_gap_marks(columns: dict[Hashable, Column], notes: list[str]) -> None:
    """A round number that recurs far from the others, such as -200 or 9999."""
    suspects: dict[int, list[Hashable]] = {}
    for name, column in columns.items():
        known = column.values[np.isfinite(column.values)] if column.kind == "number" else ()
        for end in (np.min(known), np.max(known)) if len(known) else ():
            if re.fullmatch(r"(-9+|-[1-9]00+|999+)\.0", str(end)):
                others = np.asarray(known)[known != end]
                if 2 < len(others) < len(known) - 1:
                    is_apart = np.abs(others - end).min() > np.ptp(others) / 2
                    if is_apart or end < 0 <= others.min():
                        suspects.setdefault(int(end), []).append(name)
    for mark, names in suspects.items():
        notes.append(
            f"{mark} recurs far from the other values of {listing(names, most=3)}. If it marks a "
            f"gap, pass missing={mark}."
        )
