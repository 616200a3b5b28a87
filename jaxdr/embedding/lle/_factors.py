"""LU factors of a sparse matrix I - W: dense, or in a band that its rows are ordered into."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jaxdr._core import PyTree, arrays, compiled, ops, record

_MOST_SWEEPS = 32


@record
class DenseFactors:
    """A[pivots] = LU."""

    transposed: Array
    """(LU)': LAPACK reads by columns, so any other layout would be copied for each solve."""
    pivots: Array

    def solve(self, block: Array) -> Array:
        lu = self.transposed.T
        inner = solve_triangular(lu, block[self.pivots], lower=True, unit_diagonal=True)
        return solve_triangular(lu, inner)

    def solve_transposed(self, block: Array) -> Array:
        lu = self.transposed.T
        inner = solve_triangular(lu, block, trans=1)
        outer = solve_triangular(lu, inner, trans=1, lower=True, unit_diagonal=True)
        return jnp.zeros_like(block).at[self.pivots].set(outer)


@record
class BandFactors:
    """Block LU with partial pivoting. Each field but `positions` has one entry for every b rows."""

    positions: Array
    """(n,): where each row lies in the band."""
    pivots: Array
    diagonal: Array
    """(b, b): L and U."""
    below: Array
    """(b, b) of L."""
    beside: Array
    """(b, 2b) of U."""

    def solve(self, block: Array) -> Array:
        (n_blocks, b, _), width = self.diagonal.shape, block.shape[1]
        placed = jnp.zeros(((n_blocks + 1) * b, width), block.dtype).at[self.positions].add(block)
        placed = placed.reshape(-1, b, width)

        def down(top: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
            incoming, pivots, diagonal, below = step
            both = jnp.concatenate([top, incoming])[pivots]
            solved = solve_triangular(diagonal, both[:b], lower=True, unit_diagonal=True)
            return both[b:] - arrays.matmul(below, solved), solved

        def up(later: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
            target, diagonal, beside = step
            solved = solve_triangular(diagonal, target - arrays.matmul(beside, later))
            return jnp.concatenate([solved, later[:b]]), solved

        inner = lax.scan(down, placed[0], (placed[1:], self.pivots, self.diagonal, self.below))[1]
        zeros = jnp.zeros((2 * b, width), block.dtype)
        outer = lax.scan(up, zeros, (inner, self.diagonal, self.beside), reverse=True)[1]
        return outer.reshape(-1, width)[self.positions]

    def solve_transposed(self, block: Array) -> Array:
        return jax.vjp(self.solve, block)[1](block)[0]


def dense_factors(indices: Array, weights: Array) -> DenseFactors:
    """Of I - W, where row i of W holds `weights[i]` in the columns `indices[i]`."""
    rows = jnp.arange(len(indices))
    transposed = jnp.zeros((len(rows), len(rows)), weights.dtype).at[rows, rows].set(1)
    transposed = transposed.at[indices, rows[:, None]].add(-weights)
    return factors_of(transposed.T)


def factors_of(matrix: Array) -> DenseFactors:
    lu, _, pivots = lax.linalg.lu(matrix)
    return DenseFactors(_regular(lu.T), pivots)


def band_factors(indices: Array, weights: Array, positions: Array, b: int) -> BandFactors:
    """`dense_factors` in O(nb²) time and O(nb) memory, if no edge spans over `b` positions."""
    n_rows = (arrays.ceil_div(len(indices), b) + 1) * b
    # Rows of padding have no weights, and so belong to the identity.
    columns = arrays.take(positions, indices) - (positions[:, None] // b - 1) * b
    columns = jnp.zeros((n_rows, indices.shape[1]), jnp.int32).at[positions].set(columns)
    weights = jnp.zeros(columns.shape, weights.dtype).at[positions].set(weights)
    columns, weights = (part.reshape(-1, b, part.shape[1]) for part in (columns, weights))

    def strip(columns: Array, weights: Array) -> Array:
        identity = jnp.eye(b, 3 * b, b, weights.dtype)
        return identity.at[jnp.arange(b)[:, None], columns].add(-weights)

    def eliminate(top: Array, incoming: tuple[Array, Array]) -> tuple[Array, PyTree]:
        panel = jnp.concatenate([jnp.pad(top, ((0, 0), (0, b))), strip(*incoming)])
        lu, _, pivots = lax.linalg.lu(panel[:, :b])
        rest = panel[pivots, b:]
        beside = solve_triangular(lu[:b], rest[:b], lower=True, unit_diagonal=True)
        return rest[b:] - arrays.matmul(lu[b:], beside), (pivots, _regular(lu[:b]), lu[b:], beside)

    first = strip(columns[0], weights[0])[:, b:]
    return BandFactors(positions, *lax.scan(eliminate, first, (columns[1:], weights[1:]))[1])


@compiled
def band_order(indices: Array, distances: Array, components: Array) -> tuple[Array, Array]:
    """A place for each row, and the most positions that an edge spans.

    Like Cuthill-McKee, it orders each connected part by the length of the way from one end.
    """
    rows = jnp.arange(len(indices), dtype=jnp.int32)
    distances = ops.in_own_unit(distances.T)[0].T
    graph = ops.undirected(indices, 0.25 + arrays.safe_divide(distances, distances[:, -1:]))

    def depth_from_farthest(_: int, depth: Array) -> Array:
        is_farthest = depth == arrays.take(
            jnp.zeros_like(depth).at[components].max(depth), components
        )
        is_end = rows == arrays.take(
            jnp.zeros_like(rows).at[components].max(rows * is_farthest), components
        )
        return ops.relaxed(graph, jnp.where(is_end, 0, jnp.inf).astype(depth.dtype)[:, None])[:, 0]

    depth = lax.fori_loop(0, 2, depth_from_farthest, jnp.zeros_like(distances[:, 0]))
    positions = _ranks(components, depth)
    # Factors cost the square of the span, so only a wide band is worth many sweeps.
    n_sweeps = jnp.minimum(_span(indices, positions) // 64, _MOST_SWEEPS)
    positions = lax.fori_loop(
        0, n_sweeps, lambda _, positions: _narrowed(indices, positions), positions
    )
    return positions, _span(indices, positions)


def _narrowed(indices: Array, positions: Array) -> Array:
    """Move each row that has one of the longest edges midway between its farthest neighbours."""
    theirs, own = (
        arrays.take(positions, indices),
        jnp.broadcast_to(positions[:, None], indices.shape),
    )
    low = jnp.minimum(positions, theirs.min(axis=1)).at[indices].min(own)
    high = jnp.maximum(positions, theirs.max(axis=1)).at[indices].max(own)
    reach = jnp.maximum(high - positions, positions - low)
    return _ranks(
        jnp.where(reach > reach.max() // 5 * 4, low + (high - low) // 2, positions), positions
    )


def _ranks(*keys: Array) -> Array:
    rows = jnp.arange(len(keys[0]), dtype=jnp.int32)
    return jnp.zeros_like(rows).at[lax.sort((*keys, rows), num_keys=len(keys))[-1]].set(rows)


def _span(indices: Array, positions: Array) -> Array:
    return jnp.abs(arrays.take(positions, indices) - positions[:, None]).max()


def _regular(lu: Array) -> Array:
    """A singular matrix's pivots of 0 become rounding errors, which suit inverse iteration."""
    eps, positions = jnp.finfo(lu.dtype).eps, jnp.arange(len(lu))
    pivots = lu[positions, positions]
    return lu.at[positions, positions].set(jnp.where(jnp.abs(pivots) < eps, eps, pivots))
