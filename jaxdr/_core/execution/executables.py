"""From a call to the machine code that runs it: found on disk, or else compiled and kept there.

A program of jaxdr's own code is found by its description, before any tracing. One that calls a
user's function has no such description, so it is traced, and found by its lowered text.
"""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jax.tree_util import PyTreeDef

from jaxdr._core.execution.ahead import calls_of, taken_sequel
from jaxdr._core.execution.contexts import inlines
from jaxdr._core.execution.disk import cache_folder, has_entry
from jaxdr._core.execution.entries import Executable, Lowering, compiled_and_kept, loaded
from jaxdr._core.execution.keys import key_of, own_description
from jaxdr._core.execution.platforms import Device
from jaxdr._core.execution.prefetch import note_in_order
from jaxdr._core.execution.process import in_background, result_of
from jaxdr._core.execution.user_functions import constants_in
from jaxdr._core.values.split import Split
from jaxdr._core.values.tracing import PyTree


def applied(function: Callable[..., PyTree], donated: Split, rest: Split) -> PyTree:
    args, kwargs = rest.tree
    return function(*donated.tree, *args, **kwargs)


class Call(NamedTuple):
    """All that decides a program, but for JAX's settings."""

    function: Callable[..., PyTree]
    structure: PyTreeDef
    """Of two `Split`s: the arguments that are donated, and the others with the keywords."""
    leaves: tuple[jax.ShapeDtypeStruct, ...]
    options: tuple[tuple[str, object], ...]
    device: Device

    def run(self, *leaves: Array) -> PyTree:
        return applied(self.function, *self.structure.unflatten(leaves))

    def jitted(self, function: Callable[..., PyTree]) -> jax.stages.Wrapped:
        """`function`, whose first arguments are the leaves, as this call is to be compiled."""
        function.__name__ = self.function.__name__
        donated = tuple(range(self.structure.children()[0].num_leaves))
        return jax.jit(function, donate_argnums=donated, compiler_options=dict(self.options))


_AHEAD: dict[str, Future[Executable]] = {}
"""By key, the programs that were last compiled before their turn."""


def executable_for(call: Call) -> Executable:
    """The code of a call on one device."""
    sequel = taken_sequel()
    if (own := _own_key(call)) is None:
        return _by_lowered_text(call)
    key, objects = own
    if (early := _AHEAD.pop(key, None)) and not early.exception():
        if folder := cache_folder():
            note_in_order(folder, key)
        return early.result()
    if found := loaded(key, call.device, objects):
        return found
    lowering = _lowered(call)
    first = in_background(functools.partial(compiled_and_kept, lowering, key, objects))
    if sequel is not None:
        _compile_ahead(calls_of(sequel, lowering.result.unflatten(lowering.lowered.out_info)))
    return result_of(first)


def _compile_ahead(calls: list[Call]) -> None:
    started = {}
    for call in calls:
        with contextlib.suppress(Exception):  # the call raises it again, in its turn
            if (own := _own_key(call)) and not has_entry(own[0]):
                work = functools.partial(compiled_and_kept, _lowered(call), *own)
                started[own[0]] = in_background(work)
    wait(started.values())
    _AHEAD.clear()
    _AHEAD.update(started)


def _own_key(call: Call) -> tuple[str, list[object]] | None:
    """The key of a call of jaxdr's own code, and the objects that it describes."""
    if (own := own_description((call.function, call.structure))) is None:
        return None
    description, objects = own
    return key_of((description, call.leaves, call.options), call.device), objects


def _lowered(call: Call) -> Lowering:
    results: list[PyTreeDef] = []

    def flat(*leaves: Array) -> list[Array]:
        leaves_out, structure = jax.tree.flatten(call.run(*leaves))
        results.append(structure)
        return leaves_out

    with _collector_paused():
        lowered = call.jitted(flat).lower(*call.leaves)
    return Lowering(lowered, lowered.as_text(), results[0])


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """A trace makes so many objects that Python would search the whole heap for garbage."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _by_lowered_text(call: Call) -> Executable:
    """The arrays that the user's code closes over become arguments, so that no entry holds them."""

    def run(*leaves: Array) -> PyTree:
        return call.run(*leaves)

    run.__name__ = call.function.__name__
    with inlines(True):
        traced, shapes = jax.make_jaxpr(run, return_shape=True)(*call.leaves)
    jaxpr, n_leaves = traced.jaxpr, len(call.leaves)

    def flat(*leaves: Array) -> list[Array]:
        return jax.core.eval_jaxpr(jaxpr, leaves[n_leaves:], *leaves[:n_leaves])

    constants = tuple(map(_own_constant, traced.consts))
    lowered = call.jitted(flat).lower(*call.leaves, *constants)
    text, result = lowered.as_text(), jax.tree.structure(shapes)
    lowering = Lowering(lowered, text, result)
    if jaxpr.effects or "callback" in text or any(map(np.ndim, constants_in(jaxpr))):
        return result_of(in_background(lowering.compiled))._replace(constants=constants)
    places = [getattr(each, "committed", False) for each in constants]
    key = key_of((text, call.leaves, call.options, places), call.device)
    compile_it = functools.partial(compiled_and_kept, lowering, key, [result])
    found = loaded(key, call.device, [result]) or result_of(in_background(compile_it))
    return found._replace(constants=constants)


def _own_constant(value: object) -> object:
    """As with `jax.jit`, a program keeps the values that it was traced with."""
    return jax.device_put(value.copy()) if isinstance(value, np.ndarray) else value
