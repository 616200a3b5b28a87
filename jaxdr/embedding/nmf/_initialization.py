"""The initialisation of W' and H, for the scaled rows."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from jaxdr._core import Rows, arrays, checks, is_sparse, ops, sparse
from jaxdr.embedding.nmf._records import Problem


def first_factors(problem: Problem, key: Array | None) -> tuple[Array, Array]:
    """Zeros are filled, since a multiplicative update would never leave them."""
    x, k, is_row = problem.x, problem.n_components, arrays.valid_mask(problem.x, problem.n)
    level = problem.level
    if problem.init == "random":
        draws = jax.random.uniform(
            checks.as_key(key, 'init="random"'), (x.shape[1] + len(x), k), x.dtype, 0.1, 1.9
        ).T
        return level * draws[:, x.shape[1] :] * is_row, level * draws[:, : x.shape[1]]
    w, h = _nndsvd(_filled(x, problem.mask, is_row), problem.transposed, k)
    ripple = (
        1 + arrays.fixed_noise(h.shape, h.dtype) / 2
    )  # or components beyond the rank would stay duplicates
    fills = w.sum() / (k * problem.n), h.mean() * ripple
    w, h = (
        jnp.where(part > fill / 100, part, fill / 10)
        for part, fill in zip((w, h), fills, strict=True)
    )
    return w * is_row, h


def _filled(x: Any, mask: Any, is_row: Array) -> Any:
    """Dense rows with the columns' means in their gaps."""
    if mask is None or is_sparse(x):
        return x
    return x + (1 - mask) * is_row[:, None] * arrays.safe_divide(x.sum(axis=0), mask.sum(axis=0))


def _nndsvd(x: Rows, transposed: Rows | None, k: int) -> tuple[Array, Array]:
    """The larger sign of each pair of singular vectors (Boutsidis and Gallopoulos 2008)."""
    right = ops.operator_eigenpairs(
        Partial(_there_and_back, x, transposed), x.shape[1], k, x.dtype
    ).vectors
    left = sparse.product(x, right).T
    signs = jnp.array([1, -1], x.dtype)[:, None, None]
    w, h = jnp.maximum(signs * left, 0), jnp.maximum(signs * right.T, 0)
    is_first = (
        arrays.lengths(w[0]) * arrays.lengths(h[0]) >= arrays.lengths(w[1]) * arrays.lengths(h[1])
    )[:, None]
    w, h = jnp.where(is_first, w[0], w[1]), jnp.where(is_first, h[0], h[1])
    balance = arrays.safe_sqrt(arrays.safe_divide(arrays.lengths(h), arrays.lengths(w)))[:, None]
    return w * balance, arrays.safe_divide(h, balance)


def _there_and_back(x: Rows, transposed: Rows, block: Array) -> Array:
    scores = sparse.product(x, block)
    return arrays.matmul(scores.T, x).T if transposed is None else transposed @ scores
