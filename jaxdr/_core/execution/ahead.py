"""Compiling a fit's programs side by side.

Once the first is traced, the shapes of its result are known, and so are the calls that take it.
XLA compiles without Python's lock, so each program compiles while the next is traced.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from jaxdr._core.execution.machine import n_threads
from jaxdr._core.values.tracing import PyTree

T = TypeVar("T")
Sequel = Callable[[PyTree], object]

_SEQUEL: contextvars.ContextVar[Sequel | None] = contextvars.ContextVar("sequel", default=None)
noted_calls: contextvars.ContextVar[list[Any] | None] = contextvars.ContextVar(
    "noted", default=None
)
"""While this is a list, a compiled function only adds its call to it, and returns None."""


@contextlib.contextmanager
def followed_by(sequel: Sequel) -> Iterator[None]:
    """If the next program has to compile, so do those that `sequel` calls with its result."""
    token = _SEQUEL.set(sequel if n_threads() > 1 else None)
    try:
        yield
    finally:
        _SEQUEL.reset(token)


def taken_sequel() -> Sequel | None:
    """It belongs to the program that takes it, and not to any that runs while that is traced."""
    sequel = _SEQUEL.get()
    _SEQUEL.set(None)
    return sequel


def calls_of(sequel: Sequel, shapes: PyTree) -> list[Any]:
    calls: list[Any] = []
    token = noted_calls.set(calls)
    try:
        with contextlib.suppress(Exception):  # the real call raises it again
            sequel(shapes)
    finally:
        noted_calls.reset(token)
    return calls
