"""The frame of an iterative method: `fit` and the five public pieces, from its mathematics."""

import dataclasses
import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from inspect import Parameter
from typing import Any, Generic, ParamSpec, cast

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import trimmed
from jaxdr._core.arguments.given import Given
from jaxdr._core.arguments.inputs import trusting
from jaxdr._core.arguments.public import concluded, own_status, with_rows
from jaxdr._core.arguments.settings import as_key, check_class
from jaxdr._core.execution.contexts import framed
from jaxdr._core.execution.derivatives import refuse_derivative
from jaxdr._core.execution.devices import splitting
from jaxdr._core.execution.kinds import in_kind, to_jax
from jaxdr._core.execution.programs import compiled, is_traced
from jaxdr._core.execution.progress import showing
from jaxdr._core.method import loop
from jaxdr._core.method.direct import as_model
from jaxdr._core.method.states import Model, Problem, State, tol_of
from jaxdr._core.values.bundles import bundle
from jaxdr._core.values.names import named
from jaxdr._core.values.numerics import lengths
from jaxdr._core.values.status import (
    NOT_CONVERGED,
    Status,
    all_clear,
    checked,
    failed,
    refuse_failure,
    status_of,
)
from jaxdr._core.values.tracing import is_concrete, strongly_typed

Settings = ParamSpec("Settings")

_CONTROLS = {
    "max_iter": takes.Steps,
    "tol": takes.NotNegative | None,
    "optimizer": takes.Optimizer | None,
    "penalty": takes.Function | None,
}
_RUN = {"key": Any, "max_time": float | None, "callback": Any, "progress": bool | None}
"""The arguments of `fit` that are not those of `prepare`."""


@dataclasses.dataclass(eq=False)
class IterativeMethod(Generic[Settings]):
    """A method with `fit`, `prepare`, `init`, `step`, `loss` and `finish`."""

    _prepare: Callable[..., Any]
    _init: Callable[[Any, Any], Any]
    _step: Callable[..., Any]
    _loss: Callable[[Any, Any], Array]
    _: KW_ONLY
    name: str
    _finish: Callable[[Any, Any], Any] | None
    _derivative: Callable[[Any, Any], Any] | str
    _declaration: Callable[Settings, Any] | None
    _defaults: dict[str, Any]
    _chunk: Callable[..., Any] = loop.steps_until
    _revise: Callable[[Any, Callable[[Any], Status]], Any] | None = None
    """For eager runs: `(problem, status_with) -> problem`, where that finishes a problem now."""

    def __post_init__(self) -> None:
        source = self._declaration or self._prepare
        self._signature = with_rows(inspect.signature(source))
        if self._declaration is None:
            self._signature = _with_controls(self._signature, self._defaults)
        own = [each for name, each in self._signature.parameters.items() if name not in _RUN]

        @framed
        @splitting
        def fit(*args: Any, **kwargs: Any) -> Any:
            given = Given(self._signature, args, kwargs)
            # A callback sees the state, so that must have the user's own shapes.
            with showing(given["progress"]):
                problem, sizes = self._problem(given, may_pad=given["callback"] is None)
            return trimmed(self._fit(problem, **{name: given[name] for name in _RUN}), **sizes)

        @framed
        def prepare(*args: Any, **kwargs: Any) -> Problem:
            """The data and settings of a fit, as a pytree. The arguments are those of `fit`."""
            args, kwargs = tuple(map(to_jax, args)), {name: to_jax(kwargs[name]) for name in kwargs}
            return self._problem(Given(inspect.Signature(own), args, kwargs), may_pad=False)[0]

        vars(fit).update(__signature__=self._signature)
        vars(prepare).update(__signature__=inspect.Signature(own, return_annotation=Problem))
        fit.__doc__, fit.__qualname__ = source.__doc__, "fit"
        prepare.__module__, prepare.__qualname__ = source.__module__, "prepare"
        self.fit: Callable[..., Any] = in_kind(fit)
        self.prepare: Callable[Settings, Problem] = prepare

    def init(self, problem: Problem, *, key: Array | None = None) -> State:
        """The state before the first step."""
        self._check(problem)
        try:
            return self._first_state(problem, key)
        except TypeError as error:
            if key is None and "key" in str(error):
                as_key(key, "The start")
            raise

    @compiled
    def step(self, problem: Problem, state: State) -> State:
        """The state after one more step. A run that has settled stays as it is, so this scans."""
        self._check(problem)
        check_class(state, "state", State)
        if tol_of(problem) is None:
            return self._advance(problem, state)
        return loop.unless_converged(self._advance, problem, state)

    @compiled
    def loss(self, problem: Problem, params: Any) -> Array:
        """What the method minimises, at `params`, with the penalty if there is one."""
        self._check(problem)
        return self._value(problem, params)

    @framed
    def finish(self, problem: Problem, state: State) -> Any:
        """The model at this state."""
        self._check(problem)
        check_class(state, "state", State)
        model = concluded(self._result(self._revised(problem, state), state), problem.status)
        return checked(named(model, problem.feature_names))

    def _check(self, problem: Problem) -> None:
        check_class(problem, "problem", Problem)
        if problem._method != self.name:
            raise TypeError(
                f"problem was prepared for {problem._method}, but this is a piece of {self.name}. "
                "Take prepare and the other pieces from one module."
            )

    def _problem(self, given: Given, may_pad: bool) -> tuple[Problem, dict[str, int]]:
        """The problem, and the true lengths of the model's fields that it pads."""
        values = {name: value for name, value in given.bound.arguments.items() if name not in _RUN}
        with trusting(*given.finite):
            if self._declaration is None:
                values = {name: values[name] for name in self._defaults}
                own = {k: v for k, v in given.bound.kwargs.items() if k not in values | _RUN}
                values["data"] = self._prepare(*given.bound.args, **own)
            else:
                values |= self._prepare(bundle(**values, may_pad=may_pad))
        values.pop("max_bytes", None)
        status, sizes = values.pop("status", all_clear()), values.pop("sizes", {})
        status = refuse_failure(status_of({}, *given.stages, status))
        return Problem(status, bundle(**values), self.name, feature_names=given.names), sizes

    def _data(self, problem: Problem) -> Any:
        """The problem as the method's own functions know it."""
        return problem._given if self._declaration else problem._given.data

    def _fit(self, problem: Problem, key: Any, **controls: Any) -> Any:
        if isinstance(self._derivative, str):
            fixed = problem = refuse_derivative(
                problem, f"The fit of {self.name}", self._derivative
            )
        else:
            fixed = lax.stop_gradient(problem)
        state = self._run(fixed, key, **controls)
        if not isinstance(self._derivative, str):
            state = replace(state, params=self._derivative(self._data(problem), state))
        return self.finish(problem, state)

    def _run(self, problem: Problem, key: Any, **controls: Any) -> State:
        state, revised = self.init(problem, key=key), self._revised if self._revise else None
        return loop.run(
            self._advance,
            problem,
            state,
            name=self.name,
            chunk=self._chunk,
            revised=revised,
            **controls,
        )

    def _revised(self, problem: Problem, state: State) -> Problem:
        if self._revise is None or is_traced() or not is_concrete(problem, state):
            return problem

        def status_with(given: Any) -> Status:
            return self._result(replace(problem, _given=given), state).status

        return replace(problem, _given=self._revise(problem._given, status_with))

    @compiled
    def _first_state(self, problem: Problem, key: Any) -> State:
        if self._declaration is None and key is not None:
            key, later = jax.random.split(as_key(key, "The start"))
        else:
            later = None
        state = self._init(self._data(problem), key)
        if not isinstance(state, State):
            state = State(jax.tree.map(strongly_typed, state), _key=later)
        is_done = problem.max_iter == 0 if tol_of(problem) is None else False
        converged = jnp.asarray(is_done | failed(problem.status))
        return self._started(problem, replace(state, n_iter=jnp.int32(0), converged=converged))

    def _started(self, problem: Problem, state: State) -> State:
        return state

    def _advance(self, problem: Problem, state: State) -> State:
        new, n_iter = self._moved(problem, state), state.n_iter + 1
        is_done = n_iter >= problem.max_iter if tol_of(problem) is None else new.converged
        return replace(new, n_iter=n_iter, converged=jnp.asarray(is_done))

    def _moved(self, problem: Problem, state: State) -> State:
        new = self._step(self._data(problem), state)
        if isinstance(new, State):
            return new
        before, after = (lax.stop_gradient(ravel_pytree(each)[0]) for each in (state.params, new))
        tol = tol_of(problem)
        is_moving = tol is None or lengths(after - before) > tol * lengths(after - after.mean())
        return replace(state, params=new, converged=jnp.logical_not(is_moving))

    def _value(self, problem: Problem, params: Any) -> Array:
        return self._loss(self._data(problem), params)

    @compiled
    def _result(self, problem: Problem, state: State) -> Any:
        model = self._model(problem, state)
        own = own_status(model)
        return replace(model, status=status_of({NOT_CONVERGED: ~state.converged}, own))

    def _model(self, problem: Problem, state: State) -> Any:
        if self._finish is not None:
            return as_model(self._finish(self._data(problem), state))
        value, unknown = self._loss(self._data(problem), state.params), cast(Status, None)
        return Model(state.params, value, state.n_iter, state.converged, unknown)


def iterative_method(
    prepare: Callable[..., Any],
    init: Callable[[Any, Any], Any],
    step: Callable[[Any, Any], Any],
    loss: Callable[[Any, Any], Array],
    *,
    finish: Callable[[Any, Any], Any] | None = None,
    max_iter: int = 1000,
    tol: float | None = 1e-4,
    derivative: Callable[[Any, Any], Any] | str = "Differentiate a scan of its step.",
    settings: Callable[Settings, Any] | None = None,
    name: str = "this method",
) -> IterativeMethod[Settings]:
    """A method from a step of one's own.

    Its `fit` takes the arguments of `prepare`, and also `key`, `max_iter`, `tol`, `max_time`,
    `callback` and `progress`. Its `prepare`, `init`, `step`, `loss` and `finish` are the pieces of
    that fit. All but `prepare` are compiled.

    Args:
        prepare: `(x, ...) -> problem`. `x` arrives as a checked float matrix. The problem is any
            pytree: its arrays and floats are traced, and its sizes, names and functions are static.
        init: `(problem, key) -> params`. The key is None unless the user gave one.
        step: `(problem, state) -> params`. The state has `params`, `n_iter`, and a fresh `key`. The
            run stops once the parameters move by less than `tol` times their spread. To decide
            that yourself, return `dataclasses.replace(state, params=..., converged=...)`.
        loss: `(problem, params) -> scalar`.
        finish: `(problem, state) -> model`, a `record` as for `direct_method`. By default the
            model has `params`, `loss`, `n_iter`, `converged` and `status`.
        max_iter: The default limit on the steps.
        tol: The default tolerance. With None, a run takes all of its steps.
        derivative: `(problem, state) -> params`, which gives the last parameters the derivative of
            their optimum. Or the reason why `fit` refuses to be differentiated.
        settings: A function whose signature spells out all the arguments of `fit`. `prepare` then
            gets them as one namespace, and returns a dict of what it adds. The problem has both as
            attributes. The names `status` and `sizes` are the frame's own.
        name: For the progress bar and for messages.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jaxdr import toolkit
        >>> def step(x, state):  # Weiszfeld's, towards the geometric median
        ...     weights = 1 / toolkit.pairwise(x, state.params)
        ...     return (weights * x).sum(axis=0, keepdims=True) / weights.sum()
        >>> median = toolkit.iterative_method(
        ...     lambda x: x,
        ...     lambda x, key: x.mean(axis=0, keepdims=True),
        ...     step,
        ...     lambda x, center: toolkit.pairwise(x, center).sum(),
        ... )
        >>> print(median.fit([[0, 1], [2, 1], [1, 0], [1, 9]]).params.round(1))
        [[1. 1.]]
    """
    hooks: dict[str, Any] = {"_finish": finish, "_derivative": derivative, "_declaration": settings}
    defaults = {"max_iter": max_iter, "tol": tol}
    return IterativeMethod(prepare, init, step, loss, name=name, _defaults=defaults, **hooks)


def _with_controls(signature: inspect.Signature, defaults: dict[str, Any]) -> inspect.Signature:
    """The signature of a `prepare`, with the arguments that the frame adds to make `fit`."""
    defaults = defaults | dict.fromkeys(_RUN)
    if taken := sorted(defaults.keys() & signature.parameters.keys()):
        raise TypeError(f"fit adds the argument {taken[0]} itself. Leave it out of prepare.")
    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=value, annotation=(_CONTROLS | _RUN)[name])
        for name, value in defaults.items()
    ]
    return inspect.Signature(sorted([*signature.parameters.values(), *added], key=lambda p: p.kind))
