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
from sklearn.utils.validation import column_or_1d

from jaxdr import greedy, lasso
from jaxdr._core.checks.frames import is_frame, matched
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.runtime.memory import DEFAULT_MAX_BYTES
from jaxdr._core.values.status import all_clear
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
from jaxdr.estimators._precision import with_floats
from jaxdr.selection._target import Classes


class _Selector(Transformer, SelectorMixin):
    _min_rows = 2
    _followed: ClassVar = {"support_": "support"}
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
        model = replace(_each(self.model_)[0], support=self._get_support_mask())
        chosen = on_host(self._method.transform(model, self._rows(X, reset=False)))
        if not is_frame(X) or is_sparse(X):
            return chosen
        kept = SelectorMixin.transform(self, matched(X, self._column_names(), "X"))
        return kept if is_frame(kept) else chosen

    def _get_support_mask(self) -> np.ndarray:
        return np.any([each.support for each in _each(self.model_)], axis=0)

    def _support(self, width: int | None) -> np.ndarray:
        if not np.isin(support := self._values("support_", width), (0, 1)).all():
            raise self._cannot_follow("support_", "It must be true or false for each column.")
        return support.astype(bool)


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
    _stands_for_fit = "support_"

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

    def _edited(self, model: Any, edits: set[str]) -> Any:
        # The fitted coefficients are those of other columns.
        return replace(model, support=self._support(self._n_inputs), coef=None, intercept=None)

    def _blank_model(self, dtype: np.dtype) -> Any:
        fields: dict[str, Any] = dict.fromkeys(("support", "coef", "intercept", "_classes"))
        fields |= {"order": np.zeros(0, np.int32), "losses": np.zeros(0, dtype)}
        return greedy.Greedy(**fields, initial_loss=dtype.type(np.nan), status=all_clear())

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
    _followed: ClassVar = {"coef_": "coef", "intercept_": "intercept", "support_": "support"}
    _stands_for_fit = "coef_"

    def _with_line(self, model: Any, coef: np.ndarray, intercept: Any, edits: set[str]) -> Any:
        """The chosen columns follow `coef_`, unless `support_` has been edited too."""
        support = np.asarray(np.atleast_2d(coef).any(axis=0))
        support = self._support(len(support)) if "support_" in edits else support
        step = np.abs(coef).max() or np.inf  # of a prediction, when a column changes by 1
        model = with_floats(model, {"intercept": step}, coef=coef, intercept=intercept)
        return replace(model, support=support)

    def _blank_model(self, dtype: np.dtype) -> Any:
        fields: dict[str, Any] = dict.fromkeys(("support", "coef", "intercept"), np.zeros(0, dtype))
        fields |= {"alpha": dtype.type(self.alpha), "duality_gap": dtype.type(np.nan)}
        fields |= {"n_iter": np.int32(0), "_classes": None}
        return lasso.Lasso(**fields, status=all_clear())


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
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Fit the numbers `y`, (n,) or (n, targets), and keep the model as `model_`."""
        return self._fit(
            X, y=y, sample_weight=None if np.isscalar(sample_weight) else sample_weight
        )

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The fitted value of each row, for each target."""
        models, x = self.model_, self._rows(X, reset=False)
        if not isinstance(models, list):
            return on_host(lasso.predict(models, x))
        return np.stack([lasso.predict(model, x) for model in models], axis=1, dtype=float)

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
            rows = as_floats(x)
            x = (scipy.sparse.vstack if is_sparse(x) else np.vstack)([rows, -rows])
            targets = [np.append(each, -np.asarray(each, float)) for each in targets]
            if given["sample_weight"] is not None:
                given["sample_weight"] = np.tile(given["sample_weight"], 2)
        models = [lasso.fit(x, each, **given) for each in targets]
        models = [
            each if has_intercept else replace(each, intercept=0 * each.intercept)
            for each in models
        ]
        return models if len(models) > 1 else models[0]

    def _set_attributes(self, model: Any) -> None:
        if not isinstance(model, list):
            return super()._set_attributes(model)
        super()._set_attributes(jax.tree.map(lambda *parts: np.stack(parts), *model))
        self.support_ = np.asarray(self.support_.any(axis=0))

    def _edited(self, model: Any, edits: set[str]) -> Any:
        model, is_single = _each(model)[0], np.ndim(self.coef_) < 2
        coefs = np.atleast_2d(self._values("coef_", *[None] * (not is_single), self._n_inputs))
        lines = zip(coefs, self._values("intercept_", len(coefs)), strict=True)
        models = [self._with_line(model, *line, edits) for line in lines]
        return models[0] if is_single else models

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

    _followed: ClassVar = _Lasso._followed | {"classes_": None}

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the class labels `y`, and keep the model as `model_`."""
        y = _flat(y)
        if isinstance(y, np.ndarray) and y.dtype.kind == "f" and np.isfinite(y).all():
            check_classification_targets(y)
        return self._fit(X, y=y, sample_weight=sample_weight, loss="logistic")

    def _set_attributes(self, model: Any) -> None:
        super()._set_attributes(model)
        self.classes_ = model.classes
        self.coef_ = np.atleast_2d(on_host(model.coef))
        self.intercept_ = np.atleast_1d(on_host(model.intercept))

    def _edited(self, model: Any, edits: set[str]) -> Any:
        coef = self._values("coef_", None, self._n_inputs)
        intercept, n_classes = self._values("intercept_", len(coef)), max(len(coef), 2)
        classes = np.array(np.asarray(getattr(self, "classes_", None)).tolist())
        if classes.shape != (n_classes,):
            raise self._cannot_follow("coef_", f"classes_ must then hold {n_classes} labels.")
        coef, intercept = (coef[0], intercept[0]) if len(coef) == 1 else (coef, intercept)
        labels = Classes(tuple(classes.tolist()), classes.dtype.kind, None)
        return replace(self._with_line(model, coef, intercept, edits), _classes=labels)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest of `classes_` for each row."""
        return super().predict(X).astype(np.asarray(self.classes_).dtype)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each of `classes_` for each row."""
        return self._apply(lasso.predict_proba, X)


def _each(model: Any) -> list[Any]:
    """The model of each target."""
    return model if isinstance(model, list) else [model]


def _flat(y: Any) -> Any:
    """A list is left alone, since NumPy would turn the NaN in ["a", nan] into text."""
    return (
        y
        if y is None or isinstance(y, list | np.ma.MaskedArray)
        else column_or_1d(plain(y), warn=True)
    )
