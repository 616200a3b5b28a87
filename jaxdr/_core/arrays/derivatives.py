"""Refusing the derivatives that do not exist."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.flatten_util import ravel_pytree

from jaxdr._core.runtime.contexts import Function, at_full_precision
from jaxdr._core.values.status import nan_where
from jaxdr._core.values.tracing import PyTree, is_concrete

T = TypeVar("T")

_DIFFERENTIABLE = (
    "These have derivatives: every loss, step and transform, and the fit of standardize, pca, "
    "classical_scaling, isomap, kernel_pca, diffusion_map, spectral_embedding, lle, sammon, "
    "kmeans, gaussian_mixture and lasso. To hold this result fixed, pass its input through "
    "jax.lax.stop_gradient."
)


def refuse_derivative(tree: T, what: str, why: str = "") -> T:
    """`tree` itself, but differentiating it raises, where JAX would return zeros or nonsense."""
    if is_concrete(tree):
        return tree
    message = " ".join(filter(None, [f"{what} has no derivative.", why, _DIFFERENTIABLE]))
    return jax.tree.map(lambda leaf: leaf if is_concrete(leaf) else _refuse(message, leaf), tree)


def no_derivative(what: str, why: str = "") -> Callable[[Function], Function]:
    """Make a function refuse a derivative in any of its arguments."""

    def decorate(function: Any) -> Any:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            args, kwargs = refuse_derivative((args, kwargs), what, why)
            return function(*args, **kwargs)

        return call

    return decorate


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _refuse(message: str, tree: PyTree) -> PyTree:
    return tree


@_refuse.defjvp
def _raise(message: str, primals: tuple, tangents: tuple) -> PyTree:
    raise TypeError(message)


@jax.custom_jvp
def without_derivative_if(values: Array, where: Array) -> Array:
    """`values`, whose derivative is NaN if `where` holds: a refusal that the run decides."""
    return values


@without_derivative_if.defjvp
@at_full_precision
def _nan_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    return primals[0], nan_where(tangents[0], primals[1])


def in_own_rule(function: Callable[[], T]) -> T:
    """The float arrays that `function` gives, for use in the `custom_jvp` rule of that function.

    They move with its input, which gives the higher derivatives. Inside a scan, jax 0.10 would
    drop the rule of a plain call. It does not look inside a linear solve, so the move δ comes from
    solving y / (1 + δ) = 1.
    """
    value, unravel = ravel_pytree(lax.stop_gradient(function()))

    def divided(y: Array) -> Array:
        return y / (1 + (ravel_pytree(function())[0] - value))

    y = lax.custom_linear_solve(divided, jnp.ones_like(value), lambda _, b: b, symmetric=True)
    return unravel(value + (y - 1))


def with_gradient(
    plain: Callable[..., Array], quick: Callable[..., tuple[Array, Array]]
) -> Callable[..., Array]:
    """The scalar `plain(y, *rest)`, whose value and gradient in y `quick` gives in fewer passes.

    A derivative in the rest is left to autodiff of `plain`.
    """
    # JAX would lift the constants out of `quick`'s loops, each as a whole tile that is then read
    # from memory. It does not look inside a function that has a rule of its own.
    opaque = jax.custom_jvp(quick)
    opaque.defjvp(at_full_precision(functools.partial(_sparse_jvp, quick)), symbolic_zeros=True)

    @at_full_precision
    def rule(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
        value, gradient = opaque(*primals)
        change = (gradient * tangents[0]).sum() if _moves(tangents[0]) else jnp.zeros_like(value)
        if _moves(tangents[1:]):
            change += _sparse_jvp(functools.partial(plain, primals[0]), primals[1:], tangents[1:])[
                1
            ]
        return value, change

    function = jax.custom_jvp(plain)
    function.defjvp(rule, symbolic_zeros=True)
    return function


def _moves(tangents: object) -> bool:
    return any(type(leaf) is not SymbolicZero for leaf in jax.tree.leaves(tangents))


def _sparse_jvp(function: Callable[..., T], primals: tuple, tangents: tuple) -> tuple[T, T]:
    """`jax.jvp` in only those leaves whose tangents are not known to be 0."""
    leaves, structure = jax.tree.flatten(primals)
    moves = {i: leaf for i, leaf in enumerate(jax.tree.leaves(tangents)) if _moves(leaf)}

    def at(moved: dict[int, Array]) -> T:
        return function(
            *jax.tree.unflatten(structure, [moved.get(*each) for each in enumerate(leaves)])
        )

    return jax.jvp(at, ({i: leaves[i] for i in moves},), (moves,))
