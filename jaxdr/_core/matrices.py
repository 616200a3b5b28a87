"""Input for the methods that take both dense and sparse rows."""

from typing import Any

import jax.numpy as jnp

from jaxdr._core.inputs import ArrayLike, as_matrix
from jaxdr._core.sparse import SparseRows, as_sparse, entries, is_sparse
from jaxdr._core.status import NON_FINITE, Status, Trouble, any_non_finite, status_of

_EXTREME = Trouble(
    "extreme_scale",
    "The sparse values are so large or so small that their squares are out of range. Multiply "
    "the matrix by a constant that brings them nearer to 1.",
    fatal=True,
)


def as_dense_or_sparse(x: ArrayLike, name: str = "x", **limits: Any) -> Any:
    """`as_sparse` for sparse input, and `as_matrix` for all else."""
    return (as_sparse if is_sparse(x) else as_matrix)(x, name, **limits)


def status_for_squares(x: SparseRows) -> Status:
    """Whether sparse values can be squared and summed as they are."""
    size, most = jnp.abs(entries(x)[0]).max(), jnp.finfo(x.dtype).max ** 0.38
    is_extreme = (size > most) | ((size > 0) & (size < 1 / most))
    return status_of({NON_FINITE: any_non_finite(size), _EXTREME: is_extreme})
