"""Refusing the derivatives that do not exist."""

import functools
from typing import Any, TypeVar

import jax

from jaxdr._core.values.tracing import is_concrete

T = TypeVar("T")

_DIFFERENTIABLE = (
    "These have derivatives: every loss, step and transform, and the fit of standardize, pca, "
    "classical_scaling, isomap, kernel_pca, diffusion_map, lle, sammon, kmeans and lasso. To hold "
    "this result fixed, pass its input through jax.lax.stop_gradient."
)


def refuse_derivative(tree: T, what: str, why: str = "") -> T:
    """`tree` itself, but differentiating it raises, where JAX would return zeros or nonsense."""
    if is_concrete(tree):
        return tree
    sentences = [f"{what} has no derivative.", why, _DIFFERENTIABLE]
    return _refuse(" ".join(filter(None, sentences)), tree)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _refuse(message: str, tree: Any) -> Any:
    return tree


@_refuse.defjvp
def _raise(message: str, primals: Any, tangents: Any) -> Any:
    raise TypeError(message)
