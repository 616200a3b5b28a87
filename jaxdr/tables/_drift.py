"""Whether new rows still look like those that an encoding was fitted on, column by column.

Every comparison is of one share in two samples: that of the gaps, of a category, or of the values
up to a percentile. One threshold serves them all, and allows for their number.
"""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxdr._core import record
from jaxdr._core.values.printing import printable
from jaxdr._core.values.status import listing
from jaxdr.tables._blocks import Categories, Numbers
from jaxdr.tables._columns import Column
from jaxdr.tables._wording import contrast
from jaxdr.tables.encode import Encoding, blocks_and_columns

_FALSE_ALARMS = 0.05
"""At most. The bound on each test is loose, so in practice they are several times as rare."""


@record(saved_as="encode.Profile")
class Profile:
    """One column of a table, in counts."""

    gaps: np.ndarray
    """The rows with a gap, and all rows."""
    counts: np.ndarray
    """The values up to each cut; or those of each category, and then the unseen ones."""
    n_values: np.ndarray
    percentiles: np.ndarray
    """(101,) of numbers, or else empty."""


class Comparison(NamedTuple):
    drift: dict[Hashable, str]
    n_unknown: np.ndarray
    """For each row, its blank and unseen values. A gap counts less where gaps were common."""


def profiles_of(model: Encoding, frame: Any) -> tuple[tuple[Profile, ...], np.ndarray]:
    """Those of the rows that `model` was fitted on, and `n_unknown` for these rows."""
    profiles, n_unknown = [], np.zeros(1)
    for _, block, column in blocks_and_columns(model, frame):
        profile, is_gap, is_unseen = _profile(block, column, None)
        profiles.append(profile)
        n_unknown = n_unknown + _unknown(profile, block, is_gap, is_unseen)
    return tuple(profiles), n_unknown


def compared(model: Encoding, profiles: tuple[Profile, ...], frame: Any) -> Comparison:
    """New rows beside the `profiles` of the fitted ones."""
    n_tests = sum(len(each.counts) + 1 for each in profiles)
    threshold, drift, n_unknown = np.log(2 * n_tests / _FALSE_ALARMS), {}, np.zeros(1)
    for (name, block, column), old in zip(blocks_and_columns(model, frame), profiles, strict=True):
        new, is_gap, is_unseen = _profile(block, column, old)
        n_unknown = n_unknown + _unknown(old, block, is_gap, is_unseen)
        if changes := list(_changes(old, new, block, column, is_unseen, threshold)):
            drift[name] = "; ".join(changes)
    return Comparison(drift, n_unknown)


def _profile(
    block: Numbers | Categories, column: Column, old: Profile | None
) -> tuple[Profile, np.ndarray, np.ndarray]:
    """With the cuts of an `old` one; and the rows that have a gap, and an unseen value."""
    is_gap, percentiles = column.is_gap, np.zeros(0)
    if isinstance(block, Numbers):
        values, is_unseen = np.sort(column.values[~np.isnan(column.values)]), np.zeros_like(is_gap)
        if n_values := len(values):
            percentiles = values[np.linspace(0, n_values - 1, 101).round().astype(int)]
        grid = percentiles if old is None else old.percentiles
        counts = np.append(
            np.searchsorted(values, grid[0]), np.searchsorted(values, grid[5::5], "right")
        )
    else:
        places = block.places_of(column)
        # A mark such as "n/a" takes the place of a gap.
        is_gap = is_gap | ((places[column.values] == places[-1]) & (places[-1] >= 0))
        places, n_values = places[column.values], (~is_gap).sum()
        is_unseen = (places < 0) & ~is_gap
        counts = np.bincount(
            places[~is_gap] % (len(block.texts) + 1), minlength=len(block.texts) + 1
        )
    gaps = np.array([is_gap.sum(), len(is_gap)])
    return Profile(gaps, counts, np.asarray(n_values), percentiles), is_gap, is_unseen


def _unknown(
    old: Profile, block: Numbers | Categories, is_gap: np.ndarray, is_unseen: np.ndarray
) -> np.ndarray:
    """Both count as the column's mean, unless a gap has a category of its own."""
    is_at_mean = isinstance(block, Numbers) or "" not in block.texts
    return is_unseen + is_gap * is_at_mean * (1 - old.gaps[0] / old.gaps[1]) ** 2


def _differ(
    old: np.ndarray, n_old: Any, new: np.ndarray, n_new: Any, threshold: float
) -> np.ndarray:
    """By the likelihood ratio, with Chernoff's bound; and by enough to matter."""

    def log_likelihood(count: np.ndarray, n: Any) -> Any:
        return sum(each * np.log(np.maximum(each, 1) / max(n, 1)) for each in (count, n - count))

    evidence = (
        log_likelihood(old, n_old)
        + log_likelihood(new, n_new)
        - log_likelihood(old + new, n_old + n_new)
    )
    before, now = old / max(n_old, 1), new / max(n_new, 1)
    rarer = np.minimum(np.minimum(before, now), 1 - np.maximum(before, now))
    return (evidence > threshold) & (np.abs(now - before) > np.clip(rarer, 0.005, 0.03))


def _changes(
    old: Profile,
    new: Profile,
    block: Numbers | Categories,
    column: Column,
    is_unseen: np.ndarray,
    threshold: float,
) -> Iterator[str]:
    if _differ(old.gaps[0], old.gaps[1], new.gaps[0], new.gaps[1], threshold):
        shares = (each.gaps[0] / each.gaps[1] for each in (new, old))
        yield f"missing in {contrast(next(shares), next(shares), 'gap')} before"
    has_changed = _differ(old.counts, old.n_values, new.counts, new.n_values, threshold)
    if not has_changed.any():
        return
    before, now = old.counts / old.n_values, new.counts / new.n_values
    if isinstance(block, Numbers):
        # Any percentile between the two shares has moved. The one nearest the median says most.
        lows, highs = np.sort([before[has_changed], now[has_changed]], axis=0) * 100
        levels = np.clip(50, (3 * lows + highs) / 4, (lows + 3 * highs) / 4).round().astype(int)
        level = int(levels[np.abs(levels - 50).argmin()])
        name = {0: "the lowest value", 50: "the median", 100: "the highest value"}.get(
            level, f"percentile {level}"
        )
        values = contrast(new.percentiles[level], old.percentiles[level], block.kind)
        yield f"{name} is {values} before"
        return
    if has_changed[-1]:
        counts = np.bincount(column.values[is_unseen])
        texts = [printable(column.texts[each]) for each in np.argsort(-counts)[:3] if counts[each]]
        yield f"{max(now[-1], 0.01):.0%} of its values are new, such as {listing(texts)}"
    moves = np.where(has_changed, np.abs(now - before), 0)[:-1]
    if moves.max() > now[-1]:
        place = moves.argmax()
        shares_text = contrast(now[place], before[place], "category")
        yield f"{printable(block.texts[place])!r} has a share of {shares_text} before"
