"""From models and containers to the JSON of a header and its arrays, and back."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from jaxdr._core.checks.settings import as_function
from jaxdr._core.runtime.kinds import shown
from jaxdr._core.runtime.process import refuse_fork
from jaxdr._core.sparse._rows import is_scipy
from jaxdr._core.values.records import SAVED, is_record
from jaxdr._core.values.status import Flag
from jaxdr.embedding.parametric._transform import Parametric
from jaxdr.embedding.parametric._user_network import as_network
from jaxdr.storage._user_trees import (
    filled,
    has_user_classes,
    is_named_tuple,
    leaves_by_path,
    named_tuple_class,
)


@dataclasses.dataclass
class Writer:
    arrays: dict[str, Any] = dataclasses.field(default_factory=dict)
    functions: dict[str, list[object]] = dataclasses.field(default_factory=dict)
    """The distinct ones that have had each role."""
    is_in_numpy: bool = False
    """Inside a model of NumPy arrays, of which an accelerator may have kept the private ones."""

    def encode(self, node: Any, place: str, role: str = "function") -> object:
        """`node` as JSON. `place` leads to it, and `role` is what a function here is for."""
        if isinstance(node, jax.core.Tracer):
            raise TypeError("save cannot read traced values. Call it outside jit, vmap and grad.")
        if _is_read_only(node):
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
            return {"array": self._kept(node)} | ({"as_numpy": True} if self.is_in_numpy else {})
        if is_scipy(node):
            rows = node.tocsr()
            parts = rows.data, rows.indices, rows.indptr
            return {"csr": list(map(self._kept, parts)), "shape": list(map(int, rows.shape))}
        if isinstance(node, Flag):
            return {"trouble": list(node)}
        if isinstance(node, Partial):
            as_given = dataclasses.replace(self, is_in_numpy=False)
            arguments = as_given.encode((node.args, node.keywords), place, role)
            return {
                "function": self._numbered(role, node.func),
                "arguments": arguments,
                "at": place,
            }
        if is_record(node) and node._saved_as:
            is_numpy = any(map(_is_read_only, vars(node).values()))
            inside = dataclasses.replace(self, is_in_numpy=self.is_in_numpy or is_numpy)
            return {"record": node._saved_as, "fields": inside._fields(node, place)}
        if type(node) in (tuple, list):
            items = [self.encode(item, f"{place}[{i}]", role) for i, item in enumerate(node)]
            return {type(node).__name__: items}
        if is_named_tuple(node):
            items = [
                self.encode(item, f"{place}.{name}", role) for name, item in node._asdict().items()
            ]
            return {"named_tuple": type(node).__name__, "names": node._fields, "values": items}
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
            value, at = getattr(node, name), place if name[0] == "_" else f"{place}.{name}"
            if isinstance(node, Parametric) and node._network is not None and name == "params":
                source = {"pytree": self._numbered("network", node._network.func)}
                return source | {"n_columns": node._n_columns} | self._leaves(value, at)
            if has_user_classes(value):
                source = {"pytree": self._numbered(role, jax.tree.structure(value))}
                return source | self._leaves(value, at)
            return self.encode(value, at, role)

        return {field.name: encoded(field.name) for field in dataclasses.fields(node)}

    def _leaves(self, tree: object, place: str) -> dict[str, Any]:
        leaves = leaves_by_path(tree).items()
        return {"at": place, "leaves": {path: self.encode(a, place + path) for path, a in leaves}}

    def _numbered(self, role: str, function: object) -> str:
        """A second function in the same role must not be mistaken for the first."""
        function, known = getattr(function, "func", function), self.functions.setdefault(role, [])
        known += [function] * (function not in known)
        return f"{role}_{number}" if (number := known.index(function) + 1) > 1 else role


def _is_read_only(node: Any) -> bool:
    """As a model's NumPy arrays are."""
    return type(node) is np.ndarray and node.dtype.kind in "biuf" and not node.flags.writeable


@dataclasses.dataclass
class Reader:
    arrays: dict[str, np.ndarray]
    functions: dict[str, Any]
    wanted: dict[str, str] = dataclasses.field(default_factory=dict)
    """The roles of the functions, and where each was first met."""
    undefined: list[str] = dataclasses.field(default_factory=list)
    misfits: list[str] = dataclasses.field(default_factory=list)
    """What is wrong with the functions and examples that were handed in."""

    def decode(self, node: Any) -> Any:
        match node:
            case {"array": name, "as_numpy": True}:  # which starts no device
                return shown(self.arrays[name])
            case {"array": name}:
                refuse_fork()
                with jax.enable_x64():  # so that nothing is rounded
                    return jax.device_put(self.arrays[name])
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
                return self._from_user(self._function, role, *self.decode(arguments))
            case {"pytree": role, "leaves": items}:
                self.wanted.setdefault(role, node["at"])
                leaves = {path: self.decode(item) for path, item in items.items()}
                return self._from_user(self._tree, role, leaves, node.get("n_columns"))
            case {"named_tuple": name, "names": names, "values": items}:
                if (kind := named_tuple_class(name, names)) is None:
                    return self.undefined.append(f"named tuple {name}({', '.join(names)})")
                return tuple.__new__(kind, map(self.decode, items))
            case {"record": name} if name.startswith("user.") and name not in SAVED:
                return self.undefined.append(f"record {name.removeprefix('user.')}")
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

    def _from_user(self, build: Callable[..., object], role: str, *saved: object) -> object:
        """What `build` makes of the user's argument. Its errors are no sign of a damaged file."""
        try:
            return build(role, self.functions[role], *saved) if role in self.functions else None
        except (TypeError, ValueError) as error:
            self.misfits.append(f"{role}= does not fit: {error}")
            return None

    def _function(self, role: str, given: Any, args: tuple, keywords: dict[str, object]) -> object:
        if role.startswith("network"):
            return as_network(given)
        if isinstance(given, Partial):
            return as_function(given, role)
        return as_function(Partial(as_function(given, role).func, *args, **keywords), role)

    def _tree(self, role: str, given: Any, leaves: dict[str, Any], n_columns: int | None) -> object:
        if n_columns is None:
            return filled(given, leaves, same_shapes=False)
        example = as_network(given).func.outline(n_columns, np.float32)[0]
        return filled(example, leaves, same_shapes=True)
