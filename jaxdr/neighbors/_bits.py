"""Hamming and Jaccard search among rows of two values, which are packed 32 to a word."""

import functools

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import block_rows, map_blocks, materialize
from jaxdr._core.arrays.cores import map_on_cores
from jaxdr._core.arrays.top_k import top_k
from jaxdr._core.checks.metrics import Metric
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.values.numerics import Count, nearest_quotient, take, valid_mask
from jaxdr._core.values.tracing import ceil_div, is_concrete
from jaxdr.neighbors._direct import in_pieces, joined

_MOST_UNROLLED = 32
_LEAST_WORK = 2**26
"""Pairs times columns. Below this, packing would save less time than it takes to compile."""


def is_worth_packing(metric: Metric, x: Array, queries: Array | None) -> bool:
    """Jaccard's distance asks only which values are 0. Hamming's needs rows of 0 and 1."""
    n_queries = len(x if queries is None else queries)
    if x.size * n_queries < _LEAST_WORK or n_queries < 8:
        return False
    if metric.own_function == "hamming" and is_concrete(x, queries):
        are_bits = [_are_bits(rows) for rows in (x, queries) if rows is not None]
        return is_concrete(are_bits) and all(are_bits)
    return metric.own_function == "jaccard"


@compiled
def _are_bits(x: Array) -> Array:
    return ((x == 0) | (x == 1)).all()


def bit_search(
    metric: Metric, x: Array, queries: Array | None, k: int, n: Count
) -> tuple[Array, Array]:
    """Indices and distances (m, k) among the first n rows."""
    rows = _packed(x)
    asked = rows if queries is None else _packed(queries)
    m, size = asked.shape[2], block_rows(4 * len(x))
    settings = k, metric.own_function, x.shape[1], x.dtype
    found = map_on_cores(
        _nearest, (rows, asked, n), in_pieces(m, size), *settings, name="Neighbours"
    )
    indices, distances = joined(found, m)
    return indices, distances


@compiled
def _packed(x: Array) -> Array:
    """(chunks, words, rows). A chunk's words are written out, so that they fuse into one loop."""
    n_words = ceil_div(x.shape[1], 32)
    n_chunks = ceil_div(n_words, _MOST_UNROLLED)
    width = 32 * n_chunks * ceil_div(n_words, n_chunks)

    def words_of(rows: Array) -> Array:
        bits = jnp.pad(rows != 0, ((0, 0), (0, width - x.shape[1]))).reshape(len(rows), -1, 32)
        return jnp.where(bits, 1 << jnp.arange(32, dtype=jnp.uint32), 0).sum(2, dtype=jnp.uint32)

    return map_blocks(words_of, x, block_rows(width)).T.reshape(n_chunks, -1, len(x))


def _nearest(
    shared: tuple[Array, Array, Count], chosen: Array, k: int, name: str, width: int, dtype: type
) -> tuple[Array, Array]:
    rows, asked, n = shared
    queries = materialize(jnp.moveaxis(take(jnp.moveaxis(asked, 2, 0), chosen), 0, 2))
    n_different = _n_different(queries, rows)
    if name == "hamming":
        lengths = n_different.astype(dtype)
    else:
        own, theirs = (lax.population_count(a).sum(axis=(0, 1)) for a in (queries, rows))
        n_either = (own[:, None] + theirs + n_different) >> 1
        lengths = nearest_quotient(*(a.astype(dtype) for a in materialize((n_different, n_either))))
    closeness, indices = top_k(-jnp.where(valid_mask(lengths.T, n), lengths, jnp.inf), k)
    if name == "hamming":
        shares = nearest_quotient(-closeness, jnp.asarray(width, dtype))
        return indices, jnp.where(jnp.isinf(closeness), jnp.inf, shares)
    return indices, -closeness


def _n_different(queries: Array, rows: Array) -> Array:
    """(queries, rows): the number of bits in which each pair differs."""

    def of_chunk(ours: Array, theirs: Array) -> Array:
        words = [a[:, None] ^ b for a, b in zip(ours, theirs, strict=True)]
        return functools.reduce(jnp.add, map(lax.population_count, words))

    first = of_chunk(queries[0], rows[0])
    if len(rows) == 1:
        return first
    others = queries[1:], rows[1:]
    return lax.scan(lambda total, each: (total + of_chunk(*each), None), first, others)[0]
