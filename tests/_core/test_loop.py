import signal
import threading
from typing import NamedTuple

import jax
import jax.numpy as jnp
import pytest

from jaxdr._core import loop
from jaxdr._core.runtime.progress import showing


class Problem(NamedTuple):
    max_iter: int
    goal: int
    name = "count"


class State(NamedTuple):
    n_iter: jax.Array
    converged: jax.Array


def step(problem, state):
    return State(state.n_iter + 1, state.n_iter + 1 == problem.goal)


def count(problem, progress=None, **options):
    with showing(progress):
        return loop.run(step, problem, State(jnp.int32(0), jnp.array(False)), **options)


def test_a_run_ends_at_convergence_or_max_iter_traced_or_not():
    assert count(Problem(1000, 777)).n_iter == 777
    assert count(Problem(500, 777)).n_iter == 500
    assert jax.vmap(lambda goal: count(Problem(500, goal)).n_iter)(
        jnp.array([3, 777])
    ).tolist() == [3, 500]


def test_no_time_allows_one_step():
    assert count(Problem(10**9, -1), max_time=0).n_iter == 1


def test_a_callback_sees_every_state():
    seen = []
    count(Problem(5, -1), callback=lambda state: seen.append(int(state.n_iter)))
    assert seen == [1, 2, 3, 4, 5]


def test_ctrl_c_ends_the_run():
    count(Problem(5, -1))  # compiled, so that the interrupt comes between steps
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
            for _ in range(20):
                count(Problem(10**9, -1), max_time=0.5)
    finally:
        signal.signal(signal.SIGINT, before)


def test_the_bar_shows_only_when_asked_or_watched(capsys):
    count(Problem(5, -1))
    assert not capsys.readouterr().err
    count(Problem(5, -1), progress=True)
    assert "5/5" in capsys.readouterr().err
