"""Each row's nearest centre.

The plain form measures every pair. The fast form screens by a matrix product, and measures only
where its rounding could tell. Among thousands of wide centres, a first product runs in bfloat16.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import arg_min, block_rows, map_blocks, materialize, over_selected
from jaxdr._core.arrays.sums import label_totals
from jaxdr._core.arrays.top_k import top_few
from jaxdr._core.checks.metrics import EUCLIDEAN, Metric
from jaxdr._core.ops.geometry.distances import (
    FEW_COLUMNS,
    distance_table,
    squared_distance,
)
from jaxdr._core.ops.geometry.screening import quick_format, screening_error, screening_product
from jaxdr._core.runtime.platforms import takes_plain_form, tuning
from jaxdr._core.values.numerics import (
    Count,
    Scalar,
    Valid,
    as_floats,
    matmul,
    power_of_two,
    safe_divide,
    take,
    unit_rows,
    valid_mask,
)

_MOST_TAGS, _LEAST_WORK = 1024, 2**22


class Screen(NamedTuple):
    """Centres, made ready once for many blocks of rows."""

    centers: Array
    """Divided by the `unit`."""
    origin: Array
    unit: Array
    factors: Array
    """(D, k): -2 times the centres' offsets from the origin."""
    squares: Array
    absent: Array
    """(k,): infinity for a centre that is only padding, and otherwise 0."""


class Screened(NamedTuple):
    labels: Array
    upper: Array
    """(rows,): at least the distance to the nearest centre."""
    lower: Array
    """(rows, groups): at most the distance to any other centre j with j % groups in that group."""


def nearest_centers(metric: Metric, x: Array, centers: Array, k: Count | None = None) -> Array:
    """Each row's nearest among the first k centres; the first, if several are equally near."""
    x, centers = lax.stop_gradient((x, centers))
    if metric.name not in ("euclidean", "cosine"):

        def nearest(rows: Array) -> Array:
            return arg_min(distance_table(metric, rows, centers) + absent(centers, k))[1]

        return map_blocks(nearest, x, block_rows(max(centers.shape)))
    located = unit_rows if metric.name == "cosine" else as_floats
    work, are_many = x.size * len(centers), len(centers) > _MOST_TAGS
    is_rounded = are_many and work > _LEAST_WORK and quick_format(centers) != centers.dtype
    if takes_plain_form(work, _LEAST_WORK) and not is_rounded:
        centers = located(centers)
        size = block_rows(centers.size // 8)
        return map_blocks(lambda rows: _nearest_by_subtracting(located(rows), centers, k), x, size)
    screen = screen_of(located(centers), k)
    if is_rounded:
        return map_blocks(lambda rows: _in_two_formats(screen, rows, located), x, len(x))
    size = max(block_rows(max(centers.shape)), min(len(centers) // 8, 256))
    return map_blocks(lambda rows: screened(screen, located(rows)).labels, x, size)


def _in_two_formats(screen: Screen, x: Array, located: Callable[[Array], Array]) -> Array:
    """The rows that a product in the quick format leaves in doubt get one in their own."""
    factors = materialize(screen.factors.astype(quick_format(screen.centers)))
    size = max(block_rows(len(screen.centers)), 512)  # each block reads all the centres
    labels, is_unsure = map_blocks(
        lambda rows: _among_finalists(screen, factors, located(rows)), x, size
    )

    def settle(labels: Array, batch: Array) -> Array:
        rows = materialize(located(take(x, batch, "clip")))
        return labels.at[batch].set(screened(screen, rows).labels, mode="drop")

    return over_selected(is_unsure, size // 2, settle, labels)


def _among_finalists(screen: Screen, factors: Array, x: Array) -> tuple[Array, Array]:
    """The nearest of a few centres that a product with the `factors` picks, and if it is unsure."""
    inverse = 1 / screen.unit
    offsets = materialize((x - screen.origin) * inverse)
    products = materialize(screening_product(offsets, factors, factors.dtype))
    n_finalists = min(4 + len(screen.centers) // 2048, 16)  # more centres leave more near ties
    scores, finalists = top_few(-screen.squares - products, n_finalists)
    others = materialize(take(screen.centers, finalists))
    squares = squared_distance(x[:, None] * inverse, others) + take(screen.absent, finalists)
    least, own = squares.min(axis=1), (offsets * offsets).sum(axis=1)
    is_close = squares <= (least + screening_error(x, 0, least))[:, None]
    is_sure = own - scores[:, -1] > least + screening_error(x, own, least, factors.dtype)
    return jnp.where(is_close, finalists, 0).max(axis=1), ~is_sure | (is_close.sum(axis=1) != 1)


def _nearest_by_subtracting(x: Array, centers: Array, k: Valid) -> Array:
    """The plain form: subtract, square, and take the least."""
    inverse = 1 / unit_for(centers - centers[0])
    squares = squared_distance(x[:, None] * inverse, centers * inverse)
    return arg_min(squares + absent(centers, k))[1]


def unit_for(offsets: Array) -> Array:
    """A power of two in which the squares of such offsets stay in range."""
    return jnp.maximum(power_of_two(jnp.abs(offsets).max()) / 2**20, 2.0**-126)


def where_defined(labels: Array, metric: Metric, x: Array, centers: Array) -> Array:
    """The labels, but -1 for a row that a user's function gives no valid distance to a centre."""
    if metric.name != "function":
        return labels
    size = block_rows(max(len(centers), x.shape[1]))
    sums = map_blocks(lambda rows: distance_table(metric, rows, centers).sum(axis=1), x, size)
    return jnp.where(jnp.isnan(sums), -1, labels)


def absent(centers: Array, k: Count | None) -> Array:
    """What to add to the distances from all centres, so that only the first k can be nearest."""
    return jnp.where(valid_mask(centers, k), 0, jnp.inf).astype(centers.dtype)


def screen_of(centers: Array, k: Count | None = None) -> Screen:
    """Squares are expanded about the most central centre, which no outlier can drag away."""
    origin = centers[jnp.abs(centers - centers.mean(axis=0)).sum(axis=1).argmin()]
    unit = unit_for(centers - origin)
    offsets = (centers - origin) / unit
    squares, far = (offsets * offsets).sum(axis=1), absent(centers, k)
    both = centers * (1 / unit), -2 * offsets.T
    scaled, factors = materialize(both) if len(centers) > _MOST_TAGS else both
    return Screen(scaled, origin, unit, factors, squares + far, far)


def screened(screen: Screen, x: Array, chosen: Array | None = None, n_groups: int = 1) -> Screened:
    """Label a block of rows, `x[chosen]` or all of `x`, by Euclidean distance."""
    k, inverse = len(screen.centers), 1 / screen.unit
    rows = x if chosen is None else materialize(as_floats(take(x, chosen, "clip")))

    def direct(rows: Array) -> Array:
        return squared_distance(rows[:, None] * inverse, screen.centers) + screen.absent

    is_expanded = rows.shape[1] > FEW_COLUMNS
    if is_expanded:
        offsets = lax.optimization_barrier((rows - screen.origin) * inverse)
        own = (offsets * offsets).sum(axis=1, keepdims=True)
        squares = own + screen.squares + matmul(offsets, screen.factors)
    else:
        own, squares = jnp.zeros((1, 1), rows.dtype), direct(rows)
    is_tagged = is_expanded and k <= _MOST_TAGS and rows.dtype == jnp.float32
    least, labels, others, blur = (_tagged_least if is_tagged else _least)(squares)
    others = jnp.pad(others, ((0, 0), (0, -k % n_groups)), constant_values=jnp.inf)
    others = others.reshape(len(rows), -1, n_groups).min(axis=1)
    least = jnp.maximum(least, 0) * (1 + blur)
    others = jnp.minimum(others * (1 - blur), jnp.finfo(others.dtype).max / 4)
    upper = least + screening_error(rows, own[:, 0], least)
    lower = jnp.maximum(others - screening_error(rows, own, others), 0)
    lower = lax.optimization_barrier(lower)
    is_unsure = lower.min(axis=1) <= upper

    def settle(labels: Array, batch: Array) -> Array:
        sources = batch if chosen is None else take(chosen, batch, "clip")
        nearest = arg_min(direct(take(x, sources, "clip")))[1]
        return labels.at[batch].set(nearest, mode="drop")

    if is_expanded:
        labels = over_selected(is_unsure, tuning().min_block_rows // 8, settle, labels)
    upper = jnp.where(is_unsure, jnp.inf, jnp.sqrt(upper) * screen.unit)
    return Screened(labels, upper, jnp.sqrt(lower) * screen.unit)


def _least(squares: Array) -> tuple[Array, Array, Array, float]:
    """Each row's least value, its column, the other values, and the share that all may be off."""
    least, labels, squares = arg_min(squares)
    others = jnp.where(jnp.arange(squares.shape[1]) == labels[:, None], jnp.inf, squares)
    return least, labels, others, 0.0


def _tagged_least(squares: Array) -> tuple[Array, Array, Array, float]:
    """`_least` in one pass fewer: each value's last bits are overwritten with its column."""
    k, limits = squares.shape[1], jnp.finfo(jnp.float32)
    mask = 2 ** (k - 1).bit_length() - 1
    bits = jnp.clip(squares, limits.tiny, limits.max).view(jnp.int32)  # 0 and infinity hold no tag
    tagged = (bits & ~mask | jnp.arange(k, dtype=jnp.int32)).view(jnp.float32)
    least = tagged.min(axis=1)
    labels = jnp.minimum(least.view(jnp.int32) & mask, k - 1)
    others = jnp.where(tagged == least[:, None], jnp.inf, tagged)
    return least, labels, others, (mask + 1) * float(limits.eps)


def at_their_means(centers: Array, x: Array, weights: Scalar = 1, k: Count | None = None) -> Array:
    """A plain Lloyd step of the first k centres, for starts and indices that need only be rough."""
    rows = jnp.c_[x, jnp.ones(len(x), x.dtype)] * jnp.reshape(weights, (-1, 1))
    sums = label_totals(rows, nearest_centers(EUCLIDEAN, x, centers, k), len(centers))
    return jnp.where(sums[:, -1:] > 0, safe_divide(sums[:, :-1], sums[:, -1:]), centers)
