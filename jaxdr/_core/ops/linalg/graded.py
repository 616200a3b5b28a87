"""Eigenpairs of R R' from R, of which the small ones are right however large the others are."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxdr._core.arrays.loops import bounded_while
from jaxdr._core.ops.linalg.eigen import falling_eigh
from jaxdr._core.ops.linalg.eigenpairs import outside
from jaxdr._core.values.numerics import lengths, matmul, power_of_two, safe_divide, safe_sqrt


def square_root(products: Array) -> Array:
    """A matrix R for which R R' is this covariance. Each row is right on its own scale."""
    deviations = safe_sqrt(products.diagonal())
    inverse = safe_divide(1, deviations)
    strengths, axes = falling_eigh(products * inverse * inverse[:, None])
    is_real = strengths > 16 * jnp.finfo(products.dtype).eps * strengths[0]
    return axes * safe_sqrt(jnp.where(is_real, strengths, 0)) * deviations[:, None]


def singular_pairs(root: Array, k: int) -> tuple[Array, Array]:
    """The singular values (D,) and left vectors of a wide (D, m) matrix. The first k are right.

    The values near the largest come from `eigh`, since a TPU takes minutes to compile an SVD. They
    are projected out, and the rest is decomposed again on its own scale.
    """
    ranks, eps = jnp.arange(len(root)), jnp.finfo(root.dtype).eps

    def resolve(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        rest, singular, vectors, n_done = state
        unit = power_of_two(jnp.abs(rest).max())
        left = matmul(rest, falling_eigh(matmul(rest.T / unit, rest / unit))[1][:, : len(root)])
        values = lengths(left.T)
        left, is_new = left * safe_divide(1, values), values >= (1e4 * eps) ** 0.5 * values[0]
        fresh = outside_span(vectors * (ranks < n_done), left)
        # Beyond the rank, what is left is rounding, which may point anywhere.
        is_new = jnp.cumsum(~(is_new & (lengths(fresh.T) > 0.9))) == 0
        later = jnp.maximum(ranks - n_done, 0)
        sharp = orthonormalized(fresh * is_new, is_new)
        vectors = jnp.where(ranks < n_done, vectors, jnp.where(is_new, sharp, left)[:, later])
        singular = jnp.where(ranks < n_done, singular, values[later])
        n_done = jnp.where(is_new[0], n_done + is_new.sum(dtype=jnp.int32), k)
        return outside_span(sharp, rest), singular, vectors, n_done

    nothing = jnp.zeros((len(root), len(root)), root.dtype)
    start = root, nothing[0], nothing, jnp.int32(0)
    return bounded_while(lambda state: state[3] < k, resolve, start, 14)[0][1:3]


def orthonormalized(block: Array, is_used: Array) -> Array:
    """Nearly orthonormal columns made so by Cholesky, which keeps the digits of small entries."""
    gram = matmul(block.T, block) + jnp.diag((~is_used).astype(block.dtype))
    return solve_triangular(jnp.linalg.cholesky(gram), block.T, lower=True).T


def outside_span(axes: Array, block: Array) -> Array:
    """`outside`, for rows of very different sizes."""
    for _ in range(3):  # each pass leaves the rounding of the large rows, which is then smaller
        block = outside(axes, block)
    return block


def rounding_along(axes: Array, spread: Array, mean: Array | float = 0.0) -> Array:
    """The deviation along each of the `axes` (D, k) that rounding alone can make."""
    sizes = jnp.finfo(axes.dtype).eps * (32 * spread + 0.35 * jnp.abs(mean))
    return lengths(axes.T * sizes)
