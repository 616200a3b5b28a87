"""Choosing landmarks, and scaling the paths from them."""

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import Metric, PyTree, Rows, arrays, compiled, is_sparse, ops


@compiled
def farthest_first(metric: Metric, x: Rows, neighbor_distances: Array, m: int) -> Array:
    """`m` rows, each the farthest from those before it. The loneliest goes first."""
    if m == len(x):
        return jnp.arange(m, dtype=jnp.int32)
    if metric.name == "precomputed" and is_sparse(x):  # nearly all rows are equally far
        return jnp.asarray(arrays.spread_rows(len(x), m))
    metric, x, loneliness = lax.stop_gradient((metric, x, neighbor_distances[:, -1]))
    ruler = ops.ruler_for(metric, x)

    def choose(state: tuple[Array, Array], _: None) -> tuple[PyTree, Array]:
        gaps, row = state
        gaps = jnp.minimum(gaps, ruler.distances(row[None].astype(jnp.int32))[0]).at[row].set(-1)
        return (gaps, gaps.argmax()), row.astype(jnp.int32)

    return lax.scan(choose, (jnp.full_like(loneliness, jnp.inf), loneliness.argmax()), length=m)[1]


def residual_variance(geodesics: Array, unit: Array, embedding: Array, landmarks: Array) -> Array:
    """Over the pairs of a row and a landmark other than itself."""
    (n, m), ends = geodesics.shape, embedding[landmarks].T

    def block_sums(block: tuple[Array, Array], is_new: Array) -> tuple[Array, ...]:
        paths, points = block[0] / unit, block[1]

        def total(values: Array) -> Array:
            return (values.sum(axis=1) * is_new).sum()

        def add_axis(squares: Array, axis: tuple[Array, Array]) -> tuple[Array, Array]:
            squares = squares + ops.squared_distance(axis[0][:, None, None], axis[1][:, None])
            gaps = arrays.safe_sqrt(squares)
            return squares, jnp.stack([total(gaps), total(squares), total(gaps * paths)])

        per_axis = lax.scan(add_axis, jnp.zeros_like(paths), (points.T, ends))[1]
        return total(paths), total(paths**2), *per_axis.T

    sums = arrays.sum_blocks(block_sums, (geodesics, embedding), arrays.block_rows(m))
    path, path_square, gap, gap_square, product = (each / float((n - 1) * m) for each in sums)
    spreads = (path_square - path**2) * (gap_square - gap**2)
    return jnp.clip(1 - arrays.safe_divide((product - path * gap) ** 2, spreads), 0, 1)


def on_principal_axes(centered: Array, projection: ops.Projection, converged: Array) -> ops.Axes:
    """Turn centred rows that were placed by landmarks, as a fit of all of them would lie."""
    unit = arrays.power_of_two(jnp.abs(centered).max())
    pairs = ops.top_eigenpairs(arrays.matmul(centered.T / unit, centered / unit), centered.shape[1])
    is_real = pairs.values > 16 * jnp.finfo(centered.dtype).eps * pairs.values[0]
    turn = pairs.vectors * is_real * ops.leading_signs(arrays.matmul(centered, pairs.vectors))
    turned = ops.Projection(projection.means, arrays.matmul(projection.weights, turn))
    values = pairs.values * is_real * unit * unit
    return ops.Axes(arrays.matmul(centered, turn), values, turned, is_real.sum(), converged)
