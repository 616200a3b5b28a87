"""Frozen dataclasses that are pytrees: every model, problem and state is one."""

import dataclasses
from typing import Any, TypeVar, dataclass_transform

import jax

T = TypeVar("T")

RECORDS: dict[str, type] = {}
"""Every record class, by the name that saved files know it by."""


def static(**options: Any) -> Any:
    """Mark a field as part of the compiled program's identity, not as traced data."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def record(cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass and a pytree. Its repr omits fields that start with `_`."""
    if "__repr__" not in vars(cls):
        cls.__repr__ = _short_repr  # type: ignore[method-assign]
    frozen = dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
    RECORDS[saved_name(frozen)] = frozen
    return jax.tree_util.register_dataclass(frozen)


def saved_name(cls: type) -> str:
    """For example `kmeans.State`: moving a class within its method does not rename it."""
    public = cls.__module__.split("._")[0]
    return f"{public.rsplit('.')[-1]}.{cls.__name__}"


def _short_repr(instance: Any) -> str:
    names = [field.name for field in dataclasses.fields(instance) if field.name[0] != "_"]
    fields = ", ".join(f"{name}={_summary(getattr(instance, name))}" for name in names)
    return f"{type(instance).__name__}({fields})"


def _summary(value: Any) -> str:
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        if value.shape or isinstance(value, jax.core.Tracer) or value.dtype.name.startswith("key"):
            return f"{value.dtype}{list(value.shape)}"
        return f"{value.item():.6g}" if value.dtype.kind == "f" else str(value.item())
    text = repr(value)
    return text if len(text) <= 60 else f"{type(value).__name__}(...)"
