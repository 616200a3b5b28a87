"""JAX's settings: those that our arithmetic fixes for itself, and those that are the caller's."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
from jax import Array
from jax.core import Tracer
from jax.tree_util import tree_leaves

from jaxdr._core.runtime.platforms import Device, platform
from jaxdr._core.values.records import is_record

Function = TypeVar("Function", bound=Callable[..., Any])

_CONTEXTS = [each for each in vars(jax).values() if isinstance(each, type(jax.debug_nans))]
_FIXED: tuple[tuple[Any, object], ...] = (
    (jax.default_matmul_precision, "highest"),
    (jax.numpy_rank_promotion, "allow"),
    (jax.numpy_dtype_promotion, "standard"),
    (jax.debug_infs, False),  # infinity stands for "far" and for "not yet known"
)
_TRANSFER_GUARDS = (
    jax.transfer_guard_host_to_device,
    jax.transfer_guard_device_to_device,
    jax.transfer_guard_device_to_host,
)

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
        unmet = [context(value) for context, value in _FIXED if context.value != value]
        if any([guard.value not in (None, "allow") for guard in _TRANSFER_GUARDS]):
            unmet.append(jax.transfer_guard("allow"))  # settings go in, and flags come out
        if (device := _other_device_of(*args, *kwargs.values())) is not None:
            unmet.append(jax.default_device(device))
        if not unmet:  # as in every call inside a public one
            return function(*args, **kwargs)
        with contextlib.ExitStack() as stack:
            for context in unmet:
                stack.enter_context(context)
            return function(*args, **kwargs)

    return cast(Function, call)


def _other_device_of(*arguments: object) -> Device | None:
    """One of another platform than the default, if an argument is committed to it."""
    for leaf in arrays_in(*arguments):
        if not isinstance(leaf, Tracer) and leaf.committed:
            devices = [each for each in leaf.devices() if each.platform != platform()]
            if devices and leaf.is_fully_addressable:
                return min(devices, key=lambda each: each.id)
    return None


def arrays_in(*arguments: object) -> list[Any]:
    """The JAX arrays among the arguments and their records. A long list of rows is not searched."""
    held = [each for each in arguments if isinstance(each, Array) or is_record(each)]
    return [leaf for leaf in tree_leaves(held) if isinstance(leaf, Array)]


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
