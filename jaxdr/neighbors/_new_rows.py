"""New rows, and their neighbours among the rows that a model was fitted on."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import sparse
from jaxdr._core.arrays.rows import map_rows
from jaxdr._core.checks.masks import n_training_rows
from jaxdr._core.checks.metrics import Metric
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.ops.geometry.distances import distance_table
from jaxdr._core.ops.geometry.duplicates import reordered
from jaxdr._core.ops.graph.nodes import on_rim
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.sparse._rows import Rows
from jaxdr._core.values.numerics import spread_rows, take, valid_mask
from jaxdr._core.values.status import refuse_failure
from jaxdr._core.values.tracing import is_concrete
from jaxdr.neighbors._copies import TIE, are_first, marked_first, readable
from jaxdr.neighbors._graph import N_SAMPLED, ends_at_1
from jaxdr.neighbors._leaves import LeafIndex
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._search import find, find_in


def training_rows(model: Any) -> Any:
    """What new rows are searched in. Of distances, a model has kept only their number."""
    return model._rows.T if model._metric.name == "precomputed" else model._rows


def find_distinct(model: Any, x: Rows, k: int) -> Neighbors:
    """The nearest training rows, without the copies that the fit has merged."""
    is_listed = model._metric.name == "precomputed" and is_sparse(x)  # perhaps only to a copy
    is_kept = None if model._firsts is None or is_listed else are_first(readable(model._firsts))
    return find_among(model._metric, model._rows, is_kept, x, k)


def find_among(metric: Metric, rows: Rows, is_kept: Any, x: Rows, k: int) -> Neighbors:
    """The nearest of the marked rows, or of all. If they are too few, a list ends in infinities."""
    if is_kept is None or (is_concrete(is_kept) and is_kept.all()):
        return find(metric, rows, x, k)
    if metric.name == "precomputed":
        return _with_absent_as_nearest(find(metric, rows, _without_columns(x, is_kept), k), None)
    rows, order, n_kept = _kept_first(rows, is_kept)
    return _with_absent_as_nearest(find(metric, rows, x, k, n_kept), order)


@compiled
def _without_columns(distances: Any, is_kept: Array) -> Rows:
    if not is_sparse(distances):
        return jnp.where(is_kept, distances, jnp.inf)
    values, columns, _ = sparse.entries(distances)
    return sparse.with_values(distances, jnp.where(take(is_kept, columns), values, 0))


@compiled
def _kept_first(rows: Rows, is_kept: Array) -> tuple[Rows, Array, Array]:
    order, n_kept = marked_first(is_kept)
    return reordered(rows, order, False), order, n_kept


@compiled
def _with_absent_as_nearest(found: Neighbors, order: Array | None) -> Neighbors:
    indices = jnp.where(found.distances == jnp.inf, found.indices[:, :1], found.indices)
    return replace(found, indices=indices if order is None else take(order, indices))


def nearest_training_rows(
    model: Any, x: Rows, k: int, index: LeafIndex | None = None
) -> tuple[Array, Array, Array]:
    """The indices and distances (m, k) for new rows, and which of them have no neighbour."""
    rows = training_rows(model)
    if index is None or is_sparse(x):
        near = find(
            model._metric, rows, x, min(k, len(rows)), n_training_rows(model), is_model=True
        )
    else:
        near = find_in(index, model._metric, rows, x, k)
    if model._metric.name == "function":
        refuse_failure(near.status)
    training = rows if model._metric.name == "function" else None
    return _without_absent(model._metric, x, training, near.indices, near.distances)


@compiled
def _without_absent(
    metric: Metric, x: Rows, training: Array | None, indices: Array, distances: Array
) -> tuple[Array, Array, Array]:
    """A row that shares nothing, or has no stored distance, becomes too far to have weight."""
    is_absent = distances == jnp.inf
    for ceiling in _ceilings(*lax.stop_gradient((metric, x, training))):
        is_absent |= jnp.abs(distances / ceiling - 1) <= TIE
    is_absent &= is_absent[:, -1:]
    farthest = jnp.where(is_absent, 0, distances).max(axis=1, keepdims=True)
    distances = jnp.where(is_absent, 100 * jnp.where(farthest > 0, farthest, 1), distances)
    return (
        jnp.where(is_absent, indices[:, :1], indices),
        distances,
        is_absent[:, 0] | jnp.isnan(distances).any(axis=1),
    )


def _ceilings(metric: Metric, x: Any, training: Array | None) -> list[Array | float]:
    """The distances from new rows to rows with which they share nothing: (m, 1), NaN for none."""
    ceilings: list[Array | float] = [1.0] * ends_at_1(metric)
    if power := {"manhattan": 1, "euclidean": 2}.get(metric.name):  # rows of length 1, as TF-IDF's
        terms = jnp.abs(sparse.entries(x)[0] if is_sparse(x) else x) ** power
        sums = sparse.row_sums(sparse.with_values(x, terms)) if is_sparse(x) else terms.sum(axis=1)
        ceilings.append(jnp.where(jnp.abs(sums - 1) <= TIE, 2 ** (1 / power), jnp.nan)[:, None])
    elif metric.name == "precomputed" and not is_sparse(x) and x.shape[1] >= N_SAMPLED:
        ceilings.append(_shared_farthest(x))
    elif training is not None and len(training) >= N_SAMPLED:
        sample = take(training, spread_rows(len(training), N_SAMPLED))
        farthest = _shared_farthest(distance_table(metric, x.astype(sample.dtype), sample))
        # Any row is equally far from the copies of one row.
        ceilings.append(jnp.where((sample == sample[0]).all(), jnp.nan, farthest))
    return ceilings


def _shared_farthest(table: Array) -> Array:
    """Each row's largest distance, if most of its distances are that. As in a fit, it is void."""
    farthest = table.max(axis=1, keepdims=True)
    n_tied = (table >= farthest * (1 - TIE)).sum(axis=1, keepdims=True)
    return jnp.where((2 * n_tied > table.shape[1]) & (farthest > 0), farthest, jnp.nan)


def voted_labels(model: Any, x: Rows, weigh: Callable[[Array], Array]) -> Array:
    """For each new row, the label with most weight among its neighbours; -1 if it has none."""
    indices, distances, is_isolated = nearest_training_rows(
        *lax.stop_gradient((model, x)), model._n_neighbors
    )

    def winner(labels: Array, weights: Array) -> Array:
        return labels[((labels[:, None] == labels) * weights).sum(axis=1).argmax()]

    weights = weigh(distances)
    if model._firsts is not None:  # as in the fit, copies vote once, and get their first's label
        is_first = are_first(model._firsts)
        is_copy = (distances[:, :1] == 0) & ~is_first.all(
            where=valid_mask(is_first, n_training_rows(model))
        )
        weights = jnp.where((take(is_first, indices) & ~is_copy).at[:, 0].set(True), weights, 0)
    votes = map_rows(winner, take(model.labels, indices), weights)
    return jnp.where(is_isolated, -1, votes)


def or_outside(positions: Array, distances: Array, is_isolated: Array, embedding: Array) -> Array:
    """The coordinates of new rows, but those without a neighbour lie outside the map."""
    positions = jnp.where(
        is_isolated[:, None], on_rim(embedding, jnp.ones_like(positions[:1])), positions
    )
    return jnp.where(jnp.isnan(distances).any(axis=1, keepdims=True), jnp.nan, positions)
