"""The weights W of the neighbour graph."""

from jaxdr._core import ArrayLike, MetricLike, SparseRows, checks, ops
from jaxdr.embedding._fuzzy_set import fuzzy_simplicial_set
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._ready import (
    graph_inputs,
)


@checks.public
def affinities(
    x: ArrayLike | None,
    n_neighbors: int = 15,
    *,
    metric: MetricLike = "euclidean",
    recall: float | None = None,
    graph: Neighbors | None = None,
    labels: ArrayLike | None = None,
) -> SparseRows:
    """The symmetric (n, n) weights w_ij = a + b - ab, from those that i and j give each other.

    A row gives each of its k nearest exp(-(d - ρ) / σ), with ρ its least distance above 0, and σ
    such that they sum to log2(k + 1). The arguments are those of `fit`.

    Examples:
        >>> from jaxdr import umap
        >>> print(umap.affinities([[0], [1], [3]], 2).todense().round(2))
        [[0.   1.   0.83]
         [1.   0.   1.  ]
         [0.83 1.   0.  ]]
    """
    inputs = checks.Inputs()
    data = graph_inputs(
        inputs, x, n_neighbors=n_neighbors, at_most=True, metric=metric, recall=recall, graph=graph
    )
    weights = fuzzy_simplicial_set(inputs, data, labels, keeps_duplicates=True)[0]
    return inputs.result(ops.as_affinities(weights))
