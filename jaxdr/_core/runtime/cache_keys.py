"""The keys of kept programs. Two calls share one only if they would compile the same code."""

import contextlib
import dataclasses
import enum
import functools
import hashlib
import os
import re
import sys
from types import FunctionType
from typing import Any

import jax
import jaxlib
import numpy as np
import optax
from jax.tree_util import Partial, PyTreeDef
from jaxlib import xla_client

from jaxdr._core.runtime.machine import n_visible_cores, processor
from jaxdr._core.runtime.platforms import Device, tuning
from jaxdr._core.runtime.source import is_as_imported, place_in_source, source_digest

_VARIABLES = "XLA_FLAGS", "LIBTPU_INIT_ARGS", "NPROC", "PJRT_NPROC"
_AT_IMPORT = [os.environ.get(name) for name in _VARIABLES]
"""XLA reads these once, when it starts, which may have been before they were last changed."""
_CHANGES_NO_CODE = re.compile("_log_|_logging_|_cache|_traceback")


class _ForeignCode(Exception):
    """A function or an object of the user's, which could do anything."""


def key_of(description: object, device: Device) -> str:
    """The key of a program that is described by plain values, for this machine and its settings."""
    versions = sys.version, jax.__version__, jaxlib.__version__, optax.__version__, np.__version__
    settings = [each for each in jax.config.values.items() if not _CHANGES_NO_CODE.search(each[0])]
    variables = _AT_IMPORT, [os.environ.get(name) for name in _VARIABLES]
    target = device.id, device.device_kind, device.client.platform_version, tuning()
    machine = target, _topology(device), processor(), n_visible_cores()
    everything = description, source_digest(), versions, sorted(settings), variables, machine
    return hashlib.sha256(repr(everything).encode()).hexdigest()


def own_description(static: object) -> tuple[object, list[object]] | None:
    """`static` as plain values, and the objects in it; None unless it is all jaxdr's own code."""
    objects: list[object] = []

    def described(part: Any) -> object:
        objects.append(part)
        kind = type(part)
        if isinstance(part, int | float | str | bytes | np.generic | enum.Enum | None):
            return _class_name(kind), repr(part)
        if isinstance(part, PyTreeDef):
            return described(part.node_data()), *map(described, part.children())
        if isinstance(part, type):
            return _class_name(part)
        if isinstance(part, FunctionType):
            return _place(part), described(_closure_of(part))
        if isinstance(part, tuple | list):
            return _class_name(kind), *map(described, part)
        if kind is _PARTIALS_WRAPPER:
            return described(part.fun)
        if dataclasses.is_dataclass(part):
            return _class_name(kind), described(list(vars(part).values()))
        raise _ForeignCode

    try:
        return (described(static), objects) if is_as_imported() else None
    except _ForeignCode:
        return None


_PARTIALS_WRAPPER = type(Partial(functools.partial(id)).func)


def _class_name(kind: type) -> str:
    is_known = kind.__module__.split(".")[0] in ("builtins", "numpy", "jax", "jaxlib", "jaxdr")
    if not is_known or "<locals>" in kind.__qualname__:
        raise _ForeignCode
    return f"{kind.__module__}.{kind.__qualname__}"


def _place(function: FunctionType) -> object:
    if (place := place_in_source(function.__code__)) is None:
        raise _ForeignCode
    return place


def _closure_of(function: FunctionType) -> list[object]:
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return [*cells, function.__defaults__, *(function.__kwdefaults__ or {}).values()]


@functools.cache
def _topology(device: Device) -> object:
    """What an accelerator's compiler was told of it, as in JAX's own cache."""
    if device.platform != "cpu":
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # not every backend can tell
            return xla_client.get_topology_for_devices([device]).fingerprint()
    return [getattr(device, name, None) for name in ("compute_capability", "core_count")]
