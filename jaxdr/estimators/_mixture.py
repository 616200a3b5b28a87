"""The estimator of `gaussian_mixture`."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import DensityMixin

from jaxdr import gaussian_mixture
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.settings import as_choice
from jaxdr._core.values.status import all_clear
from jaxdr.estimators._base import (
    Iterative,
    Weighted,
    given_only,
    key_from,
    lazy,
    on_host,
    settings,
)
from jaxdr.estimators._precision import with_floats

_FROM_MEANS = "Pass means_init, from which the weights and covariances follow."
_SPREADS = "precisions_cholesky_", "precisions_", "covariances_"
"""Predictions follow the first of these that has been edited."""


@settings
class GaussianMixture(DensityMixin, Weighted, Iterative):
    """scikit-learn's `GaussianMixture`, by `gaussian_mixture.fit`. `fit` also takes weights."""

    n_components: int = 1
    _: KW_ONLY
    covariance_type: str = "full"
    tol: float = 1e-3
    reg_covar: float = 1e-6
    max_iter: int = 100
    n_init: int = 1
    init_params: str = "kmeans"
    weights_init: ArrayLike | None = None
    means_init: ArrayLike | None = None
    precisions_init: ArrayLike | None = None
    warm_start: bool = False
    verbose: int = 0
    verbose_interval: int = 10
    reg: float = 1e-9

    _method = gaussian_mixture
    _min_rows = 2
    _renamed: ClassVar = {"covariance_type": "covariance"}
    _solver_only = ("verbose_interval",)
    _refused: ClassVar = dict.fromkeys(
        ("weights_init", "precisions_init", "warm_start"), _FROM_MEANS
    )
    _attributes: ClassVar = {
        f"{name}_": name for name in ("weights", "means", "covariances", "converged", "n_iter")
    }
    _followed: ClassVar = dict.fromkeys(_SPREADS) | {"weights_": "weights", "means_": "means"}
    _stands_for_fit = "means_"

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the mixture to the rows of `X`, and keep it as `model_`. `y` is ignored."""
        self.fit_predict(X, y, **given_only(sample_weight=sample_weight))
        return self

    def fit_predict(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Fit, and return the most probable component of each row."""
        return on_host(self._fit(X, sample_weight=sample_weight).model_.labels)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each component, for each row."""
        return self._apply(gaussian_mixture.predict_proba, X)

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Each row's log density."""
        return self._apply(gaussian_mixture.log_density, X)

    def score(self, X: ArrayLike, y: ArrayLike | None = None) -> float:
        """The mean log density."""
        return float(self.score_samples(X).mean(dtype=float))

    def bic(self, X: ArrayLike) -> float:
        """The Bayesian information criterion: less is better."""
        return self._apply(gaussian_mixture.bic, X)

    def aic(self, X: ArrayLike) -> float:
        """Akaike's information criterion: less is better."""
        return self._apply(gaussian_mixture.aic, X)

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """New rows and their components, in the order of those."""
        model, key = self.model_, key_from(self.random_state)
        if "covariances_" in self._edits():  # which scikit-learn samples by
            model = self._edited(model, {"covariances_"})
        rows, labels = map(
            on_host, gaussian_mixture.sample(model, n_samples, key=key, with_labels=True)
        )
        order = np.argsort(labels, kind="stable")
        return rows[order], labels[order]

    @lazy
    def precisions_cholesky_(self) -> np.ndarray:
        """Upper triangular factors of `precisions_`, or if those are diagonal, their roots."""
        return _precision_roots(self._own_model())

    @lazy
    def precisions_(self) -> np.ndarray:
        """The inverses of `covariances_`, in their shape."""
        roots = _precision_roots(model := self._own_model())
        return roots @ roots.mT if model._factors.ndim == 3 else roots**2

    def _edited(self, model: Any, edits: set[str]) -> Any:
        means, form = self._values("means_", None, self._n_inputs), model._covariance
        (k, d), is_dense = means.shape, form in ("full", "tied")
        weights = self._values("weights_", k)
        if weights.min() < 0 or not weights.any():
            raise self._cannot_follow("weights_", "They must be positive, or some of them 0.")
        factors = self._factors(model, edits, k, d)
        covariances = factors @ factors.mT if is_dense else factors**2
        if form in ("tied", "spherical"):
            covariances = covariances[0] if is_dense else covariances[:, 0]
        deviations = factors.diagonal(axis1=1, axis2=2) if is_dense else factors
        fields = {"weights": weights, "means": means, "covariances": covariances}
        model = with_floats(model, {"means": deviations}, **fields, _factors=factors)
        if len(model._units) == d:
            return model
        return with_floats(model, _units=np.ldexp(1.0, np.frexp(deviations.max(axis=0))[1]))

    def _factors(self, model: Any, edits: set[str], k: int, d: int) -> np.ndarray:
        """For each component, the lower Cholesky factor of its covariance, or its deviations."""
        form, name = model._covariance, next((each for each in _SPREADS if each in edits), None)
        shapes = {"full": (k, d, d), "tied": (d, d), "diagonal": (k, d), "spherical": (k,)}
        whole = (k, d, d) if form in ("full", "tied") else (k, d)
        if name is None and model._factors.shape == whole:
            return np.asarray(model._factors, float)
        name = name or "covariances_"
        values = self._values(name, *shapes[form])
        try:
            factors = (_dense_factors if len(whole) == 3 else _deviations)(name, values)
        except np.linalg.LinAlgError:
            raise self._cannot_follow(name, "Each covariance must be positive definite.") from None
        return np.broadcast_to(factors[:, None] if form == "spherical" else factors, whole)

    def _blank_model(self, dtype: np.dtype) -> Any:
        forms = "full", "tied", "diag", "diagonal", "spherical"
        form = as_choice(self.covariance_type, "covariance_type", forms)
        floats = "weights", "means", "covariances", "_factors", "_units"
        fields: dict[str, Any] = dict.fromkeys(floats, np.zeros(0, dtype))
        fields |= {"labels": np.zeros(0, np.int32), "loss": dtype.type(0), "n_iter": np.int32(0)}
        fields |= {"converged": np.True_, "_covariance": "diagonal" if form == "diag" else form}
        return gaussian_mixture.GaussianMixture(**fields, status=all_clear())

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        if given.pop("init_params") not in ("kmeans", "k-means++"):
            raise self._refusal("init_params", 'Use "kmeans", or means_init.')
        if (means := given.pop("means_init")) is not None:
            given |= {"init": means, "n_init": 1}
        model = gaussian_mixture.fit(x, **given)
        self.lower_bound_ = -float(model.loss)
        return model


def _precision_roots(model: gaussian_mixture.GaussianMixture) -> np.ndarray:
    factors, form = np.asarray(model._factors, float), model._covariance
    if factors.ndim == 3:
        return np.triu(np.linalg.inv(factors[0] if form == "tied" else factors).mT)
    return 1 / (factors[:, 0] if form == "spherical" else factors)


def _dense_factors(name: str, values: np.ndarray) -> np.ndarray:
    if name == "covariances_":
        return np.linalg.cholesky(values)
    roots = np.linalg.cholesky(values) if name == "precisions_" else values
    # By QR, since forming the covariance would square its condition number.
    upper = np.asarray(np.linalg.qr(np.linalg.inv(roots), mode="r"))
    return upper.mT * np.sign(upper.diagonal(axis1=-2, axis2=-1))[..., None, :]


def _deviations(name: str, values: np.ndarray) -> np.ndarray:
    if values.min() <= 0:
        raise np.linalg.LinAlgError
    return values ** {"covariances_": 0.5, "precisions_": -0.5, "precisions_cholesky_": -1}[name]
