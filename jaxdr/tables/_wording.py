"""Two means in a column's own units, with digits enough to tell them apart."""

import numpy as np

from jaxdr.tables._columns import as_microseconds

_DURATIONS = {"days": 1, "hours": 24, "minutes": 1440, "seconds": 86_400}
_DIRECTIONS = {"date": ("early", "late"), "time": ("early", "late"), "duration": ("short", "long")}


def direction(kind: str, *, is_high: bool) -> str:
    return _DIRECTIONS.get(kind, ("low", "high"))[is_high]


def contrast(own: float, rest: float, kind: str) -> str:
    """Such as "40.71 against 40.74"."""
    means = np.array([own, rest])
    if kind in ("date", "time"):
        return _of_moments(means, kind)
    if kind in ("category", "gap"):
        return " against ".join(map(as_percentage, means))
    if kind == "duration":
        units = (unit for unit, per_day in _DURATIONS.items() if abs(means).max() * per_day >= 1)
        unit = next(units, "seconds")
        return f"{contrast(own * _DURATIONS[unit], rest * _DURATIONS[unit], 'number')} {unit}"
    # The last digit is worth at most half of the difference.
    step = abs(own - rest) / 2
    return " against ".join(as_number(mean, step) for mean in means)


def as_number(mean: float, step: float) -> str:
    digits = 3
    if mean and step > 1e-13 * abs(mean):
        digits = max(3, int(np.floor(np.log10(abs(mean))) - np.floor(np.log10(step))) + 1)
    if 999.5 <= abs(mean) < 1e15:
        return f"{mean:,.{max(digits - len(str(round(abs(mean)))), 0)}f}"
    return f"{mean:.{digits}g}"


def as_percentage(share: float) -> str:
    """0% and 100% are kept for none and all."""
    if 0 < share <= 0.005 or 0.995 <= share < 1:
        return "under 1%" if share < 0.5 else "over 99%"
    return f"{share:.0%}"


def _of_moments(days: np.ndarray, kind: str) -> str:
    seconds = abs(days[0] - days[1]) * 86_400
    length = 10 if seconds >= 86_400 else 16 if seconds >= 60 else 19 if seconds >= 1 else 26
    texts = np.datetime_as_string(as_microseconds(days, "M"))
    return " against ".join(
        text[11 * (kind == "time") : length].replace("T", " ") for text in texts
    )
