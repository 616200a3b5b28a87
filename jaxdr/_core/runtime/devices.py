"""Rows split over the devices of a mesh, for the row-block primitive and the input checks."""

import contextvars
import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import AxisType, PartitionSpec

from jaxdr._core.runtime.contexts import arrays_in
from jaxdr._core.values.tracing import PyTree, ceil_div

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_IS_ONE_SHARE = jax.make_user_context(default_value=False)
n_devices_of_call = contextvars.ContextVar("n_devices", default=1)
"""Those over which the arguments of the public call are split."""


def mesh_of(tree: PyTree) -> Any:
    """The mesh of Auto axes that the arrays live on, unless this is already one device's share."""
    if _IS_ONE_SHARE.value or jax.sharding.get_abstract_mesh().manual_axes:
        return None
    meshes = (jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(tree))
    return next((mesh for mesh in meshes if mesh.are_all_axes_auto and mesh.size > 1), None)


def over_devices(
    work: Callable[[PyTree, Array], tuple[PyTree, PyTree]], rows: PyTree, mesh: Any
) -> PyTree:
    """Give each device its share of `rows`, and a whole copy of whatever `work` closes over."""
    n_rows = len(jax.tree.leaves(rows)[0])
    n_each = ceil_div(n_rows, mesh.size)
    n_spare = n_each * mesh.size - n_rows

    def pad(part: Array) -> Array:
        return jnp.pad(part, [(0, n_spare)] + [(0, 0)] * (part.ndim - 1), mode="edge")

    inputs = jax.tree.map(pad, rows) if n_spare else rows, jnp.arange(n_rows + n_spare) < n_rows
    shares = jax.tree.map(lambda a: jax.ShapeDtypeStruct((n_each, *a.shape[1:]), a.dtype), inputs)
    # Traced out here, since code inside shard_map may not index an array that it closes over.
    with _IS_ONE_SHARE(True):
        program, results = jax.make_jaxpr(jax.jit(work), return_shape=True)(*shares)

    def on_one_device(constants: list[Array], inputs: PyTree) -> tuple[PyTree, PyTree]:
        leaves = jax.core.eval_jaxpr(program.jaxpr, constants, *jax.tree.leaves(inputs))
        per_row, total = jax.tree.unflatten(jax.tree.structure(results), leaves)
        return per_row, lax.psum(total, mesh.axis_names)

    split, whole = PartitionSpec(mesh.axis_names), PartitionSpec()
    per_row, total = jax.shard_map(
        on_one_device, mesh=mesh, in_specs=(whole, split), out_specs=(split, whole), check_vma=False
    )(program.consts, inputs)
    return jax.tree.map(lambda part: part[:n_rows], per_row), total


def on_every_device(tree: PyTree) -> PyTree:
    """A whole copy on each device, for serial work that the compiler would split badly."""
    mesh = mesh_of(tree)
    if mesh is None:
        return tree
    return lax.with_sharding_constraint(tree, jax.sharding.NamedSharding(mesh, PartitionSpec()))


def without_explicit_split(x: Array) -> Array:
    """`x` in a form on which any operation works. Explicit axes would demand a choice at each.

    They become Auto axes, which moves no data. `jax.set_mesh` rules that out, so there each device
    gets a whole copy, unless the caller is `splitting`.
    """
    mesh = jax.typeof(x).sharding.mesh
    if not mesh.explicit_axes:
        return x
    if jax.sharding.get_abstract_mesh().explicit_axes:
        return jax.sharding.reshard(x, PartitionSpec())
    with _auto_axes(mesh):
        return jax.sharding.reshard(x, PartitionSpec())


def splitting(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Let `function` split its work under `jax.set_mesh` with Explicit axes too.

    It runs with Auto axes, and each device gets the whole of its result.
    """

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        token = n_devices_of_call.set(_n_devices_of(*args, *kwargs.values()))
        try:
            return with_auto_axes(*args, **kwargs)
        finally:
            n_devices_of_call.reset(token)

    def with_auto_axes(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        mesh = jax.sharding.get_abstract_mesh()
        if not mesh.explicit_axes:
            return function(*args, **kwargs)
        with _auto_axes(mesh):
            args, kwargs = jax.tree.map(
                lambda leaf: without_explicit_split(leaf) if isinstance(leaf, Array) else leaf,
                (args, kwargs),
                is_leaf=lambda node: isinstance(node, list),
            )
            result = function(*args, **kwargs)
        return jax.tree.map(
            lambda leaf: (
                jax.sharding.reshard(leaf, PartitionSpec()) if isinstance(leaf, Array) else leaf
            ),
            result,
        )

    return call


def _n_devices_of(*arguments: object) -> int:
    sizes = [leaf.aval.sharding.mesh.size for leaf in arrays_in(*arguments)]
    return max([n_devices_of_call.get(), *sizes])


def placed_like(tree: PyTree, source: PyTree) -> PyTree:
    """Arrays that the host has laid out from `source`, split by rows over its mesh."""
    if mesh_of(source) is None:
        return tree
    mesh = jax.tree.leaves(source)[0].sharding.mesh
    is_even = len(jax.tree.leaves(tree)[0]) % mesh.size == 0
    spec = PartitionSpec(mesh.axis_names if is_even else None)
    return jax.device_put(tree, jax.sharding.NamedSharding(mesh, spec))


def _auto_axes(mesh: Any) -> Any:
    automatic = mesh.update_axis_types(dict.fromkeys(mesh.axis_names, AxisType.Auto))
    return jax.sharding.use_abstract_mesh(automatic)
