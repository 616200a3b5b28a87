"""The Dirichlet prior over a document's topics, and learning its α."""

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import gammaln

from jaxdr._core import arrays

WARM_UP = 5
"""Passes before α moves. Until topics differ every mix looks even, and α would grow to match."""

_SMALLEST_ALPHA = 1e-6


def digamma(x: Array) -> Array:
    """ψ(x) for x > 0, to 1e-10. JAX's also serves x < 0, and is several times slower for it."""
    y = x + 6
    s = 1 / (y * y)
    series = s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132))))
    return jnp.log(y) - 0.5 / y - series - sum(1 / (x + i) for i in range(6))


def trigamma(x: Array) -> Array:
    """ψ'(x) for x > 0, accurate enough for a Newton step."""
    y = x + 6
    return (1 + (0.5 + (1 / 6 - 1 / (30 * y * y)) / y) / y) / y + sum(
        1 / (x + i) ** 2 for i in range(6)
    )


def expected_log(gamma: Array) -> Array:
    """E[ln θ] under Dirichlet(γ), for each row."""
    return digamma(gamma) - digamma(gamma.sum(axis=-1, keepdims=True))


def log_normalizer(gamma: Array) -> Array:
    """The logarithm of the multivariate beta function, for each row."""
    return gammaln(gamma).sum(axis=-1) - gammaln(gamma.sum(axis=-1))


def newton_step(alpha: Array, document_counts: Array) -> Array:
    """Raise the variational bound in α, with γ held fixed. Empty documents have no say."""
    has_words = (document_counts.sum(axis=1) > 0).astype(alpha.dtype)
    mean_log = arrays.matmul(
        arrays.safe_divide(has_words, has_words.sum()), expected_log(document_counts + alpha)
    )
    gradient = mean_log - expected_log(alpha)
    # The Hessian is a diagonal plus a constant, so it is solved in time linear in K.
    diagonal, constant = -trigamma(alpha), trigamma(alpha.sum())
    shift = (gradient / diagonal).sum() / (1 / constant + (1 / diagonal).sum())
    direction = (shift - gradient) / diagonal

    sizes = jnp.append(0.5 ** jnp.arange(12, dtype=alpha.dtype), 0)
    trials = alpha + sizes[:, None] * direction
    is_positive = (trials > alpha / 4).all(axis=1) & (trials > _SMALLEST_ALPHA).all(axis=1)
    safe_trials = lax.stop_gradient(jnp.where(is_positive[:, None], trials, alpha))
    values = arrays.matmul(safe_trials, mean_log) - log_normalizer(safe_trials)
    rounding = 8 * jnp.finfo(alpha.dtype).eps * jnp.abs(gammaln(safe_trials[-1])).sum()
    is_good = is_positive & (values >= values[-1] - rounding) & (has_words.sum() > 0)
    return jnp.where(is_good.any(), trials[is_good.argmax()], alpha)


def minka_step(alpha: Array, document_counts: Array) -> Array:
    """Minka's fixed point for a Dirichlet-multinomial, on expected counts.

    It needs E[ψ(n + α) - ψ(α)]. Putting E[n] in place of n doubles a small α, since the function
    is steepest where n is most often 0. So that case is taken apart, with a Poisson's P(n > 0).
    """
    counts = jnp.maximum(document_counts, 1e-12)
    is_used = -jnp.expm1(-counts)
    gains = is_used * (digamma(counts / is_used + alpha) - digamma(alpha))
    lengths = document_counts.sum(axis=1)
    total = (digamma(lengths + alpha.sum()) - digamma(alpha.sum())).sum()
    return jnp.maximum(alpha * arrays.safe_divide(gains.sum(axis=0), total), _SMALLEST_ALPHA)
