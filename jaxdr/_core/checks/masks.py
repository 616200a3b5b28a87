"""The `where` argument: the kept rows move to the front, and their results move back.

A concrete mask drops the other rows. A traced one cannot change a shape, so it turns them into
padding: copies of kept rows, after a traced count.
"""

import dataclasses
from typing import Any, TypeVar, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.checks.frames import refuse_container
from jaxdr._core.checks.inputs import ArrayLike, as_array
from jaxdr._core.checks.padding import placed_as
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.runtime.devices import without_explicit_split
from jaxdr._core.values.numerics import take
from jaxdr._core.values.records import record, static, with_fields
from jaxdr._core.values.status import Flag
from jaxdr._core.values.tracing import is_concrete, is_on_host
from jaxdr._core.values.transfer import as_constant

T = TypeVar("T")

TOO_FEW_KEPT = Flag(
    "too_few_rows",
    "where keeps too few rows for these settings. Keep more rows, or ask for fewer clusters, "
    "components or neighbours.",
    fatal=True,
)


@record(saved_as="jaxdr.RowMask")
class RowMask:
    """Which of the caller's rows a fit works on."""

    is_kept: Array
    sources: Array
    """For each row of the fit, the caller's row that it holds."""
    is_padded: bool = static()
    """Whether copies follow the kept rows."""

    @property
    def count(self) -> Array:
        """The kept rows. It is at least 1, so that a fit of none reaches its flag."""
        return jnp.maximum(self.is_kept.sum(dtype=jnp.int32), 1)


def as_mask(where: ArrayLike | None) -> RowMask | None:
    """A checked `where`."""
    if where is None:
        return None
    is_traced = not is_concrete(where)
    is_kept: Any = without_explicit_split(jnp.asarray(where)) if is_traced else np.array(where)
    if is_kept.dtype != bool or is_kept.ndim != 1:
        raise TypeError(
            f"where must hold one boolean for each row, but is {is_kept.dtype}"
            f"{list(is_kept.shape)}. For several masks, use jax.vmap."
        )
    if not is_traced:
        if not is_kept.any():
            raise ValueError(TOO_FEW_KEPT.message)
        sources = np.flatnonzero(is_kept).astype(np.int32)
        return RowMask(as_constant(is_kept), as_constant(sources), False)
    rows, counts = jnp.arange(len(is_kept), dtype=jnp.int32), jnp.cumsum(is_kept, dtype=jnp.int32)
    slots = jnp.where(is_kept, counts - 1, len(rows))
    in_front = jnp.zeros_like(rows).at[slots].set(rows, mode="drop")
    return RowMask(is_kept, take(in_front, rows % jnp.maximum(counts[-1], 1)), True)


def refuse_mask(mask: RowMask | None, what: str, remedy: str) -> None:
    """For an argument that a mask of rows cannot be applied to."""
    if mask is not None:
        raise ValueError(f"where cannot be combined with {what}. {remedy}.")


def kept_rows_of(mask: RowMask | None, values: ArrayLike, name: str) -> ArrayLike:
    """The rows of an unchecked argument that the fit works on. The others are never read."""
    if mask is None or values is None:
        return values
    refuse_container(values, name)
    if is_sparse(values):
        refuse_mask(mask, "sparse rows", f"Pass {name}[where], or {name}.todense()")
    shape = (len(values),) if isinstance(values, list | tuple) else np.shape(values)
    if shape[:1] != mask.is_kept.shape:
        raise ValueError(
            f"where has {len(mask.is_kept)} entries, but {name} has shape {shape}. They must have "
            "the same number of rows."
        )
    if mask.is_padded or isinstance(values, Array) or not is_concrete(values):
        return _at(as_array(values, name)[0], mask.sources)
    sources = np.asarray(mask.sources)
    if isinstance(values, list | tuple):
        return [values[row] for row in sources]
    return cast(Any, getattr(values, "iloc", values))[sources]


def put_back(mask: RowMask | None, values: Any, axis: int = 0) -> Any:
    """Results for the fit's rows, in the caller's rows. The others get -1, False or 0."""
    if mask is None:
        return values
    on_host = is_on_host(values) and is_on_host(mask.is_kept)  # where it compiles nothing
    xp: Any = np if on_host else jnp
    is_kept = xp.asarray(mask.is_kept)
    spread = xp.take(xp.asarray(values), _ranks(mask, xp), axis)
    is_kept = is_kept if axis else is_kept.reshape(-1, *[1] * (values.ndim - 1))
    filled = xp.where(is_kept, spread, xp.asarray(-(values.dtype.kind == "i"), values.dtype))
    return placed_as(filled, values) if on_host else filled


def unmasked(model: T, mask: RowMask | None) -> T:
    """A model whose fields have the caller's rows. One that new rows search in keeps the mask."""
    if mask is None:
        return model
    fields = {
        name: put_back(mask, getattr(model, name), axis) for name, axis in _row_axes(model).items()
    }
    return with_fields(model, **fields, **({"_mask": mask} if hasattr(model, "_mask") else {}))


def as_fitted(model: T) -> T:
    """The inverse of `unmasked`. Its `_mask` is None unless there is padding."""
    if (mask := getattr(model, "_mask", None)) is None:
        return model
    fields = {
        name: _at(getattr(model, name), mask.sources, axis)
        for name, axis in _row_axes(model).items()
    }
    return with_fields(model, **fields, _mask=mask if mask.is_padded else None)


def n_training_rows(model: Any) -> Array | None:
    """For a model `as_fitted`: how many of its rows are no padding, or None if none is."""
    mask = getattr(model, "_mask", None)
    return None if mask is None else mask.count


def without_masked_rows(model: T, name: str) -> T:
    """`as_fitted`, for a use that cannot skip padding."""
    if n_training_rows(model := as_fitted(model)) is not None:
        raise ValueError(
            f"{name} was fitted with a traced where, so it holds padding. Fit it with a NumPy mask."
        )
    return model


def _row_axes(model: object) -> dict[str, int]:
    """The fields that move: the public ones, and all others too if the model keeps no mask."""
    return {
        field.name: -axes.index("rows")
        for field in dataclasses.fields(cast(Any, model))
        if "rows" in (axes := field.metadata.get("axes", ()))
        and getattr(model, field.name) is not None
        and not (field.name[0] == "_" and hasattr(model, "_mask"))
    }


def _ranks(mask: RowMask, xp: Any) -> Any:
    return xp.maximum(xp.cumsum(xp.asarray(mask.is_kept), dtype=np.int32) - 1, 0)


def _at(values: Any, rows: Array, axis: int = 0) -> Array:
    if is_on_host(values) and is_on_host(rows):
        return placed_as(np.take(np.asarray(values), np.asarray(rows), axis), values)
    return jnp.take(jnp.asarray(values), rows, axis, mode="clip")
