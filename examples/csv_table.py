"""Reading a table for the examples, and refusing the layouts that would be misread."""

import numpy as np
import pandas as pd


def read_table(file, **options):
    """`pandas.read_csv(file, **options)`, without blank rows or spaces around the names."""
    table = pd.read_csv(file, skipinitialspace=True, **options)
    if not isinstance(table.index, pd.RangeIndex):
        raise ValueError(
            "Rows have more fields than the first line has names. Name every column, delete any "
            "title above the names, and check the separator and the decimal mark: commas between "
            "fields, and points in numbers."
        )
    table = table.dropna(how="all").infer_objects().rename(columns=lambda name: str(name).strip())
    for name, column in table.select_dtypes(exclude="number").items():
        cells = column.dropna().astype(str).str.strip()
        if cells.str.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?").all() and cells.str.contains(",").any():
            raise ValueError(
                f"Column {name!r} has numbers with a comma, such as "
                f"{cells[cells.str.contains(',')].iloc[0]!r}. Write decimals with a point, and no "
                "separator of thousands."
            )
    if (row := totals_row(table)) is not None:
        raise ValueError(f"Row {row + 1} of the data looks like a row of totals. Delete it.")
    return table


def totals_row(table):
    """A row that is labelled as a summary, or in which most numbers are the sums of the others."""
    words = r"(?i)\s*((grand |sub)?totals?|sum|average|mean)\W*"
    for _, column in table.select_dtypes(exclude="number").items():
        is_labelled = column.astype(str).str.fullmatch(words, na=False)
        if is_labelled.sum() == 1 and is_labelled.iloc[[0, -1]].any():
            return is_labelled.idxmax()
    numbers = table.select_dtypes("number")
    is_sum = np.isclose(2 * numbers, numbers.sum(), rtol=1e-3, atol=0) & (numbers != 0)
    is_sum &= numbers.astype(bool).sum() > 3  # among fewer, one is often half of the sum
    are_totals = 2 * is_sum.sum(axis=1) > numbers.count(axis=1)
    return are_totals.idxmax() if are_totals.any() else None
