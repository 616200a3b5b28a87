"""The pieces that the built-in methods are made of, for writing a new one."""

from jaxdr._core.arrays.rows import map_rows, sum_rows
from jaxdr._core.loop.direct import direct_method
from jaxdr._core.loop.gradient import GradientMethod, gradient_method
from jaxdr._core.loop.iterative import IterativeMethod, iterative_method
from jaxdr._core.ops.geometry.distances import pairwise
from jaxdr._core.ops.geometry.kernels import kernel_matrix
from jaxdr._core.ops.graph.graph import Graph
from jaxdr._core.ops.graph.laplacian import laplacian_eigenpairs
from jaxdr._core.ops.linalg.eigen import top_eigenpairs
from jaxdr._core.ops.linalg.eigenpairs import Eigenpairs
from jaxdr._core.ops.pairs.checked import EdgeSampler, edge_sum, pair_sum
from jaxdr._core.values.records import record

__all__ = [
    "gradient_method",
    "iterative_method",
    "direct_method",
    "record",
    "pairwise",
    "kernel_matrix",
    "edge_sum",
    "pair_sum",
    "map_rows",
    "sum_rows",
    "top_eigenpairs",
    "laplacian_eigenpairs",
    "Graph",
    "EdgeSampler",
    "Eigenpairs",
    "GradientMethod",
    "IterativeMethod",
]
