"""The undirected neighbour graph: its parts, the bridges between them, and sums over its edges."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.graph.edges import WIDTH, Edges, symmetrized
from jaxdr._core.values.numerics import safe_divide, take


def undirected(indices: Array, weights: Array) -> Edges:
    """An edge wherever either row lists the other. Padding leads back to its owner, at weight 0."""
    return _averaged(symmetrized(indices, weights), symmetrized(indices, jnp.ones_like(weights)))


@jax.jit
def _averaged(sums: Edges, counts: Edges) -> Edges:
    multiplicity = lax.stop_gradient(counts.weights)
    targets = jnp.where(multiplicity > 0, sums.targets, sums.owners)
    return Edges(sums.owners, targets, safe_divide(sums.weights, multiplicity))


def edge_sums(edges: Edges, n: int, term: Callable[[Array, Array], Array]) -> Array:
    """Σ `term(targets, weights)` over each row's edges. It is given one edge of every chunk."""
    per_chunk = sum(term(edges.targets[slot], edges.weights[slot]) for slot in range(WIDTH))
    sums = jnp.zeros((n, *jnp.shape(per_chunk)[1:]), edges.weights.dtype).at[edges.owners]
    return sums.add(lax.optimization_barrier(per_chunk), mode="promise_in_bounds")


def roots_of(parents: Array) -> Array:
    """Point every node of a forest straight at its root."""

    def jump(pair: tuple[Array, Array]) -> tuple[Array, Array]:
        return take(pair[0], pair[0]), pair[0]

    first = jump((parents, parents))
    return lax.while_loop(lambda pair: (pair[0] != pair[1]).any(), jump, first)[0]


@jax.jit
def parts_of(indices: Array) -> tuple[Array, Array]:
    """For each row, the first row of its connected part; and the number of parts."""
    rows, indices = jnp.arange(len(indices), dtype=jnp.int32), jnp.maximum(indices, 0)

    def merge(state: tuple[Array, Array]) -> tuple[Array, Array]:
        roots = state[0]
        own, other = roots[:, None], take(roots, indices)
        hooked = roots.at[jnp.maximum(own, other)].min(jnp.minimum(own, other))
        flat = roots_of(hooked)
        return flat, (flat != roots).any()

    roots = lax.while_loop(lambda state: state[1], merge, (rows, jnp.array(True)))[0]
    return roots, (roots == rows).sum()
