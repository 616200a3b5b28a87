"""The rows whose scores are averaged."""

from typing import Any

from jaxdr._core.values.numerics import spread_rows


def anchor_rows(n: int, max_rows: int | None) -> Any:
    """All rows, or `max_rows` spread over them."""
    return spread_rows(n, min(max_rows or n, n))
