"""Whether the rows thin out on the line from one cluster to another."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.sparse.linalg import cg

from jaxdr._core import arrays
from jaxdr.quality._separation.points import Points

_N_MEMBERS = 512
_N_BINS, _WINDOWS = 24, (3, 6, 12)
"""Between the two means, and in a window."""
_LEAST_DIP = 0.85
"""A valley has to lie under this share of both peaks, however many rows there are."""


def shortfall(count: Array, expected: Array) -> Array:
    """By how many standard errors one Poisson count lies below another (Anscombe 1948)."""
    return 2**0.5 * (jnp.sqrt(expected + 0.375) - jnp.sqrt(count + 0.375))


def dips_on_lines(points: Points, nearest: Array, is_wanted: Array) -> Array:
    """For each wanted cluster, the deepest dip in a tube that leads to its `nearest` cluster.

    The tube takes rows of any cluster: within it, a cloud with one peak still has one, wherever
    the clusters' borders lie. One half of the rows lays it, and the other is counted.
    """
    rows, capacity = points.rows, len(nearest)
    halves = (arrays.scrambled(jnp.arange(len(rows), dtype=jnp.uint32) + 1) >> 31).astype(jnp.int32)
    groups = jnp.where(
        (points.weights > 0) & (points.codes >= 0), 2 * points.codes + halves, 2 * capacity
    )
    sizes = arrays.label_sums(jnp.ones_like(groups), groups, 2 * capacity)
    order, starts = (
        arrays.order_of(groups, (2 * capacity).bit_length()),
        arrays.running_count(sizes) - sizes,
    )
    turns = jnp.arange(min(_N_MEMBERS, len(rows)), dtype=jnp.int32)

    def members(group: Array) -> tuple[Array, Array]:
        size = sizes[group]
        positions = starts[group] + turns * jnp.maximum(size, _N_MEMBERS) // _N_MEMBERS
        return arrays.take(rows, arrays.take(order, positions, "clip")), turns < size

    def test(scores: Array, cluster: Array) -> Array:
        pair = jnp.append(cluster, nearest[cluster])

        def counts_of(half: Array) -> Array:
            places, is_inside = _in_tube(rows, *jax.vmap(members)(2 * pair + half))
            bins = jnp.floor((places + 0.5) * _N_BINS).clip(-1, 2 * _N_BINS).astype(jnp.int32)
            bins = jnp.where(is_inside & (halves != half) & (bins >= 0), bins, 2 * _N_BINS)
            return arrays.label_sums(points.weights, bins, 2 * _N_BINS)

        counts = jax.lax.map(counts_of, jnp.arange(2, dtype=jnp.int32)).sum(axis=0)
        return scores.at[cluster].set(_deepest_dip(counts))

    return arrays.over_selected(is_wanted, 1, test, jnp.zeros(capacity, rows.dtype))


def _in_tube(rows: Array, members: Array, is_member: Array) -> tuple[Array, Array]:
    """Each row's place on Fisher's axis, with the means at 0 and 1, and whether it lies near."""
    counts = is_member.sum(axis=1).astype(rows.dtype)
    means = members.mean(axis=1, where=is_member[..., None])
    unit = arrays.power_of_two(jnp.abs(means[1] - means[0]).max())
    gap = (means[1] - means[0]) / unit
    offsets = jnp.where(is_member[..., None], members - means[:, None], 0) / unit
    scaled = (offsets / jnp.sqrt(2 * counts)[:, None, None]).reshape(-1, len(gap))
    covariance = arrays.matmul(scaled.T, scaled)
    # Few rows cannot tell many directions apart, so the axis then tends to the line itself.
    n_columns = jnp.maximum((jnp.diag(covariance) > 0).sum(), 1).astype(rows.dtype)
    shrinkage = jnp.minimum(0.05 + n_columns / counts.sum(), 1)
    covariance = (1 - shrinkage) * arrays.safe_divide(covariance, jnp.trace(covariance) / n_columns)
    # Three digits are enough, and `cg` reads the bits of its floats, which a TPU's float64 lacks.
    matrix, ridge, target = (each.astype(jnp.float32) for each in (covariance, shrinkage, gap))
    limits = {"tol": 1e-3, "atol": jnp.float32(0), "maxiter": len(gap)}
    axis = cg(lambda v: arrays.matmul(matrix, v) + ridge * v, target, **limits)[0]
    axis = axis.astype(rows.dtype)

    def along_and_across(offsets: Array) -> tuple[Array, Array]:
        places = arrays.matmul(offsets, axis) / (gap * axis).sum()
        return places, jnp.square(offsets - places[..., None] * gap).sum(axis=-1)

    places, squares = along_and_across((rows - means[0]) / unit)
    own = along_and_across(offsets)[1]
    width = (own.mean(axis=1, where=is_member) + own.std(axis=1, where=is_member)).max() + 1e-6
    return places, (squares <= width) & (counts.min() > 1)


def _deepest_dip(counts: Array) -> Array:
    """The largest shortfall of a window between the means, against the peaks on both sides."""
    totals, best = jnp.pad(jnp.cumsum(counts), (1, 0)), []
    for width in _WINDOWS:
        sums = totals[width:] - totals[:-width]
        peaks = jnp.minimum(jax.lax.cummax(sums), jax.lax.cummax(sums, reverse=True))
        first = (_N_BINS - width) // 2 + 1
        best.append(shortfall(sums, _LEAST_DIP * peaks)[first:-first].max())
    return jnp.stack(best).max()
