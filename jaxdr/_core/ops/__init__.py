"""The heavy operations that methods are made of, and the arithmetic that keeps float32 right."""

from jaxdr._core.execution.blocks import (
    arg_min,
    block_rows,
    map_blocks,
    map_small,
    materialize,
    over_selected,
    positions_of,
    running_count,
    sum_blocks,
)
from jaxdr._core.execution.contexts import at_full_precision
from jaxdr._core.execution.derivatives import in_own_rule, without_derivative_if
from jaxdr._core.execution.devices import on_every_device
from jaxdr._core.execution.loops import (
    UNFINISHED,
    bounded_while,
    branch,
    most_in_batch,
    static_if_known,
)
from jaxdr._core.execution.platforms import tuning
from jaxdr._core.execution.programs import at_compile_time, careful_if_needed, in_turn, runs_long
from jaxdr._core.execution.progress import show_progress, stage
from jaxdr._core.execution.rows import map_rows, numbers_for_each
from jaxdr._core.execution.selection import top_k
from jaxdr._core.execution.sums import (
    column_deviation,
    column_mean,
    down,
    label_sums,
    label_totals,
    sum_by_label,
)
from jaxdr._core.ops.geometry.bounds import (
    Bounds,
    after_shift,
    gains_from_bounds,
    no_bounds,
    patched_means,
    reassigned,
)
from jaxdr._core.ops.geometry.distances import (
    FEW_COLUMNS,
    as_points,
    common_unit,
    distance_table,
    distances_to_within,
    on_sphere,
    paired,
    squared_distance,
    squared_distance_table,
)
from jaxdr._core.ops.geometry.duplicates import reordered, sorted_by_hash
from jaxdr._core.ops.geometry.index import index_of
from jaxdr._core.ops.geometry.kernels import (
    Kernel,
    KernelLike,
    as_kernel,
    default_width,
    kernel_block,
    kernel_values,
    log_gaussian,
    metric_for,
    with_width,
)
from jaxdr._core.ops.geometry.nearest import absent, at_their_means, nearest_centers, where_defined
from jaxdr._core.ops.geometry.rulers import Ruler, ruler_for
from jaxdr._core.ops.geometry.seeds import plus_plus
from jaxdr._core.ops.geometry.sparse_gaps import gap_of, quantum_for, stored_parts, whole_parts
from jaxdr._core.ops.graph.agglomeration import merges_of
from jaxdr._core.ops.graph.aggregation import Level, aggregated, first_level
from jaxdr._core.ops.graph.bridges import nearest_joined, shortest_bridges
from jaxdr._core.ops.graph.components import connected_components
from jaxdr._core.ops.graph.dendrogram import Dendrogram, dendrogram_of
from jaxdr._core.ops.graph.eigenmaps import eigenmaps_of_components, weighted_components
from jaxdr._core.ops.graph.forests import (
    cut_at,
    flattened,
    largest_first,
    min_at,
    nearest_marked,
    numbered,
    over_subtrees,
)
from jaxdr._core.ops.graph.graph import (
    as_affinities,
    degrees_of,
    edge_squares,
    reweighted,
    undirected,
)
from jaxdr._core.ops.graph.initializations import (
    in_map_units,
    pca_init,
    spectral_guess,
    spectral_init,
)
from jaxdr._core.ops.graph.laplacian import laplacian_eigenpairs, lowest_among, with_faint_loops
from jaxdr._core.ops.graph.layout import WIDTH
from jaxdr._core.ops.graph.linkages import Table, Ward
from jaxdr._core.ops.graph.local_moving import moved
from jaxdr._core.ops.graph.nodes import Nodes
from jaxdr._core.ops.graph.paths import relaxed, shortest_paths
from jaxdr._core.ops.graph.spanning import spanning_tree, useful_neighbors
from jaxdr._core.ops.graph.weights import (
    closeness,
    edge_ends,
    either,
    fuzzy_graph,
    in_own_unit,
    memberships,
    root_of,
)
from jaxdr._core.ops.linalg.eigen import UNSOLVED, operator_eigenpairs, top_eigenpairs
from jaxdr._core.ops.linalg.eigenpairs import Eigenpairs, leading_signs
from jaxdr._core.ops.linalg.gram import Axes, Projection, gram_axes, products_of, square_roots
from jaxdr._core.ops.linalg.linear import lower_inverses, solve_or_nan
from jaxdr._core.ops.linalg.lowest import lowest_eigenpairs
from jaxdr._core.ops.linalg.moments import (
    Moments,
    careful_moments,
    keep_strong_axes,
    merged,
    sums_and_products,
)
from jaxdr._core.ops.linalg.principal import (
    MOST_DENSE,
    PrincipalAxes,
    axes_of_moments,
    principal_axes,
    project,
    sparse_axes,
    with_spare_axes,
)
from jaxdr._core.ops.pairs.all_pairs import (
    Summations,
    first_accurate,
    is_inaccurate,
    pair_sum,
    summations_for,
)
from jaxdr._core.ops.pairs.edges import edge_sum
from jaxdr._core.ops.pairs.elementwise import PROBES, width_of
from jaxdr._core.ops.pairs.mesh import fits_mesh, interpolate, potential_of
from jaxdr._core.ops.pairs.sampler import (
    EdgeSampler,
    edge_sampler,
    negative_means,
    negative_sum,
    sampled_edges,
    sampled_sum,
)
from jaxdr._core.ops.pairs.tiles import field_at, table_curvature, table_sum, tiles_shape
from jaxdr._core.ops.radius.pairs import pairs_within, regrouped
from jaxdr._core.ops.radius.ties import keep_ties
from jaxdr._core.values.numerics import (
    derivative,
    fixed_noise,
    heaviest_row,
    lengths,
    matmul,
    n_valid,
    power_of_two,
    rough_center,
    safe_divide,
    safe_sqrt,
    spread_rows,
    take,
    times_square,
    unit_rows,
    valid_mask,
)
from jaxdr._core.values.tracing import bucket, ceil_div, is_on_host
