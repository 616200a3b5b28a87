"""The one loop driver of the iterative methods."""

import functools
import time
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxdr._core.arguments.settings import as_function, as_number
from jaxdr._core.execution.programs import compiled
from jaxdr._core.execution.progress import progress_bar, showing
from jaxdr._core.values.tracing import is_concrete

Carry = TypeVar("Carry")
Callback: TypeAlias = Callable[[Any], Any]

_CHUNK_SECONDS = 0.25  # how long Ctrl-C and the progress bar may have to wait
_SHARED_CHUNK = 10
_REVISED_EVERY = 50


def steps_until(step: Callable[[Any, Carry], Carry], problem: Any, state: Any, until: Any) -> Carry:
    """One compiled chunk. Its bound is traced, so one program serves chunks of every length."""
    return lax.while_loop(
        lambda state: (state.n_iter < until) & ~state.converged,
        lambda state: step(problem, state),
        state,
    )


def run(
    step: Callable[[Any, Carry], Carry],
    problem: Any,
    state: Carry,
    *,
    name: str,
    max_time: float | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    chunk: Callable[..., Carry] = steps_until,
    revised: Callable[[Any, Carry], Any] | None = None,
) -> Carry:
    """Apply `step` until `state.converged`, or until `state.n_iter` reaches `problem.max_iter`.

    Concrete runs go in compiled chunks, between which Python gets its turn. `callback` sees the
    state after every step, and stops the run by returning a true value. The identity of `step`
    keys the compiled loop. Every so many steps, `revised` may replace the problem of such a run.
    """
    as_function(callback, "callback")
    if not is_concrete(problem, state):
        if max_time is not None or callback is not None:
            raise ValueError(
                "max_time and callback need Python between steps, so they do not work under "
                "jit, vmap or grad. Use max_iter, or write a loop over `step`."
            )
        return chunk(step, problem, state, problem.max_iter)

    current = _own_copy(state)
    # Processes that share a run must take the same steps, so they cannot go by their own clocks.
    is_shared = not all(leaf.is_fully_addressable for leaf in jax.tree.leaves(current))
    if is_shared and max_time is not None:
        raise ValueError("max_time would stop each process at another step. Use max_iter.")
    allowed = np.inf if max_time is None else float(as_number(max_time, "max_time", np.float32))
    deadline, max_iter = time.monotonic() + allowed, int(problem.max_iter)
    n_iter, length = int(current.n_iter), 1
    with showing(progress), progress_bar(name, max_iter, n_iter) as advance:
        while n_iter < max_iter and not current.converged:
            if revised and n_iter % _REVISED_EVERY == 0:
                problem = revised(problem, current)
            started, room = time.monotonic(), _REVISED_EVERY - n_iter % _REVISED_EVERY
            end = n_iter + (min(length, room) if revised else length)
            until = np.asarray(min(end, max_iter), np.int32)
            current = _in_place(current, chunk, step, problem, until)
            taken = int(current.n_iter) - n_iter
            n_iter, now = n_iter + taken, time.monotonic()
            advance(taken)
            if (callback is not None and callback(_own_copy(current))) or now >= deadline:
                break
            if callback is None:
                affordable = taken * min(_CHUNK_SECONDS, deadline - now) / (now - started + 1e-9)
                length = _SHARED_CHUNK if is_shared else int(np.clip(affordable, 1, 8 * length))
    return current


def unless_converged(step: Callable[[Any, Carry], Carry], problem: Any, state: Any) -> Carry:
    """One step, or none once converged, so that a scan of fixed length ends where `run` does."""
    return lax.cond(state.converged, lambda: state, lambda: step(problem, state))


@functools.partial(compiled, donates=True)
def _in_place(state: Any, chunk: Callable[..., Any], step: Any, problem: Any, until: Any) -> Any:
    return chunk(step, problem, state, until)


@compiled
def _own_copy(state: Any) -> Any:
    """The loop overwrites its state, so it shares that with nobody."""
    return jax.tree.map(jnp.copy, state)
