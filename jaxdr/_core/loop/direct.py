"""A user's method that computes its result in one go."""

import functools
import inspect
from typing import Any, cast

from jaxdr._core.checks.boundary import public
from jaxdr._core.checks.call import Inputs
from jaxdr._core.checks.inputs import trusting
from jaxdr._core.runtime.contexts import Function
from jaxdr._core.values.records import is_record


def direct_method(fit: Function) -> Function:
    """Make `fit(x, ...)` a method, from a function that computes its result in one go.

    `x` arrives as a checked float matrix, and the other arguments as they were given. The function
    returns a `record` with a field `status` that it leaves as None. Bad input or a result that is
    not finite then raises; under a trace, it sets a flag and turns the public fields into NaN.
    `jit`, `vmap` and `grad` work wherever the function's own code allows them.

    Examples:
        >>> import jax
        >>> from jaxdr import toolkit
        >>> @toolkit.record
        ... class Middle:
        ...     center: jax.Array
        ...     status: object = None
        >>> @toolkit.direct_method
        ... def fit(x):
        ...     return Middle(x.mean(axis=0))
        >>> fit([[0, 1], [2, 5]])
        Middle(center=float32[2], status=Status(ok))
    """
    signature = inspect.signature(fit)
    name = next(iter(signature.parameters))

    @public
    @functools.wraps(fit)
    def call(*args: object, **kwargs: object) -> object:
        inputs, given = Inputs(), signature.bind(*args, **kwargs)
        x = given.arguments[name] = inputs.rows(given.arguments[name], name)
        with trusting(x):
            return inputs.fitted(as_model(fit(*given.args, **given.kwargs)))

    return cast(Function, call)


def as_model(result: object) -> Any:
    """`result`, which must be able to hold a status."""
    if not (is_record(result) and hasattr(result, "status")):
        raise TypeError(
            f"A method must return a toolkit.record with a field `status`, but this returns "
            f"{type(result).__name__}. Declare the field last, as `status: Status = None`."
        )
    return result
