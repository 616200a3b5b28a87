"""The estimators of the clusterings."""

from dataclasses import KW_ONLY
from typing import ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, DensityMixin

from jaxdr import (
    dbscan,
    gaussian_mixture,
    hdbscan,
    hierarchical,
    kmeans,
    leiden,
    spectral_clustering,
)
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.metrics import MetricLike
from jaxdr._core.checks.weights import as_weights
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES
from jaxdr.estimators._base import (
    Iterative,
    Predictor,
    RandomStateLike,
    Transformer,
    on_host,
    settings,
)


class _Weighted(Predictor):
    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Cluster the rows of `X`, and keep the model as `model_`. `y` is ignored."""
        return self._fit(X, sample_weight=sample_weight)


@settings
class KMeans(ClassNamePrefixFeaturesOutMixin, ClusterMixin, _Weighted, Transformer, Iterative):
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

    def score(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Minus the loss of these rows under the fitted centres, so that more is better."""
        nearest = self._apply(kmeans.transform, X).min(axis=1)
        weights = on_host(as_weights(sample_weight, len(nearest), nearest.dtype)[0])
        return -float(weights @ nearest.astype(float) ** (2 if self.metric == "euclidean" else 1))

    @property
    def _n_features_out(self) -> int:
        return len(self.model_.centers)


@settings
class DBSCAN(ClusterMixin, _Weighted):
    """`dbscan.fit` as an estimator. It sets `labels_` and `core_sample_indices_`."""

    eps: float = 0.5
    _: KW_ONLY
    min_samples: int = 5
    metric: MetricLike = "euclidean"

    _method = dbscan
    _takes_sparse = True
    _attributes: ClassVar = {"labels_": "labels"}

    def _fit(self, X: ArrayLike, **more: object) -> Self:
        self.core_sample_indices_ = np.flatnonzero(super()._fit(X, **more).model_.is_core)
        return self


@settings
class HDBSCAN(ClusterMixin, _Weighted):
    """`hdbscan.fit` as an estimator. It sets `labels_`, `probabilities_` and `outlier_scores_`."""

    min_cluster_size: int = 5
    _: KW_ONLY
    min_samples: int | None = None
    metric: MetricLike = "euclidean"
    selection: str = "eom"
    epsilon: float = 0.0

    _method = hdbscan
    _takes_sparse = True
    _min_rows = 2
    _attributes: ClassVar = {
        f"{name}_": name for name in ("labels", "probabilities", "outlier_scores")
    }


@settings
class AgglomerativeClustering(ClusterMixin, Predictor):
    """`hierarchical.fit` as an estimator. It sets `labels_`, `children_` and `distances_`."""

    n_clusters: int = 2
    _: KW_ONLY
    linkage: str = "ward"
    metric: MetricLike = "euclidean"
    max_bytes: float = DEFAULT_MAX_BYTES

    _method = hierarchical
    _min_rows = 2
    _attributes: ClassVar = {"labels_": "labels"}

    @property
    def _takes_sparse(self) -> bool:  # type: ignore[override]
        return self.linkage != "ward"

    def _fit(self, X: ArrayLike, **more: object) -> Self:
        merges = super()._fit(X, **more).model_.to_scipy()
        self.children_, self.distances_ = merges[:, :2].astype(int), merges[:, 2]
        return self


@settings
class Leiden(ClusterMixin, Predictor):
    """`leiden.fit` as an estimator. It sets `labels_`, `modularity_` and `n_iter_`."""

    resolution: float = 1.0
    _: KW_ONLY
    n_neighbors: int = 15
    metric: MetricLike = "euclidean"
    recall: float | None = None
    max_iter: int = 2
    random_state: RandomStateLike = None

    _method = leiden
    _takes_sparse = True
    _min_rows = 2
    _attributes: ClassVar = {"labels_": "labels", "modularity_": "modularity"}

    def _fit(self, X: ArrayLike, **more: object) -> Self:
        self.n_iter_ = super()._fit(X, **more).max_iter
        return self


@settings
class SpectralClustering(ClusterMixin, Predictor):
    """`spectral_clustering.fit` as an estimator. It sets `labels_`."""

    n_clusters: int = 8
    _: KW_ONLY
    n_neighbors: int = 15
    metric: MetricLike = "euclidean"
    recall: float | None = None
    n_init: int = 10
    random_state: RandomStateLike = None

    _method = spectral_clustering
    _takes_sparse = True
    _min_rows = 2
    _attributes: ClassVar = {"labels_": "labels"}


@settings
class GaussianMixture(DensityMixin, _Weighted, Iterative):
    """`gaussian_mixture.fit` as an estimator.

    It sets `weights_`, `means_`, `covariances_`, `converged_` and `n_iter_`.
    """

    n_components: int = 1
    _: KW_ONLY
    covariance: str = "full"
    init: str | ArrayLike = "k-means"
    n_init: int = 1
    reg: float = 1e-9
    max_iter: int = 500
    tol: float = 1e-4

    _method = gaussian_mixture
    _min_rows = 2
    _attributes: ClassVar = {
        f"{name}_": name for name in ("weights", "means", "covariances", "converged", "n_iter")
    }

    def fit_predict(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Fit, and return the most probable component of each row."""
        return on_host(self.fit(X, y, sample_weight).model_.labels)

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
