"""Trouble in the values: flags that survive `jit` and `vmap`, and the messages they stand for."""

import string
import sys
import warnings
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.values.records import record, static
from jaxdr._core.values.tracing import is_concrete

T = TypeVar("T")


class FitWarning(UserWarning):
    """A result is usable, but something about it needs a look."""


class Trouble(NamedTuple):
    """A flag's name and its message, in which `$field` stands for that field of the model."""

    name: str
    message: str
    fatal: bool = False


NON_FINITE = Trouble(
    "non_finite",
    "The input holds NaN or infinity. Drop those rows, or fill the gaps with "
    "standardize.fit(x, fill_missing=True).",
    fatal=True,
)
OVERFLOW = Trouble(
    "overflow",
    "The input's values are so large that their squares overflow. Divide the input by a "
    "constant, or pass it through standardize.fit first.",
    fatal=True,
)
NOT_CONVERGED = Trouble(
    "not_converged",
    "The fit stopped after $n_iter steps, before it converged. Raise max_iter or max_time.",
)
DIVERGED = Trouble(
    "diverged",
    "The optimisation diverged. Lower the optimizer's learning rate, and check any penalty.",
    fatal=True,
)


@record
class Status:
    """Named boolean arrays, true where something went wrong.

    Read one as an attribute (`status.non_finite`), all as the dict `status.flags`, or ask
    `status.ok`. After `jax.vmap`, each has the batch's shape. `jaxdr.check` explains them.
    """

    flags: dict[str, Array]
    _troubles: tuple[Trouble, ...] = static()

    @property
    def ok(self) -> Array:
        """True where no flag is set."""
        return ~_any(list(self.flags.values()))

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


def status_of(flags: dict[Trouble, Any], *earlier: Status) -> Status:
    """Join new flags to those of earlier stages. Causes go first: `check` raises on the first."""
    pairs = [(each, stage.flags[each.name]) for stage in earlier for each in stage._troubles]
    troubles: dict[str, Trouble] = {}
    raised: dict[str, Array] = {}
    for trouble, flag in [*pairs, *flags.items()]:
        troubles.setdefault(trouble.name, trouble)
        raised[trouble.name] = raised.get(trouble.name, False) | jnp.asarray(flag, bool)
    return Status(raised, tuple(troubles.values()))


@jax.jit
def joined(*stages: Status) -> Status:
    """The flags of several stages in one, for code that runs outside `jit`."""
    return status_of({}, *stages)


def all_clear(*troubles: Trouble) -> Status:
    """A status whose flags are known to be down, made without compiling anything."""
    return Status({each.name: jax.device_put(np.False_) for each in troubles}, troubles)


def any_non_finite(*trees: Any) -> Array:
    """Whether any leaf holds NaN or infinity."""
    return _any([~jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(trees)])


def failed(status: Status) -> Array:
    """Whether a fatal flag is set."""
    return _any([status.flags[each.name] for each in status._troubles if each.fatal])


def spoil(tree: T, where: Array) -> T:
    """Turn floats into NaN and signed integers into -1, so that no failure looks like a result."""

    def spoil_leaf(leaf: Array) -> Array:
        if jnp.issubdtype(leaf.dtype, jnp.floating):
            return leaf * jnp.where(where, jnp.nan, 1).astype(leaf.dtype)  # spoils gradients too
        return jnp.where(where, -1 if leaf.dtype.kind == "i" else False, leaf)

    return jax.tree.map(spoil_leaf, tree)


def check(model: T) -> T:
    """Raise `ValueError`, or warn with `FitWarning`, for the trouble in `model.status`.

    `fit` does this itself when it can read the status. Call it on a model that comes out of
    `jax.jit` or `jax.vmap`; for a batch, the message lists the members in trouble.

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
    flags = jax.device_get(status.flags)
    for trouble in sorted(status._troubles, key=lambda each: not each.fatal):
        if flags[trouble.name].any():
            message = _explain(trouble, flags[trouble.name], model)
            if trouble.fatal:
                raise ValueError(message)
            warn(message)
    return model


def checked(model: T) -> T:
    """`check` the model if its status is concrete. Every `fit` ends with this."""
    return check(model) if is_concrete(getattr(model, "status", model)) else model


def warn(message: str) -> None:
    """Issue a `FitWarning` that points at the caller's line, not at jaxdr's."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("jaxdr."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FitWarning, stacklevel=level)


def listing(items: list[Any], most: int = 10) -> str:
    """The first few items, for a message."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest


def _any(flags: list[Array]) -> Array:
    return jnp.stack(flags).any(axis=0) if flags else jnp.asarray(False)


def _explain(trouble: Trouble, flag: np.ndarray, model: Any) -> str:
    members = [tuple(map(int, index)) for index in np.argwhere(flag)]
    template = string.Template(trouble.message)
    fields = {name: getattr(model, name, None) for name in template.get_identifiers()}
    values = {
        name: "some" if value is None or not is_concrete(value) else np.asarray(value)[members[0]]
        for name, value in fields.items()
    }
    if flag.ndim == 0:
        return template.substitute(values)
    names = listing([index[0] if flag.ndim == 1 else index for index in members])
    return f"In batch members {names} (of {flag.size}): {template.substitute(values)}"
