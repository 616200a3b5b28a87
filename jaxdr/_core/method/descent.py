"""One step of any optax optimiser, line searches included, and when to stop taking them."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxdr._core.values.numerics import lengths, safe_divide
from jaxdr._core.values.records import record, static
from jaxdr._core.values.tracing import strongly_typed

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


def first_descent(
    optimizer: optax.GradientTransformation, params: Any, tol: Any, *, is_scaled: bool = False
) -> Descent:
    """Before the first step. `tol` is a share of the largest gradient, unless it `is_scaled`."""
    leaves = _by_name(optimizer.init(params))
    progress = None
    if tol is not None:
        unknown, zero = jnp.full_like(tol, jnp.inf), jnp.zeros_like(tol)
        progress = Progress(unknown, unknown, jnp.zeros((), jnp.int32), None if is_scaled else zero)
    return Descent(tuple(map(strongly_typed, leaves.values())), progress, tuple(leaves))


def descend(
    optimizer: optax.GradientTransformation,
    objective: Callable[[Any], Array],
    params: Any,
    descent: Descent,
    tol: Any,
    *,
    reuse_search: bool = False,
) -> tuple[Any, Descent, Array]:
    """The parameters and the descent after one step down the gradient, and whether to stop.

    `reuse_search` takes the value and gradient that the last line search left behind, which halves
    the work. The optimiser must end with that search, and the objective must be the same.
    """
    blank = jax.eval_shape(optimizer.init, params)
    names = descent.names or tuple(_by_name(blank))
    state = _restored(blank, dict(zip(names, descent.leaves, strict=False)), len(descent.leaves))
    if reuse_search:
        value, gradient = optax.value_and_grad_from_state(objective)(params, state=state)
    else:
        value, gradient = jax.value_and_grad(objective)(params)
    updates, state = optax.with_extra_args_support(optimizer).update(
        gradient, state, params, value=value, grad=gradient, value_fn=objective
    )
    new, moved = _by_name(state), optax.apply_updates(params, updates)
    pairs = zip(names, descent.leaves, strict=True)
    leaves = tuple(strongly_typed(new[name], old.dtype) for name, old in pairs)
    if descent.progress is None:
        return moved, Descent(leaves, None, descent.names), jnp.array(False)
    progress, is_settled = _progress(descent.progress, value, gradient, tol, _has_search(names))
    moved = jax.tree.map(functools.partial(jnp.where, is_settled), params, moved)
    return moved, Descent(leaves, progress, descent.names), is_settled | ~jnp.isfinite(value)


def _progress(
    old: Progress, value: Array, gradient: Any, tol: Array, searches: bool
) -> tuple[Progress, Array]:
    value, gradient = lax.stop_gradient((value.astype(old.value.dtype), ravel_pytree(gradient)[0]))
    eps, force = (
        jnp.finfo(value.dtype).eps,
        lengths(gradient).astype(value.dtype) / len(gradient) ** 0.5,
    )
    steepest = None if old.steepest is None else jnp.maximum(old.steepest, force)
    force = force if steepest is None else safe_divide(force, steepest)
    # A tiny learning rate stalls too, but leaves a large gradient. A line search has no such rate.
    is_flat = (force < eps ** (1 / 3)) | (searches and steepest is not None)
    is_still = jnp.abs(value - old.value) <= 2 * eps * jnp.abs(value)
    n_stalled = jnp.where(is_still & is_flat, old.n_stalled + 1, 0)
    first = jnp.where(old.first_value == jnp.inf, value, old.first_value)
    return Progress(first, value, n_stalled, steepest), (force <= tol) | (n_stalled >= _PATIENCE)


def _has_search(names: tuple[str, ...]) -> bool:
    return any(name.endswith("num_linesearch_steps") for name in names)


def _by_name(state: Any) -> dict[str, Any]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(state)}


def _restored(blank: Any, leaves: dict[str, Array], n_leaves: int) -> Any:
    """The optimiser's state, in the classes of the installed optax."""
    wanted = {name: leaf.shape for name, leaf in _by_name(blank).items()}
    if len(wanted) != n_leaves or wanted != {name: leaf.shape for name, leaf in leaves.items()}:
        raise ValueError(
            "This state belongs to another optimizer, another shape, or another version of optax. "
            "Prepare the problem as it was, or start a new run from state.params."
        )
    return jax.tree.unflatten(jax.tree.structure(blank), [leaves[name] for name in wanted])
