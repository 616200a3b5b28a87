"""Kernel PCA: principal components in the feature space of a kernel."""

import functools
from dataclasses import replace
from typing import cast

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve

from jaxdr._core import (
    ArrayLike,
    Flag,
    Metric,
    Named,
    Role,
    Status,
    arrays,
    checks,
    compiled,
    kept,
    loop,
    ops,
    record,
    static,
    status_of,
)

__all__ = ["KernelPCA", "fit", "transform", "inverse_transform"]

_BAD_KERNEL = Flag(
    "bad_kernel",
    "The kernel returned NaN or infinity. Make it defined for every pair of rows, or scale x down.",
    fatal=True,
)
_NOT_SYMMETRIC = Flag(
    "not_symmetric",
    "The kernel is not symmetric. Average it with its transpose.",
    fatal=True,
)
_TOO_NARROW = Flag(
    "too_narrow",
    "sigma=$sigma is so small that no row sees another, so the axes are arbitrary. Raise sigma.",
)
_PREIMAGE_CENTERS = 512


@record(saved_as="kernel_pca.KernelPCA")
class KernelPCA(Named):
    """The result of `fit`.

    Attributes:
        embedding: (n, d)
        eigenvalues: (d,) each axis's sum of squares, largest first. Negative eigenvalues are
            reported as 0.
        rank: The number of nonzero components.
        sigma: The Gaussian's width, as given or as estimated from the data.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    embedding: Array
    eigenvalues: Array
    rank: Array
    sigma: Array | None = kept()
    status: Status
    _kernel: ops.Kernel
    _projection: ops.Projection
    _landmarks: Array
    """Rows, or their indices if the kernel is precomputed."""
    _rows: Array | None
    _n_columns: int = static()

    @property
    def _metric(self) -> Metric:
        return ops.Kernel.metric_for(self._kernel.name)


@checks.public
def fit(
    x: ArrayLike,
    n_components: int = 2,
    *,
    kernel: ops.KernelLike = "gaussian",
    sigma: float | Array | None = None,
    degree: int = 3,
    coef0: float | Array = 1.0,
    n_landmarks: int | None = None,
    max_bytes: float = checks.DEFAULT_MAX_BYTES,
    progress: bool | None = None,
) -> KernelPCA:
    """Embed rows by the top eigenpairs of their centred kernel matrix (Schölkopf et al. 1998).

    Y = V sqrt(Λ) for HKH = VΛV', in O(n²D) time and O(n²) memory. With m landmarks, K is replaced
    by K_nm K_mm⁺ K_mn (Nyström; Williams and Seeger 2001), which takes O(nm(D + m) + m³) time and
    O(m²) memory. `jax.grad` works through the fit, for `x`, `sigma`, `coef0` and the arguments of a
    `jax.tree_util.Partial`.

    Args:
        x: (n, D) rows; with `kernel="precomputed"`, the (n, n) kernel matrix.
        n_components: d, less than n.
        kernel: `"gaussian"` exp(-|a - b|²/2σ²), `"polynomial"` (a·b + coef0)^degree, `"linear"`,
            `"cosine"`, `"precomputed"`, or a symmetric JAX function of two rows.
        sigma: σ. By default, the rows' root mean square distance from their mean.
        degree: The degree of the polynomial kernel.
        coef0: The constant term of the polynomial kernel.
        n_landmarks: m, more than d. One is taken from each of m equal blocks of consecutive rows.
        max_bytes: Refuse a fit whose matrices need more than this.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import kernel_pca
        >>> model = kernel_pca.fit([[0], [1], [5]], 1, kernel="linear")
        >>> print(model.embedding.round().T)
        [[-2. -1.  3.]]
    """
    loop.show_progress(progress)
    inputs = checks.Inputs()
    x = inputs.rows(x, metric=ops.Kernel.metric_for(kernel), min_rows=2)
    n, d = len(x), checks.count_under_rows(n_components, "n_components", x)
    k = ops.Kernel.checked(inputs, kernel, x, sigma, degree, coef0)
    m = checks.as_n_landmarks(n_landmarks, d, x)
    if k.name == "precomputed" and x.shape[1] != n:
        raise ValueError(f'kernel="precomputed" takes a square matrix, but x is {x.shape}.')
    n_matrices, remedy = (3, "Pass n_landmarks=500") if m == n else (8, "Lower n_landmarks")
    n_bytes = n_matrices * m**2 * x.dtype.itemsize
    checks.check_memory(n_bytes, max_bytes, f"Kernel PCA of {n:,} rows", remedy)
    loop.stage("Eigenvectors")
    model = _fit(x, k, m, d)
    checks.keep_eigenvalues(model.eigenvalues)
    return inputs.fitted(model)


@compiled(Role.STAGE)
def _fit(x: Array, k: ops.Kernel, m: int, d: int) -> KernelPCA:
    n, k = len(x), k.with_width(x)
    k = replace(k, origin=arrays.rough_center(x)) if k.name == "linear" else k
    chosen = arrays.spread_rows(n, m)
    landmarks = jnp.asarray(chosen) if k.name == "precomputed" else x[chosen]
    gram = arrays.map_blocks(
        lambda rows: _values(k, rows, landmarks, n), x[chosen], ops.kernel_block(m)
    )
    axes = ops.gram_axes(gram, d) if m == n else _nystrom(k, x, landmarks, gram, d)
    results = axes.embedding, axes.eigenvalues, axes.rank, k.sigma
    status = status_of(_flags(k, gram, n) | axes.flags)
    rows = None if k.name == "precomputed" else x
    return KernelPCA(*results, status, k, axes.projection, landmarks, rows, x.shape[1])


@checks.layer
def transform(model: KernelPCA, x: ArrayLike) -> Array:
    """Embed new rows (m, D), or their (m, n) kernel values with the training rows."""
    inputs = checks.Inputs(model, KernelPCA)
    x = inputs.new_rows(x, model._n_columns, model._metric)
    return inputs.by_row(_transform, model, x)


@compiled
def _transform(model: KernelPCA, x: Array) -> Array:
    return _placed(model._kernel, model._landmarks, model._projection, x, len(model.embedding))


@checks.layer
def inverse_transform(
    model: KernelPCA, embedding: ArrayLike, *, reg: float | Array = 1e-3
) -> Array:
    """Approximate preimages (m, D) of points (m, d) in the embedding.

    A point in feature space seldom has an exact preimage. This regresses the training rows on their
    embedding (Bakır et al. 2004): first linearly, and then the residual on Gaussian basis functions
    centred at up to 512 of the rows, with the ridge penalty `reg`. Each call solves that
    regression, in time linear in n. For the linear kernel, this is PCA's inverse.
    """
    inputs = checks.Inputs(model, KernelPCA)
    points = inputs.coordinates(embedding, model.embedding)
    ridge = inputs.number(reg, "reg", positive=True)
    if model._rows is None:
        raise ValueError("A precomputed kernel has no rows to reconstruct. Fit the original rows.")
    return inputs.by_row(functools.partial(_preimages, ridge), model, points)


def _flags(kernel: ops.Kernel, gram: Array, n: int) -> dict[Flag, Array]:
    flags = {}
    if kernel.name == "gaussian":
        flags[_TOO_NARROW] = gram.sum(axis=1).max() + (n if len(gram) == n else 0) < 1 + 1e-3
    if kernel.name in ("precomputed", "function"):
        flags[_NOT_SYMMETRIC] = arrays.largest_size(gram - gram.T) > 1e-3 * arrays.largest_size(
            gram
        )
    return flags | {_BAD_KERNEL: ~jnp.isfinite(gram.sum(axis=1)).all()}


def _values(kernel: ops.Kernel, rows: Array, landmarks: Array, n: int) -> Array:
    return kernel.values(rows, landmarks, less_constant=len(landmarks) == n)


def _whitening(gram: Array) -> Array:
    """W for which k(x, landmarks) W are features whose inner products approximate the kernel."""
    unit = arrays.power_of_two(arrays.largest_size(gram))
    pairs = ops.top_eigenpairs(gram / unit, len(gram))
    rounding = 4 * jnp.finfo(gram.dtype).eps * pairs.values[0]
    return ops.square_roots(pairs, rounding)[1] / jnp.sqrt(unit)


def _nystrom(kernel: ops.Kernel, x: Array, landmarks: Array, gram: Array, d: int) -> ops.Axes:
    """PCA of the landmarks' features, a block of rows at a time."""
    n, whitening, origin = len(x), _whitening(gram), gram.mean(axis=0)

    def block_sums(rows: Array, is_new: Array) -> tuple[Array, Array]:
        values = (kernel.values(rows, landmarks) - origin) * is_new[:, None]
        features = arrays.matmul(values, whitening)
        return values.sum(axis=0), arrays.matmul(features.T, features)

    total, products = arrays.sum_blocks(block_sums, x, ops.kernel_block(len(gram)))
    center = arrays.matmul(total / n, whitening)
    pairs = ops.top_eigenpairs(products - n * jnp.outer(center, center), d)
    size = jnp.maximum(16 * pairs.values[0], n * jnp.finfo(x.dtype).eps * arrays.largest_size(gram))
    is_real = pairs.values > jnp.finfo(x.dtype).eps * size
    unsigned = ops.Projection(origin + total / n, arrays.matmul(whitening, pairs.vectors * is_real))
    embedding = _placed(kernel, landmarks, unsigned, x, n)
    signs = ops.leading_signs(embedding)
    projection = ops.Projection(unsigned.means, unsigned.weights * signs)
    return ops.Axes(
        embedding * signs, pairs.values * is_real, projection, is_real.sum(), pairs.converged
    )


def _placed(
    kernel: ops.Kernel, landmarks: Array, projection: ops.Projection, x: Array, n: int
) -> Array:
    size = ops.kernel_block(len(landmarks))
    return arrays.map_blocks(lambda rows: projection(_values(kernel, rows, landmarks, n)), x, size)


@compiled
def _preimages(reg: Array, model: KernelPCA, points: Array) -> Array:
    embedding, x = model.embedding, cast(Array, model._rows)
    mean, squares = arrays.column_mean(x), jnp.square(embedding).sum(axis=0)
    coefficients = arrays.matmul(
        arrays.safe_divide(embedding, squares).T, x - mean
    )  # the columns are orthogonal
    linear = mean + arrays.matmul(points, coefficients)
    if model._kernel.name == "linear":
        return linear
    centers = embedding[arrays.spread_rows(len(x), min(len(x), _PREIMAGE_CENTERS))]
    kernel = ops.Kernel("gaussian").with_width(embedding / 2)
    size = ops.kernel_block(len(centers))
    whitening = _whitening(kernel.values(centers, centers))

    def features(points: Array) -> Array:
        return arrays.matmul(kernel.values(points, centers), whitening)

    def block_sums(block: tuple[Array, Array], is_new: Array) -> tuple[Array, Array]:
        inputs = features(block[0]) * is_new[:, None]
        left = block[1] - mean - arrays.matmul(block[0], coefficients)
        return arrays.matmul(inputs.T, inputs), arrays.matmul(inputs.T, left)

    products, targets = arrays.sum_blocks(block_sums, (embedding, x), size)
    ridge = reg + jnp.finfo(x.dtype).eps * products.trace()
    weights = solve(products + ridge * jnp.eye(len(centers), dtype=x.dtype), targets)
    return linear + arrays.map_blocks(
        lambda block: arrays.matmul(features(block), weights), points, size
    )
