"""Progress bars, and whether the call in hand wants them."""

import contextlib
import contextvars
import sys
from collections.abc import Callable, Iterator

_IS_WANTED: contextvars.ContextVar[bool | None] = contextvars.ContextVar("progress", default=None)


@contextlib.contextmanager
def showing(progress: bool | None) -> Iterator[None]:
    """Apply a call's `progress` to all of its stages. None leaves the choice as it was."""
    token = _IS_WANTED.set(_IS_WANTED.get() if progress is None else progress)
    try:
        yield
    finally:
        _IS_WANTED.reset(token)


@contextlib.contextmanager
def progress_bar(name: str, total: int, done: int = 0) -> Iterator[Callable[[int], object]]:
    """A function that advances a bar. Unasked, it shows to someone watching, after two seconds."""
    is_wanted = _IS_WANTED.get()
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (is_watched if is_wanted is None else is_wanted):
        yield lambda _: None  # even a hidden tqdm takes a lock that fixes how processes start
        return
    from tqdm import tqdm  # here, to keep `import jaxdr` quick

    with tqdm(desc=name, total=total, initial=done, delay=2 * (not is_wanted), unit="step") as bar:
        yield bar.update
