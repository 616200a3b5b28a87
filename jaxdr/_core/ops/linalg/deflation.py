"""Principal axes whose variances differ too much for one solve to resolve.

The axes that are resolved are projected out, and the rest is solved again on its own scale.
"""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from jaxdr._core.arrays.loops import most_in_batch
from jaxdr._core.ops.linalg.eigen import operator_eigenpairs
from jaxdr._core.ops.linalg.eigenpairs import Eigenpairs
from jaxdr._core.ops.linalg.graded import orthonormalized, outside_span, rounding_along
from jaxdr._core.values.numerics import (
    Count,
    Scalar,
    fixed_noise,
    matmul,
    power_of_two,
    safe_divide,
)

_N_DEFLATIONS = 3
_LEAST_DIGITS = 1000
"""A variance is resolved if it is this many times the rounding of the largest."""


class _Found(NamedTuple):
    values: Array
    axes: Array
    converged: Array
    n_done: Array
    """The leading axes that were projected out before the others were found."""


def are_blurred(values: Array, top: Array, most_rank: Count) -> Array:
    """Whether a solve led by `top` has lost the last of `values` that can be above 0."""
    last = values[jnp.clip(most_rank, 1, len(values)) - 1]
    return last < _LEAST_DIGITS * jnp.finfo(values.dtype).eps * top


def by_deflation(
    covariance: Partial,
    spread: Array,
    mean: Array,
    most_rank: Count,
    pairs: Eigenpairs,
    axes: Array,
) -> tuple[Eigenpairs, Array, Array]:
    """From a first solve: the right pairs, their axes (D, k), and which are above rounding."""
    (width, k), eps = axes.shape, jnp.finfo(axes.dtype).eps
    ranks = jnp.arange(k)

    def valid_mask(found: _Found) -> Array:
        """Rounding is on the scale of the last solve, and of the columns that make up an axis."""
        floor = 16 * eps * found.values[found.n_done] + (16 * eps) ** 3 * pairs.values[0]
        # Among more columns than rows, the longest axis of the rounding is longer by this much.
        gain = 1 + jnp.sqrt(width / jnp.asarray(most_rank, axes.dtype))
        of_means = eps / 2 * matmul(jnp.abs(mean), jnp.abs(found.axes))
        floor += (found.n_done > 0) * (gain * rounding_along(found.axes, spread) + of_means) ** 2
        return jnp.cumsum((found.values <= floor) & (ranks >= found.n_done)) == 0

    def deflate(found: _Found) -> _Found:
        values, axes, converged, n_done = found
        was_done = ranks < n_done
        is_new = ~was_done & (values >= _LEAST_DIGITS * eps * values[n_done])
        # One more product makes an axis right in its small entries too, which deflation needs.
        sharp = _deflated(covariance, axes * was_done, 1, axes) * safe_divide(is_new, values)
        sharp = orthonormalized(sharp, is_new)
        axes, is_done = jnp.where(was_done, axes, sharp), was_done | is_new
        probe = _deflated(covariance, axes, 1, fixed_noise((width, 1), axes.dtype))
        unit = power_of_two(jnp.abs(probe).max())  # or the solver's squares would underflow
        # The products still hold the strong axes, and so are rounded on the scale of the rows.
        rounding = jnp.maximum(jnp.sqrt(pairs.values[0] / unit) / 16, 1)
        deflated = Partial(_deflated, covariance, axes, unit)
        rest = operator_eigenpairs(deflated, width, k, axes.dtype, rounding)
        n_done = is_done.sum(dtype=jnp.int32)
        later = jnp.maximum(ranks - n_done, 0)
        values = jnp.where(is_done, values, unit * rest.values[later])
        axes = jnp.where(is_done, axes, outside_span(axes, rest.vectors)[:, later])
        return _Found(values, axes, converged & rest.converged, n_done)

    def stage(found: _Found, _: None) -> tuple[_Found, None]:
        top = found.values[found.n_done]
        is_due = valid_mask(found)[found.n_done] & are_blurred(found.values, top, most_rank)

        def where_due() -> _Found:
            return lax.cond(is_due, lambda: deflate(found), lambda: found)

        return lax.cond(most_in_batch(is_due), where_due, lambda: found), None

    first = _Found(pairs.values, axes, pairs.converged, jnp.int32(0))
    last = lax.scan(stage, first, length=_N_DEFLATIONS)[0]
    return replace(pairs, values=last.values, converged=last.converged), last.axes, valid_mask(last)


def _deflated(covariance: Partial, axes: Array, unit: Scalar, block: Array) -> Array:
    return outside_span(axes, covariance(outside_span(axes, block)) / unit)
