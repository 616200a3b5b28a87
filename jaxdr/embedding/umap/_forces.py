"""The loss, and the estimate of its gradient that an epoch follows.

An epoch gathers only a few neighbours for each row, from slots that hold them in proportion to
their weights. The rows that repel it are slices of a shuffled copy of the map, so nothing scatters.
"""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.execution.blocks import block_rows, fold_terms, map_blocks, stored, sum_blocks
from jaxdr._core.execution.derivatives import with_quick_gradient
from jaxdr._core.execution.devices import on_every_device
from jaxdr._core.execution.programs import compiled
from jaxdr._core.geometry.distances import squared_gap
from jaxdr._core.graph.graph import Graph, degrees_of, edge_squares
from jaxdr._core.values.numerics import are_real, fixed_noise, matmul, n_real, safe_divide, take
from jaxdr._core.values.records import record
from jaxdr.embedding.umap._records import Curve

N_NEGATIVES = 5
"""m, the weight of the repulsion."""

_N_PHASES, _N_PULLS, _N_PUSHES = 8, 8, 16
_MOST_EXACT_ROWS, _N_SAMPLED_ROWS = 4096, 256


@record
class Springs:
    """The graph, and what an epoch draws from."""

    graph: Graph
    n: Any
    """How many rows take part."""
    is_row: Array
    degrees: Array
    slots: Array
    """(phases, pulls, rows): neighbours, each as often as its weight says."""
    shuffled: Array
    """The n rows in a fixed random order, over and over."""
    shuffled_degrees: Array


@compiled
def springs_of(graph: Graph, n: Any) -> Springs:
    degrees, size = degrees_of(graph), graph.n_rows
    is_row, n = are_real(degrees, n), n_real(n)
    lottery = jnp.where(is_row, fixed_noise((size,), jnp.float32), 2)
    turns = jnp.arange(2 * size + 64, dtype=jnp.int32) % n
    shuffled = take(jnp.argsort(lottery).astype(jnp.int32), turns)
    slots = _slots(*on_every_device(lax.stop_gradient((graph, degrees))))
    return Springs(graph, jnp.asarray(n), is_row, degrees, slots, shuffled, take(degrees, shuffled))


def _slots(graph: Graph, degrees: Array) -> Array:
    """Systematic sampling: a row's edges lie end to end, with the slots evenly spaced on them."""
    size, count, owners, step = graph.n_rows, _N_PHASES * _N_PULLS, graph._owners, 2**14
    # In whole numbers, whose running sum may wrap around and still gives exact differences.
    lengths = (safe_divide(graph._weights, take(degrees, owners)) * (count * step)).astype(
        jnp.int32
    )
    within = jnp.stack(list(itertools.accumulate(lengths)))
    before = jnp.cumsum(within[-1]) - within[-1]
    before -= take(before, jnp.searchsorted(owners, owners))
    phase = ((fixed_noise((size,), jnp.float32) + 1) * (step // 2 - 1)).astype(jnp.int32)
    ends = within + before + take(phase, owners)
    first = jnp.where((ends - lengths) // step < ends // step, (ends - lengths) // step, count)
    marked = (
        jnp.full((count, size), -1, jnp.int32).at[first, owners].set(graph._targets, mode="drop")
    )

    def fill(last: Array, slot: Array) -> tuple[Array, Array]:
        return (jnp.where(slot < 0, last, slot),) * 2

    slots = lax.scan(fill, jnp.arange(size, dtype=jnp.int32), marked)[1]
    return slots.reshape(_N_PULLS, _N_PHASES, size).swapaxes(0, 1)


def cross_entropy(y: Array, springs: Springs, curve: Curve) -> Array:
    """-Σ w_ij ln q_ij - Σ m (d_i + d_j) / 2n · ln(1 - q_ij); for many rows, j is from a sample."""
    graph, n, degrees = springs.graph, springs.n, springs.degrees
    s = edge_squares(y, graph)
    attraction = (graph._weights * jax.nn.softplus(curve.log_odds(s))).sum(axis=0).sum()
    others = springs.shuffled[: len(y) if len(y) <= _MOST_EXACT_ROWS else _N_SAMPLED_ROWS]
    shares = (are_real(others, n) / jnp.minimum(n, len(others))).astype(y.dtype)

    def repulsion(block: tuple[Array, Array], is_new: Array) -> Array:
        costs = jax.nn.softplus(-curve.log_odds(squared_gap(block[1][:, None], take(y, others))))
        costs = jnp.where(block[0][:, None] == others, 0, costs)
        return (matmul(costs, shares) * take(degrees, block[0]) * is_new).sum()

    rows = jnp.arange(len(y), dtype=jnp.int32), y
    return attraction + N_NEGATIVES * sum_blocks(repulsion, rows, block_rows(len(others)))


def _sampled(y: Array, springs: Springs, curve: Curve, epoch: Array, key: Array) -> Any:
    """Estimates of the loss and of its gradient. A pair's two ends each draw it for themselves."""
    axes = stored(y.T)
    repelling = stored(take(y, springs.shuffled).T)
    offsets = jax.random.randint(key, (_N_PUSHES,), 0, springs.n, jnp.int32)

    def of_block(block: tuple[Array, ...]) -> tuple[Array, Array]:
        rows, slots, own, degrees = block[0], block[1].T, block[2].T, block[3]

        def with_pairs(sums: Any, others: Array, weights: Array, attracts: bool) -> Any:
            s = squared_gap(own.T, others.T)
            costs = weights * jax.nn.softplus(curve.log_odds(s) * (1 if attracts else -1))
            strengths = 4 * weights * curve.slope(s, attracts=attracts)
            return sums[0] + costs, sums[1] + strengths * (own - others)

        def pull(sums: Any, neighbors: Array) -> Any:
            others = axes.at[:, neighbors].get(
                mode="promise_in_bounds", wrap_negative_indices=False
            )
            return with_pairs(sums, others, degrees / _N_PULLS, attracts=True)

        def push(sums: Any, offset: Array) -> Any:
            # Fused with a slice, the arithmetic would not be vectorised.
            others, theirs = stored(
                [
                    lax.dynamic_slice_in_dim(each, rows[0] + offset, len(rows), axis=-1)
                    for each in (repelling, springs.shuffled_degrees)
                ]
            )
            weights = N_NEGATIVES / 2 / _N_PUSHES * (degrees + theirs)
            return with_pairs(sums, others, weights, attracts=False)

        sums = fold_terms(pull, (jnp.zeros_like(degrees), jnp.zeros_like(own)), slots)
        costs, gradient = fold_terms(push, sums, offsets)
        return costs * block[4], (gradient * block[4]).T

    rows = (
        jnp.arange(len(y), dtype=jnp.int32),
        springs.slots[epoch % _N_PHASES].T,
        axes.T,
        springs.degrees,
        springs.is_row,
    )
    costs, gradient = map_blocks(of_block, rows, block_rows(y.shape[1]))
    return costs.sum(), gradient


sampled_cross_entropy = with_quick_gradient(lambda *given: _sampled(*given)[0], _sampled)
