"""What each column of a table is: a quantity, a category, or something that only names rows."""

import collections
import re
from collections.abc import Hashable
from typing import Any

import numpy as np

from jaxdr.tables._columns import Column, of_texts, raw_columns
from jaxdr.tables._parsing import parsed_columns
from jaxdr.tables._text import Clues

_NOUN_ENDINGS = "er|or|nt|ct|on|ing|e|item|row|record|loan|job|task|trip|shop|unit|ticket|company"
"""Before "id", these tell userid and CUSTOMERID from paid and Madrid."""
_CODE_NAME = re.compile(
    rf"(?i:((^|[\W_])(id|uid|[gu]uid|zip|zipcode|postcode)|({_NOUN_ENDINGS})id)$)|[a-z]I[dD]$"
)
_COUNTER_NAME = re.compile(r"(?i)(^|[\W_])(number|num|no\.?|nr\.?|index|#)$")
_FEW_ROWS = 20


def typed_columns(table: Any, name: str) -> tuple[dict[Hashable, Column], dict[Hashable, str]]:
    """A table's columns with their text parsed; and why some of them describe no row."""
    columns = raw_columns(table, name)
    for key, column in columns.items():
        if _names_a_code(key) and column.kind == "text" and "".join(column.texts).isalnum():
            columns[key] = column._replace(kind="category")
    columns, troubles = parsed_columns(columns, Clues())
    if troubles:
        raise ValueError(next(iter(troubles.values())))
    reasons = {}
    for key, column in columns.items():
        if column.is_numeric and np.isinf(column.values).any():
            raise ValueError(
                f"The column {key!r} has the infinite value inf in row "
                f"{np.isinf(column.values).argmax()}. Correct it, or empty it."
            )
        if reason := _why_it_names_rows(column, key):
            reasons[key] = reason
        elif _is_whole(column) and _names_a_code(key):
            columns[key] = column.as_text().sorted()
        elif column.kind in ("text", "category"):
            columns[key] = _ignoring_case(column.sorted()).sorted()
    return columns, reasons


def _names_a_code(name: Hashable) -> bool:
    return bool(_CODE_NAME.search(str(name)))


def _is_whole(column: Column) -> bool:
    is_number = column.kind == "number" and column.words is None
    return is_number and not (column.values > np.floor(column.values)).any()


def _why_it_names_rows(column: Column, name: Hashable) -> str | None:
    is_code = _names_a_code(name)
    if column.kind == "ordered" or (column.is_numeric and not _is_whole(column)):
        return None
    if column.is_numeric and not is_code:
        return "row numbers" if _counts_rows(column.values, name) else None
    known = column.values[~column.is_gap]
    n_distinct = len(np.unique(known)) if column.is_numeric else len(column.texts)
    most = 0.9 if column.kind == "category" and not is_code else 0.5
    if n_distinct == len(known) > 4 or n_distinct > max(_FEW_ROWS, most * len(known)):
        is_prose = "".join(column.texts).count(" ") >= 2 * n_distinct
        return "free text" if is_prose else "an identifier"
    return None


def _counts_rows(values: np.ndarray, name: Hashable) -> bool:
    """Also once rows were deleted or shuffled, or if a named counter restarts in each group."""
    n, steps = len(values), np.diff(values)
    if n <= _FEW_ROWS or np.isnan(values).any():
        return False
    first, span = values.min(), np.ptp(values) + 1
    if _COUNTER_NAME.search(str(name)) and span > 60 and (steps == 1).mean() > 0.8:
        return True
    starts_low = 0 <= first <= 1 + n / 10
    if (steps > 0).all() and (steps == 1).mean() > 0.5:
        return starts_low or (first >= 1000 and not 1500 < first < 2200)  # which would be years
    return starts_low and n <= span <= 1.25 * n and len(np.unique(values)) == n


def _ignoring_case(column: Column) -> Column:
    """Texts that differ only in case become one, unless case seems to carry meaning."""
    folded = [text.casefold() for text in column.texts]
    counts = collections.Counter(folded)
    variants = [text for text, key in zip(column.texts, folded, strict=True) if counts[key] > 1]
    if not variants or not all(map(_is_cased_as_a_word, variants)):
        return column
    spellings: dict[str, str] = {}
    for place in np.argsort(-column.counts(), kind="stable"):
        spellings.setdefault(folded[place], column.texts[place])
    return of_texts((spellings[each] for each in folded), column.values, column.kind)


def _is_cased_as_a_word(text: str) -> bool:
    """Not so for codes, such as the genotypes Aa and AaBb, or the units mM and MW."""
    is_word = len(text) > 2 or text.lower() == "no"
    return is_word and text in (text.lower(), text.upper(), text.capitalize(), text.title())
