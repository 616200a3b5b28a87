"""JAX's settings: those that our arithmetic fixes for itself, and those that are the caller's."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
from jax import Array

from jaxdr._core.runtime.platforms import platform
from jaxdr._core.values.records import is_record
from jaxdr._core.values.tracing import is_concrete

Function = TypeVar("Function", bound=Callable[..., Any])

_CONTEXTS = [each for each in vars(jax).values() if isinstance(each, type(jax.debug_nans))]

inlines = jax.make_user_context(default_value=False)
"""A nested `jit` would keep the arrays that a user's function closes over as its constants."""


def traced_once(function: Function) -> Function:
    """A nested `jax.jit`, for a function that is used twice, unless this trace `inlines`."""
    return function if inlines.value else cast(Function, jax.jit(function))


def at_full_precision(function: Function) -> Function:
    """Run `function` by NumPy's rules, at full precision, and on the device of its arguments.

    A derivative rule needs this too, since JAX traces it after the call has returned.
    """

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with (
            jax.default_matmul_precision("highest"),
            jax.numpy_rank_promotion("allow"),
            jax.numpy_dtype_promotion("standard"),
            jax.transfer_guard("allow"),  # settings go in, and flags come out
            jax.debug_infs(False),  # infinity stands for "far" and for "not yet known"
            _on_device_of(*args, *kwargs.values()),
        ):
            return function(*args, **kwargs)

    return cast(Function, call)


def _on_device_of(*arguments: object) -> contextlib.AbstractContextManager[Any]:
    held = [each for each in arguments if isinstance(each, Array) or is_record(each)]
    for leaf in jax.tree.leaves(held):
        if isinstance(leaf, Array) and is_concrete(leaf) and leaf.committed:
            devices = [each for each in leaf.devices() if each.platform != platform()]
            if devices and leaf.is_fully_addressable:
                return jax.default_device(min(devices, key=lambda each: each.id))
    return contextlib.nullcontext()


def with_these_contexts(function: Function) -> Function:
    """`function`, under the settings that hold here. Another thread would see none of them."""
    settings = [(context, context.value) for context in _CONTEXTS]

    def call(*args: Any) -> Any:
        with contextlib.ExitStack() as stack:
            for context, value in settings:
                if context.value != value:
                    stack.enter_context(context(value))
            return function(*args)

    return cast(Function, call)
