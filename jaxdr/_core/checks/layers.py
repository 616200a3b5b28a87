"""Functions of a model and new rows, as layers of a JAX program."""

from jaxdr._core.checks.boundary import public
from jaxdr._core.runtime.contexts import Function


def layer(function: Function) -> Function:
    """`public`, for a function `(model, rows)` that treats each row alone."""
    return public(function)
