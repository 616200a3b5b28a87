"""From a call to the machine code that runs it: found on disk, or else compiled and kept there.

A program of jaxdr's own code is found by its description, before any tracing. One that calls a
user's function has no such description, so it is traced, and found by its lowered text.
"""

import contextlib
import gc
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jax.tree_util import PyTreeDef

from jaxdr._core.runtime.cache_keys import key_of, own_description
from jaxdr._core.runtime.contexts import inlines
from jaxdr._core.runtime.entries import Executable, Lowering, compiled_and_kept, loaded
from jaxdr._core.runtime.platforms import Device
from jaxdr._core.runtime.user_functions import constants_in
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


def executable_for(call: Call) -> Executable:
    """The code of a call on one device."""
    if (own := own_description((call.function, call.structure))) is None:
        return _by_lowered_text(call)
    description, objects = own
    key = key_of((description, call.leaves, call.options), call.device)
    return loaded(key, call.device, objects) or compiled_and_kept(_lowered(call), key, objects)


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
        return lowering.compiled()._replace(constants=constants)
    places = [getattr(each, "committed", False) for each in constants]
    key = key_of((text, call.leaves, call.options, places), call.device)
    found = loaded(key, call.device, [result]) or compiled_and_kept(lowering, key, [result])
    return found._replace(constants=constants)


def _own_constant(value: object) -> object:
    """As with `jax.jit`, a program keeps the values that it was traced with."""
    return jax.device_put(value.copy()) if isinstance(value, np.ndarray) else value
