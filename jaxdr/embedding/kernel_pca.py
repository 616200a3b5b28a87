"""Kernel PCA: principal components in the feature space of a kernel."""

from dataclasses import replace
from typing import Annotated, Any

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.execution.blocks import map_blocks, sum_blocks
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES, check_memory
from jaxdr._core.execution.programs import compiled
from jaxdr._core.execution.sums import column_mean
from jaxdr._core.geometry.kernels import (
    Kernel,
    KernelLike,
    as_kernel,
    default_width,
    kernel_block,
    kernel_values,
    metric_for,
)
from jaxdr._core.linalg.eigen import leading_signs, top_eigenpairs
from jaxdr._core.linalg.gram import Axes, Projection, gram_axes, square_roots
from jaxdr._core.method.direct import direct_method
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.values.names import Named
from jaxdr._core.values.numerics import matmul, power_of_two, rough_center, safe_divide, spread_rows
from jaxdr._core.values.records import kept, record, static
from jaxdr._core.values.status import Status, Trouble, status_of

__all__ = ["KernelPCA", "fit", "transform", "inverse_transform"]

_BAD_KERNEL = Trouble(
    "bad_kernel",
    "The kernel returned NaN or infinity. Make it defined for every pair of rows, or scale x down.",
    fatal=True,
)
_NOT_SYMMETRIC = Trouble(
    "not_symmetric",
    "The kernel is not symmetric. Average it with its transpose.",
    fatal=True,
)
_TOO_NARROW = Trouble(
    "too_narrow",
    "sigma=$sigma is so small that no row sees another, so the axes are arbitrary. Raise sigma.",
)
_PREIMAGE_CENTERS = 512


@record(saved_as="kernel_pca.KernelPCA")
class KernelPCA(Named):
    """The result of `fit`.

    Attributes:
        embedding: (n, d)
        eigenvalues: (d,) each axis's sum of squares, largest first. Negative ones are given as 0.
        rank: How many of the d axes are not 0.
        sigma: The Gaussian's width, as given or as the data set it.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    embedding: Array
    eigenvalues: Array
    rank: Array
    sigma: Array | None = kept()
    status: Status
    _kernel: Kernel
    _projection: Projection
    _landmarks: Array
    """Rows, or their indices if the kernel is precomputed."""
    _rows: Array | None
    _n_columns: int = static()

    @property
    def _metric(self) -> Metric:
        return metric_for(self._kernel.name)


@direct_method
@compiled
def fit(
    x: Annotated[Any, takes.rows(2, metric=lambda given: metric_for(given["kernel"]))],
    n_components: takes.UnderRows = 2,
    *,
    kernel: KernelLike = "gaussian",
    sigma: takes.Positive = None,
    degree: takes.Count = 3,
    coef0: takes.Number = 1.0,
    n_landmarks: takes.Landmarks | None = None,
    max_bytes: takes.Bytes = DEFAULT_MAX_BYTES,
) -> KernelPCA:
    """Embed rows by the top eigenpairs of their centred kernel matrix (Schölkopf et al. 1998).

    Y = V sqrt(Λ) for HKH = VΛV', in O(n²D) time and O(n²) memory. With m landmarks, K gives way
    to K_nm K_mm⁺ K_mn (Nyström; Williams and Seeger 2001), which takes O(nm(D + m) + m³) time and
    O(m²) memory. `jax.grad` works through the fit, for `x`, `sigma`, `coef0` and the arguments of
    a `jax.tree_util.Partial`.

    Args:
        x: (n, D) rows; with `kernel="precomputed"`, the (n, n) kernel matrix.
        n_components: d, less than n.
        kernel: `"gaussian"` exp(-|a - b|²/2σ²), `"polynomial"` (a·b + coef0)^degree, `"linear"`,
            `"cosine"`, `"precomputed"`, or a symmetric JAX function of two rows.
        sigma: σ. By default, the rows' root mean square distance from their mean.
        degree: Of the polynomial.
        coef0: Of the polynomial.
        n_landmarks: m, more than d. One is taken from each of m equal runs of rows.
        max_bytes: Refuse a fit whose matrices need more than this.

    Examples:
        >>> from jaxdr import kernel_pca
        >>> model = kernel_pca.fit([[0], [1], [5]], 1, kernel="linear")
        >>> print(model.embedding.round().T)
        [[-2. -1.  3.]]
    """
    n, m, k = len(x), n_landmarks or len(x), as_kernel(kernel, x, sigma, degree, coef0)
    if k.name == "precomputed" and x.shape[1] != n:
        raise ValueError(f'kernel="precomputed" takes a square matrix, but x is {x.shape}.')
    n_matrices, remedy = (3, "Pass n_landmarks=500") if m == n else (8, "Lower n_landmarks")
    n_bytes = n_matrices * m**2 * x.dtype.itemsize
    check_memory(n_bytes, max_bytes, f"Kernel PCA of {n:,} rows", remedy)

    k = replace(k, origin=rough_center(x)) if k.name == "linear" else k
    chosen = spread_rows(n, m)
    landmarks = jnp.asarray(chosen) if k.name == "precomputed" else x[chosen]
    gram = map_blocks(lambda rows: _values(k, rows, landmarks, n), x[chosen], kernel_block(m))
    axes = (
        gram_axes(gram, n_components) if m == n else _nystrom(k, x, landmarks, gram, n_components)
    )
    results = axes.embedding, axes.eigenvalues, axes.rank, k.sigma
    status, rows = (
        status_of(_flags(k, gram, n) | axes.flags),
        None if k.name == "precomputed" else x,
    )
    return KernelPCA(*results, status, k, axes.projection, landmarks, rows, x.shape[1])


@row_wise()
@compiled
def transform(model: takes.Model[KernelPCA], x: takes.NewRows) -> Array:
    """Place new rows (m, D), or their (m, n) kernel values with the training rows."""
    return _placed(model._kernel, model._landmarks, model._projection, x, len(model.embedding))


@row_wise()
@compiled
def inverse_transform(
    model: takes.Model[KernelPCA], embedding: takes.Points, *, reg: takes.Positive = 1e-3
) -> Array:
    """Rows (m, D) that would lie near these points (m, d).

    A point in feature space seldom has an exact preimage. This regresses the training rows on
    their embedding (Bakır et al. 2004): linearly, and then what is left by Gaussians at up to 512
    of the rows, with the ridge `reg`. Each call solves that regression, in time linear in n. For
    the linear kernel, this is PCA's inverse.
    """
    if model._rows is None:
        raise ValueError("A precomputed kernel has no rows to return to. Fit the rows themselves.")
    return _preimages(model.embedding, model._rows, embedding, reg, model._kernel.name == "linear")


def _flags(kernel: Kernel, gram: Array, n: int) -> dict[Trouble, Array]:
    flags = {}
    if kernel.name == "gaussian":
        flags[_TOO_NARROW] = gram.sum(axis=1).max() + (n if len(gram) == n else 0) < 1 + 1e-3
    if kernel.name in ("precomputed", "function"):
        flags[_NOT_SYMMETRIC] = jnp.abs(gram - gram.T).max() > 1e-3 * jnp.abs(gram).max()
    return flags | {_BAD_KERNEL: ~jnp.isfinite(gram.sum(axis=1)).all()}


def _values(kernel: Kernel, rows: Array, landmarks: Array, n: int) -> Array:
    return kernel_values(kernel, rows, landmarks, less_constant=len(landmarks) == n)


def _whitening(gram: Array) -> Array:
    """W for which k(x, landmarks) W are features whose inner products approximate the kernel."""
    unit = power_of_two(jnp.abs(gram).max())
    pairs = top_eigenpairs(gram / unit, len(gram))
    return square_roots(pairs, 4 * jnp.finfo(gram.dtype).eps * pairs.values[0])[1] / jnp.sqrt(unit)


def _nystrom(kernel: Kernel, x: Array, landmarks: Array, gram: Array, d: int) -> Axes:
    """PCA of the landmarks' features, a block of rows at a time."""
    n, whitening, origin = len(x), _whitening(gram), gram.mean(axis=0)

    def block_sums(rows: Array, is_new: Array) -> tuple[Array, Array]:
        values = (kernel_values(kernel, rows, landmarks) - origin) * is_new[:, None]
        features = matmul(values, whitening)
        return values.sum(axis=0), matmul(features.T, features)

    total, products = sum_blocks(block_sums, x, kernel_block(len(gram)))
    center = matmul(total / n, whitening)
    pairs = top_eigenpairs(products - n * jnp.outer(center, center), d)
    size = jnp.maximum(16 * pairs.values[0], n * jnp.finfo(x.dtype).eps * jnp.abs(gram).max())
    is_real = pairs.values > jnp.finfo(x.dtype).eps * size
    unsigned = Projection(origin + total / n, matmul(whitening, pairs.vectors * is_real))
    embedding = _placed(kernel, landmarks, unsigned, x, n)
    signs = leading_signs(embedding)
    projection = Projection(unsigned.means, unsigned.weights * signs)
    return Axes(
        embedding * signs, pairs.values * is_real, projection, is_real.sum(), pairs.converged
    )


def _placed(kernel: Kernel, landmarks: Array, projection: Projection, x: Array, n: int) -> Array:
    size = kernel_block(len(landmarks))
    return map_blocks(lambda rows: projection(_values(kernel, rows, landmarks, n)), x, size)


def _preimages(embedding: Array, x: Array, points: Array, reg: Array, is_linear: bool) -> Array:
    mean, squares = column_mean(x), jnp.square(embedding).sum(axis=0)
    slopes = matmul(safe_divide(embedding, squares).T, x - mean)  # the columns are orthogonal
    linear = mean + matmul(points, slopes)
    if is_linear:
        return linear
    centers = embedding[spread_rows(len(x), min(len(x), _PREIMAGE_CENTERS))]
    kernel, size = (
        Kernel("gaussian", sigma=default_width(embedding) / 2),
        kernel_block(len(centers)),
    )
    whitening = _whitening(kernel_values(kernel, centers, centers))

    def features(points: Array) -> Array:
        return matmul(kernel_values(kernel, points, centers), whitening)

    def block_sums(block: tuple[Array, Array], is_new: Array) -> tuple[Array, Array]:
        inputs = features(block[0]) * is_new[:, None]
        left = block[1] - mean - matmul(block[0], slopes)
        return matmul(inputs.T, inputs), matmul(inputs.T, left)

    products, targets = sum_blocks(block_sums, (embedding, x), size)
    ridge = reg + jnp.finfo(x.dtype).eps * products.trace()
    weights = solve(products + ridge * jnp.eye(len(centers), dtype=x.dtype), targets)
    return linear + map_blocks(lambda block: matmul(features(block), weights), points, size)
