"""The search's initial state, one move, and the final model."""

import functools
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import Flag, PyTree, Role, arrays, checks, compiled, status_of
from jaxdr.selection import _linear
from jaxdr.selection._folds import RARE_CLASS, Folds, lacks_a_class, shares_of
from jaxdr.selection._linear import Design
from jaxdr.selection._model import OUT_OF_RANGE, SEPARABLE
from jaxdr.selection._target import WRONG_CLASSES, Target, loses_squares
from jaxdr.selection.greedy import _moves, _smooth
from jaxdr.selection.greedy._moves import Search
from jaxdr.selection.greedy._records import Greedy, OwnTarget, State

_NO_FINITE_LOSS = Flag(
    "loss_not_finite",
    "The loss is NaN or infinite for the best move of a round. Make it finite for any mask.",
    fatal=True,
)
_NAN_LOSS = Flag(
    "loss_nan",
    "The loss is NaN for some masks, which were passed over. Check that it handles every mask.",
)
_REDUNDANT = Flag(
    "redundant",
    "Some chosen columns are constant, or are combinations of the others (as they must be if there "
    "are too few rows), so the coefficients are not unique. Lower n_features, or pass tol.",
)
_REFIT_OPEN = Flag(
    "not_converged",
    "The model on the chosen columns stopped before it converged. Choose fewer columns, or drop "
    "those that nearly repeat others.",
)


def _scorer(search: Search) -> Any:
    if not isinstance(search.data, Design):
        return _moves.OwnLoss
    return _moves.LogisticLoss if search.data.is_logistic else _moves.SquaredLoss


def _even_design(x: Array, target: Target) -> tuple[Design, _linear.Units]:
    return _linear.design_of(x, target, jnp.full(len(x), 1 / len(x), x.dtype))


@compiled(Role.STAGE)
def start(
    x: Array, target: PyTree, folds: Folds | None, tol: Array | None, is_forward: bool, n_moves: int
) -> tuple[Search, State]:
    """The data in the form that its loss scores, and the state before the first move."""
    data: Any
    if not isinstance(target, Target):
        data, train, test = (target.loss, x, target.values), None, None
    else:
        data, units = _even_design(x, target)
        unit = _unit_of_losses(units, folds)
        tol = None if tol is None else tol / unit / unit
        if not data.is_logistic:
            data, (train, test) = _moves.squared_search(data, folds, is_forward)
        elif folds is None:
            train = test = data.shares[None]
        else:
            train, test = shares_of(folds.train, data.shares), shares_of(folds.test, data.shares)
    search = Search(data, train, test, tol, is_forward, n_moves)
    loss, memory = _scorer(search).start(search)
    return search, State(
        support=jnp.full(x.shape[1], not is_forward),
        order=jnp.full(n_moves, -1, jnp.int32),
        losses=jnp.zeros(n_moves + 1, x.dtype).at[0].set(loss),
        memory=memory,
        met_nan=jnp.asarray(False),
        n_iter=jnp.int32(0),
        converged=jnp.asarray(False),
    )


def step(search: Search, state: State) -> State:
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
    return State(support, order, losses, move.memory, met_nan, state.n_iter + ~is_done, is_done)


def finish(
    x: Array, target: Target | OwnTarget, folds: Folds | None, state: State, widest: int
) -> Greedy:
    """The model that the search leaves, on at most `widest` columns."""
    state = replace(state, memory=None)
    if not checks.is_concrete(state):
        model = _model(x, target, folds, state, widest)
        losses = jnp.where(model.order < 0, jnp.nan, model.losses)
        return replace(model, losses=losses)
    # A concrete call knows how many moves were made, and how wide a model they left.
    width = min(arrays.bucket(max(int(np.sum(np.asarray(state.support))), 8), per_octave=1), widest)
    model = _model(x, target, folds, state, width)
    made = slice(int(state.n_iter))
    order, losses = jax.device_put((np.asarray(model.order)[made], np.asarray(model.losses)[made]))
    return replace(model, order=order, losses=losses)


@compiled(Role.STAGE)
def _model(x: Array, target: PyTree, folds: Folds | None, state: State, width: int) -> Greedy:
    """Learn the model on the chosen columns, of which there are at most `width`."""
    flags = {checks.NON_FINITE: checks.any_non_finite(target.values)}
    losses, coef, intercept = state.losses, None, None
    if isinstance(target, Target):
        chosen = arrays.positions_of(state.support)[0][:width]
        design, units = _even_design(jnp.take(x, chosen, axis=1, fill_value=0), target)
        w, converged = _smooth.minimize(design, _linear.null_weights(design))
        packed, intercept = units.restore(w)
        coef = jnp.zeros((*packed.shape[:-1], x.shape[1]), x.dtype)
        coef = coef.at[..., chosen].set(packed, mode="drop")
        losses = losses * _unit_of_losses(units, folds) ** 2
        is_separated = _linear.is_separated(design, w)
        flags |= {
            WRONG_CLASSES: target.is_miscounted | lacks_a_class(target, design.shares),
            OUT_OF_RANGE: checks.any_non_finite(coef, intercept, losses[0]),
            RARE_CLASS: jnp.asarray(False) if folds is None else lacks_a_class(target, folds.train),
            checks.UNDERFLOW: loses_squares(target),
            _REDUNDANT: _rank(design) <= state.support.sum(),
            SEPARABLE: is_separated,
            _REFIT_OPEN: ~converged & ~is_separated,
        }
    flags[_NO_FINITE_LOSS] = (~jnp.isfinite(losses[1:]) & (state.order >= 0)).any()
    flags[_NAN_LOSS] = state.met_nan
    line: tuple[Array, Any, Any, None] = state.support, coef, intercept, None
    return Greedy(*line, state.order, losses[1:], losses[0], status_of(flags))


def _unit_of_losses(units: _linear.Units, folds: Folds | None) -> Array | int:
    return 1 if folds is not None and folds.is_relative else units.y_scale


def _rank(design: Design) -> Array:
    """The number of columns, the intercept's included, that those before them do not explain."""
    distances = abs(jnp.diagonal(_linear.compressed(design).z))
    return (distances > _moves.independence_limit(distances.dtype)).sum()
