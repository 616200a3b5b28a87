"""The estimators that weigh words."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from jaxdr import tfidf
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr.estimators._base import Transformer, on_host, settings
from jaxdr.estimators._counting import CountVectorizer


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

    def transform(self, X: ArrayLike, copy: bool = True) -> Any:
        """The sparse weights of these counts."""
        return self._apply(tfidf.transform, X)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing, since a frame would hold every zero."""
        return self

    @property
    def idf_(self) -> np.ndarray:
        """Each word's inverse document frequency."""
        if not self.use_idf:
            raise AttributeError("There is no idf_ with use_idf=False.")
        return on_host(self._checked_model().idf)

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        tf: Any = self.tf or ("log" if self.sublinear_tf else "count")
        idf: Any = (
            (self.idf or ("smooth" if self.smooth_idf else "plain")) if self.use_idf else None
        )
        model = tfidf.fit(x, tf=tf, idf=idf, norm=given["norm"])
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

    def fit_transform(self, raw_documents: Any, y: ArrayLike | None = None) -> Any:
        """Fit, and return the sparse weights."""
        self._tfidf = TfidfTransformer(
            norm=self.norm,
            use_idf=self.use_idf,
            smooth_idf=self.smooth_idf,
            sublinear_tf=self.sublinear_tf,
        )
        return self._as_floats(self._tfidf.fit_transform(super().fit_transform(raw_documents)))

    def transform(self, raw_documents: Any) -> Any:
        """The sparse weights of new documents."""
        check_is_fitted(self, "_tfidf")
        return self._as_floats(self._tfidf.transform(super().transform(raw_documents)))

    @property
    def idf_(self) -> np.ndarray:
        """Each word's inverse document frequency."""
        check_is_fitted(self, "_tfidf")
        return self._tfidf.idf_

    def _as_floats(self, weights: Any) -> Any:
        return weights.astype(self.dtype if np.dtype(self.dtype).kind == "f" else float)
