"""Principal component analysis: the directions of largest variance."""

import dataclasses
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import sparse
from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import padded, resized, trimmed
from jaxdr._core.arguments.given import Check, Given
from jaxdr._core.arguments.public import public, unchecked
from jaxdr._core.arguments.settings import as_count, check_class
from jaxdr._core.arguments.sparse_input import is_sparse, status_for_squares
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES, check_memory, check_room
from jaxdr._core.execution.programs import compiled, is_traced
from jaxdr._core.linalg import principal
from jaxdr._core.linalg.eigen import UNSOLVED
from jaxdr._core.linalg.moments import Moments, merged, moments_of
from jaxdr._core.method.direct import direct_method
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.values.names import Named
from jaxdr._core.values.numerics import matmul, safe_divide
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import (
    NON_FINITE,
    OVERFLOW,
    UNDERFLOW,
    Status,
    Trouble,
    all_clear,
    any_non_finite,
    status_of,
)
from jaxdr._core.values.tracing import is_concrete

__all__ = [
    "PCA",
    "fit",
    "transform",
    "inverse_transform",
    "loadings",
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


@record(saved_as="pca.PCA")
class PCA(Named):
    """The result of `fit`.

    Attributes:
        embedding: (n, d) the training rows' scores.
        components: (d, D) orthonormal axes, each with its largest loading positive; 0 beyond the
            rank.
        mean: (D,)
        scale: (D,) what each column was divided by; all 1 without `standardize`.
        explained_variance: (d,) the variance along each axis, with divisor n - 1.
        explained_variance_ratio: (d,) its share of the total variance.
        rank: How many of the d components are not 0.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    embedding: Array
    components: Array
    mean: Array
    scale: Array
    explained_variance: Array
    explained_variance_ratio: Array
    rank: Array
    status: Status
    _score_scale: Array

    @property
    def _n_columns(self) -> int:
        return len(self.mean)


@record(saved_as="pca.Stream")
class Stream(Named):
    """What `update` has learned from the batches so far.

    Attributes:
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    _moments: Moments
    _n_components: int = static()
    _standardize: bool = static()
    _whiten: bool = static()

    @property
    def _n_columns(self) -> int:
        return len(self._moments.origin)


def _components(value: Any, name: str, given: Given) -> int | float:
    if not isinstance(value, float | np.floating):
        return as_count(value, name, 1, min(given.rows.shape), "the shorter side of x")
    if not 0 < value < 1:
        raise TypeError(f"{name} must be a whole number, or a share between 0 and 1, not {value}.")
    if not is_concrete(given.rows) or is_traced():
        raise TypeError(f"A share as {name} sets a shape, so under a trace pass a whole number.")
    return float(value)


_Components = Annotated[int | float, Check("a whole number, or a share", _components)]


@direct_method
def fit(
    x: takes.SeveralAnyRows,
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
        n_components: d, at most min(n, D). Or a share of the variance, between 0 and 1: d is then
            the fewest components that explain more than that.
        standardize: Use the correlation matrix, so that the columns' units do not matter.
        whiten: Scale each score to variance 1.

    Examples:
        >>> from jaxdr import pca
        >>> model = pca.fit([[0, 0], [3, 4], [6, 8]], 1)
        >>> print(model.components.round(3), f"{model.explained_variance[0]:.1f}")
        [[0.6 0.8]] 25.0
    """
    if isinstance(n_components, float):
        return _with_share(x, n_components, standardize, whiten)
    given, is_eager = _prepared(x, n_components), is_concrete(x) and not is_traced()
    model, is_blurred = _fit(*given, standardize, whiten, deflates=not is_eager)
    if is_eager and is_blurred:  # few fits need this, so the others do not compile it
        model, _ = _fit(*given, standardize, whiten, deflates=True)
    return trimmed(model, embedding=len(x))


def loadings(model: PCA) -> dict[Any, np.ndarray]:
    """Each column's (d,) weights in the axes, by its name, or without names by its position.

    Examples:
        >>> import pandas as pd
        >>> from jaxdr import pca
        >>> model = pca.fit(pd.DataFrame({"width": [0, 3, 6], "height": [0, 4, 8]}), 1)
        >>> print(pca.loadings(model)["height"].round(2))
        [0.8]
    """
    check_class(model, "model", PCA)
    names = model.feature_names or range(model._n_columns)
    if len(set(names)) < len(names):
        raise ValueError("Several columns share a name. Read model.components by position.")
    return dict(zip(names, np.array(model.components).T, strict=True))


@row_wise("embedding")
@compiled
def transform(model: takes.Model[PCA], x: takes.NewAnyRows) -> Array:
    """The scores (m, d) of new rows (m, D), dense or sparse."""
    scores = principal.project(x, model.mean, (model.components / model.scale).T)
    return scores * safe_divide(1, model._score_scale)


@row_wise("embedding")
@compiled
def inverse_transform(model: takes.Model[PCA], embedding: takes.Points) -> Array:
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


@public
def update(state: takes.Model[Stream], batch: takes.NewRows) -> Stream:
    """The state after one more batch of rows."""
    moments = _merged(state._moments, _moments_of(*padded(batch)))
    return dataclasses.replace(state, _moments=moments)


@direct_method
@compiled
def finish_stream(state: takes.Model[Stream]) -> PCA:
    """The model of all the batches. Its `embedding` has no rows: `transform` gives the scores."""
    axes = principal.axes_of_moments(state._moments, state._n_components, state._standardize)
    return _model(axes, state._whiten, status_of({_ONE_ROW: state._moments.count < 2}))


_moments_of, _merged = compiled(moments_of), compiled(merged)


def _prepared(x: Any, k: int) -> tuple[Any, Any, Any, int]:
    n_numbers = 2 * sum(x.shape) * k + 10 * x.shape[1]
    remedy = "Lower n_components, or drop the columns that are unused"
    check_room(n_numbers * x.dtype.itemsize, "This PCA", remedy)
    rows, n = padded(x)
    return rows, n, sparse.transpose(rows) if is_sparse(x) else None, k


@compiled
def _axes(
    x: Any, n: Any, transposed: Any, k: int, standardize: bool, deflates: bool = False
) -> Any:
    if transposed is None:
        return principal.principal_axes(x, k, standardize, n, deflates), all_clear()
    return principal.sparse_axes(x, transposed, k, standardize, n, deflates), status_for_squares(x)


@compiled
def _fit(
    x: Any, n: Any, transposed: Any, k: int, standardize: bool, whiten: bool, deflates: bool
) -> tuple[PCA, Array]:
    axes, status = _axes(x, n, transposed, k, standardize, deflates)
    return _scored(x, axes, status, whiten), axes.is_blurred


@compiled
def _scored(x: Any, axes: principal.PrincipalAxes, status: Status, whiten: bool) -> PCA:
    model = _model(axes, whiten, status)
    return dataclasses.replace(model, embedding=unchecked(transform)(model, x))


def _with_share(x: Any, share: float, standardize: bool, whiten: bool) -> PCA:
    """A dense solver finds all axes at once. A matrix-free one is asked for ever more."""
    most = min(x.shape)
    k = most if most <= (64 if is_sparse(x) else principal.MOST_DENSE) else 64
    while True:
        axes, status = _axes(*(prepared := _prepared(x, k)), standardize)
        shares = np.asarray(axes.shares, float)
        if k == most or not (shares.sum() <= share and shares[-1] > 0):
            break
        k = min(3 * k, most)
    d = max(int(np.sum((np.cumsum(shares) - shares <= share) & (shares > 0))), 1)
    cut = {name: resized(getattr(axes, name), d) for name in ("components", "deviations", "shares")}
    return trimmed(_scored(prepared[0], axes._replace(**cut), status, whiten), embedding=len(x))


def _model(axes: principal.PrincipalAxes, whiten: bool, *earlier: Status) -> PCA:
    variance, rank = axes.deviations**2, (axes.deviations > 0).sum()
    flags = {
        NON_FINITE: any_non_finite(axes.mean),
        OVERFLOW: any_non_finite(variance),
        UNDERFLOW: ((variance == 0) & (axes.deviations > 0)).any(),
        _LOW_RANK: rank < len(variance),
        UNSOLVED: ~axes.converged,
    }
    fields = axes.components, axes.mean, axes.scale, variance, axes.shares, rank
    score_scale = axes.deviations if whiten else jnp.ones_like(variance)
    no_rows = jnp.zeros((0, len(variance)), variance.dtype)
    return PCA(no_rows, *fields, status_of(flags, *earlier), score_scale)
