"""The upper triangle of the distances, in tiles, which halves both the memory and the work."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from jaxdr._core import Flag, Metric, Role, Status, arrays, checks, compiled, ops, status_of
from jaxdr.embedding.sammon._records import Pairs

_BAD_METRIC = Flag(
    "bad_metric",
    "The metric returned NaN, infinity or a negative number. Make it a distance for every pair.",
    fatal=True,
)
_BAD_WEIGHT = Flag(
    "bad_weight",
    "weight returned NaN, infinity or a negative number for some distance, or 0 for all of them. "
    "It gets distances in the units of x: check its scale against theirs.",
    fatal=True,
)


def weights_of(weight: Partial | None, unit: Array, d: Array) -> Array:
    """w(d) for distances in `unit`, up to a common factor. A pair at distance 0 has none."""
    if weight is None:
        return arrays.safe_divide(1, d)
    checks.check_function(weight, "weight", "a distance", jax.ShapeDtypeStruct((), d.dtype))
    return jnp.where(d > 0, jnp.vectorize(weight)(jnp.where(d > 0, d, 1) * unit), 0).astype(d.dtype)


@compiled(Role.STAGE)
def pairs_of(x: Array, metric: Metric, weight: Partial | None) -> tuple[Pairs, Status]:
    """Measure every pair of rows."""
    n, size, shrink = len(x), ops.tiles_shape(len(x))[1], ops.common_unit(metric, x)
    members = np.arange(arrays.ceil_div(n, size) * size, dtype=np.int32).reshape(-1, size)
    firsts, seconds = np.triu_indices(len(members))

    def measure(a: Array, b: Array) -> Array:
        if metric.name == "precomputed":
            return x[a[:, None], b] / 2 + x[b, a[:, None]] / 2
        return ops.distances_to_within(
            metric, x[a] / shrink, x[b] / shrink, lambda d: d.min(axis=1)
        )

    unit = _typical_distance(x, metric, shrink)

    def tile(block: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        a, b = block
        distances = measure(jnp.minimum(a, n - 1), jnp.minimum(b, n - 1)) / unit
        is_negative = metric.name == "function" and distances.min() < -1e-3
        is_pair, is_zero = (a[:, None] < b) & (b < n), distances <= jnp.finfo(x.dtype).eps
        distances = jnp.where(is_pair & ~is_zero, distances, 0)
        duplicates = jnp.where(is_pair & is_zero, a[:, None], b).min(axis=0)
        return distances, jnp.where(is_negative, jnp.nan, distances.sum(axis=0).sum()), duplicates

    tiles, sums, found = lax.map(jax.checkpoint(tile), (members[firsts], members[seconds]))
    duplicates = jnp.asarray(members).at[seconds].min(found).ravel()[:n]
    if metric.name == "precomputed":  # there, a 0 may join rows that are not the same
        duplicates = jnp.where(
            (arrays.take(x, duplicates) == x).all(axis=1), duplicates, members.ravel()[:n]
        )
    total = sums.sum()
    flag = _BAD_METRIC if metric.name == "function" else checks.OVERFLOW
    flags = {flag: ~jnp.isfinite(total + unit * shrink)}

    def weighted_squares(d: Array) -> Array:
        w = weights_of(weight, unit * shrink, d)
        return jnp.where(w.min() < 0, jnp.nan, (w * d * d).sum(axis=0).sum())

    if weight is not None:
        is_apart, total = total > 0, lax.map(jax.checkpoint(weighted_squares), tiles).sum()
        flags[_BAD_WEIGHT] = is_apart & ~(jnp.isfinite(total) & (total > 0))
    return Pairs(tiles, total, unit * shrink, duplicates, weight), status_of(flags)


def _typical_distance(x: Array, metric: Metric, shrink: Array) -> Array:
    """Near the geometric mean over a sample of pairs, which an outlier hardly moves."""
    x, metric = lax.stop_gradient((x, metric))
    stride = arrays.ceil_div(len(x), 32)
    rows = x[::stride] / shrink
    distances = ops.distance_table(metric, rows, x / shrink)
    is_apart = distances > 0
    logs = jnp.log(jnp.where(is_apart, distances, 1))
    return arrays.power_of_two(jnp.exp(arrays.safe_divide(logs.sum(), is_apart.sum(dtype=x.dtype))))
