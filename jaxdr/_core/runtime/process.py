"""Threads, Ctrl-C, forks and the end of the process.

XLA can stop neither a compilation nor a program. Ctrl-C therefore only ends the wait for one, and
Python must not free what it still uses.
"""

import atexit
import concurrent.futures
import contextlib
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

import jax
from jax._src.xla_bridge import backends_are_initialized
from jax.tree_util import tree_leaves

from jaxdr._core.runtime.contexts import with_these_contexts
from jaxdr._core.runtime.machine import n_threads

T = TypeVar("T")

_IN_BACKGROUND: set[Future[Any]] = set()
_LEFT_RUNNING: list[Any] = []
"""The results of the programs whose wait was interrupted."""
_IS_A_FORK_OF_JAX = threading.Event()


def in_background(work: Callable[[], T]) -> Future[T]:
    """Start `work` in a thread. A pool would refuse it once the main script has ended."""
    future: Future[T] = Future()
    work = with_these_contexts(work)

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    _IN_BACKGROUND.add(future)
    future.add_done_callback(_IN_BACKGROUND.discard)
    if not has_started(run):
        run()
    return future


def has_started(work: Callable[[], None]) -> bool:
    """Start a thread that Python does not wait for, if it can. 3.12 cannot, while it shuts down."""
    try:
        threading.Thread(target=work, daemon=True).start()
    except RuntimeError:
        return False
    return True


def result_of(future: Future[T]) -> T:
    """Wait in short spells, since on Windows Ctrl-C does not end a long one."""
    while not concurrent.futures.wait([future], 0.2).done:
        pass
    return future.result()


def in_threads(work: Callable[[Any], T], items: Sequence[Any], most: int | None = None) -> list[T]:
    """`work` on each item, for work that releases Python's lock."""
    n_workers = min(most or n_threads(), len(items))
    if n_workers < 2:
        return [work(item) for item in items]
    waiting, results = list(enumerate(items))[::-1], {}

    def take_turns() -> None:
        try:
            while waiting:
                try:
                    position, item = waiting.pop()
                except IndexError:  # another thread took the last
                    return
                results[position] = work(item)
        finally:
            waiting.clear()

    try:
        for worker in [in_background(take_turns) for _ in range(n_workers)]:
            result_of(worker)
    finally:
        waiting.clear()
    return [results[position] for position in range(len(items))]


def compiled_from(lowered: jax.stages.Lowered) -> jax.stages.Compiled:
    """In a thread of our own, for which the process can wait after Ctrl-C."""
    return result_of(in_background(lowered.compile))


def awaited(program: Callable[..., T], *args: object) -> T:
    """A program's result. Ctrl-C ends this wait, but not that for an array."""
    result = None
    try:
        result = program(*args)
        jax.block_until_ready(tree_leaves(result)[-1:])  # all become ready together
        return result
    except KeyboardInterrupt:
        _LEFT_RUNNING[:] = [*_unfinished_results(), *jax.tree.leaves(result)]
        raise


def refuse_fork() -> None:
    """A fork copies JAX's locks, but not the threads that would release them."""
    if _IS_A_FORK_OF_JAX.is_set():
        raise RuntimeError(
            "This process was forked after JAX had started, so JAX would hang here. Start workers "
            'with multiprocessing.get_context("spawn"), or fork before the first computation.'
        )


def _after_fork() -> None:
    _IN_BACKGROUND.clear()
    _LEFT_RUNNING.clear()
    if backends_are_initialized():
        _IS_A_FORK_OF_JAX.set()


def _unfinished_results() -> list[Any]:
    return [each for each in _LEFT_RUNNING if not (each.is_deleted() or each.is_ready())]


class _LastAct:
    """Ends the process as an uncaught Ctrl-C does, at the moment when Python drops it."""

    is_armed = False

    def __del__(self) -> None:
        if not self.is_armed:
            return
        for each in gc.get_objects():
            if issubclass(type(each), io.IOBase):
                with contextlib.suppress(OSError, ValueError):
                    each.flush()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)


def _before_exit(last_act: _LastAct) -> None:
    """Wait for what is still running, unless Ctrl-C has ended the script."""
    if not (_IN_BACKGROUND or _unfinished_results()):
        return
    is_interactive = hasattr(sys, "ps1") or sys.flags.inspect
    last_act.is_armed = True  # also for a further Ctrl-C during the wait
    if is_interactive or not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        concurrent.futures.wait(list(_IN_BACKGROUND))
        jax.block_until_ready(_unfinished_results())
        last_act.is_armed = False


# Python drops a handler's arguments only after it has run every handler, the user's included.
atexit.register(_before_exit, _LastAct())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
