"""The autoencoder: a network that squeezes rows through a few numbers, and rebuilds them."""

from jaxdr.embedding.autoencoder._fit import (
    finish,
    fit,
    init,
    inverse_transform,
    loss,
    prepare,
    step,
    transform,
)
from jaxdr.embedding.autoencoder._records import Autoencoder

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
