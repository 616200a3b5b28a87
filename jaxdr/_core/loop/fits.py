"""What surrounds the loop: the options of a run, padding, and the last checks of its model."""

import contextlib
import contextvars
import functools
from collections.abc import Iterator
from typing import TypeVar, cast

from jaxdr._core.checks.boundary import concluded
from jaxdr._core.checks.buckets import unpadded
from jaxdr._core.checks.call import Inputs
from jaxdr._core.checks.settings import as_function
from jaxdr._core.execution.contexts import Function, at_full_precision
from jaxdr._core.execution.kinds import to_jax
from jaxdr._core.execution.precision import in_precision
from jaxdr._core.execution.progress import show_progress, showing
from jaxdr._core.loop.driver import Callback, Controls
from jaxdr._core.loop.states import Problem
from jaxdr._core.values.names import named
from jaxdr._core.values.numerics import Count
from jaxdr._core.values.status import checked

Model = TypeVar("Model")

_MAY_PAD = contextvars.ContextVar("may_pad", default=False)


@contextlib.contextmanager
def fitting(
    max_time: float | None, callback: Callback | None, progress: bool | None
) -> Iterator[Controls]:
    """The controls of a fit, whose `prepare` goes inside. It may pad, unless a callback watches."""
    as_function(callback, "callback")
    show_progress(progress)
    token = _MAY_PAD.set(callback is None)
    try:
        yield Controls(max_time, callback, progress)
    finally:
        _MAY_PAD.reset(token)


def inputs(*functions: object) -> Inputs:
    """For `prepare`. It pads only inside `fitting`, and without any of the user's `functions`."""
    checks = Inputs()
    checks.may_pad = _MAY_PAD.get() and all(each is None for each in functions)
    return checks


def piece(function: Function) -> Function:
    """`public`, for `prepare` and `finish`: the five pieces always give JAX arrays."""

    @showing()
    @functools.partial(in_precision, is_part=True)
    @at_full_precision
    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        return function(*map(to_jax, args), **{name: to_jax(kwargs[name]) for name in kwargs})

    return cast(Function, call)


def conclude(problem: Problem, model: Model, **sizes: Count) -> Model:
    """The model without padding, and with the input's flags and names. It raises or warns."""
    model = concluded(unpadded(model, problem.n, problem.n_columns, **sizes), problem.status)
    return checked(named(model, problem.feature_names))
