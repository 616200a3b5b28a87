"""The estimators of the clusterings."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin

from jaxdr import dbscan, kmeans
from jaxdr._core.arguments.inputs import ArrayLike
from jaxdr._core.arguments.metrics import MetricLike
from jaxdr._core.arguments.weights import as_weights
from jaxdr.estimators._base import Iterative, Predictor, Transformer, on_host, settings


class _Clusterer(ClusterMixin, Predictor):
    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`, and keep the model as `model_`. `y` is ignored."""
        return self._fit(X, sample_weight=sample_weight)


@settings
class KMeans(ClassNamePrefixFeaturesOutMixin, _Clusterer, Transformer, Iterative):
    """`kmeans.fit` as an estimator. `transform` gives the distances to the centres.

    It sets `labels_`, `cluster_centers_`, `inertia_` and `n_iter_`.
    """

    n_clusters: int = 8
    _: KW_ONLY
    metric: MetricLike = "euclidean"
    init: str | ArrayLike = "k-means++"
    n_init: int | str = "auto"
    max_iter: int = 300
    tol: float = 1e-4

    _method = kmeans
    _takes_sparse = True
    _attributes: ClassVar = {
        "labels_": "labels",
        "cluster_centers_": "centers",
        "inertia_": "loss",
        "n_iter_": "n_iter",
    }

    def score(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the loss of these rows under the fitted centres, so that more is better."""
        nearest = self._apply(kmeans.transform, X).min(axis=1)
        weights = on_host(as_weights(sample_weight, len(nearest), nearest.dtype)[0])
        return -float(weights @ nearest.astype(float) ** (2 if self.metric == "euclidean" else 1))

    @property
    def _n_features_out(self) -> int:
        return len(self.model_.centers)


@settings
class DBSCAN(_Clusterer):
    """`dbscan.fit` as an estimator. It sets `labels_` and `core_sample_indices_`."""

    eps: float = 0.5
    _: KW_ONLY
    min_samples: int = 5
    metric: MetricLike = "euclidean"

    _method = dbscan
    _takes_sparse = True
    _attributes: ClassVar = {"labels_": "labels"}

    def _fit(self, X: ArrayLike, **more: Any) -> Self:
        self.core_sample_indices_ = np.flatnonzero(super()._fit(X, **more).model_.is_core)
        return self
