"""The one progress bar of a public call, which goes through the call's stages."""

import contextlib
import contextvars
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from jaxdr._core.runtime.process import has_started
from jaxdr._core.values.tracing import is_traced

_DELAY, _TICK = 2.0, 0.5


class _Bar:
    def __init__(self) -> None:
        self.is_wanted: bool | None = None
        self.name, self.total, self.done = "", 1, 0
        self._shown: Any = None
        self._lock, self._is_over = threading.Lock(), threading.Event()
        self._has_clock = False

    def begin(self, name: str, total: int, done: int) -> None:
        with self._lock:
            self.name, self.total, self.done = name, total, done
            if self._shown is not None:
                self._shown.set_description(name, refresh=False)
                self._shown.reset(total)
        if self.is_wanted:
            self._draw()
        self._has_clock = self._has_clock or has_started(self._tick)

    def advance(self, steps: int) -> None:
        with self._lock:
            self.done += steps

    def close(self, has_finished: bool) -> None:
        with self._lock:
            self._is_over.set()
        if self._shown is not None:
            self._shown.n = self.total if has_finished and self.total == 1 else self.done
            self._shown.close()

    def _tick(self) -> None:
        """A stage that is one long program has no steps at which to draw."""
        wait = _TICK if self.is_wanted else _DELAY
        while not self._is_over.wait(wait):
            self._draw()
            wait = _TICK

    def _draw(self) -> None:
        from tqdm import tqdm  # here, to keep `import jaxdr` quick

        with self._lock:
            if self._is_over.is_set():
                return
            if self._shown is None:
                self._shown = tqdm(desc=self.name, total=self.total, unit="step")
            self._shown.n = self.done
            self._shown.refresh()


_BAR: contextvars.ContextVar[_Bar | None] = contextvars.ContextVar("progress", default=None)


@contextlib.contextmanager
def showing(progress: bool | None = None) -> Iterator[None]:
    """The stages inside share one bar. A `progress` of None leaves the choice as it was."""
    outer = _BAR.get()
    bar, has_finished = outer or _Bar(), False
    token, was_wanted = _BAR.set(bar), bar.is_wanted
    show_progress(progress)
    try:
        yield
        has_finished = True
    finally:
        bar.is_wanted = was_wanted
        _BAR.reset(token)
        if outer is None:
            bar.close(has_finished)


def show_progress(progress: bool | None) -> None:
    """Apply a public call's `progress` to the rest of that call."""
    if progress is not None and (bar := _BAR.get()):
        bar.is_wanted = bool(progress)


def stage(name: str, total: int = 1, done: int = 0) -> Callable[[int], None]:
    """Start a stage, and give the function that counts its steps.

    Unasked, the bar shows to someone watching, after two seconds.
    """
    bar = _BAR.get()
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if bar is None or is_traced() or not (is_watched if bar.is_wanted is None else bar.is_wanted):
        return lambda _: None  # even a hidden tqdm takes a lock that fixes how processes start
    bar.begin(name, total, done)
    return bar.advance
