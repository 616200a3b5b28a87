"""Means and covariances that can be merged, batch by batch."""

import itertools

import jax.numpy as jnp
from jax import Array

from jaxdr._core.blocks import block_rows, sum_blocks
from jaxdr._core.numerics import matmul, power_of_two, rough_center
from jaxdr._core.records import record

_PANEL_COLUMNS = 200


@record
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


def moments_of(x: Array) -> Moments:
    """The moments of the rows, summed in blocks."""
    origin = rough_center(x)
    unit = power_of_two(jnp.abs(x - origin).max(axis=0))
    # XLA has no symmetric product. Panels that stop at the diagonal skip most of one triangle.
    n_panels = min(-(-x.shape[1] // _PANEL_COLUMNS), 6)
    edges = [x.shape[1] * panel // n_panels for panel in range(n_panels + 1)]

    def block_sums(rows: Array, is_new: Array) -> tuple[Array, list[Array]]:
        z = ((rows - origin) * (1 / unit) * is_new[:, None]).T
        return z.sum(axis=1), [matmul(z[a:b], z[:b].T) for a, b in itertools.pairwise(edges)]

    sums, panels = sum_blocks(block_sums, x, min(max(block_rows(x.shape[1]), 2048), 2**14))
    widened = [jnp.pad(panel, ((0, 0), (0, x.shape[1] - panel.shape[1]))) for panel in panels]
    lower = jnp.tril(jnp.concatenate(widened))
    return Moments(origin, unit, jnp.asarray(len(x), x.dtype), sums, lower + jnp.tril(lower, -1).T)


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
