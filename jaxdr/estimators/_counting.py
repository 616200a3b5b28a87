"""The estimator that counts words: scikit-learn's hooks, around the words of `corpus`."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.feature_extraction import text

from jaxdr import corpus
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.settings import as_count
from jaxdr._core.sparse import SparseRows
from jaxdr.estimators._base import as_configured, settings
from jaxdr.text._spelling import Spelling, as_spelling
from jaxdr.text._words import Analyzer, as_tokens, check_collection

_WORDS = r"(?u)\b\w\w+\b"
_AS_WRITTEN = Spelling(lowercase=False, language=None)


def _tokenize(document: str) -> list[str]:
    return _AS_WRITTEN.words(document)


@dataclass(frozen=True)
class _Preprocessor:
    spelling: Spelling

    def __call__(self, document: str) -> str:
        return self.spelling.plain(document)


@dataclass(frozen=True)
class _CorpusAnalyzer:
    """The analyzer when no step is the user's, which tells the fit that `corpus` may count."""

    decode: Callable[[Any], Any]
    spelling: Spelling
    stop_words: Iterable[str]
    terms: Analyzer
    vocabulary: dict[str, int]
    variants: dict[str, str]
    """The vocabulary's words that have other spellings, by the key that those share."""

    def __call__(self, document: Any) -> list[str]:
        known, terms = self.vocabulary, self.terms(self.decode(document))
        return [term if term in known else self._as_fitted(term) for term in terms]

    def _as_fitted(self, term: str) -> str:
        key = self.spelling.key(term)
        return key if key in self.vocabulary else self.variants.get(key, term)


class _Spellings(text.CountVectorizer):
    """State that is no argument, and so is declared outside the class of the settings."""

    _merges_spellings: bool = True
    _known_variants: tuple[object, int, dict[str, str]] = None, 0, {}


@settings
class CountVectorizer(_Spellings):
    """scikit-learn's `CountVectorizer`, by `corpus.fit`, whose words hold in every script.

    With a given `vocabulary`, or any step of your own, as an argument or in a subclass,
    scikit-learn's code does the counting, and there is no `model_`.
    """

    _: KW_ONLY
    input: str = "content"
    encoding: str = "utf-8"
    decode_error: str = "strict"
    strip_accents: str | Callable[[str], str] | None = None
    lowercase: bool = True
    preprocessor: Callable[[str], str] | None = None
    tokenizer: Callable[[str], Iterable[str]] | None = None
    stop_words: str | Iterable[str] | None = None
    token_pattern: str | None = _WORDS
    ngram_range: tuple[int, int] = (1, 1)
    analyzer: str | Callable[[Any], Iterable[str]] = "word"
    max_df: int | float = 1.0
    min_df: int | float = 1
    max_features: int | None = None
    vocabulary: Any = None
    binary: bool = False
    dtype: Any = np.int64
    language: str | None = None

    def build_preprocessor(self) -> Callable[[str], str]:
        """The function that normalises a document."""
        if self._has_own_steps():
            return super().build_preprocessor()
        return _Preprocessor(as_spelling(self.lowercase, self.language))

    def build_tokenizer(self) -> Callable[[str], Iterable[str]]:
        """The function that cuts a normalised document into words."""
        is_default = self.tokenizer is None and self.token_pattern == _WORDS
        return _tokenize if is_default else super().build_tokenizer()

    def build_analyzer(self) -> Callable[[Any], Iterable[str]]:
        """The function from a document to its terms, spelled as in `vocabulary_`."""
        if self._has_own_steps():
            return super().build_analyzer()
        preprocess = self.build_preprocessor()
        if not (
            isinstance(preprocess, _Preprocessor)
            and self.build_tokenizer() is _tokenize
            and type(self)._word_ngrams is text.CountVectorizer._word_ngrams
        ):
            return super().build_analyzer()
        spelling = preprocess.spelling
        stop_words = as_tokens(self.get_stop_words() or (), "stop_words")
        terms = Analyzer(None, spelling, stop_words, tuple(np.ravel(self.ngram_range).tolist()))
        # Only `corpus` merges spellings while it learns, and `transform` must count as the fit did.
        vocabulary = getattr(self, "vocabulary_", {}) if self._merges_spellings else {}
        variants = self._variants(vocabulary, spelling)
        return _CorpusAnalyzer(self.decode, spelling, stop_words, terms, vocabulary, variants)

    def fit_transform(self, raw_documents: Any, y: ArrayLike | None = None) -> Any:
        """Fit, and return the sparse counts. A generator of documents will do."""
        self.__dict__.pop("model_", None)
        if self.language is not None and self._has_own_steps():
            raise ValueError("language is for the default words. Fold case in your tokenizer.")
        self._merges_spellings = self.vocabulary is not None
        if self.vocabulary is not None or not isinstance(
            analyzer := self.build_analyzer(), _CorpusAnalyzer
        ):
            return super().fit_transform(raw_documents)
        check_collection(raw_documents)
        model = corpus.fit(
            map(analyzer.decode, raw_documents),
            min_df=self.min_df,
            max_df=self.max_df,
            max_features=None if self.binary else self.max_features,
            stop_words=analyzer.stop_words,
            lowercase=analyzer.spelling.lowercase,
            ngram_range=self.ngram_range,
            language=analyzer.spelling.language,
        )
        if self.binary and self.max_features is not None:
            model = _most_widespread(model, as_count(self.max_features, "max_features"))
        self.model_, self.fixed_vocabulary_, self._merges_spellings = model, False, True
        self.vocabulary_ = {word: column for column, word in enumerate(model.vocabulary)}
        counts = model.counts.to_scipy()
        return as_configured((counts.sign() if self.binary else counts).astype(self.dtype))

    def transform(self, raw_documents: Any) -> Any:
        """The sparse counts of new documents, in the columns of `vocabulary_`."""
        if hasattr(self, "model_"):
            check_collection(raw_documents)
        counts = super().transform(raw_documents)
        if counts.nnz and not 0 <= counts.indices.min() <= counts.indices.max() < counts.shape[1]:
            raise ValueError(
                f"vocabulary_ must number its words from 0 to {counts.shape[1] - 1}. After "
                "dropping some, number the others anew."
            )
        return counts

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing, since a frame would hold every zero."""
        return self

    def _has_own_steps(self) -> bool:
        steps = self.strip_accents or None, self.preprocessor, self.tokenizer
        is_default = (self.analyzer, self.token_pattern) == ("word", _WORDS)
        return not is_default or any(each is not None for each in steps)

    def _variants(self, vocabulary: dict[str, int], spelling: Spelling) -> dict[str, str]:
        """They are kept, since a call on one document should not read the whole vocabulary."""
        source, size, variants = self._known_variants
        if source is not vocabulary or size != len(vocabulary):
            words = (word for word in vocabulary if not word.isascii())
            variants = {spelling.key(spelling.word(word)): word for word in words}
            self._known_variants = vocabulary, len(vocabulary), variants
        return variants

    def __getstate__(self) -> dict[str, object]:
        return {"_merges_spellings": True} | super().__getstate__()

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        is_from_0_3 = "_merges_spellings" not in state and "vocabulary_" in state
        if is_from_0_3 and "model_" not in state and self.token_pattern == _WORDS:
            self.token_pattern = _WORDS.removeprefix("(?u)")  # go on cutting as scikit-learn does


def _most_widespread(model: corpus.Corpus, n_words: int) -> corpus.Corpus:
    """The corpus of the words that the most documents hold. Ties go in sorted order."""
    counts = model.counts.to_scipy()
    kept = np.sort(np.argsort(-counts.sign().sum(axis=0), kind="stable")[:n_words])
    vocabulary = tuple(model.vocabulary[column] for column in kept)
    return replace(model, vocabulary=vocabulary, counts=SparseRows.from_scipy(counts[:, kept]))
