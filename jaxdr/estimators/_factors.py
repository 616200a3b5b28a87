"""The estimator of non-negative matrix factorisation."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from jax import Array
from sklearn.utils import Tags

from jaxdr import nmf
from jaxdr._core.checks.frames import is_frame
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr.estimators._base import Embedder, Invertible, Iterative, on_host, settings


@settings
class NMF(Embedder, Invertible, Iterative):
    """`nmf.fit` as an estimator. It sets `embedding_`, `components_`, `loss_` and `n_iter_`."""

    n_components: int = 2
    _: KW_ONLY
    loss: str = "squared"
    init: str | tuple[ArrayLike, ArrayLike] = "nndsvd"
    l1: float = 0.0
    l2: float = 0.0
    max_iter: int = 1000
    tol: float = 1e-4

    _method = nmf
    _takes_sparse = True
    _attributes: ClassVar = {"components_": "components", "loss_": "loss", "n_iter_": "n_iter"}

    def fit(self, X: ArrayLike, y: ArrayLike | None = None, mask: ArrayLike | None = None) -> Self:
        """Fit the entries of `X` where `mask` is true; by default all. `y` is ignored."""
        return self._fit(X, mask=mask)

    def fit_transform(
        self, X: ArrayLike, y: ArrayLike | None = None, mask: ArrayLike | None = None
    ) -> np.ndarray:
        """Fit, and return W."""
        return on_host(self.fit(X, y, mask).model_.embedding)

    def transform(self, X: ArrayLike, mask: ArrayLike | None = None) -> Any:
        """The amounts of the parts in new rows, or in their entries where `mask` is true."""

        def transform(model: nmf.NMF, rows: ArrayLike) -> Array:
            # A mask lies over a frame's columns in the order in which they came.
            return nmf.transform(model, X if is_frame(X) else rows, mask=mask)

        return self._apply(transform, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags
