"""Running inside the caller's `jax.shard_map`, whose types say over which axes a value varies.

A loop there must not turn a constant into a varying value, as nearly all of ours do. Work that
never communicates has no use for those types, so they are taken off on the way in, and put on again
on the way out.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import jax
from jax import Array, lax
from jax.core import Tracer
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxdr._core.runtime.contexts import Function
from jaxdr._core.values.tracing import PyTree

_Axes = frozenset[Any]

# The identity. Unlike `lax.pcast`, it can drop an axis, and its transpose sums over no devices.
_retype = Primitive("retype_varying_axes")
_retype.def_impl(lambda x, before, after: x)
_retype.def_abstract_eval(
    lambda x, before, after: x.update(
        sharding=x.sharding.update(mesh=jax.sharding.get_abstract_mesh()),
        manual_axis_type=x.manual_axis_type.update(varying=after),
    )
)
ad.deflinear2(_retype, lambda ct, _, before, after: [_retype.bind(ct, before=after, after=before)])
batching.defvectorized(_retype)
mlir.register_lowering(_retype, lambda _, x, before, after: [x])


def on_each_device(function: Function) -> Function:
    """`function`, whose results vary over every axis that one of its arguments varies over.

    A call with an `axis_name` communicates, so it keeps the types.
    """

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not jax.sharding.get_abstract_mesh().manual_axes or kwargs.get("axis_name") is not None:
            return function(*args, **kwargs)
        traced, rebuilt = taken_out((args, kwargs), lambda leaf: isinstance(leaf, Tracer))
        if not (axes := frozenset().union(*map(_varying_axes, traced))):
            return function(*args, **kwargs)

        def of_leaves(leaves: list[Array]) -> list[Array]:
            nonlocal as_result
            args, kwargs = rebuilt(leaves)
            arrays, as_result = taken_out(function(*args, **kwargs), lambda a: isinstance(a, Array))
            return arrays

        as_result: Any = None  # a problem holds sizes and functions too, which stay as they are

        # One program, since an eager shard_map would take the untyped values for equal ones.
        arrays = jax.jit(functools.partial(_untyped_call, of_leaves, axes))(traced)
        return as_result(arrays)

    return cast(Function, call)


def taken_out(
    tree: PyTree, is_wanted: Callable[[Any], bool]
) -> tuple[list[Any], Callable[[list[Any]], PyTree]]:
    """Some leaves of `tree`, and a function that gives the tree with others in their place."""
    leaves, structure = jax.tree.flatten(tree)
    places = [place for place, leaf in enumerate(leaves) if is_wanted(leaf)]

    def rebuilt(others: list[Any]) -> PyTree:
        changed = dict(zip(places, others, strict=True))
        return jax.tree.unflatten(structure, [changed.get(*each) for each in enumerate(leaves)])

    return [leaves[place] for place in places], rebuilt


def _untyped_call(
    function: Callable[..., list[Array]], axes: _Axes, traced: list[Array]
) -> list[Array]:
    untyped = [_untyped(leaf, axes) for leaf in traced]
    program = jax.make_jaxpr(function)(untyped)
    if any(map(_varying_axes, program.consts)):  # a user's function has closed over typed values
        return function(traced)
    constants = [
        _untyped(each, axes) if isinstance(each, Tracer) else each for each in program.consts
    ]
    leaves = jax.core.eval_jaxpr(program.jaxpr, constants, *untyped)
    return [_retype.bind(leaf, before=frozenset(), after=axes) for leaf in leaves]


def _untyped(leaf: Array, axes: _Axes) -> Array:
    """The cast comes first, so that the gradient of a shared value is summed over the devices."""
    varying = lax.pcast(leaf, tuple(axes - _varying_axes(leaf)), to="varying")
    return _retype.bind(varying, before=axes, after=frozenset())


def _varying_axes(leaf: Any) -> _Axes:
    return frozenset(jax.typeof(leaf).manual_axis_type.varying)
