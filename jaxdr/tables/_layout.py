"""Where the table is in a grid of cells: its header and its rows, without titles and footers."""

import re
from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from jaxdr._core.values.status import listing
from jaxdr.tables._columns import Column, as_text, of_objects
from jaxdr.tables._files import Cells
from jaxdr.tables._parsing import GAP

_VALUE = re.compile(r"[-+(]?\W?\d[\d\W]*([eE][-+]?\d+)?|\d{4}-\d\d-\d\dT.*")
_SUMMARY = re.compile(r"(?i)((grand |sub)?totals?|sum|average|mean)\W*")
_YEAR = re.compile(r"(1[5-9]|2[01])\d\d")
_HEAD = 50


def columns_in(
    grid: list[Cells], header: bool | int | None, notes: list[str]
) -> dict[Hashable, Column]:
    """`header` is True to find the names, False or None if there are none, or their row."""
    is_filled = np.array([~_is_among(each, "", None) for each in grid], bool)
    if not is_filled.any():
        raise ValueError("The file is empty.")
    used = np.flatnonzero(is_filled.any(axis=1))
    grid, n_filled = [grid[each] for each in used], is_filled.sum(axis=0)
    rows = np.flatnonzero(n_filled)
    widths = np.sum([~_is_among(each, None) for each in grid], axis=0)
    rows, names = _header_and_rows(grid, rows, n_filled, widths, header, notes)
    if n_notes := _n_footnotes(grid, rows, n_filled, widths):
        notes.append(
            f"Left out {n_notes} of the file's last lines, from {_shown(grid, rows[-n_notes])}."
        )
        rows = rows[:-n_notes]
    if not len(rows):
        raise ValueError("The file has no rows of data below its first line.")
    if np.ptp(widths[rows]):
        odd = rows[np.argmax(widths[rows] != np.bincount(widths[rows]).argmax())]
        raise _uneven(f"The row {_shown(grid, odd)} has another number of fields than the others.")
    is_used = [name or is_filled[each, rows].any() for name, each in zip(names, used, strict=True)]
    names = [name or f"Unnamed: {place}" for place, name in enumerate(names)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Several columns are named {twice[0]!r}. Rename them.")
    columns = zip(names, grid, is_used, strict=True)
    _refuse_summary(grid, rows)
    return {name: _column_of(cells, rows) for name, cells, is_kept in columns if is_kept}


def refuse_sums(columns: dict[Hashable, Column]) -> None:
    """A first or last row in which most numbers are the sums of the others."""
    numbers = [each.values for each in columns.values() if each.kind == "number"]
    for row, name in (-1, "last"), (0, "first"):
        known = [each for each in numbers if np.isfinite(each[row])]
        n_sums = sum(
            np.isclose(2 * each[row], np.nansum(each), rtol=1e-4, atol=0)
            and each[row] != 0
            and (np.abs(each) > 0).sum() > 4  # among fewer, one is often half of the sum
            for each in known
        )
        if 2 * n_sums > len(known) and len(columns) > 1:
            raise ValueError(f"The {name} row looks like a row of totals. Delete it.")


def _header_and_rows(
    grid: list[Cells],
    rows: np.ndarray,
    n_filled: np.ndarray,
    widths: np.ndarray,
    header: bool | int | None,
    notes: list[str],
) -> tuple[np.ndarray, list[str]]:
    is_given = type(header) is int
    width = int(np.bincount(widths[rows], n_filled[rows]).argmax())
    start = int(header or 0) if is_given else 0
    while not is_given and start < len(rows) - 1:
        if not _is_title(_texts(grid, rows[start]), widths[rows[start]], width):
            break
        start += 1
    if start >= len(rows):
        raise ValueError(f"header={header} is past the file's {len(rows)} rows.")
    if start:
        notes.append(f"Left out {start} of the file's first lines, from {_shown(grid, rows[0])}.")
    if not (header or is_given):
        return rows[start:], [str(place) for place in range(len(grid))]
    top, rows = rows[start], rows[start + 1 :]
    names = _texts(grid, top)
    if len(rows) and widths[top] < width:
        raise _uneven(f"The names {_shown(grid, top)} are fewer than the fields of the rows.")
    is_again = np.all([each.codes[rows] == each.codes[top] for each in grid], axis=0)
    if not is_given and len(rows):
        _check_names(names, [_texts(grid, row) for row in rows[~is_again][:_HEAD]], start)
    if is_again.any():
        notes.append(f"Left out {is_again.sum()} of the rows, which repeat the columns' names.")
    rows = rows[~is_again]
    if len(rows) > 3 and _is_second_header(grid, rows, start, may_refuse=not is_given):
        notes.append(f"Left out the line below the columns' names, {_shown(grid, rows[0])}.")
        rows = rows[1:]
    return rows, names


def _is_title(cells: list[str], own_width: int, width: int) -> bool:
    """Also a comment, or a line such as `Exported:,2026-01-01`. Names with colons fill a line."""
    filled = list(filter(None, cells))
    if len(filled) == 1:
        return width > 1 and not (width == 2 and cells[1])  # pandas leaves its index unnamed
    is_labelled = filled[0].endswith(":") and not filled[-1].endswith(":")
    is_comment = filled[0].startswith("#") and len(filled) < width
    is_short = own_width < width - 1 or (own_width == 2 < width and _VALUE.fullmatch(filled[1]))
    return bool(is_short or is_comment or (is_labelled and len(filled) < max(width, 3)))


def _n_footnotes(
    grid: list[Cells], rows: np.ndarray, n_filled: np.ndarray, widths: np.ndarray
) -> int:
    """Last lines of one text, from one that is narrow, follows a blank row or is `Source: me`."""
    full = np.flatnonzero(n_filled[rows] > 1)
    for place in range(full[-1] + 1, len(rows))[:_HEAD] if len(full) else ():
        row, text = rows[place], "".join(_texts(grid, rows[place]))
        is_apart = row > rows[place - 1] + 1 and " " in text
        if widths[row] < widths[rows[0]] or ((": " in text or is_apart) and _texts(grid, row)[0]):
            return len(rows) - place
    return 0


def _check_names(names: list[str], head: list[list[str]], start: int) -> None:
    filled = list(filter(None, names))
    is_cut = any(";" in name for name in names) and any(map(_VALUE.fullmatch, names))
    is_spaced = " " in names[0] and all(re.fullmatch(r"\S+(\s+[-\d.]+)+", row[0]) for row in head)
    if is_cut or (len(names) == 1 and (is_spaced or re.search(r"[;\t|]", names[0]))):
        raise _uneven(
            f"The line with {listing(filled, most=3)} seems to be cut in the wrong places."
        )
    columns = list(zip(*head, strict=True)) or [()] * len(names)
    if values := _values_among(names, columns):
        raise ValueError(
            f"The first full line holds values, such as {values[0]!r}. If the columns have no "
            f"names, pass header=False. If these are their names, pass header={start}."
        )
    widest = max(head, key=lambda row: sum(map(bool, row)), default=[])
    has_names_below = not any(map(_VALUE.fullmatch, widest)) and any(map(_holds_values, columns))
    n_unnamed = len(names) - len(filled)
    if n_unnamed > max(1, len(filled) - 1) or (n_unnamed and has_names_below and names[0]):
        below = start + 1 + (head.index(widest) if head else 0)
        raise ValueError(
            f"The line with {filled[0]!r} names only {len(filled)} of {len(names)} columns. If it "
            f"is a title, metadata or names of groups, pass header={below}. If it holds the "
            f"columns' names, pass header={start}."
        )


def _values_among(names: list[str], columns: list[tuple[str, ...]]) -> list[str]:
    """The names that look like data, if there are so many that the line is probably a row."""
    if (numbering := list(filter(None, names))) == list(map(str, range(len(numbering)))):
        return []
    values, n_above_numbers = [], 0
    for name, cells in zip(names, columns, strict=True):
        names_a_year = _YEAR.fullmatch(name) and not all(map(_YEAR.fullmatch, cells))
        if name and (name in cells or (_VALUE.fullmatch(name) and not names_a_year)):
            values.append(name)
            n_above_numbers += _holds_values(cells)
    n_numeric = sum(map(_holds_values, columns))
    is_row = 2 * len(values) >= sum(map(bool, names)) or n_above_numbers == n_numeric > 0
    return values if is_row else []


def _is_second_header(grid: list[Cells], rows: np.ndarray, start: int, *, may_refuse: bool) -> bool:
    """A line of units, or a survey's line of "Response". Its words are in no other row."""
    first, *others = (_texts(grid, row) for row in rows[:_HEAD])
    places = [place for place, text in enumerate(first) if text and not GAP.fullmatch(text)]
    if not places or any(_VALUE.fullmatch(first[place]) for place in places):
        return False
    if any((grid[i].codes[rows] == grid[i].codes[rows[0]]).sum() > 1 for i in places):
        return False
    is_numeric = [_holds_values(column) for column in zip(*others, strict=True)]
    n_units = sum(
        is_numeric[place] and not re.search(r"\d\d|^\d", first[place]) for place in places
    )
    n_same = Counter(first[place] for place in places).most_common(1)[0][1]
    # Among a few rows, a real one may give the same answer everywhere, and be the only one to.
    is_odd = len(rows) > 30 or n_units > 0 or (is_numeric[0] and not first[0])
    if n_units == len(places) or (is_odd and n_same >= max(3, len(grid) / 2)):
        return True
    if may_refuse and n_units > max(1, sum(is_numeric) / 2):
        raise ValueError(
            f"The line {_shown(grid, rows[0])} holds no numbers. If it gives the columns' names, "
            f"pass header={start + 1}. If it gives units, delete it."
        )
    return False


def _holds_values(cells: tuple[str, ...]) -> bool:
    known = [text for text in cells if text and not GAP.fullmatch(text)]
    return sum(bool(_VALUE.fullmatch(text)) for text in known) > 0.7 * len(known)


def _refuse_summary(grid: list[Cells], rows: np.ndarray) -> None:
    for row in rows[[-1, 0]]:
        words = [
            (a, b)
            for a, b in zip(_texts(grid, row), grid, strict=True)
            if a and not re.search(r"\d", a)
        ]
        if len(words) == 1 and _SUMMARY.fullmatch(words[0][0]):
            codes = words[0][1].codes
            if (codes[rows] == codes[row]).sum() == 1:
                raise ValueError(
                    f"The row {_shown(grid, row)} looks like a row of totals. Delete it."
                )


def _column_of(cells: Cells, rows: np.ndarray) -> Column:
    codes, distinct = cells.codes[rows], np.array(cells.distinct, object)
    is_used = (np.bincount(codes, minlength=len(distinct)) > 0) & (distinct != "")
    places = np.where(is_used, np.cumsum(is_used) - 1, -1)
    return of_objects(distinct[is_used].tolist(), places[codes])


def _is_among(cells: Cells, *values: Any) -> np.ndarray:
    return np.isin(cells.codes, [cells.distinct.index(a) for a in values if a in cells.distinct])


def _texts(grid: list[Cells], row: int) -> list[str]:
    return [as_text(each.distinct[each.codes[row]]) for each in grid]


def _shown(grid: list[Cells], row: int) -> str:
    return listing([text[:60] for text in _texts(grid, row) if text], most=3)


def _uneven(cause: str) -> ValueError:
    return ValueError(
        f"{cause} Give each row as many fields as there are names, quote any cell that holds the "
        "separator, as a decimal comma may, or pass separator=."
    )
