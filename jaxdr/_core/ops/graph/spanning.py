"""The minimum spanning tree of all pairs of rows, by Borůvka's rounds, in linear memory.

An edge's length is the mutual reachability distance, max(core_i, core_j, d_ij). In a round, each
component takes its minimum outgoing edge. The lists of neighbours show most of these. A search
finds the rest, and only once few are shown.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import order_of
from jaxdr._core.arrays.loops import bounded_while, until_settled
from jaxdr._core.checks.metrics import Metric
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.ops.geometry.distances import FEW_COLUMNS
from jaxdr._core.ops.graph.forests import min_at
from jaxdr._core.ops.graph.outgoing_edges import Edges, searcher_for
from jaxdr._core.sparse import add_at
from jaxdr._core.sparse._rows import Rows
from jaxdr._core.values.numerics import take


class _Forest(NamedTuple):
    roots: Array
    found: Edges
    """By the last search that reached each row."""
    floors: Array
    """No outgoing edge of a row is shorter, unless it is listed or found."""
    ends: Array
    """(2, n): the edge by which each former root's component has left."""
    lengths: Array
    is_growing: Array


def spanning_tree(
    metric: Metric, x: Rows, cores: Array, indices: Array, distances: Array
) -> tuple[Array, Array]:
    """The ends (2, n - 1) and lengths of the edges, shortest first, from each row's neighbours.

    Rows that no finite edge reaches are joined to the first, last of all and in their own order.
    """
    n, search = len(cores), searcher_for(metric, x, cores)
    rows, nowhere = jnp.arange(n, dtype=jnp.int32), jnp.full_like(cores, jnp.inf)
    listed = Edges(indices.T, jnp.maximum(distances.T, jnp.maximum(cores, take(cores, indices.T))))

    def grow(forest: _Forest) -> _Forest:
        roots = forest.roots

        def shorter(best: Edges, other: Edges) -> tuple[Edges, None]:
            is_better = (take(roots, other.targets) != roots) & (other.lengths < best.lengths)
            return Edges(
                *(jnp.where(is_better, *both) for both in zip(other, best, strict=True))
            ), None

        def edges_and_floors(outgoing: Edges, floors: Array) -> tuple[Array, Array, Array]:
            """Each row's component's least known edge; the unsure rows; their counts."""
            bounds = take(min_at(nowhere, roots, outgoing.lengths), roots)
            is_unsure = floors < bounds
            return (
                bounds,
                is_unsure,
                add_at(jnp.zeros_like(rows), roots, is_unsure.astype(jnp.int32)),
            )

        outgoing = lax.scan(shorter, shorter(Edges(rows, nowhere), forest.found)[0], listed)[0]
        bounds, is_unsure, n_unsure = edges_and_floors(outgoing, forest.floors)

        def searched() -> tuple[Edges, Array]:
            is_asked = is_unsure & (
                roots != n_unsure.argmax()
            )  # the others will reach that component
            found, floors = search(roots, is_asked, bounds, forest.floors)
            return shorter(outgoing, found)[0], jnp.maximum(
                forest.floors, jnp.where(is_asked, floors, 0)
            )

        n_shown = ((roots == rows) & (n_unsure == 0) & (bounds < jnp.inf)).sum()
        is_stuck = 4 * n_shown <= (n_unsure > 0).sum()
        outgoing, floors = lax.cond(is_stuck, searched, lambda: (outgoing, forest.floors))
        bounds, _, n_unsure = edges_and_floors(outgoing, floors)
        leavers = min_at(
            jnp.full_like(rows, n - 1), roots, jnp.where(outgoing.lengths == bounds, rows, n)
        )
        ends = jnp.stack([leavers, take(outgoing.targets, leavers)])
        is_leaving = (roots == rows) & (n_unsure == 0) & (bounds < jnp.inf)
        new = _cycles_least(jnp.where(is_leaving, take(roots, ends[1]), roots))
        has_left = is_leaving & (new != rows)
        edges = jnp.where(has_left, ends, forest.ends), jnp.where(has_left, bounds, forest.lengths)
        return _Forest(new, outgoing, floors, *edges, has_left.any())

    floors = jnp.maximum(cores, distances[:, -1]) if indices.shape[1] < n - 1 else nowhere
    start = (
        rows,
        Edges(rows, nowhere),
        floors,
        jnp.stack([rows, 0 * rows]),
        nowhere,
        jnp.array(True),
    )
    forest, _ = bounded_while(lambda forest: forest.is_growing, grow, _Forest(*start), n)
    former_roots = rows[:-1] + (rows[:-1] >= forest.roots[0])
    order = take(former_roots, order_of(take(forest.lengths, former_roots)))
    return forest.ends[:, order], take(forest.lengths, order)


def _cycles_least(successors: Array) -> Array:
    """A node of the cycle in which each node's path ends. Equal edges can close long ones."""

    def jump(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        ahead, least, _ = state
        ahead, least = take(ahead, ahead), jnp.minimum(least, take(least, ahead))
        return ahead, least, take(least, ahead)

    nodes = jnp.arange(len(successors), dtype=jnp.int32)
    start = successors, nodes, successors
    return until_settled(
        lambda state: (take(state[2], successors) != state[2]).any(),
        jump,
        start,
        len(nodes).bit_length() + 1,
    )[0][2]


def useful_neighbors(x: Rows) -> int:
    """How many to list: more would cost their search more time than they save the tree's."""
    return 7 if x.shape[1] <= FEW_COLUMNS and not is_sparse(x) else 12
