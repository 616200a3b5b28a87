"""The halves of a Lloyd step, with or without bounds, and the restarts that take it."""

from collections.abc import Callable
from typing import cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import is_sparse, loop, ops, sparse
from jaxdr.clustering.kmeans._centers import best_centers, on_metric
from jaxdr.clustering.kmeans._costs import assign, centers_at, own_costs, uses_means
from jaxdr.clustering.kmeans._records import Problem, Run


def first_run(problem: Problem, centers: Array, key: Array) -> Run:
    """A restart before its first step."""
    x, k = problem.x, problem.n_clusters
    has_bounds = uses_means(problem.metric) and not is_sparse(x) and ops.gains_from_bounds(x, k)
    memory = ops.no_bounds(x, k) if has_bounds else key
    labels = jnp.full(len(problem.x), problem.n_clusters, jnp.int32)
    return Run(centers, labels, jnp.array(False), memory)


def advanced(step: Callable[[Problem, Run], Run], problem: Problem, runs: Run) -> Run:
    """Each restart after one more step, or as it is once it has converged."""
    if problem.n_init == 1:
        return step(problem, runs)
    if isinstance(runs.memory, ops.Bounds):  # a `cond` would copy them; they skip every row
        return lax.map(lambda run: step(problem, run), runs)
    return lax.map(lambda run: loop.unless_converged(step, problem, run), runs)


def best_of(problem: Problem, runs: Run) -> tuple[Array, Array]:
    """The centres and labels of the restart with the lowest loss."""
    if problem.n_init == 1:
        return runs.centers, runs.labels

    def scaled_loss(centers: Array) -> Array:
        return scaled_costs(
            problem,
            centers,
            assign(problem.metric, problem.x, centers, problem.k, problem.may_cancel),
        ).sum()

    best = lax.map(scaled_loss, runs.centers).argmin()
    return runs.centers[best], runs.labels[best]


def nearest_labels(problem: Problem, run: Run) -> tuple[Array, ops.Bounds | Array]:
    """Each row's nearest centre, and the run's memory after the search."""
    if isinstance(run.memory, ops.Bounds):
        return ops.reassigned(
            problem.x, run.centers, problem.k, run.labels, run.memory, run.converged
        )
    return assign(problem.metric, problem.x, run.centers, problem.k, problem.may_cancel), run.memory


def moved_centers(
    problem: Problem, run: Run, labels: Array, sizes: Array, memory: ops.Bounds | Array
) -> tuple[Array, ops.Bounds | Array]:
    """The best centres for these labels, and the run's memory after the move."""
    if isinstance(memory, ops.Bounds):
        means, memory = ops.patched_means(
            problem.x, problem.sample_weight, run.centers, run.labels, labels, sizes, memory
        )
        return on_metric(problem, means, run.centers), memory
    memory, key = jax.random.split(memory)
    return best_centers(problem, run.centers, labels, key), memory


def after_move(memory: ops.Bounds | Array, shift: Array, sizes: Array) -> ops.Bounds | Array:
    """A run's memory once its centres have moved by `shift`."""
    return ops.after_shift(memory, shift, sizes) if isinstance(memory, ops.Bounds) else memory


def is_settled(problem: Problem, run: Run, labels: Array, shift: Array) -> Array:
    """Whether the labels or the centres have stopped changing."""
    is_still = ops.lengths(shift.ravel()) <= jnp.sqrt(cast(Array, problem.tol)) * problem.spread
    is_same = ((labels == run.labels) | (problem.sample_weight == 0)).all()
    # A descent can go on improving the centres of settled clusters.
    is_descent = problem.metric.name == "function" or problem.metric.is_spherical
    return is_still & is_same if is_descent else is_still | is_same


def scaled_costs(problem: Problem, centers: Array, labels: Array) -> Array:
    """Each row's weighted cost, in a unit that neither overflows nor underflows."""
    unit = ops.power_of_two(problem.spread)
    costs = own_costs(problem.metric, problem.x, centers, labels, unit)
    return jnp.where(problem.sample_weight > 0, problem.sample_weight * costs, 0)


def refill(problem: Problem, centers: Array, labels: Array, is_empty: Array) -> tuple[Array, Array]:
    """Move the empty clusters' centres to the costliest rows, and say whether any moved."""

    def move() -> tuple[Array, Array]:
        costs, rows = ops.top_k(
            scaled_costs(problem, centers, labels), min(len(centers), len(labels))
        )
        turn = jnp.cumsum(is_empty) - 1
        moves = is_empty & (ops.take(costs, turn, "fill", 0) > _least_cost(problem))
        targets = centers_at(problem.metric, problem.x, ops.take(rows, turn, "clip"))
        return jnp.where(moves[:, None], targets, centers), moves.any()

    return lax.cond(is_empty.any(), move, lambda: (centers, jnp.array(False)))


def _least_cost(problem: Problem) -> Array | float:
    """Costs up to this are rounding: the row already sits on its centre."""
    x, eps = problem.x, jnp.finfo(problem.sample_weight.dtype).eps
    if is_sparse(x):
        is_cosine = problem.metric.name == "cosine"
        size = (
            1 if is_cosine else sparse.row_squares(x).max() / ops.power_of_two(problem.spread) ** 2
        )
        return 16 * eps**2 * size * problem.sample_weight.max()
    return 16 * eps**2 * problem.sample_weight.max() if problem.metric.name == "cosine" else 0.0
