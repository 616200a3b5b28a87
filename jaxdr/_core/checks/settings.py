"""Checks of the arguments that are not data."""

import numbers
import operator
from collections.abc import Callable, Collection, Sized
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from jax.typing import DTypeLike

from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.user_functions import UserFunction
from jaxdr._core.values.status import Flag
from jaxdr._core.values.tracing import is_concrete, is_traced
from jaxdr._core.values.transfer import as_constant, to_device

_KEY_KIND = "threefry2x32"


def as_count(value: Any, name: str, low: int = 1, high: int | None = None, why: str = "") -> int:
    """A static whole number in `[low, high]`. `why` says where the upper limit comes from."""
    if not is_concrete(value):
        raise TypeError(f"{name} sets a shape, so it cannot be traced. Pass a Python int.")
    if np.ndim(value) or np.asarray(value).dtype.kind not in "iu":
        raise TypeError(f"{name} must be a whole number, but is {value!r}.")
    count = operator.index(value)
    _check_range(count, name, low, high, why)
    return count


def count_up_to_rows(value: object, name: str, x: Sized) -> int:
    """A whole number from 1 to the rows of `x`."""
    return as_count(value, name, 1, len(x), "the number of rows")


def count_under_rows(value: object, name: str, x: Sized) -> int:
    """A whole number from 1 to one less than the rows of `x`."""
    return as_count(value, name, 1, len(x) - 1, "one less than the rows of x")


def as_n_landmarks(n_landmarks: int | None, n_components: int, x: Sized) -> int:
    """More than the components. Without a number, every row is a landmark."""
    if n_landmarks is None:
        return len(x)
    return as_count(n_landmarks, "n_landmarks", n_components + 1, len(x), "len(x)")


def as_count_or_share(value: float, name: str, high: int, why: str) -> float:
    """A whole number up to `high`, or a share between 0 and 1 that will decide one."""
    if not isinstance(value, float | np.floating):
        return as_count(value, name, 1, high, why)
    if not 0 < value < 1:
        raise TypeError(f"{name} must be a whole number, or a share between 0 and 1, not {value}.")
    if is_traced():
        raise TypeError(
            f"A share as {name} sets a shape from the data, so under a trace pass a whole "
            "number. jit, vmap and grad all trace their function."
        )
    return float(value)


def as_max_iter(max_iter: int) -> Array:
    """As an array, so that another limit compiles nothing."""
    return to_device(np.int32(as_count(max_iter, "max_iter", 0, 2**31 - 1)))


def is_exactly(value: Array, number: float) -> bool:
    """Whether a setting is known to have this value, for which its method has a shortcut."""
    return is_concrete(value) and bool(np.asarray(value) == number)


def as_number(
    value: Any,
    name: str,
    dtype: DTypeLike,
    low: float | None = 0,
    high: float | None = None,
    why: str = "",
    *,
    positive: bool = False,
) -> Array:
    """A continuous setting as a scalar to trace, checked if it is concrete."""
    is_real = isinstance(value, numbers.Real | jax.Array | np.ndarray)
    if not is_real or isinstance(value, bool) or np.ndim(value):
        raise TypeError(f"{name} must be one number, but is {value!r}. For several, use jax.vmap.")
    if not is_concrete(value):
        return value.astype(dtype)
    if not np.isfinite(value) or (positive and value <= 0):
        raise ValueError(f"{name} must be finite{' and above 0' * positive}, but is {value}.")
    _check_range(value, name, low, high, why)
    return as_constant(np.asarray(value, dtype))


def out_of_range(name: str, limits: str) -> Flag:
    """The flag of a traced setting that `as_number` could not check."""
    return Flag(f"invalid_{name}", f"{name} is out of range: it must be {limits}.", fatal=True)


def as_choice(value: object, name: str, choices: Collection[Any]) -> Any:
    """One of a few static options."""
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, but is {value!r}.")
    return value


def as_key(key: Any, purpose: str) -> Array:
    """One typed key of the default kind. `purpose` names what needs it."""
    if key is None:
        raise ValueError(f"{purpose} is random and needs a key. Pass key=jax.random.key(0).")
    dtype, words = getattr(key, "dtype", None), key
    if isinstance(key, Array) and jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key):
        if jax.random.key_impl(key) == _KEY_KIND and not key.shape:
            return key
        words = jax.random.key_data(key)
    if getattr(words, "dtype", None) != jnp.uint32 or words.shape not in ((2,), (4,)):
        raise TypeError(f"key must be one JAX key, such as jax.random.key(0), but is {key!r}.")
    if len(words) == 2:
        return jax.random.wrap_key_data(words, impl=_KEY_KIND)
    return compiled(_from_four_words)(words)


def _from_four_words(words: Array) -> Array:
    """An `rbg` key draws otherwise on each platform and under `vmap`, and has no Poisson."""
    first = jax.random.wrap_key_data(words[:2], impl=_KEY_KIND)
    return jax.random.fold_in(jax.random.fold_in(first, words[2]), words[3])


def as_function(function: object, name: str) -> Any:
    """A user's function as a pytree: its identity is static, a `Partial`'s arguments are traced."""
    if function is None:
        return None
    if not callable(function):
        raise TypeError(f"{name} must be a function, but is {function!r}.")
    given = function if isinstance(function, Partial) else Partial(function)
    return UserFunction(given.func, *given.args, **given.keywords)


def check_class(value: object, name: str, expected: type) -> None:
    """Refuse another method's model, or anything else, in place of an `expected` one."""
    if not isinstance(value, expected):
        raise TypeError(
            f"{name} must be a {_public_name(expected)}, but is a {_public_name(type(value))}. "
            "Use a model or a state with the functions of the module that made it."
        )


def _public_name(cls: type) -> str:
    return getattr(cls, "_saved_as", None) or cls.__name__


def check_function(function: object, name: str, what: str, *arguments: object) -> None:
    """Refuse a function that does not give one number for `what`: arrays like these."""
    result = jax.eval_shape(lambda function, *values: function(*values), function, *arguments)
    if getattr(result, "shape", None) != ():
        raise ValueError(f"{name} must return one number for {what}, but gives {result}.")


def check_pair_function(function: Callable, name: str, x: Any) -> None:
    """`check_function` for a metric or a kernel, on two rows of `x`."""
    check_function(function, name, "two rows", *[jax.ShapeDtypeStruct(x.shape[1:], x.dtype)] * 2)


def _check_range(value: Any, name: str, low: float | None, high: float | None, why: str) -> None:
    if low is not None and value < low:
        raise ValueError(f"{name} must be at least {low}, but is {value}.")
    if high is not None and value > high:
        reason = f" ({why})" if why else ""
        raise ValueError(f"{name} must be at most {high}{reason}, but is {value}.")


def check_single(value: object, is_unbatched: bool, what: str) -> None:
    """Refuse a traced value or a batch, for a function that reads it on the host."""
    if not (is_concrete(value) and is_unbatched):
        raise TypeError(f"{what}, outside jit and vmap.")
