"""What the five pieces of every iterative method take and return."""

from typing import Any

import jax
from jax import Array

from jaxdr._core.arguments.settings import as_key
from jaxdr._core.values.bundles import Bundle
from jaxdr._core.values.names import Named
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import Status


@record
class Problem(Named):
    """The result of `prepare`: the data and the settings of one fit."""

    status: Status
    _given: Bundle
    _method: str = static()

    @property
    def max_iter(self) -> Any:
        """The most steps that `fit` takes."""
        return self._given.max_iter


@record(saved_as="jaxdr.State")
class State:
    """The result of `init` and `step`.

    Attributes:
        params: What is being fitted.
        n_iter: The steps taken.
        converged: Whether to stop: at an optimum, at the end of a schedule, or after diverging.
    """

    params: Any
    n_iter: Any = 0
    converged: Any = False
    _key: Any = None
    _memory: Any = None
    """What else the method carries from step to step."""

    @property
    def key(self) -> Array:
        """A random key for the next step alone."""
        return jax.random.fold_in(as_key(self._key, "This step"), self.n_iter)


@record(saved_as="toolkit.Model")
class Model(Named):
    """The result of a method that has no `finish` of its own.

    Attributes:
        params: What was fitted.
        loss: The loss at `params`.
        n_iter: The steps taken.
        converged: Whether the run has settled.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    params: Any
    loss: Array
    n_iter: Array
    converged: Array
    status: Status


def tol_of(problem: Problem) -> Any:
    """None for a run that takes all of its steps."""
    return getattr(problem._given, "tol", None)
