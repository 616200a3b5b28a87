"""Labels under which every cluster is within 5% of the mean size.

Each cluster has a price, and a row goes where its cost plus the price is least. Sinkhorn's scaling
(Cuturi 2013) finds the prices. It cannot part tied rows, so a few rows may then be moved singly.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import arrays, is_sparse
from jaxdr.clustering.kmeans._costs import all_costs, nearest_centers
from jaxdr.clustering.kmeans._records import Problem

_AIM = 0.9
"""The part of the allowed range that the prices aim for, so that rounding seldom leaves it."""
_COOLING, _MOST_COOLINGS, _MOST_SCALINGS, _TOLERANCE = 3, 24, 40, 4e-3
_OVERSHOOT = 1.7
"""Plain scaling creeps where clusters barely touch, so each step goes further than it asks."""


def labels_at(problem: Problem, centers: Array, earlier: Array | None = None) -> Array:
    """(n,): the nearest centres, or balanced labels, which replace `earlier` ones if cheaper."""
    if not problem.is_balanced:
        return nearest_centers(problem, centers)
    problem, centers = lax.stop_gradient((problem, centers))
    is_row, is_center = problem.sample_weight > 0, arrays.valid_mask(centers, problem.n_clusters)
    costs = _costs(problem, centers, is_center)
    least, most = (jnp.where(is_center, each, 0) for each in _size_limits(is_row, is_center))

    labels = arrays.arg_min(costs + _prices(costs, is_row, least, most)[None])[1]
    labels = _moved_to_limit(costs, is_row, labels, most)
    labels = _moved_to_limit(costs, is_row, labels, least)
    if earlier is None:
        return labels
    savings = _own(costs, earlier) - _own(costs, labels)
    is_kept = (earlier < problem.n_clusters).all() & (jnp.where(is_row, savings, 0).sum() <= 0)
    return jnp.where(is_kept, earlier, labels)


def _costs(problem: Problem, centers: Array, is_center: Array) -> Array:
    """(n, k), in a unit that neither overflows nor underflows."""
    x = problem.x
    if problem.metric.name == "euclidean" and not is_sparse(x):
        inverse = 1 / arrays.power_of_two(problem.spread)
        x, centers = x * inverse, centers * inverse
    costs = all_costs(problem.metric, x, centers, problem.sparse)
    return arrays.materialize(jnp.where(is_center[None], costs, jnp.inf))


def _size_limits(is_row: Array, is_center: Array) -> tuple[Array, Array]:
    """The whole numbers within 5% of n / k, and in any case the two that are nearest to it."""
    n, k = is_row.sum(dtype=jnp.int32), is_center.sum(dtype=jnp.int32)
    least, most = (n - n // 20 + k - 1) // k, (n + n // 20) // k
    return jnp.minimum(least, n // k), jnp.maximum(most, (n + k - 1) // k)


def _prices(costs: Array, is_row: Array, least: Array, most: Array) -> Array:
    """(k,): the dual of a transport to clusters of limited size, as its entropy term is cooled."""
    is_center, dtype = most > 0, costs.dtype
    shares = is_row.astype(dtype)
    n, k = shares.sum(), is_center.sum().astype(dtype)
    low, high = (n / k + _AIM * (limit.astype(dtype) - n / k) for limit in (least, most))
    nearest = costs.min(axis=1)
    excess = jnp.where(is_center[None], costs - nearest[:, None], 0).sum(axis=1)
    hottest = arrays.matmul(shares, excess) / (n * k)
    coldest = jnp.minimum(hottest, 5 * arrays.matmul(shares, nearest) / n) / 300

    def cool(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        prices, heat = carry
        priced = costs + prices[None]
        odds = arrays.materialize(jnp.exp((priced.min(axis=1, keepdims=True) - priced) / heat))

        def scale(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            logs = carry[0]
            totals = arrays.matmul(odds, jnp.exp(logs))
            log_sizes = jnp.log(arrays.matmul(shares / totals, odds))
            # A cluster is free of charge, unless its size would then pass a limit.
            wanted = jnp.clip(prices / heat, jnp.log(low) - log_sizes, jnp.log(high) - log_sizes)
            change = jnp.where(is_center, wanted.clip(-20, 20) - logs, 0)
            is_small = jnp.abs(change) < 0.5  # a long step that overshot might never settle
            return logs + jnp.where(is_small, _OVERSHOOT * change, change), jnp.abs(change).max()

        first = jnp.zeros_like(prices), jnp.ones_like(heat)
        (logs, _), _ = arrays.bounded_while(
            lambda carry: carry[1] > _TOLERANCE, scale, first, _MOST_SCALINGS
        )
        return prices - heat * logs, heat / _COOLING

    first = jnp.zeros_like(low), hottest
    return arrays.bounded_while(lambda carry: carry[1] > coldest, cool, first, _MOST_COOLINGS)[0][0]


def _moved_to_limit(costs: Array, is_row: Array, labels: Array, limit: Array) -> Array:
    """Move the rows that lose least from clusters over `limit` to those under it, while both exist.

    A round fills a cluster or empties all surpluses, so there are at most k.
    """
    k = len(limit)

    def surplus_of(labels: Array) -> Array:
        return jnp.zeros_like(limit).at[labels].add(is_row.astype(limit.dtype)) - limit

    def is_uneven(labels: Array) -> Array:
        return (surplus_of(labels).max() > 0) & (surplus_of(labels).min() < 0)

    def move(labels: Array) -> Array:
        surplus = surplus_of(labels)
        offers, targets, _ = arrays.arg_min(jnp.where(surplus[None] < 0, costs, jnp.inf))
        losses = offers - _own(costs, labels)
        order = arrays.order_of(losses - losses.min())
        sources, targets = labels[order], targets[order]
        leaves = _are_first(sources, is_row[order], surplus)
        arrives = _are_first(targets, leaves, -surplus)
        return labels.at[order].set(jnp.where(arrives, targets, sources))

    return arrays.bounded_while(is_uneven, move, labels, k)[0]


def _are_first(groups: Array, is_candidate: Array, quotas: Array) -> Array:
    """Which candidates are among the first `quotas[group]` of their group."""
    keys = jnp.where(is_candidate, groups, len(quotas))
    order = arrays.order_of(keys, len(quotas).bit_length())
    sizes = jnp.zeros_like(quotas).at[keys].add(1, mode="drop")
    ends = arrays.take(jnp.cumsum(sizes) - sizes + quotas, keys[order], "fill", 0)
    return (
        jnp.zeros_like(is_candidate).at[order].set(jnp.arange(len(keys), dtype=ends.dtype) < ends)
    )


def _own(costs: Array, labels: Array) -> Array:
    return jnp.take_along_axis(costs, labels[:, None], axis=1, mode="clip")[:, 0]
