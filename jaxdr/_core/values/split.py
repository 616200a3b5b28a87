"""What a compiled program traces, and what is part of its identity."""

import functools
from collections.abc import Hashable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial, tree_flatten

from jaxdr._core.values.records import record, static

_TRACED = Array, np.ndarray, np.floating, np.bool_, float, Partial, jax.ShapeDtypeStruct


@record
class Split:
    """A pytree, in a form that passes through `jax.jit` with its Python values intact.

    Arrays, floats and the arguments of a `Partial` are traced. Sizes, names and functions are
    static.
    """

    _traced: list[Any]
    _layout: Any = static()
    """The tree's structure, and for each leaf None if it is traced, or else its type and value."""

    @functools.cached_property
    def tree(self) -> Any:
        (structure, fixed), traced = self._layout, iter(self._traced)
        return structure.unflatten([each[1] if each else next(traced) for each in fixed])


def split(tree: object) -> Split:
    """The traced and the static leaves of `tree`, apart."""
    leaves, structure = tree_flatten(tree, is_partial)
    traced, fixed = [], []
    for leaf in leaves:
        if is_traced := isinstance(leaf, _TRACED):
            traced.append(leaf)
        elif not isinstance(leaf, Hashable):
            raise TypeError(f"A {type(leaf).__name__} cannot be compiled. Convert it to arrays.")
        fixed.append(None if is_traced else (type(leaf), leaf))
    return Split(traced, (structure, tuple(fixed)))


def is_partial(node: object) -> bool:
    """As `is_leaf`, it keeps a user's function and its arguments in one piece."""
    return isinstance(node, Partial)
