"""The `kernel` argument, and kernel values that float32 keeps the detail of."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from jaxdr._core.arrays.blocks import block_rows, map_blocks
from jaxdr._core.arrays.sums import column_deviation, column_mean
from jaxdr._core.checks.boundary import public
from jaxdr._core.checks.call import Inputs
from jaxdr._core.checks.detail import keep_distances
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.metrics import EUCLIDEAN, Metric
from jaxdr._core.checks.settings import as_choice, as_count, as_function, check_pair_function
from jaxdr._core.ops.geometry.distances import (
    FEW_COLUMNS,
    distance_table,
    distances_to_within,
    squared_distance_table,
)
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.values.numerics import lengths, matmul, power_of_two, unit_rows
from jaxdr._core.values.records import record, static

KernelLike: TypeAlias = str | Callable[[Array, Array], Array]

NAMES = ("gaussian", "polynomial", "linear", "cosine", "precomputed")


@record(saved_as="jaxdr.Kernel")
class Kernel:
    """One of `NAMES`, or `"function"` with the user's function."""

    name: str = static()
    degree: int = static(default=1)
    sigma: Any = None
    coef0: Any = None
    origin: Array | None = None
    """Of the linear kernel. Centring makes it arbitrary; amid the rows, it loses no digits."""
    function: Partial | None = None

    @staticmethod
    def checked(
        inputs: Inputs,
        kernel: KernelLike,
        x: Array,
        sigma: float | Array | None,
        degree: int,
        coef0: float | Array,
    ) -> "Kernel":
        """The checked kernel for the rows `x`. A Gaussian may still lack its width."""
        sigma = inputs.optional_number(sigma, "sigma", positive=True)
        degree, coef0 = as_count(degree, "degree"), inputs.number(coef0, "coef0", None)
        name = "function" if callable(kernel) else as_choice(kernel, "kernel", NAMES)
        if name == "gaussian":
            keep_distances(EUCLIDEAN, between_neighbors=sigma is not None)
            return Kernel(name, sigma=sigma)
        if sigma is not None:
            raise ValueError(
                'sigma belongs to kernel="gaussian". Leave it out, and scale x instead.'
            )
        if name == "polynomial":
            return Kernel(name, degree, coef0=coef0)
        if name != "function":
            return Kernel(name)
        function = as_function(kernel, "kernel")
        check_pair_function(function, "kernel", x)
        return Kernel(name, function=function)

    @staticmethod
    def metric_for(kernel: Any) -> Metric:
        """The metric that demands of the rows what this kernel does."""
        return Metric("cosine") if isinstance(kernel, str) and kernel == "cosine" else EUCLIDEAN

    def with_width(self, x: Array) -> "Kernel":
        """The kernel, with the rows' `default_width` if it is a Gaussian without one."""
        needs_width = self.name == "gaussian" and self.sigma is None
        return replace(self, sigma=default_width(x)) if needs_width else self

    def values(self, a: Array, b: Array, *, less_constant: bool = False) -> Array:
        """k(a_i, b_j) for a block `a`. Precomputed `a` is its own answer, at the columns `b`.

        Values that will be centred may come `less_constant`, which keeps a wide Gaussian's digits.
        """
        if self.name == "gaussian":
            return (jnp.expm1 if less_constant else jnp.exp)(log_gaussian(a, b, self.sigma))
        if self.name == "polynomial":
            return (matmul(a, b.T) + self.coef0) ** self.degree
        if self.name == "linear":
            origin = 0 if self.origin is None else self.origin
            return matmul(a - origin, (b - origin).T)
        if self.name == "cosine":
            return matmul(unit_rows(a), unit_rows(b).T)
        if self.name == "precomputed":
            return a[:, b]
        return distance_table(Metric("function", self.function), a, b)


@public
def kernel_matrix(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    kernel: KernelLike = "gaussian",
    sigma: float | Array | None = None,
    degree: int = 3,
    coef0: float | Array = 1.0,
) -> Array:
    """The (n, m) kernel values between the rows `x` and the rows `y`, or among `x` itself.

    The kernels and their settings are those of `kernel_pca.fit`. A Gaussian's default width is
    taken from `y`, or else from `x`.

    Examples:
        >>> from jaxdr import toolkit
        >>> print(toolkit.kernel_matrix([[0], [1]], sigma=1.0).round(2))
        [[1.   0.61]
         [0.61 1.  ]]
    """
    inputs = Inputs()
    x = inputs.rows(x, metric=Kernel.metric_for(kernel))
    y = x if y is None else inputs.more_rows(y, "y", x)
    return inputs.result(
        _kernel_matrix(Kernel.checked(inputs, kernel, y, sigma, degree, coef0), x, y)
    )


@compiled
def _kernel_matrix(kernel: Kernel, x: Array, y: Array) -> Array:
    if kernel.name == "precomputed":
        return x
    kernel = kernel.with_width(y)
    return map_blocks(lambda rows: kernel.values(rows, y), x, kernel_block(len(y)))


def default_width(x: Array) -> Array:
    """The rows' root mean square distance from their mean."""
    spread = lengths(column_deviation(x, column_mean(x)))
    return jnp.where(spread == 0, 1, spread)


def kernel_block(m: int) -> int:
    """The rows in a block that is measured against m others, all of which it has to read."""
    return max(block_rows(m), 256)


def log_gaussian(a: Array, b: Array, sigma: Array) -> Array:
    """-|a_i - b_j|² / 2σ², for a block `a`."""
    unit = power_of_two(sigma)
    a, b, sigma = a / unit, b / unit, sigma / unit
    if a.shape[1] <= FEW_COLUMNS:
        return squared_distance_table(a, b) * (-0.5 / sigma**2)
    return distances_to_within(EUCLIDEAN, a, b, lambda _: sigma) ** 2 * (-0.5 / sigma**2)
