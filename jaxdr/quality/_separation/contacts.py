"""What the neighbour graph shows of each cluster's border."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdr._core import arrays
from jaxdr.neighbors._density import density_of
from jaxdr.quality._separation.lines import shortfall

_MOST_HOPS = 64


class Contacts(NamedTuple):
    """Each is (clusters,)."""

    is_cluster: Array
    nearest: Array
    """The cluster across the densest place on its border, or -1 if it touches none."""
    scores: Array


def without_noise(codes: Array, indices: Array, is_row: Array) -> Array:
    """Noise rows take their nearest neighbour's cluster, or a cloud's crumbs would be islands."""

    def spread(state: tuple[Array, Array]) -> tuple[Array, Array]:
        theirs = arrays.take(state[0], indices)
        nearest = theirs[jnp.arange(len(theirs)), (theirs >= 0).argmax(axis=1)]
        codes = jnp.where(is_row & (state[0] < 0), nearest, state[0])
        return codes, (codes != state[0]).any()

    start = codes, (is_row & (codes < 0)).any()
    return arrays.bounded_while(lambda state: state[1], spread, start, _MOST_HOPS)[0][0]


def contacts_of(
    indices: Array, distances: Array, codes: Array, weights: Array, capacity: int
) -> Contacts:
    """The evidence from the number of edges that cross a border, and from the density there."""
    is_row = (weights > 0) & (codes >= 0)
    codes, density = jnp.where(is_row, codes, capacity), density_of(indices, distances, is_row)
    own, theirs = jnp.broadcast_arrays(codes[:, None], arrays.take(codes, indices))
    is_crossing = (own != theirs) & (own < capacity) & (theirs < capacity)
    ends = jnp.where(is_crossing, jnp.stack([own, theirs]), capacity)

    def highest(values: Array, owners: Array, lowest: float) -> Array:
        return jnp.full(capacity, lowest, values.dtype).at[owners].max(values, mode="drop")

    # Even on a line, any cut through a continuous cloud has more edges than one row has neighbours.
    n_crossing = jnp.zeros(capacity, distances.dtype).at[ends].add(1, mode="drop")
    by_edges = shortfall(n_crossing, jnp.full_like(n_crossing, indices.shape[1]))

    heights = jnp.minimum(density.logs[:, None], arrays.take(density.logs, indices))
    saddles, peaks = highest(heights, ends, -jnp.inf), highest(density.logs, codes, -jnp.inf)
    nearest = highest(
        jnp.where(heights == arrays.take(saddles, ends, "clip"), ends[::-1], -1), ends, -1
    )
    depths = jnp.minimum(peaks, peaks[nearest]) - saddles
    shares = highest(weights, codes, 0)
    is_even = jnp.minimum(shares, shares[nearest]) > 0.9  # a denser sample would be a peak
    is_measured = density.is_reliable & is_even & (saddles > -jnp.inf)
    by_density = jnp.where(is_measured, depths / density.error, 0)
    return Contacts(shares > 0, nearest, jnp.maximum(by_edges, by_density))
