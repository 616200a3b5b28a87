"""The frame of a public call: checked input, one status, and NaN in place of a failed result."""

import dataclasses
import functools
import inspect
from typing import Any, cast

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.given import Given, check_of
from jaxdr._core.arguments.inputs import trusting
from jaxdr._core.execution.contexts import Function, framed
from jaxdr._core.execution.kinds import in_kind
from jaxdr._core.execution.programs import compiled
from jaxdr._core.values.names import named
from jaxdr._core.values.records import is_record, results_of
from jaxdr._core.values.status import (
    Status,
    Trouble,
    any_non_finite,
    failed,
    flags_of,
    spoil,
    status_of,
)
from jaxdr._core.values.tracing import is_concrete

_NOT_FINITE = Trouble(
    "non_finite_result",
    "The result holds NaN or infinity, though the input does not. Look for a division by 0, an "
    "overflow, or a solver that did not converge.",
    fatal=True,
)

_spoiled = compiled(spoil)


def public(function: Function) -> Function:
    """Check the arguments as they are annotated. Trouble that a trace hides spoils the result."""
    signature = with_rows(inspect.signature(function))

    @in_kind
    @framed
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        given = Given(signature, args, kwargs)
        with trusting(*given.finite):
            result = function(*given.bound.args, **given.bound.kwargs)
        return named(concluded(result, *given.stages), given.names)

    return cast(Function, call)


def unchecked(function: Function) -> Function:
    """A public function's mathematics alone, for a method that has checked the input itself."""
    return inspect.unwrap(function)


def with_rows(signature: inspect.Signature) -> inspect.Signature:
    """The signature, in which the first argument is rows unless it says otherwise."""
    first, *rest = signature.parameters.values()
    is_declared = check_of(first.annotation) is not None
    return signature.replace(
        parameters=[first if is_declared else first.replace(annotation=takes.Rows), *rest]
    )


def own_status(model: Any) -> Status:
    """What a method has reported. If that is nothing, whether its results are finite."""
    return model.status or status_of({_NOT_FINITE: any_non_finite(results_of(model))})


def concluded(result: Any, *earlier: Status) -> Any:
    """`result` with the earlier stages' flags in its status, and spoilt if it has failed."""
    has_failed = failed(*earlier)
    if is_record(result) and hasattr(result, "status"):
        flags = flags_of(own_status(result))
        if not is_concrete(has_failed) or has_failed:  # what follows from a cause is no news
            flags = {
                each: flag & ~has_failed if each.fatal else flag for each, flag in flags.items()
            }
        result = dataclasses.replace(result, status=status_of(flags, *earlier))
        has_failed = failed(result.status)
    return result if is_concrete(has_failed) and not has_failed else _spoiled(result, has_failed)
