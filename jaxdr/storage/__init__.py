"""Models and states on disk: one .npz with a JSON header. docs/saving.md gives the format."""

import dataclasses
import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from jaxdr._core.arguments.settings import as_function
from jaxdr._core.values.records import SAVED, is_record
from jaxdr._core.values.status import Trouble, warn
from jaxdr._core.values.tracing import is_concrete, is_x64
from jaxdr.storage._migration import migrated

__all__ = ["save", "load"]

_VERSION = 2
_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RecursionError


def save(path: str | os.PathLike[str], model: Any) -> None:
    """Write a model, a corpus or an unfinished state to exactly `path`, without pickle.

    The file appears whole or not at all: a failure leaves any old file as it was. A custom
    metric, kernel, weight or tokenizer is not stored, but the arguments of its `Partial` are.
    """
    if not _saved_name(model):
        raise TypeError(
            f"save takes a path and then a jaxdr model or state, not {type(model).__name__}. "
            "To resume a run, save its state, and call prepare again for the problem."
        )
    if not is_concrete(model):
        raise TypeError("save cannot read traced values. Call it outside jit, vmap and grad.")
    arrays: dict[str, Any] = {}
    header = {"format": "jaxdr", "version": _VERSION, "tree": _encode(model, "", arrays)}
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as file:
            np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], **functions: Callable[..., Any]) -> Any:
    """Read what `save` wrote. Nothing that the file names is imported or run.

    Args:
        path: The file.
        **functions: The custom `metric=`, `kernel=`, `weight=` or `tokenizer=` that the model was
            fitted with. A bare function gets the saved arguments of its `Partial` back.

    Raises:
        ValueError: If the file is truncated or damaged, is not jaxdr's, or has a newer format.
    """
    header, arrays = _read(path)
    reader = _Reader(arrays, functions)
    try:
        model = reader.decode(migrated(header["tree"], header["version"], arrays))
    except (*_DAMAGE, AttributeError) as error:
        raise ValueError(f"{path} is damaged: {error!r}. Restore it from a copy.") from error
    if reader.undefined:
        raise ValueError(
            f"{path} holds a record {reader.undefined[0]}, which is not jaxdr's own. Define or "
            "import its class first."
        )
    if missing := sorted(reader.wanted - set(functions)):
        raise ValueError(
            f"{path} was fitted with a custom {missing[0]}, which files do not hold. Hand it in "
            f"again: load(path, {missing[0]}=...)."
        )
    if unused := sorted(set(functions) - reader.wanted):
        raise TypeError(
            f"{path} was not fitted with a custom {unused[0]}. Leave that argument out."
        )
    if any(a.dtype == np.float64 for a in arrays.values()) and not is_x64():
        warn(f"{path} holds float64, which was rounded. Turn on jax_enable_x64 to keep it.")
    return model


def _saved_name(node: Any) -> str | None:
    return node._saved_as if is_record(node) else None


def _encode(node: Any, role: str, arrays: dict[str, Any]) -> Any:
    """`node` as JSON, with its arrays moved to `arrays`. `role` is what a function here is for."""
    if node is None or isinstance(node, str | bool | int | float):
        return node
    if isinstance(node, jax.Array | np.ndarray | np.generic):
        name = f"a{len(arrays)}"
        if isinstance(node, jax.Array) and jax.dtypes.issubdtype(node.dtype, jax.dtypes.prng_key):
            arrays[name] = np.asarray(jax.random.key_data(node))
            return {"key": name, "impl": str(jax.random.key_impl(node))}
        if np.dtype(node.dtype).kind in "biufc":
            arrays[name] = np.asarray(node)
            return {"array": name}
    if isinstance(node, Trouble):
        return {"trouble": list(node)}
    if isinstance(node, Partial):
        return {"function": role, "arguments": _encode((node.args, node.keywords), role, arrays)}
    if _saved_name(node):
        own_role = type(node).__name__.lower()
        roles = {
            f.name: f.name.lstrip("_").replace("function", own_role)
            for f in dataclasses.fields(node)
        }
        fields = {name: _encode(getattr(node, name), roles[name], arrays) for name in roles}
        return {"record": _saved_name(node), "fields": fields}
    if type(node) in (tuple, list):
        return {type(node).__name__: [_encode(item, role, arrays) for item in node]}
    if type(node) is dict and all(isinstance(key, str) for key in node):
        return {"dict": {key: _encode(item, role, arrays) for key, item in node.items()}}
    raise TypeError(f"The model's {role} holds a {type(node).__name__}, which cannot be saved.")


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    foreign = ValueError(f"{path} is not a jaxdr file. load reads what jaxdr.save wrote.")
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise foreign
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as archive:
                text = archive["header"].tobytes() if "header" in archive else b""
                header = json.loads(text) if text.startswith(b'{"format": "jaxdr"') else None
                is_readable = header is not None and header["version"] <= _VERSION
                arrays = dict(archive) if is_readable else {}
        except _DAMAGE as error:
            raise ValueError(f"{path} is truncated or damaged. Restore it from a copy.") from error
    if header is None:
        raise foreign
    if not is_readable:
        raise ValueError(
            f"{path} has format version {header['version']}, newer than the {_VERSION} that this "
            "jaxdr reads. Upgrade jaxdr."
        )
    return header, arrays


@dataclasses.dataclass
class _Reader:
    arrays: dict[str, np.ndarray]
    functions: dict[str, Callable[..., Any]]
    wanted: set[str] = dataclasses.field(default_factory=set)
    undefined: list[str] = dataclasses.field(default_factory=list)

    def decode(self, node: Any) -> Any:
        match node:
            case {"array": name}:
                return jax.device_put(self.arrays[name])
            case {"key": name, "impl": impl}:
                return jax.random.wrap_key_data(jax.device_put(self.arrays[name]), impl=impl)
            case {"trouble": fields}:
                return Trouble(*fields)
            case {"function": role, "arguments": arguments}:
                return self._function(role, *self.decode(arguments))
            case {"record": name} if name.startswith("user.") and name not in SAVED:
                return self.undefined.append(name.removeprefix("user."))
            case {"record": name, "fields": fields}:
                return SAVED[name](**{key: self.decode(item) for key, item in fields.items()})
            case {"tuple": items}:
                return tuple(map(self.decode, items))
            case {"list": items}:
                return list(map(self.decode, items))
            case {"dict": items}:
                return {key: self.decode(item) for key, item in items.items()}
            case dict() | list():
                raise ValueError("an entry of unknown kind")
        return node

    def _function(self, role: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        self.wanted.add(role)
        given = self.functions.get(role)
        if given is None or isinstance(given, Partial):
            return given
        return Partial(as_function(given, role).func, *args, **keywords)
