"""The `kernel` argument, and kernel values that float32 keeps the detail of."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax.numpy as jnp
from jax import Array

from jaxdr._core.arguments.metrics import EUCLIDEAN, Metric
from jaxdr._core.arguments.settings import (
    as_choice,
    as_count,
    as_function,
    as_number,
    check_pair_function,
    out_of_range,
)
from jaxdr._core.geometry.distances import (
    FEW_COLUMNS,
    distances_to_within,
    pairwise,
    squared_distances,
)
from jaxdr._core.values.numerics import matmul, power_of_two, unit_rows
from jaxdr._core.values.records import record, static

KernelLike: TypeAlias = str | Callable[[Array, Array], Array]

NAMES = ("gaussian", "polynomial", "linear", "cosine", "precomputed")
BAD_SIGMA = out_of_range("sigma", "finite and above 0")


@record
class Kernel:
    """One of `NAMES`, or `"function"` with the user's function."""

    name: str = static()
    degree: int = static(default=1)
    sigma: Any = None
    coef0: Any = None
    origin: Any = None
    """Of the linear kernel. Centring makes it arbitrary; amid the rows, it loses no digits."""
    function: Any = None


def as_kernel(kernel: KernelLike, x: Array, sigma: Any, degree: Any, coef0: Any) -> Kernel:
    """A checked kernel for the rows `x`. A Gaussian's `sigma` may still be None."""
    name = "function" if callable(kernel) else as_choice(kernel, "kernel", NAMES)
    if name == "gaussian":
        return Kernel(name, sigma=as_sigma(sigma, x.dtype))
    if sigma is not None:
        raise ValueError('sigma belongs to kernel="gaussian". Leave it out, and scale x instead.')
    if name == "polynomial":
        coef0 = as_number(coef0, "coef0", x.dtype, low=None)
        return Kernel(name, as_count(degree, "degree"), coef0=coef0)
    if name != "function":
        return Kernel(name)
    function = as_function(kernel, "kernel")
    check_pair_function(function, "kernel", x)
    return Kernel(name, function=function)


def as_sigma(sigma: Any, dtype: Any) -> Array | None:
    """A Gaussian's width, or None if the data is to set it."""
    return None if sigma is None else as_number(sigma, "sigma", dtype, positive=True)


def is_bad_sigma(sigma: Array) -> Array:
    """The flag of `BAD_SIGMA`."""
    return ~(jnp.isfinite(sigma) & (sigma > 0))


def log_gaussian(a: Array, b: Array, sigma: Array) -> Array:
    """-|a_i - b_j|² / 2σ², for a block `a`."""
    unit = power_of_two(sigma)
    a, b, sigma = a / unit, b / unit, sigma / unit
    if a.shape[1] <= FEW_COLUMNS:
        return squared_distances(a, b) * (-0.5 / sigma**2)
    return distances_to_within(EUCLIDEAN, a, b, lambda _: sigma) ** 2 * (-0.5 / sigma**2)


def kernel_values(kernel: Kernel, a: Array, b: Array, *, less_constant: bool = False) -> Array:
    """k(a_i, b_j) for a block `a`. Precomputed `a` is its own answer, and `b` picks its columns.

    Values that will be centred may come `less_constant`, which keeps a wide Gaussian's digits.
    """
    if kernel.name == "gaussian":
        return (jnp.expm1 if less_constant else jnp.exp)(log_gaussian(a, b, kernel.sigma))
    if kernel.name == "polynomial":
        return (matmul(a, b.T) + kernel.coef0) ** kernel.degree
    if kernel.name == "linear":
        return matmul(a - kernel.origin, (b - kernel.origin).T)
    if kernel.name == "cosine":
        return matmul(unit_rows(a), unit_rows(b).T)
    if kernel.name == "precomputed":
        return a[:, b]
    return pairwise(Metric("function", kernel.function), a, b)
