"""What the parsers of numbers and of dates share."""

import unicodedata
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxdr._core import record, static

NINES = str.maketrans("012345678\1", "9999999990")
"""Gives a text's shape. A million numbers have a few dozen, so patterns only need to see those."""


@record(saved_as="encode.Convention")
class Convention:
    """How a column is written. None is for what is not known."""

    decimal: str | None = static(default=None)
    unit: str | None = static(default=None)
    """The word beside each number, or "" if there is none."""
    order: str | None = static(default=None)
    """Of a date's fields: "dmy", "mdy" or "ymd"."""
    last_year: int | None = static(default=None)
    """The latest year that two digits can stand for."""


class Clues(NamedTuple):
    """What is known of a column before it is read."""

    given: Convention = Convention()
    elsewhere: Convention = Convention()
    """What the table's other columns show. It only settles doubts."""
    expects_point: bool = False
    expects_time: bool = False


class Reading(NamedTuple):
    kind: str
    values: np.ndarray
    """For each text, a number or a count of days, and NaN if it does not follow the convention."""
    n_alike: int
    """How many of the texts look like this kind, under any convention."""
    convention: Convention
    doubt: str | None = None
    """The message, if a second convention fits as well."""
    offsets: np.ndarray | None = None
    """The days by which each date's time zone is ahead of UTC, and NaN if it names none."""


def as_lines(texts: Sequence[str]) -> str:
    """One line for each, with ASCII for the digits, spaces and minus signs of any script."""
    lines = "\n".join(texts)
    if lines.count("\n") >= len(texts):
        lines = "\n".join(text.replace("\n", " ") for text in texts)
    for character in () if lines.isascii() else set(lines):
        lines = lines.replace(character, _in_ascii(character))
    return lines


def factorized(cells: Sequence[Hashable]) -> tuple[list[Any], np.ndarray]:
    """The distinct values in order of appearance, and each cell's position among them."""
    distinct = list(dict.fromkeys(cells))
    if len(distinct) == len(cells):
        return distinct, np.arange(len(cells))
    place_of = dict(zip(distinct, range(len(distinct)), strict=True))
    return distinct, np.fromiter(map(place_of.__getitem__, cells), int, len(cells))


def _in_ascii(character: str) -> str:
    if character.isdecimal():
        return str(int(character))
    if character.isspace() or unicodedata.east_asian_width(character) == "F":
        return unicodedata.normalize("NFKC", character)
    return {"−": "-", "–": "-", "’": "'", "٫": ".", "٬": "'"}.get(character, character)
