"""Using a fitted model: new documents, scores, and the words of each topic."""

from collections.abc import Sequence
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.public import public
from jaxdr._core.arguments.settings import check_class
from jaxdr._core.arguments.vocabulary import heaviest_words
from jaxdr._core.execution.programs import compiled
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.sparse import SparseRows, entries, sum_chunks, with_values
from jaxdr._core.sparse.tokens import log_likelihoods
from jaxdr._core.values.numerics import matmul, safe_divide, take, top_k
from jaxdr._core.values.tracing import is_concrete
from jaxdr.text._counts import NewCounts, nan_if_invalid
from jaxdr.text.lda import _collapsed, _variational
from jaxdr.text.lda._records import LDA, theta_of


@row_wise("document_topics", "history")
def transform(model: takes.Model[LDA], counts: NewCounts, *, n_steps: takes.Count = 50) -> Array:
    """The topic mix θ of each new document, (documents, K). An empty one gets α / Σα.

    Every document takes `n_steps` updates with the topics held fixed, each in time
    O(nonzeros · K), so its result does not depend on the others.
    """
    return _transform(model.topics, model.alpha, counts, model.method, n_steps)


@public
def perplexity(model: takes.Model[LDA], counts: NewCounts, *, n_steps: takes.Count = 50) -> Array:
    """How many words the model is in doubt between, by document completion. Lower is better.

    A document's tokens, in column order, are by turns seen and hidden. θ is inferred from the
    seen ones, and the result is exp(-mean ln Σk θk βkw) over all hidden ones. It is for each word,
    so it compares across K and across numbers of documents. Pass documents that `fit` did not see.
    It costs as much as `transform`. Wallach, Murray, Salakhutdinov and Mimno (2009), "Evaluation
    methods for topic models".
    """
    value, n_hidden = _perplexity(model.topics, model.alpha, counts, model.method, n_steps)
    if is_concrete(n_hidden) and np.asarray(n_hidden) == 0:
        raise ValueError("Perplexity needs a document with two or more words of the vocabulary.")
    return value


_Words = Annotated[
    int, takes.count(2, lambda given: given["model"]._n_columns, "the size of the vocabulary")
]


@public
def coherence(model: takes.Model[LDA], counts: NewCounts, n_words: _Words = 10) -> Array:
    """How much each topic's top words go together, (K,), from -1 (never) to 1 (always).

    It is the mean over pairs of words of ln(p(a, b) / p(a) p(b)) / -ln p(a, b), where p is the
    share of the documents that hold them (NPMI). A pair that is in every document scores 0.
    Time is O(nonzeros · K · n_words). Lau, Newman and Baldwin (2014), "Machine reading tea leaves".
    """
    return _coherence(model.topics, counts, n_words)


def top_words(model: LDA, vocabulary: Sequence[str], n_words: int = 10) -> list[list[str]]:
    """Each topic's likeliest words, likeliest first. `vocabulary` names the columns."""
    check_class(model, "model", LDA)
    return heaviest_words(model.topics, vocabulary, n_words)


@compiled
def _transform(topics: Array, alpha: Array, counts: SparseRows, method: str, n_steps: int) -> Array:
    counts = with_values(counts, entries(counts)[0].astype(topics.dtype))
    infer = _collapsed.infer if method == "collapsed" else _variational.infer
    document_counts = infer(counts, lax.optimization_barrier(topics.T), alpha, n_steps)
    return theta_of(document_counts, alpha) * nan_if_invalid(counts)[:, None]


@compiled
def _perplexity(
    topics: Array, alpha: Array, counts: SparseRows, method: str, n_steps: int
) -> tuple[Array, Array]:
    values, hidden = entries(counts)[0], _every_second_token(counts)
    theta = _transform(topics, alpha, with_values(counts, values - hidden), method, n_steps)
    total = log_likelihoods(with_values(counts, hidden), topics.T, theta) * nan_if_invalid(counts)
    return jnp.exp(-total.sum() / hidden.sum()), hidden.sum()


def _every_second_token(counts: SparseRows) -> Array:
    """Half of each count. The odd tokens out in a document are left and taken by turns."""
    values, _, documents = entries(counts)
    is_odd = (jnp.floor(values) % 2 == 1).astype(jnp.int32)
    in_document = sum_chunks(counts, is_odd.sum(axis=1))
    earlier = take(jnp.cumsum(in_document) - in_document, documents)
    turn = jnp.cumsum(is_odd.ravel()).reshape(is_odd.shape) - earlier[:, None]
    return (values + (is_odd * jnp.where(turn % 2 == 0, 1, -1)).astype(values.dtype)) / 2


@compiled
def _coherence(topics: Array, counts: SparseRows, n_words: int) -> Array:
    presence = with_values(counts, jnp.sign(entries(counts)[0]))

    def of_topic(words: Array) -> Array:
        holds = presence @ jax.nn.one_hot(words, counts.shape[1], dtype=counts.dtype, axis=0)
        together = matmul(holds.T, holds)
        log_share = jnp.log1p((jnp.maximum(together, 1) - len(counts)) / len(counts))
        alone = jnp.diagonal(log_share)
        npmi = safe_divide(log_share - alone - alone[:, None], -log_share)
        return jnp.where(together > 0, npmi, -1)[np.triu_indices(n_words, 1)].mean()

    return lax.map(of_topic, top_k(topics, n_words)[1]) * nan_if_invalid(counts).min()
