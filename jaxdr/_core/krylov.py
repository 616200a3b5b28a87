"""Leading eigenpairs from matrix products alone: block Lanczos with thick restarts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.numerics import matmul

_KEPT_BLOCKS, _ALL_BLOCKS = 2, 6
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
    return _ALL_BLOCKS * _block_width(k)


def block_lanczos(
    apply: Callable[[Array], Array], n: int, k: int, dtype: Any
) -> tuple[Array, Array, Array]:
    """The `k + 1` algebraically largest eigenvalues, `k` vectors (n, k), and whether they hold.

    `apply` multiplies an (n, width) block by a symmetric matrix. A block wider than `k` finds
    every copy of a repeated eigenvalue, which one vector cannot.
    """
    width, eps = _block_width(k), jnp.finfo(dtype).eps
    noise = jax.random.uniform(jax.random.key(0), (width, n), dtype, -1, 1)

    def grow(index: Array, search: _Search) -> _Search:
        # A trace of noise supplies new directions once the operator's range is used up.
        size = jnp.abs(search.frontier).max()
        fresh = jnp.roll(noise, index + _ALL_BLOCKS * search.n_restarts, axis=1)
        block = search.frontier / jnp.where(size > 0, size, 1) + eps / n**0.5 * fresh
        block = _orthonormal(block, search.basis.reshape(-1, n))
        image = apply(block.T).T
        return search._replace(
            basis=search.basis.at[index].set(block),
            images=search.images.at[index].set(image),
            frontier=image,
        )

    def restart(search: _Search) -> _Search:
        first = jnp.where(search.n_restarts == 0, 0, _KEPT_BLOCKS)
        search = lax.fori_loop(first, _ALL_BLOCKS, grow, search)
        basis, images = search.basis.reshape(-1, n), search.images.reshape(-1, n)
        values, rotation = jnp.linalg.eigh(matmul(basis, images.T))
        scale = jnp.maximum(jnp.abs(values).max(), jnp.finfo(dtype).tiny)
        values, kept = values[::-1], rotation[:, ::-1][:, : _KEPT_BLOCKS * width].T
        basis, images = matmul(kept, basis), matmul(kept, images)
        residuals = (images[:width] - values[:width, None] * basis[:width]) / scale
        errors = jnp.linalg.norm(residuals[:k], axis=1)
        # A vector's error is its residual over the gap to the rest, down to the rounding floor.
        gaps = (values[:k] - values[k]) / scale
        converged = (errors <= jnp.maximum(eps**0.6 * gaps, 40 * eps)).all()
        unfilled = ((0, _ALL_BLOCKS - _KEPT_BLOCKS), (0, 0), (0, 0))
        basis, images = (jnp.pad(part.reshape(-1, width, n), unfilled) for part in (basis, images))
        return _Search(basis, images, residuals, values[: k + 1], converged, search.n_restarts + 1)

    def is_unfinished(search: _Search) -> Array:
        is_finite = jnp.isfinite(search.values).all()
        return ~search.converged & is_finite & (search.n_restarts < _MAX_RESTARTS)

    empty = jnp.zeros((_ALL_BLOCKS, width, n), dtype)
    start = _Search(empty, empty, noise, jnp.zeros(k + 1, dtype), jnp.array(False), jnp.array(0))
    found = lax.while_loop(is_unfinished, restart, start)
    return found.values, found.basis[0, :k].T, found.converged


def _block_width(k: int) -> int:
    return max(k + 2, 8)


def _orthonormal(block: Array, basis: Array) -> Array:
    """Orthonormal rows that span what `block` adds to `basis`. The second pass mends rounding."""

    def one_pass(_: int, block: Array) -> Array:
        block = block - matmul(matmul(block, basis.T), basis)
        return jnp.linalg.qr(block.T)[0].T

    return lax.fori_loop(0, 2, one_pass, block)
