"""An optax optimiser, with a state that can be saved, and a test of when to stop."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.tree_util import Partial

from jaxdr._core.values.numerics import Count, lengths, safe_divide
from jaxdr._core.values.records import record, static
from jaxdr._core.values.tracing import PyTree, strongly_typed

_PATIENCE = 30
"""A pair of points can take this many steps to pass each other, with no visible gain."""


@record(saved_as="jaxdr.Progress")
class Progress:
    """What tells whether a descent has settled."""

    first_value: Array
    value: Array
    """The objective before the last step."""
    n_stalled: Array
    """The steps in a row that have changed it by no more than rounding."""
    steepest: Array | None
    """The largest gradient so far, or None if gradients are of order 1 for any data."""
    has_settled: Array


@record(saved_as="jaxdr.Descent")
class Descent:
    """The optimiser's state as bare arrays, so that a saved state names none of its classes."""

    leaves: tuple[Array, ...]
    progress: Progress | None
    """None for a run of a fixed length."""
    names: tuple[str, ...] | None = static()
    """Each leaf's place in that state. Files of format 1 have only their order."""

    @property
    def searches(self) -> bool:
        """Whether the optimiser has a line search."""
        return _has_search(self.names or ())

    @property
    def first_value(self) -> Array | float:
        """The objective before the first step, if the run has a tolerance."""
        return jnp.inf if self.progress is None else self.progress.first_value

    @property
    def has_settled(self) -> Array | bool:
        """Whether the descent has reached its tolerance, or has diverged."""
        return False if self.progress is None else self.progress.has_settled


class Optimizer(NamedTuple):
    """An optax optimiser whose state is a `Descent`. With a tolerance, it stops once settled."""

    transformation: optax.GradientTransformation
    tol: Array | None = None
    """A share of the largest gradient so far, unless the gradients are `scaled` to order 1."""
    scaled: bool = False

    def init(self, params: optax.Params) -> Descent:
        leaves, progress = _by_name(self.transformation.init(params)), None
        if self.tol is not None:
            unknown = jnp.full_like(self.tol, jnp.inf)
            steepest = None if self.scaled else jnp.zeros_like(self.tol)
            progress = Progress(unknown, unknown, jnp.int32(0), steepest, jnp.array(False))
        return Descent(tuple(map(strongly_typed, leaves.values())), progress, tuple(leaves))

    def update(
        self,
        gradient: PyTree,
        state: Descent,
        params: optax.Params,
        *,
        value: Array,
        value_fn: Callable,
    ) -> tuple[PyTree, Descent]:
        """As in optax. A line search needs the objective `value_fn`, and its `value`."""
        old = self.unpacked(state, params)
        updates, new = optax.with_extra_args_support(self.transformation).update(
            gradient, old, params, value=value, grad=gradient, value_fn=value_fn
        )
        names, found = state.names or tuple(_by_name(old)), _by_name(new)
        pairs = zip(names, state.leaves, strict=True)
        leaves = tuple(strongly_typed(found[name], leaf.dtype) for name, leaf in pairs)
        if state.progress is None or self.tol is None:
            return updates, replace(state, leaves=leaves)
        progress, is_flat = _progress(state.progress, value, gradient, self.tol, _has_search(names))
        updates = jax.tree.map(lambda update: jnp.where(is_flat, 0, update), updates)
        return updates, Descent(leaves, progress, state.names)

    def unpacked(self, state: Descent, params: optax.Params) -> optax.OptState:
        """The state in the classes of the installed optax."""
        blank = jax.eval_shape(self.transformation.init, params)
        wanted = {name: leaf.shape for name, leaf in _by_name(blank).items()}
        leaves = dict(zip(state.names or wanted, state.leaves, strict=False))
        shapes = {name: leaf.shape for name, leaf in leaves.items()}
        if len(wanted) != len(state.leaves) or wanted != shapes:
            raise ValueError(
                "This state belongs to another optimizer, another shape, or another version of "
                "optax. Prepare the problem as it was, or start a new run from state.params."
            )
        return jax.tree.unflatten(jax.tree.structure(blank), [leaves[name] for name in wanted])


def penalty_at(penalty: Partial | None, params: object, n_iter: Count | None = None) -> Array | int:
    """The user's penalty on the parameters, or 0 without one. It may ask for the step's number."""
    if penalty is None:
        return 0
    if not _needs_step(penalty):
        return penalty(params)
    if n_iter is None:
        raise TypeError(
            "This method calls its penalty with the parameters alone, but penalty needs a second "
            "argument. Give that a default."
        )
    return penalty(params, jnp.asarray(n_iter, jnp.int32))


def _needs_step(penalty: Partial) -> bool:
    """Whether it needs a second argument. One with a default, as in `lambda y, w=w`, keeps that."""
    try:
        signature = inspect.signature(penalty.func)
        given = signature.bind_partial(*penalty.args, None, **penalty.keywords).arguments
    except (TypeError, ValueError):  # the call itself says what is wrong, if anything
        return False
    positional = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    return any(
        each.kind in positional and each.default is each.empty and name not in given
        for name, each in signature.parameters.items()
    )


def _progress(
    old: Progress, value: Array, gradient: PyTree, tol: Array, searches: bool
) -> tuple[Progress, Array]:
    value, gradient = lax.stop_gradient((value.astype(old.value.dtype), ravel_pytree(gradient)[0]))
    eps = jnp.finfo(value.dtype).eps
    force = lengths(gradient).astype(value.dtype) / len(gradient) ** 0.5
    steepest = None if old.steepest is None else jnp.maximum(old.steepest, force)
    force = force if steepest is None else safe_divide(force, steepest)
    # A tiny learning rate stalls too, but leaves a large gradient. A line search has no such rate.
    is_flat = (force < eps ** (1 / 3)) | (searches and steepest is not None)
    is_still = jnp.abs(value - old.value) <= 2 * eps * jnp.abs(value)
    n_stalled = jnp.where(is_still & is_flat, old.n_stalled + 1, 0)
    first = jnp.where(old.first_value == jnp.inf, value, old.first_value)
    is_done = (force <= tol) | (n_stalled >= _PATIENCE)
    return Progress(first, value, n_stalled, steepest, is_done | ~jnp.isfinite(value)), is_done


def _has_search(names: tuple[str, ...]) -> bool:
    return any(name.endswith("num_linesearch_steps") for name in names)


def _by_name(state: optax.OptState) -> dict[str, Array]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(state)}
