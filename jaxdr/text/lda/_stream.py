"""Online LDA over batches that arrive one at a time."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jaxdr._core import (
    ArrayLike,
    Named,
    SparseRows,
    Status,
    arrays,
    checks,
    compiled,
    record,
    sparse,
    status_of,
)
from jaxdr.text._counts import training_counts
from jaxdr.text.lda import _variational
from jaxdr.text.lda._dirichlet import WARM_UP, newton_step
from jaxdr.text.lda._records import LDA, NO_WORDS, TOO_LARGE, Settings, beta_of
from jaxdr.text.lda._settings import as_settings


@record(saved_as="lda.Stream")
class Stream(Named):
    """What online LDA has learned so far. Its size does not grow with the batches.

    Attributes:
        n_iter: The steps taken.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    n_iter: Array
    status: Status
    _word_counts: Array
    _alpha: Array
    _n_documents: Array
    _n_tokens: Array
    _loss: Array
    _settings: Settings
    _corpus_size: Array

    @property
    def _n_columns(self) -> int:
        return len(self._word_counts)


@checks.public
def init_stream(
    batch: ArrayLike,
    n_topics: int,
    *,
    key: Array | None = None,
    n_documents: int | None = None,
    alpha: float | ArrayLike = 0.1,
    learn_alpha: bool = True,
    eta: float | Array = 0.01,
    learning_offset: float | Array = 10.0,
    learning_decay: float | Array = 0.7,
) -> Stream:
    """Start a fit that sees its documents a batch at a time, and learn from the first batch.

    Memory is O(V · K), beside one batch. Hoffman, Blei and Bach (2010), "Online
    learning for latent Dirichlet allocation".

    Args:
        batch: (documents, V) counts, sparse or dense.
        n_documents: The size of the whole corpus, which weighs the counts against `eta`. By
            default, the number of documents seen so far. The other arguments are those of `fit`.

    Examples:
        >>> import jax
        >>> from jaxdr.text import lda
        >>> state = lda.init_stream([[3, 1, 0, 0]], 2, key=jax.random.key(0))
        >>> state = lda.update(state, [[0, 0, 2, 2]])
        >>> print(lda.finish_stream(state).mean_length)
        4.0
    """
    inputs = checks.Inputs()
    batch = training_counts(inputs, batch, name="batch")
    settings = as_settings(
        inputs, batch, n_topics, alpha, learn_alpha, eta, learning_offset, learning_decay
    )
    corpus_size = 0 if n_documents is None else checks.as_count(n_documents, "n_documents")
    empty = _empty_stream(checks.as_key(key, "LDA"), settings, float(corpus_size), batch.shape[1])
    return inputs.result(_update(empty, batch))


@checks.public
def update(state: Stream, batch: ArrayLike) -> Stream:
    """Learn from one batch of counts, (documents, V), sparse or dense. Works in `lax.scan`.

    Batches of a few hundred documents in random order work best. Each new number of rows
    compiles once, as does each step of about 10% in the number of nonzeros.
    """
    inputs = checks.Inputs(state, Stream, "state")
    return inputs.result(_update(state, training_counts(inputs, batch, state._n_columns, "batch")))


@checks.public
def finish_stream(state: Stream) -> LDA:
    """The model so far. The state can go on learning.

    A stream keeps no documents, so `document_topics` has no rows: use `transform`. `history` is
    empty, `n_iter` counts batches, `converged` is False, and `loss` is the negated bound for
    each token of the last batch, before that batch was learned from.
    """
    return checks.Inputs(state, Stream, "state").fitted(_model(state))


@compiled
def _model(state: Stream) -> LDA:
    topics, alpha = beta_of(state._word_counts, state._settings.eta).T, state._alpha
    no_mixes, no_history = jnp.zeros((0, len(alpha)), alpha.dtype), jnp.zeros(0, alpha.dtype)
    mean_length = arrays.safe_divide(state._n_tokens, state._n_documents)
    results = topics, no_mixes, alpha, mean_length, no_history, state._loss
    status = status_of({NO_WORDS: state._n_tokens == 0, TOO_LARGE: checks.any_non_finite(results)})
    return LDA(*results, state.n_iter, jnp.array(False), status, "online")


@compiled
def _empty_stream(key: Array, settings: Settings, corpus_size: float, n_words: int) -> Stream:
    alpha, zero = settings.alpha, jnp.zeros_like(settings.eta)
    return Stream(
        _word_counts=_variational.random_word_counts(key, n_words, len(alpha), alpha.dtype),
        _alpha=alpha,
        n_iter=jnp.zeros((), jnp.int32),
        _n_documents=zero,
        _n_tokens=zero,
        _loss=zero,
        status=checks.all_clear(),
        _settings=settings,
        _corpus_size=zero + corpus_size,
    )


@compiled
def _update(state: Stream, batch: SparseRows) -> Stream:
    settings, alpha = state._settings, state._alpha
    batch = sparse.with_values(batch, sparse.entries(batch)[0].astype(alpha.dtype))
    batch_tokens = sparse.entries(batch)[0].sum()
    n_documents, n_tokens = state._n_documents + len(batch), state._n_tokens + batch_tokens
    corpus_tokens = n_tokens * jnp.where(
        state._corpus_size > 0, state._corpus_size / n_documents, 1
    )
    # A batch smaller than the mean, as the last often is, gets a smaller say.
    say = jnp.minimum(arrays.safe_divide(batch_tokens * (state.n_iter + 1), n_tokens), 1)
    full_rate = _variational.learning_rate(settings, state.n_iter)
    word_counts, document_counts = _variational.learn_batch(
        settings, state._word_counts, alpha, batch, corpus_tokens, say * full_rate
    )
    beta = beta_of(state._word_counts, settings.eta)
    bound = _variational.document_bounds(batch, beta, alpha, document_counts + alpha).sum()
    if settings.learn_alpha:
        # One batch tells much about K numbers, so α can take longer steps than the topics do.
        alpha_rate = jnp.where(state.n_iter < WARM_UP, 0, say * jnp.sqrt(full_rate))
        alpha += alpha_rate * (newton_step(alpha, document_counts) - alpha)
    return replace(
        state,
        _word_counts=word_counts,
        _alpha=alpha,
        n_iter=state.n_iter + 1,
        _n_documents=n_documents,
        _n_tokens=n_tokens,
        _loss=jnp.where(batch_tokens > 0, arrays.safe_divide(-bound, batch_tokens), state._loss),
    )
