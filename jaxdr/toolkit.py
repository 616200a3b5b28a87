"""The pieces that the built-in methods are made of, for writing a new one."""

from jaxdr._core.execution.rows import map_rows, sum_rows
from jaxdr._core.geometry.distances import pairwise
from jaxdr._core.geometry.kernels import kernel_matrix
from jaxdr._core.graph.graph import Graph
from jaxdr._core.graph.laplacian import laplacian_eigenpairs
from jaxdr._core.linalg.eigen import top_eigenpairs
from jaxdr._core.method.direct import direct_method
from jaxdr._core.method.gradient import gradient_method
from jaxdr._core.method.iterative import iterative_method
from jaxdr._core.values.records import record

__all__ = [
    "gradient_method",
    "iterative_method",
    "direct_method",
    "record",
    "pairwise",
    "kernel_matrix",
    "map_rows",
    "sum_rows",
    "top_eigenpairs",
    "laplacian_eigenpairs",
    "Graph",
]
