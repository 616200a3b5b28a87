"""What a compiled program traces, and what is part of its identity."""

import functools
from collections.abc import Hashable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial

from jaxdr._core.values.records import record, static


@record
class Bundle:
    """Named values as one pytree. Read them as attributes.

    Arrays, floats and the arguments of a `Partial` are traced. Sizes, names and functions are
    static.
    """

    _traced: list[Any]
    _layout: Any = static()
    """The values' structure, and for each leaf None if it is traced, or else its type and value."""

    @functools.cached_property
    def _values(self) -> dict[str, Any]:
        (structure, fixed), traced = self._layout, iter(self._traced)
        return structure.unflatten([each[1] if each else next(traced) for each in fixed])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._values:
            raise AttributeError(name)
        return self._values[name]


def bundle(**values: Any) -> Bundle:
    """A `Bundle` of these values."""
    leaves, structure = jax.tree.flatten(values, lambda node: isinstance(node, Partial))
    fixed = tuple(None if _is_traced(leaf) else (type(leaf), leaf) for leaf in leaves)
    for leaf in leaves:
        if not (_is_traced(leaf) or isinstance(leaf, Hashable)):
            raise TypeError(f"A {type(leaf).__name__} cannot be compiled. Convert it to arrays.")
    return Bundle(list(filter(_is_traced, leaves)), (structure, fixed))


def rebundled(values: Bundle, **changes: Any) -> Bundle:
    """The same, but for these values."""
    return bundle(**values._values | changes)


def _is_traced(leaf: Any) -> bool:
    return isinstance(leaf, Array | np.ndarray | np.floating | np.bool_ | float | Partial)
