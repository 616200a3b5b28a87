"""The toolkit's sums over edges and over pairs, with the checks of a public call."""

from collections.abc import Callable
from typing import Literal

from jax import Array

from jaxdr._core.checks.boundary import public
from jaxdr._core.checks.inputs import ArrayLike, as_matrix
from jaxdr._core.execution.contexts import at_full_precision
from jaxdr._core.execution.kinds import is_numpy_kind, to_jax, to_numpy
from jaxdr._core.ops.graph.graph import Affinities, Graph
from jaxdr._core.ops.pairs import all_pairs, edges
from jaxdr._core.ops.pairs.all_pairs import Summation, Summations, summations_for
from jaxdr._core.sparse import SparseRows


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
    graph, y = to_jax(graph._graph if isinstance(graph, Affinities) else graph), as_matrix(y, "y")
    if not isinstance(graph, Graph):
        raise TypeError(
            "graph must be a toolkit.Graph or the result of tsne.affinities or umap.affinities, "
            f"but is {type(graph).__name__}. Convert a symmetric matrix with Graph.from_scipy."
        )
    if len(y) != graph.n_rows:
        raise ValueError(f"y has {len(y)} rows, but graph has {graph.n_rows}. They must match.")
    total = edges.edge_sum(f, graph, y)
    return to_numpy(total) if wants_numpy else total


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
    methods, exact = summations_for(method, *y.shape).methods, Summation()
    if method == "auto" and exact not in methods:  # a bare number can carry no warning
        methods += (exact,)
    return all_pairs.pair_sum(f, y, len(y), Summations(methods))
