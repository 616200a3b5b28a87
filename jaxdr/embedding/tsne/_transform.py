"""New rows, placed one by one against the fixed map."""

import functools

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import ArrayLike, Rows, arrays, checks, compiled, ops
from jaxdr.embedding.tsne._affinities import conditionals
from jaxdr.embedding.tsne._kernel import MapKernel
from jaxdr.embedding.tsne._records import TSNE
from jaxdr.neighbors._new_rows import nearest_training_rows, or_outside

# Narrower than the fit's: a lone row with many neighbours would settle between their clusters.
_PERPLEXITY, _N_NEIGHBORS = 5.0, 15
_N_STEPS = 60


@checks.layer
def transform(model: TSNE, x: ArrayLike) -> Array:
    """Embed new rows (m, D) on the map, which stays as it is.

    Each row minimises its own KL divergence over its 15 nearest training rows, starting beside
    the most central of them. That takes O(m) time on a mesh, and O(mn) without one.
    """
    inputs = checks.Inputs(model, TSNE)
    x = inputs.new_rows(x, model._rows.shape[1], model._metric, sparse=True)
    return inputs.by_row(_transform, model, x)


def _transform(model: TSNE, x: Rows) -> Array:
    near = nearest_training_rows(model, x, _N_NEIGHBORS)
    given = model.embedding, checks.n_training_rows(model), model._kernel, *near
    if model._mesh_size is None:
        return _placed(*given, None)
    sizes = model._mesh_size, 2 * model._mesh_size
    n_too_coarse = arrays.static_if_known(_n_too_coarse(model.embedding, model._kernel, sizes))
    return arrays.branch(
        n_too_coarse, *(functools.partial(_placed, *given, size) for size in (*sizes, None))
    )


@compiled
def _n_too_coarse(y: Array, kernel: MapKernel, sizes: tuple[int, ...]) -> Array:
    y, kernel = lax.stop_gradient((y, kernel))
    are_fine = [ops.fits_mesh(y, len(y), kernel, size) for size in sizes]
    return arrays.most_in_batch(jnp.array([*are_fine, True]).argmax())


@compiled
def _placed(
    embedding: Array,
    n_kept: Array | None,
    kernel: MapKernel,
    indices: Array,
    distances: Array,
    is_isolated: Array,
    size: int | None,
) -> Array:
    (n, d), k = embedding.shape, indices.shape[1]
    most = min(_PERPLEXITY, (k + 2) / 3)
    p = conditionals(distances, most if n_kept is None else jnp.minimum(most, (n_kept + 2) / 3))
    field = ops.field_of(kernel, embedding, size, n_kept)

    def settle(block: tuple[Array, Array]) -> Array:
        p, anchors = block[0], arrays.take(embedding, block[1])

        def improve(y: Array, _: None) -> tuple[Array, None]:
            # The step that minimises a quadratic bound on the attraction, so it needs no rate.
            pulls = (p * arrays.derivative(kernel.cost, ops.squared_distance(y[:, None], anchors)))[
                ..., None
            ]
            potential, rise = field(y)
            push = -rise / (2 * potential[:, None])
            return ((pulls * anchors).sum(axis=1) + push) / pulls.sum(axis=1), None

        costs = (
            p[:, None] * kernel.cost(ops.squared_distance(anchors[:, :, None], anchors[:, None]))
        ).sum(2)
        start = jnp.take_along_axis(anchors, costs.argmin(axis=1)[:, None, None], axis=1)[:, 0]
        return lax.scan(improve, start, length=_N_STEPS)[0]

    width = n if size is None else k * k * d
    coordinates = arrays.map_blocks(settle, (p, indices), arrays.block_rows(width))
    return or_outside(coordinates, distances, is_isolated, embedding)
