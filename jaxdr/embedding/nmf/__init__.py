"""Non-negative matrix factorisation: each row as a weighted sum of components."""

from jaxdr.embedding.nmf._fit import finish, fit, init, loss, prepare, step
from jaxdr.embedding.nmf._records import NMF, Factors, Problem
from jaxdr.embedding.nmf._transform import inverse_transform, top_words, transform

__all__ = [
    "NMF",
    "Problem",
    "Factors",
    "fit",
    "transform",
    "inverse_transform",
    "top_words",
    "prepare",
    "init",
    "step",
    "loss",
    "finish",
]
