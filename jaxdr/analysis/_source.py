"""Sorting what the user passed into the features, the documents and the outcome."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxdr._core import checks, is_sparse
from jaxdr._core.checks.inputs import is_missing_value
from jaxdr._core.values.status import listing


class Source(NamedTuple):
    features: Any
    """A frame, a dict of columns or a sparse matrix; None if the documents are clustered."""
    texts: list[str] | None
    outcome: Any
    outcome_name: str
    text_column: Hashable | None
    n_rows: int
    n_unnamed: int | None
    """The columns of a matrix, which go by position."""


def source_of(table: Any, outcome: Any = None, text: Any = None, drop: Any = ()) -> Source:
    """`outcome` and `text` each name a column, or hold a value for each row."""
    shape: Any = () if checks.is_frame(table) else np.shape(table)
    n_unnamed = shape[1] if len(shape) == 2 else None
    table = table if is_sparse_matrix(table) else _with_columns(table)
    names = list(table) if isinstance(table, Mapping) else list(checks.names_of(table) or ())
    if isinstance(table, Mapping):
        n_rows = len(next(iter(table.values()), ()))
    else:
        names, n_rows = names or list(getattr(table, "columns", ())), table.shape[0]
    dropped = list(drop) if isinstance(drop, Iterable) and not isinstance(drop, str) else [drop]
    unused = dropped + [each for each in (outcome, text) if _is_name(each)]
    if absent := [name for name in unused if name not in names]:
        raise ValueError(f"The table has no column {absent[0]!r}. It has {listing(names)}.")

    def values_of(given: Any, role: str) -> Any:
        if given is None or _is_name(given):
            return None if given is None else table[given]
        if len(given) != n_rows:
            raise ValueError(f"{role} has {len(given)} values, but the table has {n_rows} rows.")
        checks.check_row_order(table, given, "table", role)
        return given

    kept = [name for name in names if name not in unused]
    features = selected(table, kept) if unused else table
    documents = values_of(text, "text")
    texts = (
        None
        if documents is None
        else ["" if is_missing_value(each) else str(each) for each in documents]
    )
    name = outcome if _is_name(outcome) else getattr(outcome, "name", None) or "outcome"
    column = text if _is_name(text) else None
    return Source(
        features if column is None else None,
        texts,
        values_of(outcome, "outcome"),
        str(name),
        column,
        n_rows,
        n_unnamed,
    )


def selected(table: Any, names: list[Hashable]) -> Any:
    """These columns of a frame or of a dict."""
    return {name: table[name] for name in names} if isinstance(table, Mapping) else table[names]


def is_sparse_matrix(table: Any) -> bool:
    return is_sparse(table) and not checks.is_frame(table)


def _is_name(given: Any) -> bool:
    return isinstance(given, str | int | np.integer)


def _with_columns(table: Any) -> Any:
    """A frame as it is, and records or a matrix as a dict of columns."""
    if checks.is_frame(table):
        return table
    if isinstance(table, Mapping):
        if any(map(np.ndim, table.values())):
            return table
        table = [table]
    if isinstance(table, list) and table and all(isinstance(row, Mapping) for row in table):
        names = dict.fromkeys(name for row in table for name in row)
        return {name: [row.get(name) for row in table] for name in names}
    if not checks.is_concrete(table):
        raise TypeError("analysis returns names, which cannot be traced. Call it outside jit.")
    checks.refuse_container(table, "table")
    matrix = np.asarray(table)
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2 or np.ma.isMaskedArray(table):
        matrix = checks.as_host_matrix(table, "table", allow_missing=True)
    return {f"column {place}": column for place, column in enumerate(matrix.T)}
