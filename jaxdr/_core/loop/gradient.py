"""A user's method that descends a loss, by autodiff and any optax optimiser."""

import dataclasses
from collections.abc import Callable

import jax
import optax
from jax import Array

from jaxdr._core.checks.optimizers import as_optimizer
from jaxdr._core.loop.descent import Descent, Optimizer, penalty_at
from jaxdr._core.loop.iterative import IterativeMethod, Model, Problem
from jaxdr._core.loop.states import State, next_state
from jaxdr._core.values.status import DIVERGED, Flag, any_non_finite


@dataclasses.dataclass(eq=False)
class GradientMethod(IterativeMethod):
    """What `gradient_method` returns: an `IterativeMethod` whose steps descend an objective."""

    _default_optimizer: optax.GradientTransformation | Callable

    def _first_opt_state(self, problem: Problem, state: State) -> Descent:
        return self._optimizer(problem, state).init(state.params)

    def _advance(self, problem: Problem, state: State) -> State:
        def objective(params: object) -> Array:
            value = self._step(problem.data.tree, params, state)
            return value + penalty_at(problem.penalty, params, state.n_iter)

        value, gradient = jax.value_and_grad(objective)(state.params)
        updates, opt_state = self._optimizer(problem, state).update(
            gradient, state.opt_state, state.params, value=value, value_fn=objective
        )
        params = optax.apply_updates(state.params, updates)
        return next_state(problem, state, params, opt_state, opt_state.has_settled)

    def _flags(self, problem: Problem, state: State, model: Model) -> dict[Flag, Array]:
        value = model.loss if hasattr(model, "loss") else self.loss(problem, state.params)
        return {DIVERGED: any_non_finite(state.params, value)}

    def _optimizer(self, problem: Problem, state: State) -> Optimizer:
        chosen = problem.optimizer or self._default_optimizer
        return Optimizer(
            chosen(problem.data.tree, state) if callable(chosen) else chosen, problem.tol
        )


def gradient_method(
    prepare: Callable,
    init: Callable,
    loss: Callable[..., Array],
    *,
    optimizer: optax.GradientTransformation | Callable | None = None,
    objective: Callable[..., Array] | None = None,
    finish: Callable | None = None,
    transform: Callable | None = None,
    max_iter: int = 1000,
    tol: float | None = 1e-4,
    derivative: Callable | str = "Differentiate a scan of its step.",
    name: str = "this method",
) -> GradientMethod:
    """A method whose steps follow the gradient of `loss`.

    It is an `iterative_method`, with the same arguments, whose `fit` also takes any optax
    `optimizer`, and a `penalty` on the parameters that is added to the loss. A penalty that needs a
    second argument gets the number of the step. A run stops once the gradient is under `tol` times
    the largest that it met, or only rounding changes the loss.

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
    defaults: dict[str, object] = {
        "optimizer": None,
        "penalty": None,
        "max_iter": max_iter,
        "tol": tol,
    }
    descended = objective or (lambda problem, params, _: loss(problem, params))
    optimizer = optimizer if callable(optimizer) else as_optimizer(optimizer or optax.lbfgs())
    return GradientMethod(
        prepare, init, descended, loss, finish, derivative, defaults, name, transform, optimizer
    )
