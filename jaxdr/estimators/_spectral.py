"""The estimators of the spectral embedding and of spectral clustering, on scikit-learn's graphs."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
from sklearn.base import ClusterMixin

from jaxdr import neighbors, spectral_clustering, spectral_embedding, toolkit
from jaxdr._core.checks.metrics import MetricLike
from jaxdr._core.runtime.memory import check_room
from jaxdr.estimators._base import (
    Anchored,
    Labelled,
    RandomStateLike,
    WithProgress,
    as_configured,
    as_floats,
    settings,
)
from jaxdr.estimators._kernel_pca import densified, kernel_from
from jaxdr.estimators._precision import with_floats


@settings
class _OnAffinities(WithProgress):
    _: KW_ONLY
    affinity: str | Callable[..., Any] = "nearest_neighbors"
    eigen_solver: str | None = None
    eigen_tol: float | str = "auto"
    random_state: RandomStateLike = None
    n_jobs: int | None = None
    metric: MetricLike = "euclidean"
    recall: float | None = None

    _takes_sparse = True
    _min_rows = 2

    def _on_graph(
        self, x: Any, k: int, kernel: Callable[[], Any], given: dict[str, Any]
    ) -> dict[str, Any]:
        """Set `affinity_matrix_`, and give the module's arguments. k counts the row itself."""
        n, rows = x.shape[0], None if str(self.affinity).startswith("precomputed") else x
        if self.affinity == "precomputed":
            x = as_floats(x)
            weights = (x + x.T) / 2
        elif str(self.affinity).endswith("nearest_neighbors"):
            metric = given["metric"] if rows is not None else "precomputed"
            edges = neighbors.search(x, max(k - 1, 1), metric=metric, recall=self.recall).to_scipy()
            edges.data = np.ones_like(edges.data)
            weights = as_configured(
                (edges + edges.T) / 2 + scipy.sparse.eye_array(n, dtype=edges.dtype)
            )
        else:
            check_room(48 * n * n, "A kernel of all pairs", 'Pass affinity="nearest_neighbors"')
            weights = np.array(kernel())
        self.affinity_matrix_ = weights
        own = {name: given[name] for name in ("metric", "progress")}
        return {"x": rows, "affinities": weights, "n_neighbors": max(min(k, n - 1, 64), 1), **own}


@settings
class SpectralEmbedding(Anchored, _OnAffinities):
    """scikit-learn's `SpectralEmbedding`, by `spectral_embedding.fit`.

    Its `transform` places a new row among its nearest training rows, whatever the `affinity` is.
    """

    n_components: int = 2
    _: KW_ONLY
    gamma: float | None = None
    n_neighbors: int | None = None

    _method = spectral_embedding
    _attributes: ClassVar = {"eigenvalues_": "eigenvalues"}
    _followed: ClassVar = {"embedding_": "embedding", "eigenvalues_": "eigenvalues"}

    def _edited(self, model: Any, edits: set[str]) -> Any:
        model = super()._edited(model, edits)
        eigenvalues = self._values("eigenvalues_", model.embedding.shape[1])
        return with_floats(model, eigenvalues=eigenvalues)

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        self.n_neighbors_ = self.n_neighbors or max(x.shape[0] // 10, 1)
        self.gamma_ = 1 / x.shape[1] if self.gamma is None else self.gamma

        def kernel() -> Any:
            if callable(self.affinity):
                return self.affinity(x)
            return toolkit.kernel_matrix(densified(x), **kernel_from(self.affinity, self.gamma_))

        on_graph = self._on_graph(x, self.n_neighbors_, kernel, given)
        return spectral_embedding.fit(n_components=self.n_components, **on_graph)


@settings
class SpectralClustering(ClusterMixin, Labelled, _OnAffinities):
    """scikit-learn's `SpectralClustering`, by `spectral_clustering.fit`.

    Its `predict` is a vote of the nearest training rows, whatever the `affinity` is.
    """

    n_clusters: int = 8
    _: KW_ONLY
    n_components: int | None = None
    n_init: int = 10
    gamma: float = 1.0
    affinity: str | Callable[..., Any] = "rbf"
    n_neighbors: int = 10
    assign_labels: str = "kmeans"
    degree: float = 3
    coef0: float = 1
    kernel_params: dict | None = None
    verbose: bool = False

    _method = spectral_clustering
    _refused: ClassVar = {"assign_labels": 'Use "kmeans".'}
    _attributes: ClassVar = {"labels_": "labels"}

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        if self.n_components not in (None, self.n_clusters):
            raise self._refusal("n_components", "Run KMeans on a SpectralEmbedding of that many.")

        def kernel() -> Any:
            details = self.gamma, self.degree, self.coef0, self.kernel_params
            return toolkit.kernel_matrix(densified(x), **kernel_from(self.affinity, *details))

        own = {name: given[name] for name in ("n_clusters", "key", "n_init")}
        return spectral_clustering.fit(**own, **self._on_graph(x, self.n_neighbors, kernel, given))
