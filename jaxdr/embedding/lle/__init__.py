"""Locally linear embedding: coordinates in which each row keeps its recipe of neighbours."""

import math
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.given import Given, rows_check
from jaxdr._core.arguments.metrics import EUCLIDEAN, Metric
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.execution.blocks import block_rows
from jaxdr._core.execution.loops import bounded_while
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES, check_room
from jaxdr._core.execution.programs import compiled
from jaxdr._core.graph.nodes import Nodes
from jaxdr._core.graph.parts import parts_of
from jaxdr._core.linalg.eigen import UNSOLVED
from jaxdr._core.linalg.lowest import lowest_eigenpairs
from jaxdr._core.method.direct import direct_method
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.values.names import Named
from jaxdr._core.values.numerics import take, top_k
from jaxdr._core.values.records import kept, record, static
from jaxdr._core.values.status import Status, Trouble, any_non_finite, status_of
from jaxdr._core.values.tracing import bucket, is_concrete
from jaxdr.embedding.lle._dissection import N_PARTS, dissected_factors, dissection
from jaxdr.embedding.lle._factors import band_factors, band_order, dense_factors
from jaxdr.embedding.lle._misfit import Misfit
from jaxdr.embedding.lle._weights import mixture_weights
from jaxdr.neighbors import _ready as ready
from jaxdr.neighbors._graph import exact_graph
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._search import find

__all__ = ["LLE", "fit", "transform"]

_DISCONNECTED = Trouble(
    "disconnected",
    "The neighbour graph has $n_parts parts, so the first axes only tell them apart. Raise "
    "n_neighbors, or fit each part alone.",
)
_COLLAPSED = Trouble(
    "collapsed",
    "The embedding has collapsed: a few rows hold most of an axis's variance. Raise n_neighbors "
    "or reg, drop outliers, or use isomap.",
)
_DEGENERATE = Trouble(
    "degenerate",
    "Some groups of rows have no neighbours outside their own group, so an axis can be flat on "
    "each at no cost. Raise n_neighbors.",
)
_TINY_REG = Trouble(
    "tiny_reg",
    "reg is so small that rounding can decide the weights, and so the axes. Raise it to 1e-5 or "
    "more, or pass float64 under jax_enable_x64.",
)
_SINGULAR = _TINY_REG._replace(name="singular_weights", fatal=True)
_ALWAYS_DENSE = 4096
"""Up to this many rows, a band or a dissection saves far less time than it takes to compile."""
_MOST_OPERATIONS = 1.5e8
"""Floating-point operations a row, past which factoring is slower than iterating."""


@record(saved_as="lle.LLE")
class LLE(Named):
    """The result of `fit`.

    Attributes:
        embedding: (n, d) orthonormal columns that sum to 0.
        reconstruction_error: Σi |yi - Σj wij yj|²
        n_parts: Of the neighbour graph.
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
    _metric: Metric = EUCLIDEAN


def _rows(x: Any, name: str, given: Given) -> Any:
    if ready.metric_with_graph(given).name == "precomputed":
        raise ValueError("LLE rebuilds each row from its neighbours, so x must hold the rows.")
    return takes.rows(2, sparse=True, metric=ready.metric_with_graph).run(x, name, given)


_Rows = Annotated[Any, rows_check("dense or sparse rows", _rows)]


@direct_method
def fit(
    x: _Rows,
    n_components: takes.UnderRows = 2,
    *,
    n_neighbors: takes.UnderRows = 12,
    reg: takes.Positive = 1e-3,
    graph: ready.Lists = None,
    max_bytes: takes.Bytes = DEFAULT_MAX_BYTES,
) -> LLE:
    """Embed rows so that each stays the same mixture of its neighbours (Roweis and Saul 2000).

    Weights that sum to 1 rebuild each row from its k nearest. Y then minimises
    Σi |yi - Σj wij yj|², with Y'1 = 0 and Y'Y = I. The weights take O(nk²(D + k)) time. If the
    graph fits in a band of width b, as a surface's does with b near sqrt(nk), the rest takes
    O(nb²) time and O(nb) memory. Otherwise it takes O(s³) time and O(ns) memory for the s rows that
    border its parts. Where that is too much, an iterative solver needs O(n(k + d)) memory.
    `jax.grad` works through the fit, for `x` and `reg`, with the neighbours held fixed.

    Args:
        x: (n, D) rows, dense or sparse.
        n_components: d, less than n.
        n_neighbors: k.
        reg: The ridge on the weights, as a share of the trace of the neighbours' Gram matrix.
        graph: Ready `Neighbors` of these rows, k or more. `transform` searches by its metric.
        max_bytes: The most memory for a matrix's factors. Past it, the solver iterates.

    Examples:
        >>> from jaxdr import lle
        >>> model = lle.fit([[0], [1], [2], [5]], 1, n_neighbors=2)
        >>> print(model.embedding.round(1).T)
        [[-0.5 -0.3  0.   0.8]]
    """
    n, k = len(x), n_neighbors
    n_numbers = 2 * min(n, block_rows(k * k)) * k * k + 4 * n * n_components
    check_room(n_numbers * x.dtype.itemsize, "This LLE", "Lower n_neighbors or n_components")
    found, nodes = exact_graph(x, graph._metric if graph else EUCLIDEAN, k, graph)
    parts, n_parts = parts_of(found.indices, np.arange(n, dtype=np.int32)[:, None], n)
    places, sizes = _layout(x, found, parts, max_bytes / x.dtype.itemsize)
    return _fit(x, found, nodes, reg, n_parts, places, sizes, n_components)


@row_wise()
def transform(model: takes.Model[LLE], x: takes.NewAnyRows) -> Array:
    """Place new rows (m, D) at the mixture of their k nearest training rows that rebuilds them."""
    return _placed(model, x, find(model._metric, model._rows, x, model._n_neighbors).indices)


def _layout(x: Any, found: Neighbors, parts: Array, most_numbers: float) -> tuple[Any, Any]:
    """The rows' places, and the sizes of the factors that take the fewest operations.

    Those are none for a dense matrix, a band's width, or a dissection's two. None means to iterate.
    """
    n = len(parts)
    dense = () if 3 * n**2 <= most_numbers else None
    if not is_concrete(found.indices) or (dense is not None and n <= _ALWAYS_DENSE):
        return None, dense
    places, span = band_order(found.indices, lax.stop_gradient(found.distances), parts)
    band = bucket(max(int(span), 32), 8)
    # Operations a row, numbers held, places and sizes.
    options: list[Any] = [
        (n**2 * 2 / 3, 3 * n**2, None, ()),
        (10 * band**2, 8 * n * band, places, (band,)),
    ]
    if band > n / 16 and not is_sparse(x) and is_concrete(x):
        groups, ranks, counts = map(
            np.asarray, dissection(x, found.indices, _anchors(found.indices))
        )
        size, border = (bucket(max(int(each), 32), 16) for each in (counts[:-1].max(), counts[-1]))
        cost = (2 * N_PARTS * size**2 * (border + size / 3) + border**3 * 2 / 3) / n
        held = 2 * N_PARTS * size * (size + border) + 3 * border**2
        options.append((cost, held, groups * size + ranks, (size, border)))
    fitting = [each for each in options if each[0] <= _MOST_OPERATIONS and each[1] <= most_numbers]
    return min(fitting, key=lambda each: each[0])[2:] if fitting else (None, None)


@compiled
def _fit(
    x: Array,
    found: Neighbors,
    nodes: Nodes,
    reg: Array,
    n_parts: Array,
    places: Any,
    sizes: Any,
    d: int,
) -> LLE:
    indices = found.indices
    weights = mixture_weights(None, x, indices, reg)
    fixed = lax.stop_gradient(weights)
    factors: Any = None
    if sizes == ():
        factors = dense_factors(indices, fixed)
    elif sizes is not None:
        factor: Any = band_factors if len(sizes) == 1 else dissected_factors
        factors = factor(indices, fixed, places, *sizes)
    misfit = Misfit(indices, weights)
    pairs = lowest_eigenpairs(misfit, d, factors)
    flags = {
        _SINGULAR: any_non_finite(fixed),
        _TINY_REG: reg < 50 * jnp.finfo(x.dtype).eps,
        _DISCONNECTED: n_parts > 1,
        _DEGENERATE: (n_parts == 1) & ~_has_one_sink(indices),
        _COLLAPSED: _is_collapsed(lax.stop_gradient(pairs.vectors)),
        UNSOLVED: ~pairs.converged,
    }
    error = jnp.square(misfit.residuals(pairs.vectors)).sum()
    results = nodes.shared(pairs.vectors), error, n_parts, status_of(flags, found.status)
    return LLE(*results, x, reg, indices.shape[1], found._metric or EUCLIDEAN)


def _has_one_sink(indices: Array) -> Array:
    """Whether some row can be reached from every row, going from rows to their neighbours."""
    # The least row that each row reaches. The greatest of those lies in a group with no way out.
    rows = jnp.arange(len(indices), dtype=jnp.int32)
    sink = _least_reached(rows, indices).max()
    return ~_least_reached((rows != sink).astype(jnp.int32), indices).any()


@compiled
def _anchors(indices: Array) -> Array:
    """Marks a row in every group that has no way out, and few others."""
    rows = jnp.arange(len(indices), dtype=jnp.int32)
    return _least_reached(rows, indices) == rows


def _least_reached(labels: Array, indices: Array) -> Array:
    def spread(state: tuple[Array, Array]) -> tuple[Array, Array]:
        lowered = jnp.minimum(state[0], take(state[0], indices).min(axis=1))
        return lowered, (lowered < state[0]).any()

    return bounded_while(lambda state: state[1], spread, (labels, jnp.array(True)), len(labels))[0][
        0
    ]


def _is_collapsed(embedding: Array) -> Array:
    """Whether 1% of the rows hold over half of an axis's variance. Small sets are let off."""
    n = len(embedding)
    largest = top_k(jnp.square(embedding.T).astype(jnp.float32), math.ceil(n / 100))[0]
    return (largest.sum(axis=1) > 0.5).any() & (n >= 20)


@compiled
def _placed(model: LLE, x: Array, indices: Array) -> Array:
    weights = mixture_weights(x, model._rows, indices, model._reg)
    return (weights[..., None] * take(model.embedding, indices)).sum(axis=1)
