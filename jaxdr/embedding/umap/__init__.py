"""UMAP: a map in which neighbours attract, and all rows repel."""

from jaxdr.embedding.umap._affinities import affinities
from jaxdr.embedding.umap._fit import Problem, finish, fit, init, loss, prepare, step
from jaxdr.embedding.umap._records import UMAP
from jaxdr.embedding.umap._transform import transform

__all__ = [
    "UMAP",
    "Problem",
    "fit",
    "transform",
    "affinities",
    "prepare",
    "init",
    "step",
    "loss",
    "finish",
]
