"""Principal component analysis: the directions of largest variance."""

import dataclasses
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import (
    ArrayLike,
    Boolean,
    Count,
    Flag,
    Named,
    Rows,
    SparseRows,
    Status,
    checks,
    compiled,
    compiled_lightly,
    is_sparse,
    ops,
    per_column,
    per_row,
    record,
    sparse,
    static,
    status_of,
)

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

_LOW_RANK = Flag(
    "low_rank",
    "The data has rank $rank as far as its precision can tell, so the further components are 0. "
    "Lower n_components, or pass standardize=True if the columns differ widely in scale.",
)
_ONE_ROW = Flag("one_row", "One row has no variance. Pass more batches to update.", fatal=True)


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

    embedding: Array = per_row()
    components: Array = per_column()
    mean: Array = per_column()
    scale: Array = per_column()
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

    _moments: ops.Moments
    _n_components: int = static()
    _standardize: bool = static()
    _whiten: bool = static()

    @property
    def _n_columns(self) -> int:
        return len(self._moments.origin)


class _Scaling(NamedTuple):
    center: bool
    standardize: bool


@checks.public
def fit(
    x: ArrayLike,
    n_components: float = 2,
    *,
    standardize: bool = False,
    whiten: bool = False,
    center: bool = True,
    progress: bool | None = None,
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
        center: With False this is a truncated SVD, and each variance is a mean square about 0.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import pca
        >>> model = pca.fit([[0, 0], [3, 4], [6, 8]], 1)
        >>> print(model.components.round(3), f"{model.explained_variance[0]:.1f}")
        [[0.6 0.8]] 25.0
    """
    ops.show_progress(progress)
    inputs = checks.Inputs()
    x = inputs.rows(x, min_rows=2, sparse=True)
    d = checks.as_count_or_share(
        n_components, "n_components", min(x.shape), "the shorter side of x"
    )
    scaling, whiten, rank = _Scaling(bool(center), bool(standardize)), bool(whiten), min(x.shape)
    _check_room(x, d if isinstance(d, int) else 1)
    ops.stage("Principal axes")
    x, n = inputs.padded(x, coarse=True)
    x = inputs.widened(x)
    transposed = sparse.transpose(x) if is_sparse(x) else None
    if not isinstance(d, int):
        axes, status = _axes_for_share(x, n, transposed, d, rank, scaling)
        model = _scored(x, axes, status, whiten)
        checks.keep_axes(model.components, model.explained_variance, model.scale)
        return inputs.fitted(model)

    def solve(is_careful: bool) -> tuple[PCA, Boolean]:
        k, n_wanted = ops.with_spare_axes(x, d) if inputs.may_pad and not is_careful else (d, None)
        return _fit(x, n, transposed, k, n_wanted, scaling, whiten, is_careful)

    model = ops.careful_if_needed(solve)
    model = dataclasses.replace(model, embedding=checks.with_columns(model.embedding, d))
    checks.keep_axes(model.components, model.explained_variance, model.scale, d)
    per_axis = "components", "explained_variance", "explained_variance_ratio", "_score_scale"
    return inputs.fitted(model, **dict.fromkeys(per_axis, d))


def loadings(model: PCA) -> dict[Hashable, np.ndarray]:
    """Each column's (d,) weights in the axes, keyed by its name, or by its index if it has none.

    Examples:
        >>> import pandas as pd
        >>> from jaxdr import pca
        >>> model = pca.fit(pd.DataFrame({"width": [0, 3, 6], "height": [0, 4, 8]}), 1)
        >>> print(pca.loadings(model)["height"].round(2))
        [0.8]
    """
    checks.check_class(model, "model", PCA)
    names = model.feature_names or range(model._n_columns)
    if len(set(names)) < len(names):
        raise ValueError("Several columns share a name. Read model.components by position.")
    return dict(zip(names, np.array(model.components).T, strict=True))


@checks.public
def transform(model: PCA, x: ArrayLike) -> Array:
    """The scores (m, d) of new rows (m, D), dense or sparse."""
    inputs = checks.Inputs(model, PCA)
    x = inputs.new_rows(x, len(model.mean), sparse=True)
    return inputs.by_row(_scores, model, x, unused=["embedding"])


@compiled
def _scores(model: PCA, x: Rows) -> Array:
    scores = ops.project(x, model.mean, (model.components / model.scale).T)
    return scores * ops.safe_divide(1, model._score_scale)


@checks.public
def inverse_transform(model: PCA, embedding: ArrayLike) -> Array:
    """The rows (m, D) in the fitted subspace that have these scores (m, d)."""
    inputs = checks.Inputs(model, PCA)
    embedding = inputs.coordinates(embedding, model.embedding)
    return inputs.by_row(_reconstruction, model, embedding, unused=["embedding"])


@compiled
def _reconstruction(model: PCA, embedding: Array) -> Array:
    return ops.matmul(embedding * model._score_scale, model.components) * model.scale + model.mean


@checks.public
def init_stream(
    batch: ArrayLike,
    n_components: int = 2,
    *,
    standardize: bool = False,
    whiten: bool = False,
    max_bytes: float = checks.DEFAULT_MAX_BYTES,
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
    inputs = checks.Inputs()
    batch = inputs.rows(batch, "batch")
    d = checks.as_count(n_components, "n_components", 1, batch.shape[1], "the number of columns")
    n_bytes = 6 * batch.shape[1] ** 2 * batch.dtype.itemsize
    checks.check_memory(
        n_bytes, max_bytes, f"Streaming PCA of {batch.shape[1]} columns", "Use pca.fit"
    )
    moments = _moments_of(*inputs.padded(batch), d, bool(standardize))
    checks.keep_batch()
    ops.keep_strong_axes(moments, d)
    return inputs.result(Stream(moments, d, bool(standardize), bool(whiten)))


@checks.public
def update(state: Stream, batch: ArrayLike) -> Stream:
    """The state after one more batch of rows."""
    inputs = checks.Inputs(state, Stream, "state")
    batch = inputs.new_rows(batch, state._n_columns, name="batch")
    settings = state._n_components, state._standardize
    moments = _moments_of(*inputs.padded(batch), *settings)
    moments = _merged(state._moments, moments, state._standardize)
    checks.keep_batch()
    ops.keep_strong_axes(moments, state._n_components)
    return inputs.result(dataclasses.replace(state, _moments=moments))


@checks.public
def finish_stream(state: Stream) -> PCA:
    """The model of all the batches. Its `embedding` has no rows: `transform` gives the scores."""
    return checks.Inputs(state, Stream, "state").fitted(_model_of_stream(state))


@compiled
def _model_of_stream(state: Stream) -> PCA:
    axes = ops.axes_of_moments(state._moments, state._n_components, state._standardize)
    return _model(axes, state._whiten, status_of({_ONE_ROW: state._moments.count < 2}))


_moments_of, _merged = compiled(ops.careful_moments), compiled(ops.merged)


def _check_room(x: Rows, d: int) -> None:
    n_numbers = 2 * sum(x.shape) * d + 10 * x.shape[1]
    remedy = "Lower n_components, or drop the columns that are unused"
    checks.check_room(n_numbers * x.dtype.itemsize, "This PCA", remedy)


@compiled
def _axes(
    x: Any,
    n: Count,
    transposed: Any,
    k: int,
    scaling: _Scaling,
    is_careful: bool = False,
    n_wanted: Count | None = None,
) -> tuple[ops.PrincipalAxes, Status]:
    if transposed is None:
        return ops.principal_axes(
            x, k, scaling.standardize, n, is_careful, n_wanted, scaling.center
        ), checks.all_clear()
    axes = ops.sparse_axes(x, transposed, k, scaling.standardize, n, is_careful, scaling.center)
    return axes, checks.status_for_squares(x)


@compiled_lightly
def _fit(
    x: Rows,
    n: Count,
    transposed: Rows | None,
    k: int,
    n_wanted: Count | None,
    scaling: _Scaling,
    whiten: bool,
    is_careful: bool,
) -> tuple[PCA, Boolean]:
    axes, status = _axes(x, n, transposed, k, scaling, is_careful, n_wanted)
    return _scored(x, axes, status, whiten, n_wanted), axes.is_blurred


@compiled
def _scored(
    x: Rows, axes: ops.PrincipalAxes, status: Status, whiten: bool, n_wanted: Count | None = None
) -> PCA:
    model = _model(axes, whiten, status, n_wanted)
    return dataclasses.replace(model, embedding=_scores(model, x))


def _axes_for_share(
    x: Rows, n: Count, transposed: SparseRows | None, share: float, most: int, scaling: _Scaling
) -> tuple[ops.PrincipalAxes, Status]:
    """A dense solver finds all axes at once. A matrix-free one is asked for ever more."""
    k = most if most <= (64 if is_sparse(x) else ops.MOST_DENSE) else 64
    while True:
        _check_room(x, k)
        axes, status = _axes(x, n, transposed, k, scaling)
        if axes.is_blurred:
            axes, status = _axes(x, n, transposed, k, scaling, is_careful=True)
        shares = np.asarray(axes.shares, float)
        if k == most or not (shares.sum() <= share and shares[-1] > 0):
            break
        k = min(3 * k, most)
    return axes.first(
        max(int(np.sum((np.cumsum(shares) - shares <= share) & (shares > 0))), 1)
    ), status


def _model(
    axes: ops.PrincipalAxes, whiten: bool, earlier: Status, n_wanted: Count | None = None
) -> PCA:
    variance, rank = axes.deviations**2, (axes.deviations > 0).sum()
    flags = {
        checks.NON_FINITE: checks.any_non_finite(axes.mean),
        checks.OVERFLOW: checks.any_non_finite(variance),
        checks.UNDERFLOW: ((variance == 0) & (axes.deviations > 0)).any(),
        _LOW_RANK: rank < (len(variance) if n_wanted is None else n_wanted),
        ops.UNSOLVED: ~axes.converged,
    }
    fields = axes.components, axes.mean, axes.scale, variance, axes.shares, rank
    score_scale = axes.deviations if whiten else jnp.ones_like(variance)
    no_rows = jnp.zeros((0, len(variance)), variance.dtype)
    return PCA(no_rows, *fields, status_of(flags, earlier), score_scale)
