"""What the three methods share: parameters, settings, the problem, the state and the model."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.arguments.inputs import as_vector
from jaxdr._core.arguments.settings import as_count, as_number, out_of_range
from jaxdr._core.execution.memory import check_room
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import Status, Trouble, status_of
from jaxdr._core.values.tracing import is_concrete

NO_WORDS = Trouble(
    "no_words", "Every document is empty, so there are no topics to learn.", fatal=True
)
TOO_LARGE = Trouble(
    "overflow", "The counts are so large that their sums overflow. Scale them down.", fatal=True
)


@record
class LDA:
    """A fitted topic model of K topics over V words.

    Attributes:
        topics: β, (K, V). Each row sums to 1.
        document_topics: θ, the training documents' topic mixes, (documents, K).
        alpha: α, the Dirichlet prior of θ, (K,).
        mean_length: λ, the mean number of tokens in a document.
        history: The objective after each pass. From a traced fit it has `max_iter` entries, and
            its last value repeats.
        loss: The final objective, negated.
        n_iter: The passes taken.
        converged: Whether the objective and α settled to within `tol`.
        status: Flags for bad counts, settings out of range, and `not_converged`.
        method: The method that ran.
    """

    topics: Array
    document_topics: Array
    alpha: Array
    mean_length: Array
    history: Array
    loss: Array
    n_iter: Array
    converged: Array
    status: Status
    method: str = static()


@record
class Params:
    """The expected number of tokens that each topic explains, by word and by document, and α."""

    word_counts: Array  # (V, K): a word's topics lie together, to be gathered at once
    document_counts: Array  # (documents, K); γ is this plus α
    alpha: Array


@record
class Settings:
    """The priors, and the step sizes of the online method."""

    alpha: Array
    eta: Array
    learning_offset: Array
    learning_decay: Array
    learn_alpha: bool = static()


@record
class Problem:
    """The documents and the settings of one fit."""

    status: Status
    _counts: SparseRows
    _lengths: Array
    _settings: Settings
    _tol: Array
    max_iter: int = static()
    _method: str = static()
    _batch_size: int = static()


@record
class State:
    """A fit in progress. `_phi` is None but for the collapsed method."""

    params: Params
    history: Array
    n_iter: Array
    converged: Array
    _key: Array
    _phi: Array | None


def beta_of(word_counts: Array, eta: Array) -> Array:
    """β ∝ η + n, (V, K)."""
    return (word_counts + eta) / (word_counts.sum(axis=0) + len(word_counts) * eta)


def theta_of(document_counts: Array, alpha: Array) -> Array:
    """θ ∝ α + n, (documents, K)."""
    gamma = document_counts + alpha
    return gamma / gamma.sum(axis=1, keepdims=True)


def as_n_topics(n_topics: Any, counts: SparseRows) -> int:
    """K, if there is room for the topics and the documents' mixes."""
    k = as_count(n_topics, "n_topics")
    n_bytes = 3 * sum(counts.shape) * k * counts.dtype.itemsize
    check_room(n_bytes, f"LDA of {k:,} topics", "Use fewer topics or words, or a stream")
    return k


def as_settings(
    n_topics: int,
    dtype: Any,
    alpha: Any,
    learn_alpha: bool,
    eta: Any,
    learning_offset: Any,
    learning_decay: Any,
) -> Settings:
    """Check what is concrete. `status_of_settings` checks the rest."""
    if isinstance(alpha, list | tuple) or np.ndim(alpha):
        if len(alpha) != n_topics:
            raise ValueError(f"alpha must be one number or {n_topics}, but has {len(alpha)}.")
        alpha = as_vector(alpha, "alpha", n_topics).astype(dtype)
        if is_concrete(alpha) and np.min(np.asarray(alpha)) <= 0:
            raise ValueError(f"alpha must be above 0, but is {alpha}.")
    else:
        alpha = as_number(alpha, "alpha", dtype, positive=True)
        is_known = is_concrete(alpha)
        alpha = jax.device_put(np.full(n_topics, alpha)) if is_known else jnp.full(n_topics, alpha)
    return Settings(
        alpha,
        as_number(eta, "eta", dtype, positive=True),
        as_number(learning_offset, "learning_offset", dtype, low=1),
        as_number(learning_decay, "learning_decay", dtype, high=1),
        bool(learn_alpha) and n_topics > 1,  # with one topic, α has no effect
    )


def status_of_settings(settings: Settings) -> Status:
    """Flags for traced settings that are out of range."""
    alpha, eta, decay = settings.alpha, settings.eta, settings.learning_decay
    return status_of(
        {
            out_of_range("alpha", "above 0"): ~((alpha > 0) & jnp.isfinite(alpha)).all(),
            out_of_range("eta", "above 0"): ~((eta > 0) & jnp.isfinite(eta)),
            out_of_range("learning_offset", "at least 1"): ~(settings.learning_offset >= 1),
            out_of_range("learning_decay", "from 0 to 1"): ~((decay >= 0) & (decay <= 1)),
        }
    )
