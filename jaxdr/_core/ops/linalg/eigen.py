"""The top eigenpairs of a symmetric matrix."""

from typing import cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial
from jax.typing import DTypeLike

from jaxdr._core.checks.inputs import ArrayLike, as_matrix, check_symmetric
from jaxdr._core.checks.settings import as_count
from jaxdr._core.ops.linalg.eigenpairs import Eigenpairs, eigenpairs_of, inverse_gaps, outside
from jaxdr._core.ops.linalg.krylov import basis_size, block_lanczos
from jaxdr._core.ops.linalg.linear import solve_or_nan
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr._core.runtime.kinds import in_kind
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.values.numerics import (
    Scalar,
    matmul,
    safe_divide,
)
from jaxdr._core.values.status import Flag
from jaxdr._core.values.tracing import is_concrete

UNSOLVED = Flag(
    "eigensolver_not_converged",
    "The eigensolver did not converge, so the axes may be wrong. The leading eigenvalues are "
    "probably too close to tell apart: try another n_components, or float64.",
)

LEAST_RESOLVED = 2000
"""`eigh` resolves an eigenvalue that is this many times the rounding of the largest."""
_MOST_DENSE_ROWS = 1024


@in_kind
@at_full_precision
def top_eigenpairs(matrix: ArrayLike, k: int) -> Eigenpairs:
    """The `k` algebraically largest eigenvalues of a symmetric matrix, and their vectors.

    Past 1,024 rows it iterates, in O(n²k) time a pass. The derivative is right where eigenvalues
    repeat, for functions that a rotation of those axes leaves alone. To scale the vectors there,
    use `pairs.scaled_by(jnp.sqrt)` in place of `vectors * jnp.sqrt(values)`. Second derivatives
    are NaN there.

    Examples:
        >>> from jaxdr import toolkit
        >>> values, vectors = toolkit.top_eigenpairs([[2, 1], [1, 2]], 1)
        >>> print(values.round(2), vectors.T.round(2))
        [3.] [[0.71 0.71]]
    """
    if is_concrete(matrix):
        check_symmetric(np.asarray(matrix := as_matrix(matrix, "matrix")), "matrix")
    square = cast(Array, matrix)
    return _top(square, as_count(k, "k", 1, len(square), "the rows of the matrix"))


def is_worth_iterating(n: int, k: int) -> bool:
    return n > max(_MOST_DENSE_ROWS, 2 * basis_size(k))


@compiled
def _top(matrix: Array, k: int) -> Eigenpairs:
    if not is_worth_iterating(len(matrix), k):
        return dense_eigenpairs(matrix, k)
    return _iterative(Partial(matmul, matrix), len(matrix), k, matrix.dtype)


def operator_eigenpairs(
    apply: Partial, n: int, k: int, dtype: DTypeLike, rounding: Scalar = 1.0
) -> Eigenpairs:
    """`top_eigenpairs` of the n x n matrix by which `apply` multiplies an (n, width) block.

    Derivatives are with respect to the `Partial`'s arguments, so it must close over no tracer.
    `rounding` is as in `block_lanczos`.
    """
    if n <= 2 * basis_size(k):
        return dense_eigenpairs(apply(jnp.eye(n, dtype=dtype)), k)
    return _iterative(apply, n, k, dtype, rounding)


def dense_eigenpairs(
    matrix: Array, k: int, spectrum: tuple[Array, Array] | None = None
) -> Eigenpairs:
    """`top_eigenpairs` from the whole `spectrum`, which by default is that of `falling_eigh`."""
    values, vectors = spectrum or falling_eigh(lax.stop_gradient(matrix))
    invert = Partial(_by_spectrum, vectors[:, k:], inverse_gaps(values[:k], values)[k:])
    apply = Partial(matmul, (matrix + matrix.T) / 2)
    return eigenpairs_of(apply, values[:k], vectors[:, :k], True, invert)


def falling_eigh(matrix: Array) -> tuple[Array, Array]:
    """All eigenvalues, largest first, and their vectors."""
    values, vectors = jnp.linalg.eigh(matrix)
    return values[::-1], vectors[:, ::-1]


def _by_spectrum(others: Array, inverse: Array, block: Array) -> Array:
    return matmul(others, matmul(others.T, block) * inverse)


def _iterative(
    apply: Partial, n: int, k: int, dtype: DTypeLike, rounding: Scalar = 1.0
) -> Eigenpairs:
    values, vectors, converged = block_lanczos(
        lax.stop_gradient(apply), n, k, dtype, lax.stop_gradient(rounding)
    )
    invert = Partial(_by_gradients, apply, values, vectors)
    return eigenpairs_of(apply, values[:k], vectors, converged, invert)


def _by_gradients(apply: Partial, values: Array, vectors: Array, target: Array) -> Array:
    """`values` ends with the first one that is not kept."""
    kept, gaps = values[:-1], values[:-1] - values[-1]
    is_apart = gaps > 200 * jnp.finfo(values.dtype).eps * jnp.abs(values).max()
    scale = safe_divide(is_apart, jnp.maximum(jnp.abs(kept), gaps))

    def shifted(block: Array) -> Array:
        # λ_j - A is positive outside the kept span; the identity stands in everywhere else.
        part = outside(vectors, block) * is_apart
        return outside(vectors, part * kept - apply(part)) * scale + block - part

    return solve_or_nan(shifted, target * scale)
