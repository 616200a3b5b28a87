"""t-SNE: a map in which each row keeps its nearest neighbours."""

from jaxdr.embedding.tsne._affinities import affinities
from jaxdr.embedding.tsne._fit import Problem, finish, fit, init, loss, prepare, step
from jaxdr.embedding.tsne._records import TSNE
from jaxdr.embedding.tsne._transform import transform

__all__ = [
    "TSNE",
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
