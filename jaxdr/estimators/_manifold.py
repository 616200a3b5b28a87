"""The estimators of classical scaling, Isomap, LLE and diffusion maps."""

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar

import numpy as np

from jaxdr import classical_scaling, diffusion_map, isomap, lle, toolkit
from jaxdr._core.checks.metrics import MetricLike
from jaxdr._core.runtime.memory import DEFAULT_MAX_BYTES
from jaxdr.estimators._base import (
    BY_FORMULA,
    Anchored,
    ByFitTransform,
    Direct,
    Embedder,
    RandomStateLike,
    WithProgress,
    lazy,
    on_host,
    own_copy,
    settings,
)
from jaxdr.estimators._kernel_pca import KernelPCA
from jaxdr.estimators._neighbors import NearestNeighbors
from jaxdr.estimators._precision import with_floats


class _KeepsRows(Direct, Embedder, WithProgress):
    """Attributes that are large, or take long, are computed from the rows when they are read."""

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        model = super()._fitted(x, given)
        self._fit_X, self._metric = own_copy(x), given.get("metric", "euclidean")
        return model


class _OnNeighbors(_KeepsRows):
    _takes_sparse = True
    _fixed: ClassVar = {"nbrs_": "Set n_neighbors, and fit again."}

    @lazy
    def nbrs_(self) -> NearestNeighbors:
        """The search among the training rows."""
        search = NearestNeighbors(self._own_model()._n_neighbors, metric=self._metric)
        search.fit(self._fit_X)
        if hasattr(self, "feature_names_in_"):
            search.feature_names_in_ = self.feature_names_in_.copy()
            search._remember(["feature_names_in_"])
        return search


@settings
class ClassicalMDS(ByFitTransform, _KeepsRows):
    """scikit-learn's `ClassicalMDS`, by `classical_scaling.fit`. It also has `transform`."""

    n_components: int = 2
    _: KW_ONLY
    metric: MetricLike = "euclidean"
    metric_params: dict | None = None
    max_bytes: float = DEFAULT_MAX_BYTES

    _method = classical_scaling
    _attributes: ClassVar = {"eigenvalues_": "eigenvalues"}
    _fixed: ClassVar = BY_FORMULA

    @lazy
    def dissimilarity_matrix_(self) -> np.ndarray:
        """(n, n): the distances among the training rows."""
        return on_host(toolkit.pairwise(self._fit_X, metric=self._metric))


@settings
class Isomap(_OnNeighbors):
    """scikit-learn's `Isomap`, by `isomap.fit`. It also sets `residual_variance_`."""

    n_components: int = 2
    _: KW_ONLY
    n_neighbors: int = 5
    radius: float | None = None
    eigen_solver: str = "auto"
    tol: float = 0
    max_iter: int | None = None
    path_method: str = "auto"
    neighbors_algorithm: str = "auto"
    n_jobs: int | None = None
    metric: MetricLike = "minkowski"
    p: float = 2
    metric_params: dict | None = None
    n_landmarks: int | None = None
    max_bytes: float = DEFAULT_MAX_BYTES

    _method = isomap
    _solver_only = "eigen_solver", "tol", "max_iter", "path_method", "neighbors_algorithm", "n_jobs"
    _refused: ClassVar = {"radius": "Use n_neighbors."}
    _attributes: ClassVar = {
        "eigenvalues_": "eigenvalues",
        "residual_variance_": "residual_variance",
    }
    _followed: ClassVar = {"dist_matrix_": "_geodesics", "kernel_pca_": None}

    @lazy
    def dist_matrix_(self) -> np.ndarray:
        """The lengths of the shortest paths, from each training row to each landmark."""
        return on_host(self._own_model()._geodesics)

    @lazy
    def kernel_pca_(self) -> KernelPCA:
        """The same embedding, as the kernel PCA of minus half the squared lengths."""
        model = self._own_model()
        return KernelPCA(len(model.eigenvalues), kernel="precomputed").fit(_gram(model))

    def reconstruction_error(self) -> float:
        """How far the centred kernel lies from that of the embedding, for each row."""
        model = self.model_
        squares = np.square(_gram(model)).sum() - np.square(model.eigenvalues, dtype=float).sum()
        return float(max(squares, 0) ** 0.5 / len(model.embedding))

    def _edited(self, model: Any, edits: set[str]) -> Any:
        model = super()._edited(model, edits - {"kernel_pca_"})
        if "kernel_pca_" not in edits:
            return model
        if not isinstance(self.kernel_pca_, KernelPCA):
            raise self._cannot_follow("kernel_pca_", "Edit its eigenvectors_ and eigenvalues_.")
        axes = self.kernel_pca_.model_
        if len(axes.embedding) != model._geodesics.shape[1]:
            raise self._cannot_follow("kernel_pca_", "It must be fitted to the same rows.")
        model = with_floats(model, embedding=axes.embedding, eigenvalues=axes.eigenvalues)
        weights = np.asarray(axes._projection.weights, float) * float(model._unit) ** 2
        return replace(model, _projection=with_floats(model._projection, weights=weights))


def _gram(model: isomap.Isomap) -> np.ndarray:
    if model._geodesics.shape[1] < len(model.embedding):
        raise AttributeError("This needs the paths between all rows. Fit without n_landmarks.")
    gram = -np.square(np.asarray(model._geodesics), dtype=float) / 2
    return gram - gram.mean(axis=0) - gram.mean(axis=1, keepdims=True) + gram.mean()


@settings
class LocallyLinearEmbedding(_OnNeighbors, Anchored):
    """scikit-learn's `LocallyLinearEmbedding`, by `lle.fit`."""

    n_components: int = 2
    _: KW_ONLY
    n_neighbors: int = 5
    reg: float = 1e-3
    eigen_solver: str = "auto"
    tol: float = 1e-6
    max_iter: int = 100
    method: str = "standard"
    hessian_tol: float = 1e-4
    modified_tol: float = 1e-12
    neighbors_algorithm: str = "auto"
    random_state: RandomStateLike = None
    n_jobs: int | None = None
    max_bytes: float = DEFAULT_MAX_BYTES

    _method = lle
    _solver_only = (
        "eigen_solver",
        "tol",
        "max_iter",
        "hessian_tol",
        "modified_tol",
        "neighbors_algorithm",
        "random_state",
        "n_jobs",
    )
    _refused: ClassVar = {"method": 'Use "standard", or Isomap.'}
    _attributes: ClassVar = {"reconstruction_error_": "reconstruction_error"}


@settings
class DiffusionMap(Embedder, WithProgress):
    """`diffusion_map.fit` as an estimator. It sets `embedding_`, `eigenvalues_`, `stationary_`."""

    n_components: int = 2
    _: KW_ONLY
    sigma: float | None = None
    t: int = 1
    alpha: float = 0.0
    n_neighbors: int | None = None
    max_bytes: float = DEFAULT_MAX_BYTES

    _method = diffusion_map
    _takes_sparse = True
    _attributes: ClassVar = {"eigenvalues_": "eigenvalues", "stationary_": "stationary"}
    _fixed: ClassVar = BY_FORMULA
