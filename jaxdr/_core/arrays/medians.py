"""Weighted medians of clusters, by bisecting the floats' bits: sorting each column is slower."""

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.sums import label_totals, sum_by_label
from jaxdr._core.values.numerics import safe_divide, take


def label_medians(x: Array, weights: Array, labels: Array, k: int) -> Array:
    """(k, D). Where the weight splits exactly in half, the middle of the gap."""
    rows = x, lax.stop_gradient(weights)
    half = label_totals(rows[1], labels, k)[:, None] / 2
    n_bits = 8 * x.dtype.itemsize
    integer = jnp.dtype(f"int{n_bits}")

    def as_float(rank: Array) -> Array:
        return jnp.where(rank < 0, rank ^ jnp.iinfo(integer).max, rank).view(x.dtype)

    def weight_up_to(pivots: Array) -> Array:
        def term(block: tuple[Array, Array], own: Array) -> Array:
            return block[1][:, None] * (block[0] <= take(pivots, own))

        return sum_by_label(term, rows, labels, k)

    def following(values: Array) -> Array:
        """`values`, with the derivative of the rows that hold them."""

        def term(block: tuple[Array, Array], own: Array) -> Array:
            holds = (block[0] == take(values, own)) & (block[1][:, None] > 0)
            return jnp.stack([holds * (block[0] - lax.stop_gradient(block[0])), holds], axis=1)

        sums = sum_by_label(term, rows, labels, k)
        return values + safe_divide(sums[:, 0], sums[:, 1])

    def median(is_upper: Array) -> Array:
        def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (ends[0] >> 1) + (ends[1] >> 1) + (ends[0] & ends[1] & 1)
            below = weight_up_to(as_float(middle))
            is_high = jnp.where(is_upper, below > half, below >= half)
            return jnp.where(is_high, ends[0], middle + 1), jnp.where(is_high, middle, ends[1])

        top = jnp.full((k, x.shape[1]), jnp.finfo(x.dtype).max.view(integer))
        found = as_float(lax.fori_loop(0, n_bits, halve, (-top - 1, top))[1])
        return following(jnp.where(found == 0, 0, found))  # subnormals compare equal to 0

    return (lax.map(median, jnp.array([False, True])) / 2).sum(axis=0)
