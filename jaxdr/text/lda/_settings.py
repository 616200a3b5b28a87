"""The settings that a fit and a stream share."""

from collections.abc import Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import ArrayLike, SparseRows, checks, sparse
from jaxdr.text.lda._records import Settings


def as_settings(
    inputs: checks.Inputs,
    counts: SparseRows,
    n_topics: int,
    alpha: float | ArrayLike,
    learn_alpha: bool,
    eta: float | Array,
    learning_offset: float | Array,
    learning_decay: float | Array,
) -> Settings:
    """The checked priors and step sizes. α has an entry for each topic."""
    k = checks.as_count(n_topics, "n_topics")
    n_bytes = 3 * sum(counts.shape) * k * counts.dtype.itemsize
    checks.check_room(n_bytes, f"LDA of {k:,} topics", "Use fewer topics or words, or a stream")
    return Settings(
        alpha=_as_alpha(inputs, alpha, k),
        eta=inputs.number(eta, "eta", positive=True),
        learning_offset=inputs.number(learning_offset, "learning_offset", 1),
        learning_decay=inputs.number(learning_decay, "learning_decay", 0, 1),
        learn_alpha=bool(learn_alpha) and k > 1,  # with one topic, α has no effect
    )


def chosen_method(method: str, counts: SparseRows, n_topics: int, max_bytes: float) -> str:
    """The checked method, which for `"auto"` is the collapsed one if its φ fits."""
    checks.as_choice(method, "method", ("auto", "collapsed", "variational", "online"))
    # The first state's φ, the latest, and a copy for any callback.
    n_bytes = 3 * sparse.entries(counts)[0].size * n_topics * counts.dtype.itemsize
    if method == "auto":
        method = "collapsed" if n_bytes <= max_bytes else "variational"
    if method == "collapsed":
        remedy = 'Use method="variational" or method="online"'
        checks.check_memory(n_bytes, max_bytes, "Collapsed LDA", remedy)
    return method


def _as_alpha(inputs: checks.Inputs, alpha: Any, k: int) -> Array:
    if not (isinstance(alpha, list | tuple) or np.ndim(alpha)):
        one = inputs.number(alpha, "alpha", positive=True)
        return jax.device_put(np.full(k, one)) if checks.is_concrete(one) else jnp.full(k, one)
    if len(cast(Sequence, alpha)) != k:
        raise ValueError(f"alpha must be one number or {k}, but has {len(cast(Sequence, alpha))}.")
    each = checks.as_vector(alpha, "alpha", k).astype(inputs.dtype)
    if checks.is_concrete(each) and np.min(np.asarray(each)) <= 0:
        raise ValueError(f"alpha must be above 0, but is {each}.")
    inputs.number(each.min() + 0 * each.max(), "alpha", positive=True)  # infinity makes this NaN
    return each
