"""The estimators of `pca`."""

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import jax
import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils import gen_batches
from sklearn.utils.sparsefuncs import mean_variance_axis

from jaxdr import pca
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.sparse_input import as_scipy, is_sparse
from jaxdr._core.ops import Moments
from jaxdr._core.runtime.memory import DEFAULT_MAX_BYTES
from jaxdr._core.values.names import named
from jaxdr._core.values.status import all_clear
from jaxdr.embedding.pca import _LOW_RANK
from jaxdr.estimators._base import (
    ByFitTransform,
    Direct,
    Invertible,
    RandomStateLike,
    WithProgress,
    settings,
    unwarned,
)
from jaxdr.estimators._kernel_pca import densified
from jaxdr.estimators._precision import with_floats


class _Axes(ClassNamePrefixFeaturesOutMixin, Invertible):
    _method = pca
    _takes_sparse = True
    _min_rows = 2
    _followed: ClassVar = {"components_": "components"}
    _stands_for_fit = "components_"
    components_: np.ndarray

    def _edited(self, model: Any, edits: set[str]) -> Any:
        axes = self._values("components_", None, self._n_inputs)
        (d, width), unknown = axes.shape, np.full(len(axes), np.nan)
        fields: dict[str, Any] = {"components": axes, "embedding": np.zeros((0, d))}
        fields["_score_scale"] = np.ones(d)
        if width != model._n_columns:
            fields |= {"mean": np.zeros(width), "scale": np.ones(width)}
        if d != len(model.components):
            fields |= {"explained_variance": unknown, "explained_variance_ratio": unknown}
        return replace(with_floats(model, **fields), rank=np.int32(axes.any(axis=1).sum()))

    def _blank_model(self, dtype: np.dtype) -> Any:
        vectors = "mean", "scale", "explained_variance", "explained_variance_ratio", "_score_scale"
        fields: dict[str, Any] = dict.fromkeys(vectors, np.zeros(0, dtype))
        fields |= dict.fromkeys(("embedding", "components"), np.zeros((0, 0), dtype))
        fields["rank"] = np.int32(0)
        return pca.PCA(**fields, status=all_clear())

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)


class _Centered(_Axes):
    """With the model of probabilistic PCA: the components, and round noise."""

    _attributes: ClassVar = {
        "components_": "components",
        "mean_": "mean",
        "scale_": "scale",
        "explained_variance_": "explained_variance",
        "explained_variance_ratio_": "explained_variance_ratio",
    }

    _followed: ClassVar = {
        "components_": "components",
        "mean_": "mean",
        "scale_": "scale",
        "explained_variance_": "explained_variance",
        "whiten": None,
    }
    whiten: bool

    def _edited(self, model: Any, edits: set[str]) -> Any:
        fitted = np.asarray(model.explained_variance, float)
        model = super()._edited(model, edits)
        d, width = model.components.shape
        fields = {"mean": self._values("mean_", width), "scale": self._scale(width)}
        # As in scikit-learn, the variances may be left behind unless the scores are whitened.
        if self.whiten or np.shape(getattr(self, "explained_variance_", 0)) == (d,):
            fields["explained_variance"] = variances = self._values("explained_variance_", d)
            fields["_score_scale"] = np.sqrt(variances.clip(0)) if self.whiten else np.ones(d)
        least = np.sqrt(fitted.min(initial=np.inf, where=fitted > 0))
        return with_floats(model, {"mean": least * np.abs(fields["scale"])}, **fields)

    def _scale(self, width: int) -> np.ndarray:
        """scikit-learn has no `scale_`, so a program that drops columns leaves ours as it is."""
        is_one = np.all(np.equal(getattr(self, "scale_", 1), 1))
        return np.ones(width) if is_one else self._values("scale_", width)

    def _describe(self, model: Any, n_rows: int) -> None:
        variances, shares = map(
            np.asarray, (model.explained_variance, model.explained_variance_ratio)
        )
        n_others = min(n_rows, self.components_.shape[1]) - len(variances)
        rest = max(1 - shares.sum(dtype=float), 0) * variances[0] / (shares[0] or 1)
        self.n_components_, self.singular_values_ = (
            len(variances),
            np.sqrt(variances * (n_rows - 1)),
        )
        self.noise_variance_ = float(rest / n_others) if n_others > 0 else 0.0

    def get_covariance(self) -> np.ndarray:
        """(D, D): the covariance that the components and the noise stand for."""
        factors, noise, scale = self._covariance_parts()
        return (factors.T @ factors + noise * np.eye(len(scale))) * np.outer(scale, scale)

    def get_precision(self) -> np.ndarray:
        """The inverse of `get_covariance`."""
        factors, noise, scale = self._covariance_parts()
        if noise <= 0 or not scale.all():
            return np.linalg.pinv(self.get_covariance(), hermitian=True)
        removed = _woodbury(factors, noise)[0]
        return (np.eye(len(scale)) - removed.T @ removed) / (noise * np.outer(scale, scale))

    def _covariance_parts(self) -> tuple[np.ndarray, float, np.ndarray]:
        """F, s and the columns' scale. The scaled columns have the covariance F'F + sI."""
        model = self.model_
        axes, noise = np.asarray(model.components, float), float(self._values("noise_variance_"))
        excess = np.maximum(self._values("explained_variance_", len(axes)) - noise, 0)
        return np.sqrt(excess)[:, None] * axes, noise, np.asarray(model.scale, float)


def _woodbury(factors: np.ndarray, noise: float) -> tuple[np.ndarray, float]:
    """R, for which (F'F + sI)⁻¹ = (I - R'R) / s, and ln |F'F + sI|. It forms no D x D matrix."""
    d, width = factors.shape
    root = np.linalg.cholesky(factors @ factors.T + noise * np.eye(d))
    log_volume = (width - d) * np.log(noise) + 2 * np.log(root.diagonal()).sum()
    return np.linalg.solve(root, factors), log_volume


@settings
class PCA(_Centered, Direct, WithProgress):
    """scikit-learn's `PCA`, by `pca.fit`. Components beyond the rank of the data are 0."""

    n_components: int | float | str | None = None
    _: KW_ONLY
    copy: bool = True
    whiten: bool = False
    svd_solver: str = "auto"
    tol: float = 0.0
    iterated_power: int | str = "auto"
    n_oversamples: int = 10
    power_iteration_normalizer: str = "auto"
    random_state: RandomStateLike = None
    standardize: bool = False

    _solver_only = (
        "copy",
        "svd_solver",
        "tol",
        "iterated_power",
        "n_oversamples",
        "power_iteration_normalizer",
        "random_state",
    )

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Each row's log density under probabilistic PCA (Tipping and Bishop 1999)."""
        (factors, noise, scale), x = self._covariance_parts(), self._rows(X, reset=False)
        mean, has_noise = np.asarray(self.model_.mean, float), noise > 0 and scale.all()
        if has_noise:
            removed, log_volume = _woodbury(factors, noise)
            log_volume += 2 * np.log(np.abs(scale)).sum()
        else:
            log_volume = -np.linalg.slogdet(precision := self.get_precision())[1]

        def squares_of(rows: Any) -> np.ndarray:
            offsets = np.asarray(densified(rows), float) - mean
            if not has_noise:
                return np.vecdot(offsets @ precision, offsets)
            along = (offsets := offsets / scale) @ removed.T
            return (np.vecdot(offsets, offsets) - np.vecdot(along, along)) / noise

        rows = as_scipy(x, "X").tocsr() if is_sparse(x) else np.asarray(x)
        batches = gen_batches(x.shape[0], max(2**17 // len(mean), 64))
        squares = np.concatenate([squares_of(rows[each]) for each in batches])
        return -(squares + log_volume + len(mean) * np.log(2 * np.pi)) / 2

    def score(self, X: ArrayLike, y: ArrayLike | None = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        if isinstance(self.n_components, str):
            raise self._refusal("n_components", "Pass a number, or a share of the variance.")
        self.n_samples_ = x.shape[0]
        if self.n_components is not None:
            return pca.fit(x, **given)
        with unwarned(_LOW_RANK):
            return pca.fit(x, **given | {"n_components": min(x.shape)})

    def _set_attributes(self, model: Any) -> None:
        self.embedding_ = np.asarray(model.embedding)
        super()._set_attributes(model)
        self._describe(model, self.n_samples_)


@settings
class IncrementalPCA(_Centered):
    """scikit-learn's `IncrementalPCA`, by `pca`'s stream. Its result is that of the full PCA."""

    n_components: int | None = None
    _: KW_ONLY
    whiten: bool = False
    copy: bool = True
    batch_size: int | None = None
    standardize: bool = False
    max_bytes: float = DEFAULT_MAX_BYTES

    _solver_only = "copy", "batch_size"
    _followed: ClassVar = _Centered._followed | dict.fromkeys(
        ("singular_values_", "var_", "n_samples_seen_")  # which `partial_fit` goes on from
    )

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Read the rows of `X` in batches, so that it may be a file that is mapped to memory."""
        self._forget()
        x = self._rows(X, reset=True)
        self.batch_size_ = self.batch_size or 5 * x.shape[1]
        batches = gen_batches(x.shape[0], max(self.batch_size_, 2**22 // x.shape[1]))
        rows = getattr(x, "iloc", x)
        return self._learned((rows[each] for each in batches), min(x.shape))

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike | None = None, check_input: bool = True
    ) -> Self:
        """`fit` these rows and those of the earlier calls."""
        x = self._rows(X, reset=not self.__sklearn_is_fitted__())
        return self._learned([x], min(x.shape))

    def _learned(self, batches: Any, most_components: int) -> Self:
        state: Any = self._continued_stream() if self.__sklearn_is_fitted__() else None
        given = self._settings()
        given["n_components"] = self.n_components or most_components
        if state and self.n_components not in (None, state._n_components):
            raise ValueError(
                "n_components or the length of components_ has changed since the last batch. "
                "Call fit to start anew."
            )
        for batch in batches:
            batch = densified(batch)
            state = pca.update(state, batch) if state else pca.init_stream(batch, **given)
        with unwarned(_LOW_RANK):  # later batches may raise the rank
            model = pca.finish_stream(state)
        self._stream = state
        return self._keep(model)

    def _set_attributes(self, model: Any) -> None:
        super()._set_attributes(model)
        self.n_samples_seen_ = int(self._stream._moments.count)
        self.var_ = _scatter(self._stream._moments).diagonal() / self.n_samples_seen_
        self._describe(model, self.n_samples_seen_)

    def _continued_stream(self) -> Any:
        """The stream of the attributes. What the fitted components did not span is kept too."""
        state, edits = self._stream, self._edits()
        if state is not None and not edits:
            return named(state, self._column_names())
        model, count = self.model_, self._values("n_samples_seen_")
        d, width = model.components.shape
        scatter = _spanned(self._values("singular_values_", d), model)
        if state is not None and state._n_columns == width:
            fitted = self._own_model()
            sizes = np.sqrt(np.float64(fitted.explained_variance) * (state._moments.count - 1))
            scatter += _scatter(state._moments) - _spanned(sizes, fitted)
        if "var_" in edits:
            scatter += np.diag((count * self._values("var_", width) - scatter.diagonal()).clip(0))
        unit = np.ldexp(1.0, np.frexp(np.sqrt(scatter.diagonal().clip(0) / count))[1])
        parts = (
            model.mean,
            unit,
            count,
            np.zeros(width),
            scatter / np.outer(unit, unit),
            scatter[:0],
        )
        moments = Moments(*(np.array(part, model.mean.dtype) for part in parts))  # type: ignore[arg-type]
        settings = d, bool(self.standardize), bool(self.whiten)
        return pca.Stream(moments, *settings, feature_names=model.feature_names)


def _scatter(moments: Moments) -> np.ndarray:
    """Σ (x - mean)(x - mean)', (D, D)."""
    own = jax.tree.map(lambda part: np.asarray(part, float), moments)
    products = own.products + own.strong.T @ own.strong
    return (products - np.outer(own.sums, own.sums / own.count)) * np.outer(own.unit, own.unit)


def _spanned(singular_values: np.ndarray, model: pca.PCA) -> np.ndarray:
    """The part of the scatter that lies along a model's components."""
    rows = singular_values[:, None] * np.asarray(model.components, float) * np.asarray(model.scale)
    return rows.T @ rows


@settings
class TruncatedSVD(_Axes, ByFitTransform, WithProgress):
    """scikit-learn's `TruncatedSVD`, by `pca.fit` with `center=False`."""

    n_components: int = 2
    _: KW_ONLY
    algorithm: str = "randomized"
    n_iter: int = 5
    n_oversamples: int = 10
    power_iteration_normalizer: str = "auto"
    random_state: RandomStateLike = None
    tol: float = 0.0

    _solver_only = (
        "algorithm",
        "n_iter",
        "n_oversamples",
        "power_iteration_normalizer",
        "random_state",
        "tol",
    )
    _attributes: ClassVar = {"components_": "components"}

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        model = pca.fit(x, center=False, **given)
        if is_sparse(x):
            total = mean_variance_axis(as_scipy(x, "X").tocsr().astype(float), axis=0)[1].sum()
        else:
            total = np.asarray(x).var(axis=0, dtype=float).sum()
        self.singular_values_ = np.sqrt(np.asarray(model.explained_variance) * (x.shape[0] - 1))
        self.explained_variance_ = np.asarray(model.embedding).var(axis=0, dtype=float)
        self.explained_variance_ratio_ = self.explained_variance_ / (total or 1)
        return model
