"""What a public call keeps for as long as it runs."""

import contextvars
import dataclasses
from typing import Any

import numpy as np


@dataclasses.dataclass
class PublicCall:
    is_double: bool = False
    """Whether all input is worked in float64."""
    narrowed: list[Any] = dataclasses.field(default_factory=list)
    """The user's own matrices, of those that were converted to float32."""
    has_warned: bool = False
    rooms: list[tuple[Any, np.ndarray]] = dataclasses.field(default_factory=list)
    """Each private copy of rows, and the longer array that starts with it."""


current_call: contextvars.ContextVar[PublicCall | None] = contextvars.ContextVar(
    "public_call", default=None
)
