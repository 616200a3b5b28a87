"""The one loop driver of the iterative methods."""

import dataclasses
import functools
import time
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.checks.settings import as_number
from jaxdr._core.runtime.platforms import tuned_as, tuning
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.progress import showing, stage
from jaxdr._core.runtime.roles import Role
from jaxdr._core.values.numerics import Count
from jaxdr._core.values.tracing import is_concrete

P = TypeVar("P")
S = TypeVar("S")
Callback: TypeAlias = Callable[[Any], object]

_CHUNK_SECONDS = 1.0  # how long Ctrl-C may have to wait; each chunk maps its work space anew
_SHARED_CHUNK = 10
_SMALL_NUMBERS = 2**17
_ADAPTED_EVERY = 50


@dataclasses.dataclass(frozen=True)
class Chunks:
    """In place of a step: `advance(problem, state, until)` takes steps, up to number `until`."""

    advance: Callable


def run(
    step: Callable[[P, S], S] | Chunks,
    problem: Any,
    state: Any,
    max_time: float | None = None,
    callback: Callback | None = None,
    adapt: Callable[[P, S], P] | None = None,
) -> S:
    """Apply `step` until `state.converged`, or until `state.n_iter` reaches `problem.max_iter`.

    Under a trace that is one compiled loop. Otherwise it runs in compiled chunks, between which
    Python gets its turn, and every so many steps `adapt` may replace the problem.
    """
    if not is_concrete(problem, state):
        if max_time is not None or callback is not None:
            raise ValueError(
                "max_time and callback need Python between steps, so they do not work under "
                "jit, vmap or grad. Use max_iter, or write a loop over `step`."
            )
        return _chunk(state, step, problem, problem.max_iter)

    current = _own_copy(state)
    # Processes that share a run must take the same steps, so they cannot go by their own clocks.
    is_shared = not all(leaf.is_fully_addressable for leaf in jax.tree.leaves(current))
    if is_shared and max_time is not None:
        raise ValueError("max_time would stop each process at another step. Use max_iter.")
    allowed = np.inf if max_time is None else float(as_number(max_time, "max_time", np.float32))
    deadline, max_iter = time.monotonic() + allowed, int(problem.max_iter)
    least = tuning().steps_per_test if callback is None and max_time is None else 1
    is_usual = least == tuning().steps_per_test
    hardware = tuned_as.value if is_usual else tuning()._replace(steps_per_test=least)
    # The first chunk shows how long a step takes. On a small table, none takes long.
    is_small = sum(np.size(leaf) for leaf in jax.tree.leaves((problem, current))) <= _SMALL_NUMBERS
    is_free = is_small and callback is None and max_time is None
    n_iter, length = int(current.n_iter), max(least, _SHARED_CHUNK) if is_free else least
    in_place = _train if getattr(step, "role", None) is Role.TRAINING else _advance
    with showing():
        advance = stage(problem.name, max_iter, n_iter)
        while n_iter < max_iter and not current.converged:
            if adapt and n_iter % _ADAPTED_EVERY == 0:
                problem = adapt(problem, current)
            started, room = time.monotonic(), _ADAPTED_EVERY - n_iter % _ADAPTED_EVERY
            end = n_iter + (min(length, room) if adapt else length)
            until = np.asarray(min(end, max_iter), np.int32)
            with tuned_as(hardware):
                current = in_place(current, step, problem, until)
            taken = int(current.n_iter) - n_iter
            n_iter, now = n_iter + taken, time.monotonic()
            advance(taken)
            if (callback is not None and callback(_own_copy(current))) or now >= deadline:
                break
            if callback is None:
                affordable = taken * min(_CHUNK_SECONDS, deadline - now) / (now - started + 1e-9)
                length = least * int(np.clip(affordable, least, 8 * length) // least)
                length = _SHARED_CHUNK if is_shared else length
    return current


def steps_until(step: Callable[[P, S], S], problem: P, state: Any, until: Count) -> S:
    """A chunk of steps. Its bound is traced, so one program serves chunks of every length."""

    def is_due(state: Any) -> Array:
        return (state.n_iter < until) & ~state.converged

    def step_or_stay(state: S, _: None) -> tuple[S, None]:
        choose = functools.partial(jnp.where, is_due(state))  # the host would wait for a branch
        return jax.tree.map(choose, step(problem, state), state), None

    if (length := tuning().steps_per_test) == 1:
        return lax.while_loop(is_due, lambda state: step(problem, state), state)
    return lax.while_loop(
        is_due, lambda state: lax.scan(step_or_stay, state, length=length)[0], state
    )


def unless_converged(step: Callable[[P, S], S], problem: P, state: Any) -> S:
    """One step, or none once converged, so that a scan of fixed length ends where `run` does."""
    return lax.cond(state.converged, lambda: state, lambda: step(problem, state))


def if_due(step: Callable[[P, S], S], problem: P, state: Any, until: Count) -> S:
    """One step, or none once converged or at number `until`. A `cond` would copy a large state."""
    is_due = (state.n_iter < until) & ~state.converged
    return lax.fori_loop(0, is_due.astype(jnp.int32), lambda _, state: step(problem, state), state)


def _chunk(state: S, step: Callable[[P, S], S] | Chunks, problem: P, until: Count) -> S:
    if isinstance(step, Chunks):
        return step.advance(problem, state, until)
    return steps_until(step, problem, state, until)


_advance = compiled(_chunk, donates=True)
_train = compiled(_chunk, Role.TRAINING, donates=True)


@compiled(Role.STAGE)
def _own_copy(state: S) -> S:
    """The loop overwrites its state, so it shares that with nobody."""
    return jax.tree.map(jnp.copy, state)
