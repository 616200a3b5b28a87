"""Input for the methods that take both dense and sparse rows."""

from typing import Any

from jaxdr._core.inputs import ArrayLike, as_matrix
from jaxdr._core.sparse import as_sparse, is_sparse


def as_dense_or_sparse(x: ArrayLike, name: str = "x", **limits: Any) -> Any:
    """`as_sparse` for sparse input, and `as_matrix` for all else."""
    return (as_sparse if is_sparse(x) else as_matrix)(x, name, **limits)
