"""Variational EM (Blei, Ng and Jordan 2003), on all documents or on mini-batches."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import SparseRows, arrays, sparse
from jaxdr.text.lda._dirichlet import WARM_UP, digamma, expected_log, log_normalizer, newton_step
from jaxdr.text.lda._records import Params, Problem, Settings, beta_of

_E_STEPS = 15
_SMOOTH_PASSES = 25


def weights_of(gamma: Array) -> Array:
    """exp(ψ(γ)), scaled to a largest of 1: for a small γ it would underflow in every topic."""
    largest = lax.stop_gradient(gamma.max(axis=1, keepdims=True))
    return lax.optimization_barrier(jnp.exp(digamma(gamma) - digamma(largest)))


def infer(counts: SparseRows, beta: Array, alpha: Array, n_steps: int = _E_STEPS) -> Array:
    """The E-step, from an even mix: φ ∝ β exp(ψ(γ)) and γ = α + Σ count · φ. Returns γ - α."""

    def refine(_: int, document_counts: Array) -> Array:
        return sparse.count_by_document(counts, beta, weights_of(document_counts + alpha))

    even = jnp.broadcast_to(
        sparse.row_sums(counts)[:, None] / len(alpha), (len(counts), len(alpha))
    )
    return lax.fori_loop(0, n_steps, refine, even)


def document_bounds(counts: SparseRows, beta: Array, alpha: Array, gamma: Array) -> Array:
    """Each document's lower bound on its log-likelihood, at the best φ for its γ."""
    log_theta = expected_log(gamma)
    largest = lax.stop_gradient(log_theta.max(axis=1))
    weights = lax.optimization_barrier(jnp.exp(log_theta - largest[:, None]))
    words = sparse.log_likelihoods(counts, beta, weights) + sparse.row_sums(counts) * largest
    mix = ((alpha - gamma) * log_theta).sum(axis=1) + log_normalizer(gamma) - log_normalizer(alpha)
    return words + mix


def elbo(problem: Problem, params: Params) -> Array:
    """The evidence lower bound (ELBO): the documents' bounds, plus η Σ ln β."""
    eta, gamma = problem.settings.eta, params.document_counts + params.alpha
    beta = beta_of(params.word_counts, eta)
    bounds = document_bounds(problem.counts, beta, params.alpha, gamma)
    return bounds.sum() + eta * jnp.log(beta).sum()


def random_word_counts(key: Array, n_words: int, n_topics: int, dtype: jnp.dtype) -> Array:
    """Nearly even topics: those that start far apart settle in poorer optima."""
    return jax.random.uniform(key, (n_words, n_topics), dtype, 0.5, 1.5)


def start(problem: Problem, key: Array) -> Params:
    """Random topics, which for the batch method are first drawn apart by cheap, smoother steps.

    exp(ψ(γ)) commits a document to few topics at once, and so often merges two true ones for good.
    Weights of γ itself do not.
    """
    counts, alpha = problem.counts, problem.settings.alpha

    def smooth_pass(_: int, params: Params) -> Params:
        beta = beta_of(params.word_counts, problem.settings.eta)
        gamma = params.document_counts + alpha
        gamma = lax.fori_loop(
            0, 3, lambda _, old: sparse.count_by_document(counts, beta, old) + alpha, gamma
        )
        return Params(
            sparse.count_by_word(counts, beta, gamma), jnp.maximum(gamma - alpha, 0), alpha
        )

    even = jnp.outer(problem.lengths, jnp.ones_like(alpha) / len(alpha))
    params = Params(random_word_counts(key, counts.shape[1], len(alpha), alpha.dtype), even, alpha)
    if problem.method == "online":
        return params
    return lax.fori_loop(0, _SMOOTH_PASSES, smooth_pass, params)


def full_pass(problem: Problem, params: Params, n_iter: Array) -> Params:
    """One E-step and one M-step over all documents. The ELBO does not fall."""
    counts, alpha = problem.counts, params.alpha
    beta = beta_of(params.word_counts, problem.settings.eta)
    # Restarting γ frees a document from the topics that it chose early. It keeps its old γ only
    # where that is the better one.
    options = jnp.stack([infer(counts, beta, alpha), params.document_counts]) + alpha
    bounds = lax.map(lambda gamma: document_bounds(counts, beta, alpha, gamma), options)
    weights = weights_of(jnp.where((bounds[0] >= bounds[1])[:, None], options[0], options[1]))
    document_counts = sparse.count_by_document(counts, beta, weights)
    word_counts = sparse.count_by_word(counts, beta, weights)
    return Params(
        word_counts, document_counts, _next_alpha(problem, alpha, document_counts, n_iter)
    )


def learn_batch(
    settings: Settings,
    word_counts: Array,
    alpha: Array,
    batch: SparseRows,
    n_tokens: Array,
    rate: Array,
) -> tuple[Array, Array]:
    """Move the word counts towards those of `n_tokens` tokens like the batch's (Hoffman 2010).

    Returns them, and the batch's document counts.
    """
    beta = beta_of(word_counts, settings.eta)
    document_counts = infer(batch, beta, alpha)
    seen = sparse.count_by_word(batch, beta, weights_of(document_counts + alpha))
    batch_tokens = sparse.entries(batch)[0].sum()
    target = seen * arrays.safe_divide(n_tokens, batch_tokens)
    rate = jnp.where(batch_tokens > 0, rate, 0)
    return (1 - rate) * word_counts + rate * target, document_counts


def learning_rate(settings: Settings, n_updates: Array) -> Array:
    """(offset + t) ** -decay."""
    return (settings.learning_offset + n_updates) ** -settings.learning_decay


def online_pass(problem: Problem, params: Params, n_iter: Array, key: Array) -> Params:
    """Learn from every document once, in shuffled mini-batches."""
    n_batches = arrays.ceil_div(len(problem.counts), problem.batch_size)
    batches, owners = _shuffled_batches(problem.counts, n_batches, key)

    def visit(carry: tuple[Array, Array], item: tuple) -> tuple[tuple[Array, Array], None]:
        (word_counts, document_counts), (batch, documents, index) = carry, item
        rate = learning_rate(problem.settings, n_iter * n_batches + index)
        word_counts, found = learn_batch(
            problem.settings, word_counts, params.alpha, batch, problem.lengths.sum(), rate
        )
        return (word_counts, document_counts.at[documents].add(found)), None

    start = params.word_counts, jnp.zeros_like(params.document_counts)
    items = batches, owners, jnp.arange(n_batches, dtype=jnp.int32)
    (word_counts, document_counts), _ = lax.scan(visit, start, items)
    alpha = _next_alpha(problem, params.alpha, document_counts, n_iter)
    return Params(word_counts, document_counts, alpha)


def _next_alpha(problem: Problem, alpha: Array, document_counts: Array, n_iter: Array) -> Array:
    if not problem.settings.learn_alpha:
        return alpha
    return jnp.where(n_iter < WARM_UP, alpha, newton_step(alpha, document_counts))


def _shuffled_batches(counts: SparseRows, n_batches: int, key: Array) -> tuple[SparseRows, Array]:
    """Stacked batches with equally many chunks, and the document that each of their rows is from.

    One shape serves documents of any length, at a price: one that lies across a border between
    batches is learned from as two.
    """
    values, words, documents = sparse.entries(counts)
    is_used = (values != 0).any(axis=1)
    ranks = jax.random.permutation(key, len(counts))[documents]
    order = jnp.argsort(jnp.where(is_used, ranks, len(counts)), stable=True)
    size, n_taken = (
        arrays.ceil_div(len(values), n_batches),
        arrays.ceil_div(is_used.sum(), n_batches),
    )
    positions = jnp.arange(n_batches)[:, None] * n_taken + jnp.arange(size)
    is_filled = (jnp.arange(size) < n_taken) & (positions < len(order))
    chunks = order.at[positions].get(mode="clip")
    is_next = jnp.diff(documents[chunks], axis=1, prepend=documents[chunks[:, :1]]) != 0
    rows = jnp.cumsum(is_next, axis=1, dtype=jnp.int32)
    owners = jnp.zeros_like(rows).at[jnp.arange(n_batches)[:, None], rows].set(documents[chunks])
    kept = jnp.where(is_filled[..., None], values[chunks], 0)
    return SparseRows(kept, words[chunks], rows, (size, counts.shape[1])), owners
