"""Principal component analysis: the directions of largest variance."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core import sparse
from jaxdr._core.arguments.inputs import ArrayLike, as_matrix
from jaxdr._core.arguments.settings import as_count
from jaxdr._core.arguments.sparse_input import as_dense_or_sparse, is_sparse, status_for_squares
from jaxdr._core.execution.devices import splitting
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES, check_memory, check_room
from jaxdr._core.linalg import principal
from jaxdr._core.linalg.eigen import UNSOLVED
from jaxdr._core.linalg.moments import Moments, merged, moments_of
from jaxdr._core.method.loop import caught_up
from jaxdr._core.values.numerics import matmul, safe_divide
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import (
    NON_FINITE,
    OVERFLOW,
    Status,
    Trouble,
    any_non_finite,
    checked,
    failed,
    spoil,
    status_of,
)

__all__ = [
    "PCA",
    "fit",
    "transform",
    "inverse_transform",
    "init_stream",
    "update",
    "finish_stream",
]

_LOW_RANK = Trouble(
    "low_rank",
    "The data has rank $rank as far as its precision can tell, so the further components are 0. "
    "Lower n_components, or pass standardize=True if the columns differ widely in scale.",
)
_ONE_ROW = Trouble("one_row", "One row has no variance. Pass more batches to update.", fatal=True)


@record
class PCA:
    """The result of `fit`."""

    embedding: Array
    """(n, d): the training rows' scores."""
    components: Array
    """(d, D): orthonormal axes, each with its largest loading positive; 0 beyond the rank."""
    mean: Array
    """(D,)"""
    scale: Array
    """(D,): what each column was divided by; all 1 without `standardize`."""
    explained_variance: Array
    """(d,): the variance along each axis, with divisor n - 1."""
    explained_variance_ratio: Array
    """(d,): its share of the total variance."""
    rank: Array
    """How many of the d components are not 0."""
    status: Status
    _score_scale: Array


@record
class Stream:
    """What `update` has learned from the batches so far."""

    _moments: Moments
    _n_components: int = static()
    _standardize: bool = static()
    _whiten: bool = static()


@splitting
def fit(
    x: ArrayLike, n_components: int = 2, *, standardize: bool = False, whiten: bool = False
) -> PCA:
    """Project rows on the top eigenvectors of their covariance (Pearson 1901; Hotelling 1933).

    With m = min(n, D), this takes O(nDm + m³) time and O(m²) extra memory. Sparse input, and
    dense input with m over 2,048, go to a matrix-free solver: O(nonzeros · d) time a pass.
    `jax.grad` works through the fit.

    Args:
        x: (n, D) rows, dense or sparse.
        n_components: d, at most min(n, D).
        standardize: Use the correlation matrix, so that the columns' units do not matter.
        whiten: Scale each score to variance 1.

    Examples:
        >>> from jaxdr import pca
        >>> model = pca.fit([[0, 0], [3, 4], [6, 8]], 1)
        >>> print(model.components.round(3), f"{model.explained_variance[0]:.1f}")
        [[0.6 0.8]] 25.0
    """
    x = as_dense_or_sparse(x, min_rows=2)
    k = as_count(n_components, "n_components", 1, min(x.shape), f"x has shape {x.shape}")
    check_room(2 * sum(x.shape) * k * x.dtype.itemsize, "This PCA", "Lower n_components")
    transposed = sparse.transpose(x) if is_sparse(x) else None
    return checked(_fit(x, transposed, k, bool(standardize), bool(whiten)))


def transform(model: PCA, x: ArrayLike) -> Array:
    """The scores (m, d) of new rows (m, D), dense or sparse."""
    return _scores(model, as_dense_or_sparse(x, n_columns=len(model.mean)))


def inverse_transform(model: PCA, embedding: ArrayLike) -> Array:
    """The rows (m, D) in the fitted subspace that have these scores (m, d)."""
    embedding = as_matrix(embedding, "embedding", n_columns=len(model.components))
    return matmul(embedding * model._score_scale, model.components) * model.scale + model.mean


def init_stream(
    batch: ArrayLike,
    n_components: int = 2,
    *,
    standardize: bool = False,
    whiten: bool = False,
    max_bytes: float = DEFAULT_MAX_BYTES,
) -> Stream:
    """Start a fit that sees its dense rows a batch at a time, and learn from the first batch.

    The state holds a D x D matrix. The result is that of `fit` on all the rows, up to rounding.

    Examples:
        >>> from jaxdr import pca
        >>> state = pca.init_stream([[0, 0], [3, 4]], 1)
        >>> state = pca.update(state, [[6, 8]])
        >>> print(f"{pca.finish_stream(state).explained_variance[0]:.1f}")
        25.0
    """
    batch = as_matrix(batch, "batch")
    width = batch.shape[1]
    k = as_count(n_components, "n_components", 1, width, "the number of columns")
    n_bytes = 6 * width**2 * batch.dtype.itemsize
    check_memory(n_bytes, max_bytes, f"Streaming PCA of {width} columns", "Use pca.fit")
    return Stream(_moments_of(batch), k, bool(standardize), bool(whiten))


def update(state: Stream, batch: ArrayLike) -> Stream:
    """The state after one more batch of rows."""
    batch = as_matrix(batch, "batch", n_columns=len(state._moments.origin))
    moments = _merged(caught_up(state._moments), _moments_of(batch))
    return dataclasses.replace(state, _moments=moments)


def finish_stream(state: Stream) -> PCA:
    """The model of all the batches. Its `embedding` has no rows: `transform` gives the scores."""
    return checked(_finish_stream(state))


_moments_of, _merged = jax.jit(moments_of), jax.jit(merged)


@jax.jit(static_argnames=("k", "standardize", "whiten"))
def _fit(x: Any, transposed: Any, k: int, standardize: bool, whiten: bool) -> PCA:
    if transposed is None:
        model = _model(principal.principal_axes(x, k, standardize), whiten)
    else:
        axes = principal.sparse_axes(x, transposed, k, standardize)
        model = _model(axes, whiten, status_for_squares(x))
    return dataclasses.replace(model, embedding=_scores(model, x))


@jax.jit
def _finish_stream(state: Stream) -> PCA:
    axes = principal.axes_of_moments(state._moments, state._n_components, state._standardize)
    return _model(axes, state._whiten, status_of({_ONE_ROW: state._moments.count < 2}))


def _model(axes: principal.PrincipalAxes, whiten: bool, *earlier: Status) -> PCA:
    variance, rank = axes.deviations**2, (axes.deviations > 0).sum()
    flags = {
        NON_FINITE: any_non_finite(axes.mean),
        OVERFLOW: any_non_finite(variance),
        _LOW_RANK: rank < len(variance),
        UNSOLVED: ~axes.converged,
    }
    status = status_of(flags, *earlier)
    fields = axes.components, axes.mean, axes.scale, variance, axes.shares, rank
    score_scale = axes.deviations if whiten else jnp.ones_like(variance)
    no_rows = jnp.zeros((0, len(variance)), variance.dtype)
    return PCA(no_rows, *spoil(fields, failed(status)), status, score_scale)


@jax.jit
def _scores(model: PCA, x: Any) -> Array:
    scores = principal.project(x, model.mean, (model.components / model.scale).T)
    return scores * safe_divide(1, model._score_scale)
