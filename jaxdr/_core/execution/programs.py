"""Compiled programs: quickly made for small data, kept on disk, and freed when out of use."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
from jax import Array
from jax.custom_batching import sequential_vmap
from jax.extend.core import get_opaque_trace_state
from jax.sharding import NamedSharding

from jaxdr._core.execution.ahead import noted_calls
from jaxdr._core.execution.contexts import Function, at_full_precision, inlines
from jaxdr._core.execution.devices import on_every_device
from jaxdr._core.execution.executables import Call, applied, executable_for
from jaxdr._core.execution.machine import n_threads
from jaxdr._core.execution.platforms import Device, default_device, platform
from jaxdr._core.execution.process import awaited, in_background, refuse_fork, result_of
from jaxdr._core.execution.user_functions import versions_in
from jaxdr._core.values.names import as_argument
from jaxdr._core.values.numerics import Boolean
from jaxdr._core.values.split import Split, split
from jaxdr._core.values.tracing import PyTree, is_concrete

T = TypeVar("T")

MOST_PROGRAMS = 128
"""Each holds memory maps, of which Linux allows a process 65,530."""
_SMALL_BYTES, _SMALL_ROWS = 2**20, 2**14
"""On less input than this, XLA's last optimisations take longer than they save."""
_FEW_ROWS, _MINOR_BYTES = 2**10, 2**27
_ONE_CORE = (("xla_disable_hlo_passes", "cpu-parallel-task-assigner"),)

runs_long = jax.make_user_context(default_value=False)
"""Thousands of steps on small arrays lose more by XLA's older code than they save in compiling."""

with jax.ensure_compile_time_eval():
    _OUTSIDE_A_TRACE = get_opaque_trace_state()


def compiled(
    function: Function,
    *,
    donates: bool = False,
    is_fine_grained: bool = False,
    is_light: bool = False,
    is_minor: bool = False,
) -> Function:
    """`jax.jit`, with the arguments split as in a `Split`. It `donates` the first, if asked.

    A program `is_fine_grained` if its steps are so short that waking a second core slows them.
    """

    @at_full_precision
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        refuse_fork()
        args = tuple(map(as_argument, args))
        given = split(args[:donates]), split((args[donates:], kwargs))
        leaves, structure = jax.tree.flatten(given)
        is_double = any(isinstance(a, Array) and a.dtype == np.float64 for a in leaves)
        # A piece of a problem that was prepared in float64 is called without `jax_enable_x64`.
        with jax.enable_x64() if is_double else contextlib.nullcontext():
            return run(given, leaves, structure)

    def run(given: tuple[Split, Split], leaves: list[Array], structure: Any) -> Any:
        if is_traced() and inlines.value:
            first, rest = jax.tree.unflatten(structure, [jnp.asarray(leaf) for leaf in leaves])
            return applied(function, first, rest)
        versions = versions_in([each._traced for each in given])
        if is_traced():
            return _inner_program(function, structure, _shapes(leaves), versions)(*given)
        options = _options(leaves, is_light, is_minor)
        options += _ONE_CORE * (is_fine_grained and platform() == "cpu")
        device = _sole_device(leaves)
        types = _shapes(leaves) if device is None else tuple(map(_type_of, leaves))
        program = Call(function, structure, types, options, device)
        if (noted := noted_calls.get()) is not None:
            return noted.extend([program] * (device is not None))
        try:
            return _program(program, (_context.eval_shape()._layout, versions))(*leaves)
        except jax.errors.JaxRuntimeError as error:
            if "Out of memory" not in str(error):
                raise
            raise ValueError(
                "This job needs more memory than can be had here. Use fewer rows or smaller "
                "settings, or free some memory."
            ) from error

    return cast(Function, call)


def compiled_lightly(function: Function) -> Function:
    """`compiled`, for a stage that a fit runs once, and that takes milliseconds on a small table.

    There XLA optimises nothing, and so compiles it two or three times as soon.
    """
    return compiled(function, is_light=True)


def compiled_quickly(function: Function) -> Function:
    """`compiled_lightly`, for a stage that is a minor part of a large fit too.

    There it compiles in half the time, and runs up to a third longer.
    """
    return compiled(function, is_light=True, is_minor=True)


def at_compile_time(function: Function) -> Function:
    """For a function of settings: if they are known, a trace gets its result as a constant."""

    @functools.wraps(function)
    def call(*args: object) -> object:
        if not (is_traced() and is_concrete(args)):
            return function(*args)
        with jax.core.eval_context():
            return function(*args)

    return cast(Function, call)


def is_traced() -> bool:
    """Whether this runs under `jit`, `vmap` or `grad`, even if on constants."""
    return bool(get_opaque_trace_state() != _OUTSIDE_A_TRACE)


def _built(call: Call, context: object) -> Any:
    """A program for one shape alone, so that dropping it frees that shape's code."""
    if call.device is not None:
        return executable_for(call)
    jitted, is_compiled = call.jitted(lambda *leaves: call.run(*leaves)), _is_debugged()

    def run(*leaves: Array) -> PyTree:
        nonlocal is_compiled
        if not is_compiled:  # where the process can wait for it after Ctrl-C
            is_compiled = bool(result_of(in_background(jitted.lower(*leaves).compile)))
        return awaited(jitted, *leaves)

    return run


_program = functools.lru_cache(MOST_PROGRAMS)(_built)


@functools.lru_cache(2 * MOST_PROGRAMS)
def _inner_program(
    function: Callable, structure: object, shapes: object, versions: object
) -> Callable:
    def run(first: Split, rest: Split) -> PyTree:
        return applied(function, first, rest)

    run.__name__ = function.__name__
    return jax.jit(run)


@jax.jit
def _context() -> Split:
    """A new object whenever JAX would trace again: for other settings, or by `clear_caches`."""
    return split(object())


def _sole_device(leaves: list[Array]) -> Device:
    """The one device that a call runs on. None leaves it to `jax.jit`: meshes, and debugging."""
    if _is_debugged() or jax.process_count() > 1 or not jax.sharding.get_abstract_mesh().empty:
        return None
    shardings = {leaf.sharding for leaf in leaves if getattr(leaf, "committed", False)}
    if not shardings:
        return default_device()
    devices = [device for each in shardings for device in each.device_set]
    has_mesh = any(isinstance(each, NamedSharding) for each in shardings)
    return devices[0] if len(devices) == 1 and not has_mesh else None


def _is_debugged() -> bool:
    return bool(cast(Any, jax.config).jax_disable_jit or jax.debug_nans.value)


def _shapes(leaves: list[Array]) -> tuple:
    return tuple((np.shape(leaf), getattr(leaf, "dtype", None)) for leaf in leaves)


def _type_of(leaf: Array) -> jax.ShapeDtypeStruct:
    kind, place = jax.typeof(leaf), leaf.sharding if getattr(leaf, "committed", False) else None
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype, sharding=place, weak_type=kind.weak_type)


def _options(leaves: list[Array], is_light: bool, is_minor: bool) -> tuple[tuple[str, object], ...]:
    """For small input, the options that halve the time to compile."""
    arrays = [leaf for leaf in leaves if hasattr(leaf, "size")]
    n_bytes = sum(each.size * each.dtype.itemsize for each in arrays)
    n_rows = max((size for leaf in leaves for size in np.shape(leaf)), default=0)
    is_small = n_bytes <= _SMALL_BYTES and n_rows <= _SMALL_ROWS
    if platform() != "cpu" or not (is_small or (is_minor and n_bytes <= _MINOR_BYTES)):
        return ()
    tallest = max((len(leaf) for leaf in leaves if np.ndim(leaf) == 2), default=0)
    is_brief = (
        is_light and is_small and tallest <= _FEW_ROWS and n_rows < 4 * _FEW_ROWS
    )  # a graph is longer
    level = 0 if is_brief or jax.config.read("jax_disable_most_optimizations") else 1
    has_old_emitters = jaxlib.__version__.startswith("0.10.")  # an unknown option is an error
    older = [("xla_cpu_use_fusion_emitters", False)] * (has_old_emitters and not runs_long.value)
    n_parts = ("xla_cpu_parallel_codegen_split_count", min(n_threads(), 32))
    return ("xla_backend_optimization_level", level), n_parts, *older


def in_turn(
    function: Function, *, is_fine_grained: bool = False, is_light: bool = False
) -> Function:
    """`compiled`, for a loop of many small updates, which is neither batched nor split.

    `vmap` takes a batch's members one by one, or the loop would copy its whole state on every trip.
    Each device of a mesh gets a whole copy of the arguments.
    """

    @functools.wraps(function)
    def call(*args: object) -> object:
        return sequential_vmap(lambda given: function(*given.tree))(on_every_device(split(args)))

    return cast(Function, compiled(call, is_fine_grained=is_fine_grained, is_light=is_light))


def careful_if_needed(program: Callable[[bool], tuple[T, Boolean]]) -> T:
    """The result of `program(is_careful)`, which also says whether it needed more care.

    Few inputs do, so an eager call compiles the careful form only after the quick one has failed.
    """
    result, needs_care = program(is_traced())
    return program(True)[0] if not is_traced() and needs_care else result
