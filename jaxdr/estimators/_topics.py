"""The estimator of `lda`."""

import copy
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from scipy.special import digamma, gammaln, logsumexp
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils import check_random_state, gen_batches

from jaxdr import lda
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.settings import as_choice
from jaxdr._core.checks.sparse_input import as_scipy, as_sparse, is_sparse
from jaxdr._core.runtime.memory import DEFAULT_MAX_BYTES
from jaxdr._core.values.names import named
from jaxdr._core.values.status import NOT_CONVERGED, all_clear
from jaxdr.estimators._base import Iterative, lazy, on_host, own_copy, settings, unwarned
from jaxdr.estimators._precision import with_floats
from jaxdr.estimators._text import OnCounts


class _Topics(ClassNamePrefixFeaturesOutMixin, OnCounts):
    n_batch_iter_: int
    components_: np.ndarray
    _n_tokens: np.ndarray
    """How many each topic explains."""


@settings
class LatentDirichletAllocation(_Topics, Iterative):
    """scikit-learn's `LatentDirichletAllocation`, by `lda.fit`.

    `method="auto"` with `learn_alpha=True` and more passes is the module's own default, and finds
    better topics.
    """

    n_components: int = 10
    _: KW_ONLY
    doc_topic_prior: float | None = None
    topic_word_prior: float | None = None
    learning_method: str = "batch"
    learning_decay: float = 0.7
    learning_offset: float = 10.0
    max_iter: int = 10
    batch_size: int = 128
    evaluate_every: int = -1
    total_samples: float = 1e6
    perp_tol: float = 0.1
    mean_change_tol: float = 1e-3
    max_doc_update_iter: int = 100
    n_jobs: int | None = None
    verbose: int = 0
    learn_alpha: bool = False
    method: str | None = None
    tol: float = 0.0
    max_bytes: float = DEFAULT_MAX_BYTES

    _method = lda
    _renamed: ClassVar = {
        "n_components": "n_topics",
        "doc_topic_prior": "alpha",
        "topic_word_prior": "eta",
    }
    _solver_only = "evaluate_every", "perp_tol", "mean_change_tol", "max_doc_update_iter", "n_jobs"
    _followed: ClassVar = dict.fromkeys(
        (
            "components_",
            "exp_dirichlet_component_",
            "doc_topic_prior_",
            "topic_word_prior_",
            "n_batch_iter_",
        )
    )
    _stands_for_fit = "components_"

    def partial_fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn from one more part of a corpus of `total_samples` documents."""
        is_first = not self.__sklearn_is_fitted__()
        x, given = self._rows(X, reset=is_first), self._with_priors(self._settings())
        x = as_scipy(x, "X").tocsr() if is_sparse(x) else x
        rows = getattr(x, "iloc", x)
        names = (
            "n_topics",
            "key",
            "alpha",
            "learn_alpha",
            "eta",
            "learning_offset",
            "learning_decay",
        )
        start = {name: given[name] for name in names}
        start["n_documents"] = int(self.total_samples)
        state: Any = None if is_first else self._continued_stream(rows[: self.batch_size], start)
        for batch in gen_batches(x.shape[0], self.batch_size):
            state = (
                lda.update(state, rows[batch]) if state else lda.init_stream(rows[batch], **start)
            )
        model = lda.finish_stream(state)
        if is_first:
            self._set_priors(given)
        self._stream, self.n_iter_, self.n_batch_iter_ = state, 0, int(state.n_iter) + 1
        self._n_tokens = np.asarray(state._word_counts).sum(axis=0)
        return self._keep(model)

    def _continued_stream(self, batch: Any, start: dict[str, Any]) -> Any:
        """The stream of the attributes, as `fit`, the last batch or the user left them."""
        if self._stream is not None and not self._edits():
            return named(self._stream, self._column_names())
        model, eta = self.model_, float(self._values("topic_word_prior_"))
        topics = np.asarray(model.topics, float)
        totals = self._values("components_", *topics.shape).sum(axis=1) / topics.sum(axis=1)
        own: dict[str, Any] = {"n_topics": len(topics), "alpha": model.alpha, "eta": eta}
        state = lda.init_stream(batch, **start | own)
        state = with_floats(
            state, _word_counts=(topics.T * totals - eta).clip(0), _alpha=model.alpha
        )
        n_iter = np.asarray(self._values("n_batch_iter_") - 1, state.n_iter.dtype)
        return replace(state, n_iter=n_iter, feature_names=model.feature_names)

    def transform(self, X: ArrayLike, *, normalize: bool = True) -> np.ndarray:
        """Each document's topic mix, or without `normalize`, the parameters of its Dirichlet."""
        if normalize:
            return self._apply(lda.transform, X)
        return _dirichlets(self.model_, self._checked_counts(X))

    def fit_transform(
        self, X: ArrayLike, y: ArrayLike | None = None, *, normalize: bool = True
    ) -> np.ndarray:
        """Fit, and return the `transform` of the same documents."""
        return self.fit(X, y).transform(X, normalize=normalize)

    def score(self, X: ArrayLike, y: ArrayLike | None = None) -> float:
        """The variational bound on the log-likelihood of these documents."""
        return _bound(self.model_, self._checked_counts(X), *self._topic_dirichlets(), 1)

    def perplexity(self, X: ArrayLike, sub_sampling: bool = False) -> float:
        """exp(-bound / words). For held-out words, `lda.perplexity` is the better measure."""
        model, counts = self.model_, self._checked_counts(X)
        weight = self.total_samples / counts.shape[0] if sub_sampling else 1
        return _perplexity(model, counts, *self._topic_dirichlets(), weight)

    @lazy
    def exp_dirichlet_component_(self) -> np.ndarray:
        """exp E ln β, for each topic and word."""
        return np.exp(_expected_logs(self._as_fitted("components_")))

    @lazy
    def bound_(self) -> float:
        """The `perplexity` of the training documents. It is computed when it is read."""
        topics, eta = map(self._as_fitted, ("components_", "topic_word_prior_"))
        return _perplexity(self._own_model(), _as_counts(self._fit_X), topics, eta, 1)

    def _as_fitted(self, name: str) -> Any:
        return (self._unedited or {})[name]

    def _with_priors(self, given: dict[str, Any]) -> dict[str, Any]:
        priors = {
            name: 1 / self.n_components if given[name] is None else given[name]
            for name in ("alpha", "eta")
        }
        return given | priors

    def _set_priors(self, given: dict[str, Any]) -> None:
        self.doc_topic_prior_, self.topic_word_prior_ = copy.copy(given["alpha"]), given["eta"]
        self.random_state_ = check_random_state(self.random_state)

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        is_online = (
            as_choice(given.pop("learning_method"), "learning_method", ("batch", "online"))
            == "online"
        )
        given["method"] = self.method or ("online" if is_online else "variational")
        del given["total_samples"]
        with unwarned(*[NOT_CONVERGED] * (self.tol == 0)):
            model = lda.fit(x, **(given := self._with_priors(given)))
        self._set_priors(given)
        self._fit_X, self.n_iter_ = own_copy(x), int(model.n_iter)
        weights = np.asarray(model.document_topics) * _totals(model, _as_counts(x))
        self._n_tokens = (weights - np.asarray(model.alpha)).sum(axis=0).clip(0)
        self.n_batch_iter_ = 1 + self.n_iter_ * (
            -(-x.shape[0] // self.batch_size) if is_online else 1
        )
        return model

    def _set_attributes(self, model: Any) -> None:
        totals = self._n_tokens + model._n_columns * self.topic_word_prior_
        self.components_ = on_host(model.topics) * totals[:, None]
        if self.learn_alpha:
            self.doc_topic_prior_ = on_host(model.alpha)

    def _edited(self, model: Any, edits: set[str]) -> Any:
        # scikit-learn's `transform` reads the second, but the fitted topics go by the first.
        has_own_weights = "exp_dirichlet_component_" in edits and (
            "components_" not in edits or self._fitted_model is None
        )
        name = "exp_dirichlet_component_" if has_own_weights else "components_"
        topics = self._values(name, None, self._n_inputs)
        if topics.min() < 0 or not topics.any(axis=1).all():
            raise self._cannot_follow(name, "Each topic needs weight, and none may be negative.")
        topics = topics if has_own_weights else topics / topics.sum(axis=1, keepdims=True)
        if (alpha := self._values("doc_topic_prior_", len(topics))).min() <= 0:
            raise self._cannot_follow("doc_topic_prior_", "It must be above 0.")
        no_mixes = np.zeros((0, len(topics)))
        return with_floats(model, topics=topics, alpha=alpha, document_topics=no_mixes)

    def _blank_model(self, dtype: np.dtype) -> Any:
        floats = "topics", "document_topics", "alpha", "history"
        fields: dict[str, Any] = dict.fromkeys(floats, np.zeros(0, dtype))
        fields |= dict.fromkeys(("mean_length", "loss"), dtype.type(np.nan))
        fields |= {"n_iter": np.int32(0), "converged": np.False_}
        return lda.LDA(**fields, status=all_clear(), method="variational")

    def _topic_dirichlets(self) -> tuple[np.ndarray, Any]:
        """Those of the topics, and their prior."""
        topics = self._values("components_", *self.model_.topics.shape)
        return topics, self._values("topic_word_prior_")

    def _checked_counts(self, X: ArrayLike) -> Any:
        return _as_counts(self._rows(X, reset=False))

    @property
    def _n_features_out(self) -> int:
        return len(self.model_.topics)


def _as_counts(x: Any) -> Any:
    return scipy.sparse.coo_array(as_sparse(x, "X").to_scipy(), dtype=float)


def _totals(model: lda.LDA, counts: Any) -> np.ndarray:
    return counts.sum(axis=1).reshape(-1, 1) + np.asarray(model.alpha).sum()


def _dirichlets(model: lda.LDA, counts: Any) -> np.ndarray:
    """The parameters of each document's mix."""
    return np.asarray(lda.transform(model, counts)) * _totals(model, counts)


def _bound(model: lda.LDA, counts: Any, topics: np.ndarray, eta: Any, weight: float) -> float:
    """Hoffman, Blei and Bach (2010), equation 4, with the documents' part times `weight`."""
    mixes, topics = _dirichlets(model, counts), np.asarray(topics, float)
    of_mixes, of_words = _expected_logs(mixes), _expected_logs(topics).T
    words = sum(
        counts.data[part]
        @ logsumexp(of_mixes[counts.row[part]] + of_words[counts.col[part]], axis=1)
        for part in gen_batches(max(counts.nnz, 1), 2**16)
    )
    documents = words - _divergence(mixes, np.asarray(model.alpha, float))
    return float(weight * documents - _divergence(topics, np.full(len(of_words), eta)))


def _perplexity(model: lda.LDA, counts: Any, topics: np.ndarray, eta: Any, weight: float) -> float:
    return float(np.exp(-_bound(model, counts, topics, eta, weight) / (weight * counts.sum())))


def _expected_logs(dirichlets: np.ndarray) -> np.ndarray:
    return digamma(dirichlets) - digamma(dirichlets.sum(axis=1, keepdims=True))


def _divergence(dirichlets: np.ndarray, prior: np.ndarray) -> float:
    """Σ KL(Dirichlet(row) ‖ Dirichlet(prior))."""
    levels = gammaln(dirichlets.sum(axis=1)) - gammaln(prior.sum())
    terms = (dirichlets - prior) * _expected_logs(dirichlets) - gammaln(dirichlets) + gammaln(prior)
    return float(levels.sum() + terms.sum())
