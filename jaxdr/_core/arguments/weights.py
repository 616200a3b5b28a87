"""The `sample_weight` argument."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.arguments.inputs import ArrayLike, as_vector
from jaxdr._core.values.status import (
    NON_FINITE,
    Status,
    Trouble,
    all_clear,
    any_non_finite,
    refuse_failure,
    status_of,
)

BAD_WEIGHTS = Trouble(
    "bad_weights",
    "sample_weight has a negative entry, or is all zeros (in cross-validation, within a fold). A "
    "weight counts copies of a row: use 0 to leave a row out.",
    fatal=True,
)


def as_weights(sample_weight: ArrayLike | None, n: int, dtype: np.dtype) -> tuple[Array, Status]:
    """One weight for each row, 1 by default, and their status (checked if concrete)."""
    if sample_weight is None:
        return jax.device_put(np.ones(n, dtype)), all_clear(NON_FINITE, BAD_WEIGHTS)
    weights = as_vector(sample_weight, "sample_weight", n).astype(dtype)
    return weights, refuse_failure(_inspect(weights))


def are_bad(weights: Array) -> Array:
    """The flag of `BAD_WEIGHTS`."""
    return (weights.min() < 0) | ~jnp.any(weights)


@jax.jit
def _inspect(weights: Array) -> Status:
    return status_of({NON_FINITE: any_non_finite(weights), BAD_WEIGHTS: are_bad(weights)})
