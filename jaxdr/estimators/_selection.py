"""The estimators of the feature selectors."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from jax import Array
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.feature_selection import SelectorMixin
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
    on_host,
    settings,
    with_nan,
)


class _Selector(Transformer, SelectorMixin):
    _min_rows = 2

    def _fit(self, X: ArrayLike, **more: object) -> Self:
        if more["y"] is None and self.__sklearn_tags__().target_tags.required:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "Call fit(X, y)."
            )
        return super()._fit(X, **more)

    def transform(self, X: ArrayLike) -> Any:
        """The chosen columns. Under `set_output`, those of a frame keep their types."""
        chosen = self._apply(self._method.transform, X)
        if not is_frame(X) or is_sparse(X):
            return chosen
        kept = SelectorMixin.transform(self, matched(X, self._names, "X"))
        return kept if is_frame(kept) else chosen

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return on_host(self.model_.support)


@settings
class SequentialFeatureSelector(_Selector):
    """`greedy.fit` as an estimator, with `n_features_to_select` for its `n_features`.

    It wraps no estimator: `loss` names the model. Rows are shuffled before they are cut into
    folds only if `random_state` is given. It sets `support_`, `order_`, `losses_` and
    `n_features_to_select_`.
    """

    n_features_to_select: int | None = None
    _: KW_ONLY
    direction: str = "forward"
    loss: str | Callable[..., Array] = "squared"
    cv: object = None
    random_state: RandomStateLike = None
    tol: float | None = None
    max_bytes: float = DEFAULT_MAX_BYTES
    progress: bool | None = None

    _method = greedy
    _renamed: ClassVar = {"n_features_to_select": "n_features"}
    _attributes: ClassVar = {"support_": "support", "order_": "order", "losses_": "losses"}

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Choose the columns of `X` that predict `y`, and keep the model as `model_`."""
        self.n_features_to_select_ = int(self._fit(X, y=y, groups=groups).support_.sum())
        return self

    def _settings(self) -> dict[str, object]:
        is_shuffled = self.random_state is not None and isinstance(self.cv, Integral)
        return super()._settings() | ({} if is_shuffled else {"key": None})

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

    _method = lasso
    _takes_sparse = True
    _attributes: ClassVar = {
        "coef_": "coef",
        "intercept_": "intercept",
        "support_": "support",
        "dual_gap_": "duality_gap",
        "n_iter_": "n_iter",
    }


class Lasso(RegressorMixin, _Lasso):
    """`lasso.fit` as a regressor. It selects too: `transform` keeps the columns that it uses.

    It sets `coef_`, `intercept_`, `support_`, `dual_gap_` and `n_iter_`.
    """

    def fit(
        self, X: ArrayLike, y: ArrayLike = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the numbers `y`, and keep the model as `model_`."""
        return self._fit(X, y=_flat(y), sample_weight=sample_weight)


@settings
class LassoClassifier(ClassifierMixin, _Lasso):
    """`lasso.fit` with `loss="logistic"`, as a classifier and a selector.

    It sets `classes_` and the attributes of `Lasso`. `coef_` is (1, D) for two classes, and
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
        else column_or_1d(with_nan(y), warn=True)
    )
