"""New rows, placed one by one against the fixed map."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments.inputs import ArrayLike
from jaxdr._core.arguments.metrics import as_rows
from jaxdr._core.execution.blocks import block_rows, map_blocks
from jaxdr._core.geometry.distances import squared_gap
from jaxdr._core.values.numerics import matmul, take
from jaxdr._core.values.status import Status
from jaxdr.embedding.tsne._affinities import conditionals
from jaxdr.embedding.tsne._mesh import potential_of, sample
from jaxdr.embedding.tsne._records import TSNE
from jaxdr.neighbors._search import find

# Narrower than the fit's: a lone row with many neighbours would settle between their clusters.
_PERPLEXITY, _N_NEIGHBORS = 5.0, 15
_N_STEPS = 60


def transform(model: TSNE, x: ArrayLike) -> Array:
    """Place new rows (m, D) on the map, which stays as it is.

    Each row minimises its own KL divergence over its 15 nearest training rows, starting beside
    the most central of them. That takes O(m) time on a mesh, and O(mn) without one.
    """
    x, status = as_rows(x, model._metric, n_columns=model._rows.shape[1])
    return _place(model, x.astype(model.embedding.dtype), status)


@jax.jit
def _place(model: TSNE, x: Array, status: Status) -> Array:
    n, d = model.embedding.shape
    rows = jnp.zeros((n, 0), x.dtype) if model._metric.name == "precomputed" else model._rows
    k = min(_N_NEIGHBORS, n)
    near = find(model._metric, rows, x, k, status)
    p = conditionals(near.distances, min(_PERPLEXITY, (k + 2) / 3))
    field = _field(model)

    def settle(block: tuple[Array, Array]) -> Array:
        p, anchors = block[0], take(model.embedding, jnp.maximum(block[1], 0))

        def improve(y: Array, _: None) -> tuple[Array, None]:
            # The step that minimises a quadratic bound on the attraction, so it needs no rate.
            pulls = (p / (1 + squared_gap(y[:, None], anchors)))[..., None]
            potential, slope = field(y)
            push = -slope / (2 * potential[:, None])
            return ((pulls * anchors).sum(axis=1) + push) / pulls.sum(axis=1), None

        costs = (p[:, None] * jnp.log1p(squared_gap(anchors[:, :, None], anchors[:, None]))).sum(2)
        start = jnp.take_along_axis(anchors, costs.argmin(axis=1)[:, None, None], axis=1)[:, 0]
        return lax.scan(improve, start, length=_N_STEPS)[0]

    width = n if model._mesh_size is None else k * k * d
    return map_blocks(settle, (p, near.indices), block_rows(width))


def _field(model: TSNE) -> Callable[[Array], tuple[Array, Array]]:
    """The function from places to Σ_j 1 / (1 + |y - y_j|²) and its slope."""
    if model._mesh_size is not None:
        potential = potential_of(model.embedding, model._mesh_size)
        return lambda y: sample(potential, y)

    def exact(y: Array) -> tuple[Array, Array]:
        q = 1 / (1 + squared_gap(y[:, None], model.embedding))
        return q.sum(axis=1), 2 * (matmul(q * q, model.embedding) - y * (q * q).sum(1)[:, None])

    return exact
