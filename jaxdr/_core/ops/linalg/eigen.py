"""The top eigenpairs of a symmetric matrix, with a derivative that repeated eigenvalues spare."""

import functools
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular
from jax.tree_util import Partial
from jax.typing import DTypeLike

from jaxdr._core.checks.inputs import ArrayLike, as_matrix, check_symmetric
from jaxdr._core.checks.settings import as_count
from jaxdr._core.execution.contexts import at_full_precision
from jaxdr._core.execution.kinds import in_kind
from jaxdr._core.execution.loops import bounded_while
from jaxdr._core.execution.programs import compiled
from jaxdr._core.ops.linalg.krylov import basis_size, block_lanczos
from jaxdr._core.ops.linalg.linear import solve_or_nan
from jaxdr._core.values.numerics import (
    Boolean,
    lengths,
    matmul,
    power_of_two,
    safe_divide,
    safe_sqrt,
)
from jaxdr._core.values.records import record
from jaxdr._core.values.status import Flag, nan_where
from jaxdr._core.values.tracing import is_concrete

UNSOLVED = Flag(
    "eigensolver_not_converged",
    "The eigensolver did not converge, so the axes may be wrong. The leading eigenvalues are "
    "probably too close to tell apart: try another n_components, or float64.",
)

LEAST_RESOLVED = 2000
"""`eigh` resolves an eigenvalue that is this many times the rounding of the largest."""
_MOST_DENSE_ROWS = 1024


@record
class Eigenpairs:
    """Eigenvalues (k,), and unit vectors (n, k) whose largest entry is positive.

    It unpacks as `values, vectors`, which are NaN if the solver has not `converged`.
    """

    values: Array
    vectors: Array
    converged: Array
    _mixing: Array
    """Zeros, whose derivative is that of V'AV between the copies of a repeated eigenvalue."""

    @at_full_precision
    def __iter__(self) -> Iterator[Array]:
        return iter(nan_where((self.values, self.vectors), ~self.converged))

    @at_full_precision
    def scaled_by(self, function: Callable[[Array], Array]) -> Array:
        """`vectors * function(values)`, with the right derivative where eigenvalues repeat."""
        factors, derivatives = jax.jvp(function, (self.values,), (jnp.ones_like(self.values),))
        return self.vectors * factors + matmul(self.vectors, self._mixing) * lax.stop_gradient(
            derivatives
        )


@in_kind
@at_full_precision
def top_eigenpairs(matrix: ArrayLike, k: int) -> Eigenpairs:
    """The `k` algebraically largest eigenvalues of a symmetric matrix, and their vectors.

    Past 1,024 rows it iterates, in O(n²k) time a pass. The derivative is right where eigenvalues
    repeat, for functions that a rotation of those axes leaves alone. To scale the vectors there,
    use `pairs.scaled_by(jnp.sqrt)` in place of `vectors * jnp.sqrt(values)`.

    Examples:
        >>> from jaxdr import toolkit
        >>> values, vectors = toolkit.top_eigenpairs([[2, 1], [1, 2]], 1)
        >>> print(values.round(2), vectors.T.round(2))
        [3.] [[0.71 0.71]]
    """
    if is_concrete(matrix):
        check_symmetric(np.asarray(matrix := as_matrix(matrix, "matrix")), "matrix")
    return _top(matrix, as_count(k, "k", 1, len(matrix), "the rows of the matrix"))


@compiled
def _top(matrix: Array, k: int) -> Eigenpairs:
    if len(matrix) <= max(_MOST_DENSE_ROWS, 2 * basis_size(k)):
        return _dense(_decompose, k, matrix)
    return _iterative(len(matrix), k, matrix.dtype, Partial(matmul, matrix))


def covariance_eigenpairs(matrix: Array, k: int, is_careful: bool) -> Eigenpairs:
    """`top_eigenpairs` of a covariance.

    If it `is_careful`, the columns may differ in scale by many orders, and eigenvalues that are
    only rounding come out as exactly 0.
    """
    return _dense(_decompose_covariance if is_careful else _decompose, k, matrix)


def operator_eigenpairs(apply: Partial, n: int, k: int, dtype: DTypeLike) -> Eigenpairs:
    """`top_eigenpairs` of the n x n matrix by which `apply` multiplies an (n, width) block.

    Derivatives are with respect to the `Partial`'s arguments, so it must close over no tracer.
    """
    if n <= 2 * basis_size(k):
        return _dense(_decompose, k, apply(jnp.eye(n, dtype=dtype)))
    return _iterative(n, k, dtype, apply)


def leading_signs(vectors: Array, slack: float = 0.0) -> Array:
    """The sign of each column's first entry that is, to within `slack`, its largest."""
    size = jnp.abs(vectors)
    is_largest = size >= size.max(axis=0) * (1 - slack)
    # One minimum finds the position and, in its last bit, the sign.
    codes = 2 * jnp.arange(len(vectors), dtype=jnp.int32)[:, None] + (vectors < 0).astype(jnp.int32)
    first = jnp.where(is_largest, codes, 2 * len(vectors)).min(axis=0)
    return (1 - 2 * (first & 1)).astype(size.dtype)


def _decompose(matrix: Array, k: int) -> tuple[Array, Array]:
    values, vectors = jnp.linalg.eigh(matrix)
    return values[::-1], vectors[:, ::-1]


def _decompose_covariance(matrix: Array, k: int) -> tuple[Array, Array]:
    eps = jnp.finfo(matrix.dtype).eps

    def through_correlations() -> tuple[Array, Array]:
        # eigh resolves eigenvalues down to eps times the largest. The singular values of a square
        # root reach further, and the correlations tell the rank whatever the columns' units.
        deviations = safe_sqrt(matrix.diagonal())
        inverse = safe_divide(1, deviations)
        strengths, axes = _decompose(matrix * inverse * inverse[:, None], k)
        is_real = strengths > 16 * eps * strengths[0]
        root = axes * safe_sqrt(jnp.where(is_real, strengths, 0)) * deviations[:, None]
        order = jnp.argsort(-deviations)
        vectors, singular = _singular_pairs(root[order], jnp.minimum(is_real.sum(), k))
        return jnp.where(is_real, singular**2, 0), vectors[jnp.argsort(order)]

    values, vectors = _decompose(matrix, k)
    is_blurred = values[k - 1] < LEAST_RESOLVED * eps * values[0]
    return lax.cond(is_blurred, through_correlations, lambda: (values, vectors))


def _singular_pairs(matrix: Array, k: Array) -> tuple[Array, Array]:
    """Left singular vectors and values, of which the first k are right however small they are.

    The values near the largest come from `eigh`, since a TPU takes minutes to compile an SVD. They
    are projected out, and the rest is decomposed again on its own scale.
    """
    ranks, eps = jnp.arange(len(matrix)), jnp.finfo(matrix.dtype).eps

    def resolve(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        rest, vectors, singular, n_done = state
        unit = power_of_two(jnp.abs(rest).max())
        left = matmul(rest, _decompose(matmul(rest.T / unit, rest / unit), len(rest))[1])
        values = lengths(left.T)
        left, is_new = left * safe_divide(1, values), values >= (1e4 * eps) ** 0.5 * values[0]
        is_new = (jnp.cumsum(~is_new) == 0) & (values > 0)
        later = jnp.maximum(ranks - n_done, 0)
        sharp = orthonormalized(outside_span(vectors * (ranks < n_done), left * is_new), is_new)
        vectors = jnp.where(ranks < n_done, vectors, jnp.where(is_new, sharp, left)[:, later])
        singular = jnp.where(ranks < n_done, singular, values[later])
        rest = outside_span(sharp, rest)
        return rest, vectors, singular, n_done + is_new.sum(dtype=jnp.int32)

    start = matrix, jnp.zeros_like(matrix), jnp.zeros_like(matrix[0]), jnp.int32(0)
    return bounded_while(lambda state: state[3] < k, resolve, start, 14)[0][1:3]


def orthonormalized(block: Array, is_used: Array) -> Array:
    """Nearly orthonormal columns made so by Cholesky, which keeps the digits of small entries."""
    gram = matmul(block.T, block) + jnp.diag((~is_used).astype(block.dtype))
    return solve_triangular(jnp.linalg.cholesky(gram), block.T, lower=True).T


def outside_span(axes: Array, block: Array) -> Array:
    """`block` without its components along the orthonormal `axes`."""
    for _ in range(3):  # each pass leaves the rounding of the large rows, which is then smaller
        block -= matmul(axes, matmul(axes.T, block))
    return block


def signed_pairs(values: Array, vectors: Array, converged: Boolean) -> Eigenpairs:
    """A solver's result as `Eigenpairs`."""
    mixing = jnp.zeros((len(values), len(values)), values.dtype)
    return Eigenpairs(values, vectors * leading_signs(vectors), jnp.asarray(converged), mixing)


def _inverse_gaps(kept: Array, others: Array) -> Array:
    """1 / (kept_j - other_i), and 0 between copies of one eigenvalue."""
    gaps, size = kept - others[:, None], jnp.maximum(jnp.abs(kept), jnp.abs(others)[:, None])
    eps = jnp.finfo(kept.dtype).eps
    is_apart = jnp.abs(gaps) > 200 * eps * jnp.maximum(size, eps * size.max())
    return safe_divide(1, jnp.where(is_apart, gaps, 0))


def tangent_of(pairs: Eigenpairs, pushed: Array, outward: Array) -> Eigenpairs:
    """First-order perturbation, from `pushed` = dA V and the vectors' move out of their span."""
    within = matmul(pairs.vectors.T, pushed)
    inverse = _inverse_gaps(pairs.values, pairs.values)
    is_copy = (inverse == 0) & ~jnp.eye(len(inverse), dtype=bool)
    turned = matmul(pairs.vectors, within * inverse) + outward
    no_change = jax.custom_derivatives.zero_from_primal(pairs.converged)
    return Eigenpairs(within.diagonal(), turned, no_change, within * is_copy)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _dense(
    decompose: Callable[[Array, int], tuple[Array, Array]], k: int, matrix: Array
) -> Eigenpairs:
    values, vectors = decompose(matrix, k)
    return signed_pairs(values[:k], vectors[:, :k], True)


@_dense.defjvp
@at_full_precision
def _dense_jvp(
    decompose: Callable[[Array, int], tuple[Array, Array]], k: int, primals: tuple, tangents: tuple
) -> tuple[Eigenpairs, Eigenpairs]:
    values, vectors = decompose(primals[0], k)
    pairs, rest = signed_pairs(values[:k], vectors[:, :k], True), vectors[:, k:]
    pushed = matmul((tangents[0] + tangents[0].T) / 2, pairs.vectors)
    inverse = _inverse_gaps(pairs.values, values)[k:]
    return pairs, tangent_of(pairs, pushed, matmul(rest, matmul(rest.T, pushed) * inverse))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def _iterative(n: int, k: int, dtype: DTypeLike, apply: Partial) -> Eigenpairs:
    values, vectors, converged = block_lanczos(apply, n, k, dtype)
    return signed_pairs(values[:k], vectors, converged)


@_iterative.defjvp
@at_full_precision
def _iterative_jvp(
    n: int, k: int, dtype: DTypeLike, primals: tuple, tangents: tuple
) -> tuple[Eigenpairs, Eigenpairs]:
    apply, eps = primals[0], jnp.finfo(dtype).eps
    values, vectors, converged = block_lanczos(apply, n, k, dtype)
    pairs = signed_pairs(values[:k], vectors, converged)
    pushed = jax.jvp(lambda operator: operator(pairs.vectors), primals, tangents)[1]
    is_apart = pairs.values - values[k] > 200 * eps * jnp.abs(values).max()
    scale = safe_divide(is_apart, jnp.maximum(jnp.abs(pairs.values), pairs.values - values[k]))

    def outside(block: Array) -> Array:
        return block - matmul(pairs.vectors, matmul(pairs.vectors.T, block))

    def shifted(block: Array) -> Array:
        # λ_j - A is positive outside the kept span; the identity stands in everywhere else.
        part = outside(block) * is_apart
        return outside(part * pairs.values - apply(part)) * scale + block - part

    outward = solve_or_nan(shifted, outside(pushed) * scale)
    return pairs, tangent_of(pairs, pushed, outside(outward))
