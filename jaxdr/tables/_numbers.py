"""Numbers that arrived as text, with their separators, signs, currencies and units."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxdr._core.values.printing import unicode_pattern
from jaxdr.tables._text import NINES, Clues, Convention, Reading, as_lines, factorized

_MONEY = (
    r"[A-Z]{0,3}\p{Sc}|(?:AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HKD|HUF|IDR|INR|JPY|KRW|MXN|NOK|NZD"
    r"|PLN|RUB|SEK|SGD|TRY|USD|ZAR|Fr|kr|Rp|Rs)\.?|[A-Z]{3}(?= -?\d+[.,'])"
)
_UNIT = r"(?![AaPp][Mm]$)[\p{L}°][\p{L}°/²³]{0,7}"
_AMOUNT = (
    rf"(?<sign>[-+(])? ?(?<money>{_MONEY})? ?(?<sign>[-+(])? ?"
    r"(?<number>(?<digits>[.,]?\d(?:[\d.,' ]*[\d.,])?)(?:[eE][-+]?\d+)?)(?<close>\))?"
    rf" ?(?:(?<money>{_MONEY}|%)|(?<unit>{_UNIT})\.?)? ?(?<close>[-)])?"
)
_MEASURE = r"-?\p{Sc}?\d[\d.,]*( (?![ap]m)[a-z]{1,3}|[kKM]|bn)|\p{Sc}[\d.,]+[mB]"
"""A column of these is one of numbers, even if its units differ."""
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}
_DIGITS = {
    ".": re.compile(r"(9{1,3}([,' ])(999?\2)*(?<!\d\d \d\d )999|\d*)(\.\d*)?"),
    ",": re.compile(r"(9{1,3}([.' ]999)+|\d*)(,\d*)?"),
}
_LEADING_ZERO = re.compile(r"0(?<![\d.,']0)(?<!\d 0)")


def read_numbers(texts: Sequence[str], clues: Clues) -> Reading:
    """Under the one decimal mark, currency and unit that most of the texts follow."""
    lines = as_lines(texts)
    shapes, codes = factorized(_LEADING_ZERO.sub("\1", lines).translate(NINES).split("\n"))
    counts, given = np.bincount(codes), clues.given
    amounts = [unicode_pattern(_AMOUNT).fullmatch(shape) for shape in shapes]
    signs = np.array([_sign_of(each) for each in amounts])
    fits = {
        mark: np.array([bool(each and form.fullmatch(each["digits"])) for each in amounts])
        for mark, form in _DIGITS.items()
    }
    is_amount = (fits["."] | fits[","]) & ~np.isnan(signs)
    units = [(each["unit"] or "") if each else "" for each in amounts]
    units = [unit.removesuffix("s") if len(unit) > 3 else unit for unit in units]
    if given.unit is None:
        unit = _commonest(units, counts * is_amount)
        moneys = [(each["money"] or "") if each else "" for each in amounts]
        money = _commonest(moneys, counts * np.array(moneys, bool))
        is_usual = (np.array(units) == unit) & np.isin(moneys, ["", money])
    else:
        unit, is_usual = given.unit, np.isin(units, ["", given.unit])
    is_measure = [bool(unicode_pattern(_MEASURE).fullmatch(shape)) for shape in shapes]
    n_alike = counts @ (is_amount & np.isin(units, ["", unit]) | is_measure)
    n_fitting = {mark: counts @ (each & is_amount & is_usual) for mark, each in fits.items()}
    mark, doubt = given.decimal or max(n_fitting, key=n_fitting.__getitem__), None
    is_read = fits[mark] & is_amount & is_usual
    numbers = lines.split("\n")
    spans = [each.span("number") if each else (0, 0) for each in amounts]
    if not is_read.all() or spans != [(0, len(shape)) for shape in shapes]:
        cuts = [slice(*span) if ok else slice(0) for span, ok in zip(spans, is_read, strict=True)]
        pairs = zip(numbers, codes.tolist(), strict=True)
        numbers = [text[cuts[code]] or "nan" for text, code in pairs]
        lines = "\n".join(numbers)
    is_certain = bool(given.decimal) or not fits["," if mark == "." else "."][is_read].all()
    if not is_certain and (marked := re.search(r".*([.,]).*", lines)):
        mark, doubt = _settled(marked, numbers, clues)
    plain = lines.translate(str.maketrans(mark, ".", "' " + ".,".replace(mark, "")))
    values = np.array(numbers if plain == lines else plain.split("\n"), float) * signs[codes]
    decimal = mark if is_certain or "." in lines or "," in lines else None
    return Reading("number", values, n_alike, Convention(decimal, unit), doubt)


def _sign_of(amount: Any) -> float:
    signs = amount and "".join(amount.captures("sign") + amount.captures("close"))
    return np.nan if signs is None else _SIGNS.get(signs, np.nan)


def _commonest(texts: list[str], counts: np.ndarray) -> str:
    totals: Counter[str] = Counter()
    for text, count in zip(texts, counts, strict=True):
        totals[text] += count
    return totals.most_common(1)[0][0]


def _settled(marked: re.Match[str], numbers: list[str], clues: Clues) -> tuple[str, str | None]:
    """The decimal mark, or a doubt, where each mark has three digits after it."""
    cell, mark, other = marked[0], marked[1], clues.elsewhere.decimal
    has_whole = any(text.isdigit() and text != "0" for text in numbers)
    # A program that writes decimals gives 640.000 beside 1.200, or 640 beside 1.2.
    is_odd = has_whole and any(mark in text and text[-1] == "0" for text in numbers)
    if other and not (other == mark and is_odd):
        return other, None
    if mark == "." and clues.expects_point and not has_whole:
        return mark, None
    return mark, (
        f"the {mark!r} of {cell!r} may mark decimals or thousands. Give read_table the decimal "
        "mark, as decimal='.' or decimal=',', or convert the column to numbers."
    )
