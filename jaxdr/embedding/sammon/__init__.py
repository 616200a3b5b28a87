"""Sammon mapping: points that keep the rows' distances, the short ones above all."""

from jaxdr.embedding.sammon._fit import finish, fit, init, loss, prepare, step
from jaxdr.embedding.sammon._records import Problem, Sammon
from jaxdr.embedding.sammon._transform import transform

__all__ = ["Sammon", "Problem", "fit", "transform", "prepare", "init", "step", "loss", "finish"]
