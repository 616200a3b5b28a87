"""The frame of a method that descends a loss, by autodiff and any optax optimiser."""

import dataclasses
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import optax
from jax import Array

from jaxdr._core.arguments.optimizers import as_optimizer
from jaxdr._core.arguments.public import own_status
from jaxdr._core.method.descent import descend, first_descent
from jaxdr._core.method.iterative import IterativeMethod, Settings
from jaxdr._core.method.states import Problem, State, tol_of
from jaxdr._core.values.status import DIVERGED, any_non_finite, status_of


@dataclasses.dataclass(eq=False)
class GradientMethod(IterativeMethod[Settings]):
    """An `IterativeMethod` whose `_step` is the objective that one step descends."""

    _optimizer: Any

    def _started(self, problem: Problem, state: State) -> State:
        descent = first_descent(self._optimizer_at(problem, state), state.params, tol_of(problem))
        return replace(state, _memory=descent)

    def _moved(self, problem: Problem, state: State) -> State:
        def objective(params: Any) -> Array:
            return self._step(self._data(problem), params, state) + _penalty(problem, params)

        optimizer = self._optimizer_at(problem, state)
        moved = descend(optimizer, objective, state.params, state._memory, tol_of(problem))
        return replace(state, params=moved[0], _memory=moved[1], converged=moved[2])

    def _value(self, problem: Problem, params: Any) -> Array:
        return super()._value(problem, params) + _penalty(problem, params)

    def _model(self, problem: Problem, state: State) -> Any:
        model = super()._model(problem, state)
        if hasattr(model, "loss"):
            model = replace(model, loss=model.loss + _penalty(problem, state.params))
        value = model.loss if hasattr(model, "loss") else self._value(problem, state.params)
        diverged = status_of({DIVERGED: any_non_finite(state.params, value)})
        return replace(model, status=status_of({}, diverged, own_status(model)))

    def _optimizer_at(self, problem: Problem, state: State) -> optax.GradientTransformation:
        optimizer = problem._given.optimizer or self._optimizer
        return optimizer(self._data(problem), state) if callable(optimizer) else optimizer


def gradient_method(
    prepare: Callable[..., Any],
    init: Callable[[Any, Any], Any],
    loss: Callable[[Any, Any], Array],
    *,
    optimizer: Any = None,
    objective: Callable[[Any, Any, Any], Array] | None = None,
    finish: Callable[[Any, Any], Any] | None = None,
    max_iter: int = 1000,
    tol: float | None = 1e-4,
    derivative: Callable[[Any, Any], Any] | str = "Differentiate a scan of its step.",
    settings: Callable[Settings, Any] | None = None,
    name: str = "this method",
) -> GradientMethod[Settings]:
    """A method whose steps follow the gradient of `loss`.

    It is an `iterative_method`, with the same arguments, whose `fit` also takes any optax
    `optimizer`, and a `penalty` on the parameters that is added to the loss. A run stops once the
    gradient is under `tol` times the largest that it met, or only rounding changes the loss.

    Args:
        optimizer: The default one, or `(problem, state) -> optimizer`. Without it, `optax.lbfgs()`.
        objective: `(problem, params, state) -> scalar`, if a step is to descend something other
            than the loss: an estimate that is drawn with `state.key`, or a form that changes with
            `state.n_iter`. Such a run usually has `tol=None`.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jaxdr import pca, toolkit
        >>> def prepare(x, n_components=2):
        ...     return {"target": toolkit.pairwise(x), "start": pca.fit(x, n_components).embedding}
        >>> def loss(problem, y):
        ...     return jnp.mean((toolkit.pairwise(y) - problem["target"]) ** 2)
        >>> mds = toolkit.gradient_method(prepare, lambda problem, key: problem["start"], loss)
        >>> print(mds.fit([[0, 0], [3, 0], [0, 4]], 1).params.round(1).T)
        [[-0.3 -2.7  3. ]]
    """
    return GradientMethod(
        prepare,
        init,
        objective or (lambda problem, params, _: loss(problem, params)),
        loss,
        optimizer if callable(optimizer) else as_optimizer(optimizer or optax.lbfgs()),
        name=name,
        _finish=finish,
        _derivative=derivative,
        _declaration=settings,
        _defaults={"optimizer": None, "penalty": None, "max_iter": max_iter, "tol": tol},
    )


def _penalty(problem: Problem, params: Any) -> Any:
    penalty = problem._given.penalty
    return 0 if penalty is None else penalty(params)
