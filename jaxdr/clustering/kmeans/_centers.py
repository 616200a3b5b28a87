"""The centre that suits each cost, given the labels. No update here can raise the loss."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import PyTree, arrays, checks, is_sparse, ops, sparse
from jaxdr.clustering.kmeans._costs import centers_at, own_costs, scaled_costs, uses_means
from jaxdr.clustering.kmeans._records import Problem

_N_MEDOID_TRIALS, _N_DESCENT_STEPS = 8, 12


def best_centers(problem: Problem, centers: Array, labels: Array, key: Any) -> Array:
    """Better centres for these clusters. One without weight keeps its centre."""
    name = problem.metric.name
    if uses_means(problem.metric):
        found = on_metric(problem, means(problem, centers, labels), centers)
    elif name == "manhattan":
        found = arrays.label_medians(problem.x, problem.sample_weight, labels, problem.capacity)
    elif name == "precomputed":
        found = _medoids(problem, labels)
    else:
        found = _descended(problem, centers, labels, key)
    return jnp.where(sizes_of(problem, labels)[:, None] > 0, found, centers)


def sizes_of(problem: Problem, labels: Array) -> Array:
    """The weight of each cluster."""
    return arrays.label_totals(problem.sample_weight, labels, problem.capacity)


def means(problem: Problem, centers: Array, labels: Array) -> Array:
    """The weighted means. A cluster without weight keeps its centre."""
    x, weights = problem.x, problem.sample_weight
    if not is_sparse(x):
        return arrays.label_means(x, weights, labels, centers)
    sizes = sizes_of(problem, labels)[:, None]
    return jnp.where(sizes > 0, problem.sparse.means(x, weights, labels, sizes), centers)


def on_metric(problem: Problem, means: Array, centers: Array) -> Array:
    """Means as centres: normalised for the cosine, unless they have no direction."""
    if problem.metric.name != "cosine":
        return means
    return jnp.where(means.any(axis=1, keepdims=True), arrays.unit_rows(means), centers)


def are_empty(problem: Problem, labels: Array) -> Array:
    sizes = sizes_of(problem, labels)
    return (sizes == 0) & arrays.valid_mask(sizes, problem.n_clusters)


def refill(problem: Problem, centers: Array, labels: Array, is_empty: Array) -> tuple[Array, Array]:
    """Move the empty clusters' centres to the costliest rows, and say which have moved."""

    def move() -> tuple[Array, Array]:
        n_most = min(len(centers), len(labels))
        costs, rows = arrays.top_k(scaled_costs(problem, centers, labels), n_most)
        turn = jnp.cumsum(is_empty) - 1
        moves = is_empty & (arrays.take(costs, turn, "fill", 0) > _least_cost(problem))
        targets = centers_at(problem.metric, problem.x, arrays.take(rows, turn, "clip"))
        return jnp.where(moves[:, None], targets, centers), moves

    return lax.cond(is_empty.any(), move, lambda: (centers, jnp.zeros_like(is_empty)))


def without_empty(problem: Problem, centers: Array, labels: Array) -> tuple[Array, Array]:
    """`refill`, and the nearest centres after it, for `labels` that were the nearest before."""
    centers, is_new = refill(problem, centers, labels, are_empty(problem, labels))

    def with_center(labels: Array, batch: Array) -> Array:
        new = jnp.broadcast_to(batch, labels.shape)
        theirs, own = (
            own_costs(problem.metric, problem.x, centers, at, unit) for at in (new, labels)
        )
        return jnp.where((theirs < own) | ((theirs == own) & (new < labels)), new, labels)

    unit = arrays.power_of_two(problem.spread)
    return centers, arrays.over_selected(is_new, 1, with_center, labels)


def _least_cost(problem: Problem) -> Array | float:
    """Costs up to this are rounding: the row already sits on its centre."""
    x, weights, is_cosine = problem.x, problem.sample_weight, problem.metric.name == "cosine"
    if not (is_cosine or is_sparse(x)):
        return 0.0
    size = (
        1 if is_cosine else sparse.row_squares(x).max() / arrays.power_of_two(problem.spread) ** 2
    )
    return 16 * jnp.finfo(weights.dtype).eps ** 2 * size * weights.max()


@jax.custom_jvp
def following_the_data(problem: Problem, centers: Array, labels: Array) -> Array:
    """`centers`, with the derivative of the best centres for these labels."""
    return centers


@following_the_data.defjvp
@arrays.at_full_precision
def _following_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    centers, labels = lax.stop_gradient(primals[1:])

    def update(problem: Problem) -> Array:
        if problem.metric.name == "function" or problem.metric.is_spherical:
            return checks.refuse_derivative(centers + problem.spread, "k-means under this metric")
        return best_centers(problem, centers, labels, jax.random.key(0))

    return arrays.in_own_rule(lambda: following_the_data(*primals)), jax.jvp(
        update, primals[:1], tangents[:1]
    )[1]


def _medoids(problem: Problem, labels: Array) -> Array:
    """For each cluster, the row of its own whose summed distance from the others is least."""
    x, k = problem.x, problem.capacity
    costs = arrays.sum_by_label(
        lambda block, _: block[0] * block[1][:, None], (x, problem.sample_weight), labels, k
    )
    is_member = labels == jnp.arange(k)[:, None]
    return centers_at(problem.metric, x, jnp.where(is_member, costs, jnp.inf).argmin(axis=1))


def _descended(problem: Problem, centers: Array, labels: Array, key: Array) -> Array:
    """For a cost with no formula: try the mean, some members, and steps down the gradient.

    A cluster takes a proposal only if its cost falls, so a cost without a gradient works too.
    """
    x, weights, metric, k = problem.x, problem.sample_weight, problem.metric, problem.capacity

    def costs_at(centers: Array) -> Array:
        def term(block: tuple[Array, Array], own: Array) -> Array:
            return block[1] * ops.paired(metric, block[0], arrays.take(centers, own))

        return arrays.sum_by_label(term, (x, weights), labels, k)

    def gradient_at(centers: Array) -> Array:
        def term(block: tuple[Array, Array], own: Array) -> Array:
            gradient = jax.grad(lambda at: block[1] @ ops.paired(metric, block[0], at))(
                arrays.take(centers, own)
            )
            return jnp.where(jnp.isfinite(gradient), gradient, 0)  # a norm has none at distance 0

        return arrays.sum_by_label(term, (x, weights), labels, k)

    def consider(best: tuple[Array, Array], proposal: Array) -> tuple[tuple[Array, Array], Array]:
        if metric.is_spherical:
            proposal = ops.on_sphere(metric, ops.as_points(metric, proposal))
        costs = costs_at(proposal)
        is_better = costs < best[1]
        kept = (
            jnp.where(is_better[:, None], proposal, best[0]),
            jnp.where(is_better, costs, best[1]),
        )
        return kept, is_better

    def random_members(key: Array) -> Array:
        draws = jax.random.uniform(key, labels.shape, x.dtype) * (weights > 0)
        winners = jnp.where(
            draws == arrays.take(jax.ops.segment_max(draws, labels, k), labels), labels, k
        )
        return arrays.take(
            x,
            jnp.zeros(k, jnp.int32)
            .at[winners]
            .max(jnp.arange(len(x), dtype=jnp.int32), mode="drop"),
        )

    def descend(carry: tuple[tuple[Array, Array], Array], _: None) -> tuple[PyTree, None]:
        best, stride = carry
        best, is_better = consider(
            best, best[0] - stride[:, None] * arrays.unit_rows(gradient_at(best[0]))
        )
        return (best, stride * jnp.where(is_better, 1.5, 0.35)), None

    members = lax.map(random_members, jax.random.split(key, _N_MEDOID_TRIALS))
    proposals = jnp.concatenate([means(problem, centers, labels)[None], members])
    best = lax.scan(consider, (centers, costs_at(centers)), proposals)[0]
    stride = jnp.median(arrays.lengths(members - best[0]), axis=0) / 4
    return lax.scan(descend, (best, stride), length=_N_DESCENT_STEPS)[0][0][0]
