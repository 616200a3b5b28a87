"""The rows whose scores are averaged."""

import numpy as np

from jaxdr._core.settings import as_count


def anchor_rows(n: int, max_rows: int | None) -> np.ndarray:
    """All rows, or `max_rows` spread over them without a period that sorted data could match."""
    if max_rows is None or as_count(max_rows, "max_rows") >= n:
        return np.arange(n, dtype=np.int32)
    edges = np.arange(max_rows + 1) * n // max_rows
    golden_offsets = np.arange(max_rows) * (5**0.5 - 1) / 2 % 1
    return (edges[:-1] + golden_offsets * np.diff(edges)).astype(np.int32)
