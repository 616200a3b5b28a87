"""The estimators of the embeddings by optimisation."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar

import optax
from jax import Array

from jaxdr import autoencoder, parametric, sammon, som, tsne
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.metrics import MetricLike
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.runtime.memory import DEFAULT_MAX_BYTES
from jaxdr.estimators._base import (
    BY_FORMULA,
    Anchored,
    ByFitTransform,
    Embedder,
    Invertible,
    Iterative,
    Predictor,
    settings,
)
from jaxdr.estimators._clustering import on_metric
from jaxdr.estimators._precision import least_gap, with_floats


@settings
class Sammon(Anchored, Iterative):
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
    _fixed: ClassVar = BY_FORMULA
    _attributes: ClassVar = {"loss_": "loss", "n_iter_": "n_iter"}


@settings
class ParametricMap(Embedder, Iterative):
    """`parametric.fit` as an estimator. It sets `embedding_`, `loss_` and `n_iter_`."""

    n_components: int = 2
    _: KW_ONLY
    loss: str = "umap"
    network: Any = None
    hidden: Sequence[int] | None = None
    n_neighbors: int = 15
    min_dist: float = 0.1
    negative_sample_rate: float | None = None
    metric: MetricLike = "euclidean"
    recall: float | None = None
    batch_size: int = 512
    max_iter: int | None = None
    optimizer: optax.GradientTransformation | None = None
    penalty: Callable[..., Array] | None = None

    _method = parametric
    _fixed: ClassVar = BY_FORMULA
    _takes_sparse = True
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
    _followed: ClassVar = {"cluster_centers_": "codebook"}

    def _edited(self, model: Any, edits: set[str]) -> Any:
        if model._metric.name == "precomputed":
            raise self._cannot_follow("cluster_centers_", "Fit the rows, not their distances.")
        units = on_metric(self._values("cluster_centers_", *model.codebook.shape), model._metric)
        return with_floats(model, {"codebook": least_gap(units)}, codebook=units)


@settings
class TSNE(ByFitTransform, Anchored, Iterative):
    """scikit-learn's `TSNE`, by `tsne.fit`.

    `transform` takes every row for a new one, so it puts a training row near its place, not on it.
    """

    n_components: int = 2
    _: KW_ONLY
    perplexity: float = 30.0
    early_exaggeration: float = 12.0
    learning_rate: float | str = "auto"
    max_iter: int = 1000
    n_iter_without_progress: int = 300
    min_grad_norm: float = 1e-7
    metric: MetricLike = "euclidean"
    metric_params: dict | None = None
    init: str | ArrayLike = "pca"
    verbose: int = 0
    method: str = "barnes_hut"
    angle: float = 0.5
    n_jobs: int | None = None
    n_neighbors: int | None = None
    recall: float | None = None
    kernel: Callable[..., Array] | None = None
    dof: float | None = None
    mesh_size: int | None = None
    optimizer: optax.GradientTransformation | None = None
    penalty: Callable[..., Array] | None = None

    _method = tsne
    _takes_sparse = True
    _solver_only = "n_iter_without_progress", "min_grad_norm", "angle", "n_jobs"
    _attributes: ClassVar = {"kl_divergence_": "loss", "n_iter_": "n_iter"}

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        n, is_auto = x.shape[0], self.learning_rate == "auto"
        if self.method == "exact" and self.n_neighbors is None and not is_sparse(x):
            given["n_neighbors"] = n - 1
        if self.dof is None:  # the tail of scikit-learn's kernel, which is lighter past two axes
            given["dof"] = 1.0 if self.kernel else max(self.n_components, 2) / 2
        given["method"] = "auto" if self.method == "barnes_hut" else self.method
        given["learning_rate"] = None if is_auto else self.learning_rate
        model = tsne.fit(x, **given)
        self.learning_rate_ = n / 4 / self.early_exaggeration if is_auto else self.learning_rate
        return model

    def _edited(self, model: Any, edits: set[str]) -> Any:
        edited = super()._edited(model, edits)
        # The mesh was sized for the fitted number of axes.
        is_alike = edited.embedding.shape == model.embedding.shape
        return edited if is_alike else replace(edited, _mesh_size=None)
