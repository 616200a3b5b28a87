"""From what users have to checked, padded arrays and settings, and back to their results."""

from jaxdr._core.arrays.derivatives import no_derivative, refuse_derivative
from jaxdr._core.checks.boundary import public
from jaxdr._core.checks.call import MOST_NUMBERED, Inputs
from jaxdr._core.checks.detail import (
    keep_batch,
    keep_eigenvalues,
    keep_relations,
    use_float64_for,
)
from jaxdr._core.checks.frames import (
    column_positions,
    columns_of,
    is_frame,
    names_of,
    refuse_container,
)
from jaxdr._core.checks.inputs import as_host_matrix, as_matrix, as_vector, with_shape
from jaxdr._core.checks.labels import as_clusters, as_labels, check_row_order
from jaxdr._core.checks.layers import layer
from jaxdr._core.checks.masks import as_fitted, n_training_rows, without_masked_rows
from jaxdr._core.checks.metrics import BAD_METRIC, EUCLIDEAN, as_metric, as_rows, refuse_discrete
from jaxdr._core.checks.optimizers import as_optimizer
from jaxdr._core.checks.settings import (
    as_choice,
    as_count,
    as_count_or_share,
    as_function,
    as_key,
    as_max_iter,
    as_n_landmarks,
    as_number,
    check_class,
    check_function,
    check_single,
    count_under_rows,
    count_up_to_rows,
    is_exactly,
    out_of_range,
)
from jaxdr._core.checks.sparse_input import (
    as_dense_or_sparse,
    as_sparse,
    locate,
    sparse_columns,
    status_for_squares,
)
from jaxdr._core.checks.sparse_metrics import as_any_rows, n_stored
from jaxdr._core.checks.vocabulary import heaviest_words
from jaxdr._core.checks.weights import BAD_WEIGHTS, are_bad, with_slack
from jaxdr._core.runtime.memory import DEFAULT_MAX_BYTES, check_memory, check_room
from jaxdr._core.values.names import named
from jaxdr._core.values.status import (
    DIVERGED,
    NON_FINITE,
    OVERFLOW,
    UNDERFLOW,
    all_clear,
    any_non_finite,
    checked,
    failed,
    nan_where,
    refuse_failure,
)
from jaxdr._core.values.tracing import is_concrete
