"""The autoencoder: a network that squeezes rows through a few numbers, and rebuilds them."""

from jaxdr.embedding.autoencoder._fit import finish, fit, init, loss, prepare, step
from jaxdr.embedding.autoencoder._records import Autoencoder
from jaxdr.embedding.autoencoder._transform import inverse_transform, transform

__all__ = [
    "Autoencoder",
    "fit",
    "transform",
    "inverse_transform",
    "prepare",
    "init",
    "step",
    "loss",
    "finish",
]
