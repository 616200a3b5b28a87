"""An iterative fit from its pieces: the problem, the first state, the run and the model."""

import contextvars
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar, cast

from jax import Array, lax

from jaxdr._core.arrays.derivatives import refuse_derivative
from jaxdr._core.checks.boundary import with_flags
from jaxdr._core.checks.call import Inputs
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.masks import unmasked
from jaxdr._core.checks.padding import unpadded
from jaxdr._core.checks.settings import as_function
from jaxdr._core.checks.sizes import Work
from jaxdr._core.loop.driver import Callback, Chunks, run
from jaxdr._core.loop.states import Problem
from jaxdr._core.runtime.contexts import Function, at_full_precision
from jaxdr._core.runtime.kinds import to_jax
from jaxdr._core.runtime.manual_axes import on_each_device
from jaxdr._core.runtime.precision import in_precision
from jaxdr._core.runtime.progress import show_progress, showing, stage
from jaxdr._core.values.names import named
from jaxdr._core.values.numerics import Count
from jaxdr._core.values.status import checked
from jaxdr._core.values.tracing import is_traced

P = TypeVar("P", bound=Problem)
S = TypeVar("S")
Model = TypeVar("Model")

_IS_UNSEEN = contextvars.ContextVar("is_unseen", default=False)
"""Whether the problem that is being prepared, and its states, stay inside `fit`."""


def fit(
    prepare: Callable[[], P],
    init: Callable[..., S],
    step: Callable[[P, S], S] | Chunks,
    finish: Callable[[P, S], Model],
    *,
    key: Array | None,
    max_time: float | None,
    callback: Callback | None,
    progress: bool | None,
    derivative: Callable[[P, S], Any] | str,
    adapt: Callable[[P, S], P] | None = None,
) -> Model:
    """Prepare the problem, take steps from its first state until it converges, and finish.

    `derivative(problem, state)` gives the last parameters the derivative of their optimum. Text in
    its place says why there is none. `adapt` is as in `run`.

    The problem is padded only if no code of the user's sees it. A callback gets the states of the
    public `prepare` and `step`, which it can save and resume.
    """
    as_function(callback, "callback")
    show_progress(progress)
    token = _IS_UNSEEN.set(callback is None)
    try:
        problem = prepare()
    finally:
        _IS_UNSEEN.reset(token)
    if isinstance(derivative, str):
        fixed = problem = refuse_derivative(problem, f"The fit of {problem.name}", derivative)
    else:  # it comes from the optimum, not from the steps
        fixed = lax.stop_gradient(problem) if is_traced() else problem
    stage("Initialisation")
    state = run(step, fixed, init(fixed, key=key), max_time, callback, adapt)
    if not isinstance(derivative, str):
        state = replace(cast(Any, state), params=derivative(problem, state))
    return finish(problem, state)


def inputs(work: Work | None = None, *functions: object, where: ArrayLike | None = None) -> Inputs:
    """For `prepare`, whose states the user's `functions` will see, unless they are None."""
    has_functions = any(each is not None for each in functions)
    made = Inputs(work=work if _IS_UNSEEN.get() and not has_functions else None, where=where)
    if has_functions:
        made.refuse_traced_mask("a penalty or an optimizer, which would see the padding")
    return made


def piece(function: Function) -> Function:
    """`public`, for `prepare` and `finish`: the five pieces always give JAX arrays."""

    @showing()
    @functools.partial(in_precision, is_part=True)
    @at_full_precision
    @on_each_device
    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        return function(*map(to_jax, args), **{name: to_jax(kwargs[name]) for name in kwargs})

    return cast(Function, call)


def conclude(
    problem: Problem, model: Model, n_components: Count | None = None, **lengths: Count
) -> Model:
    """The model without padding, and with the input's flags and names. It raises or warns."""
    sizes = {"rows": problem.n, "columns": problem.n_columns, "components": n_components}
    model = unmasked(unpadded(model, sizes, **lengths), problem.row_mask)
    model = with_flags(model, problem.status)
    return checked(named(model, problem.feature_names))
