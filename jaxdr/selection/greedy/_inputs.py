"""The checks that are particular to a greedy search."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import ArrayLike, arrays, checks
from jaxdr.selection._folds import Folds


def as_own_target(y: ArrayLike, n_rows: int) -> Array | None:
    if y is None:
        return None
    checks.refuse_container(y, "y")
    values = np.asarray(y) if checks.is_concrete(y) else jnp.asarray(y)
    if values.dtype.kind not in "biuf":
        return checks.as_labels(y, "y", n_rows)[0]
    if values.shape[:1] != (n_rows,):
        raise ValueError(
            f"y must have a row for each of x's ({n_rows}), but has shape {values.shape}."
        )
    return jnp.array(values)


def check_backward(n_rows: int, n_columns: int, folds: Folds | None) -> None:
    n_train = n_rows
    if folds and folds.is_partition:
        n_train -= arrays.ceil_div(n_rows, len(folds.test))
    elif folds and checks.is_concrete(folds):
        n_train = np.count_nonzero(folds.train, axis=1).min()
    if n_columns >= n_train:
        raise ValueError(
            f"Backward search needs more training rows than columns, but has {n_train} rows and "
            f"{n_columns} columns: the full model fits exactly, whichever column is dropped. Use "
            "direction='forward', or lasso.fit."
        )
