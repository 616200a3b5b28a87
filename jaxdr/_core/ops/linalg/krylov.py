"""Leading eigenpairs from matrix products alone: block Lanczos with thick restarts."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxdr._core.arrays.blocks import materialize
from jaxdr._core.values.numerics import Scalar, fixed_noise, matmul
from jaxdr._core.values.tracing import ceil_div

_WIDTH = 8
"""A block finds this many copies of a repeated eigenvalue. Wider ones need more products."""
_MAX_RESTARTS = 300


class _Search(NamedTuple):
    basis: Array
    """(blocks, width, n): orthonormal rows, or zeros where not yet filled."""
    images: Array
    """The operator applied to each row of the basis."""
    frontier: Array
    """The block from which the next one grows."""
    values: Array
    converged: Array
    n_restarts: Array


def basis_size(k: int) -> int:
    """How many vectors the search for `k` pairs holds. The space must be larger."""
    return _WIDTH * _block_counts(k)[1]


def block_lanczos(
    apply: Callable[[Array], Array], n: int, k: int, dtype: DTypeLike, rounding: Scalar = 1.0
) -> tuple[Array, Array, Array]:
    """The `k + 1` algebraically largest eigenvalues, `k` vectors (n, k), and whether they hold.

    `apply` multiplies an (n, width) block by a symmetric matrix. The pairs hold if their residuals
    are small, and no eigenvalue has so many copies that more could have been missed. Its
    `rounding` is in units of that of a plain product.
    """
    (n_kept, n_blocks), eps = _block_counts(k), jnp.finfo(dtype).eps
    noise, mixture = fixed_noise((_WIDTH, n), dtype), fixed_noise((_WIDTH, k + _WIDTH), dtype)

    def grow(index: Array, search: _Search) -> _Search:
        # A trace of noise supplies new directions once the operator's range is used up.
        size = jnp.abs(search.frontier).max()
        fresh = jnp.roll(noise, index + n_blocks * search.n_restarts, axis=1)
        block = search.frontier / jnp.where(size > 0, size, 1) + eps / n**0.5 * fresh
        recent = lax.dynamic_slice_in_dim(search.basis, jnp.maximum(index - 2, 0), 2)
        block = _orthonormal(block, recent.reshape(-1, n), search.basis.reshape(-1, n), fresh)
        image = apply(block.T).T
        return search._replace(
            basis=search.basis.at[index].set(block),
            images=search.images.at[index].set(image),
            frontier=image,
        )

    def restart(search: _Search) -> _Search:
        first = jnp.where(search.n_restarts == 0, 0, n_kept)
        search = lax.fori_loop(first, n_blocks, grow, search)
        basis, images = search.basis.reshape(-1, n), search.images.reshape(-1, n)
        values, rotation = jnp.linalg.eigh(matmul(basis, images.T))
        scale = jnp.maximum(jnp.abs(values).max(), jnp.finfo(dtype).tiny)
        values, kept = values[::-1], rotation[:, ::-1][:, : n_kept * _WIDTH].T
        basis, images = matmul(kept, basis), matmul(kept, images)
        residuals = (images - values[: len(basis), None] * basis)[: k + _WIDTH] / scale
        errors = jnp.linalg.norm(residuals[:k], axis=1)
        # A vector's error is its residual over the gap to the rest, down to the rounding floor.
        gaps = (values[:k] - values[k]) / scale
        converged = (errors <= jnp.maximum(eps**0.6 * gaps, 40 * eps * rounding)).all()
        unfilled = ((0, n_blocks - n_kept), (0, 0), (0, 0))
        basis, images = (jnp.pad(part.reshape(-1, _WIDTH, n), unfilled) for part in (basis, images))
        # The residuals span one block, but for rounding, which a mixture of them also mends.
        frontier = matmul(mixture, residuals)
        return _Search(basis, images, frontier, values[: k + 1], converged, search.n_restarts + 1)

    def is_unfinished(search: _Search) -> Array:
        is_finite = jnp.isfinite(search.values).all()
        return ~search.converged & is_finite & (search.n_restarts < _MAX_RESTARTS)

    empty = jnp.zeros((n_blocks, _WIDTH, n), dtype)
    start = _Search(empty, empty, noise, jnp.zeros(k + 1, dtype), jnp.array(False), jnp.array(0))
    found = lax.while_loop(is_unfinished, restart, start)
    vectors = found.basis.reshape(-1, n)[:k].T
    return found.values, vectors, found.converged & ~_may_hide_copies(found.values[:k])


def _block_counts(k: int) -> tuple[int, int]:
    """The blocks that a restart keeps, and the blocks in all."""
    n_kept = ceil_div(k + max(_WIDTH, k // 4), _WIDTH)
    return n_kept, n_kept + max(4, n_kept)


def _may_hide_copies(values: Array) -> Array:
    """Whether a whole block of equal eigenvalues stands above a smaller one."""
    slack = 100 * jnp.finfo(values.dtype).eps * jnp.abs(values).max()
    first, last = values[: max(len(values) - _WIDTH + 1, 0)], values[_WIDTH - 1 :]
    return ((first - last <= slack) & (last - values[-1] > slack)).any()


def _orthonormal(block: Array, recent: Array, basis: Array, spare: Array) -> Array:
    """Orthonormal rows that span what `block` adds to `basis`.

    But for rounding, the block overlaps only the `recent` rows. So one pass over the whole basis
    is enough, unless it cancels most of a row.
    """

    def without(rows: Array, block: Array) -> tuple[Array, Array]:
        # With the long matrix on the right, the CPU would first repack it: three times as slow.
        overlaps = materialize(matmul(rows, block.T))
        return _gram_schmidt(block - matmul(materialize(overlaps.T), rows), spare)

    def full_pass(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        return *without(basis, state[0]), state[2] + 1

    start = without(recent, block)[0], jnp.zeros((), block.dtype), jnp.array(0)
    return lax.while_loop(lambda state: (state[1] < 0.5) & (state[2] < 4), full_pass, start)[0]


def _gram_schmidt(block: Array, spare: Array) -> tuple[Array, Array]:
    """Orthonormal rows, and the least length that one had left. `spare` replaces any that vanish.

    LAPACK's QR would leave its threads spinning, which halves the speed of the products after it.
    """

    def settle(index: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        block, least = state
        size = jnp.linalg.norm(block[index])
        row = jnp.where(size == 0, spare[index] / block.shape[1] ** 0.5, block[index] / size)
        positions = jnp.arange(len(block))[:, None]
        block = block - (positions > index) * matmul(block, row)[:, None] * row
        return jnp.where(positions == index, row, block), jnp.minimum(least, size)

    return lax.fori_loop(0, len(block), settle, (block, jnp.ones((), block.dtype)))
