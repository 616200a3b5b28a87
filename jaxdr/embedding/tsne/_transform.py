"""New rows, placed one by one against the fixed map."""

import functools

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments import takes
from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.execution.loops import most_in_batch
from jaxdr._core.execution.programs import compiled
from jaxdr._core.geometry.distances import squared_gap
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.values.numerics import take
from jaxdr._core.values.tracing import is_concrete
from jaxdr.embedding.tsne._affinities import conditionals
from jaxdr.embedding.tsne._exact import field_at
from jaxdr.embedding.tsne._kernel import MapKernel, slope
from jaxdr.embedding.tsne._mesh import fits_mesh, potential_of, sample
from jaxdr.embedding.tsne._records import TSNE
from jaxdr.embedding.tsne._repulsion import checked_rows, matches_exact
from jaxdr.neighbors._new_rows import nearest_training_rows, or_outside

# Narrower than the fit's: a lone row with many neighbours would settle between their clusters.
_PERPLEXITY, _N_NEIGHBORS = 5.0, 15
_N_STEPS = 60


@row_wise()
def transform(model: takes.Model[TSNE], x: takes.NewAnyRows) -> Array:
    """Place new rows (m, D) on the map, which stays as it is.

    Each row minimises its own KL divergence over its 15 nearest training rows, starting beside
    the most central of them. That takes O(m) time on a mesh, and O(mn) without one.
    """
    given = model.embedding, model._kernel, *nearest_training_rows(model, x, _N_NEIGHBORS)
    if model._mesh_size is None:
        return _placed(*given, None)
    sizes = model._mesh_size, 2 * model._mesh_size
    ways = [functools.partial(_placed, *given, size) for size in (*sizes, None)]
    level = _n_too_coarse(model.embedding, model._kernel, sizes)
    return ways[int(level)]() if is_concrete(level) else lax.switch(most_in_batch(level), ways)


@compiled
def _n_too_coarse(y: Array, kernel: MapKernel, sizes: tuple[int, ...]) -> Array:
    (y, kernel), n = lax.stop_gradient((y, kernel)), len(y)

    def is_fine(size: int) -> Array:
        if kernel.is_default:
            return fits_mesh(y, n, size)
        places = y[checked_rows(y, n)]
        return matches_exact(sample(potential_of(y, kernel, size), places)[1], places, y, n, kernel)

    return jnp.array([*map(is_fine, sizes), True]).argmax()


@compiled
def _placed(
    embedding: Array,
    kernel: MapKernel,
    indices: Array,
    distances: Array,
    is_isolated: Array,
    size: int | None,
) -> Array:
    (n, d), k = embedding.shape, indices.shape[1]
    p = conditionals(distances, min(_PERPLEXITY, (k + 2) / 3))
    mesh = None if size is None else potential_of(embedding, kernel, size)

    def settle(block: tuple[Array, Array]) -> Array:
        p, anchors = block[0], take(embedding, block[1])

        def improve(y: Array, _: None) -> tuple[Array, None]:
            # The step that minimises a quadratic bound on the attraction, so it needs no rate.
            pulls = (p * slope(kernel.cost, squared_gap(y[:, None], anchors)))[..., None]
            potential, rise = field_at(y, embedding, kernel) if mesh is None else sample(mesh, y)
            push = -rise / (2 * potential[:, None])
            return ((pulls * anchors).sum(axis=1) + push) / pulls.sum(axis=1), None

        costs = (p[:, None] * kernel.cost(squared_gap(anchors[:, :, None], anchors[:, None]))).sum(
            2
        )
        start = jnp.take_along_axis(anchors, costs.argmin(axis=1)[:, None, None], axis=1)[:, 0]
        return lax.scan(improve, start, length=_N_STEPS)[0]

    width = n if size is None else k * k * d
    places = map_blocks(settle, (p, indices), block_rows(width))
    return or_outside(places, distances, is_isolated, embedding)
