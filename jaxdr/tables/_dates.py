"""Dates, times of day and durations that arrived as text.

dateutil reads the dates. It takes too long for a million texts, so the digits of the clock are cut
out first, which leaves few distinct ones.
"""

import functools
import re
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

import numpy as np

from jaxdr.tables._columns import local_days
from jaxdr.tables._text import NINES, Clues, Convention, Reading, as_lines, factorized

_CLOCK = re.compile(
    r"^(.*?)(?:(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?: ?([ap])\.?m\.?)?(.*))?$",
    re.IGNORECASE | re.MULTILINE,
)
_DOTTED_CLOCK = r"(?<![\d.])([01]?\d|2[0-3])\.([0-5]\d)\.([0-5]\d)$"
_CLOCK_WITHOUT_COLONS = re.compile(r"(?i)(^|[ T])99?(\.99\.99| ?[ap]m|:99\.9+)$")
_PLAIN_ISO = re.compile(r"9999-99-99([ T]99:99(:99(\.9+)?)?)?")
_FIELDS = re.compile(r"(?<![\d.])(\d{4}|\d\d?)([-./]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?!\.?\d)")
_WITHOUT_FIELDS = re.compile(r"(1[5-9]|2[01])\d\d([-/]\d\d|\d{4}T\d.*)|\d\d?[-/](19|20)\d\d")
_UNREAD = re.compile(r"\d\d?\.? \D{3,17} \d{4}|\d{4}-?W\d\d|.*\d\d?([-./])\d\d?\1\d{4}|\d{4}-\d\d-")
"""Dates that get a message: impossible ones, weeks, and months in other languages."""
_RESPELLED = (
    (r"(?:UTC|GMT)(?=[-+])", ""),  # dateutil would turn the sign round, as POSIX does
    (r"[年月년월] ?(?=\d)", "-"),
    (r"[日月일월]", ""),
    (r"^([A-Za-z]{3}-\d\d)$", r"1-\1"),
    (r"^Q([1-4])[- ](\d{4})$", r"\2Q\1"),
    (r"^(\d{4})[- ]?Q([1-4])$", lambda found: f"{found[1]}-{3 * int(found[2]) - 2:02}"),
)
_NO_CENTURY = 400
"""Added to a year of two digits until the column's century is known. It keeps the leap years."""


@functools.cache
def _parser() -> Any:
    from dateutil import parser  # here, to keep `import jaxdr` quick

    class Calendar(parser.parserinfo):
        def convertyear(self, year: int, century_specified: bool = False) -> int:
            return year if century_specified or year > 99 else year + _NO_CENTURY

    return parser.parser(Calendar())


def read_dates(texts: Sequence[str], clues: Clues) -> Reading:
    """As days since 1970 in UTC, or since midnight, under one order of day and month."""
    lines = as_lines(texts)
    shapes = set(lines.translate(NINES).split("\n"))
    if all(map(_PLAIN_ISO.fullmatch, shapes)) and (days := _iso_days(lines)) is not None:
        return Reading("date", days, len(texts), Convention())
    if any(map(_CLOCK_WITHOUT_COLONS.search, shapes)):
        lines = _with_colons(lines, len(texts), clues)
    before, hours, minutes, seconds, halves, after = zip(*_CLOCK.findall(lines), strict=True)
    hour, minute, second = map(_as_numbers, (hours, minutes, seconds))
    half = np.strings.lower(np.array(halves)) if any(halves) else np.array("")
    clock = np.where(half == "", hour, hour % 12 + 12 * (half == "p")) * 3600 + minute * 60 + second
    clock, has_clock = clock / 86_400, np.fromiter(map(bool, hours), bool)
    parts, codes = factorized(list(zip(before, has_clock.tolist(), after, strict=True)))
    spans = [
        re.fullmatch(r"(?:(-?\d+) days?,? ?\+?)?(Z| UTC|\+[\d:]+)?", start + end)
        for start, _, end in parts
    ]
    lengths = np.array([float(each[1] or 0) if each else np.nan for each in spans])[codes] + clock
    if 2 * (n_spans := np.isfinite(lengths).sum()) > len(texts):
        is_time = np.nanmax(lengths) < 1 and not any(each and each[1] for each in spans)
        return Reading("time" if is_time else "duration", lengths, n_spans, Convention())
    written = [_respelled(start + "00:00" * is_cut + end) for start, is_cut, end in parts]
    fields = [_FIELDS.search(text) for text in written]
    order, doubt = _order_of([each for each in fields if each and len(each[1]) < 4], clues)
    moments = [_moment(*each, order) for each in zip(written, fields, strict=True)]
    last_year = clues.given.last_year or _last_year(moments)
    local, offsets = np.array([_days(each, last_year) for each in moments])[codes].T
    is_alike = np.isfinite(local) | np.array([bool(_UNREAD.match(text)) for text in written])[codes]
    values = np.where(hour < 25, local + clock - np.nan_to_num(offsets), np.nan)
    convention = Convention(order=order, last_year=last_year)
    return Reading("date", values, is_alike.sum(), convention, doubt, offsets)


def _iso_days(lines: str) -> np.ndarray | None:
    try:
        return np.array(lines.split("\n"), "M8[us]").astype(np.int64) / 86_400e6
    except ValueError:  # a day that no month has, which dateutil will single out
        return None


def _with_colons(lines: str, n_lines: int, clues: Clues) -> str:
    """18.00.00 is a time of day after a date, or in a column that cannot be one of dates."""
    lines = re.sub(r"(?im)(?<![\d:.])(\d\d?)( ?[ap]m)$", r"\1:00\2", lines)
    lines = re.sub(r"(?m)^(\d\d?)(:\d\d\.\d+)$", lambda lap: f"0:{lap[1]:0>2}{lap[2]}", lines)
    alone = re.findall(f"^{_DOTTED_CLOCK}", lines, re.MULTILINE)
    n_dates = sum(int(a) > 0 and 0 < int(b) < 13 for a, b, _ in alone)
    is_clock = clues.expects_time or len(alone) > 0.9 * n_lines > n_dates
    start = "^" if is_clock else r"(?<=\d[ T])"
    return re.sub(start + _DOTTED_CLOCK, r"\1:\2:\3", lines, flags=re.MULTILINE)


def _as_numbers(texts: Sequence[str]) -> np.ndarray:
    distinct, codes = factorized(texts)
    return np.array([float(text.replace(",", ".") or 0) for text in distinct])[codes]


def _respelled(text: str) -> str:
    for pattern, replacement in _RESPELLED:
        text = re.sub(pattern, replacement, text)
    return text


def _order_of(fields: list[re.Match[str]], clues: Clues) -> tuple[str | None, str | None]:
    """The order that most of these dates allow, and a doubt if two orders do equally well."""
    if clues.given.order or not fields:
        return clues.given.order, None
    a, b, c = np.array([each.group(1, 3, 4) for each in fields], int).T
    allowed = {"dmy": (a < 32) & (b < 13), "mdy": (a < 13) & (b < 32), "ymd": (b < 13) & (c < 32)}
    order = max(allowed, key=lambda each: allowed[each].sum())
    if order != "dmy" or allowed["dmy"].sum() > allowed["mdy"].sum() or fields[0][2] == ".":
        return order, None
    if clues.elsewhere.order or (a == b).all():
        return clues.elsewhere.order, None
    return None, (
        f"dates such as {fields[np.argmax(a != b)][0]!r} may start with the day or the month. "
        "Give read_table day_first=True or day_first=False, or convert the column to dates."
    )


def _moment(text: str, fields: re.Match[str] | None, order: str | None) -> datetime | None:
    """None unless there are a year and a month: dateutil takes nearly any digits for a date."""
    order = "ymd" if fields and len(fields[1]) == 4 else order if fields else None
    if fields and len(fields[1] if order == "ymd" else fields[4]) == 1:
        return None
    has_month = any(map(_parser().info.month, re.findall("[A-Za-z]+", text)))
    if not (fields or has_month or _WITHOUT_FIELDS.fullmatch(text)):
        return None
    try:
        moment = _parser().parse(
            text,
            default=datetime(4, 1, 1),
            dayfirst=order == "dmy",
            yearfirst=order == "ymd",
            tzinfos=lambda name, offset: offset,  # a name such as CST stands for several zones
        )
        moment.utcoffset()
    except (ValueError, OverflowError):
        return None
    # Where the order that it was told fails, dateutil tries the other.
    is_swapped = fields and order and moment.month != int(fields[1 if order == "mdy" else 3])
    return None if is_swapped or moment.year == 4 else moment


def _last_year(moments: list[datetime | None]) -> int | None:
    """Years of two digits are in the past, but for a run of them that goes on from today."""
    years = {each.year % 100 for each in moments if each and each.year // 100 * 100 == _NO_CENTURY}
    if not years:
        return None
    today = date.today().year
    ahead = np.sort([0, *((year - today) % 100 for year in years), 100])
    breaks = np.flatnonzero((np.diff(ahead) > 10) & (ahead[:-1] < 40))
    return today + (int(ahead[breaks[0]]) + 10 if len(breaks) else 0)


def _days(moment: datetime | None, last_year: int | None) -> tuple[float, float]:
    """The local days since 1970, and the zone's offset."""
    if moment and last_year and moment.year // 100 * 100 == _NO_CENTURY:
        moment = moment.replace(year=last_year - (last_year - moment.year) % 100)
    return local_days(moment)
