"""Sums over the nonzero counts, for φ ∝ β[word] · weights[document], which is never stored."""

from typing import TypeAlias

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import block_rows, map_blocks, sum_blocks
from jaxdr._core.sparse._rows import SparseRows, add_at, entries, sum_chunks, weighted_rows
from jaxdr._core.values.numerics import matmul, safe_divide, take

Chunks: TypeAlias = tuple[Array, Array, Array]


def over_topics(values: Array) -> Array:
    """`values.sum(axis=-1)`. On a CPU a product with ones is several times quicker."""
    return matmul(values, jnp.ones(values.shape[-1], values.dtype))


def chunks_per_block(counts: SparseRows, n_topics: int) -> int:
    """A block holds several arrays with a number for each count and topic."""
    return block_rows(8 * entries(counts)[0].shape[1] * n_topics)


def log_likelihoods(counts: SparseRows, beta: Array, weights: Array) -> Array:
    """Σ count · ln Σk β · weights for each document."""

    def per_chunk(block: Chunks) -> Array:
        mixed = over_topics(_joint(block, beta, weights))
        return (block[0] * jnp.log(jnp.maximum(mixed, jnp.finfo(mixed.dtype).tiny))).sum(axis=1)

    size = chunks_per_block(counts, beta.shape[1])
    return sum_chunks(counts, map_blocks(per_chunk, entries(counts), size))


def count_by_document(counts: SparseRows, beta: Array, weights: Array) -> Array:
    """Σ count · φ for each document, (documents, K)."""

    def per_chunk(block: Chunks) -> Array:
        return weighted_rows(_ratios(block, beta, weights), block[1], beta)

    size = chunks_per_block(counts, beta.shape[1])
    return weights * sum_chunks(counts, map_blocks(per_chunk, entries(counts), size))


def count_by_word(counts: SparseRows, beta: Array, weights: Array) -> Array:
    """Σ count · φ for each word, (V, K)."""

    def block_sum(block: Chunks, is_new: Array) -> Array:
        _, words, documents = block
        ratios = jnp.where(is_new[:, None], _ratios(block, beta, weights), 0)
        shares = lax.optimization_barrier(ratios[..., None] * take(weights, documents)[:, None])
        return add_at(jnp.zeros_like(beta), words, shares)

    size = max(chunks_per_block(counts, beta.shape[1]), len(beta) // entries(counts)[0].shape[1])
    return beta * sum_blocks(block_sum, entries(counts), size)


def _joint(block: Chunks, beta: Array, weights: Array) -> Array:
    _, words, documents = block
    return take(beta, words) * lax.optimization_barrier(take(weights, documents))[:, None]


def _ratios(block: Chunks, beta: Array, weights: Array) -> Array:
    return lax.optimization_barrier(
        safe_divide(block[0], over_topics(_joint(block, beta, weights)))
    )
