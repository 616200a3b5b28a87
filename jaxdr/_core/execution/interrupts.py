"""Ctrl-C while a program compiles or runs. XLA cannot stop one, so it is left behind."""

import atexit
import contextlib
import gc
import io
import signal
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import jax

T = TypeVar("T")

_LEFT_RUNNING: list[Any] = []
"""The results that were last waited for; None for a program that had not yet started."""


def awaited(program: Callable[..., T], *args: object) -> T:
    """A program's result, or the compiler's. Ctrl-C ends this wait, but not that for an array."""
    result = None
    try:
        return jax.block_until_ready(result := program(*args))
    except KeyboardInterrupt:
        _LEFT_RUNNING[:] = jax.tree.leaves(result) or [None]
        raise


@atexit.register
def _before_exit() -> None:
    """Python would free the memory that a program left running still reads, and so crash."""
    if all(each is not None and each.is_ready() for each in _LEFT_RUNNING):
        return
    if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        jax.block_until_ready(_LEFT_RUNNING)  # the script went on, and keeps its own exit status
        return
    for each in gc.get_objects():
        if issubclass(type(each), io.IOBase):
            with contextlib.suppress(OSError, ValueError):
                each.flush()
    # As Python itself ends after an uncaught Ctrl-C.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.raise_signal(signal.SIGINT)
