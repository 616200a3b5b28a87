"""`fit`: its checks, and the loop over the moves."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from jax import Array

from jaxdr._core import ArrayLike, PyTree, checks, loop
from jaxdr.selection import _linear
from jaxdr.selection._folds import as_folds
from jaxdr.selection._target import as_target
from jaxdr.selection.greedy import _moves
from jaxdr.selection.greedy._inputs import as_own_target, check_backward
from jaxdr.selection.greedy._records import Greedy, OwnTarget
from jaxdr.selection.greedy._search import finish, start, step

_DISCRETE = (
    "Its choice of columns is discrete. To differentiate a model on the chosen columns, use "
    "lasso.fit with alpha=0."
)


@checks.public
@checks.no_derivative("greedy.fit", _DISCRETE)
def fit(
    x: ArrayLike,
    y: ArrayLike,
    n_features: int | None = None,
    *,
    direction: Literal["forward", "backward"] = "forward",
    loss: str | Callable[[Array, PyTree, Array], Array] = "squared",
    cv: object = None,
    groups: ArrayLike | None = None,
    key: Array | None = None,
    tol: float | Array | None = None,
    n_classes: int | None = None,
    max_bytes: float = checks.DEFAULT_MAX_BYTES,
    progress: bool | None = None,
) -> Greedy:
    """Choose columns one move at a time, then learn the model on them (Efroymson 1960).

    Each round adds (or drops) the one column that gives the lowest loss. With F folds and m columns
    in the set, a round takes O(FnD) time for the squared loss, and O(FDnm²) for the logistic.
    Backward search begins with a full fit, in O(FnD²). Memory is O(FnD), or O(nD + Fm(n + D)) for
    the logistic loss. The result has no derivative.

    Args:
        x: (n, D) rows.
        y: (n,) numbers, or for the logistic loss class labels: integers, booleans or strings.
            For your own loss, any array with n rows, or None. Strings reach it as integer codes.
        n_features: Stop at this many columns.
        direction: "forward" starts with no columns, and "backward" with all.
        loss: "squared" (mean squared error), "r2" (1 - R² of each fold, with `cv`), "logistic"
            (mean log loss, two or more classes), or a JAX function `(x, y, mask) -> scalar` of a
            boolean mask over the columns.
        cv: The folds, as in `lasso.cross_validate`. None scores the training rows.
        groups: (n,) labels of rows that belong in one fold, likewise.
        key: Shuffles the rows before they are cut into folds. Pass one if they are sorted.
        tol: The minimum improvement: forward search stops unless a column lowers the loss by more
            than this, and backward search when each would raise it by more. It is 0 if `n_features`
            is not given either. With both, the search stops at the first to be met.
        n_classes: The number of classes, needed only if `y` is traced and has more than two.
        max_bytes: Refuse a search that needs more memory.
        progress: Show a progress bar. By default, on a terminal or in a notebook.

    Examples:
        >>> import numpy as np
        >>> x = np.random.default_rng(0).normal(size=(30, 4))
        >>> model = fit(x, 3 * x[:, 2] - x[:, 0], 2)
        >>> print(model.order, np.round(model.coef, 2))
        [2 0] [-1.  0.  3.  0.]
    """
    inputs = checks.Inputs()
    x = inputs.rows(x, min_rows=2)
    n_rows, n_columns = x.shape
    is_forward = checks.as_choice(direction, "direction", ("forward", "backward")) == "forward"
    if n_features is None:
        n_features = min(n_columns, n_rows - 1) if is_forward else 1
        tol = 0.0 if tol is None else tol
    n_features = checks.as_count(n_features, "n_features", 1, n_columns, "the number of columns")
    tol = inputs.optional_number(tol, "tol")
    n_moves = n_features if is_forward else n_columns - n_features
    widest = n_features if is_forward else n_columns
    if cv is None and (key is not None or groups is not None):
        raise ValueError("key and groups only apply to cross-validation. Pass cv too.")

    target: PyTree
    classes = None
    if callable(loss):
        if cv is not None:
            raise ValueError(
                "cv needs a built-in loss: yours fits and scores in one call, so no rows can be "
                "held out from it. Cross-validate inside your function."
            )
        target, folds = OwnTarget(as_own_target(y, n_rows), checks.as_function(loss, "loss")), None
    else:
        target, classes = as_target(y, n_rows, "squared" if loss == "r2" else loss, n_classes)
        if loss == "r2" and cv is None:
            raise ValueError('loss="r2" only applies to cross-validation. Pass cv too.')
        folds = None if cv is None else as_folds(inputs, cv, groups, key, x, target)
        folds = folds and replace(folds, is_relative=loss == "r2")
        n_folds = 1 if folds is None else len(folds.test)
        checks.keep_relations()
        _linear.check_room_for(x, target, 1, "Use fewer columns")
        if not is_forward:
            check_backward(n_rows, n_columns, folds)
        n_bytes = _moves.bytes_needed(
            x, target.n_classes, n_folds, widest, folds is None or folds.is_partition
        )
        remedy = "Use fewer folds, give n_features, or narrow the columns with lasso.fit first"
        checks.check_memory(n_bytes, max_bytes, "This search", remedy)

    search, state = start(x, target, folds, tol, is_forward, n_moves)
    if n_moves:
        loop.show_progress(progress)
        state = loop.run(step, search, state)
    return inputs.fitted(replace(finish(x, target, folds, state, widest), _classes=classes))
