"""Frozen dataclasses that are pytrees: every model, problem and state is one."""

import dataclasses
import functools
import reprlib
from typing import Any, TypeVar, dataclass_transform

import jax

T = TypeVar("T")

SAVED: dict[str, type] = {}
"""The record classes that can be saved, by the names that files know them by."""


def static(**options: Any) -> Any:
    """Mark a field as part of the compiled program's identity, not as traced data."""
    return dataclasses.field(metadata={"static": True}, **options)


def kept() -> Any:
    """Mark a public field as no result, so that a failed fit leaves it readable."""
    return dataclasses.field(metadata={"is_result": False})


def outcome() -> Any:
    """Mark a private field as a result, so that a failed fit turns it into NaN."""
    return dataclasses.field(metadata={"is_result": True})


def along(first: str | None, last: str | None = None, **options: Any) -> Any:
    """Say what a model's field has along its first and its last axis, so that padding is cut off.

    Each is `"rows"`, `"columns"` or `"components"`, which stands for clusters too.
    """
    return dataclasses.field(metadata={"axes": (first, last)}, **options)


def per_row(**options: Any) -> Any:
    """Mark a model's field as having an entry for each row."""
    return along("rows", **options)


def per_column(**options: Any) -> Any:
    """Mark a model's field as having an entry for each column along its last axis."""
    return along(None, "columns", **options)


def aside(*, is_static: bool = False, **options: Any) -> Any:
    """Mark a problem's field as only for its model. No program gets it, so none depends on it."""
    return dataclasses.field(metadata={"is_aside": True, "static": is_static}, **options)


@dataclass_transform(
    frozen_default=True,
    field_specifiers=(dataclasses.field, static, kept, outcome, along, per_row, per_column, aside),
)
def record(cls: Any = None, *, saved_as: str | None = None) -> Any:
    """Make a class a frozen dataclass and a pytree, with a short repr, that `jaxdr.save` takes.

    Fields whose names start with `_` are left out of the repr. One that is declared as
    `dataclasses.field(metadata={"static": True})` is not traced.

    Args:
        cls: The class.
        saved_as: The name that files know it by; by default its own. `jaxdr.load` needs a class
            of that name to have been defined, and imports none.

    Examples:
        >>> import jax
        >>> from jaxdr import toolkit
        >>> @toolkit.record
        ... class Map:
        ...     embedding: jax.Array
        >>> Map(jax.numpy.zeros((5, 2)))
        Map(embedding=float32[5, 2])
    """
    if cls is None:
        return functools.partial(record, saved_as=saved_as)
    if "__repr__" not in vars(cls):
        cls.__repr__ = _short_repr
    frozen = dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
    is_own = cls.__module__.startswith("jaxdr.")  # those without a name are never saved
    frozen._saved_as = saved_as if is_own else f"user.{saved_as or cls.__name__}"
    if frozen._saved_as:
        SAVED[frozen._saved_as] = frozen
    return jax.tree_util.register_dataclass(frozen)


def is_record(node: object) -> bool:
    """Whether the class of `node` was made by `record`."""
    return "_saved_as" in vars(type(node))


@functools.cache
def marked_fields(cls: type, mark: str) -> tuple[str, ...]:
    """The names of a record class's fields that have this mark."""
    return tuple(field.name for field in dataclasses.fields(cls) if field.metadata.get(mark))


def results_of(instance: Any) -> dict[str, object]:
    """The fields that hold what was computed: the public ones, unless marked otherwise."""
    return {name: getattr(instance, name) for name in _result_fields(instance.__class__)}


@functools.cache
def _result_fields(cls: type) -> tuple[str, ...]:
    return tuple(
        field.name
        for field in dataclasses.fields(cls)
        if field.metadata.get("is_result", field.name[0] != "_")
        and field.name not in ("status", "n_iter")
        and not field.metadata.get("static")
    )


def with_fields(instance: T, /, **fields: object) -> T:
    """`dataclasses.replace` in a tenth of its time, for the changes that every call makes."""
    changed = object.__new__(type(instance))
    vars(changed).update(vars(instance), **fields)
    return changed


def _short_repr(instance: Any) -> str:
    names = [field.name for field in dataclasses.fields(instance) if field.name[0] != "_"]
    names = getattr(instance, "_shown", list)(names)
    fields = ", ".join(f"{name}={_summary(getattr(instance, name))}" for name in names)
    return f"{type(instance).__name__}({fields})"


def _summary(value: Any) -> str:
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        if value.shape or isinstance(value, jax.core.Tracer) or value.dtype.name.startswith("key"):
            return f"{value.dtype}{list(value.shape)}"
        return f"{value.item():.6g}" if value.dtype.kind == "f" else str(value.item())
    text = reprlib.repr(value) if isinstance(value, tuple) else repr(value)
    return text if len(text) <= 120 else f"{type(value).__name__}(...)"
