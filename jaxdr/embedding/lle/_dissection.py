"""Factors of I - W by one level of dissection (George 1973), for graphs that fit in no band.

The rows are cut into compact parts, and one end of every edge between two parts goes to a border.
Each part is then factored alone, and only the border needs a large dense matrix.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import arrays, checks, compiled, ops, record
from jaxdr.embedding.lle._factors import DenseFactors, factors_of

N_PARTS = 8


@record
class DissectedFactors:
    positions: Array
    """(n,): the parts lie one after another, all of one size, and then the border."""
    parts: DenseFactors
    extension: Array
    """(inner rows, border): the values in the parts that a value on the border brings about."""
    columns: Array
    """(border, k): the positions of the border's neighbours."""
    weights: Array
    border: DenseFactors

    def solve(self, block: Array) -> Array:
        (n_inner, n_border), width = self.extension.shape, block.shape[1]
        placed = jnp.zeros((n_inner + n_border, width), block.dtype).at[self.positions].add(block)
        pieces = self.parts, placed[:n_inner].reshape(N_PARTS, -1, width)
        inner = lax.map(lambda each: each[0].solve(each[1]), pieces).reshape(n_inner, width)
        outer = self.border.solve(placed[n_inner:] + _mixed(inner, self.columns, self.weights))
        return jnp.concatenate([inner + arrays.matmul(self.extension, outer), outer])[
            self.positions
        ]

    def solve_transposed(self, block: Array) -> Array:
        return jax.vjp(self.solve, block)[1](block)[0]


@compiled
def dissection(x: Array, indices: Array, is_anchor: Array) -> tuple[Array, Array, Array]:
    """Each row's part, which is `N_PARTS` for the border; its rank there; and the parts' sizes.

    A group of rows with no outgoing edge would make its part singular, so anchors join the border.
    """
    n, rows = len(x), jnp.arange(len(x), dtype=jnp.int32)[:, None]
    points = x / ops.common_unit(checks.EUCLIDEAN, x, 0)
    parts = ops.index_of(
        checks.EUCLIDEAN, points, arrays.ceil_div(n, N_PARTS), is_compact=True
    ).homes
    is_cut = arrays.take(parts, indices) != parts[:, None]
    n_cut = is_cut.sum(axis=1, dtype=jnp.int32).at[indices].add(is_cut.astype(jnp.int32))
    # Of an edge's two ends, the one with more such edges; among equals, the later.
    is_own = n_cut[:, None] + (rows > indices) > arrays.take(n_cut, indices)
    is_border = is_anchor.at[jnp.where(is_own, rows, indices)].max(is_cut)
    parts = jnp.where(is_border, N_PARTS, parts)
    counts = jnp.cumsum(parts[:, None] == jnp.arange(N_PARTS + 1), axis=0, dtype=jnp.int32)
    return parts, jnp.take_along_axis(counts, parts[:, None], axis=1)[:, 0] - 1, counts[-1]


def dissected_factors(
    indices: Array, weights: Array, positions: Array, size: int, n_border: int
) -> DissectedFactors:
    """For parts of `size` positions. Those that hold no row belong to the identity."""
    n_inner, k = N_PARTS * size, indices.shape[1]
    columns = (
        jnp.full((n_inner + n_border, k), n_inner, jnp.int32)
        .at[positions]
        .set(arrays.take(positions, indices))
    )
    weights = jnp.zeros(columns.shape, weights.dtype).at[positions].set(weights)

    def spread(columns: Array, weights: Array, width: int) -> Array:
        """These rows of W, without the columns that are out of range."""
        entries = jnp.zeros((len(columns), width), weights.dtype).at[
            jnp.arange(len(columns))[:, None], columns
        ]
        return entries.add(weights, mode="drop", wrap_negative_indices=False)

    def of_part(first: Array) -> tuple[DenseFactors, Array]:
        own, shares = (lax.dynamic_slice_in_dim(each, first, size) for each in (columns, weights))
        factors = factors_of(jnp.eye(size, dtype=shares.dtype) - spread(own - first, shares, size))
        return factors, factors.solve(spread(own - n_inner, shares, n_border))

    parts, extension = lax.map(of_part, size * jnp.arange(N_PARTS, dtype=jnp.int32))
    extension, edges = extension.reshape(n_inner, n_border), (columns[n_inner:], weights[n_inner:])
    own = jnp.eye(n_border, dtype=weights.dtype) - spread(edges[0] - n_inner, edges[1], n_border)
    border = factors_of(own - arrays.materialize(_mixed(extension, *edges)))  # the Schur complement
    return DissectedFactors(positions, parts, extension, *edges, border)


def _mixed(inner: Array, columns: Array, weights: Array) -> Array:
    """W times values that are 0 on the border."""
    weights = jnp.where(columns < len(inner), weights, 0)
    return jnp.asarray(
        sum(
            w[:, None] * arrays.take(inner, j, "clip")
            for j, w in zip(columns.T, weights.T, strict=True)
        )
    )
