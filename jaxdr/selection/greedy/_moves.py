"""Scoring all of a greedy round's moves at once, for each kind of loss.

A scorer has `start(search) -> (loss, memory)`, and `best_move(search, support, memory) -> Move`.
Memory is whatever spares the next round from starting afresh.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular
from jax.typing import DTypeLike

from jaxdr._core import Boolean, PyTree, arrays, record, static
from jaxdr.selection import _linear
from jaxdr.selection._folds import Folds, shares_of
from jaxdr.selection._linear import Design
from jaxdr.selection._sizes import with_room_for
from jaxdr.selection.greedy import _smooth


@record
class Search:
    """The fixed data of a search."""

    name = "greedy"

    data: Any
    """A `Design`, or the user's `(loss, x, y)`."""
    train: Any
    """(folds, rows) weights to fit with. Without cross-validation there is one fold."""
    test: Any
    """(folds, rows) weights to score with."""
    tol: Array | None
    is_forward: bool = static()
    max_iter: int = static()
    """The most moves."""


class Move(NamedTuple):
    feature: Array
    loss: Array
    gain: Array | None
    """The fall in the loss, if that is known more accurately than by subtracting."""
    memory: PyTree
    met_nan: Boolean = False


def independence_limit(dtype: DTypeLike) -> float:
    """A standardised column whose distance from the others' span is below this adds nothing."""
    return float(jnp.finfo(dtype).eps) ** 0.5 / 4


def _least(losses: Array, is_candidate: Array) -> Array:
    """The position of the best candidate. Ties go to the first, and NaN comes last."""
    worst = jnp.finfo(losses.dtype).max
    return jnp.where(is_candidate, jnp.nan_to_num(losses, nan=worst), jnp.inf).argmin()


class SquaredLoss:
    """Least squares by Gram-Schmidt: a round is a rank-one update of O(nD) in each fold.

    Forward, basis vector j is the part of column j that the chosen columns do not explain.
    Backward, it is the dual vector, along the part that the other remaining columns do not explain.
    Either way, moving j changes the residual along that vector, and the other vectors are then made
    orthogonal to it. Inner products are over training rows; the held-out rows follow along.
    """

    @staticmethod
    def start(search: Search) -> tuple[Array, PyTree]:
        n_columns = search.data.z.shape[1] - 1
        if search.is_forward:
            basis, residual = lax.map(lambda train: _centered(search.data, train), search.train)
        else:
            basis, residual = _dual_bases(search, jnp.ones(n_columns, bool))
        return (search.test * residual**2).sum(axis=1).mean(), (basis, residual)

    @staticmethod
    def best_move(search: Search, support: Array, memory: PyTree) -> Move:
        basis, residual = memory  # (folds, rows, columns) and (folds, rows)
        train, test = search.train, search.test
        explained = residual if search.is_forward else -search.data.y[:, 0]
        # One product serves the training rows and the held-out rows.
        squares = arrays.matmul(jnp.stack([train, test], axis=1), basis**2)
        products = arrays.matmul(jnp.stack([train * explained, test * residual], axis=1), basis)
        norms = squares[:, 0]
        if search.is_forward:
            norms = jnp.where(norms > independence_limit(basis.dtype) ** 2, norms, 0)
        steps = arrays.safe_divide(products[:, 0], norms)
        gains = (steps * (2 * products[:, 1] - steps * squares[:, 1])).mean(axis=0)
        j = _least(-gains, support != search.is_forward)

        moved = basis[:, :, j]
        overlaps = arrays.safe_divide(
            arrays.matmul((train * moved)[:, None], basis), norms[:, j, None, None]
        )
        memory = basis - moved[:, :, None] * overlaps, residual - moved * steps[:, j, None]
        if not search.is_forward:
            # When one of several collinear columns goes, the others' vectors cancel to noise.
            lost = (overlaps[:, 0] ** 2 * norms[:, j, None] > 0.999 * norms) & (norms > 0)
            remaining = support.at[j].set(False)
            must_restart = (lost & remaining).any()
            memory = lax.cond(must_restart, lambda: _dual_bases(search, remaining), lambda: memory)
        return Move(j, (test * memory[1] ** 2).sum(axis=1).mean(), gains[j], memory)


def _centered(design: Design, train: Array) -> tuple[Array, Array]:
    """Columns and target, less their fit by the intercept."""
    ones, rest = design.z[:, :1], jnp.hstack([design.z[:, 1:], design.y])
    rest = rest - ones * arrays.matmul(train * ones.T, rest) / arrays.matmul(train, ones**2)
    return rest[:, :-1], rest[:, -1]


def _dual_bases(search: Search, support: Array) -> tuple[Array, Array]:
    """For each fold, Z(Z'Z)⁻¹ and the residual of the fit on the supported columns."""

    def dual_basis(train: Array) -> tuple[Array, Array]:
        z, y = _centered(search.data, train)
        is_ridge = jnp.arange(len(z))[:, None] >= len(z) - len(support)
        z = z * (support | is_ridge)  # a dropped column keeps its ridge, so R stays invertible
        r = jnp.linalg.qr(z * jnp.sqrt(train)[:, None], mode="r")
        q = solve_triangular(r, z.T, trans="T")
        return solve_triangular(r, q).T, y - arrays.matmul(arrays.matmul(q, train * y), q)

    return lax.map(dual_basis, search.train)


class LogisticLoss:
    """Each candidate in each fold is a small Newton fit, which starts from the current model."""

    @staticmethod
    def start(search: Search) -> tuple[Array, PyTree]:
        design = search.data
        null_w = _linear.null_weights(design)
        if not search.is_forward:
            return _fit_folds(search, design.z, jnp.stack([null_w] * len(search.train)))

        def intercept_only(train: Array, test: Array) -> tuple[Array, Array]:
            w = _linear.null_weights(dataclasses.replace(design, shares=train))
            return arrays.matmul(
                test, _linear.row_errors(design, _linear.null_scores(design, w))
            ), w

        losses, w = jax.vmap(intercept_only)(search.train, search.test)
        return losses.mean(), w

    @staticmethod
    def best_move(search: Search, support: Array, memory: Array) -> Move:
        z, n_columns = search.data.z, len(support)
        is_kept = jnp.pad(support, (1, 0), constant_values=True)
        # Padded past the end: reads give 0, and writes are lost.
        kept, n_kept = arrays.positions_of(is_kept)

        def at_width(width: int) -> Move:
            slots = kept[:width]
            candidates = jnp.arange(1, n_columns + 1) if search.is_forward else slots

            def slots_after(column: Array) -> Array:
                if search.is_forward:
                    return slots.at[-1].set(column)
                return jnp.where(slots == column, len(is_kept), slots)

            def try_move(column: Array) -> tuple[Array, Array]:
                used = slots_after(column)
                start = jnp.take(memory, used, axis=1, fill_value=0)
                return _fit_folds(search, jnp.take(z, used, axis=1, fill_value=0), start)

            size = _batch_size(search.train.size * width * memory.shape[-1])
            losses, fits = arrays.map_blocks(jax.vmap(try_move), candidates, size)
            is_movable = jnp.pad(support != search.is_forward, 1)
            best = _least(losses, is_movable[candidates])
            used = slots_after(candidates[best])
            w = jnp.zeros_like(memory).at[:, used].set(fits[best], mode="drop")
            return Move((candidates[best] - 1).astype(jnp.int32), losses[best], None, w)

        widest = 1 + (search.max_iter if search.is_forward else n_columns)
        return with_room_for(n_kept + search.is_forward, at_width, 4, widest)


_RIDGE = 1e-6  # so that separable classes have an optimum, by which to rank their features


def _fit_folds(search: Search, z: Array, starts: Array) -> tuple[Array, Array]:
    """The mean held-out log loss of a fit to the columns `z`, and each fold's weights."""

    def fit_fold(train: Array, test: Array, start: Array) -> tuple[Array, Array]:
        design = dataclasses.replace(search.data, z=z, shares=train)
        w, _ = _smooth.minimize(design, start, _RIDGE)
        return arrays.matmul(test, _linear.row_errors(design, arrays.matmul(z, w))), w

    losses, w = jax.vmap(fit_fold)(search.train, search.test, starts)
    return losses.mean(), w


class OwnLoss:
    """The user's function, under a `vmap` over masks."""

    @staticmethod
    def start(search: Search) -> tuple[Array, PyTree]:
        loss, x, y = search.data
        value = jnp.asarray(loss(x, y, jnp.full(x.shape[1], not search.is_forward)), x.dtype)
        if value.shape:
            raise ValueError(f"loss must return one number, but returns shape {value.shape}.")
        return value, None

    @staticmethod
    def best_move(search: Search, support: Array, memory: None) -> Move:
        loss, x, y = search.data
        features, is_movable = jnp.arange(len(support)), support != search.is_forward

        def try_move(feature: Array) -> Array:
            return jnp.asarray(loss(x, y, support ^ (features == feature)), x.dtype)

        size = _batch_size(max(x.size, arrays.numbers_for_each(try_move, features[0])))
        losses = arrays.map_blocks(jax.vmap(try_move), features, size)
        best = _least(losses, is_movable)
        return Move(best, losses[best], None, None, (jnp.isnan(losses) & is_movable).any())


def _batch_size(numbers_per_candidate: int) -> int:
    """Unlike rows, one candidate can fill a block."""
    return max(arrays.tuning().tile_elements // numbers_per_candidate, 1)


def bytes_needed(x: Array, n_classes: int, n_folds: int, widest: int, is_partition: bool) -> int:
    """About the peak memory of a search whose set grows to `widest` columns."""
    n_rows, n_columns = x.shape
    if n_classes:
        n_weights = (widest + 1) * (n_classes if n_classes > 2 else 1)
        per_fold = n_weights * (n_columns + 3 * n_weights + n_rows)
    else:
        per_fold = 3 * n_columns * (_kept_rows(x.shape, n_folds) if is_partition else len(x))
    return (2 * x.size + n_folds * per_fold) * x.dtype.itemsize


def _kept_rows(shape: tuple[int, ...], n_folds: int) -> int:
    """The rows that the squared loss works on: fewer, if there are enough to repay a QR."""
    shrunk = n_folds * (shape[1] + 2)
    return shrunk if 8 * shrunk < shape[0] else shape[0]


def squared_search(design: Design, folds: Folds | None, is_forward: bool) -> tuple[Design, Any]:
    """Shrink each fold to about as many rows as columns, and give backward search a ridge.

    Returns the design, and its rows' training and testing weights.
    """
    n_rows, width = design.z.shape
    parts = jnp.ones((1, n_rows), bool) if folds is None else folds.test
    counts = parts.sum(axis=1, keepdims=True).astype(design.z.dtype)
    spreads = jnp.broadcast_to(design.y.T, parts.shape).var(axis=1, where=parts > 0, keepdims=True)
    rows = jnp.hstack([design.z, design.y])
    is_partition = folds is None or folds.is_partition
    if is_partition and _kept_rows((n_rows, width - 1), len(parts)) < n_rows:

        def shrink(part: Array) -> Array:
            shrunk = _linear.compressed(dataclasses.replace(design, shares=part.astype(rows.dtype)))
            return jnp.hstack([shrunk.z, shrunk.y])

        rows = lax.map(shrink, parts).reshape(-1, width + 1)
        parts = jnp.repeat(jnp.eye(len(parts), dtype=bool), width + 1, axis=1)
    test = parts / counts
    if folds is None or is_partition:
        train = test if folds is None else ~parts / (n_rows - counts)
    else:
        train = shares_of(folds.train, design.shares)
    if folds is not None and folds.is_relative:
        test /= spreads
    if not is_forward:
        # One more training row for each column keeps collinear columns solvable.
        ridge = independence_limit(rows.dtype) * jnp.eye(width - 1, width + 1, 1, rows.dtype)
        rows, extra = jnp.vstack([rows, ridge]), ((0, 0), (0, width - 1))
        train, test = jnp.pad(train, extra, constant_values=1), jnp.pad(test, extra)
    return Design(rows[:, :-1], rows[:, -1:], train[0], is_logistic=False), (train, test)
