"""The `optimizer` argument. Two that optax built from the same settings share compiled code."""

import dataclasses
import functools
from collections.abc import Hashable
from types import FunctionType, MethodType
from typing import Any, cast

import jax
import numpy as np
import optax

from jaxdr._core.runtime.programs import MOST_PROGRAMS
from jaxdr._core.runtime.user_functions import fingerprint
from jaxdr._core.values.split import split

_LOOKAHEAD = optax.lookahead(optax.identity(), 1, 1).update.__code__


@dataclasses.dataclass(frozen=True)
class _Built:
    recipe: Hashable
    optimizer: Any = dataclasses.field(compare=False)


def as_optimizer(optimizer: Any) -> Any:
    """An optax optimiser, or an earlier one that does the same: its identity keys compiled code."""
    if optimizer is None:
        return None
    if isinstance(optimizer, optax.MultiSteps):
        optimizer = optax.GradientTransformationExtraArgs(optimizer.init, optimizer.update)
    if not isinstance(optimizer, optax.GradientTransformation):
        raise TypeError(
            f"optimizer must be an optax optimiser, such as optax.adam(0.1), but is {optimizer!r}."
        )
    recipe = _recipe(optimizer, ())
    looks_ahead = any(part is _LOOKAHEAD for part in jax.tree.leaves(recipe))
    return _earliest(_Built(recipe, _with_slow_copy(optimizer) if looks_ahead else optimizer))


def _with_slow_copy(optimizer: Any) -> Any:
    """Lookahead wants two sets of parameters. The slow one becomes part of its state."""

    def init(params: optax.Params) -> optax.OptState:
        return optimizer.init(optax.LookaheadParams.init_synced(params)), params

    def update(gradient: Any, state: Any, params: optax.Params) -> optax.OptState:
        moves, inner = optimizer.update(gradient, state[0], optax.LookaheadParams(params, state[1]))
        return moves.fast, (inner, optax.apply_updates(state[1], moves.slow))

    return optax.GradientTransformation(init, cast(Any, update))


@functools.lru_cache(MOST_PROGRAMS)
def _earliest(built: _Built) -> Any:
    return built.optimizer


def _recipe(part: object, within: tuple[int, ...]) -> Any:
    """optax's functions by their code and closures, plain values by value, the rest by identity.

    A user's function could read a global, so it is also told by what it computes now.
    """
    if id(part) in within:
        return within.index(id(part))
    if isinstance(part, bool | int | float | str | None):
        return type(part), part
    kind: Any
    if isinstance(part, tuple | list):
        kind, pieces = type(part), list(part)
    elif isinstance(part, functools.partial):
        kind, pieces = type(part), [part.func, part.args, *sorted(part.keywords.items())]
    elif isinstance(part, MethodType) and type(part.__self__) is optax.MultiSteps:
        kind, pieces = part.__func__, sorted(vars(part.__self__).items())
    elif isinstance(part, FunctionType) and part.__globals__.get("__name__", "").startswith(
        "optax."
    ):
        closure = list(map(_contents, part.__closure__ or ()))
        kind = part.__code__
        pieces = [*closure, part.__defaults__, *(part.__kwdefaults__ or {}).items()]
    elif callable(part):  # most likely a schedule
        return "object", id(part), fingerprint(part, split(((np.zeros((), np.int32),), {})))
    else:
        return "object", id(part)  # `_Built` keeps it alive
    return kind, *(_recipe(piece, (*within, id(part))) for piece in pieces)


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # a name that was never bound
        return None
