"""The two halves of a fitted network, applied to new rows and to codes."""

from jax import Array

from jaxdr._core import ArrayLike, arrays, checks, compiled
from jaxdr.embedding.autoencoder._network import forward, scaled, unscaled
from jaxdr.embedding.autoencoder._records import Autoencoder


@checks.layer
def transform(model: Autoencoder, x: ArrayLike) -> Array:
    """The encoder: the codes (m, d) of new rows (m, D)."""
    inputs = checks.Inputs(model, Autoencoder)
    x = inputs.new_rows(x, model._n_columns)
    return inputs.by_row(_encoded, model, x, unused=["embedding"])


@compiled
def _encoded(model: Autoencoder, x: Array) -> Array:
    layers, scaling = model.params.encoder, model._scaling
    return arrays.map_rows(lambda row: forward(layers, model._activation, scaled(scaling, row)), x)


@checks.layer
def inverse_transform(model: Autoencoder, embedding: ArrayLike) -> Array:
    """The decoder: rows (m, D) in the original units, from codes (m, d)."""
    inputs = checks.Inputs(model, Autoencoder)
    embedding = inputs.coordinates(embedding, model.embedding)
    return inputs.by_row(_decoded, model, embedding, unused=["embedding"])


@compiled
def _decoded(model: Autoencoder, embedding: Array) -> Array:
    layers, scaling = model.params.decoder, model._scaling
    return arrays.map_rows(
        lambda code: unscaled(scaling, forward(layers, model._activation, code)), embedding
    )
