"""`fit`: its checks, and the loop over the moves."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.frames import refuse_container
from jaxdr._core.arguments.inputs import ArrayLike
from jaxdr._core.arguments.labels import as_labels
from jaxdr._core.arguments.settings import as_function
from jaxdr._core.execution.derivatives import no_derivative
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES, check_memory
from jaxdr._core.method import loop
from jaxdr._core.method.direct import direct_method
from jaxdr._core.values.tracing import bucket, ceil_div, is_concrete
from jaxdr.selection import _linear
from jaxdr.selection._folds import Folds, Splits, as_folds
from jaxdr.selection._target import as_target
from jaxdr.selection.greedy import _moves
from jaxdr.selection.greedy._records import Greedy, OwnTarget
from jaxdr.selection.greedy._search import finish, start, step

_DISCRETE = (
    "Its choice of columns is discrete. To differentiate a model on the chosen columns, use "
    "lasso.fit with alpha=0."
)


@direct_method
@no_derivative("greedy.fit", _DISCRETE)
def fit(
    x: takes.SeveralRows,
    y: ArrayLike,
    n_features: takes.UpToColumns | None = None,
    *,
    direction: Literal["forward", "backward"] = "forward",
    loss: str | Callable[[Array, Any, Array], Array] = "squared",
    cv: Splits = None,
    groups: ArrayLike | None = None,
    key: Array | None = None,
    tol: takes.NotNegative = None,
    n_classes: int | None = None,
    max_bytes: takes.Bytes = DEFAULT_MAX_BYTES,
    progress: bool | None = None,
) -> Greedy:
    """Choose columns one move at a time, then learn the model on them (Efroymson 1960).

    Each round takes the move, of all that add (or drop) one column, which leaves the least loss.
    With F folds and m columns in the set, a round takes O(FnD) time for the squared loss, and
    O(FDnm²) for the logistic. Backward search begins with a full fit, in O(FnD²). Memory is
    O(FnD), or O(nD + Fm(n + D)) for the logistic loss. The result has no derivative.

    Args:
        x: (n, D) rows.
        y: (n,) numbers, or for the logistic loss class labels: integers, booleans or strings.
            For your own loss, any array with n rows, or None. Strings reach it as integer codes.
        n_features: Stop at this many columns.
        direction: "forward" starts with no columns, and "backward" with all.
        loss: "squared" (mean squared error), "logistic" (mean log loss, two or more classes), or
            a JAX function `(x, y, mask) -> scalar` of a boolean mask over the columns.
        cv: The folds, as in `lasso.cross_validate`. None scores the training rows.
        groups: (n,) labels of rows that belong in one fold, likewise.
        key: Shuffles the rows before they are cut into folds. Pass one if they are sorted.
        tol: What a column must be worth: forward search stops unless a column lowers the loss by
            more than this, and backward search when each would raise it by more. It is 0 if
            `n_features` is not given either. With both, the search stops at the first to be met.
        n_classes: The number of classes, needed only if `y` is traced and has more than two.
        max_bytes: Refuse a search that needs more memory.
        progress: Show a progress bar. By default, on a terminal or in a notebook.

    Examples:
        >>> x = np.random.default_rng(0).normal(size=(30, 4))
        >>> model = fit(x, 3 * x[:, 2] - x[:, 0], 2)
        >>> print(model.order, np.round(model.coef, 2))
        [2 0] [-1.  0.  3.  0.]
    """
    (n_rows, n_columns), is_forward = x.shape, direction == "forward"
    if n_features is None:
        n_features = min(n_columns, n_rows - 1) if is_forward else 1
        tol = np.zeros((), x.dtype) if tol is None else tol
    n_moves = n_features if is_forward else n_columns - n_features
    widest = n_features if is_forward else n_columns
    if cv is None and (key is not None or groups is not None):
        raise ValueError("key and groups shape the folds, but there are none. Pass cv too.")

    target: Any
    classes = None
    if callable(loss):
        if cv is not None:
            raise ValueError(
                "cv needs a built-in loss: yours fits and scores in one call, so no rows can be "
                "held out from it. Cross-validate inside your function."
            )
        target, folds = OwnTarget(_as_own_target(y, n_rows), as_function(loss, "loss")), None
    else:
        target, classes = as_target(y, n_rows, loss, n_classes)
        folds = None if cv is None else as_folds(cv, groups, key, x, target)
        n_folds = 1 if folds is None else len(folds.test)
        _linear.check_room_for(x, target, 1, "Use fewer columns")
        if not is_forward:
            _check_backward(n_rows, n_columns, folds)
        n_bytes = _moves.bytes_needed(
            x, target.n_classes, n_folds, widest, folds is None or folds.is_partition
        )
        remedy = "Use fewer folds, give n_features, or narrow the columns with lasso.fit first"
        check_memory(n_bytes, max_bytes, "This search", remedy)

    search, state = start(x, target, folds, tol, is_forward, n_moves)
    if n_moves:
        state = loop.run(step, search, state, name="greedy", progress=progress)
    state = replace(state, memory=None)
    if not is_concrete(state):
        model = finish(x, target, folds, state, widest)
        losses = jnp.where(model.order < 0, jnp.nan, model.losses)
        return replace(model, losses=losses, _classes=classes)
    # A concrete call knows how many moves were made, and how wide a model they left.
    width = min(bucket(max(int(np.sum(np.asarray(state.support))), 8), per_octave=1), widest)
    model = finish(x, target, folds, state, width)
    made = slice(int(state.n_iter))
    order, losses = jax.device_put((np.asarray(model.order)[made], np.asarray(model.losses)[made]))
    return replace(model, order=order, losses=losses, _classes=classes)


def _as_own_target(y: ArrayLike, n_rows: int) -> Array | None:
    if y is None:
        return None
    refuse_container(y, "y")
    values = np.asarray(y) if is_concrete(y) else jnp.asarray(y)
    if values.dtype.kind not in "biuf":
        return as_labels(y, "y", n_rows)[0]
    if values.shape[:1] != (n_rows,):
        raise ValueError(
            f"y must have a row for each of x's ({n_rows}), but has shape {values.shape}."
        )
    return jnp.array(values)


def _check_backward(n_rows: int, n_columns: int, folds: Folds | None) -> None:
    n_train = n_rows
    if folds and folds.is_partition:
        n_train -= ceil_div(n_rows, len(folds.test))
    elif folds and is_concrete(folds):
        n_train = np.count_nonzero(folds.train, axis=1).min()
    if n_columns >= n_train:
        raise ValueError(
            f"Backward search needs more training rows than columns, but has {n_train} rows and "
            f"{n_columns} columns: the full model fits exactly, whichever column is dropped. Use "
            "direction='forward', or lasso.fit."
        )
