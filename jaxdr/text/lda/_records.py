"""What the three methods share: the problem, the parameters, the state and the model."""

import dataclasses

from jax import Array

from jaxdr._core import Flag, Named, SparseRows, Status, loop, per_row, record, static

NO_WORDS = Flag("no_words", "Every document is empty, so there are no topics to learn.", fatal=True)
TOO_LARGE = Flag(
    "overflow", "The counts are so large that their sums overflow. Scale them down.", fatal=True
)


@record(saved_as="lda.LDA")
class LDA(Named):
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
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    topics: Array
    document_topics: Array = per_row()
    alpha: Array
    mean_length: Array
    history: Array
    loss: Array
    n_iter: Array
    converged: Array
    status: Status
    method: str = static()

    @property
    def _n_columns(self) -> int:
        return self.topics.shape[-1]


@record(saved_as="lda.Params")
class Params:
    """The expected number of tokens that each topic explains, by word and by document, and α."""

    word_counts: Array  # (V, K): a word's topics lie together, to be gathered at once
    document_counts: Array  # (documents, K); γ is this plus α
    alpha: Array


@record(saved_as="lda.Settings")
class Settings:
    """The priors, and the step sizes of the online method."""

    alpha: Array
    eta: Array
    learning_offset: Array
    learning_decay: Array
    learn_alpha: bool = static()


@record
class Problem(loop.Problem):
    """The result of `prepare`."""

    name = "LDA"

    counts: SparseRows
    lengths: Array
    """(documents,): the number of tokens in each."""
    settings: Settings
    method: str = static()
    batch_size: int = static()
    max_iter: int = static(kw_only=True)
    """Static, since it is the length of the history."""


@record(saved_as="lda.State")
class State(loop.State[Params, tuple[Array | None, Array]]):
    """A fit in progress. It carries φ (None unless collapsed), and the last two objectives."""

    history: Array = dataclasses.field(kw_only=True)
    """The objective after each pass; the last value repeats."""


def beta_of(word_counts: Array, eta: Array) -> Array:
    """β ∝ η + n, (V, K)."""
    return (word_counts + eta) / (word_counts.sum(axis=0) + len(word_counts) * eta)


def theta_of(document_counts: Array, alpha: Array) -> Array:
    """θ ∝ α + n, (documents, K)."""
    gamma = document_counts + alpha
    return gamma / gamma.sum(axis=1, keepdims=True)
