"""The order of points along a space-filling curve."""

import itertools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arrays.blocks import materialize, order_of
from jaxdr._core.values.numerics import take


def curve_order(points: Array) -> Array:
    """Hilbert order, in which every run of points is compact."""
    n, d = points.shape
    n_bits = min(28 // d, 24)
    # Quantiles set the range, so that an outlier cannot squeeze all other rows into one cell.
    low, high = jnp.quantile(points[:: max(n // 1000, 1)], jnp.array([0.003, 0.997]), axis=0)
    shares = 0.5 + (points - (low + high) / 2) / (1.5 * (high - low).max() + 1e-30)
    cells = [(jnp.clip(share, 0, 1) * (2**n_bits - 1)).astype(jnp.int32) for share in shares.T]
    key = cells[0]
    if d > 1:
        spaced = jnp.asarray(_spaced_bits(n_bits, d))
        digits = materialize(_hilbert_digits(cells, n_bits))
        key = sum(take(spaced, each) << (d - 1 - axis) for axis, each in enumerate(digits))
    return order_of(key, n_bits * d)


def _spaced_bits(n_bits: int, d: int) -> np.ndarray:
    """For each number, its bits moved `d` bits apart."""
    numbers, bits = np.arange(2**n_bits)[:, None], np.arange(n_bits)
    return ((numbers >> bits & 1) << (bits * d)).sum(axis=1).astype(np.int32)


def _hilbert_digits(cells: list[Array], n_bits: int) -> list[Array]:
    """Numbers whose bits, interleaved, are the position along the curve (Skilling 2004)."""

    def turn(cells: list[Array], bit: Array) -> tuple[list[Array], None]:
        # Where an axis has this bit, the first axis's finer bits flip. Elsewhere the two swap.
        cells, finer = list(cells), (1 << bit) - 1
        for axis in range(len(cells)):
            is_high = cells[axis] >> bit & 1
            swap = (cells[0] ^ cells[axis]) & finer & (is_high - 1)
            cells[axis] ^= swap
            cells[0] ^= swap | finer & -is_high
        return cells, None

    cells = lax.scan(turn, cells, jnp.arange(1, n_bits, dtype=jnp.int32), reverse=True)[0]
    digits = list(itertools.accumulate(cells, jnp.bitwise_xor))  # out of Gray code
    parity = digits[-1] >> 1
    for shift in (1, 2, 4, 8):
        parity ^= parity >> shift
    return [each ^ parity for each in digits]
