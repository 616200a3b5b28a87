"""The approximate search's remote queries, which read all rows if the leaves serve them poorly.

A diffuse group beside dense clusters is too small a part of the sample to set the leaves' reach,
and its nearest leaders are not its neighbours'. So the queries that lie far from the leaders are
sampled again, in bands of that distance.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.arrays.blocks import positions_of
from jaxdr._core.arrays.counting_sort import Lists, lists_of
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.roles import Role
from jaxdr._core.values.numerics import take
from jaxdr.neighbors._leaves import LeafIndex
from jaxdr.neighbors._scanning import Scan

_EDGES = 4, 16, 64, 256
"""Of the bands, as multiples of a typical query's `Ranking.remoteness`."""
_IN_A_BAND, _FEWEST_IN_A_BAND, _FEWEST_PROBES = 32, 16, 4
_MOST_MISSED = 4
_MOST_WORK = 32
"""Times √n: the pairs that all this may add for an average query, about thrice those in leaves."""


class Bands(NamedTuple):
    edges: Array
    """(bands,): the least remoteness in each."""
    counts: Array
    probes: Array
    """(bands, `_IN_A_BAND`): queries, spread over each band."""

    @property
    def is_probe(self) -> Array:
        counts = self.counts[:, None]
        return (jnp.arange(_IN_A_BAND) < counts) & (counts >= _FEWEST_IN_A_BAND)


def bands_of(remoteness: Array, is_query: Array, sample: Array) -> Bands:
    """The marked queries that are remote, beside the median of a `sample`."""
    edges = _typical(take(remoteness, sample)) * jnp.array(_EDGES, remoteness.dtype)
    bands = (remoteness[:, None] > edges).sum(axis=1, keepdims=True, dtype=jnp.int32) - 1
    lists = lists_of(bands, (bands >= 0) & is_query[:, None], len(edges), len(bands))
    turns = jnp.arange(_IN_A_BAND, dtype=jnp.int32)
    positions = jnp.maximum(turns * lists.counts[:, None] // _IN_A_BAND, turns)
    return Bands(
        edges, lists.counts, take(lists.members, lists.firsts[:, None] + positions, "clip")
    )


def _typical(values: Array) -> Array:
    """The median of those above 0."""
    middle = (len(values) + (values == 0).sum()) // 2
    return take(jnp.sort(values), middle, "fill", jnp.inf)


def exact_from(bands: Bands, squares: Array, misses: Array, m: int, n: int) -> Array:
    """The remoteness past which m queries are to read all n rows.

    `squares` are the true lists' squared radii, in the first sample and then for the probes.
    `misses` are the probes', as multiples of what the whole search may miss.
    """
    sampled, probed = jnp.split(squares, [len(squares) - len(misses)])
    # A small, tight cluster can be remote too. It is well served, and would hide a diffuse one.
    is_judged = bands.is_probe & (probed.reshape(bands.probes.shape) > 2 * _typical(sampled))
    means = misses.reshape(bands.probes.shape).mean(axis=1, where=is_judged)
    is_poor = (means > _MOST_MISSED) & (is_judged.sum(axis=1) >= _FEWEST_PROBES)
    is_affordable = jnp.cumsum(bands.counts[::-1])[::-1] <= int(m * min(_MOST_WORK / n**0.5, 1))
    is_chosen = (jnp.cumsum(is_poor) > 0) & is_affordable
    return jnp.where(is_chosen, bands.edges, jnp.inf).min()


@compiled(Role.MINOR_STAGE)
def lists_to_read(index: LeafIndex, x: Array, own_leaves: Lists, remoteness: Array) -> Scan:
    """The scan, but for its rows and queries: each query's leaves, or if remote all cells too."""
    leaders, none = index.leaders, x[:0]
    if index.cells is None or index.exact_from is None:  # as in an older file
        return Scan(none, index.leaves, none, own_leaves, take(x, leaders.rows))
    remote, count = positions_of(remoteness > index.exact_from)
    zeros = jnp.zeros_like(index.cells.counts)
    # The cells take turns with the leaves, so that all threads get some.
    turns = [np.linspace(0, 1, size) for size in (len(leaders.rows), leaders.n_cells)]
    order = np.argsort(np.concatenate(turns), kind="stable").astype(np.int32)

    def joined(a: Lists, b: Lists) -> Lists:
        firsts, counts = jnp.r_[a.firsts, b.firsts + len(a.members)], jnp.r_[a.counts, b.counts]
        return Lists(jnp.r_[a.members, b.members], take(firsts, order), take(counts, order))

    centers = take(x, take(jnp.r_[leaders.rows, leaders.rows[-leaders.n_cells :]], order))
    asked = joined(own_leaves, Lists(remote, zeros, zeros + count))
    return Scan(none, joined(index.leaves, index.cells), none, asked, centers)
