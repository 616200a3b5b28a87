"""Weight word counts by how well each word tells documents apart."""

from typing import Literal

import jax.numpy as jnp
from jax import Array

from jaxdr._core import (
    ArrayLike,
    Count,
    Named,
    Role,
    SparseRows,
    Status,
    Work,
    arrays,
    checks,
    compiled,
    per_row,
    record,
    sparse,
    static,
)
from jaxdr.text._counts import nan_if_invalid, new_counts, training_counts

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

    weights: SparseRows = per_row()
    idf: Array
    status: Status
    _largest_counts: Array
    _tf: str = static()
    _norm: str | None = static()

    @property
    def _n_columns(self) -> int:
        return self.weights.shape[1]


@checks.public
@checks.no_derivative("tfidf.fit")
def fit(
    counts: ArrayLike,
    *,
    tf: Literal["count", "binary", "log", "document_max", "corpus_max"] = "count",
    idf: Literal["smooth", "plain", None] = "smooth",
    norm: Literal["l2", "l1", None] = "l2",
) -> TFIDF:
    """Weight each count c by tf(c) · idf(word), then scale each document to unit norm.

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
    inputs = checks.Inputs(work=Work.ROWS)
    counts = training_counts(inputs, counts)
    checks.as_choice(tf, "tf", ("count", "binary", "log", "document_max", "corpus_max"))
    checks.as_choice(idf, "idf", ("smooth", "plain", None))
    checks.as_choice(norm, "norm", ("l2", "l1", None))
    checks.check_room(
        4 * counts.shape[1] * counts.dtype.itemsize, "TF-IDF", "Drop the unused columns"
    )
    return inputs.fitted(_fit(*inputs.laid_out(counts), tf, idf, norm))


@compiled(Role.STAGE)
def _fit(counts: SparseRows, n: Count, tf: str, idf: str | None, norm: str | None) -> TFIDF:
    values, words, _ = sparse.entries(counts)
    frequency = sparse.column_sums(sparse.with_values(counts, (values > 0).astype(jnp.int32)))
    largest = jnp.zeros(counts.shape[1], counts.dtype)
    largest = largest.at[words].max(values) if tf == "corpus_max" else largest
    factors = _inverse_frequency(frequency, n, idf, counts.dtype)
    return TFIDF(
        _weigh(counts, factors, largest, tf, norm), factors, checks.all_clear(), largest, tf, norm
    )


@checks.public
def transform(model: TFIDF, counts: ArrayLike) -> SparseRows:
    """Weight new documents by the training documents' statistics, (documents, words)."""
    inputs = checks.Inputs(model, TFIDF)
    counts = new_counts(inputs, counts, model._n_columns)
    return inputs.by_row(_transform, model, counts, unused=["weights"])


def _transform(model: TFIDF, counts: SparseRows) -> SparseRows:
    return _weigh(counts, model.idf, model._largest_counts, model._tf, model._norm)


@compiled
def _weigh(counts: SparseRows, idf: Array, largest: Array, tf: str, norm: str | None) -> SparseRows:
    weights = sparse.scale_columns(_term_frequency(counts, largest, tf), idf)
    if norm is not None:
        weights = sparse.scale_rows(weights, 1 / arrays.power_of_two(sparse.row_sizes(weights)))
        if norm == "l2":
            sizes = arrays.safe_sqrt(sparse.row_squares(weights))
        else:  # a user's own idf may be negative
            sizes = sparse.row_sums(sparse.with_values(weights, abs(sparse.entries(weights)[0])))
        weights = sparse.scale_rows(weights, arrays.safe_divide(1, sizes))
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
            return sparse.scale_rows(counts, arrays.safe_divide(1, sparse.row_sizes(counts)))
        case "corpus_max":
            return sparse.scale_columns(counts, arrays.safe_divide(1, largest))
    return counts


def _inverse_frequency(frequency: Array, n: Count, idf: str | None, dtype: jnp.dtype) -> Array:
    # As ln(1 + without / with), which stays accurate for a word that nearly every document holds.
    n_with, n_without = frequency.astype(dtype), (n - frequency).astype(dtype)
    factors = {
        "plain": jnp.log1p(arrays.safe_divide(n_without, n_with)),
        "smooth": jnp.log1p(n_without / (1 + n_with)) + 1,
        None: jnp.ones_like(n_with),
    }
    return jnp.where(frequency > 0, factors[idf], 0)
