"""The estimators of the feature selectors."""

from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import jax
import numpy as np
import scipy.sparse
from jax import Array
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from jaxdr import greedy, lasso
from jaxdr._core.checks.frames import is_frame, matched
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES
from jaxdr.estimators._base import (
    Predictor,
    RandomStateLike,
    Transformer,
    as_configured,
    as_floats,
    on_host,
    plain,
    settings,
)


class _Selector(Transformer, SelectorMixin):
    _min_rows = 2
    support_: np.ndarray

    def _fit(self, X: ArrayLike, **more: object) -> Self:
        if more["y"] is None and self.__sklearn_tags__().target_tags.required:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "Call fit(X, y)."
            )
        return super()._fit(X, **more)

    def transform(self, X: ArrayLike) -> Any:
        """The chosen columns. Under `set_output`, those of a frame keep their types."""
        check_is_fitted(self)
        model = self.model_[0] if isinstance(self.model_, list) else self.model_
        rows = self._rows(X, reset=False)
        chosen = on_host(self._method.transform(replace(model, support=self.support_), rows))
        if not is_frame(X) or is_sparse(X):
            return chosen
        kept = SelectorMixin.transform(self, matched(X, self._names, "X"))
        return kept if is_frame(kept) else chosen

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_.copy()


@settings
class SequentialFeatureSelector(_Selector):
    """scikit-learn's `SequentialFeatureSelector`, by `greedy.fit`, for linear models.

    `estimator` is a `LinearRegression`, scored by R² or the squared error, or an unpenalised
    `LogisticRegression`, scored by `"neg_log_loss"`. Or it is None, and `loss` is `greedy.fit`'s.
    Rows are shuffled before they are cut into folds only if `random_state` is given.
    """

    estimator: Any = None
    _: KW_ONLY
    n_features_to_select: int | float | str = "auto"
    tol: float | None = None
    direction: str = "forward"
    scoring: str | None = None
    cv: object = 5
    n_jobs: int | None = None
    loss: str | Callable[..., Array] = "squared"
    random_state: RandomStateLike = None
    max_bytes: float = DEFAULT_MAX_BYTES
    progress: bool | None = None

    _method = greedy
    _solver_only = ("n_jobs",)
    _attributes: ClassVar = {"support_": "support", "order_": "order", "losses_": "losses"}

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Choose the columns of `X` that predict `y`, and keep the model as `model_`."""
        self.n_features_to_select_ = int(self._fit(X, y=y, groups=groups).support_.sum())
        return self

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        wanted, width, is_forward = (
            given.pop("n_features_to_select"),
            x.shape[1],
            self.direction == "forward",
        )
        if wanted != "auto":  # scikit-learn then has no tolerance
            given["tol"], wanted = (
                None,
                int(wanted * width) if isinstance(wanted, float) else wanted,
            )
        elif self.tol is None:
            wanted = max(width // 2, 1)
        else:
            wanted = width - 1 if is_forward else 1
            if not is_forward and self.tol > 0:
                raise self._refusal("tol", "For a backward search, use 0 or a negative one.")
            given["tol"] = self.tol if is_forward else -self.tol
        if given.pop("estimator") is not None:
            given |= {"loss": self._loss_of_estimator(), "cv": 5 if self.cv is None else self.cv}
        elif self.scoring is not None:
            raise self._refusal("scoring", "Without an estimator, pass loss.")
        if self.random_state is None or not isinstance(self.cv, Integral):
            given["key"] = None
        del given["scoring"]
        return greedy.fit(x, n_features=wanted, **given)

    def _loss_of_estimator(self) -> str:
        model, scoring = self.estimator, self.scoring
        if type(model) is LinearRegression and model.fit_intercept and not model.positive:
            losses = {None: "r2", "r2": "r2", "neg_mean_squared_error": "squared"}
        elif (
            type(model) is LogisticRegression
            and model.fit_intercept
            and not model.class_weight
            and (np.inf == model.C or getattr(model, "penalty", "") is None)
        ):
            losses = {"neg_log_loss": "logistic"}
        else:
            remedy = (
                "Use LinearRegression() or LogisticRegression(C=np.inf), or scikit-learn's class."
            )
            raise self._refusal("estimator", remedy)
        if scoring not in losses:
            raise self._refusal("scoring", f"For this estimator, use one of {list(losses)}.")
        return losses[scoring]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = not callable(self.loss)
        return tags


@settings
class _Lasso(_Selector, Predictor):
    alpha: float = 1.0
    _: KW_ONLY
    standardize: bool = False
    refit: bool = False
    tol: float = 1e-6
    max_iter: int = 200
    progress: bool | None = None

    _method = lasso
    _takes_sparse = True
    _attributes: ClassVar = {
        "coef_": "coef",
        "intercept_": "intercept",
        "support_": "support",
        "dual_gap_": "duality_gap",
        "n_iter_": "n_iter",
    }


@settings
class Lasso(RegressorMixin, _Lasso):
    """scikit-learn's `Lasso`, by `lasso.fit`. `transform` keeps the columns that it uses.

    For several targets, `model_` is a list of one model for each.
    """

    _: KW_ONLY
    fit_intercept: bool = True
    precompute: object = False
    copy_X: bool = True
    max_iter: int = 1000
    tol: float = 1e-4
    warm_start: bool = False
    positive: bool = False
    random_state: RandomStateLike = None
    selection: str = "cyclic"

    _solver_only = "precompute", "copy_X", "warm_start", "random_state", "selection"
    _refused: ClassVar = {"positive": "Use scikit-learn's Lasso."}

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike = None,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Fit the numbers `y`, (n,) or (n, targets), and keep the model as `model_`."""
        return self._fit(
            X, y=y, sample_weight=None if np.isscalar(sample_weight) else sample_weight
        )

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The fitted value of each row, for each target."""
        check_is_fitted(self)
        if not isinstance(self.model_, list):
            return super().predict(X)
        x = self._rows(X, reset=False)
        return np.stack([lasso.predict(model, x) for model in self.model_], axis=1, dtype=float)

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix."""
        return as_configured(np.atleast_2d(self.coef_))

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        y, has_intercept = given.pop("y"), given.pop("fit_intercept")
        shape = np.asarray(y).shape
        targets = list(np.asarray(y).T) if len(shape) == 2 else [_flat(y)]
        given["tol"] = max(2 * self.tol, 1e-12)  # the peer's is a share of twice the loss
        if not has_intercept:  # beside their mirror images, the rows need none
            x = as_floats(x)
            x = scipy.sparse.vstack([x, -x]) if is_sparse(x) else np.vstack([x, -x])
            targets = [np.append(each, -np.asarray(each, float)) for each in targets]
            if given["sample_weight"] is not None:
                given["sample_weight"] = np.tile(given["sample_weight"], 2)
        models = [lasso.fit(x, each, **given) for each in targets]
        models = [
            each if has_intercept else replace(each, intercept=0 * each.intercept)
            for each in models
        ]
        return models if len(models) > 1 else models[0]

    def _keep(self, model: Any) -> Self:
        if not isinstance(model, list):
            return super()._keep(model)
        super()._keep(jax.tree.map(lambda *parts: np.stack(parts), *model))
        self.model_, self.support_ = model, np.asarray(self.support_.any(axis=0))
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@settings
class LassoClassifier(ClassifierMixin, _Lasso):
    """`lasso.fit` with `loss="logistic"`, as a classifier and a selector.

    It sets `classes_`, and `Lasso`'s attributes. `coef_` is (1, D) for two classes, and
    otherwise (K, D).
    """

    alpha: float = 0.01

    def fit(
        self, X: ArrayLike, y: ArrayLike = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the class labels `y`, and keep the model as `model_`."""
        y = _flat(y)
        if isinstance(y, np.ndarray) and y.dtype.kind == "f" and np.isfinite(y).all():
            check_classification_targets(y)
        self._fit(X, y=y, sample_weight=sample_weight, loss="logistic")
        self.classes_ = self.model_.classes
        self.coef_ = np.atleast_2d(on_host(self.model_.coef))
        self.intercept_ = np.atleast_1d(on_host(self.model_.intercept))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest of `classes_` for each row."""
        return super().predict(X).astype(self.classes_.dtype)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each of `classes_` for each row."""
        return self._apply(lasso.predict_proba, X)


def _flat(y: ArrayLike) -> ArrayLike:
    """A list is left alone, since NumPy would turn the NaN in ["a", nan] into text."""
    return (
        y
        if y is None or isinstance(y, list | np.ma.MaskedArray)
        else column_or_1d(plain(y), warn=True)
    )
