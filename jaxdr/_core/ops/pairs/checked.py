"""The toolkit's sums over edges and pairs, and its sampler, with the checks of a public call."""

from collections.abc import Callable
from typing import Literal

import jax
import numpy as np
from jax import Array

from jaxdr._core.checks.boundary import public
from jaxdr._core.checks.inputs import ArrayLike, as_matrix
from jaxdr._core.checks.settings import as_count, as_key
from jaxdr._core.ops.graph.graph import Affinities, Graph
from jaxdr._core.ops.graph.nodes import Nodes
from jaxdr._core.ops.pairs import all_pairs, edges, sampler
from jaxdr._core.ops.pairs.all_pairs import Summation, Summations
from jaxdr._core.ops.pairs.elementwise import OfSquares
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr._core.runtime.kinds import is_numpy_kind, to_jax, to_numpy
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.records import record
from jaxdr._core.values.tracing import is_concrete


@at_full_precision
def edge_sum(f: Callable[[Array, Array], Array], graph: Graph | SparseRows, y: ArrayLike) -> Array:
    """Σ f(w_ij, s_ij) over the edges, in both directions, where s_ij = |y_i - y_j|².

    The derivative of `f` comes from autodiff, and each row then gathers its own gradient. Both the
    value and the gradient take O(edges · d) time.

    Args:
        f: A JAX function of one weight and one squared distance. It may close over traced values,
            and those have derivatives too.
        graph: A `Graph`, or what `tsne.affinities` or `umap.affinities` returns.
        y: (n, d) coordinates.

    Examples:
        >>> from jaxdr import toolkit
        >>> chain = toolkit.Graph.from_scipy([[0, 1, 0], [1, 0, 2], [0, 2, 0]])
        >>> float(toolkit.edge_sum(lambda w, s: w * s, chain, [[0], [1], [4]]))
        38.0
    """
    wants_numpy = is_numpy_kind(graph, y)
    graph = _as_graph(graph)
    total = edges.edge_sum(f, graph, _as_map(y, graph))
    return to_numpy(total) if wants_numpy else total


def _as_graph(graph: Graph | SparseRows) -> Graph:
    graph = to_jax(graph._graph if isinstance(graph, Affinities) else graph)
    if not isinstance(graph, Graph):
        raise TypeError(
            "graph must be a toolkit.Graph or the result of tsne.affinities or umap.affinities, "
            f"but is {type(graph).__name__}. Convert a symmetric matrix with Graph.from_scipy."
        )
    return graph


def _as_map(y: ArrayLike, graph: Graph) -> Array:
    y = as_matrix(y, "y")
    if len(y) != graph.n_rows:
        raise ValueError(f"y has {len(y)} rows, but graph has {graph.n_rows}. They must match.")
    return y


@public
def pair_sum(
    f: Callable[[Array], Array],
    y: ArrayLike,
    *,
    method: Literal["auto", "exact", "mesh", "tree"] = "auto",
) -> Array:
    """Σ f(s_ij) over all i ≠ j, where s_ij = |y_i - y_j|².

    The derivative of `f` comes from autodiff. The exact sum takes O(n²d) time, and the mesh and the
    tree about O(n). Those two need an `f` that is finite at 0. Their gradients are within a few
    percent of the exact one, unless the map is too wide for them.

    Args:
        f: A JAX function of one squared distance. It may close over traced values, and those have
            derivatives too.
        y: (n, d) coordinates.
        method: `"exact"`, `"mesh"` (d of 1 or 2), `"tree"` (d up to 3), or `"auto"`, which on
            each call takes the cheapest that is accurate for this `f` and this map.

    Examples:
        >>> from jaxdr import toolkit
        >>> float(toolkit.pair_sum(lambda s: s, [[0], [1], [4]]))
        52.0
    """
    y = as_matrix(y, "y")
    methods, exact = Summations.suited_to(method, *y.shape).methods, Summation()
    if method == "auto" and exact not in methods:  # a bare number can carry no warning
        methods += (exact,)
    return all_pairs.pair_sum(f, y, len(y), Summations(methods))


@record
class EdgeSampler:
    """Edge sampling and negative sampling on a weighted graph, as in UMAP and parametric maps.

    It holds 64 neighbours for each row, each as often as its weight says. Its results are always
    JAX arrays, since they are for use inside a loss.

    Examples:
        >>> import jax
        >>> from jaxdr import toolkit
        >>> pair = toolkit.EdgeSampler.from_graph(toolkit.Graph.from_scipy([[0, 3], [3, 0]]))
        >>> heads, tails, weights = pair.edges(jax.random.key(0), 4)
        >>> (heads + tails).tolist(), float(weights.sum())
        ([1, 1, 1, 1], 6.0)
    """

    _tables: sampler.EdgeSampler

    @staticmethod
    @at_full_precision
    def from_graph(graph: Graph | SparseRows) -> "EdgeSampler":
        """From a `Graph` without negative weights, or from what `umap.affinities` returns."""
        graph = _as_graph(graph)
        if is_concrete(graph) and np.min(graph._weights) < 0:
            raise ValueError("graph has negative weights, so edges cannot be drawn by them.")
        return EdgeSampler(sampler.EdgeSampler.of(graph, Nodes(n=graph.n_rows)))

    @at_full_precision
    def edges(self, key: Array, size: int) -> tuple[Array, Array, Array]:
        """A batch of rows i, neighbours j and weights v: Σ v f(i, j) estimates Σ w_ij f(i, j).

        The rows i are uniform, so they also serve as negative samples.
        """
        return self._tables.edges(as_key(key, "A batch"), as_count(size, "size"))

    @at_full_precision
    def estimate(
        self, attraction: OfSquares, repulsion: OfSquares, y: ArrayLike, key: Array
    ) -> Array:
        """An estimate of Σ w_ij attraction(s_ij) + Σ (d_i + d_j) / 2n · repulsion(s_ij).

        The second sum is over all pairs, and d holds the degrees. Every row of the map `y` draws 8
        neighbours and 12 negative samples, in O(nd) time. Both functions must be finite at 0.
        """
        phase_key, key = jax.random.split(as_key(key, "The estimate"))
        y, phase = _as_map(y, self._tables.graph), jax.random.bits(phase_key, (), np.uint8)
        return self._tables.sampled_sum(attraction, repulsion, y, phase, key)
