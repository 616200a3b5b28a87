"""The `sample_weight` argument."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.checks.inputs import ArrayLike, as_vector
from jaxdr._core.values.numerics import Boolean
from jaxdr._core.values.status import (
    NON_FINITE,
    Flag,
    Status,
    all_clear,
    any_non_finite,
    refuse_failure,
    status_of,
)
from jaxdr._core.values.tracing import is_on_host
from jaxdr._core.values.transfer import to_device

BAD_WEIGHTS = Flag(
    "bad_weights",
    "sample_weight has a negative entry, or is all zeros (in cross-validation, within a fold). A "
    "weight counts copies of a row: use 0 to leave a row out.",
    fatal=True,
)


def as_weights(sample_weight: ArrayLike | None, n: int, dtype: np.dtype) -> tuple[Array, Status]:
    """One weight for each row, 1 by default, and their status (checked if concrete)."""
    if sample_weight is None:
        return to_device(np.ones(n, dtype)), all_clear(NON_FINITE, BAD_WEIGHTS)
    weights = as_vector(sample_weight, "sample_weight", n).astype(dtype)
    if is_on_host(weights):
        flags: dict[Flag, Boolean] = {
            NON_FINITE: np.False_,
            BAD_WEIGHTS: are_bad(np.asarray(weights)),
        }
    else:
        flags = {NON_FINITE: any_non_finite(weights), BAD_WEIGHTS: are_bad(weights)}
    return weights, refuse_failure(status_of(flags))


def are_bad(weights: Array | np.ndarray) -> Boolean:
    """The flag of `BAD_WEIGHTS`."""
    return (weights.min() < 0) | ~weights.any()


def with_slack(weight: Array) -> Array:
    """A weight to reach, less so much that ten weights of 0.1 make 1, in whatever order."""
    return weight - jnp.minimum(4 * jnp.finfo(weight.dtype).eps * weight, 0.5)
