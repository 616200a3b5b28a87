"""From models and containers to the JSON of a header and its arrays, and back."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from jaxdr._core.checks.settings import as_function
from jaxdr._core.execution.kinds import is_shown, shown
from jaxdr._core.sparse._rows import is_scipy
from jaxdr._core.values.records import SAVED, is_record
from jaxdr._core.values.status import Flag
from jaxdr._core.values.tracing import is_x64


@dataclasses.dataclass
class Writer:
    arrays: dict[str, Any] = dataclasses.field(default_factory=dict)
    functions: dict[str, list[object]] = dataclasses.field(default_factory=dict)
    """The distinct ones that have had each role."""

    def encode(self, node: Any, place: str, role: str = "function") -> object:
        """`node` as JSON. `place` leads to it, and `role` is what a function here is for."""
        if isinstance(node, jax.core.Tracer):
            raise TypeError("save cannot read traced values. Call it outside jit, vmap and grad.")
        if is_shown(node):
            return {"array": self._kept(node), "as_numpy": True}
        if isinstance(node, np.ndarray | np.generic) and not np.ma.isMaskedArray(node):
            return self._on_host(node, place)
        if node is None or isinstance(node, str | bool | int | float):
            return node
        if isinstance(node, jax.Array) and jax.dtypes.issubdtype(node.dtype, jax.dtypes.prng_key):
            return {
                "key": self._kept(jax.random.key_data(node)),
                "impl": str(jax.random.key_impl(node)),
            }
        if isinstance(node, jax.Array) and node.dtype.kind in "biufc":
            return {"array": self._kept(node)}
        if is_scipy(node):
            rows = node.tocsr()
            parts = rows.data, rows.indices, rows.indptr
            return {"csr": list(map(self._kept, parts)), "shape": list(map(int, rows.shape))}
        if isinstance(node, Flag):
            return {"trouble": list(node)}
        if isinstance(node, Partial):
            arguments = self.encode((node.args, node.keywords), place, role)
            return {
                "function": self._numbered(role, node.func),
                "arguments": arguments,
                "at": place,
            }
        if is_record(node) and node._saved_as:
            return {"record": node._saved_as, "fields": self._fields(node, place)}
        if type(node) in (tuple, list):
            items = [self.encode(item, f"{place}[{i}]", role) for i, item in enumerate(node)]
            return {type(node).__name__: items}
        if type(node) is dict:
            items = [self.encode(item, f"{place}[{key!r}]", role) for key, item in node.items()]
            if all(type(key) is str for key in node):
                return {"dict": dict(zip(node, items, strict=True))}
            return {"keys": self.encode(list(node), place), "values": items}
        raise TypeError(
            f"{place} is a {type(node).__name__}, which cannot be saved. save takes a path, and "
            "then jaxdr's models and states, arrays, numbers and text, in any dicts, lists and "
            "tuples. To resume a run, save its state, and call prepare again for the problem."
        )

    def _kept(self, array: object) -> str:
        self.arrays[name := f"a{len(self.arrays)}"] = np.asarray(array)
        return name

    def _on_host(self, array: Any, place: str) -> Any:
        if array.dtype.kind in "biufcUSMm":
            return {"numpy": self._kept(array), "is_scalar": isinstance(array, np.generic)}
        if array.dtype.kind not in "OT":
            raise TypeError(f"{place} has the type {array.dtype}, which cannot be saved.")
        return {"objects": self.encode(array.ravel().tolist(), place), "shape": list(array.shape)}

    def _fields(self, node: Any, place: str) -> dict[str, object]:
        def encoded(name: str) -> object:
            role = name.lstrip("_").replace("function", type(node).__name__.lower())
            return self.encode(
                getattr(node, name), place if name[0] == "_" else f"{place}.{name}", role
            )

        return {field.name: encoded(field.name) for field in dataclasses.fields(node)}

    def _numbered(self, role: str, function: object) -> str:
        """A second function in the same role must not be mistaken for the first."""
        function, known = getattr(function, "func", function), self.functions.setdefault(role, [])
        known += [function] * (function not in known)
        return f"{role}_{number}" if (number := known.index(function) + 1) > 1 else role


@dataclasses.dataclass
class Reader:
    arrays: dict[str, np.ndarray]
    functions: dict[str, Callable[..., object]]
    wanted: dict[str, str] = dataclasses.field(default_factory=dict)
    """The roles of the functions, and where each was first met."""
    undefined: list[str] = dataclasses.field(default_factory=list)
    is_rounded: bool = False

    def decode(self, node: Any) -> Any:
        match node:
            case {"array": name}:
                self.is_rounded |= self.arrays[name].dtype == np.float64 and not is_x64()
                array = jax.device_put(self.arrays[name])
                return shown(array) if node.get("as_numpy") else array
            case {"numpy": name, "is_scalar": is_scalar}:
                return self.arrays[name][()] if is_scalar else self.arrays[name]
            case {"objects": items, "shape": shape}:
                return np.fromiter(self.decode(items), object).reshape(shape)
            case {"csr": names, "shape": shape}:
                import scipy.sparse  # here, to keep `import jaxdr` quick

                matrix = scipy.sparse.csr_array(tuple(map(self.arrays.get, names)), tuple(shape))
                matrix.check_format()
                return matrix
            case {"key": name, "impl": impl}:
                return jax.random.wrap_key_data(jax.device_put(self.arrays[name]), impl=impl)
            case {"trouble": fields}:
                return Flag(*fields)
            case {"function": role, "arguments": arguments}:
                self.wanted.setdefault(role, node.get("at", "model"))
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
            case {"keys": keys, "values": items}:
                return dict(zip(self.decode(keys), map(self.decode, items), strict=True))
            case dict() | list():
                raise ValueError("an entry of unknown kind")
        return node

    def _function(self, role: str, args: tuple[object, ...], keywords: dict[str, object]) -> object:
        given = self.functions.get(role)
        if given is None or isinstance(given, Partial):
            return given
        return Partial(as_function(given, role).func, *args, **keywords)
