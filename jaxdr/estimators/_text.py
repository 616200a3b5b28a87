"""The estimators of the text methods."""

import math
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, OneToOneFeatureMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from jaxdr import corpus, lda, tfidf
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES
from jaxdr.estimators._base import Iterative, Transformer, on_host, settings


class _GivesSparse(Transformer):
    """Its results stay sparse under `set_output`, so a later step of a pipeline can give frames."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__(auto_wrap_output_keys=None)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing, since a frame would hold every zero."""
        return self


class _OnCounts(Transformer):
    _takes_sparse = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


@settings
class CountVectorizer(_GivesSparse):
    """`corpus.fit` as an estimator: `X` holds documents. It sets `vocabulary_`, word to column."""

    _: KW_ONLY
    min_df: int | float = 1
    max_df: int | float = 1.0
    max_features: int | None = None
    stop_words: str | Iterable[str] | None = None
    tokenizer: Callable[[str], Iterable[str]] | None = None
    lowercase: bool = True
    ngram_range: tuple[int, int] = (1, 1)
    language: str | None = None

    _method = corpus

    def fit_transform(self, X: Iterable[str | Iterable[str]], y: ArrayLike | None = None) -> Any:
        """Fit, and return the counts as a CSR array. `X` is read once, so a generator will do."""
        return on_host(self.fit(X, y).model_.counts)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """The words, in column order."""
        check_is_fitted(self)
        return np.array(self.model_.vocabulary, object)

    def _fit(self, X: Iterable[str | Iterable[str]], **more: object) -> Self:
        words = super()._fit(X, **more).model_.vocabulary
        self.vocabulary_ = {word: column for column, word in enumerate(words)}
        return self

    def _rows(self, X: Iterable[str | Iterable[str]], *, reset: bool) -> Any:
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        return tags


@settings
class TfidfTransformer(OneToOneFeatureMixin, _OnCounts, _GivesSparse):
    """`tfidf.fit` as an estimator. It sets `idf_`, and its results are CSR arrays."""

    _: KW_ONLY
    tf: str = "count"
    idf: str | None = "smooth"
    norm: str | None = "l2"

    _method = tfidf
    _attributes: ClassVar = {"idf_": "idf"}


@settings
class LatentDirichletAllocation(ClassNamePrefixFeaturesOutMixin, _OnCounts, Iterative):
    """`lda.fit` as an estimator, with `n_components` for its `n_topics`.

    It sets `components_` (rows that sum to 1), `doc_topic_prior_` (α) and `n_iter_`.
    """

    n_components: int = 10
    _: KW_ONLY
    alpha: float | ArrayLike = 0.1
    learn_alpha: bool = True
    eta: float = 0.01
    method: str = "auto"
    max_iter: int = 200
    tol: float = 2e-3
    batch_size: int = 256
    learning_offset: float = 10.0
    learning_decay: float = 0.7
    max_bytes: float = DEFAULT_MAX_BYTES

    _method = lda
    _renamed: ClassVar = {"n_components": "n_topics"}
    _attributes: ClassVar = {
        "components_": "topics",
        "doc_topic_prior_": "alpha",
        "n_iter_": "n_iter",
    }

    def perplexity(self, X: ArrayLike) -> float:
        """`lda.perplexity` of documents that `fit` did not see. Lower is better."""
        return self._apply(lda.perplexity, X)

    def score(self, X: ArrayLike, y: ArrayLike | None = None) -> float:
        """The mean log-likelihood of a held-out word, -ln(perplexity). Higher is better."""
        return -math.log(self.perplexity(X))

    @property
    def _n_features_out(self) -> int:
        return len(self.model_.topics)
