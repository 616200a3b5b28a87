"""What a fitted mixture says of new rows, and the rows that it would draw."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import can_pad, resized
from jaxdr._core.arguments.public import public
from jaxdr._core.execution.blocks import arg_min
from jaxdr._core.execution.memory import check_room
from jaxdr._core.execution.programs import compiled
from jaxdr._core.execution.rows import map_rows
from jaxdr._core.method.new_rows import in_blocks
from jaxdr._core.values.numerics import matmul
from jaxdr._core.values.tracing import bucket
from jaxdr.clustering.gaussian_mixture._em import over_rows, shares_of
from jaxdr.clustering.gaussian_mixture._records import Components, GaussianMixture


def slots_for(k: int) -> int:
    """The bucket of k."""
    return max(bucket(k, 1), 16)


def labels_of(scores: Array) -> Array:
    """Each row's best component, or -1 for NaN."""
    return jnp.where(jnp.isnan(scores[0]), -1, arg_min(-jax.lax.stop_gradient(scores).T)[1])


def _applied(function: Callable[..., Array], model: Any, x: Array) -> Array:
    """`function(mixture, units, rows)`, by a program that mixtures of nearby sizes share."""
    k = len(model.weights)
    size = slots_for(k) if can_pad(model, x) else k
    parts = (
        resized(model.weights, size, fill=0),
        resized(model.means, size),
        resized(model._factors, size),
    )
    return in_blocks(functools.partial(function, Components(*parts), model._units), x, model)


@compiled
def _labels(mixture: Components, units: Array, x: Array) -> Array:
    return over_rows(*jax.lax.stop_gradient((mixture, units, x)), labels_of)


@compiled
def _shares(mixture: Components, units: Array, x: Array) -> Array:
    return over_rows(mixture, units, x, lambda scores: shares_of(scores)[0].T)


@compiled
def _logs(mixture: Components, units: Array, x: Array) -> Array:
    return over_rows(mixture, units, x, lambda scores: shares_of(scores)[1]) - jnp.log(units).sum()


@public
def predict(model: takes.Model[GaussianMixture], x: takes.NewRows) -> Array:
    """The most probable component (m,) of each new row (m, D)."""
    return _applied(_labels, model, x)


@public
def predict_proba(model: takes.Model[GaussianMixture], x: takes.NewRows) -> Array:
    """The probability (m, k) of each component, for each new row (m, D)."""
    return _applied(_shares, model, x)[:, : len(model.weights)]


@public
def log_density(model: takes.Model[GaussianMixture], x: takes.NewRows) -> Array:
    """ln p(x) (m,) of new rows (m, D). It is low for outliers."""
    return _applied(_logs, model, x)


@public
def bic(
    model: takes.Model[GaussianMixture], x: takes.NewRows, *, sample_weight: takes.Weights = None
) -> Array:
    """-2 Σ ln p(x) + (free parameters) ln n: less is better. A weight counts as that many rows.

    Examples:
        >>> import jax
        >>> from jaxdr import datasets, gaussian_mixture as mixture
        >>> key = jax.random.key(0)
        >>> x = datasets.blobs(300, key=key, n_clusters=3).x
        >>> min(range(1, 6), key=lambda k: mixture.bic(mixture.fit(x, k, key=key), x))
        3
    """
    k, d = model.means.shape
    triangle = d * (d + 1) // 2
    n_spreads = {"full": k * triangle, "tied": triangle, "diagonal": k * d, "spherical": k}
    return _bic(
        _applied(_logs, model, x),
        sample_weight,
        float(k - 1 + k * d + n_spreads[model._covariance]),
    )


@compiled
def _bic(logs: Array, weights: Array, n_parameters: float) -> Array:
    return (
        n_parameters * jnp.log(weights.sum())
        - 2 * (weights * jnp.where(weights > 0, logs, 0)).sum()
    )


@public
def sample(
    model: takes.Model[GaussianMixture], n_rows: takes.Count, *, key: takes.Key = None
) -> Array:
    """Draw new rows (n_rows, D), in no order of their components."""
    n_bytes = 2 * n_rows * model.means.shape[1] * model.means.dtype.itemsize
    check_room(n_bytes, "This sample", "Draw fewer rows at a time")
    return _sample(Components(model.weights, model.means, model._factors), n_rows, key)


@compiled
def _sample(mixture: Components, n_rows: int, key: Array) -> Array:
    choice_key, noise_key = jax.random.split(key)
    (k, d), dtype = mixture.means.shape, mixture.means.dtype

    def row(label: Array, noise: Array) -> Array:
        factor = mixture.factors[label]
        return mixture.means[label] + (
            matmul(factor, noise) if factor.ndim == 2 else factor * noise
        )

    labels = jax.random.choice(choice_key, k, (n_rows,), p=mixture.weights)
    return map_rows(row, labels, jax.random.normal(noise_key, (n_rows, d), dtype))
