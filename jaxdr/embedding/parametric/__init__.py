"""Parametric maps: a neural network that takes each row to its coordinates."""

from jaxdr.embedding.parametric._fit import Problem, finish, fit, init, loss, prepare, step
from jaxdr.embedding.parametric._transform import Parametric, transform

__all__ = ["Parametric", "Problem", "fit", "transform", "prepare", "init", "step", "loss", "finish"]
