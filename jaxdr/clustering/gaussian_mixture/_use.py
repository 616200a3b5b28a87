"""Prediction, scoring and sampling with a fitted mixture."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core import ArrayLike, Work, arrays, checks, compiled
from jaxdr.clustering.gaussian_mixture._em import over_rows, shares_of
from jaxdr.clustering.gaussian_mixture._records import Components, GaussianMixture


def labels_of(scores: Array) -> Array:
    """Each row's best component, or -1 for NaN."""
    return jnp.where(jnp.isnan(scores[0]), -1, arrays.arg_min(-jax.lax.stop_gradient(scores).T)[1])


def _applied(
    function: Callable[..., Array], inputs: checks.Inputs, model: GaussianMixture, x: Array
) -> Array:
    """`function(mixture, units, rows)`, by a program that mixtures of nearby sizes share."""
    inputs.capacity(len(model.weights))
    parts = inputs.per_component(model.means), inputs.per_component(model._factors)
    mixture = Components(inputs.per_component(model.weights, fill=0), *parts)
    return inputs.in_blocks(functools.partial(function, mixture, model._units), x)


@compiled
def _labels(mixture: Components, units: Array, x: Array) -> Array:
    return over_rows(*jax.lax.stop_gradient((mixture, units, x)), labels_of)


@compiled
def _shares(mixture: Components, units: Array, x: Array) -> Array:
    return over_rows(mixture, units, x, lambda scores: shares_of(scores)[0].T)


@compiled
def _logs(mixture: Components, units: Array, x: Array) -> Array:
    return over_rows(mixture, units, x, lambda scores: shares_of(scores)[1]) - jnp.log(units).sum()


@checks.layer
def predict(model: GaussianMixture, x: ArrayLike) -> Array:
    """The most probable component (m,) of each new row (m, D)."""
    inputs = checks.Inputs(model, GaussianMixture, work=Work.COMPONENTS)
    x = inputs.new_rows(x, model._n_columns)
    return inputs.result(_applied(_labels, inputs, model, x))


@checks.layer
def predict_proba(model: GaussianMixture, x: ArrayLike) -> Array:
    """The probability (m, k) of each component, for each new row (m, D)."""
    inputs = checks.Inputs(model, GaussianMixture, work=Work.COMPONENTS)
    x = inputs.new_rows(x, model._n_columns)
    return inputs.result(_applied(_shares, inputs, model, x)[:, : len(model.weights)])


@checks.layer
def log_density(model: GaussianMixture, x: ArrayLike) -> Array:
    """ln p(x) (m,) of new rows (m, D). It is low for outliers."""
    inputs = checks.Inputs(model, GaussianMixture, work=Work.COMPONENTS)
    x = inputs.new_rows(x, model._n_columns)
    return inputs.result(_applied(_logs, inputs, model, x))


@checks.public
def bic(model: GaussianMixture, x: ArrayLike, *, sample_weight: ArrayLike | None = None) -> Array:
    """-2 Σ ln p(x) + (free parameters) ln n: lower is better. A weight counts as that many rows.

    Examples:
        >>> import jax
        >>> from jaxdr import datasets, gaussian_mixture as mixture
        >>> key = jax.random.key(0)
        >>> x = datasets.blobs(300, key=key, n_clusters=3).x
        >>> min(range(1, 6), key=lambda k: mixture.bic(mixture.fit(x, k, key=key), x))
        3
    """
    return _criterion(model, x, sample_weight, True)


@checks.public
def aic(model: GaussianMixture, x: ArrayLike, *, sample_weight: ArrayLike | None = None) -> Array:
    """-2 Σ ln p(x) + 2 (free parameters): lower is better. It picks more components than `bic`."""
    return _criterion(model, x, sample_weight, False)


def _criterion(
    model: GaussianMixture, x: ArrayLike, weights: ArrayLike | None, is_bayesian: bool
) -> Array:
    inputs = checks.Inputs(model, GaussianMixture, work=Work.COMPONENTS)
    x, weights = inputs.new_rows(x, model._n_columns), inputs.weights(weights)
    k, d = model.means.shape
    triangle = d * (d + 1) // 2
    n_spreads = {"full": k * triangle, "tied": triangle, "diagonal": k * d, "spherical": k}
    n_parameters = float(k - 1 + k * d + n_spreads[model._covariance])
    logs = _applied(_logs, inputs, model, x)
    return inputs.result(_penalized(logs, weights, n_parameters, is_bayesian))


@compiled
def _penalized(logs: Array, weights: Array, n_parameters: float, is_bayesian: bool) -> Array:
    price = jnp.log(weights.sum()) if is_bayesian else 2
    return n_parameters * price - 2 * (weights * jnp.where(weights > 0, logs, 0)).sum()


@checks.public
def sample(
    model: GaussianMixture, n_rows: int, *, key: Array | None = None, with_labels: bool = False
) -> Any:
    """Draw new rows (n_rows, D), in random order. `with_labels` also returns their components."""
    inputs = checks.Inputs(model, GaussianMixture)
    n_rows, key = checks.as_count(n_rows, "n_rows"), checks.as_key(key, "A sample")
    n_bytes = 2 * n_rows * model.means.shape[1] * model.means.dtype.itemsize
    checks.check_room(n_bytes, "This sample", "Draw fewer rows at a time")
    drawn = inputs.result(
        _sample(Components(model.weights, model.means, model._factors), n_rows, key)
    )
    return drawn if with_labels else drawn[0]


@compiled
def _sample(mixture: Components, n_rows: int, key: Array) -> tuple[Array, Array]:
    choice_key, noise_key = jax.random.split(key)
    (k, d), dtype = mixture.means.shape, mixture.means.dtype

    def row(label: Array, noise: Array) -> Array:
        factor = mixture.factors[label]
        return mixture.means[label] + (
            arrays.matmul(factor, noise) if factor.ndim == 2 else factor * noise
        )

    labels = jax.random.choice(choice_key, k, (n_rows,), p=mixture.weights)
    return arrays.map_rows(row, labels, jax.random.normal(noise_key, (n_rows, d), dtype)), labels
