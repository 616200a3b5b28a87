"""New rows, placed one by one against the fixed map."""

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments import takes
from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.execution.programs import compiled
from jaxdr._core.geometry.distances import squared_gap
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.values.numerics import take
from jaxdr.embedding.tsne._affinities import conditionals
from jaxdr.embedding.tsne._forces import field_at
from jaxdr.embedding.tsne._kernel import slope
from jaxdr.embedding.tsne._mesh import potential_of, sample
from jaxdr.neighbors._search import nearest_training_rows

# Narrower than the fit's: a lone row with many neighbours would settle between their clusters.
_PERPLEXITY, _N_NEIGHBORS = 5.0, 15
_N_STEPS = 60


@row_wise()
@compiled
def transform(model: takes.Model, x: takes.NewAnyRows) -> Array:
    """Place new rows (m, D) on the map, which stays as it is.

    Each row minimises its own KL divergence over its 15 nearest training rows, starting beside
    the most central of them. That takes O(m) time on a mesh, and O(mn) without one.
    """
    (n, d), kernel, size = model.embedding.shape, model._kernel, model._mesh_size
    indices, distances = nearest_training_rows(model, x, _N_NEIGHBORS)
    k = indices.shape[1]
    p = conditionals(distances, min(_PERPLEXITY, (k + 2) / 3))
    mesh = None if size is None else potential_of(model.embedding, kernel, size)

    def settle(block: tuple[Array, Array]) -> Array:
        p, anchors = block[0], take(model.embedding, block[1])

        def improve(y: Array, _: None) -> tuple[Array, None]:
            # The step that minimises a quadratic bound on the attraction, so it needs no rate.
            pulls = (p * slope(kernel.cost, squared_gap(y[:, None], anchors)))[..., None]
            potential, rise = (
                field_at(y, model.embedding, kernel) if mesh is None else sample(mesh, y)
            )
            push = -rise / (2 * potential[:, None])
            return ((pulls * anchors).sum(axis=1) + push) / pulls.sum(axis=1), None

        costs = (p[:, None] * kernel.cost(squared_gap(anchors[:, :, None], anchors[:, None]))).sum(
            2
        )
        start = jnp.take_along_axis(anchors, costs.argmin(axis=1)[:, None, None], axis=1)[:, 0]
        return lax.scan(improve, start, length=_N_STEPS)[0]

    width = n if size is None else k * k * d
    return map_blocks(settle, (p, indices), block_rows(width))
