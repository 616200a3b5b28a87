"""A user's own functions can be annotated with public names alone."""

import inspect
import typing

import jaxdr
from jaxdr import plot

MODULES = [jaxdr, plot, *filter(inspect.ismodule, map(vars(jaxdr).get, jaxdr.__all__))]
PUBLIC = [getattr(module, name) for module in MODULES for name in module.__all__]
SIGNATURES = {
    f"{each.__module__}.{each.__name__}": inspect.signature(each)
    for each in filter(inspect.isroutine, PUBLIC)
}
DATA = {"x", "y", "batch", "table", "frame", "labels", "embedding", "counts", "sample_weight"}


def members(annotation):
    """The alternatives of a union, the entries of a tuple, and a state with its `params`."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is jaxdr.State:
        return [origin, arguments[0]]
    return [member for each in arguments for member in members(each)] or [annotation]


def test_every_record_that_a_function_returns_can_be_imported():
    returned = [
        member for each in SIGNATURES.values() for member in members(each.return_annotation)
    ]
    records = {each for each in filter(inspect.isclass, returned) if "jaxdr" in each.__module__}
    assert {jaxdr.kmeans.KMeans, jaxdr.nmf.Factors} <= records
    assert records - set(filter(inspect.isclass, PUBLIC)) == set()


def test_no_data_argument_is_untyped():
    arguments = {
        f"{name}({each.name})": each.annotation
        for name, signature in SIGNATURES.items()
        for each in signature.parameters.values()
        if each.name in DATA
    }
    untyped = typing.Any, typing.Any | None
    assert len(arguments) > 100
    assert [name for name, annotation in arguments.items() if annotation in untyped] == []
