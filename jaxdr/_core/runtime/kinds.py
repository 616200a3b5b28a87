"""Results are the kind of array that came in: JAX for JAX rows and traces, and otherwise NumPy.

Inside the library every array is a JAX array. `in_kind` converts at the boundary, both ways.
"""

import functools
import inspect
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar, cast

import jax
import numpy as np
from jax import Array

from jaxdr._core.runtime.contexts import Function
from jaxdr._core.runtime.precision import in_precision
from jaxdr._core.values.records import is_record
from jaxdr._core.values.split import is_partial
from jaxdr._core.values.tracing import is_on_host, is_traced, is_x64
from jaxdr._core.values.transfer import as_constant

T = TypeVar("T")

_ORIGINALS: dict[int, Array | np.ndarray] = {}
"""By the identity of a model's NumPy array, the array that it shows, to be used again."""


class _Twin(NamedTuple):
    """A record of NumPy arrays with JAX's in their place, and what that was made from."""

    record: Any
    parts: list[object]
    settings: tuple[object, ...]


_TWINS: weakref.WeakKeyDictionary[Any, _Twin] = weakref.WeakKeyDictionary()


def in_kind(function: Function) -> Function:
    """Give `function` its records with JAX arrays, and its caller results of the rows' kind.

    The rows are the first argument that holds data. Without any, the model decides.
    """
    names = list(inspect.signature(function).parameters)
    order = sorted(names, key=lambda name: name in ("model", "state"))

    @in_precision
    def on_jax_arrays(*args: Any, **kwargs: Any) -> Any:
        return function(*map(to_jax, args), **{name: to_jax(kwargs[name]) for name in kwargs})

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(names, args, strict=False)) | kwargs
        data = (given[name] for name in order if name != "key" and _is_data(given.get(name)))
        wants_numpy = is_numpy_kind(rows) if (rows := next(data, None)) is not None else False
        result = on_jax_arrays(*args, **kwargs)
        return to_numpy(result) if wants_numpy else jax.tree.map(_usable, result, is_leaf=is_record)

    return cast(Function, call)


def is_numpy_kind(*values: object) -> bool:
    """Whether a call on these gives NumPy results: it is not traced, and none is JAX's own."""
    return not (is_traced() or any(map(_is_jax, values)))


def to_numpy(result: T) -> T:
    """Bare arrays become the caller's own. Those in a record are read-only, and share memory."""

    def convert(node: object) -> object:
        if is_record(node):
            return jax.tree.map_with_path(_in_record, node, is_leaf=is_partial)
        return (np.array(node) if node.ndim else shown(node)) if isinstance(node, Array) else node

    return jax.tree.map(convert, result, is_leaf=is_record)


def to_jax(value: T) -> T:
    """A record with JAX arrays, or the original of one of its arrays. Anything else as it is."""
    if not is_record(value):
        return cast(T, _original_of(value))
    parts, settings = jax.tree.leaves(value), (is_x64(), jax.default_device.value)
    known = _TWINS.get(value)
    if known and known.settings == settings and [*map(id, parts)] == [*map(id, known.parts)]:
        return known.record
    leaves, structure = jax.tree.flatten(value, is_partial)
    if not any(map(_is_numpy, leaves)):
        return value
    leaves = [_original_of(leaf) for leaf in leaves]
    twin = jax.tree.unflatten(structure, [as_constant(a) if _is_numpy(a) else a for a in leaves])
    can_change = any(isinstance(leaf, np.ndarray) for leaf in leaves)
    if not (can_change or is_traced()):
        _TWINS[value] = _Twin(twin, parts, settings)
    return twin


def shown(array: Array | np.ndarray) -> Any:
    """`array` as NumPy sees it: a scalar, or a read-only array that remembers its original."""
    values = np.asarray(array)
    if not values.ndim:
        return values[()]
    view = values.view()  # JAX keeps `values` alive, and the entry below keeps JAX's array alive
    view.flags.writeable = False
    _ORIGINALS[id(view)] = array
    weakref.finalize(view, _ORIGINALS.pop, id(view))
    return view


def _original_of(value: object) -> object:
    """One of float64 is left for the call to judge, as any other such array is."""
    original = _ORIGINALS.get(id(value))
    if original is None or (original.dtype.itemsize == 8 and not is_x64()):
        return value
    if isinstance(original, np.ndarray):  # a loaded model goes to a device when it is first used
        original = _ORIGINALS[id(value)] = as_constant(original)
    return original


def _usable(leaf: Any) -> Any:
    """Without `jax_enable_x64`, JAX warns at each use of a bare float64 array."""
    is_double = isinstance(leaf, Array) and leaf.dtype == np.float64
    return leaf.astype(np.float32) if is_double and not is_x64() else leaf


def _in_record(path: jax.tree_util.KeyPath, leaf: object) -> object:
    """Private matrices, such as the training rows, stay on an accelerator."""
    if not isinstance(leaf, Array) or jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return leaf
    is_private = any(getattr(step, "name", "").startswith("_") for step in path)
    return leaf if is_private and leaf.ndim > 1 and not is_on_host(leaf) else shown(leaf)


def _is_data(value: object) -> bool:
    is_table = hasattr(value, "__len__") and not isinstance(value, str)
    return is_record(value) or (bool(value.shape) if hasattr(value, "shape") else is_table)


def _is_jax(value: object) -> bool:
    if is_record(value):
        return not any(map(_is_numpy, jax.tree.leaves(value, is_partial)))
    return isinstance(next(_first_leaves(value), None), Array)


def _first_leaves(value: object) -> Iterator[object]:
    """The leaves, without flattening all of a long nested list."""
    for part in value if isinstance(value, list | tuple) else jax.tree.leaves(value):
        yield from _first_leaves(part) if isinstance(part, list | tuple) else jax.tree.leaves(part)


def _is_numpy(leaf: object) -> bool:
    return isinstance(leaf, (np.ndarray, np.generic)) and leaf.dtype.kind in "biuf"
