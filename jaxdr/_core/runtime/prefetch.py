"""Loading the next programs on a spare core, in the order in which an earlier run asked for them.

Loading is a sixth of a short script's time. A wrong guess is only dropped.
"""

import contextlib
import hashlib
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from jaxdr._core.runtime.disk import read_entry, write_entry
from jaxdr._core.runtime.machine import n_threads

T = TypeVar("T")

_N_AHEAD = 12

_LOCK, _WORKER = threading.Lock(), ThreadPoolExecutor(1)
_ASKED: list[str] = ["", ""]
"""The last two keys. One alone would not tell a script's tables apart, since some serve all."""
_LOADING: dict[str, Future[Any]] = {}


def prefetched(folder: Path, key: str, load: Callable[[str], T]) -> T:
    """`load(key)`, which may have been started already. This starts on the keys that follow it."""
    if n_threads() == 1:
        return load(key)
    with _LOCK:
        if _ASKED[1] and _following(folder, *_ASKED) != key:
            write_entry(folder, _name_after(*_ASKED), key.encode())
        _ASKED[:] = _ASKED[1], key
        earlier, chain = dict(_LOADING), list(_ASKED)
        while len(chain) < 2 + _N_AHEAD and (later := _following(folder, *chain[-2:])):
            chain.append(later)
        own = earlier.pop(key, None)
        _LOADING.clear()
        for later in dict.fromkeys(chain[2:]):
            with contextlib.suppress(RuntimeError):  # the main script has ended
                _LOADING[later] = (
                    earlier.pop(later) if later in earlier else _WORKER.submit(load, later)
                )
        for unwanted in earlier.values():
            unwanted.cancel()
    # What was loaded for another device, or before the entry was written, is of no use.
    if own is None or own.cancel() or own.exception():
        return load(key)
    return own.result() or load(key)


def _name_after(before: str, last: str) -> str:
    return "after-" + hashlib.sha256((before + last).encode()).hexdigest()


def _following(folder: Path, before: str, last: str) -> str:
    return (read_entry(folder, _name_after(before, last)) or b"").decode()
