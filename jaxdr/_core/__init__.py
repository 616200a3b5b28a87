"""What every method imports: `checks`, `loop` and `ops`, and the types that pass among them."""

from jaxdr._core.checks.inputs import ArrayLike, TableLike
from jaxdr._core.checks.masks import RowMask
from jaxdr._core.checks.metrics import Metric, MetricLike
from jaxdr._core.checks.sizes import Work
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.ops.graph.graph import Graph
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.roles import Role
from jaxdr._core.sparse import SparseRows
from jaxdr._core.sparse._rows import Rows
from jaxdr._core.values.names import Named
from jaxdr._core.values.numerics import Boolean, Count, Scalar, Valid
from jaxdr._core.values.printing import unicode_pattern
from jaxdr._core.values.records import (
    along,
    aside,
    kept,
    outcome,
    per_column,
    per_row,
    record,
    static,
)
from jaxdr._core.values.status import Flag, Status, status_of
from jaxdr._core.values.tracing import PyTree
