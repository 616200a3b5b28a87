"""A mixed table as one matrix, in which each original column has the same say in a distance.

Each column becomes a block of centred numbers whose variances add up to 1. A missing number and an
unknown category become 0, which is the mean. Frames live on the host, so this runs in NumPy.
"""

from collections.abc import Hashable
from typing import Any

import jax
import numpy as np

from jaxdr._core import Named, Status, checks, record, static
from jaxdr._core.checks.cells import decimal_marks, form_of
from jaxdr._core.checks.columns import Column, raw_columns, typed_columns, why_it_names_rows

__all__ = ["Encoding", "fit", "transform"]

_N_KNOTS = 512
_LEAST_KNOWN = 0.05
_LEAST_VARIANCE = 0.1
"""Of a category's block: without a floor, a flag that few rows have would make outliers of them."""


@record(saved_as="encode.Numbers")
class Numbers:
    """A piecewise linear map through the knots. By quantiles, it is level beyond them."""

    knots: np.ndarray
    scores: np.ndarray
    is_by_quantiles: bool = static()
    kind: str = static()
    form: str | None = static()
    tail: tuple[float, float] | None = static(default=None)


@record(saved_as="encode.Categories")
class Categories:
    """Row i of `scores` is for `texts[i]`, in which "" stands for a gap."""

    scores: np.ndarray
    texts: tuple[str, ...] = static()


@record(saved_as="encode.Encoding")
class Encoding(Named):
    """The result of `fit`.

    Attributes:
        data: (n, D) the encoded rows.
        output_names: The D columns' names, such as `"income"` and `"plan = basic"`.
        status: What went wrong, if anything.
        feature_names: The original columns that are used.
    """

    data: np.ndarray
    status: Status
    _blocks: tuple[Numbers | Categories, ...]
    output_names: tuple[str, ...] = static()
    _dropped: tuple[tuple[Hashable, str], ...] = static()

    @property
    def dropped(self) -> dict[Hashable, str]:
        """The columns that are left out, each with the reason."""
        return dict(self._dropped)


def fit(frame: Any, *, numbers: str = "auto") -> Encoding:
    """Encode numbers, dates, categories and booleans, with their gaps.

    Identifiers, free text, and constant or nearly empty columns are left out. Numbers and dates
    that arrived as text are read as what they are. Words that differ only in case, or in the
    spaces around them, are one category. Takes O(n log n) time for each column.

    Args:
        frame: A pandas or polars frame, or a list of records as dicts.
        numbers: `"auto"` tames long tails with asinh, and keeps the gaps between groups.
            `"quantile"` replaces each number by its rank. `"standard"` only centres and scales.
            `"centered"` only centres, for columns that share a unit, so each keeps its variance.

    Examples:
        >>> from jaxdr import encode
        >>> model = encode.fit({"age": [30, 50], "plan": ["a", "b"], "land": ["NZ", "NZ"]})
        >>> model.output_names, model.dropped
        (('age', 'plan = a', 'plan = b'), {'land': 'constant'})
    """
    numbers = checks.as_choice(numbers, "numbers", ("auto", "quantile", "standard", "centered"))
    columns = typed_columns(frame, "frame")
    dropped = {name: why for name, each in columns.items() if (why := _why_unused(each))}
    columns = {name: each for name, each in columns.items() if name not in dropped}
    if not columns:
        raise ValueError(f"frame has no column that can be used. Left out were {dropped}.")
    blocks = {
        name: _numbers(each, numbers) if each.is_numeric else _categories(each)
        for name, each in columns.items()
    }
    return Encoding(
        _encoded(blocks, columns),
        checks.all_clear(),
        tuple(blocks.values()),
        tuple(each for name, block in blocks.items() for each in _output_names(name, block)),
        tuple(dropped.items()),
        feature_names=tuple(columns),
    )


def transform(model: Encoding, frame: Any) -> np.ndarray:
    """Encode new rows: a frame, one record as a dict, or a list of those. Columns go by name."""
    if not isinstance(model, Encoding):
        raise TypeError(f"model must be the result of encode.fit, not {type(model).__name__}.")
    blocks = dict(zip(model.feature_names or (), model._blocks, strict=True))
    columns = raw_columns(frame, "frame", only=blocks)
    if absent := [name for name in blocks if name not in columns]:
        raise ValueError(f"frame lacks the columns {absent}. Add them, with None if unknown.")
    return _encoded(blocks, columns)


def _why_unused(column: Column) -> str | None:
    is_known = ~np.isnan(column.values) if column.is_numeric else column.values >= 0
    if not is_known.any() or is_known.mean() < _LEAST_KNOWN:
        return "nearly empty"
    # Beside gaps, a single word is a flag.
    values = column.values[is_known] if column.is_numeric else column.values
    return "constant" if values.min() == values.max() else why_it_names_rows(column)


def _numbers(column: Column, scaling: str) -> Numbers:
    is_by_quantiles = scaling == "quantile"
    known = np.sort(column.values[~np.isnan(column.values)])
    tail = None
    if scaling == "auto":
        gaps = np.abs(known - (median := np.median(known)))
        tail = float(median), float(3 * np.median(gaps[gaps > 0]))
        known = np.arcsinh((known - tail[0]) / tail[1])
    knots = known[[0, -1]]
    scores = np.array([0.0, 1.0])
    if is_by_quantiles:  # tied values share their mean rank
        knots = np.unique(known[np.linspace(0, len(known) - 1, _N_KNOTS).round().astype(int)])
        scores = (np.searchsorted(known, knots) + np.searchsorted(known, knots, "right")) / 2
    mapped = np.interp(known, knots, scores)
    deviation = 1 / (knots[1] - knots[0]) if scaling == "centered" else mapped.std()
    if is_by_quantiles:  # the same floor, for a number that is nearly always 0
        deviation = max(deviation, len(known) * (_LEAST_VARIANCE / 8) ** 0.5)
    if tail and np.isin(known, knots).all():  # and for a flag that is written as two numbers
        deviation = max(deviation, (_LEAST_VARIANCE / 2) ** 0.5)
    scores = (scores - mapped.mean()) / deviation
    return Numbers(knots, scores, is_by_quantiles, column.kind, column.form, tail)


def _categories(column: Column) -> Categories:
    kept = np.append(column.commonest(), np.array([-1] * bool((column.values < 0).any()), int))
    counts = np.bincount(column.values + 1)[kept + 1]
    shares = counts / counts.sum()
    variance = counts.sum() / len(column.values) * (shares @ (1 - shares))
    scores = (np.eye(len(kept)) - shares) / max(variance, _LEAST_VARIANCE) ** 0.5
    return Categories(scores, tuple((*column.texts, "")[each] for each in kept))


def _output_names(name: Hashable, block: Numbers | Categories) -> list[str]:
    if isinstance(block, Numbers):
        return [str(name)]
    return [f"{name} = {text}" if text else f"{name} is missing" for text in block.texts]


def _encoded(blocks: dict[Hashable, Any], columns: dict[Hashable, Column]) -> np.ndarray:
    dtype = jax.dtypes.canonicalize_dtype(float)
    parts = [
        _of_numbers(block, columns[name], name).astype(dtype)
        if isinstance(block, Numbers)
        else _of_categories(block, columns[name].as_text(), dtype)
        for name, block in blocks.items()
    ]
    return np.column_stack(parts)


def _of_numbers(block: Numbers, column: Column, name: Hashable) -> np.ndarray:
    if not column.is_numeric:
        usual = "." if block.kind == "number" else "iso"
        form = block.form or form_of(column.texts, decimal_marks(column.texts), name) or usual
        column = column.parsed(form, name)
    values, (knots, scores) = column.values, map(np.asarray, (block.knots, block.scores))
    if np.isinf(values).any() or (column.kind != block.kind and not np.isnan(values).all()):
        raise ValueError(f"The column {name!r} must hold finite {block.kind}s, as it did in fit.")
    if block.tail:
        values = np.arcsinh((values - block.tail[0]) / block.tail[1])
    if block.is_by_quantiles:
        return np.nan_to_num(np.interp(values, knots, scores))
    return np.nan_to_num(scores[0] + (values - knots[0]) * np.diff(scores) / np.diff(knots))


def _of_categories(block: Categories, column: Column, dtype: Any) -> np.ndarray:
    exact = {text: place for place, text in enumerate(block.texts)}
    folded = {text.casefold(): place for text, place in exact.items()}
    folded = folded if len(folded) == len(exact) else {}  # in fit, case carried meaning
    texts = *column.texts, ""
    places = np.array([exact.get(text, folded.get(text.casefold(), -1)) for text in texts])
    return np.pad(np.asarray(block.scores, dtype), ((0, 1), (0, 0)))[places[column.values]]
