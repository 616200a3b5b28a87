"""The estimator of `standardize`."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags

from jaxdr import standardize
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr.estimators._base import Invertible, on_host, settings


@settings
class StandardScaler(OneToOneFeatureMixin, Invertible):
    """`standardize.fit` as an estimator. It sets `mean_` (the median, if `robust`) and `scale_`."""

    _: KW_ONLY
    robust: bool = False
    fill_missing: bool = False

    _method = standardize
    _takes_sparse = True
    _attributes: ClassVar = {"mean_": "center", "scale_": "scale"}

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None) -> Any:
        """Fit, and return the standardised rows of `X`."""
        return on_host(self.fit(X).model_.data)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = bool(self.fill_missing)
        return tags
