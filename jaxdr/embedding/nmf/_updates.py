"""The update of one factor while the other is held. Both lie by components: W' and H."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import Rows, Scalar, arrays, is_sparse, sparse
from jaxdr.embedding.nmf._records import Terms


def updater(
    terms: Terms, x: Rows, mask: Rows | None, held: Array, is_of_rows: bool
) -> Callable[[Array], Array]:
    """From a factor to a better one. For H under the squared loss, a sparse x comes transposed."""

    def over_held(matrix: Rows, values: Array) -> Array:
        """Sums over the axis of `matrix` that the held factor lies along."""
        if is_sparse(matrix):
            return arrays.materialize((matrix @ values.T).T)
        return arrays.matmul(values, matrix.T if is_of_rows else matrix)

    if terms.is_squared:
        if mask is None:
            grams = arrays.matmul(held, held.T)
        else:
            grams = over_held(mask, (held[:, None] * held).reshape(len(held) ** 2, -1)).reshape(
                len(held), len(held), -1
            )
        products = over_held(x, held) - terms.l1
        return lambda own: _coordinate_sweep(own, grams, products, terms.l2)

    totals = terms.l1 + (held.sum(axis=1, keepdims=True) if mask is None else over_held(mask, held))

    def multiplied(own: Array) -> Array:
        """The least of the bound that Jensen's inequality gives (Lee and Seung 2001)."""
        counts = _expected_counts(x, *((own, held) if is_of_rows else (held, own)), is_of_rows)
        return arrays.safe_divide(
            2 * counts, totals + arrays.safe_sqrt(totals**2 + 4 * terms.l2 * counts)
        )

    return multiplied


def _coordinate_sweep(own: Array, grams: Array, products: Array, l2: Array) -> Array:
    """HALS: each component in turn goes to its optimum. A mask gives each column its own Gram.

    It goes there and back, since momentum would make a sweep in one direction swing.
    """
    k, is_shared = len(own), grams.ndim == 2

    def settle(own: Array, index: Array) -> tuple[Array, None]:
        rest, curvature = grams[index].at[index].set(0), grams[index, index] + l2
        explained = arrays.matmul(rest, own) if is_shared else arrays.down(rest * own)
        best = arrays.safe_divide(jnp.maximum(products[index] - explained, 0), curvature)
        # Beside a part that has died out, any value is as good, and the old one can revive it.
        best = jnp.where((curvature == 0) & is_shared, own[index], best)
        return lax.dynamic_update_index_in_dim(own, arrays.materialize(best), index, 0), None

    return lax.scan(settle, own, jnp.abs(jnp.arange(1 - k, k, dtype=jnp.int32)))[0]


def _expected_counts(x: Rows, w: Array, h: Array, is_by_row: bool) -> Array:
    """Σ x_ij w_ic h_cj / (WH)_ij, over j for each row or over i for each column."""
    if is_sparse(x):
        return (sparse.count_by_document if is_by_row else sparse.count_by_word)(
            x, *arrays.materialize((h.T, w.T))
        ).T

    def ratios(block: tuple[Array, Array]) -> Array:
        return arrays.safe_divide(block[0], arrays.matmul(block[1], h))

    rows, size = (x, w.T), arrays.block_rows(2 * x.shape[1])
    if is_by_row:
        return w * arrays.map_blocks(lambda block: arrays.matmul(ratios(block), h.T), rows, size).T
    return h * arrays.sum_blocks(
        lambda block, is_new: arrays.matmul(block[1].T * is_new, ratios(block)), rows, size
    )


def misfit(is_squared: bool, x: Rows, mask: Any, w: Array, h: Array) -> Array:
    """|X - WH|² / 2, or Σ x ln(x / y) - x + y for y in WH, over the known entries."""
    if not is_sparse(x):

        def of_block(block: tuple[Array, ...], is_new: Array) -> Array:
            (values, known, _), fitted = block, arrays.matmul(block[2], h)
            terms = (
                (values - fitted) ** 2 / 2
                if is_squared
                else _x_log(values, fitted) - values + fitted
            )
            return (terms * (1 if known is None else known) * is_new[:, None]).sum()

        return arrays.sum_blocks(of_block, (x, mask, w.T), arrays.block_rows(2 * x.shape[1]))
    values = sparse.entries(x)[0]
    if mask is not None:  # as if all were 0
        empty = arrays.sum_blocks(
            lambda block, is_new: (
                arrays.matmul(block[1], h) ** (1 + is_squared) * block[0] * is_new[:, None]
            ).sum(),
            (mask, w.T),
            arrays.block_rows(2 * x.shape[1]),
        )
    else:
        empty = (
            (arrays.matmul(w, w.T) * arrays.matmul(h, h.T)).sum()
            if is_squared
            else arrays.matmul(w.sum(axis=1), h.sum(axis=1))
        )
    if is_squared:
        return jnp.maximum((empty + (values**2).sum()) / 2 - ((x @ h.T) * w.T).sum(), 0)
    return empty + (_x_log(values, 1) - values).sum() - sparse.log_likelihoods(x, h.T, w.T).sum()


def _x_log(x: Array, y: Scalar) -> Array:
    """x ln(x / y), which is 0 at x = 0."""
    least = jnp.finfo(x.dtype).tiny ** 0.5
    return x * jnp.log(jnp.where(x > 0, x / jnp.maximum(y, least), 1))


def ahead(terms: Terms, new: Array, old: Array, n_steps: Array) -> Array:
    """Nesterov's point beyond `new`, after so many steps in a row; for products, in logarithms."""
    share = n_steps.astype(new.dtype) / (n_steps.astype(new.dtype) + 3)
    if terms.is_squared:
        return jnp.maximum(new + share * (new - old), 0)
    return new * jnp.exp(share * jnp.log(jnp.clip(arrays.safe_divide(new, old), 0.25, 4)))


def overshoots(terms: Terms, old: Array, start: Array, new: Array) -> Array:
    """For each column, how far its update has turned back against the momentum."""
    turns = (start - new) * (new - old)
    return arrays.down(turns if terms.is_squared else arrays.safe_divide(turns, new + old))
