"""Weigh word counts by how well each word tells documents apart."""

from typing import Any, Literal

import jax.numpy as jnp
from jax import Array

from jaxdr._core import sparse
from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import padded, trimmed
from jaxdr._core.execution.derivatives import no_derivative
from jaxdr._core.execution.memory import check_room
from jaxdr._core.execution.programs import compiled
from jaxdr._core.method.direct import direct_method
from jaxdr._core.method.new_rows import row_wise
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.names import Named
from jaxdr._core.values.numerics import power_of_two, safe_divide, safe_sqrt
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import Status, all_clear
from jaxdr.text._counts import Counts, NewCounts, nan_if_invalid

__all__ = ["TFIDF", "fit", "transform"]


@record(saved_as="tfidf.TFIDF")
class TFIDF(Named):
    """Weighted documents, and what is needed to weigh new ones.

    Attributes:
        weights: The training documents, (documents, words).
        idf: Each word's inverse document frequency; 0 for a word in no training document.
        status: Flags `non_finite` and `negative_counts`.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    weights: SparseRows
    idf: Array
    status: Status
    _largest_counts: Array
    _tf: str = static()
    _norm: str | None = static()

    @property
    def _n_columns(self) -> int:
        return self.weights.shape[1]


@direct_method
@no_derivative("tfidf.fit")
def fit(
    counts: Counts,
    *,
    tf: Literal["count", "binary", "log", "document_max", "corpus_max"] = "count",
    idf: Literal["smooth", "plain", None] = "smooth",
    norm: Literal["l2", "l1", None] = "l2",
) -> TFIDF:
    """Weigh each count c by tf(c) · idf(word), then scale each document to unit norm.

    The defaults equal scikit-learn's. Time and memory are linear in the number of nonzeros.
    Spärck Jones (1972), "A statistical interpretation of term specificity and its application in
    retrieval".

    Args:
        counts: (documents, words), sparse or dense.
        tf: `"count"` is c; `"binary"` is 1 where c > 0; `"log"` is 1 + ln c (and c itself below
            1); `"document_max"` is c over the document's largest count; `"corpus_max"` is c over
            that word's largest count in any training document.
        idf: For a word in Nw of N documents, `"plain"` is ln(N / Nw), `"smooth"` is
            ln((1 + N) / (1 + Nw)) + 1, and None is 1. It is always 0 where Nw = 0.
        norm: `"l2"`, `"l1"` or None. An empty document stays 0.

    Examples:
        >>> from jaxdr.text import tfidf
        >>> model = tfidf.fit([[2, 0], [4, 3]], tf="corpus_max", idf="plain", norm=None)
        >>> print(model.weights.todense().round(3))
        [[0.    0.   ]
         [0.    0.693]]
    """
    check_room(4 * counts.shape[1] * counts.dtype.itemsize, "TF-IDF", "Drop the unused columns")
    return trimmed(_fit(*padded(counts), tf, idf, norm), weights=len(counts))


@compiled
def _fit(counts: SparseRows, n: Any, tf: str, idf: str | None, norm: str | None) -> TFIDF:
    values, words, _ = sparse.entries(counts)
    frequency = sparse.column_sums(sparse.with_values(counts, (values > 0).astype(jnp.int32)))
    largest = jnp.zeros(counts.shape[1], counts.dtype)
    largest = largest.at[words].max(values) if tf == "corpus_max" else largest
    factors = _inverse_frequency(frequency, n, idf, counts.dtype)
    return TFIDF(
        _weigh(counts, factors, largest, tf, norm), factors, all_clear(), largest, tf, norm
    )


@row_wise("weights")
def transform(model: takes.Model[TFIDF], counts: NewCounts) -> SparseRows:
    """Weigh new documents by the training documents' statistics, (documents, words)."""
    return _weigh(counts, model.idf, model._largest_counts, model._tf, model._norm)


@compiled
def _weigh(counts: SparseRows, idf: Array, largest: Array, tf: str, norm: str | None) -> SparseRows:
    weights = sparse.scale_columns(_term_frequency(counts, largest, tf), idf)
    if norm is not None:
        weights = sparse.scale_rows(weights, 1 / power_of_two(sparse.row_sizes(weights)))
        sizes = safe_sqrt(sparse.row_squares(weights)) if norm == "l2" else sparse.row_sums(weights)
        weights = sparse.scale_rows(weights, safe_divide(1, sizes))
    return sparse.scale_rows(weights, nan_if_invalid(counts))


def _term_frequency(counts: SparseRows, largest: Array, tf: str) -> SparseRows:
    values = sparse.entries(counts)[0]
    match tf:
        case "binary":
            return sparse.with_values(counts, jnp.sign(values))
        case "log":
            logs = 1 + jnp.log(jnp.where(values > 1, values, 1))
            return sparse.with_values(counts, jnp.where(values > 1, logs, values))
        case "document_max":
            return sparse.scale_rows(counts, safe_divide(1, sparse.row_sizes(counts)))
        case "corpus_max":
            return sparse.scale_columns(counts, safe_divide(1, largest))
    return counts


def _inverse_frequency(frequency: Array, n: Any, idf: str | None, dtype: jnp.dtype) -> Array:
    # As ln(1 + without / with), which stays accurate for a word that nearly every document holds.
    n_with, n_without = frequency.astype(dtype), (n - frequency).astype(dtype)
    factors = {
        "plain": jnp.log1p(safe_divide(n_without, n_with)),
        "smooth": jnp.log1p(n_without / (1 + n_with)) + 1,
        None: jnp.ones_like(n_with),
    }
    return jnp.where(frequency > 0, factors[idf], 0)
