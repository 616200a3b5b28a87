"""The heavy operations that methods are made of, under the names that the field uses."""

from jaxdr._core.ops.geometry.bounds import Bounds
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
from jaxdr._core.ops.geometry.kernels import Kernel, KernelLike, kernel_block, log_gaussian
from jaxdr._core.ops.geometry.nearest import at_their_means, nearest_centers, where_defined
from jaxdr._core.ops.geometry.rulers import ruler_for
from jaxdr._core.ops.geometry.screening import expansion_error
from jaxdr._core.ops.geometry.seeds import plus_plus
from jaxdr._core.ops.geometry.sparse_centers import SparseCenters
from jaxdr._core.ops.geometry.vicinities import Vicinities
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
from jaxdr._core.ops.graph.laplacian import lowest_among, with_faint_loops
from jaxdr._core.ops.graph.layout import WIDTH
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
from jaxdr._core.ops.linalg.axes import axes_for_share, top_axes
from jaxdr._core.ops.linalg.eigen import UNSOLVED, operator_eigenpairs, top_eigenpairs
from jaxdr._core.ops.linalg.eigenpairs import Eigenpairs, leading_signs
from jaxdr._core.ops.linalg.gram import Axes, Projection, gram_axes, products_of, square_roots
from jaxdr._core.ops.linalg.linear import lower_inverses, solve_or_nan
from jaxdr._core.ops.linalg.lowest import lowest_eigenpairs
from jaxdr._core.ops.linalg.moments import Moments, sums_and_products, with_batch
from jaxdr._core.ops.linalg.principal import (
    PrincipalAxes,
    axes_of_moments,
    principal_axes,
    project,
    sparse_axes,
)
from jaxdr._core.ops.pairs.all_pairs import Summations, field_of, pair_sum
from jaxdr._core.ops.pairs.edges import edge_sum
from jaxdr._core.ops.pairs.elementwise import PROBES, width_of
from jaxdr._core.ops.pairs.mesh import fits_mesh
from jaxdr._core.ops.pairs.sampler import EdgeSampler
from jaxdr._core.ops.pairs.tiles import table_curvature, table_sum, tiles_shape
from jaxdr._core.ops.radius.pairs import pairs_within, regrouped
from jaxdr._core.ops.radius.ties import keep_ties
