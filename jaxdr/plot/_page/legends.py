"""The groups of a column's values that share a colour, and what the legend calls them."""

import dataclasses
import itertools
import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from jaxdr.plot._cells import Cells, number_text
from jaxdr.plot._colors import GREY, color_of_number

MOST_GROUPS = 128
_MOST_STEPS, _N_RANGES = 24, 10


@dataclasses.dataclass(frozen=True)
class Legend:
    groups: list[dict[str, Any]]
    """Each one's name and colour. The last is grey, and holds the gaps."""
    group_of_code: np.ndarray


def legend_of(cells: Cells) -> Legend:
    """A colour for each value. Many ordered values form ranges with about as many rows in each."""
    counts = np.bincount(cells.codes, minlength=len(cells.values) + 1)[:-1]
    if not cells.n_ordered:
        commonest = np.sort(np.argsort(-counts, kind="stable")[:MOST_GROUPS]).tolist()
        groups = [
            {"name": cells.text(code), "color": to_hex(color_of_number(place))}
            for place, code in enumerate(commonest)
        ]
        rest = "missing" if len(commonest) == len(counts) else "other or missing"
        return of_chosen(groups, commonest, len(counts), rest)
    rest = "missing" if cells.n_ordered == len(counts) else "other or missing"
    if cells.n_ordered <= _MOST_STEPS:
        starts = list(range(cells.n_ordered))
        return _of_ranges(cells, starts, list(map(cells.text, starts)), rest)
    starts = _even_starts(counts[: cells.n_ordered])
    if cells.is_numeric and (cells.values != np.round(cells.values)).any():
        return _of_ranges(cells, *_with_round_limits(cells.values, starts), rest)
    ends = [*starts[1:], cells.n_ordered]
    names = [
        cells.text(start) + f" to {cells.text(end - 1)}" * (end > start + 1)
        for start, end in zip(starts, ends, strict=True)
    ]
    return _of_ranges(cells, starts, names, rest)


def legend_of_score(cells: Cells) -> Legend:
    """A score from 0 to 1 goes by tenths, so that a colour means the same on every page."""
    if len(cells.values) and not 0 <= cells.values[0] <= cells.values[-1] <= 1:
        return legend_of(cells)
    limits = np.arange(11) / 10
    names = [f"{low:g} to < {high:g}" for low, high in itertools.pairwise(limits[:-1])]
    starts = np.searchsorted(cells.values, limits[:-1].astype(cells.values.dtype)).tolist()
    return _of_ranges(cells, starts, [*names, "0.9 to 1"], "not scored")


def of_chosen(groups: list[dict[str, Any]], codes: list[int], n_codes: int, rest: str) -> Legend:
    """A group for each of these codes, and one for the rest."""
    group_of_code = np.full(n_codes + 1, len(groups))
    group_of_code[codes] = np.arange(len(codes))
    return Legend([*groups, {"name": rest, "color": to_hex(GREY)}], group_of_code)


def _of_ranges(cells: Cells, starts: list[int], names: list[str], rest: str) -> Legend:
    colors = colormaps["viridis"](np.linspace(0, 0.96, len(starts)))
    groups = [{"name": a, "color": to_hex(b)} for a, b in zip(names, colors, strict=True)]
    legend, codes = of_chosen(groups, [], len(cells.values), rest), np.arange(cells.n_ordered)
    legend.group_of_code[codes] = np.searchsorted(starts, codes, "right") - 1
    return legend


def _even_starts(counts: np.ndarray) -> list[int]:
    """Each range's first code. A very common value counts as one range's worth of rows."""
    weights = counts
    for _ in range(40):  # the cap falls until it is a range's share of the capped counts
        weights = np.minimum(weights, weights.sum() / _N_RANGES)
    middles = np.cumsum(weights) - weights / 2
    ranges = np.minimum(middles * _N_RANGES / max(weights.sum(), 1e-300), _N_RANGES - 1).astype(int)
    return np.unique(ranges, return_index=True)[1].tolist()


def _with_round_limits(values: np.ndarray, starts: list[int]) -> tuple[list[int], list[str]]:
    """The ranges, with each limit moved to a round number nearby, and their names."""
    lengths = np.diff([*starts, len(values)])
    slack = np.minimum(lengths[:-1], lengths[1:]) // 4
    limits = [
        _roundest(values[start - 1 - room], values[start + room])
        for start, room in zip(starts[1:], slack, strict=True)
    ]
    starts = [0, *np.searchsorted(values, limits).tolist()]
    texts = list(map(number_text, limits))
    names = [f"{low} to < {high}" for low, high in itertools.pairwise(texts)]
    names = [f"< {texts[0]}", *names, f"≥ {texts[-1]}"]
    for place, (start, end) in enumerate(itertools.pairwise([*starts, len(values)])):
        if end == start + 1:
            names[place] = number_text(values[start])
    return starts, names


def _roundest(low: Any, high: Any) -> Any:
    """The number of their type with the fewest digits that is above `low`, and at most `high`."""
    kind, size = type(high), max(abs(float(low)), abs(float(high)))
    if not math.isfinite(size):
        return high
    middle, first = float(low) / 2 + float(high) / 2, -math.floor(math.log10(size))
    rounded = (kind(round(middle, digits)) for digits in range(first, first + 17))
    return next((each for each in rounded if low < each <= high), high)
