"""The default network: a fixed scaling of the rows, and then a multilayer perceptron."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core import (
    Count,
    Role,
    Rows,
    arrays,
    compiled,
    is_sparse,
    ops,
    record,
    sparse,
    static,
)
from jaxdr.embedding._perceptron import Layer, perceptron, random_layers

MOST_COLUMNS, _N_AXES = 128, 100
"""Wider rows are projected on their principal axes, so a step's cost does not grow with them."""
_N_SAMPLED = 512
_MAP_SIZE = 10.0


@record(saved_as="parametric.Scaling")
class Scaling:
    """What brings rows in any units near 0 and 1."""

    on_sphere: bool = static()
    """Whether only a row's direction counts, as under the cosine metric."""
    mean: Array | None = None
    axes: Array | None = None
    """(D, k), for wide rows."""
    center: Array | None = None
    scale: Array | None = None


def layers_for(key: Array, widths: tuple[int, ...], dtype: Any) -> tuple[Layer, ...]:
    """Random layers. The last one is small, so the map starts out compact."""
    return random_layers(key, widths, [2**0.5] * (len(widths) - 2) + [0.1], dtype)


def forward(layers: tuple[Layer, ...], z: Array) -> Array:
    """The coordinates of rows that have been `scaled`."""
    # A shift of the map changes no loss, and Muon would scale up its gradient's rounding error.
    last = replace(layers[-1], bias=jnp.zeros_like(layers[-1].bias))
    return _MAP_SIZE * perceptron((*layers[:-1], last), jax.nn.relu, z)


def scaled(scaling: Scaling, x: Rows) -> Array:
    """Rows as the perceptron sees them."""
    return _compressed(scaling, _projected(scaling, x))


def with_scaling(
    x: Rows, sampler: ops.EdgeSampler, n: Count, on_sphere: bool
) -> tuple[Scaling, Array]:
    """The scaling of the first n rows, and all rows under it."""
    scaling = Scaling(on_sphere)
    if x.shape[1] > MOST_COLUMNS:
        rows = _on_sphere(x) if on_sphere else x
        transposed = sparse.transpose(rows) if is_sparse(rows) else None
        scaling = Scaling(on_sphere, *_principal_axes(rows, transposed, min(_N_AXES, int(n)), n))
    return _with_median(scaling, x, sampler.shuffled, sampler.n)


@compiled
def _on_sphere(x: Any) -> Any:
    return sparse.unit_rows(x) if is_sparse(x) else arrays.unit_rows(x)


@compiled
def _principal_axes(x: Any, transposed: Any, k: int, n: Count) -> tuple[Array, Array]:
    if transposed is None:
        found = ops.principal_axes(x, k, n=n)
    else:
        found = ops.sparse_axes(x, transposed, k, False, n)
    return found.mean, found.components.T


@compiled(Role.STAGE)
def _with_median(scaling: Scaling, x: Rows, shuffled: Array, n: Count) -> tuple[Scaling, Array]:
    """Medians, so that a few far rows do not squeeze the others together."""
    rows = _projected(scaling, x)
    some = arrays.take(rows, arrays.take(shuffled, jnp.arange(_N_SAMPLED, dtype=jnp.int32) % n))
    center = jnp.sort(some, axis=0)[_N_SAMPLED // 2]
    radii = jnp.sort(arrays.lengths(some - center))
    radius = radii[((radii == 0).sum() + _N_SAMPLED - 1) // 2]  # the median of those above 0
    scaling = replace(scaling, center=center, scale=radius / rows.shape[1] ** 0.5)
    return scaling, _compressed(scaling, rows)


def _projected(scaling: Scaling, x: Any) -> Array:
    x = _on_sphere(x) if scaling.on_sphere else x
    if scaling.mean is None or scaling.axes is None:
        return x.todense() if is_sparse(x) else x
    if is_sparse(x):
        return ops.project(x, scaling.mean, scaling.axes)
    # `project` cuts rows into blocks, which a batch of any size under jax.export does not allow.
    return arrays.matmul(x - scaling.mean, scaling.axes)


def _compressed(scaling: Any, rows: Array) -> Array:
    """Nearly linear for ordinary values, and logarithmic for outliers."""
    return 8 * jnp.arcsinh((rows - scaling.center) * arrays.safe_divide(1, 8 * scaling.scale))
