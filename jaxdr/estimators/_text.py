"""The estimators that weigh words."""

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from jaxdr import tfidf
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.settings import as_choice
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.status import all_clear
from jaxdr.estimators._base import Transformer, lazy, on_host, settings
from jaxdr.estimators._counting import CountVectorizer
from jaxdr.estimators._precision import with_floats


class OnCounts(Transformer):
    _takes_sparse = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


@settings
class TfidfTransformer(OneToOneFeatureMixin, OnCounts, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """scikit-learn's `TfidfTransformer`, by `tfidf.fit`. A `tf` or an `idf` overrules its own."""

    _: KW_ONLY
    norm: str | None = "l2"
    use_idf: bool = True
    smooth_idf: bool = True
    sublinear_tf: bool = False
    tf: str | None = None
    idf: str | None = None

    _method = tfidf
    _followed: ClassVar = {"idf_": "idf", "norm": None, "sublinear_tf": None}
    _stands_for_fit = "idf_"

    def transform(self, X: ArrayLike, copy: bool = True) -> Any:
        """The sparse weights of these counts."""
        return self._apply(tfidf.transform, X)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing, since a frame would hold every zero."""
        return self

    @lazy
    def idf_(self) -> np.ndarray:
        """Each word's inverse document frequency."""
        if not self.use_idf:
            raise AttributeError("There is no idf_ with use_idf=False.")
        return on_host(self._own_model().idf)

    def _tf(self) -> Any:
        return self.tf or ("log" if self.sublinear_tf else "count")

    def _edited(self, model: Any, edits: set[str]) -> Any:
        norm = as_choice(self.norm, "norm", ("l2", "l1", None))
        model = replace(model, _tf=self._tf(), _norm=norm)
        if "idf_" not in edits:
            return model
        idf = self._values("idf_", self._n_inputs)
        if len(idf) == len(model.idf):
            return with_floats(model, idf=idf)
        if model._tf == "corpus_max":
            raise self._cannot_follow("idf_", 'tf="corpus_max" needs a fit of these words.')
        no_rows = SparseRows.from_scipy(scipy.sparse.csr_array((0, len(idf)), dtype=np.float32))
        model = replace(model, weights=no_rows)
        return with_floats(model, idf=idf, _largest_counts=np.zeros(len(idf)))

    def _blank_model(self, dtype: np.dtype) -> Any:
        nothing: Any = np.zeros(0, np.float32)  # as after a fit of counts
        return tfidf.TFIDF(nothing, nothing, all_clear(), nothing, "count", None)

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        idf: Any = (
            (self.idf or ("smooth" if self.smooth_idf else "plain")) if self.use_idf else None
        )
        model = tfidf.fit(x, tf=self._tf(), idf=idf, norm=given["norm"])
        if self.idf is not None:
            return model
        # scikit-learn adds 1 to the plain form, and gives a word that it never saw a weight too.
        factors = np.asarray(model.idf) + (idf == "plain")
        unseen = np.log1p(x.shape[0]) + 1 if idf == "smooth" else 1
        weights: Any = np.where(factors > 0, factors, unseen).astype(factors.dtype)
        return replace(model, idf=weights)


@settings
class TfidfVectorizer(CountVectorizer):
    """scikit-learn's `TfidfVectorizer`: a `CountVectorizer`, and then a `TfidfTransformer`."""

    _: KW_ONLY
    dtype: Any = np.float64
    norm: str | None = "l2"
    use_idf: bool = True
    smooth_idf: bool = True
    sublinear_tf: bool = False

    def fit(self, raw_documents: Any, y: ArrayLike | None = None) -> Self:
        """Learn the vocabulary and `idf_`."""
        self._learn(raw_documents)
        return self

    def fit_transform(self, raw_documents: Any, y: ArrayLike | None = None) -> Any:
        """Fit, and return the sparse weights."""
        counts = self._learn(raw_documents)
        return self._as_floats(self._tfidf.transform(counts))

    def _learn(self, raw_documents: Any) -> Any:
        self._tfidf = self._new_transformer()
        self._tfidf.fit(counts := super().fit_transform(raw_documents))
        return counts

    def _new_transformer(self) -> TfidfTransformer:
        return TfidfTransformer(
            norm=self.norm,
            use_idf=self.use_idf,
            smooth_idf=self.smooth_idf,
            sublinear_tf=self.sublinear_tf,
        )

    def transform(self, raw_documents: Any) -> Any:
        """The sparse weights of new documents."""
        check_is_fitted(self, "_tfidf")
        counts = super().transform(raw_documents)
        if self.use_idf:
            self._check_length(self.idf_)
        return self._as_floats(self._tfidf.transform(counts))

    @property
    def idf_(self) -> np.ndarray:
        """Each word's inverse document frequency."""
        check_is_fitted(self, "_tfidf")
        return self._tfidf.idf_

    @idf_.setter
    def idf_(self, values: ArrayLike) -> None:
        if not self.use_idf:
            raise ValueError("idf_ cannot be set with use_idf=False.")
        if not hasattr(self, "vocabulary_"):
            self._validate_vocabulary()
        if self.vocabulary is not None:  # a learned one may be pruned next
            self._check_length(values)
        self._tfidf = self._new_transformer()
        self._tfidf.idf_ = values

    def _check_length(self, idf: ArrayLike) -> None:
        if np.shape(idf) != (len(self.vocabulary_),):
            raise ValueError(
                f"idf_ must hold a number for each of the {len(self.vocabulary_)} words of "
                f"vocabulary_, but has shape {np.shape(idf)}."
            )

    def _as_floats(self, weights: Any) -> Any:
        return weights.astype(self.dtype if np.dtype(self.dtype).kind == "f" else float)
