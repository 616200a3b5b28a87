"""Word counts as input."""

from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.arguments.given import Given, rows_check
from jaxdr._core.arguments.inputs import ArrayLike
from jaxdr._core.arguments.sparse_input import as_sparse, locate
from jaxdr._core.sparse import SparseRows, entries, sum_chunks
from jaxdr._core.values.status import NON_FINITE, Trouble, all_clear, any_non_finite, status_of
from jaxdr._core.values.tracing import is_concrete

_REMEDY = "Pass word counts, not centred or standardised data."
NEGATIVE = Trouble("negative_counts", f"counts has negative values. {_REMEDY}", fatal=True)


def as_counts(counts: ArrayLike, n_words: int | None = None) -> SparseRows:
    """Documents by words. Concrete negative values raise; traced ones are for the status."""
    if isinstance(counts, list | tuple) and counts and isinstance(counts[0], str):
        raise TypeError("counts must be a matrix, but holds text. Count it with corpus first.")
    counts = as_sparse(counts, "counts", n_words)
    if is_concrete(counts) and (is_negative := np.asarray(entries(counts)[0]) < 0).any():
        raise ValueError(f"counts has negative values {locate(counts, is_negative)}. {_REMEDY}")
    return counts


def _fitted(counts: Any, name: str, given: Given) -> SparseRows:
    state = given["state"]
    counts = as_counts(counts, state and state._n_columns)
    if is_concrete(counts):
        return given.noting(counts, all_clear(NON_FINITE, NEGATIVE))
    values = entries(counts)[0]
    flags = {NON_FINITE: any_non_finite(values), NEGATIVE: (values < 0).any()}
    return given.noting(counts, status_of(flags))


def _new(counts: Any, name: str, given: Given) -> SparseRows:
    return as_counts(counts, given["model"]._n_columns)


Counts = Annotated[Any, rows_check("word counts", _fitted)]
NewCounts = Annotated[Any, rows_check("counts of the model's words", _new)]


def nan_if_invalid(counts: SparseRows) -> Array:
    """A factor for each document: NaN if it holds a count that `as_counts` refuses, or else 1."""
    values = entries(counts)[0]
    is_invalid = (~jnp.isfinite(values) | (values < 0)).any(axis=1)
    n_invalid = sum_chunks(counts, is_invalid.astype(jnp.int32))
    return jnp.where(n_invalid > 0, jnp.nan, 1).astype(counts.dtype)
