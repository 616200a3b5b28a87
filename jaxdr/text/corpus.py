"""From raw documents to a sparse matrix of word counts."""

import array
import collections
import functools
import itertools
import numbers
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from jaxdr._core.arguments.settings import as_count, as_function
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.records import record, static
from jaxdr.text._stop_words import ENGLISH
from jaxdr.text._words import Tokenizer, as_words, words_of

__all__ = ["Corpus", "fit", "transform"]

Texts: TypeAlias = Iterable[str | Iterable[str]]


@record(saved_as="corpus.Corpus")
class Corpus:
    """A vocabulary, and the documents counted by it. Pass `counts`, not this, into `jax.jit`.

    Attributes:
        vocabulary: The words in column order, which is sorted.
        counts: How often each document holds each word, (documents, words).
    """

    vocabulary: tuple[str, ...] = static()
    counts: SparseRows
    _tokenizer: Tokenizer | None
    _lowercase: bool = static()

    @functools.cached_property
    def _column_of(self) -> dict[str, int]:
        return {word: column for column, word in enumerate(self.vocabulary)}


def fit(
    texts: Texts,
    *,
    min_df: int | float = 1,
    max_df: int | float = 1.0,
    max_features: int | None = None,
    stop_words: str | Iterable[str] | None = None,
    tokenizer: Tokenizer | None = None,
    lowercase: bool = True,
) -> Corpus:
    """Learn a vocabulary, and count its words in each document.

    A word is a run of two or more letters, digits or underscores, in any script. Text, tokens and
    stop words are all lowercased and put in Unicode's composed form (NFC). An empty document is a
    row of zeros. This runs on the host, in time and memory linear in the number of tokens.

    Args:
        texts: Documents, each a string or a list of tokens. A generator will do.
        min_df: Drop words in fewer documents than this: an int counts them, a float is a share.
        max_df: Drop words in more documents than this, likewise.
        max_features: Of the rest, keep this many of the most frequent. Ties go in sorted order.
        stop_words: Words to drop: `"english"`, or a collection.
        tokenizer: A function from a string to its tokens. Languages that put no space between
            words need one.
        lowercase: Whether case is ignored.

    Examples:
        >>> from jaxdr.text import corpus
        >>> words = corpus.fit(["The cat saw a cat.", "The dog slept."], stop_words="english")
        >>> words.vocabulary
        ('cat', 'dog', 'saw', 'slept')
        >>> words.counts.todense().tolist()
        [[2.0, 0.0, 1.0, 0.0], [0.0, 1.0, 0.0, 1.0]]
    """
    _check_limit(min_df, "min_df")
    _check_limit(max_df, "max_df")
    max_features = None if max_features is None else as_count(max_features, "max_features")
    tokenizer = as_function(tokenizer, "tokenizer")
    unwanted = _as_stop_words(stop_words, lowercase)

    column_of: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    documents = words_of(texts, tokenizer, lowercase)
    counts = _count((map(column_of.__getitem__, words) for words in documents), column_of)
    n_documents = counts.shape[0]
    if n_documents == 0:
        raise ValueError("texts holds no documents. If it is a generator, it may be used up.")

    words = sorted(column_of.keys() - unwanted)
    if not words:
        cause = "only stop words" if column_of else "no words (of two or more letters or digits)"
        raise ValueError(f"The vocabulary is empty: the documents hold {cause}.")
    counts = counts[:, [column_of[word] for word in words]]
    frequency = np.diff(counts.indptr)
    low, high = (_in_documents(limit, n_documents) for limit in (min_df, max_df))
    kept = np.flatnonzero((frequency >= low) & (frequency <= high))
    if not len(kept):
        raise ValueError(
            f"The vocabulary is empty: none of the {len(words)} words is in at least {low:g} "
            f"(min_df) and at most {high:g} (max_df) of the {n_documents} documents. Lower "
            "min_df, or raise max_df."
        )
    kept = np.sort(kept[np.argsort(-counts.sum(axis=0)[kept], kind="stable")[:max_features]])
    vocabulary = tuple(words[column] for column in kept)
    return Corpus(vocabulary, SparseRows.from_scipy(counts[:, kept]), tokenizer, bool(lowercase))


def transform(model: Corpus, texts: Texts) -> SparseRows:
    """Count new documents, (documents, words). Words outside the vocabulary are left out."""
    column_of = model._column_of
    documents = words_of(texts, model._tokenizer, model._lowercase)
    columns = ([column_of[word] for word in words if word in column_of] for words in documents)
    return SparseRows.from_scipy(_count(columns, column_of))


def _count(documents: Iterator[Iterable[int]], column_of: dict[str, int]) -> Any:
    """A SciPy CSC array from each token's column. Reading `documents` may grow `column_of`."""
    import scipy.sparse  # here, to keep `import jaxdr` quick

    columns, ends = array.array("i"), [0]
    for document in documents:
        columns.extend(document)
        ends.append(len(columns))
    tokens = np.ones(len(columns), np.int32), np.asarray(columns), ends
    counts = scipy.sparse.csr_array(tokens, (len(ends) - 1, len(column_of))).tocsc()
    counts.sum_duplicates()
    return counts


def _as_stop_words(stop_words: Any, lowercase: bool) -> frozenset[str]:
    if stop_words is None:
        return frozenset()
    if isinstance(stop_words, str) and stop_words == "english":
        return ENGLISH
    return frozenset(as_words(stop_words, "stop_words", lowercase, '"english" or a list of words'))


def _check_limit(limit: Any, name: str) -> None:
    if isinstance(limit, bool) or not isinstance(limit, numbers.Real):
        raise TypeError(f"{name} must be an int or a float, but is {limit!r}.")
    if not 0 <= float(limit) <= (np.inf if isinstance(limit, numbers.Integral) else 1):
        raise ValueError(
            f"{name} must be a number of documents (an int) or a share of them (a float from 0 "
            f"to 1), but is {limit}."
        )


def _in_documents(limit: int | float, n_documents: int) -> float:
    return limit if isinstance(limit, numbers.Integral) else limit * n_documents
