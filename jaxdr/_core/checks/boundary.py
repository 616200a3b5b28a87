"""The two ends of a public call: JAX's settings on the way in, and one status on the way out."""

import dataclasses
from typing import Any, cast

from jaxdr._core.runtime.contexts import Function, at_full_precision
from jaxdr._core.runtime.devices import splitting
from jaxdr._core.runtime.kinds import in_kind
from jaxdr._core.runtime.manual_axes import on_each_device
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.progress import showing
from jaxdr._core.values.records import is_record, results_of
from jaxdr._core.values.status import (
    Flag,
    Status,
    any_non_finite,
    failed,
    flags_of,
    nan_where,
    status_of,
)
from jaxdr._core.values.tracing import is_concrete

_NOT_FINITE = Flag(
    "non_finite_result",
    "The result holds NaN or infinity, though the input does not. Look for a division by 0, an "
    "overflow, or a solver that did not converge.",
    fatal=True,
)


_nan_where = compiled(nan_where)


def public(function: Function) -> Function:
    """Run at full precision, on the rows' devices and under one bar; give the rows' kind back."""
    return at_boundary(on_devices(function))


def at_boundary(function: Function) -> Function:
    """The outer half of `public`: the precision, the bar and the kind of the results."""
    return in_kind(showing()(at_full_precision(function)))


def on_devices(function: Function) -> Function:
    """The inner half of `public`: under a mesh, or inside `jax.shard_map`."""
    return cast(Function, splitting(on_each_device(function)))


def own_status(model: Any) -> Status:
    """What a method has reported. If that is nothing, whether its results are finite."""
    return model.status or status_of({_NOT_FINITE: any_non_finite(results_of(model))})


def with_flags(result: Any, *earlier: Status) -> Any:
    """`result` with the earlier stages' flags in its status, and NaN if it has failed."""
    has_failed = failed(*earlier)
    if is_record(result) and hasattr(result, "status"):
        flags: dict[Flag, Any] = flags_of(own_status(result))
        if not is_concrete(has_failed) or has_failed:  # what follows from a cause is no news
            flags = {
                each: flag & ~has_failed if each.fatal else flag for each, flag in flags.items()
            }
        result = dataclasses.replace(result, status=status_of(flags, *earlier))
        has_failed = failed(result.status)
    return result if is_concrete(has_failed) and not has_failed else _nan_where(result, has_failed)
