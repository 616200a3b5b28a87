"""Principal component analysis: the directions of largest variance."""

import dataclasses
from typing import Annotated, Any

import jax.numpy as jnp
from jax import Array

from jaxdr._core import sparse
from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import padded, trimmed
from jaxdr._core.arguments.given import Check, Given
from jaxdr._core.arguments.inputs import ArrayLike, as_matrix
from jaxdr._core.arguments.public import public, unchecked
from jaxdr._core.arguments.sparse_input import as_dense_or_sparse, is_sparse, status_for_squares
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES, check_memory, check_room
from jaxdr._core.execution.programs import compiled
from jaxdr._core.linalg import principal
from jaxdr._core.linalg.eigen import UNSOLVED
from jaxdr._core.linalg.moments import Moments, merged, moments_of
from jaxdr._core.method.direct import direct_method
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.values.numerics import matmul, safe_divide
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import (
    NON_FINITE,
    OVERFLOW,
    Status,
    Trouble,
    any_non_finite,
    status_of,
)

__all__ = ["PCA", "fit", "transform", "inverse_transform", "init_stream", "update", "finish_stream"]

_LOW_RANK = Trouble(
    "low_rank",
    "The data has rank $rank as far as its precision can tell, so the further components are 0. "
    "Lower n_components, or pass standardize=True if the columns differ widely in scale.",
)
_ONE_ROW = Trouble("one_row", "One row has no variance. Pass more batches to update.", fatal=True)


@record(saved_as="pca.PCA")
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


@record(saved_as="pca.Stream")
class Stream:
    """What `update` has learned from the batches so far."""

    _moments: Moments
    _n_components: int = static()
    _standardize: bool = static()
    _whiten: bool = static()


_Components = Annotated[
    int, takes.count(1, lambda given: min(given.rows.shape), "the shorter side of x")
]


@direct_method
def fit(
    x: Annotated[Any, takes.rows(2, sparse=True)],
    n_components: _Components = 2,
    *,
    standardize: bool = False,
    whiten: bool = False,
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
    n_bytes = 2 * sum(x.shape) * n_components * x.dtype.itemsize
    check_room(n_bytes, "This PCA", "Lower n_components")
    rows, n = padded(x)
    transposed = sparse.transpose(rows) if is_sparse(x) else None
    return trimmed(_fit(rows, n, transposed, n_components, standardize, whiten), embedding=len(x))


def _new_rows(x: Any, name: str, given: Given) -> Any:
    return as_dense_or_sparse(x, n_columns=len(given["model"].mean))


@row_wise("embedding")
@compiled
def transform(
    model: takes.Model, x: Annotated[Any, Check("dense or sparse rows", _new_rows)]
) -> Array:
    """The scores (m, d) of new rows (m, D), dense or sparse."""
    scores = principal.project(x, model.mean, (model.components / model.scale).T)
    return scores * safe_divide(1, model._score_scale)


@row_wise("embedding")
@compiled
def inverse_transform(model: takes.Model, embedding: takes.Points) -> Array:
    """The rows (m, D) in the fitted subspace that have these scores (m, d)."""
    return matmul(embedding * model._score_scale, model.components) * model.scale + model.mean


@public
def init_stream(
    batch: takes.Rows,
    n_components: takes.UpToColumns = 2,
    *,
    standardize: bool = False,
    whiten: bool = False,
    max_bytes: takes.Bytes = DEFAULT_MAX_BYTES,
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
    n_bytes = 6 * batch.shape[1] ** 2 * batch.dtype.itemsize
    check_memory(n_bytes, max_bytes, f"Streaming PCA of {batch.shape[1]} columns", "Use pca.fit")
    return Stream(_moments_of(*padded(batch)), n_components, standardize, whiten)


def update(state: Stream, batch: ArrayLike) -> Stream:
    """The state after one more batch of rows."""
    batch = as_matrix(batch, "batch", n_columns=len(state._moments.origin))
    moments = _merged(state._moments, _moments_of(*padded(batch)))
    return dataclasses.replace(state, _moments=moments)


@direct_method
@compiled
def finish_stream(state: takes.Model) -> PCA:
    """The model of all the batches. Its `embedding` has no rows: `transform` gives the scores."""
    axes = principal.axes_of_moments(state._moments, state._n_components, state._standardize)
    return _model(axes, state._whiten, status_of({_ONE_ROW: state._moments.count < 2}))


_moments_of, _merged = compiled(moments_of), compiled(merged)


@compiled
def _fit(x: Any, n: Any, transposed: Any, k: int, standardize: bool, whiten: bool) -> PCA:
    if transposed is None:
        model = _model(principal.principal_axes(x, k, standardize, n), whiten)
    else:
        axes = principal.sparse_axes(x, transposed, k, standardize, n)
        model = _model(axes, whiten, status_for_squares(x))
    return dataclasses.replace(model, embedding=unchecked(transform)(model, x))


def _model(axes: principal.PrincipalAxes, whiten: bool, *earlier: Status) -> PCA:
    variance, rank = axes.deviations**2, (axes.deviations > 0).sum()
    flags = {
        NON_FINITE: any_non_finite(axes.mean),
        OVERFLOW: any_non_finite(variance),
        _LOW_RANK: rank < len(variance),
        UNSOLVED: ~axes.converged,
    }
    fields = axes.components, axes.mean, axes.scale, variance, axes.shares, rank
    score_scale = axes.deviations if whiten else jnp.ones_like(variance)
    no_rows = jnp.zeros((0, len(variance)), variance.dtype)
    return PCA(no_rows, *fields, status_of(flags, *earlier), score_scale)
