"""The one type for a symmetric, weighted graph."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arrays.blocks import fold_terms
from jaxdr._core.arrays.sums import run_sums
from jaxdr._core.checks.boundary import with_flags
from jaxdr._core.checks.inputs import ArrayLike, as_matrix, check_symmetric, with_shape
from jaxdr._core.checks.neighbor_lists import as_neighbor_lists
from jaxdr._core.checks.settings import check_single
from jaxdr._core.checks.sparse_input import as_sparse
from jaxdr._core.ops.graph.components import connected_components
from jaxdr._core.ops.graph.layout import both_ways
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr._core.runtime.devices import mesh_of
from jaxdr._core.runtime.kinds import in_kind, is_numpy_kind, to_jax, to_numpy
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.sparse import SparseRows, add_at, entries
from jaxdr._core.sparse._rows import as_csr, from_csr
from jaxdr._core.values.numerics import take
from jaxdr._core.values.records import outcome, record, static
from jaxdr._core.values.tracing import ceil_div, is_concrete, is_traced


def _mean(a: Array, b: Array) -> Array:
    return a / 2 + b / 2


@record(saved_as="jaxdr.Graph")
class Graph:
    """Symmetric weighted edges among `n_rows` rows, none from a row to itself.

    It passes through `jax.jit`, `jax.vmap` and `jax.grad`. The layout is private: make one with
    `from_neighbors` or `from_scipy`.

    Examples:
        >>> from jaxdr import neighbors, toolkit
        >>> graph = toolkit.Graph.from_neighbors(neighbors.search([[0], [1], [5]], 1))
        >>> graph.to_scipy().toarray().tolist()
        [[0.0, 1.0, 0.0], [1.0, 0.0, 4.0], [0.0, 4.0, 0.0]]
        >>> graph.sum_edges(lambda weight: weight).tolist()
        [1.0, 5.0, 4.0]
    """

    _owners: Array
    """(chunks,): the row that each chunk's edges leave."""
    _targets: Array
    """(WIDTH, chunks). Padding leads back to its owner, with weight 0."""
    _weights: Array = outcome()
    """(WIDTH, chunks)"""
    n_rows: int = static()

    @staticmethod
    @in_kind
    @at_full_precision
    def from_neighbors(
        neighbors: Any,
        weights: ArrayLike | None = None,
        *,
        combine: Callable[[Array, Array], Array] = _mean,
    ) -> "Graph":
        """An edge wherever either row lists the other.

        Args:
            neighbors: The result of `neighbors.search(x, k)`, without queries.
            weights: (n, k), one for each listed neighbour; by default their distances.
            combine: A symmetric function that makes one weight from two, where both rows list each
                other; by default the mean.
        """
        found = as_neighbor_lists(neighbors, "neighbors")
        weights = found.distances if weights is None else as_matrix(weights, "weights")
        weights = with_shape(weights, "weights", found.indices.shape)
        return with_flags(undirected(found.indices, weights, combine), found.status)

    @staticmethod
    @in_kind
    def from_scipy(matrix: ArrayLike) -> "Graph":
        """An edge for each nonzero of a symmetric matrix, but for those on its diagonal.

        Under a trace, it takes only what `tsne.affinities` or `umap.affinities` returns.
        """
        return graph_of(matrix, "matrix")

    def to_scipy(self) -> Any:
        """The weights as a `scipy.sparse.csr_array`. An edge of weight 0 is a stored zero."""
        import scipy.sparse  # here, to keep `import jaxdr` quick

        check_single(self, self._owners.ndim == 1, "to_scipy takes one graph")
        owners, targets = np.broadcast_arrays(self._owners, self._targets)
        is_edge = owners != targets
        edges = np.asarray(self._weights)[is_edge], (owners[is_edge], targets[is_edge])
        return scipy.sparse.csr_array(edges, (self.n_rows, self.n_rows))

    @at_full_precision
    def sum_edges(self, function: Callable[..., Array], values: ArrayLike | None = None) -> Array:
        """For each row i, the sum over its edges of `function(w_ij, values[i], values[j])`.

        Without `values`, the function gets the weight alone. Each edge counts at both of its ends.
        """
        sums = to_jax(self)._sum_edges(function, None if values is None else jnp.asarray(values))
        return to_numpy(sums) if is_numpy_kind(self, values) else sums

    def _sum_edges(self, function: Callable[..., Array], values: Array | None) -> Array:
        if values is not None and values.shape[:1] != (self.n_rows,):
            raise ValueError(f"values needs {self.n_rows} rows, but has shape {values.shape}.")

        own = None if values is None else take(values, self._owners)

        def term(targets: Array, weights: Array) -> Array:
            ends: Any = () if values is None else (own, take(values, targets))
            is_edge = targets != self._owners
            # The gradient must not see the padding either, where a square root's would be NaN.
            edges = (jnp.where(is_edge, a.T, lax.stop_gradient(a.T)).T for a in (weights, *ends))
            return jnp.where(is_edge, jax.vmap(function)(*edges).T, 0).T

        return edge_sums(self, jax.jit(term, inline=True))

    @in_kind
    @at_full_precision
    def parts(self) -> tuple[Array, Array]:
        """Each row's connected part, numbered in the order of their first rows, and how many."""
        return connected_components(self._targets, self._owners, self.n_rows)


def graph_of(matrix: ArrayLike, name: str) -> Graph:
    """`Graph.from_scipy`, for the argument of this name."""
    if isinstance(matrix, Affinities) and is_traced():
        return matrix._graph
    sparse = as_sparse(matrix, name)
    check_symmetric(sparse.to_scipy(), name)
    weights, targets, owners = map(np.asarray, entries(sparse))
    is_edge = (weights != 0).T & (owners != targets.T)
    parts: Any = owners, np.where(is_edge, targets.T, owners), weights.T * is_edge
    owners, targets, weights = jax.device_put(parts)
    return Graph(owners, targets, weights, len(sparse))


def undirected(indices: Array, weights: Array, combine: Callable[..., Array] = _mean) -> Graph:
    """`Graph.from_neighbors`, for lists that have been checked."""
    owners, targets, weights = both_ways(indices, weights, combine)
    return Graph(owners, targets, weights, len(indices))


@record(saved_as="jaxdr.Affinities")
class Affinities(SparseRows):
    """A symmetric matrix of edge weights, which also works as a `Graph`."""

    _graph: Graph = outcome()

    __repr__ = SparseRows.__repr__

    @property
    def n_rows(self) -> int:
        """As in `Graph`."""
        return self._graph.n_rows

    def sum_edges(self, function: Callable[..., Array], values: ArrayLike | None = None) -> Array:
        """As in `Graph`."""
        return self._graph.sum_edges(function, values)

    def parts(self) -> tuple[Array, Array]:
        """As in `Graph`."""
        return self._graph.parts()


def as_affinities(p: Graph) -> Affinities:
    """The matrix of the weights. The host sorts many edges far sooner than XLA does."""
    matrix = from_csr(as_csr(p.to_scipy(), "p")) if is_concrete(p) else _sorted_rows(p)
    return Affinities(*entries(matrix), matrix.shape, p)


@compiled
def _sorted_rows(p: Graph) -> SparseRows:
    n, weights = p.n_rows, p._weights.T
    rows = jnp.broadcast_to(p._owners[:, None], weights.shape)
    columns = jnp.where(weights == 0, n, p._targets.T)
    _, columns, values = lax.sort((rows.ravel(), columns.ravel(), weights.ravel()), num_keys=2)
    return SparseRows(
        values.reshape(rows.shape), columns.reshape(rows.shape) % n, p._owners, (n, n)
    )


def reweighted(graph: Graph, function: Callable[..., Array], values: Array | None = None) -> Graph:
    """The same edges, with a symmetric, elementwise `function(w_ij, values[i], values[j])`."""
    ends = () if values is None else (take(values, graph._owners), take(values, graph._targets))
    is_edge = graph._targets != graph._owners
    return replace(graph, _weights=jnp.where(is_edge, function(graph._weights, *ends), 0))


def degrees_of(graph: Graph) -> Array:
    """The sum of each row's weights."""
    return sum_by_owner(graph, graph._weights.sum(axis=0))


def edge_squares(y: Array, p: Graph) -> Array:
    """The squared length of each edge in the map y."""
    return jnp.asarray(sum((take(axis, p._owners) - take(axis, p._targets)) ** 2 for axis in y.T))


def edge_sums(graph: Graph, term: Callable[[Array, Array], Array]) -> Array:
    """Σ `term(targets, weights)` for each row. It gets one slot of every chunk, padding and all."""
    # Written out, the slots fuse into one loop.
    return sum_by_owner(graph, sum(map(term, graph._targets, graph._weights)))


def weighted_sums(graph: Graph) -> Callable[[Array], Array]:
    """y -> W y, without a derivative. On a CPU it skips the last chunks, which are padding."""
    n_chunks = len(graph._owners)
    if not tuning().is_cpu or mesh_of(graph) is not None:
        sums, slots = _chunk_sums(graph), list(zip(graph._targets, graph._weights, strict=True))
        return lambda y: sums(jnp.asarray(sum(w[:, None] * take(y, j) for j, w in slots)))
    size = ceil_div(n_chunks, int(np.clip(n_chunks // 512, 1, 16)))
    owners, targets, weights = (
        jnp.moveaxis(
            jnp.pad(part, ((0, 0), (0, -n_chunks % size))).reshape(len(part), -1, size), 1, 0
        )
        for part in (graph._owners[None], graph._targets, graph._weights)
    )
    n_used = jnp.where(weights.any(axis=(1, 2)), jnp.arange(len(weights)) + 1, 0).max()

    def times(y: Array) -> Array:
        def add_block(block: Array, sums: Array) -> Array:
            def add_slot(total: Array, slot: tuple[Array, Array]) -> Array:
                return total + slot[1][:, None] * take(y, slot[0])

            nothing = jnp.zeros((size, y.shape[1]), y.dtype)
            per_chunk = fold_terms(add_slot, nothing, (targets[block], weights[block]))
            return add_at(sums, owners[block, 0], per_chunk)

        return lax.fori_loop(0, n_used, add_block, jnp.zeros_like(y))

    return times


def sum_by_owner(graph: Graph, per_chunk: Any) -> Array:
    """Add up, for each row, what was computed for its chunks."""
    return _chunk_sums(graph)(lax.optimization_barrier(per_chunk))


def _chunk_sums(graph: Graph) -> Callable[[Array], Array]:
    return run_sums(graph._owners, graph.n_rows, graph.n_rows // len(graph._targets) + 2)
