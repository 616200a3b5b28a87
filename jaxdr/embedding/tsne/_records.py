"""The fitted map."""

from jax import Array

from jaxdr._core import Metric, Named, RowMask, Rows, Status, per_row, record, static
from jaxdr.embedding.tsne._kernel import MapKernel


@record(saved_as="tsne.TSNE")
class TSNE(Named):
    """The result of `fit`.

    Attributes:
        embedding: (n, d)
        loss: KL(P‖Q), plus the penalty if there is one.
        n_iter: The steps taken.
        converged: Whether the whole schedule has run. The map has no optimum: it keeps expanding.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    embedding: Array = per_row()
    loss: Array
    n_iter: Array
    converged: Array
    status: Status
    _rows: Rows = per_row()
    """The training rows, for `transform`; none of them if the distances were precomputed."""
    _metric: Metric
    _kernel: MapKernel
    _mesh_size: int | None = static()
    _mask: RowMask | None = None
