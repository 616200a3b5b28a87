"""What a unit is under each metric: how it averages rows, and how far rows lie from it.

With precomputed distances Δ there are no coordinates. A unit is then a mixture w of the training
rows, at squared distance Σ_j w_j δ_j² - w'(Δ∘Δ)w / 2 from a row whose distances are δ. That is
the distance to the weighted mean whenever Δ is Euclidean.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdr._core import Metric, arrays, ops


class Units(NamedTuple):
    metric: Metric
    codebook: Array
    spreads: Array | None
    """For mixtures: the root of w'(Δ∘Δ)w / 2, with its sign, since weights may be negative."""


def units_of(metric: Metric, x: Array, codebook: Array) -> Units:
    """A codebook, ready to be measured. `x` is the training rows."""
    if metric.name != "precomputed":
        return Units(metric, codebook, None)
    scale = arrays.power_of_two(x.max())
    halves = (_mixed_squares(x, codebook, scale) * codebook.T).sum(axis=0) / 2
    return Units(metric, codebook, scale * jnp.sign(halves) * arrays.safe_sqrt(jnp.abs(halves)))


def from_points(metric: Metric, points: Array) -> Array:
    """Averages of `as_points` as units: on the sphere, or of length 1 for the cosine."""
    if metric.is_spherical:
        return ops.on_sphere(metric, points)
    return ops.as_points(metric, points)


def distances_to(units: Units, rows: Array) -> Array:
    """(rows, units), for a block of rows."""
    if units.spreads is not None:
        scale = arrays.power_of_two(rows.max(axis=1, keepdims=True))
        spreads = units.spreads / scale
        squares = arrays.matmul((rows / scale) ** 2, units.codebook.T) - spreads * jnp.abs(spreads)
        return scale * arrays.safe_sqrt(squares)
    if units.metric.name == "euclidean":
        scale = arrays.power_of_two(jnp.abs(units.codebook).max())
        return scale * ops.distance_table(units.metric, rows / scale, units.codebook / scale)
    return ops.distance_table(units.metric, rows, units.codebook)


def winners(units: Units, x: Array) -> Array:
    """Each row's nearest unit."""
    if units.spreads is None:
        return ops.nearest_centers(units.metric, x, units.codebook)
    return arrays.map_blocks(
        lambda rows: arrays.arg_min(distances_to(units, rows))[1], x, _block(units)
    )


def mean_distance(units: Units, x: Array, labels: Array) -> Array:
    """The mean distance from each row to the unit that its label names."""

    def own_distances(block: tuple[Array, Array]) -> Array:
        rows, own = block
        if units.spreads is None:
            return _between(units.metric, rows, arrays.take(units.codebook, own))
        return jnp.take_along_axis(distances_to(units, rows), own[:, None], axis=1)[:, 0]

    return (arrays.map_blocks(own_distances, (x, labels), _block(units)) / len(x)).sum()


def runners_up(units: Units, x: Array, labels: Array) -> Array:
    """Each row's nearest unit but for the one that its label names."""

    def second(block: tuple[Array, Array]) -> Array:
        is_own = block[1][:, None] == jnp.arange(len(units.codebook))
        return arrays.arg_min(jnp.where(is_own, jnp.inf, distances_to(units, block[0])))[1]

    return arrays.map_blocks(second, (x, labels), _block(units))


def gaps(units: Units, x: Array, others: Array) -> Array:
    """The distance from each unit u to the units `others[:, u]`. `x` is the training rows."""
    if units.spreads is None:
        return _between(units.metric, units.codebook, arrays.take(units.codebook, others))
    scale = arrays.power_of_two(x.max())
    mixed = _mixed_squares(x, units.codebook, scale).T
    squares = (arrays.take(units.codebook, others) - units.codebook) * (
        arrays.take(mixed, others) - mixed
    )
    return scale * arrays.safe_sqrt(-squares.sum(axis=2) / 2)


def _between(metric: Metric, a: Array, b: Array) -> Array:
    return arrays.lengths(a - b) if metric.name == "euclidean" else ops.paired(metric, a, b)


def _mixed_squares(x: Array, mixtures: Array, scale: Array) -> Array:
    return arrays.map_blocks(
        lambda rows: arrays.matmul((rows / scale) ** 2, mixtures.T), x, arrays.block_rows(len(x))
    )


def _block(units: Units) -> int:
    return arrays.block_rows(max(units.codebook.shape))
