"""One step of any optax optimiser, line searches included."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import optax
from jax import Array, lax


class Descent(NamedTuple):
    params: Any
    memory: tuple[Array, ...]
    value: Array
    """The objective before the step."""
    gradient: Any


def as_optimizer(optimizer: Any) -> Any:
    """An optax optimiser or None. It is static: a new object compiles again."""
    if optimizer is not None and not isinstance(optimizer, optax.GradientTransformation):
        raise TypeError(
            f"optimizer must be an optax optimiser, such as optax.adam(0.1), but is {optimizer!r}."
        )
    return optimizer


def first_memory(optimizer: optax.GradientTransformation, params: Any) -> tuple[Array, ...]:
    """The optimiser's state as bare arrays, so that a saved state names none of its classes."""
    return tuple(map(_strong, jax.tree.leaves(optimizer.init(params))))


def descend(
    optimizer: optax.GradientTransformation,
    objective: Callable[[Any], Array],
    params: Any,
    memory: tuple[Array, ...],
    *,
    reuse_search: bool = False,
) -> Descent:
    """Step down the gradient of `objective`. XLA drops the value if nothing reads it.

    `reuse_search` takes the value and gradient that the last line search left in `memory`, which
    halves the work. The optimiser must end with that search, and the objective must be the same.
    """
    state = jax.tree.unflatten(jax.tree.structure(jax.eval_shape(optimizer.init, params)), memory)
    if reuse_search:
        value, gradient = optax.value_and_grad_from_state(objective)(params, state=state)
    else:
        value, gradient = jax.value_and_grad(objective)(params)
    with jax.default_matmul_precision("highest"):
        updates, state = optax.with_extra_args_support(optimizer).update(
            gradient, state, params, value=value, grad=gradient, value_fn=objective
        )
    leaves = zip(jax.tree.leaves(state), memory, strict=True)
    memory = tuple(_strong(new, old.dtype) for new, old in leaves)
    return Descent(optax.apply_updates(params, updates), memory, value, gradient)


def _strong(leaf: Any, dtype: Any = None) -> Array:
    leaf = jax.numpy.asarray(leaf)
    if jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return leaf
    return lax.convert_element_type(leaf, dtype or leaf.dtype)
