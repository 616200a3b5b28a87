"""Word counts as input."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import ArrayLike, Flag, SparseRows, checks, sparse, status_of

_REMEDY = "Pass word counts, not centred or standardised data."
NEGATIVE = Flag("negative_counts", f"counts has negative values. {_REMEDY}", fatal=True)


def as_counts(counts: ArrayLike, n_words: int | None = None) -> SparseRows:
    """Documents by words. Concrete negative values raise; traced ones are for the status."""
    if isinstance(counts, list | tuple) and counts and isinstance(counts[0], str):
        raise TypeError("counts must be a matrix, but holds text. Count it with corpus first.")
    counts = checks.as_sparse(counts, "counts", n_words)
    if (
        checks.is_concrete(counts)
        and (is_negative := np.asarray(sparse.entries(counts)[0]) < 0).any()
    ):
        raise ValueError(
            f"counts has negative values {checks.locate(counts, is_negative)}. {_REMEDY}"
        )
    return counts


def training_counts(
    inputs: checks.Inputs, counts: ArrayLike, n_words: int | None = None, name: str = "counts"
) -> SparseRows:
    """Counts to learn from. If they are traced and invalid, the whole result is NaN."""
    counts = as_counts(inputs.by_name(counts, name), n_words)
    if checks.is_concrete(counts):
        return inputs.as_data(counts, checks.all_clear(checks.NON_FINITE, NEGATIVE))
    values = sparse.entries(counts)[0]
    flags = {checks.NON_FINITE: checks.any_non_finite(values), NEGATIVE: (values < 0).any()}
    return inputs.as_data(counts, status_of(flags))


def new_counts(inputs: checks.Inputs, counts: ArrayLike, n_words: int) -> SparseRows:
    """Counts of a model's words. `nan_if_invalid` sees to traced ones, document by document."""
    return as_counts(inputs.by_name(counts, "counts"), n_words)


def nan_if_invalid(counts: SparseRows) -> Array:
    """A factor for each document: NaN if it holds a count that `as_counts` refuses, or else 1."""
    values = sparse.entries(counts)[0]
    is_invalid = (~jnp.isfinite(values) | (values < 0)).any(axis=1)
    n_invalid = sparse.sum_chunks(counts, is_invalid.astype(jnp.int32))
    return jnp.where(n_invalid > 0, jnp.nan, 1).astype(counts.dtype)
