"""Merging the pieces into a tree, two clusters at a time."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import entr

from jaxdr._core import Count, arrays, ops
from jaxdr.clustering.auto_clustering._pieces import Distances

_LINKED, _ON_ONE_HILL, _TOO_SMALL = 100, 200, 400
"""What each adds to a pair's priority, of which the remaining term lies within 45 of 0."""


class Tree(NamedTuple):
    """A cluster goes by the number of its first piece. All arrays are (pieces,)."""

    parents: Array
    """The cluster that each is merged into."""
    ranks: Array
    """The fewest clusters among which it is still its own. It is 1 for the root."""
    priorities: Array
    """That of its merge."""
    modularities: Array
    """What is gained by undoing its merge."""
    entropies: Array
    """The same, for the entropy of the clusters' sizes."""

    def finest_without(self, priority: int) -> Array:
        """The most clusters at which all merges of this priority are done."""
        is_merge = (self.ranks > 1) & (self.ranks <= len(self.ranks))
        return jnp.where(is_merge & (self.priorities < priority - 50), self.ranks, 1).max()

    @property
    def finest(self) -> Array:
        """The most clusters of which none is too small."""
        return self.finest_without(_TOO_SMALL)

    @property
    def n_modes(self) -> Array:
        return self.finest_without(_ON_ONE_HILL)

    @property
    def n_parts(self) -> Array:
        """The connected parts of the graph, unless they are hills."""
        return self.finest_without(_ON_ONE_HILL + _LINKED)


def clusters_at(parents: Array, ranks: Array, n_clusters: Count) -> Array:
    """Each piece's cluster, at the level that has this many."""
    return ops.nearest_marked(ranks <= n_clusters, parents)


class _Merging(NamedTuple):
    tree: Tree
    clusters: Array
    sums: Array
    """(clusters, pieces, 2): the weight of the edges between them, and their rows' distances."""
    totals: Array
    """(clusters, 3): the weight of its edges, its rows, and the weight of its sampled rows."""
    bounds: Array
    """At least the priority of each cluster's best pair, since no merge raises a priority."""


def merged(
    links: Array, distances: Distances | None, sizes: Array, modes: Array, min_cluster_size: Count
) -> Tree:
    """Always merge the pair with the largest W_ab / (vol a · vol b) (Bonald et al. 2018).

    Clusters that are too small go first, and then pairs on one hill. Those that no edge joins go
    last, the nearest first.
    """
    capacity, n_pieces = len(links), (sizes > 0).sum(dtype=jnp.int32)
    slots, links = jnp.arange(capacity, dtype=jnp.int32), links / jnp.maximum(links.sum(), 1e-30)
    gaps, sampled = jnp.ones_like(links), jnp.ones_like(sizes)
    if distances is not None:
        gaps = arrays.label_sums((distances.sums * distances.weights).T, distances.pieces, capacity)
        gaps, sampled = (
            gaps / gaps.mean(),
            arrays.label_sums(distances.weights, distances.pieces, capacity),
        )

    def pairs_of(state: _Merging, a: Array) -> tuple[Array, Array]:
        """The priority of merging `a` with each cluster, and the weight between them."""
        weights, gaps = arrays.label_sums(state.sums[a], state.clusters, capacity).T
        volumes, sizes, sampled = state.totals.T
        closeness = jnp.where(
            weights > 0, weights / volumes / volumes[a], sampled * sampled[a] / gaps
        )
        priorities = (
            jnp.nan_to_num(jnp.log(closeness)).clip(-45, 45)
            + jnp.where(weights > 0, _LINKED, 0)
            + jnp.where(modes == modes[a], _ON_ONE_HILL, 0)
            + jnp.where(jnp.minimum(sizes, sizes[a]) < min_cluster_size, _TOO_SMALL, 0)
        )
        is_other = (state.clusters == slots) & (sizes > 0) & (slots != a)
        return jnp.where(is_other, priorities, -jnp.inf), weights

    def merge_best(turn: Array, state: _Merging) -> _Merging:
        def tighten(search: tuple[Array, Array]) -> tuple[Array, Array]:
            a = search[0].argmax().astype(jnp.int32)
            return search[0].at[a].set(pairs_of(state, a)[0].max()), a

        (bounds, a), _ = arrays.bounded_while(
            lambda search: (search[1] < 0) | (search[0][search[1]] < search[0].max()),
            tighten,
            (state.bounds, jnp.int32(-1)),
            capacity + 1,
        )
        priorities, weights = pairs_of(state, a)
        b = priorities.argmax().astype(jnp.int32)
        kept, gone = jnp.minimum(a, b), jnp.maximum(a, b)
        volumes, shares, _ = (
            state.totals[jnp.stack([a, b])].T / jnp.array([1, sizes.sum(), 1])[:, None]
        )
        gains = 2 * (volumes.prod() - weights[b]), entr(shares).sum() - entr(shares.sum())
        entry = kept, n_pieces - turn, priorities[b], *gains
        return _Merging(
            Tree(
                *(each.at[gone].set(value) for each, value in zip(state.tree, entry, strict=True))
            ),
            jnp.where(state.clusters == gone, kept, state.clusters),
            # It waits for the reads above, or XLA would copy the table at each merge.
            state.sums.at[kept].set(arrays.materialize(state.sums[kept] + state.sums[gone])),
            state.totals.at[kept].add(state.totals[gone]),
            bounds.at[kept].set(jnp.inf).at[gone].set(-jnp.inf),
        )

    zeros, ranks = (
        jnp.zeros_like(sizes),
        jnp.where(slots == 0, 1, jnp.full_like(slots, capacity + 1)),
    )
    start = _Merging(
        Tree(slots, ranks, zeros, zeros, zeros),
        slots,
        jnp.stack([links, gaps], axis=-1),
        jnp.stack([links.sum(axis=1), sizes, sampled], axis=-1),
        jnp.where(sizes > 0, zeros + jnp.inf, -jnp.inf),
    )
    return lax.fori_loop(jnp.int32(0), n_pieces - 1, merge_best, start).tree
