"""Tables with named columns, and the containers that only hold a table."""

import numbers
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from jaxdr._core.values.records import is_record
from jaxdr._core.values.status import listing

Names = tuple[Hashable, ...]

_REMEDIES = {
    "obsm": 'Pass one of its matrices, such as {}.X or {}.obsm["X_pca"]',
    "collect": "Pass {}.collect()",
    "column_names": "Pass {}.to_pandas()",
}
"""By the attribute that gives a container away."""
_FIELDS_OF_ROWS = "embedding", "data", "counts", "labels", "weights", "document_topics", "x"


def refuse_container(x: object, name: str) -> None:
    """At once: NumPy would walk an AnnData for minutes, and a LazyFrame would run its query."""
    if hasattr(x, "dtype"):
        return
    remedy = next((text for mark, text in _REMEDIES.items() if hasattr(type(x), mark)), None)
    if is_record(x):
        field = next((each for each in _FIELDS_OF_ROWS if hasattr(x, each)), None)
        remedy = f"Pass .{field}" if field else "Pass the rows themselves"
    elif isinstance(x, Mapping):
        remedy = remedy or "Pass pandas.DataFrame({}), or one of its values"
    if remedy:
        kind = type(x).__name__
        raise TypeError(f"{name} must be an array, but is {kind}. {remedy.format(name, name)}.")


def is_frame(x: object) -> bool:
    """Whether `x` is a pandas or polars frame, once other containers have been refused."""
    return hasattr(x, "columns")


def columns_of(frame: Any) -> list[Any]:
    """Each column alone, since a frame's own conversion can turn dates into numbers."""
    if hasattr(frame, "iter_columns"):
        return list(frame.iter_columns())
    return [column for _, column in frame.items()]


def names_of(x: Any) -> Names | None:
    """A frame's column names, as plain values that can be saved."""
    return tuple(map(as_plain, x.columns)) if is_frame(x) else None


def as_plain(name: object) -> Any:
    """A name or a label as a value that can be saved."""
    if isinstance(name, tuple):
        return tuple(map(as_plain, name))
    if isinstance(name, numbers.Real) and name == name:
        return np.asarray(name).item()
    return str(name)


def matched(x: object, names: Names | None, name: str) -> Any:
    """The columns of a frame that have these names, in this order. An array stays as it is."""
    positions = column_positions(names_of(x), names, name)
    return x if positions is None else at_positions(x, positions)


def column_positions(own: Names | None, names: Names | None, name: str) -> list[int] | None:
    """Where a frame's `own` columns have these names; None if they go by position."""
    if own is None or names is None or own == names:
        return None
    place_of = {each: place for place, each in enumerate(own)}
    if missing := [each for each in names if each not in place_of]:
        if tuple(range(len(names))) in (own, names):  # pandas' numbering names nothing
            return None
        others = place_of.keys() - set(names)
        instead = f" It has {listing(sorted(others, key=place_of.__getitem__))}." * bool(others)
        raise ValueError(
            f"{name} lacks the columns {listing(missing, most=50)}.{instead} Rename or add them, "
            "or pass an array to match the columns by position."
        )
    wanted = set(names)
    for side in (names, [each for each in own if each in wanted]):
        if len(side) > len(wanted):
            twice = next(each for each in side if side.count(each) > 1)
            raise ValueError(
                f"Several columns are named {twice!r}, so those of {name} cannot be matched by "
                "name. Give each its own name, or keep their order."
            )
    return [place_of[each] for each in names]


def at_positions(frame: Any, positions: list[int]) -> Any:
    """The frame of the columns at these positions."""
    return getattr(frame, "iloc", frame)[:, positions]
