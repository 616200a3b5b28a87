"""Search in up to three dimensions: each query measures the nearest leaves of a k-d tree.

A query is settled if all other leaves lie beyond its k-th neighbour. The few that are not try a
wider beam, and then the direct search.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core.arrays.blocks import materialize, over_selected
from jaxdr._core.arrays.cores import map_on_cores
from jaxdr._core.checks.metrics import Metric
from jaxdr._core.ops.geometry.distances import as_points, longest_chord, paired
from jaxdr._core.ops.geometry.kd_tree import FAN, LEAF_ROWS, KDTree, kd_tree, nearest_leaves
from jaxdr._core.runtime.platforms import takes_plain_form, tuning
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.roles import Role
from jaxdr._core.values.numerics import Count, take
from jaxdr._core.values.tracing import ceil_div, is_concrete
from jaxdr.neighbors._direct import joined
from jaxdr.neighbors._measuring import least_distances, with_the_unsettled

_WIDER = 6


class _Searched(NamedTuple):
    metric: Metric
    tree: KDTree
    leaves: Array
    """(leaves, D, `LEAF_ROWS`)"""
    n: Count
    queries: Array


def is_worth_a_tree(metric: Metric, x: Array, n_queries: int, k: int) -> bool:
    """Whether the tree saves more time than it takes to build and to compile."""
    has_boxes = (
        metric.has_chords or metric.own_function == "chebyshev" or metric.name == "manhattan"
    )
    is_large = not takes_plain_form(30 * len(x) * n_queries, 2e8) and n_queries >= 256
    return has_boxes and is_large and x.shape[1] <= 3 and k <= 256 and 32 * k <= len(x) < 2**24


def tree_search(
    metric: Metric, x: Array, queries: Array | None, k: int, sizes: tuple[Count, Count]
) -> tuple[Array, Array]:
    """Indices and distances (m, k). `sizes` are the real n and m."""
    (searched, pieces), m = _searched(metric, x, sizes[0], queries), sizes[1]
    count = ceil_div(int(m), pieces.shape[1]) if is_concrete(m) else None
    found = map_on_cores(
        _nearest, searched, pieces, k, 1, name="Neighbours", at_once=32, count=count
    )
    found, n_unsettled = _in_own_order(found, pieces, len(searched.queries))
    if is_concrete(n_unsettled) and int(n_unsettled) == 0:
        return found[0], found[1]
    are_many = not is_concrete(n_unsettled) or int(n_unsettled) * len(x) > 2**25
    return _settled(found[:2], found[2], searched, x, are_many)


@compiled
def _searched(metric: Metric, x: Array, n: Count, queries: Array | None) -> tuple[_Searched, Array]:
    """With the queries in pieces. The rows themselves go leaf by leaf, which suits the cache."""
    tree, size = kd_tree(as_points(metric, x), n), tuning().search_tile
    order = tree.positions.ravel() if queries is None else jnp.arange(len(queries), dtype=jnp.int32)
    queries = x if queries is None else queries
    pieces = jnp.pad(order, (0, -len(order) % size), constant_values=len(queries)).reshape(-1, size)
    return _Searched(metric, tree, take(x, tree.positions, "clip").mT, n, queries), pieces


@compiled
def _in_own_order(found: tuple[Array, ...], pieces: Array, m: int) -> tuple[list[Array], Array]:
    """The pieces' results for the m queries, and how many of those are unsettled."""
    turns = jnp.arange(pieces.size, dtype=jnp.int32)
    places = jnp.zeros(m, jnp.int32).at[pieces.ravel()].set(turns, mode="drop")
    lists = [take(part, places) for part in joined(found, pieces.size)]
    return lists, lists[2].sum()


def _nearest(searched: _Searched, chosen: Array, k: int, widening: int) -> tuple[Array, ...]:
    """Indices and distances, and which of the `chosen` queries are unsettled."""
    metric, tree, queries = searched.metric, searched.tree, take(searched.queries, chosen, "clip")
    points = materialize(as_points(metric, queries))

    def size_of(gaps: list[Array]) -> Array:
        if metric.has_chords:
            return functools.reduce(jnp.add, map(jnp.square, gaps))
        return functools.reduce(jnp.add if metric.name == "manhattan" else jnp.maximum, gaps)

    def beam(n_rows: int) -> int:
        """A ball of k rows meets about this many nodes of `n_rows` at most."""
        return widening * round(2 + (1 + (2 * k / n_rows) ** (1 / d)) ** d)

    d = points.shape[1]
    leaves, floors = nearest_leaves(
        tree, points, size_of, (beam(FAN * LEAF_ROWS) + 2, beam(LEAF_ROWS))
    )
    leaves = materialize(leaves)
    rows, members = materialize(
        [take(each, leaves, "clip") for each in (searched.leaves, tree.positions)]
    )
    distances = jnp.where(
        members < searched.n, paired(metric, queries[:, None, None], rows.mT), jnp.inf
    )
    flat = len(chosen), -1
    indices, distances = least_distances(members.reshape(flat), distances.reshape(flat), k)
    radius = longest_chord(metric, distances[:, -1]) * (1 + 1e-6)
    return indices, distances, ~(floors > (radius**2 if metric.has_chords else radius))


@compiled(Role.KERNEL, donates=True)
def _settled(
    lists: list[Array], is_unsettled: Array, searched: _Searched, x: Array, are_many: bool
) -> tuple[Array, Array]:
    def widen(found: list[Array], batch: Array) -> list[Array]:
        again = list(_nearest(searched, batch, found[0].shape[1], _WIDER))
        return jax.tree.map(lambda old, new: old.at[batch].set(new, mode="drop"), found, again)

    found = [*lists, is_unsettled]
    if are_many:
        found = over_selected(is_unsettled, tuning().min_block_rows, widen, found)
    own = searched.metric, x, searched.n, searched.queries
    return with_the_unsettled(*own, (found[0], found[1]), found[2])
