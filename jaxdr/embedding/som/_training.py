"""The initialisation, and one epoch of each method."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import arrays, ops
from jaxdr.embedding.som._records import Problem
from jaxdr.embedding.som._settings import rate_at, sigma_at
from jaxdr.embedding.som._units import distances_to, from_points, units_of, winners

_NARROWEST = 1e-3  # a schedule may reach 0, where only the winner moves


def pca_init(problem: Problem) -> Array:
    """The grid laid on the top principal axes, longest side first, with their deviations."""
    x, metric, positions, grid = problem.x, problem.metric, problem.positions, problem.grid
    points = ops.as_points(metric, x)
    n_axes = min(len(grid), *points.shape)
    centered = positions - positions.mean(axis=0)
    coordinates = arrays.safe_divide(centered, centered.std(axis=0))
    coordinates = coordinates[:, np.argsort(np.negative(grid), kind="stable")[:n_axes]]
    if metric.name == "precomputed":
        squares = (x / arrays.power_of_two(x.max())) ** 2
        squares -= squares.mean(axis=0)
        scores = ops.top_eigenpairs(squares.mean(axis=1, keepdims=True) - squares, n_axes).vectors
        return (
            1 / len(x)
            + arrays.matmul(coordinates, (scores - scores.mean(axis=0)).T) / len(x) ** 0.5
        )
    axes = ops.principal_axes(points, n_axes)
    return from_points(
        metric, axes.mean + arrays.matmul(coordinates * axes.deviations, axes.components)
    )


def random_init(problem: Problem, key: Array) -> Array:
    """A training row for each unit."""
    x, n_units = problem.x, len(problem.positions)
    chosen = jax.random.choice(key, len(x), (n_units,), replace=n_units > len(x))
    if problem.metric.name == "precomputed":
        return jax.nn.one_hot(chosen, len(x), dtype=x.dtype)
    return from_points(problem.metric, ops.as_points(problem.metric, x[chosen]))


def given_init(problem: Problem, start: Array) -> Array:
    """The user's codebook, moved and scaled onto the rows if batch training would collapse it.

    In other units than the rows, too few units win any to span the grid, and all others become
    their means.
    """
    x, metric, n_units = problem.x, problem.metric, len(start)
    is_hit = jnp.zeros(n_units, bool).at[winners(units_of(metric, x, start), x)].set(True)
    collapses = (is_hit.sum() <= min(len(problem.grid), n_units - 1)) & (problem.max_iter > 0)
    (_, units, size), (center, _, wanted) = (
        _about_mean(ops.as_points(metric, each)) for each in (start, x)
    )
    moved = from_points(metric, center + units * arrays.safe_divide(wanted, size))
    return jnp.where(collapses, moved, start)


def _about_mean(points: Array) -> tuple[Array, Array, Array]:
    """The mean, the offsets from it, and their mean length."""
    center = arrays.column_mean(points)
    return center, points - center, arrays.lengths(points - center).mean()


def batch_epoch(problem: Problem, codebook: Array, time: Array) -> Array:
    """m_i = Σ_x h(i, W(x)) x / Σ_x h(i, W(x))."""
    x, metric, n_units = problem.x, problem.metric, len(codebook)
    labels = winners(units_of(metric, x, codebook), x)
    hits = arrays.label_totals(jnp.ones(len(x), x.dtype), labels, n_units)
    if metric.name == "precomputed":
        origin, sums = jnp.zeros((), x.dtype), jax.nn.one_hot(labels, n_units, dtype=x.dtype).T
    else:
        points = ops.as_points(metric, x)
        origin = arrays.rough_center(points)
        sums = arrays.sum_by_label(lambda rows, _: rows - origin, points, labels, n_units)

    def weighted_means(positions: Array) -> Array:
        # A softmax, since h underflows for every winner where a unit lies far from all of them.
        logs = jnp.where(hits > 0, _log_neighborhood(problem, positions[:, None], time), -jnp.inf)
        shares = jax.nn.softmax(logs)
        return arrays.matmul(shares, sums) / arrays.matmul(shares, hits)[:, None]

    means = arrays.map_blocks(weighted_means, problem.positions, arrays.block_rows(n_units))
    return from_points(metric, origin + means)


def online_epoch(problem: Problem, codebook: Array, time: Array, key: Array) -> Array:
    """m_i += α(t) h(i, W(x)) (x - m_i), for each row x in a random order."""
    x, metric = problem.x, problem.metric

    def update(codebook: Array, turn: tuple[Array, Array]) -> tuple[Array, None]:
        row, now = arrays.take(x, turn[0])[None], turn[1]
        winner = distances_to(units_of(metric, x, codebook), row)[0].argmin()
        closeness = jnp.exp(_log_neighborhood(problem, arrays.take(problem.positions, winner), now))
        rate = rate_at(problem, now)
        # Other rates scatter the units, but may leave them finite.
        pull = jnp.where((rate < 0) | (rate > 1), jnp.nan, rate) * closeness[:, None]
        points = ops.as_points(metric, codebook)
        return from_points(metric, points + pull * (ops.as_points(metric, row) - points)), None

    times = time + jnp.arange(len(x), dtype=x.dtype) / len(x)
    return lax.scan(update, codebook, (jax.random.permutation(key, len(x)), times))[0]


def _log_neighborhood(problem: Problem, positions: Array, time: Array) -> Array:
    """ln h = -|g - g_i|² / 2σ(t)², from `positions` to every unit i."""
    sigma = jnp.maximum(sigma_at(problem, time), _NARROWEST)
    return -ops.squared_distance(positions, problem.positions) / (2 * sigma**2)
