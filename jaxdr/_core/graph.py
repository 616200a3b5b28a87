"""The undirected neighbour graph: its parts, the bridges between them, and sums over its edges."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.blocks import block_rows, over_selected
from jaxdr._core.distances import common_unit, paired, pairwise
from jaxdr._core.edges import WIDTH, Edges, symmetrized
from jaxdr._core.metrics import Metric
from jaxdr._core.numerics import arg_min, safe_divide, take
from jaxdr._core.tracing import bucket, is_concrete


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


def connected(metric: Metric, x: Array, indices: Array, lengths: Array) -> tuple[Edges, Array]:
    """The undirected graph with the shortest bridges that join its parts, and how many it had."""
    edges, (roots, n_parts) = undirected(indices, lengths), parts_of(indices)
    most_bridges = len(x) // (indices.shape[1] + 1) - 1
    n_slots = int(n_parts) - 1 if is_concrete(n_parts) else most_bridges
    if n_slots <= 0:
        return edges, n_parts
    return _bridged(edges, metric, x, roots, n_parts, bucket(n_slots, 1)), n_parts


@jax.jit(static_argnames="n_slots")
def _bridged(
    edges: Edges, metric: Metric, x: Array, roots: Array, n_parts: Array, n_slots: int
) -> Edges:
    unit = common_unit(metric, x)
    ends = _bridges(*lax.stop_gradient((metric, x / unit)), roots, n_parts, n_slots)
    owners, targets = ends.ravel(), ends[:, ::-1].ravel()
    if metric.name == "precomputed":
        lengths = x[owners, targets]
    else:
        lengths = paired(metric, x[owners] / unit, x[targets] / unit) * unit
    lengths = jnp.where(owners == targets, 0, lengths)
    return Edges(
        jnp.concatenate([edges.owners, owners]),
        jnp.hstack([edges.targets, jnp.tile(targets, (WIDTH, 1))]),
        jnp.hstack([edges.weights, jnp.tile(lengths, (WIDTH, 1))]),
    )


def _bridges(metric: Metric, x: Array, roots: Array, n_parts: Array, n_slots: int) -> Array:
    """(slots, 2): a spanning tree of the parts. In turn, the smallest takes its shortest exit."""
    n = len(x)

    def join_smallest(slot: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        roots, ends = state
        sizes = jnp.bincount(roots, length=n)
        is_inside = roots == jnp.argmin(jnp.where(sizes > 0, sizes, n + 1))

        def shorten(best: Any, batch: Array) -> Any:
            distances = pairwise(metric, x.at[batch].get(mode="clip"), x)
            least, others = arg_min(
                jnp.where(is_inside | (batch[:, None] == n), jnp.inf, distances)
            )
            length, row = arg_min(least)
            pair = jnp.stack([batch[row], others[row]])
            return jnp.minimum(length, best[0]), jnp.where(length < best[0], pair, best[1])

        none = jnp.array(jnp.inf, x.dtype), jnp.zeros(2, jnp.int32)
        pair = over_selected(is_inside, min(block_rows(n), 64), shorten, none)[1]
        return jnp.where(is_inside, roots[pair[1]], roots), ends.at[slot].set(pair)

    start = roots, jnp.zeros((n_slots, 2), jnp.int32)
    return lax.fori_loop(0, jnp.minimum(n_parts - 1, n_slots), join_smallest, start)[1]
