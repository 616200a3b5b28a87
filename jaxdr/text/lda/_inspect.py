"""Using a fitted model: new documents, scores, and the words of each topic."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import ArrayLike, SparseRows, arrays, checks, compiled, sparse
from jaxdr.text._counts import nan_if_invalid, new_counts
from jaxdr.text.lda import _collapsed, _variational
from jaxdr.text.lda._records import LDA, theta_of


@checks.layer
def transform(model: LDA, counts: ArrayLike, *, n_steps: int = 50) -> Array:
    """The topic mix θ of each new document, (documents, K). An empty one gets α / Σα.

    Every document takes `n_steps` updates with the topics held fixed, each in time
    O(nonzeros · K), so its result does not depend on the others.
    """
    inputs = checks.Inputs(model, LDA)
    counts = new_counts(inputs, counts, model._n_columns)
    n_steps = checks.as_count(n_steps, "n_steps")

    def mixes(model: LDA, block: SparseRows) -> Array:
        return _transform(model.topics, model.alpha, block, model.method, n_steps)

    return inputs.by_row(mixes, model, counts)


@checks.public
def perplexity(model: LDA, counts: ArrayLike, *, n_steps: int = 50) -> Array:
    """The held-out perplexity, by document completion. Lower is better.

    A document's tokens, in column order, are alternately observed and held out. θ is inferred from
    the observed ones, and the result is exp(-mean ln Σk θk βkw) over all held-out ones. It is a
    per-word score, so it is comparable across K and across numbers of documents. Pass documents
    that `fit` did not see. It costs as much as `transform`. Wallach, Murray, Salakhutdinov and
    Mimno (2009), "Evaluation methods for topic models".
    """
    inputs = checks.Inputs(model, LDA)
    counts = new_counts(inputs, counts, model._n_columns)
    n_steps = checks.as_count(n_steps, "n_steps")
    value, n_hidden = _perplexity(model.topics, model.alpha, counts, model.method, n_steps)
    if checks.is_exactly(n_hidden, 0):
        raise ValueError("Perplexity needs a document with two or more words of the vocabulary.")
    return inputs.result(value)


@checks.public
def coherence(model: LDA, counts: ArrayLike, n_words: int = 10) -> Array:
    """The NPMI coherence of each topic's top words, (K,), from -1 to 1 (always co-occurring).

    It is the mean over pairs of words of ln(p(a, b) / p(a) p(b)) / -ln p(a, b), where p is the
    share of the documents that hold them (NPMI). A pair that is in every document scores 0.
    Time is O(nonzeros · K · n_words). Lau, Newman and Baldwin (2014), "Machine reading tea leaves".
    """
    inputs = checks.Inputs(model, LDA)
    counts = new_counts(inputs, counts, model._n_columns)
    n_words = checks.as_count(n_words, "n_words", 2, model._n_columns, "the size of the vocabulary")
    return inputs.result(_coherence(model.topics, counts, n_words))


def top_words(model: LDA, vocabulary: Sequence[str], n_words: int = 10) -> list[list[str]]:
    """Each topic's likeliest words, likeliest first. `vocabulary` names the columns."""
    checks.check_class(model, "model", LDA)
    return checks.heaviest_words(model.topics, vocabulary, n_words)


@compiled
def _transform(topics: Array, alpha: Array, counts: SparseRows, method: str, n_steps: int) -> Array:
    counts = sparse.with_values(counts, sparse.entries(counts)[0].astype(topics.dtype))
    infer = _collapsed.infer if method == "collapsed" else _variational.infer
    document_counts = infer(counts, lax.optimization_barrier(topics.T), alpha, n_steps)
    return theta_of(document_counts, alpha) * nan_if_invalid(counts)[:, None]


@compiled
def _perplexity(
    topics: Array, alpha: Array, counts: SparseRows, method: str, n_steps: int
) -> tuple[Array, Array]:
    values, hidden = sparse.entries(counts)[0], _every_second_token(counts)
    theta = _transform(topics, alpha, sparse.with_values(counts, values - hidden), method, n_steps)
    total = sparse.log_likelihoods(
        sparse.with_values(counts, hidden), topics.T, theta
    ) * nan_if_invalid(counts)
    return jnp.exp(-total.sum() / hidden.sum()), hidden.sum()


def _every_second_token(counts: SparseRows) -> Array:
    """Half of each count. The odd tokens out in a document are left and taken by turns."""
    values, _, documents = sparse.entries(counts)
    is_odd = (jnp.floor(values) % 2 == 1).astype(jnp.int32)
    in_document = sparse.sum_chunks(counts, is_odd.sum(axis=1))
    earlier = arrays.take(jnp.cumsum(in_document) - in_document, documents)
    turn = jnp.cumsum(is_odd.ravel()).reshape(is_odd.shape) - earlier[:, None]
    return (values + (is_odd * jnp.where(turn % 2 == 0, 1, -1)).astype(values.dtype)) / 2


@compiled
def _coherence(topics: Array, counts: SparseRows, n_words: int) -> Array:
    presence = sparse.with_values(counts, jnp.sign(sparse.entries(counts)[0]))

    def of_topic(words: Array) -> Array:
        holds = presence @ jax.nn.one_hot(words, counts.shape[1], dtype=counts.dtype, axis=0)
        together = arrays.matmul(holds.T, holds)
        log_share = jnp.log1p((jnp.maximum(together, 1) - len(counts)) / len(counts))
        alone = jnp.diagonal(log_share)
        npmi = arrays.safe_divide(log_share - alone - alone[:, None], -log_share)
        return jnp.where(together > 0, npmi, -1)[np.triu_indices(n_words, 1)].mean()

    return lax.map(of_topic, arrays.top_k(topics, n_words)[1]) * nan_if_invalid(counts).min()
