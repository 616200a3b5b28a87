"""Array primitives: blocks of rows, bounded loops, and arithmetic that keeps float32 right."""

from jaxdr._core.arrays.blocks import (
    across,
    arg_min,
    block_rows,
    map_blocks,
    map_small,
    materialize,
    order_of,
    over_selected,
    positions_of,
    running_count,
    sum_blocks,
)
from jaxdr._core.arrays.derivatives import in_own_rule, without_derivative_if
from jaxdr._core.arrays.loops import (
    UNFINISHED,
    bounded_while,
    branch,
    most_in_batch,
    static_if_known,
)
from jaxdr._core.arrays.medians import label_medians
from jaxdr._core.arrays.rows import map_rows, numbers_for_each, of_all_devices
from jaxdr._core.arrays.samples import sample_by_label
from jaxdr._core.arrays.sums import (
    column_deviation,
    column_mean,
    down,
    label_means,
    label_sums,
    label_totals,
    sum_by_label,
)
from jaxdr._core.arrays.top_k import top_few, top_k
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr._core.runtime.devices import on_every_device
from jaxdr._core.runtime.platforms import takes_plain_form, tuning
from jaxdr._core.values.numerics import (
    as_floats,
    derivative,
    fixed_noise,
    float_for,
    heaviest_row,
    largest_size,
    lengths,
    matmul,
    n_valid,
    power_of_two,
    rough_center,
    safe_divide,
    safe_sqrt,
    scrambled,
    spread_rows,
    take,
    times_square,
    unit_rows,
    valid_mask,
)
from jaxdr._core.values.records import record, static
from jaxdr._core.values.tracing import bucket, ceil_div, readable
from jaxdr._core.values.transfer import to_device
