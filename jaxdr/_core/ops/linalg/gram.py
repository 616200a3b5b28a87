"""Coordinates from inner products, for the training rows and for new ones."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdr._core.ops.linalg.eigen import UNSOLVED, top_eigenpairs
from jaxdr._core.ops.linalg.eigenpairs import Eigenpairs
from jaxdr._core.values.numerics import matmul, power_of_two, safe_divide, safe_sqrt
from jaxdr._core.values.records import record
from jaxdr._core.values.status import OVERFLOW, UNDERFLOW, Flag, any_non_finite

LOW_RANK = Flag(
    "low_rank",
    "Only $rank eigenvalues are positive; the others are zero or negative, so their columns are 0. "
    "Lower n_components.",
)


@record(saved_as="jaxdr.Projection")
class Projection:
    """The affine map from a row's inner products with m reference rows to its coordinates."""

    means: Array
    """(m,)"""
    weights: Array
    """(m, d)"""

    def __call__(self, products: Array) -> Array:
        return matmul(products - self.means, self.weights)


class Axes(NamedTuple):
    embedding: Array
    eigenvalues: Array
    """0 where they are negative, or only rounding."""
    projection: Any
    rank: Array
    converged: Array

    @property
    def flags(self) -> dict[Flag, Array]:
        return {
            OVERFLOW: any_non_finite(self.eigenvalues, self.embedding),
            UNDERFLOW: (self.eigenvalues > 0).sum() < self.rank,
            LOW_RANK: self.rank < len(self.eigenvalues),
            UNSOLVED: ~self.converged,
        }

    def times(self, unit: Array) -> "Axes":
        """The axes of rows that are `unit` times as far apart, from the same inner products."""
        return self._replace(
            embedding=self.embedding * unit,
            eigenvalues=self.eigenvalues * unit * unit,
            projection=Projection(self.projection.means, self.projection.weights * unit),
        )


def gram_axes(gram: Array, k: int) -> Axes:
    """Y = V sqrt(Λ), from the `k` algebraically largest eigenpairs of the centred matrix HGH."""
    means = gram.mean(axis=1)
    size = jnp.abs(means).max()
    unit = power_of_two(jnp.maximum(size, jnp.abs(gram.diagonal()).max()))
    pairs = top_eigenpairs((gram - means - (means - means.mean())[:, None]) / unit, k)
    # Rounding the means leaves an error of low rank, whose eigenvalue grows with the rows.
    floor = jnp.finfo(gram.dtype).eps * jnp.maximum(16 * pairs.values[0], len(gram) * size / unit)
    roots, inverse_roots = square_roots(pairs, floor)
    weights = (inverse_roots - inverse_roots.mean(axis=0)) / jnp.sqrt(unit)
    values = pairs.values * (pairs.values > floor) * unit
    projection = Projection(means, weights)
    return Axes(roots * jnp.sqrt(unit), values, projection, (values > 0).sum(), pairs.converged)


def square_roots(pairs: Eigenpairs, floor: Array) -> tuple[Array, Array]:
    """V Λ^½ and V Λ^-½, with columns of 0 for the eigenvalues up to `floor`."""

    def root(values: Array) -> Array:
        return safe_sqrt(values * (values > floor))

    return pairs.scaled_by(root), pairs.scaled_by(lambda values: safe_divide(1, root(values)))


def products_of(distances: Array, unit: Array) -> Array:
    """-Δ²/2 in the given unit: inner products, but for terms that centring removes."""
    return -jnp.square(distances / unit) / 2
