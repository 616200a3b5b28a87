"""The order of points along a space-filling curve."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.execution.blocks import order_of, stored
from jaxdr._core.values.numerics import take


def curve_order(points: Array) -> Array:
    """Hilbert order in a plane, where it gives the tightest boxes, and otherwise Morton order."""
    n, d = points.shape
    n_bits = min(28 // d, 24)
    # Quantiles set the frame, so that an outlier cannot squeeze all other rows into one cell.
    low, high = jnp.quantile(points[:: max(n // 1000, 1)], jnp.array([0.003, 0.997]), axis=0)
    shares = 0.5 + (points - (low + high) / 2) / (1.5 * (high - low).max() + 1e-30)
    cells = [(jnp.clip(share, 0, 1) * (2**n_bits - 1)).astype(jnp.int32) for share in shares.T]
    cells = stored(_hilbert_digits(cells[0], cells[1], n_bits) if d == 2 else cells)
    key = cells[0]
    if d > 1:
        spaced = jnp.asarray(_spaced_bits(n_bits, d))
        key = sum(take(spaced, cell) << (d - 1 - axis) for axis, cell in enumerate(cells))
    return order_of(key, n_bits * d)


def _spaced_bits(n_bits: int, d: int) -> np.ndarray:
    """For each number, its bits moved `d` places apart."""
    numbers, bits = np.arange(2**n_bits)[:, None], np.arange(n_bits)
    return ((numbers >> bits & 1) << (bits * d)).sum(axis=1).astype(np.int32)


def _hilbert_digits(x: Array, y: Array, n_bits: int) -> list[Array]:
    """Two numbers whose bits, interleaved, are the position along the Hilbert curve."""

    def turn_quadrant(both: Array, bit: Array) -> tuple[Array, None]:
        # In the lower two quadrants the finer bits swap axes, and in the right one they also flip.
        x, y, finer = both >> 16, both & 0xFFFF, (1 << bit) - 1
        change = (x ^ y ^ -(x >> bit & 1)) & finer & ((y >> bit & 1) - 1)
        return both ^ (change << 16 | change), None

    bits = jnp.arange(n_bits, dtype=jnp.int32)
    both, _ = lax.scan(turn_quadrant, x << 16 | y, bits, reverse=True)
    return [both >> 16, (both >> 16 ^ both) & 0xFFFF]
