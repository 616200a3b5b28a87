"""The hills of the density, by their persistence (Chazal, Guibas, Oudot and Skraba 2013)."""

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import arrays, ops
from jaxdr.neighbors._density import Density

_SHALLOW, _DEEP = 1.1, 4.4
"""In standard errors. A shallower dip is always chance, and a deeper one never is."""


def modes_of(
    density: Density, indices: Array, pieces: Array, links: Array, n_pieces: Array
) -> Array:
    """For each piece, a number that it shares with those on the same hill."""
    capacity, logs = len(links), density.logs
    peaks = jnp.full(capacity, -jnp.inf, logs.dtype).at[pieces].max(logs, mode="drop")
    saddles = (
        jnp.full_like(links, -jnp.inf)
        .at[pieces[:, None], arrays.take(pieces, indices)]
        .max(jnp.minimum(logs[:, None], arrays.take(logs, indices)), mode="drop")
    )
    # A gap narrower than a neighbourhood hardly lowers the density, but few edges cross it.
    links = jnp.where(jnp.eye(capacity, dtype=bool), 0, links)
    usual = jnp.nanmedian(jnp.where(links.any(axis=1), links.max(axis=1), jnp.nan))
    saddles = jnp.maximum(saddles, saddles.T) + jnp.log(jnp.fmin(links / usual, 1)) / 2

    parents, heights = _highest_paths(saddles, n_pieces)
    depths = _depths(parents, heights, peaks, n_pieces) / density.error
    # The widest gap among the depths tells real dips from chance. A break in the graph is deepest.
    has_parts = (parents == jnp.arange(capacity)).sum() > 1 + capacity - n_pieces
    deepest = jnp.where(has_parts, jnp.inf, depths.max()).clip(_DEEP, 2 * _DEEP)
    limits = jnp.array([_SHALLOW, deepest], depths.dtype)
    steps = jnp.sort(jnp.append(depths.clip(*limits), limits))
    gaps = jnp.where(steps[:-1] < _DEEP, steps[1:] / steps[:-1], 0)
    return ops.nearest_marked(depths > steps[gaps.argmax()], parents)


def _highest_paths(saddles: Array, n_pieces: Array) -> tuple[Array, Array]:
    """The maximum spanning tree, by Prim's algorithm: each piece's parent, and the saddle to it."""
    slots = jnp.arange(len(saddles), dtype=jnp.int32)

    def add_piece(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        parents, heights, is_waiting = state
        lowest = jnp.finfo(heights.dtype).min
        piece = (
            jnp.where(is_waiting, jnp.maximum(heights, lowest), -jnp.inf).argmax().astype(jnp.int32)
        )
        is_waiting &= slots != piece
        is_better = is_waiting & (saddles[piece] > heights)
        return (
            jnp.where(is_better, piece, parents),
            jnp.where(is_better, saddles[piece], heights),
            is_waiting,
        )

    start = slots, jnp.full_like(saddles[0], -jnp.inf), slots < n_pieces
    return lax.fori_loop(0, n_pieces, add_piece, start)[:2]


def _depths(parents: Array, heights: Array, peaks: Array, n_pieces: Array) -> Array:
    """For each edge of the tree, how far it lies below the lower of the two hills that it joins."""
    order = jnp.argsort(-heights)

    def join(turn: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (tops, depths), piece = state, order[turn]
        ends = jnp.stack([tops[piece], tops[parents[piece]]])
        lower = peaks[ends].argmin()
        depth = jnp.where(parents[piece] == piece, 0, peaks[ends[lower]] - heights[piece])
        return jnp.where(tops == ends[lower], ends[1 - lower], tops), depths.at[piece].set(depth)

    start = jnp.arange(len(peaks), dtype=jnp.int32), jnp.zeros_like(peaks)
    return lax.fori_loop(0, n_pieces, join, start)[1]
