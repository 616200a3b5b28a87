"""Splitting rows for cross-validation."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments.buckets import resized
from jaxdr._core.arguments.labels import as_labels
from jaxdr._core.arguments.settings import as_count, as_key
from jaxdr._core.execution.programs import compiled
from jaxdr._core.values.status import Trouble
from jaxdr._core.values.tracing import is_concrete
from jaxdr.selection._target import Target

RARE_CLASS = Trouble(
    "rare_class",
    "All rows of some class lie in one fold, so the model that is tested on them has never seen "
    "that class, and the losses are too high. Drop or merge rare classes, or choose other folds.",
)


def as_folds(cv: Any, target: Target, key: Any, n_rows: int | None = None) -> Array:
    """The rows that each fold holds out, as a (folds, rows) mask. Past `n_rows` lies padding."""
    size, n_rows = len(target.values), n_rows or len(target.values)
    if hasattr(cv, "split"):
        raise TypeError("cv must be a number of folds, or each row's fold, but is a splitter.")
    if np.ndim(cv) == 0:
        n_folds = as_count(cv, "cv", 2, n_rows, "the number of rows")
        order: Any = np.arange(size, dtype=np.int32)
        if key is not None:
            order = compiled(jax.random.permutation)(as_key(key, "Shuffling"), n_rows)
            order = resized(order, size, fill=size - 1)
        return _deal(target, order, np.asarray(n_rows, np.int32), n_folds)
    if key is not None:
        raise ValueError("key shuffles the folds, but cv already gives each row's. Drop one.")
    if not is_concrete(cv):
        raise TypeError("cv sets a shape, so it cannot be traced. Pass a NumPy array or an int.")
    folds, names = as_labels(cv, "cv", n_rows)
    if len(names) < 2:
        raise ValueError("cv puts every row in one fold, but cross-validation needs at least two.")
    return _masks(resized(folds, size, fill=-1), len(names))


def shares_of(masks: Array, weights: Array) -> Array:
    """The weights of the rows in each mask, scaled to sum to 1."""
    kept = masks * weights
    return kept / kept.sum(axis=-1, keepdims=True)


def lacks_a_class(target: Target, weights: Array) -> Array:
    """Whether some class has no weight, under any of the weightings."""
    is_member = target.values == jnp.arange(target.n_classes)[:, None]
    return ~(is_member & (weights[..., None, :] > 0)).any(axis=-1).all()


@compiled
def _deal(target: Target, shuffled: Array, n: Any, n_folds: int) -> Array:
    """Each class is cut into consecutive runs, as by KFold and StratifiedKFold."""
    size = len(shuffled)
    rows = jnp.arange(size)
    codes = target.values[shuffled] if target.n_classes else jnp.zeros_like(rows)
    first_of_class = jnp.full(max(target.n_classes, 1), size).at[codes].min(rows)[codes]
    groups, by_class = lax.sort((jnp.where(rows < n, first_of_class, size), shuffled), num_keys=1)
    # Dealing rows in turn balances the folds. Sorting the deal makes runs of each class's share.
    _, dealt = lax.sort((groups, rows % n_folds), num_keys=2)
    return _masks(jnp.where(rows < n, jnp.zeros_like(rows).at[by_class].set(dealt), -1), n_folds)


@compiled
def _masks(folds: Array, n_folds: int) -> Array:
    return folds == jnp.arange(n_folds)[:, None]
