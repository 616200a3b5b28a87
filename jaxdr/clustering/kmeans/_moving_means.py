"""One step of a stream: running means, their decay, and the restart of centres without rows."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import Count, Metric, Rows, arrays, checks, compiled
from jaxdr.clustering.kmeans._centers import means, on_metric, refill, sizes_of
from jaxdr.clustering.kmeans._costs import (
    as_clustered,
    centers_at,
    cheapest_centers,
    own_costs,
    scaled_costs,
)
from jaxdr.clustering.kmeans._inputs import spread_of
from jaxdr.clustering.kmeans._records import Problem, Stream


@compiled
def with_batch(
    state: Stream, x: Rows, n: Count, weights: Array | None, axis_name: Hashable | None = None
) -> Stream:
    """The state once it has seen the first n rows of `x`, on every device along `axis_name`."""
    centers, metric = state.params, state._metric
    weights = arrays.valid_mask(x, n, centers.dtype) if weights is None else weights
    tally = _tally if axis_name is None else _on_own_rows(_tally)
    x, spread, labels, arrivals, shifts, loss = tally(metric, x, n, weights, centers)
    n_rows = (weights > 0).sum(dtype=centers.dtype)
    if axis_name is not None:
        n_rows = lax.psum(n_rows, axis_name)
        sums, arrivals, loss = lax.psum((arrivals[:, None] * shifts, arrivals, loss), axis_name)
        shifts = arrays.safe_divide(sums, arrivals[:, None])
        spread = lax.pmax(spread, axis_name)
    batch = _problem(metric, x, weights, spread, centers)

    decay = 1 if state._decay is None else state._decay.astype(centers.dtype)
    counts, sizes = decay * state.counts + arrivals, decay * state._sizes + arrivals
    moved = centers + shifts * arrays.safe_divide(arrivals, sizes)[:, None]
    if metric.name == "cosine":  # a unit centre times its size is then the sum of its rows
        sizes *= jnp.where(moved.any(axis=1), arrays.lengths(moved), 1)
    centers = on_metric(batch, moved, centers)

    share = 0 if state._min_share is None else state._min_share.astype(centers.dtype)
    is_dead = counts == 0 if state._min_share is None else counts < share * counts.mean()
    centers, is_new = _restarted(batch, centers, labels, is_dead, axis_name)
    # A restarted centre forgets its rows. Twice the least count gives it time to gather new ones.
    counts = jnp.where(is_new, jnp.minimum(2 * share * counts.mean(), counts.mean()), counts)
    missed = state._missed + n_rows * arrays.safe_divide(counts, counts.sum())
    return replace(
        state,
        params=centers,
        counts=counts,
        n_iter=state.n_iter + 1,
        _sizes=jnp.where(is_new, 0, sizes),
        _missed=jnp.where(is_new | (arrivals > 0), 0, missed),
        _loss=state._loss + loss,
    )


def _tally(metric: Metric, x: Rows, n: Count, weights: Array, centers: Array) -> tuple[Any, ...]:
    """Rows as clustered, their spread and labels; each centre's weight and shift; the loss."""
    x = as_clustered(metric, x)
    batch = _problem(metric, x, weights, spread_of(x, n, weights, metric), centers)
    labels = cheapest_centers(metric, x, centers)
    shifts = means(batch, centers, labels) - centers
    loss = arrays.matmul(weights, own_costs(metric, x, centers, labels))
    return x, batch.spread, labels, sizes_of(batch, labels), shifts, loss


def _restarted(
    batch: Problem, centers: Array, labels: Array, is_dead: Array, axis_name: Hashable | None
) -> tuple[Array, Array]:
    """`refill` from the rows of all devices, each of which sends only its costliest."""
    if axis_name is None:
        return refill(batch, centers, labels, is_dead)

    def from_all_devices() -> tuple[Array, Array]:
        offer = _on_own_rows(_costliest)(batch, centers, labels)
        x, weights, own = map(jnp.concatenate, arrays.of_all_devices(tuple(offer), axis_name))
        return refill(replace(batch, x=x, sample_weight=weights), centers, own, is_dead)

    return lax.cond(is_dead.any(), from_all_devices, lambda: (centers, is_dead))


def _costliest(batch: Problem, centers: Array, labels: Array) -> tuple[Array, Array, Array]:
    rows = arrays.top_k(scaled_costs(batch, centers, labels), min(len(centers), len(labels)))[1]
    return centers_at(batch.metric, batch.x, rows), batch.sample_weight[rows], labels[rows]


def _on_own_rows(function: Callable[..., Any]) -> Callable[..., Any]:
    """Work that never communicates runs inside `jax.shard_map` as any public call does."""
    return checks.public(function)


def _problem(metric: Metric, x: Rows, weights: Array, spread: Array, centers: Array) -> Problem:
    return Problem(x, weights, metric, spread, len(centers), len(centers), max_iter=1)
