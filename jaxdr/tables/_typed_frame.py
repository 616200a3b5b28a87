"""From the columns of a file to a pandas frame, with the user's marks for gaps taken out."""

import contextlib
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
        column = raw._replace(values=np.where(column.is_gap, -1, raw.values))
    if not column.is_numeric:
        return _of_words(column)
    values, is_gap = column.values, column.is_gap
    if column.kind == "number":
        if (np.abs(values) >= EXACT_INTEGERS).any() and raw.texts:
            exact = _of_words(raw._replace(values=np.where(is_gap, -1, raw.values)))
            return exact if exact.dtype.kind in "iu" else values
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


def _of_words(column: Column) -> Any:
    """Text, or booleans, or integers that are too long for a float."""
    cells: list[Any] = list(column.texts)
    used = [text for text, count in zip(cells, column.counts(), strict=True) if count]
    if not used:
        return np.full(len(column.values), np.nan)
    if all(text.lower() in ("true", "false") for text in used):
        cells = [text.lower() == "true" for text in cells]
    elif all(re.fullmatch(r"0|-?[1-9][0-9]{0,18}", text) for text in used):
        with contextlib.suppress(OverflowError):
            known = pandas.array(
                [
                    int(text) if count else 0
                    for text, count in zip(cells, column.counts(), strict=True)
                ],
                "Int64",
            )
            return _without_mask(known.take(column.values, allow_fill=True))
    if type(cells[0]) is bool:
        return _without_mask(pandas.array(cells, "boolean").take(column.values, allow_fill=True))
    return np.array([*cells, None], object)[column.values]


def _without_mask(array: Any) -> Any:
    return array if array.isna().any() else array.to_numpy(array.dtype.numpy_dtype)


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
