"""Linear models on standardised columns: their losses, and the losses' derivatives.

Weights `w` have a row for each column of the design, the intercept first. They have one column
for regression or two classes, and otherwise one for each class.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core import Rows, arrays, checks, ops, record, sparse, static
from jaxdr.selection._columns import (
    reader_of,
    standardized,
    times,
    transposed_times,
    with_intercept,
)
from jaxdr.selection._target import Target


@record
class Design:
    z: Any
    """A column of ones, then the standardised columns. A constant column is all zeros."""
    y: Array
    """The standardised target, or indicators of the classes."""
    shares: Array
    """Each row's weight in the loss."""
    is_logistic: bool = static()


@record
class Units:
    """What standardising took away. No result depends on it, so it carries no derivative."""

    center: Array
    scale: Array
    y_center: Array
    y_scale: Array

    def restore(self, w: Array, is_penalized: Array | bool = False) -> tuple[Array, Array]:
        """Coefficients and intercept for the user's columns.

        A softmax ignores a shift of all classes, so what no penalty pins is made to sum to 0.
        """
        if w.shape[1] > 1:
            w = w - jnp.where(is_penalized, 0, w.mean(axis=1, keepdims=True))
        coef = w[1:].T / self.scale * self.y_scale
        intercept = self.y_center + w[0] * self.y_scale - arrays.matmul(coef, self.center)
        if len(coef) == 1:
            return coef[0], intercept[0]
        return coef, intercept - intercept.mean()


def design_of(x: Rows, target: Target, shares: Array) -> tuple[Design, Units]:
    """Standardise, so that solvers see the same problem whatever the columns' units."""
    z, center, scale = with_intercept(x, shares)
    if target.n_classes:
        y = _as_columns(target, x.dtype)
        y_center, y_scale = jnp.zeros((), x.dtype), jnp.ones((), x.dtype)
    else:
        y, (y_center,), (y_scale,) = standardized(_as_columns(target, x.dtype), shares)
    return Design(z, y, shares, target.n_classes > 0), Units(center, scale, y_center, y_scale)


def _as_columns(target: Target, dtype: jnp.dtype) -> Array:
    if target.n_classes > 2:
        return jax.nn.one_hot(target.values, target.n_classes, dtype=dtype)
    return target.values.astype(dtype)[:, None]


def compressed(design: Design) -> Design:
    """The same squared loss from about as many rows as columns: the R of a QR factorisation."""
    rows = jnp.hstack([design.z, design.y]) * jnp.sqrt(design.shares)[:, None]
    r = jnp.linalg.qr(rows, mode="r")
    return Design(r[:, :-1], r[:, -1:], jnp.ones(len(r), r.dtype), is_logistic=False)


def probabilities(scores: Array) -> tuple[Array, Array]:
    """p and 1 - p, each accurate when it is tiny."""
    n_outputs = scores.shape[-1]
    if n_outputs == 1:
        return jax.nn.sigmoid(scores), jax.nn.sigmoid(-scores)
    p = jax.nn.softmax(scores)
    return p, arrays.matmul(p, 1 - jnp.eye(n_outputs, dtype=p.dtype))


def row_errors(design: Design, scores: Array) -> Array:
    """Each row's squared error, or its negative log-likelihood."""
    if not design.is_logistic:
        return ((scores - design.y) ** 2)[:, 0]
    if scores.shape[1] == 1:
        return jax.nn.softplus(scores * (1 - 2 * design.y))[:, 0]
    return -(design.y * jax.nn.log_softmax(scores)).sum(axis=1)


def errors_of(x: Rows, target: Target, coef: Array, intercept: Array) -> Array:
    """`row_errors` of a model in the user's units."""
    raw = Design(x, _as_columns(target, x.dtype), jnp.ones(len(x)), target.n_classes > 0)
    return row_errors(raw, sparse.product(x, jnp.atleast_2d(coef).T) + intercept)


def mean_loss(design: Design, scores: Array) -> Array:
    """Half the mean squared error, or the mean negative log-likelihood."""
    return (design.shares * row_errors(design, scores)).sum() / (1 if design.is_logistic else 2)


def residuals(design: Design, scores: Array) -> Array:
    """Prediction minus target: the derivative of each row's loss in its scores."""
    if not design.is_logistic:
        return scores - design.y
    p, rest = probabilities(scores)
    return jnp.where(design.y > 0, -rest, p)


def gradient(design: Design, scores: Array) -> Array:
    """The loss's gradient in `w`."""
    return transposed_times(design.z, design.shares[:, None] * residuals(design, scores))


def hessian(design: Design, scores: Array, entries: Array | None = None) -> Array:
    """The loss's Hessian in some entries of `w.ravel()`, or in all."""
    n_outputs = scores.shape[1]
    is_plain = entries is None and n_outputs == 1
    entries = jnp.arange(design.z.shape[1] * n_outputs) if entries is None else entries
    columns, outputs = jnp.divmod(entries, n_outputs)
    source, read = reader_of(design.z, columns, is_plain)

    def weighted(block: tuple[Array, Array, Array]) -> Array:
        z, scores, shares = block
        bend = math.prod(probabilities(scores)) if design.is_logistic else 1
        return read(z) * arrays.safe_sqrt(shares[:, None] * bend)

    def block_sum(block: tuple[Array, Array, Array], is_new: Array) -> Array:
        z, shares = read(block[0]), (block[2] * is_new)[:, None]
        p, rest = probabilities(block[1])
        zp = z * p[:, outputs]
        within = arrays.matmul(z.T, shares * rest[:, outputs] * zp)
        between = arrays.matmul(zp.T, shares * zp)
        return jnp.where(outputs[:, None] == outputs, within, -between)

    rows = source, scores, design.shares
    if n_outputs == 1:
        return ops.sums_and_products(weighted, rows, len(entries))[1]
    return arrays.sum_blocks(block_sum, rows, max(arrays.block_rows(len(entries)), 2**12))


def null_weights(design: Design) -> Array:
    """The best model with an intercept alone."""
    w = jnp.zeros((design.z.shape[1], design.y.shape[1]), design.z.dtype)
    if not design.is_logistic:
        return w

    def log_share(indicators: Array) -> Array:
        return jnp.log(jnp.maximum(arrays.matmul(design.shares, indicators), 1e-20))

    return w.at[0].set(log_share(design.y) - (log_share(1 - design.y) if w.shape[1] == 1 else 0))


def null_scores(design: Design, w: Array) -> Array:
    """The scores of a model with an intercept alone."""
    return jnp.broadcast_to(w[0], design.y.shape)


def is_separated(design: Design, w: Array) -> Array:
    """Whether the model tells some class from the others without a doubt on any row."""
    if not design.is_logistic:
        return jnp.asarray(False)
    misses = abs(residuals(design, times(design.z, w))) * (design.shares[:, None] > 0)
    return (misses < (0.5 if w.shape[1] == 1 else 0.01)).all(axis=0).any()


def check_room_for(x: Rows, target: Target, n_models: int, remedy: str) -> None:
    """Refuse models whose scores, probabilities and coefficients cannot all be held."""
    (n_rows, n_columns), k = x.shape, target.n_classes if target.n_classes > 2 else 1
    n_numbers = k * (6 * n_rows + k + (8 + n_models) * n_columns)
    what = f"A model of {k:,} classes" if k > 1 else "This fit"
    remedy = "Merge rare classes, or if y holds amounts, use loss='squared'" if k > 1 else remedy
    checks.check_room(n_numbers * x.dtype.itemsize, what, remedy)
