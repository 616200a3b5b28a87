"""Collapsed variational inference, CVB0 (Asuncion, Welling, Smyth and Teh 2009)."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import SparseRows, arrays, sparse
from jaxdr.text.lda._dirichlet import WARM_UP, minka_step
from jaxdr.text.lda._records import Params, Problem, beta_of, theta_of

_DOCUMENT_STEPS = 3  # with the words' side held fixed, which is the costly one to read and write
_UNDAMPED_PASSES = 50
_BLOCK_NUMBERS = 2**16
"""Of φ. It decides which counts are updated together, so it is the same on all hardware."""

_store = lax.optimization_barrier  # XLA would otherwise recompute a value inside each of its uses


def start(problem: Problem, key: Array) -> tuple[Params, Array]:
    """A random φ, drawn by word and by document so that it does not depend on the layout."""
    (n_documents, n_words), alpha = problem.counts.shape, problem.settings.alpha
    draws = jax.random.uniform(key, (n_words + n_documents, len(alpha)), alpha.dtype, 1e-3)
    draws = _store(draws)

    def visit(
        totals: tuple[Array, Array], block: sparse.Chunks
    ) -> tuple[tuple[Array, Array], Array]:
        counts, words, documents = block
        phi = _store(arrays.take(draws, words) * arrays.take(draws, n_words + documents)[:, None])
        phi = _store(phi / sparse.over_topics(phi)[..., None])
        by_word = sparse.add_at(totals[0], words, _store(counts[..., None] * phi))
        return (by_word, sparse.add_at(totals[1], documents, _by_chunk(counts, phi))), phi

    zeros = jnp.zeros_like(draws[:n_words]), jnp.zeros_like(draws[n_words:])
    (by_word, by_document), phi = lax.scan(visit, zeros, _blocks(problem))
    return Params(by_word, by_document, alpha), phi


def full_pass(problem: Problem, params: Params, phi: Array, n_iter: Array) -> tuple[Params, Array]:
    """Set φ ∝ (n_dk + α)(n_kw + η) / (n_k + Vη) block by block, each token left out of its n."""
    alpha, eta, n_words = params.alpha, problem.settings.eta, problem.counts.shape[1]
    blocks = _blocks(problem)

    def visit(index: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        all_phi, old, by_word, by_document, by_topic = carry
        counts, words, documents = (part[index] for part in blocks)
        token = _store(jnp.minimum(counts, 1))[..., None]
        others = jnp.maximum(arrays.take(by_word, words) - token * old, 0)
        word_side = _store((others + eta) * _store(1 / (by_topic + n_words * eta)))

        phi = old
        before = by_chunk = _by_chunk(counts, old)
        for _ in range(_DOCUMENT_STEPS):
            others = jnp.maximum(
                _store(arrays.take(by_document, documents))[:, None] - token * phi, 0
            )
            unscaled = _store(word_side * (others + alpha))
            scale = _store(1 / sparse.over_topics(unscaled))
            phi = unscaled * scale[..., None]
            previous, by_chunk = by_chunk, _by_chunk(_store(counts * scale), unscaled)
            by_document = sparse.add_at(by_document, documents, by_chunk - previous)

        by_word = sparse.add_at(by_word, words, _store(counts[..., None] * (phi - old)))
        all_phi = lax.dynamic_update_index_in_dim(all_phi, _store(phi), index, 0)
        # Were a block read before the write, on its own trip, XLA would copy all of φ each time.
        upcoming = lax.dynamic_index_in_dim(all_phi, index + 1, keepdims=False)
        return all_phi, upcoming, by_word, by_document, by_topic + (by_chunk - before).sum(axis=0)

    carry = phi, phi[0], params.word_counts, params.document_counts, params.word_counts.sum(axis=0)
    new, _, by_word, by_document, _ = lax.fori_loop(0, len(phi), visit, carry)
    if len(phi) == 1:  # all tokens then move at once, and a handful can swing between two states
        new, by_word, by_document = (
            jnp.where(n_iter < _UNDAMPED_PASSES, after, (before + after) / 2)
            for before, after in ((phi, new), (carry[2], by_word), (carry[3], by_document))
        )
    by_word, by_document = jnp.maximum(by_word, 0), jnp.maximum(by_document, 0)  # from rounding
    if problem.settings.learn_alpha:
        alpha = lax.cond(n_iter >= WARM_UP, minka_step, lambda alpha, _: alpha, alpha, by_document)
    return Params(by_word, by_document, alpha), new


def log_likelihood(problem: Problem, params: Params) -> Array:
    """Σ count · ln Σk θ β."""
    beta = beta_of(params.word_counts, problem.settings.eta)
    theta = theta_of(params.document_counts, params.alpha)
    return sparse.log_likelihoods(problem.counts, *_store((beta, theta))).sum()


def infer(counts: SparseRows, beta: Array, alpha: Array, n_steps: int) -> Array:
    """New documents' expected counts, from φ ∝ β (n_dk + α), which has one fixed point."""

    def refine(_: int, document_counts: Array) -> Array:
        return sparse.count_by_document(counts, beta, document_counts + alpha)

    return lax.fori_loop(0, n_steps, refine, jnp.zeros((len(counts), len(alpha)), beta.dtype))


def _blocks(problem: Problem) -> sparse.Chunks:
    """The chunks in blocks of one size. A long document runs on from one block into the next."""
    counts, words, documents = arrays.on_every_device(sparse.entries(problem.counts))
    size = min(
        max(_BLOCK_NUMBERS // (counts.shape[1] * len(problem.settings.alpha)), 32), len(counts)
    )
    n_blocks = arrays.ceil_div(len(counts), size)

    def split(part: Array) -> Array:
        padding = [(0, n_blocks * size - len(part))] + [(0, 0)] * (part.ndim - 1)
        return jnp.pad(part, padding).reshape(n_blocks, size, *part.shape[1:])

    return split(counts), split(words), split(documents)


def _by_chunk(counts: Array, phi: Array) -> Array:
    """Σ count · φ within each chunk, written out so that it fuses into one vector loop."""
    terms = [counts[:, i, None] * phi[:, i] for i in range(counts.shape[1])]
    return _store(sum(terms[1:], terms[0]))
