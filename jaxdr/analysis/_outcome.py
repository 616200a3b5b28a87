"""An outcome in a group of rows, as a rate or a mean with its 95% interval."""

from typing import Any, NamedTuple

import numpy as np

from jaxdr._core import record, static
from jaxdr._core.values.printing import printable
from jaxdr.tables._columns import Column
from jaxdr.tables._roles import typed_columns
from jaxdr.tables._wording import as_number, as_percentage

_Z = 1.959964
_T_OF_FEW = {1: 12.706, 2: 4.303}
_NEGATIVE = {"0", "false", "no", "n", "f"}


@record(saved_as="analysis.Estimate")
class Estimate:
    """The outcome among the rows of a cluster that have one.

    Attributes:
        name: Such as "price", or "churned = yes" for the rate of that value.
        value: The mean or the rate. Of over two categories, the cluster's commonest is given.
        low, high: Its 95% interval, Student's for a mean and Wilson's for a rate; NaN if unknown.
        overall: The same value among all rows.
        is_rate: Whether it is a rate.
    """

    name: str = static()
    value: float = static()
    low: float = static()
    high: float = static()
    overall: float = static()
    is_rate: bool = static()

    def __str__(self) -> str:
        if np.isnan(self.value):
            return f"{self.name}: unknown"
        numbers = self.value, self.low, self.high, self.overall
        value, low, high, overall = (
            as_percentage(each) if self.is_rate else as_number(each, self.high - self.value)
            for each in numbers
        )
        interval = "" if np.isnan(self.low) else f" (95% interval {low} to {high})"
        kind = "" if self.is_rate else "mean "
        return f"{self.name}: {kind}{value}{interval}, against {overall} overall"


class Outcome(NamedTuple):
    name: str
    column: Column

    def estimates(self, labels: np.ndarray) -> list[Estimate]:
        """For each number up to the largest label."""
        values, size = self.column.values, labels.max() + 1
        is_known = ~np.isnan(values) if self.column.is_numeric else values >= 0
        values, labels = values[is_known], labels[is_known]
        counts = np.bincount(labels, minlength=size)
        with np.errstate(invalid="ignore", divide="ignore"):
            if self.column.is_numeric:
                means = np.bincount(labels, values, size) / counts
                variances = np.bincount(labels, (values - means[labels]) ** 2, size) / (counts - 1)
                margins = np.array([_student(n - 1) for n in counts]) * np.sqrt(variances / counts)
                rows = np.c_[means, means - margins, means + margins].tolist()
                return [
                    Estimate(self.name, a, b, c, float(values.mean()), False) for a, b, c in rows
                ]
            texts = self.column.texts
            table = np.bincount(labels * len(texts) + values, minlength=size * len(texts)).reshape(
                size, -1
            )
            shares = table.sum(axis=0) / len(values)
            chosen = (
                table.argmax(axis=1) if len(texts) > 2 else np.full(size, _positive(texts, shares))
            )
            rates, spread = table[np.arange(size), chosen] / counts, _Z**2 / counts
            centers = (rates + spread / 2) / (1 + spread)
            margins = np.sqrt(spread * rates * (1 - rates) + spread**2 / 4) / (1 + spread)
        rows = np.c_[rates, centers - margins, centers + margins, shares[chosen]].round(12).tolist()
        names = [f"{self.name} = {printable(texts[each])}" for each in chosen]
        return [
            Estimate(name, a, b, c, d, True) for name, (a, b, c, d) in zip(names, rows, strict=True)
        ]


def outcome_of(name: str, values: Any) -> Outcome:
    """Numbers of two values, such as 0 and 1, count as categories."""
    columns, reasons = typed_columns(
        {name: np.asarray(values) if hasattr(values, "device") else values}, "outcome"
    )
    column = columns[name]
    if column.is_gap.all():
        raise ValueError(f"The outcome {name!r} is empty. Pass outcome= another column.")
    if column.kind != "number" and (column.is_numeric or reasons):
        what = reasons.get(name, f"of the kind {column.kind}")
        raise ValueError(
            f"The outcome {name!r} is {what}. Pass outcome= a column of numbers or of categories."
        )
    if column.is_numeric and len(np.unique(column.values[~np.isnan(column.values)])) == 2:
        column = column.as_text()
    return Outcome(printable(name), column)


def _positive(texts: tuple[str, ...], shares: np.ndarray) -> int:
    """Of two values, the one that is not a "no", or else the rarer."""
    is_negative = [text.lower() in _NEGATIVE for text in texts]
    return int(np.argmin(is_negative if any(is_negative) else shares))


def _student(dof: int) -> float:
    """The 97.5th percentile of Student's t, by its series (Abramowitz and Stegun 26.7.5)."""
    if dof < 3:
        return _T_OF_FEW.get(dof, np.nan)
    return float(np.polyval([1.5896, 2.5558, 2.8225, 2.3723, _Z], 1 / dof))
