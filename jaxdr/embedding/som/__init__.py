"""Self-organising maps: a grid of prototypes, on which neighbours are alike."""

from jaxdr.embedding.som._fit import finish, fit, init, loss, prepare, step
from jaxdr.embedding.som._inspect import (
    predict,
    quantization_error,
    topographic_error,
    transform,
    u_matrix,
)
from jaxdr.embedding.som._records import SOM, Problem

__all__ = [
    "SOM",
    "Problem",
    "fit",
    "transform",
    "predict",
    "u_matrix",
    "quantization_error",
    "topographic_error",
    "prepare",
    "init",
    "step",
    "loss",
    "finish",
]
