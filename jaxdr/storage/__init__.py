"""Models and states on disk: one .npz with a JSON header, as docs/basics/saving.md sets out."""

import json
import os
import shutil
import uuid
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from jaxdr.storage._migration import migrated
from jaxdr.storage._nodes import Reader, Writer

__all__ = ["save", "load"]

_VERSION = 4


def save(path: str | os.PathLike[str], model: object) -> None:
    """Write a model, an unfinished state, or a whole analysis to exactly `path`, without pickle.

    An analysis is any nesting of dicts, lists and tuples of those, of arrays, numbers and text.

    The file appears whole or not at all: a failure leaves any old file as it was. A custom
    metric, kernel, weight, tokenizer or network is not stored, but the arguments of its `Partial`
    are. Of parameters in your own pytree classes, the file holds the leaves.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"save takes a path and then the model, not a {type(path).__name__} first.")
    writer = Writer()
    header = {"format": "jaxdr", "version": _VERSION, "tree": writer.encode(model, "model")}
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as file:
            np.savez(file, header=text, **writer.arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], **functions: Any) -> Any:
    """Read what `save` wrote. Nothing that the file names is imported or run.

    Args:
        path: The file.
        **functions: The custom `metric=`, `kernel=`, `weight=`, `tokenizer=` or `network=` that
            the model was fitted with. A bare function gets the saved arguments of its `Partial`
            back. For other parameters in your own classes, `params=` is any pytree of the same
            structure. A second one in one role is `metric_2=`, and so on.

    Raises:
        ValueError: If the file is truncated or damaged, is not jaxdr's, or has a newer format.
    """
    header, arrays = _read(path)
    reader = Reader(arrays, functions)
    try:
        model = reader.decode(migrated(header["tree"], header["version"], arrays))
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise _damaged(path) from error
    if reader.undefined:
        raise ValueError(
            f"{path} holds a {reader.undefined[0]}, which is not jaxdr's own. Define or "
            "import its class first."
        )
    if missing := sorted(reader.wanted.keys() - functions):
        roles = " and ".join(f"a custom {role} (in {reader.wanted[role]})" for role in missing)
        raise ValueError(
            f"{path} was fitted with {roles}, and files hold no code. Hand each in again: "
            f"load(path, {', '.join(f'{role}=...' for role in missing)})."
            + " For params, any pytree of the same structure will do."
            * ("params" in missing)
        )
    if reader.misfits:
        raise ValueError(f"{reader.misfits[0]} Hand in what the model in {path} was fitted with.")
    if unused := sorted(functions.keys() - reader.wanted):
        raise TypeError(
            f"{path} was not fitted with a custom {unused[0]}. Leave that argument out."
        )
    return model


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    foreign = ValueError(f"{path} is not a jaxdr file. load reads what jaxdr.save wrote.")
    with open(path, "rb") as file:
        try:
            if not (b"PK\x03\x04".startswith(file.read(4)) or zipfile.is_zipfile(file)):
                raise foreign
            # NumPy would stop short of an entry's checksum if its shape were damaged.
            if entry := zipfile.ZipFile(file).testzip():
                raise zipfile.BadZipFile(f"{entry} fails its checksum")
            file.seek(0)
            with np.load(file, allow_pickle=False) as archive:
                text = archive["header"].tobytes() if "header" in archive else b""
                header = json.loads(text) if text.startswith(b'{"format": "jaxdr"') else None
                is_readable = header is not None and header["version"] <= _VERSION
                arrays = dict(archive) if is_readable else {}
        except Exception as error:  # a flipped bit can raise nearly any kind
            if error is foreign or isinstance(error, MemoryError):
                raise
            raise _damaged(path) from error
    if header is None:
        raise foreign
    if not is_readable:
        raise ValueError(
            f"{path} has format version {header['version']}, newer than the {_VERSION} that this "
            "jaxdr reads. Upgrade jaxdr."
        )
    return header, arrays


def _damaged(path: str | os.PathLike[str]) -> ValueError:
    return ValueError(f"{path} is truncated or damaged. Restore it from a copy.")
