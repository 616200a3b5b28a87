"""Sparse rows, and the arithmetic that methods need of them."""

from jaxdr._core.sparse._arithmetic import (
    column_squares,
    column_sums,
    dense_rows,
    row_sizes,
    row_squares,
    row_sums,
    scale_columns,
    scale_rows,
    sums_by_label,
    transpose,
    with_n_rows,
    with_values,
    without_zeros,
)
from jaxdr._core.sparse._rows import SparseRows, add_at, entries, sum_chunks, weighted_rows

__all__ = [
    "SparseRows",
    "entries",
    "add_at",
    "sum_chunks",
    "weighted_rows",
    "with_values",
    "with_n_rows",
    "scale_rows",
    "scale_columns",
    "dense_rows",
    "row_sums",
    "row_squares",
    "row_sizes",
    "column_sums",
    "column_squares",
    "sums_by_label",
    "transpose",
    "without_zeros",
]
