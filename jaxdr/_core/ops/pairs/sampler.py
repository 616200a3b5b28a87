"""Edge sampling and negative sampling: a cheap estimate of a loss on a graph, and its gradient.

An epoch takes a few positive samples for each row, from slots that hold its neighbours in
proportion to their weights. The negative samples are slices of a shuffled copy of the map, so
nothing scatters.
"""

import itertools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import (
    block_rows,
    fold_terms,
    map_blocks,
    map_unpadded,
    materialize,
)
from jaxdr._core.arrays.derivatives import with_gradient
from jaxdr._core.arrays.sums import run_starts
from jaxdr._core.ops.geometry.distances import squared_distance
from jaxdr._core.ops.graph.graph import Graph, degrees_of
from jaxdr._core.ops.graph.nodes import Nodes
from jaxdr._core.ops.pairs.elementwise import Elementwise, OfSquares, elementwise
from jaxdr._core.runtime.devices import on_every_device
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.roles import Role
from jaxdr._core.values.numerics import (
    Count,
    derivative,
    fixed_noise,
    matmul,
    n_valid,
    safe_divide,
    take,
    valid_mask,
)
from jaxdr._core.values.records import record

_N_PHASES, _N_POSITIVES, _N_NEGATIVES = 8, 8, 12
_MOST_EXACT_ROWS, _N_SAMPLED_ROWS = 4096, 256


@record
class EdgeSampler:
    """The graph, and what an epoch draws from."""

    graph: Graph
    n: Count
    """How many rows take part."""
    is_row: Array
    degrees: Array
    slots: Array
    """(phases, positive samples, rows): neighbours, each as often as its weight says."""
    shuffled: Array
    """The n rows in a fixed random order, over and over."""
    shuffled_degrees: Array
    n_unpadded: Count | None
    """The rows before the padding, if there may be any."""

    @staticmethod
    @compiled(Role.MINOR_STAGE)
    def of(graph: Graph, nodes: Nodes) -> "EdgeSampler":
        degrees, size = degrees_of(graph), graph.n_rows
        is_row, n = valid_mask(degrees, nodes.valid), n_valid(nodes.valid)
        lottery = jnp.where(is_row, fixed_noise((size,), jnp.float32), 2)
        turns = jnp.arange(2 * size + 64, dtype=jnp.int32) % n
        shuffled = take(jnp.argsort(lottery).astype(jnp.int32), turns)
        slots = _slots(*on_every_device(lax.stop_gradient((graph, degrees))))
        n_unpadded = None if isinstance(nodes.n, int) else nodes.n
        return EdgeSampler(
            graph,
            jnp.asarray(n),
            is_row,
            degrees,
            slots,
            shuffled,
            take(degrees, shuffled),
            n_unpadded,
        )

    def edges(self, key: Array, size: int) -> tuple[Array, Array, Array]:
        """Rows i, a neighbour j of each, and v such that Σ v f(i, j) estimates Σ w_ij f(i, j).

        The rows i are uniform, so they also serve as negative samples.
        """
        bits = jax.random.bits(key, (2, size), jnp.uint32)
        rows = take(self.shuffled, (bits[0] % jnp.uint32(self.n)).astype(jnp.int32))
        phases, samples = divmod(
            (bits[1] % (_N_PHASES * _N_POSITIVES)).astype(jnp.int32), _N_POSITIVES
        )
        degrees = take(self.degrees, rows)
        return rows, self.slots[phases, samples, rows], degrees * self.n / size

    def negative_means(self, f: OfSquares, y: Array) -> Array:
        """For each row i, Σ f(s_ij) / n over j ≠ i. For many rows, j is from a sample."""
        others = self.shuffled[: len(y) if len(y) <= _MOST_EXACT_ROWS else _N_SAMPLED_ROWS]
        shares = (valid_mask(others, self.n) / jnp.minimum(self.n, len(others))).astype(y.dtype)

        def of_block(block: tuple[Array, Array]) -> Array:
            costs = f(squared_distance(block[1][:, None], take(y, others)))
            return matmul(jnp.where(block[0][:, None] == others, 0, costs), shares)

        return map_blocks(
            of_block, (jnp.arange(len(y), dtype=jnp.int32), y), block_rows(len(others))
        )

    def negative_sum(self, f: OfSquares, y: Array) -> Array:
        """Σ (d_i + d_j) / 2n · f(s_ij) over i ≠ j, for degrees d."""
        return (self.degrees * self.negative_means(f, y)).sum()

    def sampled_sum(
        self,
        attraction: OfSquares,
        repulsion: OfSquares,
        y: Array,
        epoch: Array,
        key: Array,
    ) -> Array:
        """An unbiased estimate of Σ w_ij attraction(s_ij) + `negative_sum(repulsion, ...)`.

        The derivatives of the two functions come from autodiff. They must be finite at 0.
        """
        return _sampled_sum(
            y, self, (elementwise(attraction, y), elementwise(repulsion, y)), epoch, key
        )


def _slots(graph: Graph, degrees: Array) -> Array:
    """Systematic sampling: a row's edges lie end to end, with the slots evenly spaced on them."""
    size, count, owners, step = graph.n_rows, _N_PHASES * _N_POSITIVES, graph._owners, 2**14
    # In whole numbers, whose running sum may wrap around and still gives exact differences.
    lengths = (safe_divide(graph._weights, take(degrees, owners)) * (count * step)).astype(
        jnp.int32
    )
    within = jnp.stack(list(itertools.accumulate(lengths)))
    before = jnp.cumsum(within[-1]) - within[-1]
    before -= take(before, take(run_starts(owners, size), owners))
    phase = ((fixed_noise((size,), jnp.float32) + 1) * (step // 2 - 1)).astype(jnp.int32)
    ends = within + before + take(phase, owners)
    first = jnp.where((ends - lengths) // step < ends // step, (ends - lengths) // step, count)
    marked = (
        jnp.full((count, size), -1, jnp.int32).at[first, owners].set(graph._targets, mode="drop")
    )

    def fill(last: Array, slot: Array) -> tuple[Array, Array]:
        return (jnp.where(slot < 0, last, slot),) * 2

    own = jnp.arange(size, dtype=jnp.int32)
    slots = lax.scan(fill, own, marked, unroll=not tuning().is_cpu)[1]  # into one kernel
    return slots.reshape(_N_POSITIVES, _N_PHASES, size).swapaxes(0, 1)


def _sampled(
    y: Array, sampler: EdgeSampler, costs: tuple[Elementwise, Elementwise], epoch: Array, key: Array
) -> tuple[Array, Array]:
    """Estimates of the loss and of its gradient. A pair's two ends each draw it for themselves."""
    axes = materialize(y.T)
    shuffled = materialize(take(y, sampler.shuffled).T)
    offsets = jax.random.randint(key, (_N_NEGATIVES,), 0, sampler.n, jnp.int32)

    def of_block(block: tuple[Array, ...]) -> tuple[Array, Array]:
        rows, slots, own, degrees = block[0], block[1].T, block[2].T, block[3]

        def with_pairs(
            sums: tuple[Array, Array], others: Array, weights: Array, f: Elementwise
        ) -> tuple[Array, Array]:
            s = squared_distance(own.T, others.T)
            strengths = materialize(4 * weights * derivative(f, s))  # once, not for each axis
            return sums[0] + weights * f(s), sums[1] + strengths * (own - others)

        def add_positives(sums: tuple[Array, Array], neighbors: Array) -> tuple[Array, Array]:
            others = axes.at[:, neighbors].get(
                mode="promise_in_bounds", wrap_negative_indices=False
            )
            return with_pairs(sums, others, degrees / _N_POSITIVES, costs[0])

        def add_negatives(sums: tuple[Array, Array], offset: Array) -> tuple[Array, Array]:
            # Fused with a slice, the arithmetic would not be vectorised.
            others, theirs = materialize(
                [
                    lax.dynamic_slice_in_dim(each, rows[0] + offset, len(rows), axis=-1)
                    for each in (shuffled, sampler.shuffled_degrees)
                ]
            )
            weights = (degrees + theirs) / (2 * _N_NEGATIVES)
            return with_pairs(sums, others, weights, costs[1])

        sums = fold_terms(add_positives, (jnp.zeros_like(degrees), jnp.zeros_like(own)), slots)
        values, gradient = fold_terms(add_negatives, sums, offsets)
        return values * block[4], (gradient * block[4]).T

    rows = (
        jnp.arange(len(y), dtype=jnp.int32),
        sampler.slots[epoch % _N_PHASES].T,
        axes.T,
        sampler.degrees,
        sampler.is_row,
    )
    values, gradient = map_unpadded(of_block, rows, len(y), sampler.n_unpadded)
    return values.sum(), gradient


_sampled_sum = with_gradient(lambda *given: _sampled(*given)[0], _sampled)
