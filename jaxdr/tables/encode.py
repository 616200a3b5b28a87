"""Fitting a block to each useful column of a table, and applying the blocks to rows."""

from collections.abc import Hashable
from typing import Any

import jax
import numpy as np

from jaxdr._core import Named, Status, TableLike, checks, record, static
from jaxdr._core.values.status import listing, warn
from jaxdr.tables._blocks import Categories, Numbers, as_digit, categories_block, numbers_block
from jaxdr.tables._columns import Column, of_texts, raw_columns
from jaxdr.tables._parsing import WORD_GAPS, parsed_as
from jaxdr.tables._repeats import repeated_columns
from jaxdr.tables._roles import typed_columns
from jaxdr.tables._text import Convention

__all__ = ["Encoding", "fit", "transform"]

_LEAST_KNOWN = 0.05
_LEAST_ROWS_TO_WARN = 5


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
    _gap_shares: tuple[float, ...] | None = static()

    @property
    def dropped(self) -> dict[Hashable, str]:
        """The columns that are left out, each with the reason."""
        return dict(self._dropped)

    @property
    def output_sources(self) -> tuple[Hashable, ...]:
        """For each of the D columns, the original column that it comes from."""
        blocks = zip(self.feature_names or (), self._blocks, strict=True)
        return tuple(name for name, block in blocks for _ in block.names(name))


def fit(frame: TableLike, *, numbers: str = "auto") -> Encoding:
    """Encode numbers, dates, categories and booleans, with their gaps.

    Identifiers, free text, constant or nearly empty columns, and columns that repeat another are
    left out. Numbers and dates that arrived as text are read as what they are. Words that differ
    only in case, or in the spaces around them, are one category. Takes at most O(n log n) time for
    each column.

    Args:
        frame: A pandas or polars frame, or a list of records as dicts.
        numbers: `"auto"` tames long tails and keeps the gaps between groups: it standardises
            asinh((v - median) / 3s), where s is the median of the nonzero deviations.
            `"quantile"` replaces each number by its rank. `"standard"` only centres and scales.
            `"centered"` only centres, for columns that share a unit, so each keeps its variance.

    Examples:
        >>> from jaxdr import encode
        >>> model = encode.fit({"age": [30, 50], "plan": ["a", "b"], "land": ["NZ", "NZ"]})
        >>> model.output_names, model.dropped
        (('age', 'plan = a', 'plan = b'), {'land': 'constant'})
    """
    numbers = checks.as_choice(numbers, "numbers", ("auto", "quantile", "standard", "centered"))
    table, reasons = typed_columns(frame, "frame")
    reasons |= {name: why for name, each in table.items() if (why := _why_unused(each))}
    columns = {name: each for name, each in table.items() if name not in reasons}
    if not columns:
        raise ValueError(
            f"frame has no column that can be used. Left out were {reasons}. Add one that varies."
        )
    blocks: dict[Hashable, Numbers | Categories] = {
        name: numbers_block(each, numbers) if each.is_numeric else categories_block(each)
        for name, each in columns.items()
    }
    if numbers != "centered":  # which is to keep the distances between rows as they are
        for name, other in repeated_columns(columns, blocks).items():
            reasons[name] = f"repeats {other!r}"
            del blocks[name]
    return Encoding(
        _encoded(blocks, columns)[0],
        checks.all_clear(),
        tuple(blocks.values()),
        tuple(each for name, block in blocks.items() for each in block.names(name)),
        tuple((name, reasons[name]) for name in table if name in reasons),
        tuple(float(columns[name].is_gap.mean()) for name in blocks),
        feature_names=tuple(blocks),
    )


def transform(model: Encoding, frame: TableLike) -> np.ndarray:
    """Encode new rows: a frame, one record as a dict, or a list of those. Columns go by name.

    It gives a `FitWarning` if most of a column's values are unseen, or are newly missing.
    """
    if not isinstance(model, Encoding):
        raise TypeError(f"model must be the result of encode.fit, not {type(model).__name__}.")
    parts = blocks_and_columns(model, frame)
    blocks = {name: block for name, block, _ in parts}
    columns = {name: column for name, _, column in parts}
    data, unseen = _encoded(blocks, columns)
    gap_shares = model._gap_shares or [1.0] * len(blocks)  # which older files do not hold
    for (name, column), share in zip(columns.items(), gap_shares, strict=True):
        _warn_of_change(name, column, unseen.get(name), share)
    return data


def blocks_and_columns(
    model: Encoding, frame: Any
) -> list[tuple[Hashable, Numbers | Categories, Column]]:
    """Each block's name, the block, and the frame's column, read as it was in the fit."""
    blocks = dict(zip(model.feature_names or (), model._blocks, strict=True))
    raw = raw_columns(frame, "frame", only=blocks)
    if absent := [name for name in blocks if name not in raw]:
        raise ValueError(f"frame lacks the columns {absent}. Add them, with None if unknown.")
    return [(name, block, _as_in_fit(block, raw[name], name)) for name, block in blocks.items()]


def _why_unused(column: Column) -> str | None:
    is_known = ~column.is_gap
    if not is_known.any() or is_known.mean() < _LEAST_KNOWN:
        return "nearly empty"
    # Beside gaps, a single word is a flag.
    return "constant" if np.nanmin(column.values) == np.nanmax(column.values) else None


def _as_in_fit(block: Numbers | Categories, column: Column, name: Hashable) -> Column:
    if isinstance(block, Categories):
        return column.as_text()
    if not column.is_numeric:
        column = of_texts(map(as_digit, column.texts), column.values, "text")
        known = block.convention
        convention = Convention(known.decimal, known.unit or "", known.order, known.last_year)
        column = parsed_as(
            block.kind, column, name, convention, block.words.texts if block.words else ()
        )
    if column.words is not None and block.words is None:
        raise ValueError(
            f"The column {name!r} has {column.words.texts[0]!r}, which is no {block.kind} of the "
            "form that the model was fitted on. Correct it, or leave it empty."
        )
    is_other_kind = (column.kind == "date") != (block.kind == "date")
    if np.isinf(column.values).any() or (is_other_kind and not column.is_gap.all()):
        raise ValueError(f"The column {name!r} must hold finite {block.kind}s, as it did in fit.")
    return column


def _encoded(
    blocks: dict[Hashable, Numbers | Categories], columns: dict[Hashable, Column]
) -> tuple[np.ndarray, dict[Hashable, Column]]:
    """The matrix, and each column of words with only the values that its block does not know."""
    dtype = jax.dtypes.canonicalize_dtype(float)
    n_rows, unseen = len(next(iter(columns.values())).values), {}
    width = sum(len(block.names(name)) for name, block in blocks.items())
    data, start = np.empty((n_rows, width), dtype), 0
    for name, block in blocks.items():
        column = columns[name]
        if isinstance(block, Numbers):
            data[:, start], start = block.at(column.values), start + 1
            if block.words is None:
                continue
            block, column = block.words, column.words or Column("category", np.full(n_rows, -1))
        places = block.places_of(column)
        unseen[name] = column.keeping(places[:-1] < 0).without(WORD_GAPS)
        stop = start + block.scores.shape[1]
        data[:, start:stop], start = block.at(places, dtype).take(column.values, axis=0), stop
    return data, unseen


def _warn_of_change(
    name: Hashable, column: Column, unseen: Column | None, gap_share: float
) -> None:
    n_rows, n_gaps = len(column.values), column.is_gap.sum()
    n_unseen = 0 if unseen is None else unseen.counts().sum()
    if unseen and n_unseen >= _LEAST_ROWS_TO_WARN and 2 * n_unseen > n_rows - n_gaps:
        warn(
            f"In the column {name!r}, {n_unseen:,} of {n_rows:,} rows have values that fit did not "
            f"see, such as {listing(unseen.texts[:3])}. They count as the column's mean. Spell "
            "them as they were, or fit again."
        )
    # The second bound is Hoeffding's, for a chance of 1 in 1,000.
    margin = max((1 - gap_share) * n_rows / 2, (3.5 * n_rows) ** 0.5)
    if n_gaps >= _LEAST_ROWS_TO_WARN and n_gaps - gap_share * n_rows > margin:
        warn(
            f"The column {name!r} is missing in {n_gaps:,} of {n_rows:,} rows, against "
            f"{gap_share:.0%} in fit. Check the source of these rows, or fit again."
        )
