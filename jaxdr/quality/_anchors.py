"""The rows whose scores are averaged."""

import numpy as np

from jaxdr._core.arguments.settings import as_count
from jaxdr._core.values.numerics import spread_rows


def anchor_rows(n: int, max_rows: int | None) -> np.ndarray:
    """All rows, or `max_rows` spread over them."""
    return spread_rows(n, n if max_rows is None else min(as_count(max_rows, "max_rows"), n))
