"""The map from one column to its block of centred numbers, whose variances add up to 1."""

import re
from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from jaxdr._core import record, static
from jaxdr.tables._columns import Column
from jaxdr.tables._dates import read_dates
from jaxdr.tables._parsing import WORD_GAPS
from jaxdr.tables._text import Clues, Convention

_N_KNOTS = 512
_MOST_ONE_HOT = 32
_LEAST_VARIANCE = 0.1
"""Of a category's block: without a floor, a flag that few rows have would make outliers of them."""
_WORD_DISTANCE = 2.0
"""From a word, such as "Don't know", to the mean of its scale, in the scale's deviations."""


@record(saved_as="encode.Categories")
class Categories:
    """Row i of `scores` is for `texts[i]`, in which "" stands for a gap."""

    scores: np.ndarray
    texts: tuple[str, ...] = static()
    layout: str = static(default="one-hot")
    """Or "ordered", or "code" for more categories than columns."""

    def names(self, name: Hashable) -> list[str]:
        if self.layout == "code":
            return [f"{name} (part {part + 1})" for part in range(self.scores.shape[1])]
        if self.layout == "ordered":
            return [str(name), f"{name} is missing"][: self.scores.shape[1]]
        texts = self.texts[: self.scores.shape[1]]
        return [f"{name} = {text}" if text else f"{name} is missing" for text in texts]

    def places_of(self, column: Column) -> np.ndarray:
        """The position in `texts`, or -1, of each of the column's texts and then of a gap."""
        texts = [*column.texts, ""]
        places = np.full(len(texts), -1)
        for keys_of in list, _casefolded, _as_values:
            place_of = {key: place for place, key in enumerate(keys_of(self.texts))}
            if len(place_of) == len(self.texts):  # or else the difference carried meaning in fit
                unmatched = np.flatnonzero(places < 0)
                keys = keys_of([texts[each] for each in unmatched.tolist()])
                places[unmatched] = [place_of.get(key, -1) for key in keys]
            if places[:-1].min(initial=0) >= 0:
                break
        is_gap_mark = (places < 0) & [text in WORD_GAPS for text in texts]
        return np.where(is_gap_mark, places[-1], places)

    def at(self, places: np.ndarray, dtype: Any) -> np.ndarray:
        return np.pad(np.asarray(self.scores, dtype), ((0, 1), (0, 0))).take(places, axis=0)


@record(saved_as="encode.Numbers")
class Numbers:
    """A piecewise linear map through the knots. By quantiles, it is level beyond them."""

    knots: np.ndarray
    scores: np.ndarray
    convention: Convention
    is_by_quantiles: bool = static()
    kind: str = static()
    tail: tuple[float, float] | None = static(default=None)
    """The centre and the scale of an asinh that comes before the map."""
    words: Categories | None = None
    """The answers that are no numbers. Its last row is for all other rows."""

    def names(self, name: Hashable) -> list[str]:
        return [str(name), *(self.words.names(name) if self.words else [])]

    def at(self, values: np.ndarray) -> np.ndarray:
        knots, scores = np.asarray(self.knots), np.asarray(self.scores)
        values = _tamed(values, self.tail)
        if self.is_by_quantiles:
            mapped = np.interp(values, knots, scores)
        else:
            mapped = scores[0] + (values - knots[0]) * np.diff(scores) / np.diff(knots)
        return np.where(np.isnan(mapped), 0, mapped)


def numbers_block(column: Column, scaling: str) -> Numbers:
    known, tail = column.values[~np.isnan(column.values)], None
    if scaling == "auto":
        deviations = np.abs(known - (median := np.median(known)))
        tail = float(median), float(3 * np.median(deviations[deviations > 0]))
        known = _tamed(known, tail)
    knots, scores = np.array([known.min(), known.max()]), np.array([0.0, 1.0])
    least_deviation = 0.0
    if scaling == "quantile":  # tied values share their mean rank
        known = np.sort(known)
        knots = np.unique(known[np.linspace(0, len(known) - 1, _N_KNOTS).round().astype(int)])
        scores = (np.searchsorted(known, knots) + np.searchsorted(known, knots, "right")) / 2
        least_deviation = len(known) * (_LEAST_VARIANCE / 8) ** 0.5
    elif scaling == "auto" and np.isin(known, knots).all():  # a flag, written as two numbers
        least_deviation = (_LEAST_VARIANCE / 2) ** 0.5
    mapped = np.interp(known, knots, scores)
    deviation = 1 / np.ptp(knots) if scaling == "centered" else max(mapped.std(), least_deviation)
    scores, words = (scores - mapped.mean()) / deviation, None
    if column.words is not None:
        shares = column.words.counts() / len(column.values)
        flags = _WORD_DISTANCE * (np.eye(len(shares) + 1, len(shares)) - shares)
        variance = len(known) / len(column.values) + _WORD_DISTANCE**2 * shares @ (1 - shares)
        scale = 1 if scaling == "centered" else variance**0.5
        scores, words = scores / scale, Categories(flags / scale, (*column.words.texts, ""))
    is_by_quantiles = scaling == "quantile"
    return Numbers(knots, scores, column.convention, is_by_quantiles, column.kind, tail, words)


def categories_block(column: Column) -> Categories:
    texts, counts = column.texts, column.counts()
    if n_gaps := column.is_gap.sum():
        texts, counts = (*texts, ""), np.append(counts, n_gaps)
    if column.kind == "ordered" and np.count_nonzero(column.counts()) > 1:
        layout, points = "ordered", _along_a_line(column.counts(), has_gaps=n_gaps > 0)
    elif len(column.texts) > _MOST_ONE_HOT:
        layout, points = "code", _code_words(np.argsort(np.argsort(-counts, kind="stable")))
    else:
        layout, points = "one-hot", np.eye(len(texts))
    shares = counts / counts.sum()
    points = points - shares @ points
    variance = shares @ (points**2).sum(axis=1)
    return Categories(points / max(variance, _LEAST_VARIANCE) ** 0.5, texts, layout)


def _tamed(values: np.ndarray, tail: tuple[float, float] | None) -> np.ndarray:
    return values if tail is None else np.arcsinh((values - tail[0]) / tail[1])


def _along_a_line(counts: np.ndarray, *, has_gaps: bool) -> np.ndarray:
    """Levels are as far from their neighbours as two categories are. A gap lies off the line."""
    levels = 2**0.5 * np.arange(len(counts))
    levels -= np.average(levels, weights=counts)
    if not has_gaps:
        return levels[:, None]
    deviation = np.average(levels**2, weights=counts) ** 0.5
    return np.c_[np.append(levels, 0), np.append(0 * levels, _WORD_DISTANCE * deviation)]


def _code_words(ranks: np.ndarray) -> np.ndarray:
    """The words of a Reed-Muller code of length 31, scaled as one-hot rows are.

    The first 32 are all equally far apart. Any two of the first 32,768 are at least 0.7 times as
    far apart as those, and no two are the same.
    """
    points = np.arange(1, 32)
    monomials = np.array(sorted(points.tolist(), key=int.bit_count))[:, None]
    bits = (ranks[:, None] >> np.arange(31) & 1).astype(np.float32)
    return bits @ (points & monomials == monomials) % 2 / np.float64(8**0.5)


def _casefolded(texts: Sequence[str]) -> list[Any]:
    return [text.casefold().replace("\xa0", " ") for text in texts]  # older files keep those spaces


def _as_values(texts: Sequence[str]) -> list[Any]:
    """The same for True and 1, for "01234" and 1234.0, and for a date in any spelling."""
    texts = list(map(as_digit, texts))
    dates = read_dates(texts, Clues())
    return [
        Decimal(text)
        if re.fullmatch(r"[-+]?\d+(\.\d*)?", text)
        else (text if dates.doubt or np.isnan(days) else (dates.kind, round(days * 86_400e3)))
        for text, days in zip(texts, dates.values, strict=True)
    ]


def as_digit(text: str) -> str:
    """1 or 0 for true or false. Other text stays."""
    return {"true": "1", "false": "0"}.get(text.lower(), text)
