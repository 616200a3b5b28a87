"""Columns of text as the numbers or dates that they hold. Each is read under one convention."""

import re
from collections.abc import Hashable, Sequence

import numpy as np

from jaxdr.tables._columns import EXACT_INTEGERS, Column
from jaxdr.tables._dates import read_dates
from jaxdr.tables._numbers import read_numbers
from jaxdr.tables._text import Clues, Convention, Reading

GAP = re.compile(r"(?i)#[\w/]+[!?]?|<?n[/.]?a[.>]?|nan|nat|null|none|missing|\\N|[-–—?.]+")
"""Among numbers and dates."""
WORD_GAPS = frozenset(
    ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?", r"\N"]
)
"""Among words, where "None" and "-" are answers."""
_FEW_LEVELS, _SAMPLE = 20, 200


def parsed_columns(
    columns: dict[Hashable, Column], clues: Clues
) -> tuple[dict[Hashable, Column], dict[Hashable, str]]:
    """The columns, and a message for each that stays text because of a few stray cells."""
    readings = {
        name: reading
        for name, column in columns.items()
        if column.kind == "text" and (reading := _reading_of(column.texts, clues))
    }
    shown = [each.convention for each in readings.values() if not each.doubt]
    marks, orders = {each.decimal for each in shown}, {each.order for each in shown}
    clues = clues._replace(elsewhere=Convention(_only(marks), order=_only(orders)))
    parsed, troubles = dict(columns), {}
    for name, reading in readings.items():
        column = columns[name]
        reading = _reading_as(reading.kind, column, name, clues) if reading.doubt else reading
        strays = column.keeping(_is_stray(column.texts, reading))
        if not strays.texts or _are_answers(strays, reading):
            parsed[name] = _with_values(column, reading, strays)
        elif not _are_categories(strays, column):
            troubles[name] = (
                f"The column {name!r} holds mostly {reading.kind}s, but not in one form that can "
                f"be read: see {strays.texts[strays.counts().argmin()]!r}. Correct such cells, "
                "name them as gaps with read_table's missing=, or leave the column out."
            )
    return {name: _without_gap_marks(each) for name, each in parsed.items()}, troubles


def parsed_as(
    kind: str, column: Column, name: Hashable, convention: Convention, words: Sequence[str]
) -> Column:
    """New rows of a column that is known to be numeric. Any other texts become its `words`."""
    if not column.texts:
        return Column(kind, np.full(len(column.values), np.nan))
    reading = _reading_as(
        kind, column, name, Clues(convention, expects_point=True, expects_time=kind == "time")
    )
    is_stray, answers = np.isnan(reading.values), {word.casefold() for word in words}
    for place in np.flatnonzero(is_stray):
        text = column.texts[place]
        is_stray[place] = text.casefold() in answers or not GAP.fullmatch(text)
    return _with_values(column, reading, column.keeping(is_stray))


def _reading_of(texts: Sequence[str], clues: Clues) -> Reading | None:
    """None if most of the texts are neither numbers nor dates."""
    sample = [text for text in texts[:: len(texts) // _SAMPLE + 1] if not GAP.fullmatch(text)]
    if not any(character.isdecimal() for character in "".join(sample)):
        return None
    for read in read_numbers, read_dates:
        if 2 * read(sample, clues).n_alike > len(sample):
            reading = read(texts, clues)
            return None if read is read_numbers and _are_codes(texts, reading) else reading
    return None


def _reading_as(kind: str, column: Column, name: Hashable, clues: Clues) -> Reading:
    reading = (read_numbers if kind == "number" else read_dates)(column.texts, clues)
    if reading.doubt:
        raise ValueError(f"In the column {name!r}, {reading.doubt}")
    return reading


def _only(values: set[str | None]) -> str | None:
    return known.pop() if len(known := values - {None}) == 1 else None


def _are_codes(texts: Sequence[str], reading: Reading) -> bool:
    """Digits with leading zeros, or so many digits that floats would merge the values."""
    if re.search(r"\n0\d+\n", "\n".join(["", *texts, ""])):
        return True
    is_long = (np.abs(reading.values) >= EXACT_INTEGERS).any() and max(texts, key=len).isdigit()
    return is_long and len(np.unique(reading.values)) < 0.99 * len(texts)


def _is_stray(texts: Sequence[str], reading: Reading) -> np.ndarray:
    """Neither a value nor a gap. Beside a few counts, "None" is an answer."""
    is_stray = ~np.isfinite(reading.values)
    are_counts = len(texts) <= _FEW_LEVELS and np.isin(reading.values[~is_stray], range(100)).all()
    for place in np.flatnonzero(is_stray).tolist():
        is_answer = are_counts and texts[place].lower() == "none"
        is_stray[place] = is_answer or not GAP.fullmatch(texts[place])
    return is_stray


def _are_answers(strays: Column, reading: Reading) -> bool:
    """Whether these are choices beside a scale, such as "Don't know" or "5+", and no slips."""
    n_levels = np.isfinite(reading.values).sum()
    if n_levels < 3 or len(strays.texts) > min(5, n_levels - 1):
        return False
    for text, count in zip(strays.texts, strays.counts(), strict=True):
        is_word = not re.search(r"\d(?!\d*\+$)", text)
        n_signs = int(is_word) + int(count > 1) + int(n_levels <= _FEW_LEVELS)
        if n_signs < 2 or re.fullmatch(r"(?i)\W?(inf|infinity|∞)", text):
            return False
    return True


def _are_categories(strays: Column, column: Column) -> bool:
    """A few labels that all recur, or codes of which some have capitals, as tickets do."""
    n_codes = sum(bool(re.fullmatch(r"[A-Z][A-Z\d ./-]*\d", text)) for text in strays.texts)
    is_few = len(column.texts) <= _FEW_LEVELS and strays.counts().min() > 1
    return is_few or len(column.texts) <= 3 or n_codes > max(10, len(strays.texts) / 2)


def _with_values(column: Column, reading: Reading, words: Column) -> Column:
    def by_row(values: np.ndarray) -> np.ndarray:
        return np.append(values, np.nan)[column.values]

    offsets = None if reading.offsets is None else by_row(reading.offsets)
    others = words._replace(kind="category").sorted() if words.texts else None
    return Column(reading.kind, by_row(reading.values), (), reading.convention, offsets, others)


def _without_gap_marks(column: Column) -> Column:
    if column.kind != "text" or not (marks := WORD_GAPS.intersection(column.texts)):
        return column
    others = (text for text in column.texts if text not in marks)
    has_codes = sum(text.isupper() and len(text) == 2 for text in others) > 1  # such as countries
    return column.without(marks - {"NA"} if has_codes else marks)
