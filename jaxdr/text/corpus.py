"""From raw documents to a sparse matrix of word counts."""

import array
import collections
import functools
import itertools
import numbers
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from jaxdr._core import SparseRows, checks, record, static
from jaxdr.text._spelling import Spelling, as_spelling
from jaxdr.text._stop_words import ENGLISH
from jaxdr.text._words import Analyzer, Tokenizer, as_tokens

__all__ = ["Corpus", "fit", "transform", "ENGLISH_STOP_WORDS"]

ENGLISH_STOP_WORDS = ENGLISH
"""What `stop_words="english"` drops: a frozenset of the words that carry grammar."""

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
    _spelling: Spelling
    _stop_words: tuple[str, ...] = static(default=())
    _ngram_range: tuple[int, int] = static(default=(1, 1))

    @functools.cached_property
    def _column_of(self) -> dict[str, int]:
        return {self._spelling.key(word): column for column, word in enumerate(self.vocabulary)}


def fit(
    texts: Texts,
    *,
    min_df: int | float = 1,
    max_df: int | float = 1.0,
    max_features: int | None = None,
    stop_words: str | Iterable[str] | None = None,
    tokenizer: Tokenizer | None = None,
    lowercase: bool = True,
    ngram_range: tuple[int, int] = (1, 1),
    language: str | None = None,
) -> Corpus:
    """Learn a vocabulary, and count its words in each document.

    A word is a run of two or more letters, digits or underscores, with any combining marks and
    joiners; in a script without case, a single letter also counts. Spellings that differ only in
    case or Unicode form are one word, which the vocabulary shows in its commonest lowercase
    spelling. Stop words are tokenised and normalised in the same way. An empty document is a row of
    zeros. This runs on the host, in time and memory linear in the number of tokens.

    Args:
        texts: Documents, each a string or a list of tokens. A generator will do.
        min_df: Drop words in fewer documents than this: an int is a count, and a float is a
            fraction.
        max_df: Drop words in more documents than this, likewise.
        max_features: Of the rest, keep this many of the most frequent. Ties go in sorted order.
        stop_words: Words to drop: `"english"`, or a collection.
        tokenizer: A function from a string to its tokens. Languages that put no space between
            words need one.
        lowercase: Whether case is ignored.
        ngram_range: The minimum and maximum n-gram length, after stop words are removed.
        language: `"tr"` or `"az"`, in which the lowercase of I is ı. Other codes change nothing.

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
    max_features = None if max_features is None else checks.as_count(max_features, "max_features")
    tokenizer = checks.as_function(tokenizer, "tokenizer")
    spelling = as_spelling(lowercase, language)
    steps = tokenizer, spelling, _as_stop_words(stop_words), _as_range(ngram_range)

    column_of: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    documents = Analyzer(*steps).of_each(texts)
    counts = _count((map(column_of.__getitem__, words) for words in documents), column_of)
    n_documents = counts.shape[0]
    if n_documents == 0:
        raise ValueError("texts holds no documents. If it is a generator, it may be used up.")

    if not column_of:
        causes = ["no words (of two or more letters or digits)"] + ["only stop words"] * bool(
            steps[2]
        )
        causes += ["too few words for ngram_range"] * (steps[3][0] > 1)
        raise ValueError(f"The vocabulary is empty: the documents hold {', or '.join(causes)}.")
    words, counts = _merged(column_of, counts, spelling)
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
    return Corpus(vocabulary, SparseRows.from_scipy(counts[:, kept]), *steps)


def transform(model: Corpus, texts: Texts) -> SparseRows:
    """Count new documents, (documents, words). Words outside the vocabulary are left out."""
    checks.check_class(model, "model", Corpus)
    column_of = model._column_of
    steps = model._tokenizer, model._spelling, model._stop_words, model._ngram_range
    documents = (map(model._spelling.key, terms) for terms in Analyzer(*steps).of_each(texts))
    columns = ([column_of[key] for key in keys if key in column_of] for keys in documents)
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


def _merged(column_of: dict[str, int], counts: Any, spelling: Spelling) -> tuple[list[str], Any]:
    """The sorted words, each in its commonest spelling, with the counts of all its spellings."""
    import scipy.sparse

    spellings: dict[str, set[str]] = collections.defaultdict(set)
    for word in column_of:
        if (key := spelling.key(word)) != word:
            spellings[key] |= {word, key} if key in column_of else {word}
    totals, targets, rare = counts.sum(axis=0), np.arange(len(column_of)), set()
    for group in spellings.values():
        best, *others = sorted(group, key=lambda word: (-totals[column_of[word]], word))
        targets[[column_of[word] for word in others]] = column_of[best]
        rare.update(others)
    if rare:
        counts = (
            counts @ scipy.sparse.eye_array(len(targets), dtype=np.int32, format="csr")[targets]
        )
    words = sorted(column_of.keys() - rare)
    return words, counts.tocsc()[:, [column_of[word] for word in words]]


def _as_stop_words(stop_words: object) -> tuple[str, ...]:
    if isinstance(stop_words, str) and stop_words == "english":
        stop_words = ENGLISH
    expected = '"english" or a list of words'
    return (
        () if stop_words is None else tuple(sorted(as_tokens(stop_words, "stop_words", expected)))
    )


def _as_range(sizes: Any) -> tuple[int, int]:
    if np.shape(sizes) != (2,):
        raise TypeError(f"ngram_range must be a pair, such as (1, 2), but is {sizes!r}.")
    least = checks.as_count(sizes[0], "ngram_range[0]")
    return least, checks.as_count(sizes[1], "ngram_range[1]", least)


def _check_limit(limit: object, name: str) -> None:
    if isinstance(limit, bool) or not isinstance(limit, numbers.Real):
        raise TypeError(f"{name} must be an int or a float, but is {limit!r}.")
    if not 0 <= float(limit) <= (np.inf if isinstance(limit, numbers.Integral) else 1):
        raise ValueError(
            f"{name} must be a number of documents (an int) or a share of them (a float from 0 "
            f"to 1), but is {limit}."
        )


def _in_documents(limit: int | float, n_documents: int) -> float:
    return limit if isinstance(limit, numbers.Integral) else limit * n_documents
