"""`read_table`, whose libraries load when it is first called."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from jaxdr._core import checks
from jaxdr.tables._columns import raw_columns
from jaxdr.tables._text import Clues, Convention


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    missing: str | float | Iterable[str | float] = (),
    header: bool | int | None = True,
) -> Any:
    """Read a CSV or TSV file, a workbook or a Parquet file as a typed pandas frame.

    Numbers, dates, times and booleans get their types, in whatever form they were written. Titles
    and blank rows are left out. `frame.attrs["notes"]` lists, as sentences, what was left out or
    had to be guessed. It needs the extra `tables`.

    Args:
        path: The file. Its ending tells a workbook (.xlsx, .xls, .ods) or Parquet from text.
        sheet: A sheet's name, or its position from 0. By default, the first that is not tiny
            beside the largest.
        encoding: Such as `"cp1252"`. By default it is detected.
        separator: The text between two fields. By default it is detected.
        decimal: `"."` or `","`, for numbers such as 1.200 that can be read in two ways.
        day_first: Whether 01/02/2024 is in February, for dates that can be read in two ways.
        missing: Further marks of a gap, such as `-200` or `["unknown", 999]`.
        header: True finds the line of names. False means that there is none. A number gives its
            position from 0, among the rows that are not blank.

    Raises:
        ValueError: If the file is ambiguous, is no table, or is too large for memory. The message
            shows the cell or the line, and names the keyword that settles it.
    """
    try:
        import pandas

        from jaxdr.tables import _files, _layout, _typed_frame
    except ImportError as error:
        raise ImportError(f"read_table needs {error.name}. Install jaxdr[tables].") from error

    path = Path(path)
    is_workbook = path.suffix.lower() in _files.WORKBOOKS
    is_parquet = path.suffix.lower() in _files.PARQUET
    if sheet is not None and not is_workbook:
        raise ValueError(f"{path.name} is no workbook. Leave out sheet=.")
    if header is not None and type(header) is not bool:
        header = checks.as_count(header, "header", 0)
    if day_first not in (None, True, False):
        raise ValueError(f"day_first= must be True or False, not {day_first!r}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal= must be '.' or ',', not {decimal!r}.")
    order = None if day_first is None else "dmy" if day_first else "mdy"
    clues = Clues(Convention(decimal, order=order))
    marks = (
        list(missing)
        if isinstance(missing, Iterable) and not isinstance(missing, str)
        else [missing]
    )
    notes: list[str] = []

    if is_parquet:
        stored = _files.frame_of_parquet(path)
        raw = raw_columns(stored, "the file")
    else:
        if is_workbook:
            grid = _files.cells_of_workbook(path, sheet, notes)
        else:
            grid, is_comma_separated = _files.cells_of_text(path, encoding, separator, notes)
            clues = clues._replace(expects_point=is_comma_separated)
        raw = _layout.columns_in(grid, header, notes)
    columns = _typed_frame.typed(raw, clues, marks, notes)
    if is_parquet:
        frame = stored.set_axis(list(columns), axis=1)
        for name, column in columns.items():
            if raw[name].kind == "text" and column.is_numeric:
                frame[name] = _typed_frame.as_array(column, raw[name])
            elif np.any(is_marked := column.is_gap & ~raw[name].is_gap):
                frame[name] = frame[name].mask(is_marked)
    else:
        _layout.refuse_sums(columns)
        arrays = {name: _typed_frame.as_array(each, raw[name]) for name, each in columns.items()}
        frame = pandas.DataFrame(arrays, copy=False)
    frame.attrs["notes"] = notes
    return frame
