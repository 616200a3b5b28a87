"""Means and covariances that can be merged, batch by batch."""

import itertools
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.execution.blocks import block_rows, materialize, sum_blocks
from jaxdr._core.execution.platforms import tuning
from jaxdr._core.values.numerics import Valid, matmul, power_of_two, rough_center, valid_mask
from jaxdr._core.values.records import record
from jaxdr._core.values.tracing import PyTree, ceil_div

_PANEL_COLUMNS = 200
_LANES = 64
"""A matrix product is quickest on a multiple of this many columns."""


@record(saved_as="jaxdr.Moments")
class Moments:
    """Sums of z and zz' over the rows, for z = (x - origin) / unit."""

    origin: Array
    """Near the mean, so that the sums do not cancel."""
    unit: Array
    """A power of two for each column, so that the squares stay in range."""
    count: Array
    sums: Array
    products: Array

    @property
    def mean(self) -> Array:
        return self.origin + self.unit * (self.sums / self.count)

    @property
    def covariance(self) -> Array:
        """Of z, with divisor n - 1."""
        return (self.products - jnp.outer(self.sums, self.sums / self.count)) / (self.count - 1)


def moments_of(x: Array, n: Valid = None, center: bool = True) -> Moments:
    """The moments of the first n rows, summed in blocks. Without `center`, the mean is 0."""
    origin = rough_center(x) if center else jnp.zeros_like(x[0])
    unit = power_of_two(jnp.maximum(x.max(axis=0) - origin, origin - x.min(axis=0)))
    origin, inverse = materialize((origin, 1 / unit))
    rows = x, valid_mask(x, n, x.dtype)[:, None]
    sums, products = sums_and_products(lambda b: (b[0] - origin) * inverse * b[1], rows, x.shape[1])
    return Moments(
        origin, unit, jnp.asarray(len(x) if n is None else n, x.dtype), sums * center, products
    )


def sums_and_products(
    term: Callable[[PyTree], Array], rows: PyTree, width: int
) -> tuple[Array, Array]:
    """Σz and Σzz' over the rows of z = `term(rows)`, which is never held whole.

    XLA has no symmetric product, so the columns are cut into panels and one triangle is skipped.
    """
    n_panels = min(ceil_div(width, _PANEL_COLUMNS), 6)
    edges = [width * panel // n_panels // _LANES * _LANES for panel in range(n_panels)] + [width]

    def block_sums(block: PyTree, is_new: Array) -> tuple[Array, list[list[Array]]]:
        z = lax.optimization_barrier((term(block) * is_new[:, None]).T)
        panels = [z[a:b] for a, b in itertools.pairwise(edges)]
        tiles = [[matmul(a, b.T) for b in panels[: row + 1]] for row, a in enumerate(panels)]
        return z.sum(axis=1), tiles

    sums, tiles = sum_blocks(
        block_sums, rows, min(max(block_rows(width), 2048), 2**14 if tuning().is_serial else 2**17)
    )
    positions = range(n_panels)
    products = jnp.block(
        [[tiles[i][j] if j <= i else tiles[j][i].T for j in positions] for i in positions]
    )
    return sums, products


def merged(a: Moments, b: Moments) -> Moments:
    """The moments of both sets of rows, about their joint mean."""
    count = a.count + b.count
    origin = a.mean + (b.mean - a.mean) * (b.count / count)
    # A column that has been constant has no unit yet.
    sizes = [part.unit * (part.products.diagonal() > 0) / 2 for part in (a, b)]
    unit = power_of_two(jnp.maximum(jnp.maximum(*sizes), jnp.abs(b.mean - a.mean)))

    def moved(part: Moments) -> tuple[Array, Array]:
        ratio = jnp.where(part.products.diagonal() > 0, part.unit / unit, 0)
        shift, sums = (part.origin - origin) / unit, part.sums * ratio
        cross = jnp.outer(shift, sums + part.count / 2 * shift)
        return sums + part.count * shift, part.products * jnp.outer(ratio, ratio) + cross + cross.T

    (sums, products), (more_sums, more_products) = moved(a), moved(b)
    return Moments(origin, unit, count, sums + more_sums, products + more_products)
