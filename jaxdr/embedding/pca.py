"""Principal component analysis: the directions of largest variance."""

import dataclasses
from collections.abc import Hashable

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import (
    ArrayLike,
    Count,
    Flag,
    Named,
    Role,
    Rows,
    Status,
    Work,
    along,
    arrays,
    checks,
    compiled,
    is_sparse,
    loop,
    ops,
    per_column,
    record,
    static,
    status_of,
)

__all__ = [
    "PCA",
    "Stream",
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
_LIGHT = Flag(
    "too_little_weight",
    "sample_weight counts copies of a row, and one row in all has no variance. Scale the weights "
    "so that they sum to the number of rows.",
    fatal=True,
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

    embedding: Array = along("rows", "components")
    components: Array = along("components", "columns")
    mean: Array = per_column()
    scale: Array = per_column()
    explained_variance: Array = along("components")
    explained_variance_ratio: Array = along("components")
    rank: Array
    status: Status
    _score_scale: Array = along("components")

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


@checks.public
def fit(
    x: ArrayLike,
    n_components: float = 2,
    *,
    standardize: bool = False,
    whiten: bool = False,
    center: bool = True,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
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
        sample_weight: (n,) non-negative weights for dense rows. A row counts as that many copies,
            so they must sum to more than 1. The derivative in a weight of exactly 0 is NaN.
        where: (n,) booleans, which may be traced. The other rows are ignored, and get zeros.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import pca
        >>> model = pca.fit([[0, 0], [3, 4], [6, 8]], 1)
        >>> print(model.components.round(3), f"{model.explained_variance[0]:.1f}")
        [[0.6 0.8]] 25.0
    """
    loop.show_progress(progress)
    inputs = checks.Inputs(work=Work.COLUMNS, where=where)
    narrow = inputs.narrow_rows(x) if sample_weight is None else None
    x = inputs.rows(x, min_rows=2, sparse=True) if narrow is None else narrow
    most, scaling = min(x.shape), {"center": bool(center), "standardize": bool(standardize)}
    d = checks.as_count_or_share(n_components, "n_components", most, "the shorter side of x")
    loop.stage("Principal axes")
    weights = None if sample_weight is None else _as_weights(inputs, x, sample_weight)
    x, n = inputs.laid_out(x)
    rows, mean = x, None
    if weights is not None:
        roots = inputs.per_row(_roots(weights), fill=0)
        rows, mean, status = _weighted_rows(
            x, n, inputs.per_row(weights, fill=0), roots, bool(center)
        )
        inputs.noted(None, checks.refuse_failure(status))
        scaling["center"] = False
    if isinstance(d, int):
        inputs.needs_rows(d)
        capacity, n_axes = inputs.capacity(d)
        axes = ops.top_axes(rows, n, n_axes, capacity, **scaling)
    else:
        axes = ops.axes_for_share(rows, n, d, most, **scaling)
        n_axes = len(axes.components)
    axes = axes if mean is None else axes._replace(mean=mean)
    return inputs.fitted(_model_of_rows(x, axes, n_axes, bool(whiten)))


def _as_weights(inputs: checks.Inputs, x: Rows, sample_weight: ArrayLike) -> Array:
    if is_sparse(x):
        raise ValueError("PCA takes sample_weight for dense rows only. Pass x.todense().")
    return inputs.weights(sample_weight)


@compiled
def _roots(weights: Array) -> Array:
    return jnp.sqrt(weights)


@compiled(Role.STAGE)
def _weighted_rows(
    x: Array, n: Count, weights: Array, roots: Array, center: bool
) -> tuple[Array, Array, Status]:
    """n rows whose plain second moments are the weighted covariance of `x`, and the mean of `x`."""
    mean, total = arrays.column_mean(x, weights) * center, weights.sum()
    factor = jnp.sqrt((n - 1) / jnp.where(total > 1, total - 1, 1))
    return (x - mean) * (factor * roots)[:, None], mean, status_of({_LIGHT: total <= 1 + 1e-4})


@compiled(Role.STAGE)
def _model_of_rows(x: Rows, axes: ops.PrincipalAxes, n_axes: Count, whiten: bool) -> PCA:
    status = checks.status_for_squares(x) if is_sparse(x) else checks.all_clear()
    model = _model(axes, n_axes, whiten, status)
    return dataclasses.replace(model, embedding=_scores(model, x))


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


@checks.layer
def transform(model: PCA, x: ArrayLike) -> Array:
    """The scores (m, d) of new rows (m, D), dense or sparse."""
    inputs = checks.Inputs(model, PCA)
    x = inputs.new_rows(x, len(model.mean), sparse=True)
    return inputs.by_row(_scores, model, x, unused=["embedding"])


@compiled
def _scores(model: PCA, x: Rows) -> Array:
    scores = ops.project(x, model.mean, (model.components / model.scale).T)
    return scores * arrays.safe_divide(1, model._score_scale)


@checks.layer
def inverse_transform(model: PCA, embedding: ArrayLike) -> Array:
    """The rows (m, D) in the fitted subspace that have these scores (m, d)."""
    inputs = checks.Inputs(model, PCA)
    embedding = inputs.coordinates(embedding, model.embedding)
    return inputs.by_row(_reconstruction, model, embedding, unused=["embedding"])


@compiled
def _reconstruction(model: PCA, embedding: Array) -> Array:
    return (
        arrays.matmul(embedding * model._score_scale, model.components) * model.scale + model.mean
    )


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
    inputs = checks.Inputs(work=Work.ROWS)
    batch = inputs.rows(batch, "batch")
    d = checks.as_count(n_components, "n_components", 1, batch.shape[1], "the number of columns")
    n_bytes = 6 * batch.shape[1] ** 2 * batch.dtype.itemsize
    checks.check_memory(
        n_bytes, max_bytes, f"Streaming PCA of {batch.shape[1]} columns", "Use pca.fit"
    )
    moments = ops.with_batch(None, *inputs.laid_out(batch), d, bool(standardize))
    return inputs.result(Stream(moments, d, bool(standardize), bool(whiten)))


@checks.public
def update(
    state: Stream,
    batch: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    axis_name: Hashable | None = None,
) -> Stream:
    """The state after one more batch of rows.

    Args:
        state: From `init_stream` or `update`.
        batch: (m, D) dense rows.
        sample_weight: (m,) non-negative weights: a row counts as that many copies.
        axis_name: Inside `jax.shard_map`, the axis or axes over which the batch is split. Every
            device then gets the state that has seen all the rows.
    """
    inputs = checks.Inputs(state, Stream, "state", work=Work.ROWS)
    batch = inputs.new_rows(batch, state._n_columns, name="batch")
    weights = None if sample_weight is None else inputs.weights(sample_weight)
    rows, settings = inputs.laid_out(batch), (state._n_components, state._standardize)
    weights = inputs.per_row(weights, fill=0)
    moments = ops.with_batch(state._moments, *rows, *settings, weights, axis_name)
    return inputs.result(dataclasses.replace(state, _moments=moments))


@checks.public
def finish_stream(state: Stream) -> PCA:
    """The model of all the batches. Its `embedding` has no rows: `transform` gives the scores."""
    return checks.Inputs(state, Stream, "state").fitted(_model_of_stream(state))


@compiled
def _model_of_stream(state: Stream) -> PCA:
    axes = ops.axes_of_moments(state._moments, state._n_components, state._standardize)
    status = status_of({_ONE_ROW: state._moments.count < 2})
    return _model(axes, state._n_components, state._whiten, status)


def _model(axes: ops.PrincipalAxes, n_axes: Count, whiten: bool, earlier: Status) -> PCA:
    variance, rank = axes.deviations**2, (axes.deviations > 0).sum()
    flags = {
        checks.NON_FINITE: checks.any_non_finite(axes.mean),
        checks.OVERFLOW: checks.any_non_finite(variance),
        checks.UNDERFLOW: ((variance == 0) & (axes.deviations > 0)).any(),
        _LOW_RANK: rank < n_axes,
        ops.UNSOLVED: ~axes.converged,
    }
    fields = axes.components, axes.mean, axes.scale, variance, axes.shares, rank
    score_scale = axes.deviations if whiten else jnp.ones_like(variance)
    no_rows = jnp.zeros((0, len(variance)), variance.dtype)
    return PCA(no_rows, *fields, status_of(flags, earlier), score_scale)
