"""Functions of a model and new rows as layers: batch axes, sharded rows and symbolic sizes."""

import functools
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer
from jax.sharding import NamedSharding, PartitionSpec

from jaxdr._core.checks.boundary import at_boundary, on_devices
from jaxdr._core.checks.narrow import in_pieces, is_large_and_narrow
from jaxdr._core.runtime.contexts import Function
from jaxdr._core.runtime.devices import mesh_of, over_devices
from jaxdr._core.runtime.manual_axes import taken_out
from jaxdr._core.values.numerics import take
from jaxdr._core.values.tracing import PyTree, ceil_div, is_traced

_ROW_ARGUMENTS = "x", "embedding", "data", "counts"
_SYMBOLIC_BLOCK = 128

_OfRows = Callable[[PyTree, list[Any]], Any]
"""From a model and a list of the rows and any mask of theirs, to a result for each row."""


def layer(function: Function) -> Function:
    """`public`, for a function `(model, rows, ...)` that treats each row alone."""
    of_matrix = on_devices(function)

    @functools.wraps(function)
    def call(model: Any, *args: Any, **kwargs: Any) -> Any:
        name = next((name for name in _ROW_ARGUMENTS if name in kwargs), "")
        x = args[0] if args else kwargs.get(name)
        is_plain = len(args) == 1 and not kwargs and isinstance(x, np.ndarray)
        if is_plain and is_large_and_narrow(x) and not is_traced():
            return in_pieces(functools.partial(of_matrix, model), args[0])
        if not _is_more_than_matrix(x):
            return of_matrix(model, *args, **kwargs)
        x, mask = cast(Array, x), kwargs.get("mask")
        if mask is not None and np.shape(mask) != x.shape:
            raise ValueError(f"mask must have shape {x.shape}, but has {np.shape(mask)}.")
        others = {key: kwargs[key] for key in kwargs if args or key != name}

        def of_rows(model: PyTree, rows: list[Any]) -> Any:
            masks = {"mask": rows[1]} if rows[1:] else {}
            return of_matrix(model, rows[0], *args[1:], **others | masks)

        rows = [x] if mask is None else [x, mask if isinstance(mask, Array) else np.asarray(mask)]
        return _keeping_sharding(functools.partial(_over_batch_axes, of_rows), model, rows)

    return at_boundary(cast(Function, call))


def _is_more_than_matrix(x: object) -> bool:
    """Whether these rows have batch axes, a mesh, or a symbolic number."""
    if not isinstance(x, Array | np.ndarray) or x.ndim < 2:
        return False
    has_mesh = isinstance(x, Array) and x.aval.sharding.mesh.size > 1
    return x.ndim > 2 or has_mesh or not isinstance(x.shape[0], int)


def _over_batch_axes(function: _OfRows, model: PyTree, rows: list[Any]) -> Any:
    *batch, width = rows[0].shape
    flat = [part.reshape(-1, width) if part.ndim > 2 else part for part in rows]
    if jax.export.is_symbolic_dim(flat[0].shape[0]):
        result = _in_fixed_blocks(function, model, flat)
    elif is_traced() and (mesh := mesh_of(flat[0])) is not None:
        result = over_devices(lambda share, _: (function(model, share), None), flat, mesh)[0]
    else:
        result = function(model, flat)
    return result.reshape(*batch, *result.shape[1:]) if len(batch) > 1 else result


def _in_fixed_blocks(function: _OfRows, model: PyTree, rows: list[Array]) -> Array:
    """Operations choose their form by the number of rows, so only this loop's length is open."""
    n = rows[0].shape[0]
    shape = ceil_div(n, _SYMBOLIC_BLOCK), _SYMBOLIC_BLOCK
    numbers = lax.broadcasted_iota(int, shape, 0) * shape[1] + lax.broadcasted_iota(int, shape, 1)
    blocks = [take(jnp.asarray(part), numbers, "clip") for part in rows]
    results = lax.map(functools.partial(function, model), blocks)
    return results[jnp.divmod(jnp.arange(n), _SYMBOLIC_BLOCK)]


def _keeping_sharding(function: _OfRows, model: PyTree, rows: list[Any]) -> Any:
    """Under a trace, Auto axes hide the sharding, so `function` splits the rows over them all."""
    x = rows[0]
    if not isinstance(x, Array):
        return function(model, rows)
    sharding: Any = jax.typeof(x).sharding if is_traced() else x.sharding
    spec = PartitionSpec(*tuple(getattr(sharding, "spec", ()))[: x.ndim - 1])
    if not any(spec):
        return function(model, rows)
    if is_traced():
        return _on_each_share(function, model, rows, sharding.mesh, spec)
    if x.ndim > 2 and sharding.mesh.explicit_axes:  # only one split axis survives a reshape
        flat = PartitionSpec(tuple(jax.tree.leaves(tuple(spec))))
        placed = NamedSharding(sharding.mesh, flat)
        matrices = [jnp.reshape(part, (-1, x.shape[-1]), out_sharding=placed) for part in rows]
        result = _keeping_sharding(function, model, matrices)
        placed = NamedSharding(sharding.mesh, spec)
        return jnp.reshape(result, (*x.shape[:-1], *result.shape[1:]), out_sharding=placed)
    result = function(model, rows)
    is_placeable = isinstance(result, Array)
    return jax.device_put(result, NamedSharding(sharding.mesh, spec)) if is_placeable else result


def _on_each_share(
    function: _OfRows, model: PyTree, rows: list[Any], mesh: Any, spec: PartitionSpec
) -> Array:
    """Each device applies a whole copy of the model to its own rows."""

    def is_placed(leaf: object) -> bool:
        has_mesh = isinstance(leaf, Array) and not jax.typeof(leaf).sharding.mesh.empty
        return has_mesh or isinstance(leaf, Tracer)

    leaves, rebuilt = taken_out(model, is_placed)
    specs = PartitionSpec(), spec
    arguments = [
        jax.sharding.reshard(part, NamedSharding(mesh, each))
        for part, each in zip((leaves, rows), specs, strict=True)
    ]
    return jax.shard_map(
        lambda leaves, rows: function(rebuilt(leaves), rows),
        mesh=mesh,
        in_specs=specs,
        out_specs=spec,
        axis_names=set(mesh.explicit_axes),
    )(*arguments)
