"""Splitting rows for cross-validation."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import ArrayLike, Count, Flag, Rows, checks, compiled, is_sparse, record, static
from jaxdr.selection._target import Target

RARE_CLASS = Flag(
    "rare_class",
    "All rows of some class lie in one fold, so the model that is tested on them has never seen "
    "that class, and the losses are too high. Drop or merge rare classes, or choose other folds.",
)


@record
class Folds:
    """(folds, rows): how often each row is trained on, and tested on."""

    train: Array
    test: Array
    is_partition: bool = static()
    """Whether each row is tested on once, and trained on in all other folds."""
    is_relative: bool = static(default=False)
    """Whether a fold's squared error counts as a share of its own targets' variance."""


def as_folds(
    inputs: checks.Inputs, cv: Any, groups: Any, key: Array | None, x: Rows, target: Target
) -> Folds:
    """The folds of the rows `x`. The target may be longer, by padding."""
    cv = list(cv) if isinstance(cv, Iterator) else cv
    size, n_rows, is_count = len(target.values), len(x), _is_count(cv)
    if key is not None and not (is_count and groups is None):
        raise ValueError("key shuffles the rows, but cv or groups fixes the folds. Drop one.")
    if groups is not None and not (is_count or hasattr(cv, "split")):
        raise ValueError("cv already gives each row's fold, so groups would be ignored. Drop one.")
    if is_count and groups is None:
        n_folds = _fitting(checks.as_count(cv, "cv", 2, n_rows, "the number of rows"), size)
        order: Any = np.arange(size, dtype=np.int32)
        if key is not None:
            order = compiled(jax.random.permutation)(checks.as_key(key, "Shuffling"), n_rows)
            order = inputs.per_row(order, fill=size - 1)
        return _deal(target, order, np.asarray(n_rows, np.int32), n_folds)
    if not checks.is_concrete(cv, groups):
        raise TypeError("cv and groups set a shape, so they cannot be traced. Pass NumPy arrays.")
    groups = None if groups is None else np.asarray(checks.as_labels(groups, "groups", n_rows)[0])
    if is_count:
        cv = _by_groups(groups, cv)
    elif hasattr(cv, "split") and not isinstance(cv, str):
        # Most splitters only count the rows, so they can do without traced ones.
        rows = (
            np.asarray(x) if checks.is_concrete(x) and not is_sparse(x) else np.zeros((n_rows, 1))
        )
        y = np.asarray(target.values)[:n_rows] if checks.is_concrete(target) else None
        if hasattr(cv, "get_n_splits"):
            _fitting(cv.get_n_splits(rows, y, groups), size)
        return _of_splits(list(cv.split(rows, y, groups)), n_rows, size)
    if isinstance(cv, list | tuple) and all(isinstance(each, list | tuple) for each in cv):
        return _of_splits(cv, n_rows, size)
    folds, names = checks.as_labels(cv, "cv", n_rows)
    if len(names) < 2:
        raise ValueError("cv puts every row in one fold, but cross-validation needs at least two.")
    return _partition(inputs.per_row(folds, fill=-1), _fitting(len(names), size))


def _is_count(cv: Any) -> bool:
    is_many = hasattr(cv, "split") or isinstance(cv, list | tuple)
    return isinstance(cv, str) or not (is_many or np.ndim(cv))


def _fitting(n_folds: int, size: int) -> int:
    checks.check_room(
        14 * n_folds * size, f"Cross-validation in {n_folds:,} folds", "Use fewer folds"
    )
    return n_folds


def _by_groups(groups: np.ndarray, cv: object) -> np.ndarray:
    """Each row's fold. From the largest down, each group joins the fold with the fewest rows."""
    sizes = np.bincount(groups)
    loads = np.zeros(checks.as_count(cv, "cv", 2, len(sizes), "the number of groups"), int)
    fold_of = np.zeros_like(sizes)
    for group in np.argsort(sizes, kind="stable")[::-1]:
        fold_of[group] = loads.argmin()
        loads[fold_of[group]] += sizes[group]
    return fold_of[groups]


def _of_splits(splits: Sequence[tuple[ArrayLike, ArrayLike]], n_rows: int, size: int) -> Folds:
    if not splits:
        raise ValueError("cv holds no splits. If it is a generator, it may be used up.")
    rows, counts = np.arange(n_rows), np.zeros((2, _fitting(len(splits), size), size), np.int32)
    for fold, split in enumerate(splits):
        try:
            counts[:, fold] = [
                np.bincount(rows[np.asarray(split[i])], minlength=size) for i in (0, 1)
            ]
        except IndexError as error:
            raise ValueError(
                f"Split {fold} of cv must be a pair of training rows and test rows, as indices "
                f"into the {n_rows} rows of x, but: {error}"
            ) from None
        if not counts[:, fold].any(axis=1).all():
            raise ValueError(f"Split {fold} of cv has no training rows, or no test rows.")
    real = counts[..., :n_rows]
    is_partition = (real.sum(axis=0) == 1).all() and (real[1].sum(axis=0) == 1).all()
    train, test = jax.device_put(tuple(counts > 0 if is_partition else counts))
    return Folds(train, test, bool(is_partition))


def shares_of(masks: Array, weights: Array) -> Array:
    """The weights of the rows in each mask, scaled to sum to 1."""
    kept = masks * weights
    return kept / kept.sum(axis=-1, keepdims=True)


def lacks_a_class(target: Target, weights: Array) -> Array:
    """Whether some class has no weight, under any of the weightings."""
    is_member = target.values == jnp.arange(target.n_classes)[:, None]
    return ~(is_member & (weights[..., None, :] > 0)).any(axis=-1).all()


@compiled
def _deal(target: Target, shuffled: Array, n: Count, n_folds: int) -> Folds:
    """Each class is cut into consecutive runs, as by KFold and StratifiedKFold."""
    size = len(shuffled)
    rows = jnp.arange(size)
    codes = target.values[shuffled] if target.n_classes else jnp.zeros_like(rows)
    first_of_class = jnp.full(max(target.n_classes, 1), size).at[codes].min(rows)[codes]
    groups, by_class = lax.sort((jnp.where(rows < n, first_of_class, size), shuffled), num_keys=1)
    # Dealing rows in turn balances the folds. Sorting the deal makes runs of each class's share.
    _, dealt = lax.sort((groups, rows % n_folds), num_keys=2)
    return _partition(
        jnp.where(rows < n, jnp.zeros_like(rows).at[by_class].set(dealt), -1), n_folds
    )


@compiled
def _partition(folds: Array, n_folds: int) -> Folds:
    test = folds == jnp.arange(n_folds)[:, None]
    return Folds(~test, test, is_partition=True)
