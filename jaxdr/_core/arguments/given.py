"""The arguments of one public call, each checked as its annotation in the signature says."""

import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

from jaxdr._core.arguments.frames import Names, matched, names_of, refuse_container
from jaxdr._core.arguments.settings import as_choice
from jaxdr._core.values.status import Status


class Check(NamedTuple):
    """The mark in an `Annotated` type. `run(value, name, given)` returns the checked value."""

    description: str
    run: Callable[[Any, str, "Given"], Any]
    if_none: Callable[[Any, str, "Given"], Any] = lambda *_: None
    """Runs instead on None, where that is allowed."""
    has_columns: bool = False
    """Whether the value is in the data's columns, so that a frame's are matched by name."""
    at_last: Callable[[Any, "Given"], Any] | None = None
    """Revises the checked value, once all the other arguments are checked too."""

    def __repr__(self) -> str:
        return self.description


def rows_check(description: str, run: Callable[[Any, str, "Given"], Any]) -> Check:
    """The check of an argument that is in the data's columns."""
    return Check(description, run, has_columns=True)


class Given:
    """Arguments by name. Each is checked on first use, so one's limits can depend on another."""

    def __init__(self, signature: inspect.Signature, args: Any, kwargs: Any) -> None:
        self.bound = signature.bind(*args, **kwargs)
        self.bound.apply_defaults()
        self.raw = dict(self.bound.arguments).get
        """An argument as it was given."""
        self.stages: list[Status] = []
        """Trouble in traced values, which could not be refused."""
        self.finite: list[Any] = []
        self.names: Names | None = None
        """Those of the model's columns, or else of the first frame's."""
        self._unchecked = dict(signature.parameters)
        for name in signature.parameters:
            self[name]
        for name, parameter in signature.parameters.items():
            if (check := check_of(parameter.annotation)) and check.at_last:
                self.bound.arguments[name] = check.at_last(self[name], self)

    def __getitem__(self, name: str) -> Any:
        values, parameter = self.bound.arguments, self._unchecked.pop(name, None)
        if parameter and (check := check_of(parameter.annotation)):
            is_optional = (
                parameter.default is None or typing.get_origin(parameter.annotation) is typing.Union
            )
            if check.has_columns:
                values[name] = self._by_name(values[name], name)
            is_absent = values[name] is None and is_optional
            values[name] = (check.if_none if is_absent else check.run)(values[name], name, self)
        return values.get(name)

    def _by_name(self, rows: Any, name: str) -> Any:
        refuse_container(rows, name)
        rows = matched(rows, self.names, name)
        self.names = self.names or names_of(rows)
        return rows

    @property
    def rows(self) -> Any:
        """The data: the first argument that is an array, or else the rows that a model has kept."""
        arrays = (self[name] for name in self.bound.arguments if hasattr(self[name], "dtype"))
        first = next(arrays, None)
        return self["model"]._rows if first is None else first

    def noting(self, value: Any, status: Status) -> Any:
        """`value`, once its status is noted."""
        self.stages.append(status)
        return value


def check_of(annotation: Any) -> Check | None:
    """What an annotation demands: its `Check`, a choice among literal names, or a truth value."""
    kind, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is bool:
        return Check("true or false", lambda value, *_: bool(value))
    if kind is Literal and all(isinstance(part, str | None) for part in parts):
        return Check("a name", lambda value, name, _: as_choice(value, name, parts))
    if kind is typing.Union and parts[1:] == (type(None),):
        return check_of(parts[0])
    return next((part for part in parts if kind is Annotated and isinstance(part, Check)), None)
