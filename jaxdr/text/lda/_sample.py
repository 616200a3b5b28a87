"""The generative process."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import SparseRows, arrays, checks, compiled
from jaxdr.text.lda._records import LDA


@arrays.at_full_precision
def sample(
    model: LDA, n_documents: int, *, key: Array | None = None, max_length: int | None = None
) -> SparseRows:
    """Draw the word counts of new documents, (n_documents, V).

    Each has Poisson(λ) tokens and a mix θ ~ Dirichlet(α); each token draws a topic from θ, and a
    word from that topic. Time is O(n_documents · max_length · ln V).

    Args:
        max_length: Longer documents are cut to this. The default lies far in the Poisson's upper
            tail. It is required if the model is traced.
    """
    from jax.experimental.sparse import BCOO  # here, to keep `import jaxdr` quick

    key, n_documents = checks.as_key(key, "lda.sample"), checks.as_count(n_documents, "n_documents")
    if max_length is None:
        if not checks.is_concrete(model.mean_length):
            raise TypeError("A traced model's mean_length cannot set a shape. Pass max_length=.")
        if math.isnan(mean_length := float(model.mean_length)):
            raise ValueError("The model's fit failed, so it has no topics. jaxdr.check says why.")
        max_length = math.ceil(mean_length + 8 * math.sqrt(mean_length) + 16)
    shape = n_documents, checks.as_count(max_length, "max_length")
    checks.check_room(
        12 * math.prod(shape), f"A sample of {n_documents:,} documents", "Draw it in batches"
    )
    tokens = _tokens(key, model.topics, model.alpha, model.mean_length, shape)
    return checks.as_sparse(BCOO(tokens, shape=(n_documents, model.topics.shape[1])), "The sample")


@compiled
def _tokens(
    key: Array, topics: Array, alpha: Array, mean_length: Array, shape: tuple[int, int]
) -> tuple[Array, Array]:
    """For each place in each document, 1 if it holds a token, and its (document, word)."""
    length_key, mix_key, topic_key, word_key = jax.random.split(key, 4)
    lengths = jax.random.poisson(length_key, mean_length, shape[:1])
    theta = jax.random.dirichlet(mix_key, alpha, shape[:1], alpha.dtype)
    documents = lax.broadcasted_iota(jnp.int32, shape, 0)
    words = _draw(word_key, topics, _draw(topic_key, theta, documents))
    is_token = (jnp.arange(shape[1]) < lengths[:, None]).astype(topics.dtype)
    is_token = checks.nan_where(is_token, checks.any_non_finite(topics, alpha, mean_length))
    return is_token.ravel(), jnp.stack([documents.ravel(), words.ravel()], axis=1)


def _draw(key: Array, probabilities: Array, rows: Array) -> Array:
    """A column from each of these rows, by bisection: `categorical` would visit every column."""
    cumulative, size = jnp.cumsum(probabilities, axis=1), probabilities.shape[1]
    targets = jax.random.uniform(key, rows.shape, cumulative.dtype) * cumulative[rows, -1]

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = ends
        middle = low + (high - low) // 2
        is_above = cumulative[rows, middle] > targets
        return jnp.where(is_above, low, middle + 1), jnp.where(is_above, middle, high)

    ends = jnp.zeros_like(rows), jnp.full_like(rows, size - 1)
    return lax.fori_loop(0, size.bit_length(), halve, ends)[1]
