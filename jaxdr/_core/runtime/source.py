"""jaxdr's own source as it was imported, on which every kept program depends."""

import hashlib
import sys
from collections.abc import Mapping
from operator import is_
from pathlib import Path
from types import CodeType

_DIGESTS: dict[str, bytes] = {}
"""By the path of each module's file."""
_NAMESPACES: list[tuple[Mapping[str, object], dict[str, object]]] = []
"""That of each module and class, and a copy of it."""


def remember_source() -> None:
    """For the end of the import. Later on, the files may no longer hold the code that runs."""
    if _NAMESPACES:
        return
    for name in sorted(name for name in sys.modules if name.startswith("jaxdr.")):
        module = vars(sys.modules[name])
        try:
            source = module["__loader__"].get_data(module["__file__"])
        except (KeyError, AttributeError, OSError):  # a frozen program is then always traced
            return _DIGESTS.clear()
        _DIGESTS[module["__file__"]] = hashlib.sha256(source).digest()
        classes = [each for each in module.values() if isinstance(each, type)]
        for namespace in module, *(vars(each) for each in classes if each.__module__ == name):
            names = [each for each in namespace if each != "__warningregistry__"]
            _NAMESPACES.append((namespace, {each: namespace[each] for each in names}))


def source_digest() -> str:
    """Changes with any edit to the files."""
    return hashlib.sha256(b"".join(_DIGESTS.values())).hexdigest()


def is_as_imported() -> bool:
    """Whether nothing has been patched or reloaded since, so that the files still tell all."""
    return all(all(map(is_, map(now.get, then), then.values())) for now, then in _NAMESPACES)


def place_in_source(code: CodeType) -> tuple[object, ...] | None:
    """What tells one of jaxdr's own functions from the others; None for anyone else's."""
    if code.co_filename not in _DIGESTS:
        return None
    name = Path(code.co_filename).name
    return name, _DIGESTS[code.co_filename], code.co_qualname, *code.co_positions()
