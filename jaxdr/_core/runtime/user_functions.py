"""A user's function may read a global that has changed since its programs were compiled.

Each call of a program therefore traces the function alone, which is cheap, as the program traced
it. If it records other operations or other constants than before, the program is built again.
"""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal
from jax.tree_util import Partial

from jaxdr._core.runtime.contexts import inlines
from jaxdr._core.values.split import Split, is_partial, split
from jaxdr._core.values.tracing import is_concrete

_MOST_SIGNATURES = 8
"""One function may be called on many shapes. A change shows in the latest of them."""


@jax.tree_util.register_pytree_node_class
class UserFunction(Partial):
    """A `Partial` that notes the types of the arguments that it is traced with."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = self.args + args, self.keywords | kwargs
        if not is_concrete(given):
            _history_of(self.func).note(split(given))
        return self.func(*given[0], **given[1])

    def tree_flatten(self) -> tuple[tuple[tuple, dict[str, Any]], Callable]:
        return (self.args, self.keywords), self.func

    @classmethod
    def tree_unflatten(cls, function: Callable, parts: tuple) -> "UserFunction":
        return cls(function, *parts[0], **parts[1])

    @property
    def version(self) -> object:
        """The same object for as long as the function computes the same."""
        return _history_of(self.func).version()


def versions_in(arguments: list[Any]) -> tuple[object, ...]:
    """Those of the user's functions among these arguments, and among theirs."""
    versions: list[object] = []
    for function in [each for each in arguments if isinstance(each, Partial)]:
        if isinstance(function, UserFunction):
            versions.append(function.version)
        versions += versions_in(jax.tree.leaves((function.args, function.keywords), is_partial))
    return tuple(versions)


def fingerprint(function: Callable, given: Split) -> Hashable:
    """What `function(*args, **kwargs)` computes, for arguments of the types in `given`."""
    try:
        with jax.core.eval_context(), inlines(False):
            traced = jax.make_jaxpr(lambda given: function(*given.tree[0], **given.tree[1]))(given)
    except Exception as error:  # the real call raises it, if it matters there
        return type(error).__name__
    text = re.sub("0x[0-9a-f]+", "", str(traced))  # a new closure has a new address
    return text, *map(_identity, [*traced.consts, *constants_in(traced.jaxpr)])


def constants_in(jaxpr: Any) -> Iterator[Any]:
    """Those that are part of the code, as are the ones inside a user's own `jit`."""
    operands = [*jaxpr.outvars, *(each for step in jaxpr.eqns for each in step.invars)]
    yield from (each.val for each in operands if isinstance(each, Literal))
    for step in jaxpr.eqns:
        for part in jax.tree.leaves(list(step.params.values())):
            if hasattr(part, "eqns"):
                yield from getattr(part, "consts", ())
                yield from constants_in(getattr(part, "jaxpr", part))


@dataclasses.dataclass
class _History:
    function: Callable
    traces: dict[Hashable, tuple[Split, Hashable]] = dataclasses.field(default_factory=dict)
    current: object = dataclasses.field(default_factory=object)

    def note(self, given: Split) -> None:
        types = jax.tree.map(_type_of, given)
        leaves, structure = jax.tree.flatten(types)
        if (key := (structure, *leaves, jax.enable_x64.value)) not in self.traces:
            latest = list(self.traces.items())[1 - _MOST_SIGNATURES :]
            self.traces = dict(latest) | {key: (types, self._traced(types, key))}

    def version(self) -> object:
        if any(self._traced(types, key) != then for key, (types, then) in self.traces.items()):
            self.traces, self.current = {}, object()
        return self.current

    def _traced(self, types: Split, key: Any) -> Hashable:
        with jax.enable_x64(key[-1]):
            return fingerprint(self.function, types)


_history_of = functools.lru_cache(256)(_History)


def _type_of(leaf: Any) -> jax.ShapeDtypeStruct:
    kind = jax.typeof(leaf)
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type)


def _identity(constant: Any) -> Hashable:
    if not is_concrete(constant):
        return object()
    if isinstance(constant, jax.Array) and jax.dtypes.issubdtype(
        constant.dtype, jax.dtypes.prng_key
    ):
        constant = jax.random.key_data(constant)
    return hashlib.sha256(np.asarray(constant).tobytes()).digest()
