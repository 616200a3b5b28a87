"""Locally linear embedding: coordinates that preserve each row's reconstruction weights."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import (
    ArrayLike,
    Flag,
    Metric,
    Named,
    Role,
    Rows,
    Status,
    arrays,
    checks,
    compiled,
    kept,
    loop,
    ops,
    record,
    static,
    status_of,
)
from jaxdr.embedding.lle._layout import factors_for, has_one_sink, layout_for
from jaxdr.embedding.lle._misfit import Misfit
from jaxdr.embedding.lle._weights import mixture_weights
from jaxdr.neighbors._copies import with_copies_linked
from jaxdr.neighbors._graph import exact_graph
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._new_rows import find_distinct
from jaxdr.neighbors._ready import graph_inputs

__all__ = ["LLE", "fit", "transform"]

_DISCONNECTED = Flag(
    "disconnected",
    "The neighbour graph has $n_parts connected components, so the first axes only tell them "
    "apart. Raise n_neighbors, or fit each on its own.",
)
_COLLAPSED = Flag(
    "collapsed",
    "The embedding has collapsed: a few rows hold most of an axis's variance. Raise n_neighbors "
    "or reg, drop outliers, or use isomap.",
)
_DEGENERATE = Flag(
    "degenerate",
    "Some groups of rows have no neighbours outside their own group, so an axis can be flat on "
    "each at no cost. Raise n_neighbors.",
)
_TINY_REG = Flag(
    "tiny_reg",
    "reg is so small that rounding can decide the weights, and so the axes. Raise it to 1e-5 or "
    "more, or pass float64 rows.",
)
_SINGULAR = _TINY_REG._replace(name="singular_weights", fatal=True)


@record(saved_as="lle.LLE")
class LLE(Named):
    """The result of `fit`.

    Attributes:
        embedding: (n, d) orthonormal columns that sum to 0.
        reconstruction_error: Σi |yi - Σj wij yj|²
        n_parts: The number of connected components of the neighbour graph.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    embedding: Array
    reconstruction_error: Array
    n_parts: Array = kept()
    status: Status
    _rows: Array
    _reg: Array
    _n_neighbors: int = static()
    _metric: Metric = checks.EUCLIDEAN
    _firsts: Array | None = None
    """(n,): each row's first copy, if the fit may have merged copies."""


@checks.public
def fit(
    x: ArrayLike,
    n_components: int = 2,
    *,
    n_neighbors: int = 12,
    reg: float | Array = 1e-3,
    graph: Neighbors | None = None,
    max_bytes: float = checks.DEFAULT_MAX_BYTES,
    progress: bool | None = None,
) -> LLE:
    """Embed rows so that each keeps its weights on its neighbours (Roweis and Saul 2000).

    Weights that sum to 1 reconstruct each row from its k nearest neighbours. Y then minimises
    Σi |yi - Σj wij yj|², with Y'1 = 0 and Y'Y = I. The weights take O(nk²(D + k)) time. If the rows
    can be ordered to give a matrix of bandwidth b (near sqrt(nk) for a surface), the rest takes
    O(nb²) time and O(nb) memory. Otherwise it takes O(s³) time and O(ns) memory for the s rows that
    separate the blocks of a graph partition. Where that is too much, an iterative solver needs
    O(n(k + d)) memory. `jax.grad` works through the fit, for `x` and `reg`, with the neighbours
    held fixed.

    Args:
        x: (n, D) rows, dense or sparse.
        n_components: d, less than n.
        n_neighbors: k.
        reg: The ridge penalty on the weights, as a fraction of the trace of the neighbours' Gram
            matrix.
        graph: Precomputed `Neighbors` of these rows, with at least k for each. `transform` searches
            by its metric.
        max_bytes: The memory limit for an LU factorisation. Above it, an iterative solver is used.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import lle
        >>> model = lle.fit([[0], [1], [2], [5]], 1, n_neighbors=2)
        >>> print(model.embedding.round(1).T)
        [[-0.5 -0.3  0.   0.8]]
    """
    loop.show_progress(progress)
    inputs, k = checks.Inputs(), checks.as_count(n_neighbors, "n_neighbors")
    data = None if x is None else graph_inputs(inputs, x, n_neighbors=k, graph=graph)
    if data is None or data.metric.name == "precomputed":
        raise ValueError("LLE rebuilds each row from its neighbours, so x must hold the rows.")
    x, n, d = data.x, len(data.x), checks.count_under_rows(n_components, "n_components", data.x)
    reg = inputs.number(reg, "reg", positive=True)
    n_numbers = 2 * min(n, arrays.block_rows(k * k)) * k * k + 4 * n * d
    checks.check_room(n_numbers * x.dtype.itemsize, "This LLE", "Lower n_neighbors or n_components")

    found, nodes = with_copies_linked(*exact_graph(x, data.metric, k, data.graph))
    loop.stage("Weights and eigenvectors")
    components, n_parts = ops.connected_components(
        found.indices, np.arange(n, dtype=np.int32)[:, None], n
    )
    positions, sizes = layout_for(x, found, components, max_bytes / x.dtype.itemsize)
    model = _fit(x, found, nodes, reg, n_parts, positions, sizes, d)
    checks.use_float64_for(model.status.tiny_reg, "the effect of so small a reg")
    return inputs.fitted(model)


@checks.layer
def transform(model: LLE, x: ArrayLike) -> Array:
    """Embed new rows (m, D) by their reconstruction weights on the k nearest training rows."""
    inputs = checks.Inputs(model, LLE)
    x = inputs.new_rows(x, model._rows.shape[1], model._metric, sparse=True)
    return inputs.by_row(_transform, model, x)


def _transform(model: LLE, x: Rows) -> Array:
    return _placed(model, x, find_distinct(model, x, model._n_neighbors).indices)


@compiled(Role.STAGE)
def _fit(
    x: Array,
    found: Neighbors,
    nodes: ops.Nodes,
    reg: Array,
    n_parts: Array,
    positions: Array,
    sizes: tuple[int, ...] | None,
    d: int,
) -> LLE:
    indices = found.indices
    weights = mixture_weights(None, x, indices, reg)
    fixed = lax.stop_gradient(weights)
    misfit = Misfit(indices, weights)
    pairs = ops.lowest_eigenpairs(misfit, d, factors_for(indices, fixed, positions, sizes))
    y = pairs.vectors if nodes.firsts is None else _orthonormal(nodes.shared(pairs.vectors))
    flags = {
        _SINGULAR: checks.any_non_finite(fixed),
        _TINY_REG: reg < 50 * jnp.finfo(x.dtype).eps,
        _DISCONNECTED: n_parts > 1,
        _DEGENERATE: (n_parts == 1) & ~has_one_sink(indices),
        _COLLAPSED: _is_collapsed(lax.stop_gradient(y)),
        ops.UNSOLVED: ~pairs.converged,
    }
    results = y, jnp.square(misfit.residuals(y)).sum(), n_parts, status_of(flags, found.status)
    return LLE(*results, x, reg, indices.shape[1], found._metric or checks.EUCLIDEAN, nodes.firsts)


def _orthonormal(y: Array) -> Array:
    """By Gram-Schmidt, since moving the copies onto their first rows has bent the axes a little."""

    def settle(column: Array, y: Array) -> Array:
        square = jnp.square(y[:, column]).sum()
        # A few distinct rows run out of axes.
        own = arrays.safe_divide(y[:, column], arrays.safe_sqrt(square * (square > 1e-8)))[:, None]
        later = y - own * (own * y).sum(axis=0) * (jnp.arange(y.shape[1]) > column)
        return later.at[:, column].set(own[:, 0])

    return lax.fori_loop(0, y.shape[1], settle, y - y.mean(axis=0))


def _is_collapsed(embedding: Array) -> Array:
    """Whether 1% of the rows hold over half of an axis's variance. Small sets are let off."""
    n = len(embedding)
    largest = arrays.top_k(jnp.square(embedding.T).astype(jnp.float32), math.ceil(n / 100))[0]
    return (largest.sum(axis=1) > 0.5).any() & (n >= 20)


@compiled
def _placed(model: LLE, x: Rows, indices: Array) -> Array:
    weights = mixture_weights(x, model._rows, indices, model._reg)
    return (weights[..., None] * arrays.take(model.embedding, indices)).sum(axis=1)
