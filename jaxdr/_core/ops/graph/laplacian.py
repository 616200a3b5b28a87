"""The normalised Laplacian of a graph, and its lowest eigenpairs."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.checks.settings import as_count
from jaxdr._core.ops.graph.graph import Affinities, Graph, degrees_of, edge_sums
from jaxdr._core.ops.linalg.eigenpairs import Eigenpairs
from jaxdr._core.ops.linalg.lowest import lowest_eigenpairs
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr._core.runtime.kinds import in_kind
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.values.numerics import Scalar, matmul, power_of_two, take, valid_mask
from jaxdr._core.values.records import record
from jaxdr._core.values.status import nan_where
from jaxdr._core.values.tracing import is_concrete


@in_kind
@at_full_precision
def laplacian_eigenpairs(graph: Graph, k: int, *, loops: Scalar = 0.0) -> Eigenpairs:
    """The `k` lowest eigenvalues of I - D^-½ W D^-½ and their vectors, without the trivial pair.

    W holds the graph's weights, none negative, and on its diagonal `loops`: one number, or one for
    each row. D holds its row sums. A graph with p connected components, of which a row without
    edges is one, has p - 1 more eigenvalues of 0. Memory is O(edges + nk). Derivatives are as in
    `top_eigenpairs`.

    Examples:
        >>> from jaxdr import toolkit
        >>> chain = toolkit.Graph.from_scipy([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
        >>> print(toolkit.laplacian_eigenpairs(chain, 2).values.round(2))
        [1. 2.]
    """
    graph = graph._graph if isinstance(graph, Affinities) else graph
    if not isinstance(graph, Graph):
        raise TypeError(f"graph is a {type(graph).__name__}. Make a toolkit.Graph from it.")
    if is_concrete(graph) and np.min(np.asarray(graph._weights)) < 0:
        raise ValueError("graph has negative weights, but a Laplacian needs affinities, 0 or more.")
    k = as_count(k, "k", 1, graph.n_rows - 1, "one less than the rows")
    return lowest_among(graph, k, None, loops)


def with_faint_loops(degrees: Array) -> Array:
    """A row without edges gets one to itself, and so is a part of its own."""
    return jnp.where(
        degrees == 0, jnp.finfo(degrees.dtype).eps * power_of_two(degrees.max()), degrees
    )


@compiled
def lowest_among(graph: Graph, k: int, is_node: Array | None, loops: Scalar = 0.0) -> Eigenpairs:
    """`laplacian_eigenpairs` of the marked rows, or of all. The others must have no edges."""
    degrees = nan_where(with_faint_loops(degrees_of(graph) + loops), graph._weights.min() < 0)
    pairs = lowest_eigenpairs(_Laplacian(graph, degrees, is_node), k)
    return replace(pairs, values=-pairs.values, _mixing=-pairs._mixing)


@record
class _Laplacian:
    graph: Graph
    degrees: Array
    is_node: Array | None

    @property
    def trivial(self) -> Array:
        is_node = valid_mask(self.degrees, self.is_node)
        return (jnp.sqrt(self.degrees / self.degrees.sum(where=is_node)) * is_node)[:, None]

    @property
    def bound(self) -> float:
        return 2.0

    def apply(self, block: Array) -> Array:
        # Summing differences keeps the digits of an eigenvalue that 1 - λ would round away.
        scale = lax.rsqrt(self.degrees)[:, None]
        values = block * scale
        own = take(values, self.graph._owners)
        image = edge_sums(self.graph, lambda j, w: w[:, None] * (own - take(values, j))) * scale
        if self.is_node is None:
            return image
        return jnp.where(self.is_node[:, None], image, self.bound * block)

    def energy(self, block: Array) -> Array:
        return matmul(block.T, self.apply(block))
