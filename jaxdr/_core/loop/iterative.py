"""A user's iterative method: `fit` and the five pieces, on the same driver as the built-in ones."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from inspect import Parameter
from typing import Any, cast

import jax
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.tree_util import Partial

from jaxdr._core.checks.boundary import own_status, public
from jaxdr._core.checks.call import Inputs
from jaxdr._core.checks.inputs import ArrayLike, trusting
from jaxdr._core.checks.optimizers import as_optimizer
from jaxdr._core.checks.settings import as_function, as_key, as_max_iter
from jaxdr._core.loop import driver, fits, states
from jaxdr._core.loop.descent import penalty_at
from jaxdr._core.loop.direct import as_model
from jaxdr._core.loop.states import State
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.user_functions import versions_in
from jaxdr._core.values.names import Named
from jaxdr._core.values.numerics import lengths
from jaxdr._core.values.records import record, static
from jaxdr._core.values.split import Split, split
from jaxdr._core.values.status import Flag, Status, flags_of
from jaxdr._core.values.tracing import PyTree

_RUN = "key", "max_time", "callback", "progress"
"""The arguments of `fit` that are not those of `prepare`."""


@record
class Problem(states.Problem):
    """What the user's `prepare` returned, and the settings of the run."""

    data: Split
    penalty: Partial | None
    optimizer: optax.GradientTransformation | None = static()
    name: str = static()
    width: int = static()
    """The columns of the user's rows."""
    versions: tuple[object, ...] = static()
    """Those of the user's pieces. Tracing them at every step would cost more than the step."""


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

    params: PyTree
    loss: Array
    n_iter: Array
    converged: Array
    status: Status
    _n_columns: int | None = static(default=None)


@record(saved_as="toolkit.Columns")
class Columns(Named):
    """What a user's own model keeps of its training rows, to check new ones."""

    count: int | None = static()


@dataclasses.dataclass(eq=False)
class IterativeMethod:
    """A method with `fit`, `prepare`, `init`, `step`, `loss` and `finish`."""

    _prepare: Callable
    _init: Callable
    _step: Callable
    _loss: Callable
    _finish: Callable | None
    _derivative: Callable | str
    _defaults: dict[str, object]
    """The settings that this adds to those of the user's `prepare`."""
    name: str
    _transform: Callable | None

    def __post_init__(self) -> None:
        own = inspect.signature(self._prepare)
        self._init, self._step = as_function(self._init, "init"), as_function(self._step, "step")
        self._loss, self._finish = (
            as_function(self._loss, "loss"),
            as_function(self._finish, "finish"),
        )
        self._transform = as_function(self._transform, "transform")
        self.fit = _with_signature(own, self._defaults | dict.fromkeys(_RUN), self._fit, public)
        self.prepare = _with_signature(own, self._defaults, self._problem, fits.piece)

    def init(self, problem: Problem, *, key: Array | None = None) -> State:
        """The state before the first step."""
        self._check(problem)
        try:
            return self._first_state(problem, key)
        except TypeError as error:
            if key is None and "key" in str(error):
                as_key(key, "The initialisation")
            raise

    @compiled
    def step(self, problem: Problem, state: State) -> State:
        """The state after one more step. A run that has settled stays as it is, so this scans."""
        self._check(problem, state)
        if problem.tol is None:
            return self._advance(problem, state)
        return driver.unless_converged(self._advance, problem, state)

    @compiled
    def loss(self, problem: Problem, params: object) -> Array:
        """What the method minimises, at `params`, with the penalty if there is one."""
        self._check(problem)
        penalty = penalty_at(problem.penalty, params, problem.max_iter)
        return self._loss(problem.data.tree, params) + penalty

    @fits.piece
    def finish(self, problem: Problem, state: State) -> object:
        """The model at this state."""
        self._check(problem, state)
        model: Any = fits.conclude(problem, self._model(problem, state))
        if self._finish is None or self._transform is None:
            return model
        if not hasattr(model, "columns"):
            raise TypeError(
                f"To check the rows of its transform, {type(model).__name__} needs a field that "
                "the toolkit fills in. Declare it last, as `columns: object = None`."
            )
        return replace(model, columns=Columns(problem.width, feature_names=problem.feature_names))

    @public
    def transform(self, model: Any, x: ArrayLike) -> Any:
        """The method's result for new rows (m, D), if it was given a `transform`."""
        if self._transform is None:
            raise TypeError(f"There is no transform for {self.name}. Define it with transform=.")
        if self._finish is None:
            inputs, width, unused = Inputs(model, Model), model._n_columns, []
        else:
            inputs = Inputs(getattr(model, "columns", model), Columns)
            inputs.noted(model, model.status)
            width, unused = model.columns.count, ["columns"]
        apply = functools.partial(_applied, self._transform)
        return inputs.by_row(apply, model, inputs.new_rows(x, width), unused)

    def _check(self, problem: Problem, *states: State) -> None:
        Problem.check(problem, *states)
        if problem.name != self.name:
            raise TypeError(
                f"problem was prepared for {problem.name}, but this is a piece of {self.name}. "
                "Take prepare and the other pieces from one method."
            )

    def _problem(self, given: inspect.BoundArguments) -> Problem:
        inputs, name = Inputs(), next(iter(given.arguments))
        x = given.arguments[name] = inputs.rows(given.arguments[name], name)
        added = {each: given.arguments.pop(each) for each in self._defaults}
        max_iter, tol = as_max_iter(added["max_iter"]), inputs.optional_number(added["tol"], "tol")
        penalty = as_function(added.get("penalty"), "penalty")
        optimizer = as_optimizer(added.get("optimizer"))
        with trusting(x):
            data = split(self._prepare(*given.args, **given.kwargs))
        versions = versions_in([self._init, self._step, self._loss, self._finish])
        fixed = optimizer, self.name, x.shape[1], versions
        return inputs.prepared(Problem(data, penalty, *fixed, max_iter=max_iter, tol=tol))

    def _fit(self, given: inspect.BoundArguments) -> object:
        controls = {each: given.arguments.pop(each) for each in _RUN}
        rule = self._derivative
        return fits.fit(
            functools.partial(self._problem, given),
            self.init,
            self._advance,
            self.finish,
            derivative=rule if isinstance(rule, str) else lambda p, state: rule(p.data.tree, state),
            **controls,
        )

    @compiled
    def _first_state(self, problem: Problem, key: Array | None) -> State:
        later = None
        if key is not None:
            key, later = jax.random.split(as_key(key, "The initialisation"))
        state = states.first_state(problem, self._init(problem.data.tree, key), None, later)
        return replace(state, opt_state=self._first_opt_state(problem, state))

    def _first_opt_state(self, problem: Problem, state: State) -> PyTree:
        return None

    def _advance(self, problem: Problem, state: State) -> State:
        new = self._step(problem.data.tree, state)
        if isinstance(new, State):
            return states.next_state(problem, state, new.params, new.opt_state, new.converged)
        before, after = (lax.stop_gradient(ravel_pytree(each)[0]) for each in (state.params, new))
        moved, spread = lengths(after - before), lengths(after - after.mean())
        is_still = False if problem.tol is None else ~(moved > problem.tol * spread)
        return states.next_state(problem, state, new, state.opt_state, is_still)

    @compiled
    def _model(self, problem: Problem, state: State) -> object:
        if self._finish is None:
            value, unknown = self._loss(problem.data.tree, state.params), cast(Status, None)
            model = Model(
                state.params, value, state.n_iter, state.converged, unknown, problem.width
            )
        else:
            model = as_model(self._finish(problem.data.tree, state))
        if hasattr(model, "loss"):
            penalty = penalty_at(problem.penalty, state.params, problem.max_iter)
            model = replace(model, loss=model.loss + penalty)
        flags = self._flags(problem, state, model) | flags_of(own_status(model))
        return replace(model, status=states.final_status(state, flags))

    def _flags(self, problem: Problem, state: State, model: Model) -> dict[Flag, Array]:
        return {}


@compiled
def _applied(transform: Callable, model: object, x: Array) -> PyTree:
    return transform(model, x)


def iterative_method(
    prepare: Callable,
    init: Callable,
    step: Callable,
    loss: Callable[..., Array],
    *,
    finish: Callable | None = None,
    transform: Callable | None = None,
    max_iter: int = 1000,
    tol: float | None = 1e-4,
    derivative: Callable | str = "Differentiate a scan of its step.",
    name: str = "this method",
) -> IterativeMethod:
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
        transform: `(model, x) -> array`, which treats each new row on its own. The method's
            `transform` checks the rows, and runs it compiled, in blocks of a few fixed sizes. A
            model from `finish` then needs a field `columns`, which it leaves as None.
        max_iter: The default limit on the steps.
        tol: The default tolerance. With None, a run takes all of its steps.
        derivative: `(problem, state) -> params`, which gives the last parameters the derivative of
            their optimum. Or the reason why `fit` refuses to be differentiated.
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
    defaults: dict[str, object] = {"max_iter": max_iter, "tol": tol}
    return IterativeMethod(prepare, init, step, loss, finish, derivative, defaults, name, transform)


def _with_signature(
    own: inspect.Signature, added: dict[str, object], run: Callable, decorate: Callable
) -> Callable:
    """A function with the arguments of the user's `prepare` and the `added` ones, for `run`."""
    if taken := sorted(added.keys() & own.parameters.keys()):
        raise TypeError(f"fit adds the argument {taken[0]} itself. Leave it out of prepare.")
    keywords = [Parameter(name, Parameter.KEYWORD_ONLY, default=added[name]) for name in added]
    parameters = sorted([*own.parameters.values(), *keywords], key=lambda each: each.kind)
    signature = inspect.Signature(parameters)

    def fit(*args: object, **kwargs: object) -> object:
        given = signature.bind(*args, **kwargs)
        given.apply_defaults()
        return run(given)

    vars(fit).update(__signature__=signature)
    return decorate(fit)
