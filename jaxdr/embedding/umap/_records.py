"""The fitted map."""

from jax import Array

from jaxdr._core import (
    Metric,
    Named,
    RowMask,
    Rows,
    Status,
    per_row,
    record,
    static,
)
from jaxdr.embedding._curve import Curve
from jaxdr.neighbors._leaves import LeafIndex


@record(saved_as="umap.UMAP")
class UMAP(Named):
    """The result of `fit`.

    Attributes:
        embedding: (n, d). Copies of a row share its place.
        loss: That of `umap.loss`, with the penalty if there is one.
        n_iter: The epochs taken.
        converged: Whether the whole schedule has run.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    embedding: Array = per_row()
    loss: Array
    n_iter: Array
    converged: Array
    status: Status
    _rows: Rows = per_row()
    _metric: Metric
    _curve: Curve
    _n_neighbors: int = static()
    _index: LeafIndex | None = None
    _mask: RowMask | None = None
