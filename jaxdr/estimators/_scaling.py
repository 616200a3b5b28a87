"""The estimator of `standardize`."""

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags

from jaxdr import standardize
from jaxdr._core.checks.inputs import ArrayLike, as_host_matrix, with_nan_for_missing
from jaxdr._core.checks.sparse_input import as_scipy, is_sparse
from jaxdr._core.values.names import named
from jaxdr._core.values.status import all_clear
from jaxdr.estimators._base import Invertible, given_only, handed_over, on_host, settings
from jaxdr.estimators._precision import with_floats


class _Scaler(OneToOneFeatureMixin, Invertible):
    mean_: np.ndarray | None
    var_: np.ndarray | None
    scale_: np.ndarray | None


@settings
class StandardScaler(_Scaler):
    """scikit-learn's `StandardScaler`, by `standardize.fit`. If `robust`, `mean_` is the median."""

    _: KW_ONLY
    copy: bool = True
    with_mean: bool = True
    with_std: bool = True
    robust: bool = False
    fill_missing: bool = False

    _method = standardize
    _solver_only = ("copy",)
    _followed: ClassVar = dict.fromkeys(("mean_", "scale_", "with_mean", "with_std"))

    @property
    def _stands_for_fit(self) -> str:  # type: ignore[override]
        return "scale_" if self.with_std else "mean_"

    @property
    def _takes_sparse(self) -> bool:  # type: ignore[override]
        return not self.with_mean

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn each column's mean and variance, without its NaN. `y` is ignored."""
        self._forget()
        return self.partial_fit(X, y, sample_weight)

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """`fit` these rows and those of the earlier calls."""
        is_first = not self.__sklearn_is_fitted__()
        if not is_first and (self.robust or self.fill_missing):
            raise ValueError("Medians cannot be learned in batches. Call fit on all the rows.")
        if is_sparse(X) and self.with_mean and not hasattr(X, "columns"):
            raise ValueError("Cannot center sparse matrices: pass `with_mean=False` instead.")
        x = self._rows(X, reset=is_first)
        model, counts, mean = self._of_batch(x, sample_weight)
        variance, scale = np.square(model._deviation, dtype=float), on_host(model.scale)
        if not is_first:
            before = self._values("n_samples_seen_", len(mean))
            old_mean, old = (
                0 if getattr(self, name, 0) is None else self._values(name, len(mean))
                for name in ("mean_", "var_")
            )
            counts = counts + before.astype(counts.dtype if not (before % 1).any() else float)
            share = np.divide(before, counts, out=np.zeros_like(mean), where=counts > 0)
            gap = old_mean - mean
            mean, variance = (
                mean + share * gap,
                share * old + (1 - share) * (variance + share * gap**2),
            )
            deviation = np.sqrt(variance)
            varies = deviation > standardize._NOISE * np.abs(mean)
            scale = np.where(varies, deviation, 1).astype(scale.dtype)
        self.n_samples_seen_ = counts[0] if (counts == counts[0]).all() else counts
        self.mean_ = mean if self.with_mean or self.with_std else None
        self.var_, self.scale_ = (variance, scale) if self.with_std else (None, None)
        return self._keep(named(self._scaling(model, mean, scale), self._column_names()))

    def _edited(self, model: Any, edits: set[str]) -> Any:
        width = len(model._fill) if self.fill_missing else self._n_inputs
        scale = self._values("scale_", width) if self.with_std else None
        width = width if scale is None else len(scale)
        mean = self._values("mean_", width) if self.with_mean else None
        if mean is None and scale is None:
            mean = np.zeros(model._n_columns)
        if scale is not None and not scale.all():
            raise self._cannot_follow("scale_", "Use 1, not 0, for a constant column.")
        mean, scale = np.broadcast_arrays(
            0 if mean is None else mean, 1 if scale is None else scale
        )
        fill = model._fill if self.fill_missing else None
        no_rows = np.zeros((0, len(mean)), model.scale.dtype)
        return self._scaling(replace(model, data=no_rows, _fill=fill, _deviation=None), mean, scale)

    def _scaling(self, model: Any, mean: np.ndarray, scale: np.ndarray) -> Any:
        """`model` with these, as far as `with_mean` and `with_std` ask for them."""
        fields = {"center": mean * bool(self.with_mean), "scale": scale ** bool(self.with_std)}
        model = with_floats(model, {"center": np.abs(scale)}, **fields)
        return replace(model, _is_centered=bool(self.with_mean))

    def _blank_model(self, dtype: np.dtype) -> Any:
        if self.fill_missing:
            raise self._cannot_follow(self._stands_for_fit, "fill_missing needs a fit's medians.")
        nothing: Any = np.zeros(0, dtype)
        return standardize.Standardization(nothing, nothing, nothing, all_clear(), None)

    def fit_transform(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Any:
        """Fit, and return the standardised rows of `X`."""
        return self.fit(X, y, **given_only(sample_weight=sample_weight)).transform(X)

    def transform(self, X: ArrayLike, copy: bool | None = None) -> Any:
        """The standardised rows. NaN stays NaN, unless it is to be filled."""
        return self._apply(lambda model, x: standardize.transform(_for(model, x), x), X)

    def inverse_transform(self, X: ArrayLike, copy: bool | None = None) -> Any:
        """The rows in their original units."""
        return handed_over(standardize.inverse_transform(_for(self.model_, X), X))

    def _of_batch(self, x: Any, weights: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        """The model, and each column's count and mean."""
        given: dict[str, Any] = {"robust": self.robust, "fill_missing": self.fill_missing}
        has_gaps = not (is_sparse(x) or self.fill_missing) and _has_gaps(x)
        model = standardize.fit(x, keep_missing=has_gaps, sample_weight=weights, **given)
        weights = np.ones(x.shape[0], int) if weights is None else np.asarray(weights, float)
        counts = np.full(x.shape[1], weights.sum())
        if has_gaps:
            counts = weights @ ~np.isnan(np.asarray(model.data))
        if is_sparse(model.data):
            return model, counts, as_scipy(x, "X").T @ (weights / weights.sum())
        mean = np.array(model.center, float)
        # Later batches may differ from a constant column by less than float32 has rounded it.
        is_constant = (np.asarray(model._deviation) == 0) & (mean != 0) & (not self.robust)
        if is_constant.any():
            values = as_host_matrix(x, allow_missing=True)[np.ix_(weights > 0, is_constant)]
            mean[is_constant] = np.nanmax(values, axis=0)
        return model, counts, mean

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _has_gaps(x: Any) -> bool:
    values = np.ma.filled(x, np.nan) if np.ma.isMaskedArray(x) else np.asarray(x)
    values = with_nan_for_missing(values) if values.dtype == object else values
    if values.dtype.kind != "f":
        return values.dtype == object and bool((values != values).any())
    return bool(np.isnan(values.max()))


def _for(model: Any, x: Any) -> Any:
    """A model that lets the NaN of dense rows through."""
    if is_sparse(x):
        return model if model._is_centered else replace(model, _fill=None)
    if type(x) is np.ndarray and x.size and not _has_gaps(x):
        return model
    gaps = np.full_like(model.scale, np.nan)
    return replace(model, _fill=gaps if model._fill is None else model._fill)
