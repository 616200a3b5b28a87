"""From a spanning tree to the hierarchy that its edges build, lightest first."""

import jax.numpy as jnp
from jax import Array

from jaxdr._core.arrays.blocks import order_of
from jaxdr._core.arrays.loops import until_settled
from jaxdr._core.ops.graph.forests import flattened, min_at, over_subtrees
from jaxdr._core.sparse import add_at
from jaxdr._core.values.numerics import take
from jaxdr._core.values.records import record


@record(saved_as="jaxdr.Dendrogram")
class Dendrogram:
    """n rows and then their n - 1 merges, lowest first, as the nodes of one tree."""

    parents: Array
    heights: Array
    sizes: Array

    @property
    def n_rows(self) -> int:
        return (len(self.parents) + 1) // 2


def dendrogram_of(
    ends: Array, lengths: Array, heights: Array, weights: Array
) -> tuple[Dendrogram, Array]:
    """From (2, n - 1) ends of edges in the order of their merges, and the rows' own two values.

    It comes with a flag that is set if the edges form no tree.
    """
    n, (parents, is_broken) = len(weights), _parents(*ends)
    sizes = over_subtrees(add_at(jnp.zeros_like(lengths), parents[:n], weights), parents[n:])
    return Dendrogram(
        parents + n, jnp.append(heights, lengths), jnp.append(weights, sizes)
    ), is_broken


def _parents(starts: Array, ends: Array) -> tuple[Array, Array]:
    """The merge that each row and each merge goes into, without a pass over them one by one.

    Every node contracts its first edge, its exit, and so on with the larger nodes (Sao, Prokopenko
    and Lebrun-Grandié 2024). An edge belongs to the smallest node around it whose exit comes later.
    A node's edges then form a chain of merges, which ends in its exit.
    """
    m = len(starts)
    edges, nodes = jnp.arange(m, dtype=jnp.int32), jnp.arange(m + 1, dtype=jnp.int32)

    def exits_of(a: Array, b: Array) -> Array:
        outer = jnp.where(a == b, m, edges)
        return min_at(min_at(jnp.full_like(nodes, m), a, outer), b, outer)

    def contract(state: tuple[Array, ...]) -> tuple[Array, Array, Array, Array]:
        a, b, exits, chains = state
        others = jnp.where(exits < m, take(a + b, exits, "clip") - nodes, nodes)
        roots = flattened(
            jnp.where(take(others, others) == nodes, jnp.minimum(nodes, others), others)
        )
        a, b = take(roots, a), take(roots, b)
        exits = exits_of(a, b)
        exit = take(exits, a)
        is_placed = (chains < 0) & (a == b) & (edges < exit)
        return a, b, exits, jnp.where(is_placed, 2 * exit + (a == take(a, exit, "clip")), chains)

    firsts = exits_of(starts, ends)
    start = starts, ends, firsts, jnp.full_like(edges, -1)
    (*_, chains), is_broken = until_settled(
        lambda state: state[3].min() < 0, contract, start, m.bit_length() + 2
    )
    order = order_of(chains, (2 * m + 1).bit_length())
    chains = take(chains, order)
    is_last = chains != jnp.append(chains[1:], -1)
    following = jnp.where(is_last, jnp.minimum(chains // 2, m - 1), jnp.roll(order, -1))
    return jnp.append(firsts, edges.at[order].set(following, unique_indices=True)), is_broken
