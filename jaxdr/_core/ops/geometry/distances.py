"""Distances between rows, computed so that float32 keeps their detail."""

import functools
import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import block_rows, fused_rows, map_blocks, materialize
from jaxdr._core.arrays.rows import over_pairs
from jaxdr._core.checks.boundary import public
from jaxdr._core.checks.call import Inputs
from jaxdr._core.checks.detail import keep_distances
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.metrics import EARTH_RADIUS_KM, Metric, MetricLike
from jaxdr._core.ops.geometry.roots import nearest_root
from jaxdr._core.ops.geometry.screening import screening_error
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.values.numerics import (
    largest_size,
    matmul,
    power_of_two,
    rough_center,
    safe_sqrt,
    unit_rows,
)

FEW_COLUMNS = 8
"""Up to this width, subtracting first is as quick as a matrix product."""
_MOST_UNROLLED = 16


@public
def pairwise(
    x: ArrayLike, y: ArrayLike | None = None, *, metric: MetricLike = "euclidean"
) -> Array:
    """The (n, m) distances from the rows `x` to the rows `y`, or among `x` itself.

    It subtracts before it squares, so float32 keeps the detail of rows far from the origin, at any
    scale. Where a distance is 0, its gradient is 0. `metric` is as in `neighbors.search`.

    Examples:
        >>> from jaxdr import toolkit
        >>> toolkit.pairwise([[0, 0], [3, 4]]).tolist()
        [[0.0, 5.0], [5.0, 0.0]]
    """
    inputs = Inputs()
    x, measure = inputs.rows_and_metric(x, metric)
    y = x if y is None else inputs.more_rows(y, "y", x, measure)
    keep_distances(measure)
    return inputs.result(_pairwise(measure, x, y))


@compiled
def _pairwise(metric: Metric, x: Array, y: Array) -> Array:
    unit = jnp.maximum(common_unit(metric, x, 20), common_unit(metric, y, 20))
    return distance_table(metric, x / unit, y / unit) * unit


def paired(metric: Metric, a: Array, b: Array) -> Array:
    """The distances between rows (the last axis) that broadcast together. Subtracts first."""
    if metric.name == "euclidean":
        return nearest_root(squared_distance(a, b))
    if metric.name == "cosine":
        return squared_distance(unit_rows(a), unit_rows(b)) / 2
    if metric.name == "manhattan":
        return _sum_over_columns(lambda gap: gap * lax.stop_gradient(jnp.sign(gap)), a, b)
    if metric.own_function == "chebyshev" and a.shape[-1] <= _MOST_UNROLLED:
        gaps = [jnp.abs(a[..., i] - b[..., i]) for i in range(a.shape[-1])]
        return functools.reduce(jnp.maximum, gaps)
    if metric.is_spherical:
        sine = safe_sqrt(haversine(metric, a, b))
        cosine = safe_sqrt(haversine(metric, a, b, antipode=True))
        return 2 * sphere_radius(metric) * jnp.arctan2(sine, cosine)
    return metric.checked(over_pairs(metric.of_two_rows, a, b).astype(a.dtype))


def reduced_distance(metric: Metric, a: Array, b: Array) -> Array:
    """Numbers that grow with `paired`, and take no root and no angle to compute."""
    if metric.is_spherical:
        return haversine(metric, a, b)
    return squared_distance(a, b) if metric.name == "euclidean" else paired(metric, a, b)


def reduced_radius(metric: Metric, distance: Array) -> Array:
    """What `reduced_distance` gives for rows at this distance."""
    if metric.is_spherical:
        angle = distance / sphere_radius(metric)
        return jnp.where(angle < math.pi, jnp.sin(angle / 2) ** 2, jnp.inf)
    return distance**2 if metric.name == "euclidean" else distance


def distance_table(metric: Metric, a: Array, b: Array) -> Array:
    """`paired` for every row of `a` with every row of `b`. Precomputed `a` is its own answer."""
    if metric.name == "precomputed":
        return a
    size = block_rows(len(b) // 8) if a.shape[1] <= FEW_COLUMNS else fused_rows(len(b), a.shape[1])
    b = by_columns(b) if a.shape[0] != 1 else b
    return map_blocks(lambda rows: paired(metric, rows[:, None], b), a, size)


def distances_to_within(
    metric: Metric, a: Array, b: Array, scale_of: Callable[[Array], Array]
) -> Array:
    """`distance_table` for a block `a`: by a matrix product, unless that would blur what matters.

    `scale_of(distances)` gives, for each row of `a`, a distance that must come out right.
    """
    if metric.name not in ("euclidean", "cosine") or a.shape[1] <= FEW_COLUMNS:
        return distance_table(metric, a, b)
    points, others, is_cosine = as_points(metric, a), as_points(metric, b), metric.name == "cosine"
    squares = squared_distance_table(points, others)
    quick = squares / 2 if is_cosine else nearest_root(squares)
    error = screening_error(a, squared_distance(points, rough_center(others)), 0)
    is_blurred = error > 2e-3 * (2 * scale_of(quick) if is_cosine else scale_of(quick) ** 2)
    return lax.cond(is_blurred.any(), lambda: distance_table(metric, a, b), lambda: quick)


def squared_distance_table(a: Array, b: Array) -> Array:
    """|a_i - b_j|². Past `FEW_COLUMNS` the square is expanded about the centre of `b`.

    The error is then `screening_error`, with that centre as the origin.
    """
    if a.shape[1] <= FEW_COLUMNS:
        return squared_distance(a[:, None], b)
    center = rough_center(b)
    a, b = a - center, b - center
    return jnp.maximum((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * matmul(a, b.T), 0)


def squared_distance(a: Array, b: Array) -> Array:
    """|a - b|² along the last axis."""
    return _sum_over_columns(jnp.square, a, b)


def common_unit(metric: Metric, x: Array, n_bits: int = 45) -> Array:
    """A power of two to divide rows by, which keeps Euclidean squares in range. Otherwise 1."""
    if metric.name != "euclidean":
        return jnp.ones((), x.dtype)
    # By default near the top of the range, which leaves the most room for detail beside an outlier.
    return jnp.maximum(power_of_two(largest_size(x)) / 2.0**n_bits, jnp.finfo(x.dtype).tiny)


def as_points(metric: Metric, x: Array) -> Array:
    """Rows as points whose straight-line distance, the chord, grows with the metric's."""
    if metric.name == "cosine":
        return unit_rows(x)
    if metric.is_spherical:
        latitude, longitude = (x * (2 * math.pi / _full_turn(metric))).T
        ring = jnp.cos(latitude)
        return jnp.stack(
            [ring * jnp.cos(longitude), ring * jnp.sin(longitude), jnp.sin(latitude)], 1
        )
    return x


def on_sphere(metric: Metric, points: Array) -> Array:
    """Latitudes and longitudes of directions: the inverse of `as_points`."""
    x, y, z = points.T
    angles = jnp.stack([jnp.arctan2(z, jnp.hypot(x, y)), jnp.arctan2(y, x)], axis=1)
    return angles * (_full_turn(metric) / (2 * math.pi))


def longest_chord(metric: Metric, distance: Array) -> Array:
    """How far apart `as_points` can put two rows that lie within `distance`, rounding included."""
    eps = jnp.finfo(distance.dtype).eps
    if metric.name == "cosine":
        return jnp.sqrt(2 * distance) + 8 * eps
    if metric.is_spherical:
        return 2 * jnp.sin(jnp.minimum(distance / sphere_radius(metric), math.pi) / 2) + 8 * eps
    return distance * (1 + 8 * eps)


def sphere_radius(metric: Metric) -> float:
    """The length of one radian."""
    return EARTH_RADIUS_KM if metric.name == "earth_km" else 1.0


def haversine(metric: Metric, a: Array, b: Array, *, antipode: bool = False) -> Array:
    """sin² of half the angle from `a` to `b`, or to the place opposite `b`."""
    turn = _full_turn(metric)
    north = a[..., 0] + b[..., 0] if antipode else a[..., 0] - b[..., 0]
    east = a[..., 1] - b[..., 1] + antipode * turn / 2
    east = east - turn * jnp.round(east / turn)
    rings = [_sine((turn / 4 - jnp.abs(row[..., 0])) * (2 * math.pi / turn)) for row in (a, b)]
    half = math.pi / turn
    return _sine(north * half) ** 2 + rings[0] * rings[1] * _sine(east * half) ** 2


def _full_turn(metric: Metric) -> float:
    return 360.0 if metric.name == "earth_km" else 2 * math.pi


def _sine(angle: Array) -> Array:
    """The sine on [-π/2, π/2], as a polynomial: a CPU computes `jnp.sin` one value at a time."""
    n_terms = 7 if angle.dtype == jnp.float32 else 11
    terms = [(-1) ** power / math.factorial(2 * power + 1) for power in reversed(range(n_terms))]
    return angle * functools.reduce(lambda total, term: total * angle**2 + term, terms)


def by_columns(x: Array) -> Array:
    """The same rows, stored so that one row is measured against many of them in vector steps."""
    return materialize(x.T).T if x.shape[1] <= _MOST_UNROLLED and len(x) >= 256 else x


def _sum_over_columns(term: Callable[[Array], Array], a: Array, b: Array) -> Array:
    if a.shape[-1] > (FEW_COLUMNS if a.shape == b.shape else _MOST_UNROLLED):
        return term(a - b).sum(-1)
    # Unrolled, the sum fuses with what uses it; a reduction over a short axis would not vectorise.
    return functools.reduce(jnp.add, [term(a[..., i] - b[..., i]) for i in range(a.shape[-1])])
