"""What the five pieces of every iterative method take and return."""

import dataclasses
from dataclasses import replace
from typing import Any, Generic, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core.checks.masks import RowMask
from jaxdr._core.checks.settings import as_key, check_class
from jaxdr._core.values.names import Named
from jaxdr._core.values.numerics import Count
from jaxdr._core.values.records import aside, record
from jaxdr._core.values.status import NOT_CONVERGED, Flag, Status, all_clear, failed, status_of
from jaxdr._core.values.tracing import strongly_typed

Params = TypeVar("Params")
Carried = TypeVar("Carried")


@record
class Problem(Named):
    """The result of `prepare`: the data and the settings of one fit. Each method adds its own."""

    name = "this method"

    _: dataclasses.KW_ONLY
    max_iter: Count
    """The most steps that `fit` takes."""
    tol: Array | None = None
    """None for a run that takes all of its steps."""
    n: Count = 0
    """The rows that are not padding."""
    n_columns: Count | None = None
    """The columns that are not padding, if any may be."""
    status: Status = all_clear()
    """The flags of the input, if that is traced."""
    row_mask: RowMask | None = aside(default=None)
    """The rows that `where` keeps. The problem and its states hold only those, and padding."""

    @classmethod
    def check(cls, problem: object, *states: object) -> None:
        """Refuse anything but this method's problem, and a state."""
        check_class(problem, "problem", Problem)
        if not isinstance(problem, cls):
            raise TypeError(
                f"problem was prepared for {cast(Problem, problem).name}, but this is a piece of "
                f"{cls.name}. Take prepare and the other pieces from one module."
            )
        for state in states:
            check_class(state, "state", State)


@record(saved_as="jaxdr.State")
class State(Generic[Params, Carried]):
    """The result of `init` and `step`.

    Attributes:
        params: What is being fitted.
        opt_state: What else the method carries from step to step. Its layout is private.
        n_iter: The steps taken.
        converged: Whether to stop: at an optimum, at the end of a schedule, or after diverging.
    """

    params: Params
    opt_state: Carried
    n_iter: Array
    converged: Array
    _key: Array | None = None

    @property
    def key(self) -> Array:
        """A random key for the next step alone."""
        return jax.random.fold_in(as_key(self._key, "This step"), self.n_iter)


def first_state(
    problem: Problem, params: Params, opt_state: Carried, key: Array | None = None
) -> State[Params, Carried]:
    """The state before any step. A run on bad input has nothing to do."""
    is_done = problem.max_iter == 0 if problem.tol is None else False
    converged = jnp.asarray(is_done | failed(problem.status))
    return State(jax.tree.map(strongly_typed, params), opt_state, jnp.int32(0), converged, key)


def next_state(
    problem: Problem,
    state: State[Params, Carried],
    params: Params,
    opt_state: Carried,
    converged: Array | bool = False,
) -> State[Params, Carried]:
    """The state after a step. Without a tolerance, a run has converged once it has taken all."""
    n_iter = state.n_iter + 1
    is_done = jnp.asarray(n_iter >= problem.max_iter if problem.tol is None else converged)
    return replace(state, params=params, opt_state=opt_state, n_iter=n_iter, converged=is_done)


def final_status(state: State, flags: dict[Flag, Any]) -> Status:
    """A model's own flags, and whether the run stopped early."""
    return status_of(flags | {NOT_CONVERGED: ~state.converged})
