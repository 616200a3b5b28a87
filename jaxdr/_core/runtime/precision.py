"""The precision of a public call: float32, unless that would change the answer for float64 rows.

A call starts in float32, and notes the input that it narrows. Whatever finds that too much was lost
asks for float64, and the call starts again. A call on a float64 model starts in float64.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, cast

import jax
import numpy as np
from jax import Array

from jaxdr._core.runtime.calls import PublicCall, current_call
from jaxdr._core.runtime.contexts import Function
from jaxdr._core.runtime.platforms import platform
from jaxdr._core.runtime.process import refuse_fork
from jaxdr._core.values.numerics import float_for
from jaxdr._core.values.records import is_record
from jaxdr._core.values.rounding import HostRows, blurred_columns, blurs_clusters, is_out_of_range
from jaxdr._core.values.split import is_partial
from jaxdr._core.values.status import listing, warn
from jaxdr._core.values.tracing import PyTree, is_traced, is_x64


class _NeedsFloat64(BaseException):
    """Not an `Exception`, so that no handler of errors on the way takes it for one."""


def in_precision(function: Function, *, is_part: bool = False) -> Function:
    """Run `function` in the precision that its input needs.

    One that `is_part` of another public call, as `prepare` is of `fit`, leaves that to the other.
    """

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        refuse_fork()
        outer = current_call.get()
        if not is_x64() and any(map(_holds_float64, (*args, *kwargs.values()))):
            if not _is_stuck() or _holds_traced_float64((args, kwargs)):
                return _in_float64(function, args, kwargs)
            _warn_of_rounding("the detail of a model that was fitted in float64")
        if is_part and outer:
            return function(*args, **kwargs)
        token = current_call.set(PublicCall(bool(outer and outer.is_double)))
        try:
            return function(*args, **kwargs)
        except _NeedsFloat64:
            pass
        finally:
            current_call.reset(token)
        return _in_float64(function, args, kwargs)

    return cast(Function, call)


def working_type(dtype: np.dtype) -> np.dtype:
    """The type in which this call works on input of `dtype`."""
    call = current_call.get()
    return np.dtype(np.float64) if call and call.is_double and is_x64() else float_for(dtype)


def is_narrowed(dtype: np.dtype) -> bool:
    """Whether this call's type cannot hold every number of `dtype`."""
    return working_type(dtype) == np.float32 and dtype.itemsize >= 4 and dtype != np.float32


def note_narrowing(
    rows: HostRows, size: float, name: str, columns: Sequence[Hashable] | None, is_new: bool
) -> None:
    """Judge input that `is_narrowed`, and whose largest entry has this `size`.

    Rows that are new to a model take its precision, unless they are too large for that.
    """
    if call := current_call.get():
        call.narrowed.append(rows)
    if is_out_of_range(max(size, 1) if is_new else size):
        if size > float(np.finfo(np.float32).max) and (call is None or _is_stuck()):
            raise ValueError(f"The values of {name} overflow float32. Rescale them, {_remedy()}.")
        _ask_for_float64(f"the range of {name}")
    if is_new:
        return
    with np.errstate(all="ignore"):  # NaN is reported later
        if blurred := blurred_columns(rows):
            names = listing([columns[each] if columns else each for each in blurred])
            _ask_for_float64(f"detail in columns {names} of {name}")
        elif blurs_clusters(rows):
            _ask_for_float64(f"the distances between near rows of {name}")


def use_float64_if(is_blurred: Callable[..., Any], what: str) -> None:
    """Start again in float64 if `is_blurred(*the matrices that this call has narrowed)`."""
    if (call := current_call.get()) and call.narrowed and is_blurred(*call.narrowed):
        _ask_for_float64(what)


def _ask_for_float64(what: str) -> None:
    call = current_call.get()
    if call and not _is_stuck():
        raise _NeedsFloat64
    if not (call and call.has_warned):
        _warn_of_rounding(what)
    if call:
        call.has_warned = True


def _is_stuck() -> bool:
    """`jax.enable_x64` cannot be turned on for a part of a trace, and a TPU has no float64."""
    return is_traced() or not _has_float64()


def _warn_of_rounding(what: str) -> None:
    warn(f"Converting to float32 wipes out {what}. Centre and scale the columns, {_remedy()}.")


def _remedy() -> str:
    if _has_float64():
        return "or call this outside jit, vmap and grad, or turn on jax_enable_x64"
    return 'or run this under jax.default_device("cpu"), since this device has no float64'


def _has_float64() -> bool:
    return platform() in ("cpu", "gpu")


def _in_float64(function: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> Any:
    token = current_call.set(PublicCall(is_double=True))
    try:
        with jax.enable_x64():
            return function(*map(_widened, args), **{n: _widened(kwargs[n]) for n in kwargs})
    finally:
        current_call.reset(token)


def _holds_float64(value: object) -> bool:
    """A NumPy array of float64 is only data. A record's, or JAX's, was kept so on purpose."""
    if not (is_record(value) or isinstance(value, Array)):
        return False
    return np.dtype(np.float64) in {
        getattr(leaf, "dtype", None) for leaf in jax.tree.leaves(value, is_partial)
    }


def _holds_traced_float64(tree: PyTree) -> bool:
    """A state in the user's own loop has to keep its type."""
    leaves = jax.tree.leaves(tree, lambda node: isinstance(node, list))
    return any(isinstance(leaf, jax.core.Tracer) and leaf.dtype == np.float64 for leaf in leaves)


def _widened(value: object) -> object:
    if not is_record(value) or _holds_float64(value):
        return value

    def widen(leaf: Any) -> object:
        return leaf.astype(np.float64) if getattr(leaf, "dtype", None) == np.float32 else leaf

    return jax.tree.map(widen, value, is_leaf=is_partial)
