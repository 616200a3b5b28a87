"""The estimators of the embeddings by optimisation."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from typing import ClassVar, Self

import optax
from jax import Array

from jaxdr import autoencoder, sammon, som, tsne, umap
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.metrics import MetricLike
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES
from jaxdr.estimators._base import Embedder, Invertible, Iterative, Predictor, settings


@settings
class Sammon(Embedder, Iterative):
    """`sammon.fit` as an estimator. It sets `embedding_`, `stress_` and `n_iter_`."""

    n_components: int = 2
    _: KW_ONLY
    metric: MetricLike = "euclidean"
    init: str | ArrayLike = "classical_scaling"
    weight: Callable[..., Array] | None = None
    optimizer: optax.GradientTransformation | str | None = None
    penalty: Callable[..., Array] | None = None
    max_iter: int = 2000
    tol: float | None = None
    max_bytes: float = DEFAULT_MAX_BYTES

    _method = sammon
    _attributes: ClassVar = {"stress_": "loss", "n_iter_": "n_iter"}


@settings
class Autoencoder(Embedder, Invertible, Iterative):
    """`autoencoder.fit` as an estimator. It sets `embedding_`, `loss_` and `n_iter_`."""

    n_components: int = 2
    _: KW_ONLY
    hidden: Sequence[int] = (128, 64)
    pretrain: bool = True
    activation: str | Callable[..., Array] = "sigmoid"
    loss: str = "squared"
    standardize: bool = False
    noise: float = 0.0
    batch_size: int = 128
    max_iter: int = 2000
    optimizer: optax.GradientTransformation | str | None = None
    penalty: Callable[..., Array] | None = None

    _method = autoencoder
    _attributes: ClassVar = {"loss_": "loss", "n_iter_": "n_iter"}


@settings
class SelfOrganizingMap(Embedder, Predictor, Iterative):
    """`som.fit` as an estimator. `transform` gives grid positions, and `predict` gives units.

    It sets `embedding_`, `labels_`, `cluster_centers_` (the codebook), `loss_` and `n_iter_`.
    """

    grid: Sequence[int] = (10, 10)
    _: KW_ONLY
    method: str = "batch"
    topology: str = "rectangular"
    metric: MetricLike = "euclidean"
    init: str | ArrayLike = "pca"
    sigma: float | Callable[..., Array] = 0.4
    learning_rate: float | Callable[..., Array] = 0.5
    max_iter: int = 20

    _method = som
    _attributes: ClassVar = {
        "labels_": "labels",
        "cluster_centers_": "codebook",
        "loss_": "loss",
        "n_iter_": "n_iter",
    }


@settings
class TSNE(Embedder, Iterative):
    """`tsne.fit` as an estimator. It sets `embedding_`, `kl_divergence_` and `n_iter_`.

    `transform` takes every row for a new one, so it puts a training row near its place, not on it.
    """

    n_components: int = 2
    _: KW_ONLY
    perplexity: float = 30.0
    init: str | ArrayLike = "pca"
    method: str = "auto"
    metric: MetricLike = "euclidean"
    n_neighbors: int | None = None
    recall: float | None = None
    kernel: Callable[..., Array] | None = None
    dof: float = 1.0
    early_exaggeration: float = 12.0
    max_iter: int = 450
    mesh_size: int | None = None
    optimizer: optax.GradientTransformation | str | None = None
    penalty: Callable[..., Array] | None = None

    _method = tsne
    _takes_sparse = True
    _attributes: ClassVar = {"kl_divergence_": "loss", "n_iter_": "n_iter"}


@settings
class UMAP(Embedder, Iterative):
    """`umap.fit` as an estimator. It sets `embedding_`, `loss_` and `n_iter_`.

    `y` supervises the map only if `supervised` is set, so that a pipeline leaks no labels unasked.
    """

    n_components: int = 2
    _: KW_ONLY
    n_neighbors: int = 15
    min_dist: float = 0.1
    metric: MetricLike = "euclidean"
    recall: float | None = None
    init: str | ArrayLike = "spectral"
    supervised: bool = False
    max_iter: int | None = None
    optimizer: optax.GradientTransformation | str | None = None
    penalty: Callable[..., Array] | None = None

    _method = umap
    _takes_sparse = True
    _attributes: ClassVar = {"loss_": "loss", "n_iter_": "n_iter"}

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Map the rows of `X`, and keep the model as `model_`."""
        if self.supervised and y is None:
            raise ValueError("A supervised UMAP needs the classes. Call fit(X, y).")
        return self._fit(X, labels=y if self.supervised else None)

    def _settings(self) -> dict[str, object]:
        return {name: value for name, value in super()._settings().items() if name != "supervised"}
