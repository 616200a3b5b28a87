"""One Lloyd step of one restart: assign the rows, move the centres, refill empty clusters."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import sparse
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.method.loop import unless_converged
from jaxdr._core.values.numerics import lengths, power_of_two, take, top_k
from jaxdr.clustering.kmeans import _bounded
from jaxdr.clustering.kmeans._centers import best_centers, on_metric, sizes_of
from jaxdr.clustering.kmeans._costs import assign, centers_at, own_costs, uses_means
from jaxdr.clustering.kmeans._records import Problem, Run

_FEW_ROWS = 1024
"""Up to here, one batch measures all the rows, so bounds would spare nothing."""


def first_run(problem: Problem, centers: Array, key: Array) -> Run:
    """A restart before its first step."""
    memory = _bounded.no_bounds(problem) if _gains_from_bounds(problem) else key
    labels = jnp.full(len(problem._rows), problem._n_clusters, jnp.int32)
    return Run(centers, labels, jnp.array(False), memory)


def lloyd_step(problem: Problem, run: Run) -> Run:
    """The restart after one more step, or as it is once it has converged."""
    # For the bounded step, a `cond` would copy the bounds; it skips every row instead.
    return _advance(problem, run) if _is_bounded(run) else unless_converged(_advance, problem, run)


def _advance(problem: Problem, run: Run) -> Run:
    if _is_bounded(run):
        labels, memory = _bounded.reassign(problem, run)
        sizes = sizes_of(problem, labels)
        means, memory = _bounded.patched_means(problem, run, labels, sizes, memory)
        centers = on_metric(problem, means, run.centers)
    else:
        memory, key = jax.random.split(run.memory)
        labels = assign(problem._metric, problem._rows, run.centers)
        sizes = sizes_of(problem, labels)
        centers = best_centers(problem, run.centers, labels, key)
    centers, is_refilled = refill(problem, centers, labels, (sizes == 0) & ~run.converged)
    centers = jnp.where(run.converged, run.centers, centers)
    shift = centers - run.centers
    if _is_bounded(run):
        memory = _bounded.after_shift(memory, shift, sizes)
    is_still = lengths(shift.ravel()) <= jnp.sqrt(problem._tol) * problem._spread
    is_settled = (labels == run.labels).all()
    # A descent can go on improving the centres of settled clusters.
    is_descent = problem._metric.name == "function" or problem._metric.is_spherical
    converged = is_still & is_settled if is_descent else is_still | is_settled
    return Run(centers, labels, (converged & ~is_refilled) | jnp.isnan(shift).any(), memory)


def scaled_costs(problem: Problem, centers: Array, labels: Array) -> Array:
    """Each row's weighted cost, in a unit that neither overflows nor underflows."""
    unit = power_of_two(problem._spread)
    return problem._weights * own_costs(problem._metric, problem._rows, centers, labels, unit)


def refill(problem: Problem, centers: Array, labels: Array, is_empty: Array) -> tuple[Array, Array]:
    """Move the empty clusters' centres to the costliest rows, and say whether any moved."""

    def move() -> tuple[Array, Array]:
        costs, rows = top_k(scaled_costs(problem, centers, labels), min(len(centers), len(labels)))
        turn = jnp.cumsum(is_empty) - 1
        moves = is_empty & (take(costs, turn, "fill", 0) > _least_cost(problem))
        targets = centers_at(problem._metric, problem._rows, take(rows, turn, "clip"))
        return jnp.where(moves[:, None], targets, centers), moves.any()

    return lax.cond(is_empty.any(), move, lambda: (centers, jnp.array(False)))


def _least_cost(problem: Problem) -> Array | float:
    """Costs up to this are rounding: the row already sits on its centre."""
    x, eps = problem._rows, jnp.finfo(problem._weights.dtype).eps
    if is_sparse(x):
        is_cosine = problem._metric.name == "cosine"
        size = 1 if is_cosine else sparse.row_squares(x).max() / power_of_two(problem._spread) ** 2
        return 16 * eps * size * problem._weights.max()
    return 16 * eps**2 * problem._weights.max() if problem._metric.name == "cosine" else 0.0


def _is_bounded(run: Run) -> bool:
    return isinstance(run.memory, _bounded.Bounds)


def _gains_from_bounds(problem: Problem) -> bool:
    x = problem._rows
    return uses_means(problem._metric) and not is_sparse(x) and len(x) > _FEW_ROWS
