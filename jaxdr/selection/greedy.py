"""Greedy feature selection: add the best column, or drop the least useful, one at a time."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import loop
from jaxdr._core.blocks import positions_of
from jaxdr._core.derivatives import refuse_derivative
from jaxdr._core.inputs import ArrayLike, as_labels, as_matrix
from jaxdr._core.records import record
from jaxdr._core.settings import (
    DEFAULT_MAX_BYTES,
    as_choice,
    as_count,
    as_function,
    as_number,
    check_memory,
    out_of_range,
)
from jaxdr._core.status import (
    NON_FINITE,
    Status,
    Trouble,
    any_non_finite,
    checked,
    failed,
    spoil,
    status_of,
)
from jaxdr._core.tracing import bucket, ceil_div, is_concrete
from jaxdr.selection import _linear, _moves, _smooth
from jaxdr.selection._folds import RARE_CLASS, as_folds, lacks_a_class, shares_of
from jaxdr.selection._linear import Design
from jaxdr.selection._model import (
    OUT_OF_RANGE,
    SEPARABLE,
    Selection,
    predict,
    predict_proba,
    transform,
)
from jaxdr.selection._moves import Search
from jaxdr.selection._target import WRONG_CLASSES, Target, as_target

__all__ = ["fit", "predict", "predict_proba", "transform", "Greedy"]

_NO_FINITE_LOSS = Trouble(
    "loss_not_finite",
    "The loss is NaN or infinite for the best move of a round. Make it finite for any mask.",
    fatal=True,
)
_NAN_LOSS = Trouble(
    "loss_nan",
    "The loss is NaN for some masks, which were passed over. Check that it handles every mask.",
)
_REDUNDANT = Trouble(
    "redundant",
    "Some chosen columns are constant, or are combinations of the others (as they must be if there "
    "are too few rows), so the coefficients are not unique. Lower n_features, or pass tol.",
)
_REFIT_OPEN = Trouble(
    "not_converged",
    "The model on the chosen columns stopped before it converged. Choose fewer columns, or drop "
    "those that nearly repeat others.",
)


@record
class Greedy(Selection):
    """The outcome of a greedy search.

    Attributes:
        support: (D,) mask of the chosen columns.
        coef: (D,) the model learned on the chosen columns, 0 elsewhere. With two classes it scores
            the second. With K > 2, (K, D). None with your own loss.
        intercept: A scalar, or (K,). None with your own loss.
        classes: The sorted labels, or None.
        order: The column that each move added (forward) or dropped (backward). Under a trace it
            has room for every possible move, and is padded with -1.
        losses: The loss after each move. Padded with NaN.
        initial_loss: The loss before the first move.
        status: What went wrong, if anything.
    """

    order: Array
    losses: Array
    initial_loss: Array
    status: Status


@record
class _OwnTarget:
    values: Array | None
    loss: Any


@record
class _State:
    support: Array
    order: Array
    losses: Array
    """The initial loss, then the loss after each move."""
    memory: Any
    met_nan: Array
    n_iter: Array
    converged: Array


def fit(
    x: ArrayLike,
    y: ArrayLike,
    n_features: int | None = None,
    *,
    direction: str = "forward",
    loss: str | Callable[[Array, Any, Array], Array] = "squared",
    cv: int | ArrayLike | None = None,
    key: Array | None = None,
    tol: float | Array | None = None,
    n_classes: int | None = None,
    max_bytes: float = DEFAULT_MAX_BYTES,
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
        cv: The number of folds, or each row's fold. Folds are runs of consecutive rows (of each
            class, for the logistic loss), as in scikit-learn. None scores the training rows.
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
    x = as_matrix(x, min_rows=2)
    n_rows, n_columns = x.shape
    is_forward = as_choice(direction, "direction", ("forward", "backward")) == "forward"
    if n_features is None:
        n_features = min(n_columns, n_rows - 1) if is_forward else 1
        tol = 0.0 if tol is None else tol
    n_features = as_count(n_features, "n_features", 1, n_columns, "the number of columns")
    n_moves = n_features if is_forward else n_columns - n_features
    widest = n_features if is_forward else n_columns
    tol = None if tol is None else as_number(tol, "tol", x.dtype)
    if key is not None and cv is None:
        raise ValueError("key shuffles the folds, but there are none. Pass cv too, or no key.")

    target: Any
    classes = None
    if callable(loss):
        if cv is not None:
            raise ValueError(
                "cv needs a built-in loss: yours fits and scores in one call, so no rows can be "
                "held out from it. Cross-validate inside your function."
            )
        target, held_out = _OwnTarget(_as_own_target(y, n_rows), as_function(loss, "loss")), None
    else:
        target, classes = as_target(y, n_rows, loss, n_classes)
        held_out = None if cv is None else as_folds(cv, target, key)
        n_folds = 1 if held_out is None else len(held_out)
        if not is_forward:
            _check_backward(n_rows, n_columns, n_folds)
        n_bytes = _moves.bytes_needed(x, target.n_classes, n_folds, widest)
        remedy = "Use fewer folds, give n_features, or narrow the columns with lasso.fit first"
        check_memory(n_bytes, max_bytes, "This search", remedy)
    x, target, tol = refuse_derivative(
        (x, target, tol),
        "greedy.fit",
        "Its choice of columns is discrete. To differentiate a model on the chosen columns, use "
        "lasso.fit with alpha=0.",
    )

    search, state = _start(x, target, held_out, tol, is_forward, n_moves)
    if n_moves:
        state = loop.run(_step, search, state, name="greedy", progress=progress)
    state = dataclasses.replace(state, memory=None)
    if not is_concrete(state):
        return dataclasses.replace(
            _finish(x, target, held_out, tol, state, widest), _classes=classes
        )
    # A concrete call knows how many moves were made, and how wide a model they left.
    width = min(bucket(max(int(np.sum(np.asarray(state.support))), 8), per_octave=1), widest)
    model = checked(_finish(x, target, held_out, tol, state, width))
    made = slice(int(state.n_iter))
    order, losses = jax.device_put((np.asarray(model.order)[made], np.asarray(model.losses)[made]))
    return dataclasses.replace(model, order=order, losses=losses, _classes=classes)


def _as_own_target(y: ArrayLike, n_rows: int) -> Array | None:
    if y is None:
        return None
    values = np.asarray(y) if is_concrete(y) else jnp.asarray(y)
    if values.dtype.kind not in "biuf":
        return as_labels(y, "y", n_rows)[0]
    if values.shape[:1] != (n_rows,):
        raise ValueError(
            f"y must have a row for each of x's ({n_rows}), but has shape {values.shape}."
        )
    return jnp.array(values)


def _check_backward(n_rows: int, n_columns: int, n_folds: int) -> None:
    n_train = n_rows if n_folds == 1 else n_rows - ceil_div(n_rows, n_folds)
    if n_columns >= n_train:
        raise ValueError(
            f"Backward search needs more training rows than columns, but has {n_train} rows and "
            f"{n_columns} columns: the full model fits exactly, whichever column is dropped. Use "
            "direction='forward', or lasso.fit."
        )


def _scorer(search: Search) -> Any:
    if not isinstance(search.data, Design):
        return _moves.OwnLoss
    return _moves.LogisticLoss if search.data.is_logistic else _moves.SquaredLoss


def _even_design(x: Array, target: Target) -> tuple[Design, _linear.Units]:
    return _linear.design_of(x, target, jnp.full(len(x), 1 / len(x), x.dtype))


@functools.partial(jax.jit, static_argnames=("is_forward", "n_moves"))
def _start(
    x: Array, target: Any, held_out: Array | None, tol: Array | None, is_forward: bool, n_moves: int
) -> tuple[Search, _State]:
    data: Any
    if not isinstance(target, Target):
        data, train, test = (target.loss, x, target.values), None, None
    else:
        data, units = _even_design(x, target)
        tol = None if tol is None else tol / units.y_scale / units.y_scale
        if not data.is_logistic:
            data, (train, test) = _moves.squared_search(data, held_out, is_forward)
        elif held_out is None:
            train = test = data.shares[None]
        else:
            train, test = shares_of(~held_out, data.shares), shares_of(held_out, data.shares)
    search = Search(data, train, test, tol, is_forward, n_moves)
    loss, memory = _scorer(search).start(search)
    return search, _State(
        support=jnp.full(x.shape[1], not is_forward),
        order=jnp.full(n_moves, -1, jnp.int32),
        losses=jnp.full(n_moves + 1, jnp.nan, x.dtype).at[0].set(loss),
        memory=memory,
        met_nan=jnp.asarray(False),
        n_iter=jnp.int32(0),
        converged=jnp.asarray(False),
    )


def _step(search: Search, state: _State) -> _State:
    """Make the best move, if it is worth making."""
    move = _scorer(search).best_move(search, state.support, state.memory)
    gain = state.losses[state.n_iter] - move.loss if move.gain is None else move.gain
    is_done = jnp.asarray(False)
    if (tol := search.tol) is not None:
        if isinstance(search.data, Design):  # a change within rounding error is worth nothing
            eps = jnp.finfo(gain.dtype).eps
            tol = jnp.maximum(tol, 16 * eps * jnp.sqrt(move.loss + eps))
        # NaN compares false, so a user's loss may be undefined on no columns.
        is_done = gain <= tol if search.is_forward else -gain > tol
    support, order, losses = jax.tree.map(
        functools.partial(jnp.where, is_done),
        (state.support, state.order, state.losses),
        (
            state.support.at[move.feature].set(search.is_forward),
            state.order.at[state.n_iter].set(move.feature.astype(jnp.int32)),
            state.losses.at[state.n_iter + 1].set(move.loss),
        ),
    )
    met_nan = state.met_nan | move.met_nan
    return _State(support, order, losses, move.memory, met_nan, state.n_iter + ~is_done, is_done)


@functools.partial(jax.jit, static_argnames="width")
def _finish(
    x: Array, target: Any, held_out: Array | None, tol: Array | None, state: _State, width: int
) -> Greedy:
    """Learn the model on the chosen columns, of which there are at most `width`."""
    flags = {NON_FINITE: any_non_finite(x, target.values)}
    flags[out_of_range("tol", "at least 0")] = jnp.asarray(False) if tol is None else ~(tol >= 0)
    losses, coef, intercept = state.losses, None, None
    if isinstance(target, Target):
        chosen = positions_of(state.support)[0][:width]
        design, units = _even_design(jnp.take(x, chosen, axis=1, fill_value=0), target)
        w, converged = _smooth.minimize(design, _linear.null_weights(design))
        packed, intercept = units.restore(w)
        coef = jnp.zeros((*packed.shape[:-1], x.shape[1]), x.dtype)
        coef = coef.at[..., chosen].set(packed, mode="drop")
        losses = losses * units.y_scale**2
        is_separated = _linear.is_separated(design, w)
        flags |= {
            WRONG_CLASSES: target.is_miscounted | lacks_a_class(target, design.shares),
            OUT_OF_RANGE: any_non_finite(coef, intercept, losses[0]),
            RARE_CLASS: jnp.asarray(False)
            if held_out is None
            else lacks_a_class(target, ~held_out),
            _REDUNDANT: _rank(design) <= state.support.sum(),
            SEPARABLE: is_separated,
            _REFIT_OPEN: ~converged & ~is_separated,
        }
    flags[_NO_FINITE_LOSS] = (~jnp.isfinite(losses[1:]) & (state.order >= 0)).any()
    flags[_NAN_LOSS] = state.met_nan
    status = status_of(flags)
    fields = (state.support, coef, intercept, state.order, losses[1:], losses[0])
    support, coef, intercept, order, losses, initial_loss = spoil(fields, failed(status))
    return Greedy(support, coef, intercept, None, order, losses, initial_loss, status)


def _rank(design: Design) -> Array:
    """The number of columns, the intercept's included, that those before them do not explain."""
    distances = abs(jnp.diagonal(_linear.compressed(design).z))
    return (distances > _moves.independence_limit(distances.dtype)).sum()
