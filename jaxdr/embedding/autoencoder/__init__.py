"""The autoencoder: a network that squeezes rows through a few numbers, and rebuilds them."""

from jaxdr.embedding._perceptron import Layer
from jaxdr.embedding.autoencoder._fit import Problem, finish, fit, init, loss, prepare, step
from jaxdr.embedding.autoencoder._records import Autoencoder, Network
from jaxdr.embedding.autoencoder._transform import inverse_transform, transform

__all__ = [
    "Autoencoder",
    "Problem",
    "Network",
    "Layer",
    "fit",
    "transform",
    "inverse_transform",
    "prepare",
    "init",
    "step",
    "loss",
    "finish",
]
