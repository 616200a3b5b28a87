"""The settings that a fit and a stream share."""

from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.given import Check, Given
from jaxdr._core.arguments.inputs import as_vector
from jaxdr._core.arguments.settings import as_count
from jaxdr._core.execution.memory import check_room
from jaxdr._core.values.tracing import is_concrete


def _n_topics(n_topics: Any, name: str, given: Given) -> int:
    k, counts = as_count(n_topics, name), given.rows
    n_bytes = 3 * sum(counts.shape) * k * counts.dtype.itemsize
    check_room(n_bytes, f"LDA of {k:,} topics", "Use fewer topics or words, or a stream")
    return k


def _alpha(alpha: Any, name: str, given: Given) -> Array:
    k, positive = given["n_topics"], takes.number(positive=True).run
    if not (isinstance(alpha, list | tuple) or np.ndim(alpha)):
        alpha = positive(alpha, name, given)
        return jax.device_put(np.full(k, alpha)) if is_concrete(alpha) else jnp.full(k, alpha)
    if len(alpha) != k:
        raise ValueError(f"alpha must be one number or {k}, but has {len(alpha)}.")
    alpha = as_vector(alpha, name, k).astype(given.rows.dtype)
    if is_concrete(alpha) and np.min(np.asarray(alpha)) <= 0:
        raise ValueError(f"alpha must be above 0, but is {alpha}.")
    positive(alpha.min() + 0 * alpha.max(), name, given)  # for its flag; infinity makes this NaN
    return alpha


def _learns(learn_alpha: Any, name: str, given: Given) -> bool:
    return bool(learn_alpha) and given["n_topics"] > 1  # with one topic, α has no effect


Topics = Annotated[int, Check("a whole number", _n_topics)]
Alpha = Annotated[Any, Check("a number above 0, or one for each topic", _alpha)]
Learns = Annotated[bool, Check("true or false", _learns)]
Offset = Annotated[Any, takes.number(1)]
