"""The centre that suits each cost, given the labels. No update here can raise the loss."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import PyTree, checks, is_sparse, ops, sparse
from jaxdr.clustering.kmeans._costs import centers_at, uses_means
from jaxdr.clustering.kmeans._medians import label_medians
from jaxdr.clustering.kmeans._records import Problem

_N_MEDOID_TRIALS, _N_DESCENT_STEPS = 8, 12


def best_centers(problem: Problem, centers: Array, labels: Array, key: Array) -> Array:
    """Better centres for these clusters. One without weight keeps its centre."""
    name = problem.metric.name
    if uses_means(problem.metric):
        found = on_metric(problem, means(problem, centers, labels), centers)
    elif name == "manhattan":
        found = label_medians(problem.x, problem.sample_weight, labels, problem.n_clusters)
    elif name == "precomputed":
        found = _medoids(problem, labels)
    else:
        found = _descended(problem, centers, labels, key)
    return jnp.where(sizes_of(problem, labels)[:, None] > 0, found, centers)


def sizes_of(problem: Problem, labels: Array) -> Array:
    """The weight of each cluster."""
    return ops.label_totals(problem.sample_weight, labels, problem.n_clusters)


def means(problem: Problem, centers: Array, labels: Array) -> Array:
    """The weighted means, summed about `centers` so that long sums keep their digits."""
    x, k, sizes = problem.x, problem.n_clusters, sizes_of(problem, labels)[:, None]
    if is_sparse(x):
        return jnp.where(sizes > 0, _sparse_means(problem, labels, sizes), centers)

    def offsets(block: tuple[Array, Array], labels: Array) -> Array:
        return block[1][:, None] * (block[0] - ops.take(centers, labels))

    return centers + ops.safe_divide(
        ops.sum_by_label(offsets, (x, problem.sample_weight), labels, k), sizes
    )


def _sparse_means(problem: Problem, labels: Array, sizes: Array) -> Array:
    """Plain sums lose the digits of clusters that lie far from 0, so those are summed again."""
    x, weights = problem.x, problem.sample_weight
    values, columns, rows = sparse.entries(x)

    def sums_of(values: Array, weights: Array) -> Array:
        weighted = sparse.scale_rows(sparse.with_values(x, values), weights)
        return sparse.sums_by_label(weighted, labels, len(sizes))

    rough = ops.safe_divide(sums_of(values, weights), sizes)
    if not problem.may_cancel:
        return rough

    def correction() -> Array:
        is_stored, counted = values != 0, (weights > 0).astype(jnp.int32)
        gaps = jnp.where(
            is_stored,
            values - ops.take(rough, (ops.take(labels, rows)[:, None], columns), "clip"),
            0,
        )
        n_stored = sums_of(is_stored.astype(jnp.int32), counted)
        is_full = n_stored == ops.label_totals(counted, labels, len(sizes))[:, None]
        return lax.stop_gradient(is_full * ops.safe_divide(sums_of(gaps, weights), sizes))

    is_far = (sizes * rough**2).sum() > 0.99 * (weights * sparse.row_squares(x)).sum()
    return rough + lax.cond(ops.most_in_batch(is_far), correction, lambda: jnp.zeros_like(rough))


def on_metric(problem: Problem, means: Array, centers: Array) -> Array:
    """Means as centres: normalised for the cosine, unless they have no direction."""
    if problem.metric.name != "cosine":
        return means
    return jnp.where(means.any(axis=1, keepdims=True), ops.unit_rows(means), centers)


@jax.custom_jvp
def following_the_data(problem: Problem, centers: Array, labels: Array) -> Array:
    """`centers`, with the derivative of the best centres for these labels."""
    return centers


@following_the_data.defjvp
@ops.at_full_precision
def _following_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    centers, labels = lax.stop_gradient(primals[1:])

    def update(problem: Problem) -> Array:
        if problem.metric.name == "function" or problem.metric.is_spherical:
            return checks.refuse_derivative(centers + problem.spread, "k-means under this metric")
        return best_centers(problem, centers, labels, jax.random.key(0))

    return ops.in_own_rule(lambda: following_the_data(*primals)), jax.jvp(
        update, primals[:1], tangents[:1]
    )[1]


def _medoids(problem: Problem, labels: Array) -> Array:
    """For each cluster, the row of its own whose summed distance from the others is least."""
    x, k = problem.x, problem.n_clusters
    costs = ops.sum_by_label(
        lambda block, _: block[0] * block[1][:, None], (x, problem.sample_weight), labels, k
    )
    is_member = labels == jnp.arange(k)[:, None]
    return centers_at(problem.metric, x, jnp.where(is_member, costs, jnp.inf).argmin(axis=1))


def _descended(problem: Problem, centers: Array, labels: Array, key: Array) -> Array:
    """For a cost with no formula: try the mean, some members, and steps down the gradient.

    A cluster takes a proposal only if its cost falls, so a cost without a gradient works too.
    """
    x, weights, metric, k = problem.x, problem.sample_weight, problem.metric, problem.n_clusters

    def costs_at(centers: Array) -> Array:
        def term(block: tuple[Array, Array], own: Array) -> Array:
            return block[1] * ops.paired(metric, block[0], ops.take(centers, own))

        return ops.sum_by_label(term, (x, weights), labels, k)

    def gradient_at(centers: Array) -> Array:
        def term(block: tuple[Array, Array], own: Array) -> Array:
            gradient = jax.grad(lambda at: block[1] @ ops.paired(metric, block[0], at))(
                ops.take(centers, own)
            )
            return jnp.where(jnp.isfinite(gradient), gradient, 0)  # a norm has none at distance 0

        return ops.sum_by_label(term, (x, weights), labels, k)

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
            draws == ops.take(jax.ops.segment_max(draws, labels, k), labels), labels, k
        )
        return ops.take(
            x,
            jnp.zeros(k, jnp.int32)
            .at[winners]
            .max(jnp.arange(len(x), dtype=jnp.int32), mode="drop"),
        )

    def descend(carry: tuple[tuple[Array, Array], Array], _: None) -> tuple[PyTree, None]:
        best, stride = carry
        best, is_better = consider(
            best, best[0] - stride[:, None] * ops.unit_rows(gradient_at(best[0]))
        )
        return (best, stride * jnp.where(is_better, 1.5, 0.35)), None

    members = lax.map(random_members, jax.random.split(key, _N_MEDOID_TRIALS))
    proposals = jnp.concatenate([means(problem, centers, labels)[None], members])
    best = lax.scan(consider, (centers, costs_at(centers)), proposals)[0]
    stride = jnp.median(ops.lengths(members - best[0]), axis=0) / 4
    return lax.scan(descend, (best, stride), length=_N_DESCENT_STEPS)[0][0][0]
