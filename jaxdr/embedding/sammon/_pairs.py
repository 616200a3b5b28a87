"""The upper triangle of the distances in tiles, which halves both the memory and the work."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.arguments.settings import check_function
from jaxdr._core.execution.platforms import tuning
from jaxdr._core.execution.programs import compiled
from jaxdr._core.geometry.distances import common_unit, distance_table, distances_to_within
from jaxdr._core.values.numerics import power_of_two, safe_divide, take
from jaxdr._core.values.status import OVERFLOW, Status, Trouble, status_of
from jaxdr._core.values.tracing import ceil_div
from jaxdr.embedding.sammon._records import Pairs

_BAD_METRIC = Trouble(
    "bad_metric",
    "The metric returned NaN, infinity or a negative number. Make it a distance for every pair.",
    fatal=True,
)
_BAD_WEIGHT = Trouble(
    "bad_weight",
    "weight returned NaN, infinity or a negative number for some distance, or 0 for all of them. "
    "It gets distances in the units of x: check its scale against theirs.",
    fatal=True,
)


def tiles_shape(n: int) -> tuple[int, int, int]:
    """The shape of `Pairs.tiles` for n rows."""
    n_blocks = ceil_div(n, math.isqrt(tuning().tile_elements // 2))
    size = ceil_div(n, n_blocks)
    return n_blocks * (n_blocks + 1) // 2, size, size


def weights_of(weight: Any, unit: Array, d: Array) -> Array:
    """w(d) for distances in `unit`, up to a common factor. A pair at distance 0 has none."""
    if weight is None:
        return safe_divide(1, d)
    check_function(weight, "weight", "a distance", jax.ShapeDtypeStruct((), d.dtype))
    return jnp.where(d > 0, jnp.vectorize(weight)(jnp.where(d > 0, d, 1) * unit), 0).astype(d.dtype)


@compiled
def pairs_of(x: Array, metric: Metric, weight: Any) -> tuple[Pairs, Status]:
    """Measure every pair of rows."""
    n, size, shrink = len(x), tiles_shape(len(x))[1], common_unit(metric, x)
    members = np.arange(ceil_div(n, size) * size, dtype=np.int32).reshape(-1, size)
    firsts, seconds = np.triu_indices(len(members))

    def measure(a: Array, b: Array) -> Array:
        if metric.name == "precomputed":
            return x[a[:, None], b] / 2 + x[b, a[:, None]] / 2
        return distances_to_within(metric, x[a] / shrink, x[b] / shrink, lambda d: d.min(axis=1))

    unit = _typical_distance(x, metric, shrink)

    def tile(block: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        a, b = block
        distances = measure(jnp.minimum(a, n - 1), jnp.minimum(b, n - 1)) / unit
        is_negative = metric.name == "function" and distances.min() < -1e-3
        is_pair, is_zero = (a[:, None] < b) & (b < n), distances <= jnp.finfo(x.dtype).eps
        distances = jnp.where(is_pair & ~is_zero, distances, 0)
        twins = jnp.where(is_pair & is_zero, a[:, None], b).min(axis=0)
        return distances, jnp.where(is_negative, jnp.nan, distances.sum(axis=0).sum()), twins

    tiles, sums, found = lax.map(jax.checkpoint(tile), (members[firsts], members[seconds]))
    twins = jnp.asarray(members).at[seconds].min(found).ravel()[:n]
    if metric.name == "precomputed":  # there, a 0 may join rows that are not the same
        twins = jnp.where((take(x, twins) == x).all(axis=1), twins, members.ravel()[:n])
    total = sums.sum()
    trouble = _BAD_METRIC if metric.name == "function" else OVERFLOW
    flags = {trouble: ~jnp.isfinite(total + unit * shrink)}

    def weighted_squares(d: Array) -> Array:
        w = weights_of(weight, unit * shrink, d)
        return jnp.where(w.min() < 0, jnp.nan, (w * d * d).sum(axis=0).sum())

    if weight is not None:
        is_apart, total = total > 0, lax.map(jax.checkpoint(weighted_squares), tiles).sum()
        flags[_BAD_WEIGHT] = is_apart & ~(jnp.isfinite(total) & (total > 0))
    return Pairs(tiles, total, unit * shrink, twins, weight), status_of(flags)


def sum_over_pairs(work: Callable[..., tuple[Any, Any, Any]], y: Array, *tiles: Array) -> Any:
    """Sum `work(a, b, *tile) -> (scalar, for a, for b)` into a scalar and an (n, d) array.

    `a` and `b` are the (size, d) points along a tile's two sides.
    """
    (n, d), size = y.shape, tiles[0].shape[1]
    blocks = jnp.pad(y, ((0, -n % size), (0, 0))).reshape(-1, size, d)
    firsts, seconds = np.triu_indices(len(blocks))
    # Not `map_blocks`, whose slices would each have a cotangent as large as all the tiles.
    each = jax.checkpoint(lambda item: work(*item), prevent_cse=False)
    values, for_a, for_b = lax.map(each, (blocks[firsts], blocks[seconds], *tiles))
    sums = jnp.zeros_like(blocks).at[firsts].add(for_a).at[seconds].add(for_b)
    return values.sum(), sums.reshape(-1, d)[:n]


def _typical_distance(x: Array, metric: Metric, shrink: Array) -> Array:
    """Near the geometric mean over a sample of pairs, which an outlier hardly moves."""
    x, metric = lax.stop_gradient((x, metric))
    stride = ceil_div(len(x), 32)
    rows = x[::stride] / shrink
    distances = distance_table(metric, rows, x / shrink)
    is_apart = distances > 0
    logs = jnp.log(jnp.where(is_apart, distances, 1))
    return power_of_two(jnp.exp(safe_divide(logs.sum(), is_apart.sum(dtype=x.dtype))))
