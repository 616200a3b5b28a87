"""Record what a release offers, from its own checkout: python -m tests.released.write RELEASE"""

import dataclasses
import inspect
import json
import sys
from pathlib import Path
from types import ModuleType

import jaxdr


def parameters_of(function):
    """Each parameter as it is written in a signature, without its annotation."""
    parameters = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, _default(each.default)] for each in parameters]


def offered(module=jaxdr, prefix=""):
    """By dotted name: a function's parameters, or None for another kind of member."""
    found = {}
    for name in module.__all__ + ["plot", "estimators", "single_cell"] * (module is jaxdr):
        member = getattr(module, name)
        if isinstance(member, ModuleType):
            found |= {f"{prefix}{name}": member.__name__} | offered(member, f"{prefix}{name}.")
        elif inspect.isclass(member):
            found |= _of_class(member, f"{prefix}{name}")
        else:
            found[f"{prefix}{name}"] = parameters_of(member) if callable(member) else None
    return found


def _of_class(cls, title):
    is_estimator = title.startswith("estimators.")  # a model's constructor is no promise
    found = {title: parameters_of(cls) if is_estimator else None}
    if title.endswith(".Problem"):
        return found | {f"{title}.max_iter": None}  # its other fields are the method's own
    if dataclasses.is_dataclass(cls) and not is_estimator:
        found |= {f"{title}.{f.name}": None for f in dataclasses.fields(cls) if f.name[0] != "_"}
    own = [base for base in cls.__mro__ if base.__module__.startswith("jaxdr.")]
    for name in sorted({name for base in own for name in vars(base) if name[0] != "_"}):
        member = inspect.getattr_static(cls, name)
        if isinstance(member, property):
            found[f"{title}.{name}"] = None
        elif inspect.isfunction(member) or isinstance(member, staticmethod):
            found[f"{title}.{name}"] = parameters_of(getattr(cls, name))
    return found


def _default(value):
    if inspect.isfunction(value):
        return "a function"  # its repr holds an address
    return "required" if value is inspect.Parameter.empty else repr(value)


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(each)}" for name, each in offered().items()]
    Path(__file__).with_name(f"{sys.argv[1]}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
