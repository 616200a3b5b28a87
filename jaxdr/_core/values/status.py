"""Status flags that survive `jit` and `vmap`, and the messages they stand for."""

import dataclasses
import functools
import operator
import string
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.values.numerics import Boolean
from jaxdr._core.values.records import is_record, record, results_of, static
from jaxdr._core.values.tracing import PyTree, is_concrete
from jaxdr._core.values.transfer import to_device

T = TypeVar("T")


class FitWarning(UserWarning):
    """A result is usable, but something about it needs a look."""


class Flag(NamedTuple):
    """A flag's name and its message, in which `$field` stands for that field of the model."""

    name: str
    message: str
    fatal: bool = False


NON_FINITE = Flag(
    "non_finite",
    "The input holds NaN or infinity. Drop those rows, or fill the gaps with "
    "standardize.fit(x, fill_missing=True).",
    fatal=True,
)
OVERFLOW = Flag(
    "overflow",
    "The input's values are so large that their squares overflow. Divide the input by a "
    "constant, or pass it through standardize.fit first.",
    fatal=True,
)
UNDERFLOW = Flag(
    "underflow",
    "The input's values are so small that their squares underflow, so a loss or a variance shows "
    "as 0, though it is not. Multiply the input by a constant, or pass it through standardize.fit.",
)
NOT_CONVERGED = Flag(
    "not_converged",
    "The fit stopped after $n_iter steps, before it converged. Raise max_iter or max_time.",
)
DIVERGED = Flag(
    "diverged",
    "The optimisation diverged. Lower the optimizer's learning rate, and check any penalty.",
    fatal=True,
)


@record(saved_as="jaxdr.Status")
class Status:
    """Named boolean arrays, true where something went wrong.

    Read one as an attribute (`status.non_finite`), all as the dict `status.flags`, or ask
    `status.ok`. After `jax.vmap`, each has the batch's shape. `jaxdr.check` explains them.
    """

    flags: dict[str, Any]
    _troubles: tuple[Flag, ...] = static()

    @property
    def ok(self) -> Array:
        """True where no flag is set."""
        flags = list(self.flags.values())
        is_fine = ~_any(flags)
        return _as_flag(is_fine) if any(isinstance(flag, Array) for flag in flags) else is_fine

    def __getattr__(self, name: str) -> Array:
        flags = vars(self).get("flags", {})
        if name not in flags:
            raise AttributeError(f"This status has no flag {name!r}; it has {list(flags)}.")
        return flags[name]

    def __repr__(self) -> str:
        if not is_concrete(self):
            return "Status(traced)"
        raised = [name for name, flag in self.flags.items() if np.any(flag)]
        return f"Status({', '.join(raised) or 'ok'})"


def status_of(flags: Mapping[Flag, Boolean], *earlier: Status) -> Status:
    """Join new flags to those of earlier stages. Causes go first: `check` raises on the first."""
    kinds: dict[str, Flag] = {}
    raised: dict[str, list[Boolean]] = {}
    for kind, flag in [
        *(p for stage in earlier for p in flags_of(stage).items()),
        *flags.items(),
    ]:
        kinds.setdefault(kind.name, kind)
        raised.setdefault(kind.name, []).append(flag)
    joined = {name: _as_flag(_any(each)) for name, each in raised.items()}
    return Status(joined, tuple(kinds.values()))


def flags_of(status: Status) -> dict[Flag, Boolean]:
    """The inverse of `status_of`."""
    return {kind: status.flags[kind.name] for kind in status._troubles}


def all_clear(*kinds: Flag) -> Status:
    """An earlier stage whose flags are known to be down, which costs nothing to join."""
    return Status(dict.fromkeys((each.name for each in kinds), np.False_), kinds)


def any_non_finite(*trees: PyTree) -> Array:
    """Whether any leaf holds NaN or infinity."""
    return _any([~jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(trees)])


def failed(*stages: Status) -> Boolean:
    """Whether a fatal flag is set."""
    return _any([flag for stage in stages for each, flag in flags_of(stage).items() if each.fatal])


def nan_where(tree: T, where: Boolean) -> T:
    """Turn floats into NaN and signed integers into -1, so that no failure looks like a result."""

    def of_node(node: Any) -> Any:
        if is_record(node):
            is_status = isinstance(node, Status)
            return (
                node
                if is_status
                else dataclasses.replace(node, **nan_where(results_of(node), where))
            )
        if jnp.issubdtype(jnp.result_type(node), jnp.floating):
            return node * jnp.where(where, jnp.nan, 1).astype(
                node.dtype
            )  # gradients become NaN too
        return jnp.where(where, -1 if node.dtype.kind == "i" else False, node)

    return jax.tree.map(of_node, tree, is_leaf=is_record)


def check(model: T) -> T:
    """Raise `ValueError`, or warn with `FitWarning`, for the flags that are set in `model.status`.

    `fit` does this itself when it can read the status. Call it on a model that comes out of
    `jax.jit` or `jax.vmap`; for a batch, the message lists the members that are flagged.

    Returns:
        The model, unchanged.
    """
    status = model if isinstance(model, Status) else getattr(model, "status", None)
    if not isinstance(status, Status):
        raise TypeError(f"check takes a model with a status, but got {type(model).__name__}.")
    if not is_concrete(status):
        raise TypeError(
            "check cannot read a traced status. Return the model from the function under "
            "jit or vmap, and check it outside."
        )
    flags = {name: np.asarray(flag) for name, flag in status.flags.items()}
    for kind in sorted(status._troubles, key=lambda each: not each.fatal):
        if np.count_nonzero(flags[kind.name]):
            message = _explain(kind, flags[kind.name], model)
            if kind.fatal:
                raise ValueError(message)
            warn(message)
    return model


def checked(model: T) -> T:
    """`check` the model if its status is concrete."""
    return check(model) if is_concrete(getattr(model, "status", model)) else model


def refuse_failure(status: Status) -> Status:
    """`status`, unless a fatal flag is known to be set. Warnings wait for the finished model."""
    return check(status) if is_concrete(status) and failed(status) else status


def warn(message: str) -> None:
    """Issue a `FitWarning` that points at the caller's line, not at jaxdr's."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("jaxdr.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FitWarning, stacklevel=level)


def listing(items: Sequence[object], most: int = 10) -> str:
    """The first few items, for a message."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest


def _as_flag(flag: Boolean) -> Array:
    return flag if isinstance(flag, Array) else to_device(np.asarray(flag))


def _any(flags: list[Any]) -> Any:
    """Concrete flags are joined on the host, where that compiles nothing."""
    flags = [flag for flag in flags if flag is not np.False_] or [np.False_]
    if len(flags) > 1 and is_concrete(flags):
        flags = [np.asarray(flag) for flag in flags]
    return functools.reduce(operator.or_, flags)


def _explain(kind: Flag, flag: np.ndarray, model: object) -> str:
    members = [tuple(map(int, index)) for index in np.argwhere(flag)]
    template = string.Template(kind.message)
    fields = {name: getattr(model, name, None) for name in template.get_identifiers()}
    values = {
        name: "some" if value is None or not is_concrete(value) else np.asarray(value)[members[0]]
        for name, value in fields.items()
    }
    if flag.ndim == 0:
        return template.substitute(values)
    names = listing([index[0] if flag.ndim == 1 else index for index in members])
    return f"In batch members {names} (of {flag.size}): {template.substitute(values)}"
