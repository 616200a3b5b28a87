"""Compiled programs: quickly made for small data, kept on disk, and freed when out of use."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax._src.config import trace_context
from jax.custom_batching import sequential_vmap
from jax.extend.backend import register_backend_cache
from jax.sharding import NamedSharding

from jaxdr._core.runtime.contexts import Function, at_full_precision, inlines
from jaxdr._core.runtime.devices import on_every_device
from jaxdr._core.runtime.executables import Call, applied, executable_for
from jaxdr._core.runtime.platforms import Device, default_device
from jaxdr._core.runtime.process import (
    awaited,
    compiled_from,
    refuse_fork,
)
from jaxdr._core.runtime.roles import IN_TURN, Role, options_for
from jaxdr._core.runtime.user_functions import versions_in
from jaxdr._core.values.names import as_argument
from jaxdr._core.values.split import Split, split
from jaxdr._core.values.tracing import PyTree, is_concrete, is_traced, is_x64

T = TypeVar("T")
_Type = tuple[Any, Any]
"""An argument's abstract value, and its sharding if it is committed to that."""
_DOUBLE = np.dtype(np.float64)
_NOTHING = split(())

MOST_PROGRAMS = 128
"""Each holds memory maps, of which Linux allows a process 65,530."""


@overload
def compiled(function: Function, role: Role = ..., *, donates: bool = ...) -> Function: ...
@overload
def compiled(function: Role, *, donates: bool = ...) -> Callable[[Function], Function]: ...
def compiled(function: Any, role: Role = Role.KERNEL, *, donates: bool = False) -> Any:
    """`jax.jit`, as `@compiled` or `@compiled(role)`, with the arguments split as in a `Split`.

    It `donates` the first argument, if asked.
    """
    if isinstance(function, Role):
        return functools.partial(compiled, role=function, donates=donates)
    program = _compiled(_in_turn(function) if role in IN_TURN else function, role, donates)
    program.role = role
    return _at_compile_time(program) if role is Role.CONSTANT else program


def _compiled(function: Callable, role: Role, donates: bool) -> Any:
    @at_full_precision
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        refuse_fork()
        args = tuple(map(as_argument, args))
        given = split(args[:1]) if donates else _NOTHING, split((args[donates:], kwargs))
        leaves, structure = jax.tree.flatten(given)
        # A piece of a problem that was prepared in float64 is called without `jax_enable_x64`.
        if not is_x64() and any([isinstance(a, Array) and a.dtype is _DOUBLE for a in leaves]):
            with jax.enable_x64():
                return run(given, leaves, structure)
        return run(given, leaves, structure)

    def run(given: tuple[Split, Split], leaves: list[Array], structure: Any) -> Any:
        if is_traced() and inlines.value:
            first, rest = jax.tree.unflatten(structure, [jnp.asarray(leaf) for leaf in leaves])
            return applied(function, first, rest)
        versions = versions_in([*given[0]._traced, *given[1]._traced])
        if is_traced():
            return _inner_program(function, structure, _shapes(leaves), versions)(*given)
        types, context = tuple(map(_type_of, leaves)), (trace_context(), _is_debugged(), versions)
        try:
            return _program(function, role, structure, types, context)(*leaves)
        except jax.errors.JaxRuntimeError as error:
            if "Out of memory" not in str(error):
                raise
            raise ValueError(
                "This job needs more memory than can be had here. Use fewer rows or smaller "
                "settings, or free some memory."
            ) from error

    return call


def _in_turn(function: Callable) -> Callable:
    """`vmap` takes a batch's members one by one, or a loop would copy its whole state each trip.

    Each device of a mesh gets a whole copy of the arguments.
    """

    @functools.wraps(function)
    def call(*args: object) -> object:
        return sequential_vmap(lambda given: function(*given.tree))(on_every_device(split(args)))

    return call


def _at_compile_time(function: Callable) -> Callable:
    @functools.wraps(function)
    def call(*args: object) -> object:
        if not (is_traced() and is_concrete(args)):
            return function(*args)
        with jax.core.eval_context():
            return function(*args)

    return call


def _built(
    function: Callable, role: Role, structure: Any, types: tuple[_Type, ...], context: object
) -> Any:
    """A program for one shape alone, so that dropping it frees that shape's code."""
    leaves = tuple(
        jax.ShapeDtypeStruct(kind.shape, kind.dtype, sharding=place, weak_type=kind.weak_type)
        for kind, place in types
    )
    device = _sole_device({place for _, place in types if place is not None})
    call = Call(function, structure, leaves, options_for(role, leaves), device)
    if call.device is not None:
        return executable_for(call)
    jitted, is_compiled = call.jitted(lambda *leaves: call.run(*leaves)), _is_debugged()

    def run(*leaves: Array) -> PyTree:
        nonlocal is_compiled
        if not is_compiled:
            is_compiled = bool(compiled_from(jitted.lower(*leaves)))
        return awaited(jitted, *leaves)

    return run


_program = functools.lru_cache(MOST_PROGRAMS)(_built)
register_backend_cache(_program, "jaxdr")  # for `jax.clear_caches`


@functools.lru_cache(2 * MOST_PROGRAMS)
def _inner_program(
    function: Callable, structure: object, shapes: object, versions: object
) -> Callable:
    def run(first: Split, rest: Split) -> PyTree:
        return applied(function, first, rest)

    run.__name__ = function.__name__
    return jax.jit(run)


def _sole_device(shardings: set[Any]) -> Device:
    """The one device that a call runs on. None leaves it to `jax.jit`: meshes, and debugging."""
    if _is_debugged() or jax.process_count() > 1 or not jax.sharding.get_abstract_mesh().empty:
        return None
    if not shardings:
        return default_device()
    devices = [device for each in shardings for device in each.device_set]
    has_mesh = any(isinstance(each, NamedSharding) for each in shardings)
    return devices[0] if len(devices) == 1 and not has_mesh else None


def _is_debugged() -> bool:
    return bool(cast(Any, jax.config).jax_disable_jit or jax.debug_nans.value)


def _shapes(leaves: list[Array]) -> tuple:
    return tuple((np.shape(leaf), getattr(leaf, "dtype", None)) for leaf in leaves)


def _type_of(leaf: Any) -> _Type:
    if isinstance(leaf, Array):
        return leaf.aval, leaf.sharding if leaf.committed else None
    return jax.typeof(leaf), None
