"""Means and covariances that can be merged, batch by batch."""

import functools
import itertools
from collections.abc import Callable, Hashable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arrays.blocks import block_rows, map_blocks, materialize, sum_blocks
from jaxdr._core.arrays.rows import of_all_devices
from jaxdr._core.arrays.sums import column_mean
from jaxdr._core.checks.detail import keep_batch
from jaxdr._core.runtime.manual_axes import on_each_device
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.runtime.precision import use_float64_if
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.values.numerics import (
    Count,
    Valid,
    as_floats,
    fixed_noise,
    float_for,
    matmul,
    power_of_two,
    rough_center,
    valid_mask,
)
from jaxdr._core.values.records import record
from jaxdr._core.values.rounding import HostRows, blurs_axes
from jaxdr._core.values.status import nan_where
from jaxdr._core.values.tracing import PyTree, ceil_div, is_concrete

_N_SPARE = 4
"""Random mixtures catch k directions well if there are a few more of them."""
_PANEL_COLUMNS = 200
_LANES = 64
"""A matrix product is quickest on a multiple of this many columns."""


@record(saved_as="jaxdr.Moments")
class Moments:
    """Sums of z and zz' over the rows, for z = (x - origin) / unit.

    Products square the ratio between the axes, so a strong factor would drown the others in
    rounding. Careful moments therefore keep the strongest directions apart, unsquared.
    """

    origin: Array
    """Near the mean, so that the sums do not cancel."""
    unit: Array
    """A power of two for each column, so that the squares stay in range."""
    count: Array
    sums: Array
    products: Array
    """Σzz', less S'S for the `strong` rows S."""
    strong: Array
    """(r, D), where r may be 0."""

    @property
    def mean(self) -> Array:
        return self.origin + self.unit * (self.sums / self.count)

    @property
    def covariance(self) -> Array:
        """Of z, with divisor n - 1."""
        return (self.weak + matmul(self.strong.T, self.strong)) / (self.count - 1)

    @property
    def weak(self) -> Array:
        """The `products` about the mean."""
        return self.products - jnp.outer(self.sums, self.sums / self.count)

    @property
    def size(self) -> Array:
        """That of each column, or 0 for one that has been constant, and so has no unit yet."""
        return self.unit * ((self.products.diagonal() > 0) | self.strong.any(axis=0)) / 2


def moments_of(x: Array, n: Valid = None, center: bool = True) -> Moments:
    """The moments of the first n rows, summed in blocks. Without `center`, the mean is 0."""
    origin = rough_center(x) if center else jnp.zeros_like(as_floats(x[0]))
    unit = power_of_two(_extent(x, origin))
    origin, inverse = materialize((origin, 1 / unit))
    rows = x, valid_mask(x, n, unit.dtype)[:, None]
    sums, products = sums_and_products(lambda b: (b[0] - origin) * inverse * b[1], rows, x.shape[1])
    count = jnp.asarray(len(x) if n is None else n, unit.dtype)
    return Moments(origin, unit, count, sums * center, products, products[:0])


def careful_moments(
    x: Array, n: Valid, k: int, standardize: bool, center: bool = True, weights: Array | None = None
) -> Moments:
    """`moments_of`, from which the top k axes come out right however much they differ.

    `weights` take the place of n, and may all be 0.
    """
    is_row = roots = valid_mask(x, n, float_for(x.dtype))
    count = divisor = is_row.sum()
    origin = lax.stop_gradient(column_mean(x, is_row)) * center
    if weights is not None:
        is_row, roots = weights, jnp.sqrt(weights)
        count = nan_where(weights.sum(), weights.min() < 0)  # a stream has no status
        divisor = jnp.where(count == 0, 1, count)
        origin = lax.stop_gradient(column_mean(x, jnp.where(count == 0, 1, weights))) * center
    counted = x if weights is None else jnp.where(weights[:, None] > 0, x, origin)
    extent = _extent(counted, origin)
    unit = power_of_two(extent)
    origin, inverse = materialize((origin, 1 / unit))
    offset = center * sum_blocks(
        lambda block, is_new: matmul(block[1] * is_new, (block[0] - origin) * inverse) / divisor,
        (x, is_row),
        block_rows(x.shape[1]),
    )
    strong, weak = _strong_and_weak(
        lambda block: ((block[0] - origin) * inverse - offset) * block[1][:, None],
        (x, roots),
        min(k + _N_SPARE, x.shape[1]),
        _importance(extent, standardize),
    )
    return _about(origin, unit, count, offset, weak, strong)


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
        block_sums, rows, min(max(block_rows(width), 2048), 2**14 if tuning().is_cpu else 2**17)
    )
    positions = range(n_panels)
    products = jnp.block(
        [[tiles[i][j] if j <= i else tiles[j][i].T for j in positions] for i in positions]
    )
    return sums, products


def merged(a: Moments, b: Moments, standardize: bool) -> Moments:
    """The careful moments of both sets of rows, about their joint mean."""
    count, gap = a.count + b.count, b.origin - a.origin
    origin = lax.stop_gradient(a.mean + (b.mean - a.mean) * (b.count / count))
    extent = jnp.maximum(jnp.maximum(a.size, b.size), jnp.abs(gap))
    unit = power_of_two(extent)
    ratios = [jnp.where(part.size > 0, part.unit / unit, 0) for part in (a, b)]
    own, other = a.sums / a.count * ratios[0], b.sums / b.count * ratios[1]
    shift = gap / unit + other - own
    between = jnp.sqrt(a.count * (b.count / count)) * shift
    strong, weak = _strong_and_weak(
        lambda block: block,
        jnp.vstack([a.strong * ratios[0], b.strong * ratios[1], between]),
        len(b.strong),
        _importance(extent, standardize),
    )
    weak += a.weak * jnp.outer(ratios[0], ratios[0]) + b.weak * jnp.outer(ratios[1], ratios[1])
    offset = (a.origin - origin) / unit + own + shift * (b.count / count)
    return _about(origin, unit, count, offset, weak, strong)


def with_batch(
    before: Moments | None,
    x: Array,
    n: Count,
    k: int,
    standardize: bool,
    weights: Array | None = None,
    axis_name: Hashable | None = None,
) -> Moments:
    """The careful moments of a stream, once it has seen the first n rows of `x` too.

    With an `axis_name`, it sees those of every device.
    """
    keep_batch()
    moments = on_each_device(_of_batch)(x, n, k, standardize, True, weights)
    if before is not None and axis_name is not None:
        moments = on_each_device(_with_parts)(
            before, of_all_devices(moments, axis_name), standardize
        )
    elif before is not None:
        moments = (_merged if weights is None else _with_part)(before, moments, standardize)
    _keep_strong_axes(moments, k)
    return moments


_of_batch, _merged = compiled(careful_moments), compiled(merged)


@compiled
def _with_part(before: Moments, part: Moments, standardize: bool) -> Moments:
    """`merged`, for a part that may have no weight."""
    is_empty = part.count == 0
    both = merged(before, replace(part, count=jnp.where(is_empty, 1, part.count)), standardize)
    return jax.tree.map(functools.partial(jnp.where, is_empty), before, both)


@compiled
def _with_parts(before: Moments, parts: Moments, standardize: bool) -> Moments:
    return lax.scan(lambda a, b: (_with_part(a, b, standardize), None), before, parts)[0]


def _keep_strong_axes(moments: Moments, k: int) -> None:
    """Go on in float64 if the rounding of a batch blurs the k strongest directions so far."""

    def is_blurred(rows: HostRows, *_: HostRows) -> bool:
        if not is_concrete(moments):
            return False
        strong = np.asarray(moments.strong, float)[:k] * np.asarray(moments.unit)
        sizes = np.maximum(np.linalg.norm(strong, axis=1), np.finfo(float).tiny)
        return blurs_axes(rows, strong / sizes[:, None], sizes / float(moments.count) ** 0.5)

    use_float64_if(is_blurred, "the smallest axes")


def _extent(x: Array, origin: Array) -> Array:
    return jnp.maximum(x.max(axis=0) - origin, origin - x.min(axis=0))


def _importance(extent: Array, standardize: bool) -> Array:
    """What each column of z counts for in the axes."""
    return jnp.ones_like(extent) if standardize else extent / power_of_two(extent.max())


def _about(
    origin: Array, unit: Array, count: Array, offset: Array, weak: Array, strong: Array
) -> Moments:
    """The moments of rows whose mean z is `offset`, from their products about that mean."""
    sums = count * offset
    return Moments(origin, unit, count, sums, weak + jnp.outer(sums, offset), strong)


def _strong_and_weak(
    term: Callable[[PyTree], Array], rows: PyTree, r: int, importance: Array
) -> tuple[Array, Array]:
    """S (r, D) and E'E, where Z'Z = S'S + E'E for the rows Z = `term(rows)`.

    With S = U'Z and E = Z - US that holds for any orthonormal U. One that spans r mixtures of the
    columns leaves E no stronger than the r-th axis (Halko, Martinsson and Tropp 2011).
    """
    width = len(importance)
    size, mixtures = (
        4 * block_rows(width),
        importance[:, None] * fixed_noise((width, r), importance.dtype),
    )
    sketch = map_blocks(lambda block: matmul(term(block), mixtures), rows, size)
    basis = jnp.linalg.qr(lax.stop_gradient(sketch))[0]
    both = rows, jnp.pad(basis, ((0, 0), (0, r - basis.shape[1])))

    def left_by(strong: Array, block: tuple[PyTree, Array]) -> Array:
        return term(block[0]) - matmul(block[1], strong)

    def refine(strong: Array, _: None) -> tuple[Array, None]:
        def block_sum(block: tuple[PyTree, Array], is_new: Array) -> Array:
            return matmul(block[1].T * is_new, left_by(strong, block))

        return strong + sum_blocks(block_sum, both, size), None

    # The second pass takes up the rounding of the first.
    strong = lax.scan(refine, jnp.zeros_like(mixtures.T), length=2)[0]
    return strong, sums_and_products(functools.partial(left_by, strong), both, width)[1]
