"""The estimators of the embeddings by eigenvectors."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import ClassVar

from jax import Array

from jaxdr import classical_scaling, diffusion_map, isomap, kernel_pca, lle, pca, spectral_embedding
from jaxdr._core.checks.metrics import MetricLike
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES
from jaxdr.estimators._base import Embedder, Invertible, settings


@settings
class PCA(Embedder, Invertible):
    """`pca.fit` as an estimator.

    It sets `embedding_`, `components_`, `mean_`, `scale_`, `explained_variance_`,
    `explained_variance_ratio_` and `n_components_`.
    """

    n_components: int | float = 2
    _: KW_ONLY
    standardize: bool = False
    whiten: bool = False

    _method = pca
    _takes_sparse = True
    _attributes: ClassVar = {
        "components_": "components",
        "mean_": "mean",
        "scale_": "scale",
        "explained_variance_": "explained_variance",
        "explained_variance_ratio_": "explained_variance_ratio",
    }

    @property
    def n_components_(self) -> int:
        """The number of components that were fitted."""
        return self._n_features_out


@settings
class ClassicalMDS(Embedder):
    """`classical_scaling.fit` as an estimator. It sets `embedding_` and `eigenvalues_`."""

    n_components: int = 2
    _: KW_ONLY
    metric: MetricLike = "euclidean"
    max_bytes: float = DEFAULT_MAX_BYTES

    _method = classical_scaling
    _attributes: ClassVar = {"eigenvalues_": "eigenvalues"}


@settings
class Isomap(Embedder):
    """`isomap.fit` as an estimator. It sets `embedding_`, `eigenvalues_`, `residual_variance_`."""

    n_components: int = 2
    _: KW_ONLY
    n_neighbors: int = 12
    n_landmarks: int | None = None
    metric: MetricLike = "euclidean"
    max_bytes: float = DEFAULT_MAX_BYTES

    _method = isomap
    _takes_sparse = True
    _attributes: ClassVar = {
        "eigenvalues_": "eigenvalues",
        "residual_variance_": "residual_variance",
    }


@settings
class KernelPCA(Embedder, Invertible):
    """`kernel_pca.fit` as an estimator. It sets `embedding_` and `eigenvalues_`."""

    n_components: int = 2
    _: KW_ONLY
    kernel: str | Callable[..., Array] = "gaussian"
    sigma: float | None = None
    degree: int = 3
    coef0: float = 1.0
    n_landmarks: int | None = None
    max_bytes: float = DEFAULT_MAX_BYTES

    _method = kernel_pca
    _attributes: ClassVar = {"eigenvalues_": "eigenvalues"}


@settings
class DiffusionMap(Embedder):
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


@settings
class LocallyLinearEmbedding(Embedder):
    """`lle.fit` as an estimator. It sets `embedding_` and `reconstruction_error_`."""

    n_components: int = 2
    _: KW_ONLY
    n_neighbors: int = 12
    reg: float = 1e-3
    max_bytes: float = DEFAULT_MAX_BYTES

    _method = lle
    _takes_sparse = True
    _attributes: ClassVar = {"reconstruction_error_": "reconstruction_error"}


@settings
class SpectralEmbedding(Embedder):
    """`spectral_embedding.fit` as an estimator. It sets `embedding_` and `eigenvalues_`."""

    n_components: int = 2
    _: KW_ONLY
    n_neighbors: int = 15
    metric: MetricLike = "euclidean"
    recall: float | None = None

    _method = spectral_embedding
    _takes_sparse = True
    _attributes: ClassVar = {"eigenvalues_": "eigenvalues"}
