"""The estimators of k-means, hierarchical clustering and Leiden."""

from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import jax
import narwhals
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin
from sklearn.utils import check_random_state

from jaxdr import hierarchical, kmeans, leiden
from jaxdr._core.checks.frames import is_frame
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.metrics import Metric, MetricLike, as_metric
from jaxdr._core.checks.settings import as_count
from jaxdr._core.checks.weights import as_weights
from jaxdr._core.runtime.memory import DEFAULT_MAX_BYTES
from jaxdr._core.values.names import named
from jaxdr._core.values.status import NOT_CONVERGED, all_clear
from jaxdr.clustering import auto_clustering
from jaxdr.clustering.kmeans._predict import labels_and_distances
from jaxdr.clustering.kmeans._records import EMPTY_CLUSTERS, Stream
from jaxdr.estimators._base import (
    Iterative,
    Labelled,
    RandomStateLike,
    Transformer,
    Weighted,
    WithProgress,
    settings,
    unwarned,
)
from jaxdr.estimators._precision import least_gap, with_floats

_ROWS_FOR_A_CENTER, _LAST_STEPS = 160, 6


def _rows_at(x: Any, rows: np.ndarray) -> Any:
    rows = np.sort(rows)
    return narwhals.from_native(x)[rows].to_native() if is_frame(x) else x[rows]


def _assigned(model: kmeans.KMeans, x: Any) -> tuple[Any, np.ndarray]:
    """Each row's nearest centre, and its cost there."""
    labels, distances = labels_and_distances(model, x)
    return labels, np.asarray(distances, float) ** (2 if model._metric.name == "euclidean" else 1)


def _weights(sample_weight: ArrayLike | None, n: int) -> np.ndarray:
    return np.asarray(as_weights(sample_weight, n, np.dtype(np.float32))[0], float)


def on_metric(centers: np.ndarray, metric: Metric) -> np.ndarray:
    """A user's centres in the form that a model keeps: under the cosine, of length 1."""
    if metric.name != "cosine":
        return centers
    centers = centers - centers.mean(axis=1, keepdims=True) * metric.is_centered
    if not (lengths := np.linalg.norm(centers, axis=1, keepdims=True)).all():
        raise ValueError("A row of cluster_centers_ has no direction, which this metric needs.")
    return centers / lengths


@settings
class _Centers(ClassNamePrefixFeaturesOutMixin, ClusterMixin, Weighted, Transformer, Iterative):
    n_clusters: int = 8
    _: KW_ONLY
    init: str | ArrayLike | Callable[..., Any] = "k-means++"
    n_init: int | str = "auto"
    verbose: int = 0
    metric: MetricLike = "euclidean"

    _method = kmeans
    _takes_sparse = True
    _attributes: ClassVar = {
        "labels_": "labels",
        "cluster_centers_": "centers",
        "inertia_": "loss",
        "n_iter_": "n_iter",
    }
    _followed: ClassVar = {"cluster_centers_": "centers"}
    _stands_for_fit = "cluster_centers_"

    def score(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Minus the loss of these rows under the fitted centres, so that more is better."""
        costs = _assigned(self.model_, self._rows(X, reset=False))[1]
        return -float(_weights(sample_weight, len(costs)) @ costs)

    def _edited(self, model: Any, edits: set[str]) -> Any:
        centers = self._values("cluster_centers_", None, self._n_inputs)
        if model._metric.name == "precomputed" and not (
            np.isin(centers, (0, 1)).all() and (centers.sum(axis=1) == 1).all()
        ):
            raise self._cannot_follow("cluster_centers_", "Mark each medoid's column with a 1.")
        # A row's distance from its centre matters too, and the fit's rows show how large that is.
        radius = (float(model.loss) / max(len(model.labels), 1)) ** 0.5 or np.inf
        centers = on_metric(centers, model._metric)
        return with_floats(model, {"centers": min(least_gap(centers), radius)}, centers=centers)

    def _blank_model(self, dtype: np.dtype) -> Any:
        fields: dict[str, Any] = {"centers": np.zeros((0, 0), dtype), "loss": dtype.type(0)}
        fields |= {"labels": np.zeros(0, np.int32), "n_iter": np.int32(0), "converged": np.True_}
        return kmeans.KMeans(**fields, status=all_clear(), _metric=as_metric(self.metric))

    def _start(self, x: Any) -> dict[str, Any]:
        """Centres that are given, or that a function draws, have no restarts."""
        if isinstance(self.init, str):
            return {"init": self.init, "n_init": self.n_init}
        random_state = check_random_state(self.random_state)
        centers = self.init(x, self.n_clusters, random_state) if callable(self.init) else self.init
        return {"init": centers, "n_init": 1}

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        with unwarned(NOT_CONVERGED):
            return kmeans.fit(x, **given | self._start(x))

    @property
    def _n_features_out(self) -> int:
        return len(self.model_.centers)


@settings
class KMeans(_Centers):
    """scikit-learn's `KMeans`, by `kmeans.fit`. `inertia_` and `score` follow its `metric`."""

    _: KW_ONLY
    max_iter: int = 300
    tol: float = 1e-4
    copy_x: bool = True
    algorithm: str = "lloyd"
    balanced: bool = False

    _solver_only = "copy_x", "algorithm"


@settings
class MiniBatchKMeans(_Centers):
    """scikit-learn's `MiniBatchKMeans`, whose `partial_fit` is `kmeans`' stream.

    `fit` takes whole Lloyd steps on a sample of 160 rows for each cluster, and at least 16 batches.
    It then labels all rows. If those are under twice as many, it is `kmeans.fit` of them all.
    """

    _: KW_ONLY
    max_iter: int = 100
    batch_size: int = 1024
    compute_labels: bool = True
    tol: float = 0.0
    max_no_improvement: int | None = 10
    init_size: int | None = None
    reassignment_ratio: float = 0.01

    _solver_only = (
        "batch_size",
        "compute_labels",
        "max_no_improvement",
        "init_size",
        "reassignment_ratio",
    )

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Move the centres by one more batch. `labels_` and `inertia_` are then that batch's."""
        is_first = not self.__sklearn_is_fitted__()
        x, given = self._rows(X, reset=is_first), self._settings()
        if is_first:
            own = {name: given[name] for name in ("key", "metric")}
            own["sample_weight"] = sample_weight
            self._stream = kmeans.init_stream(x, self.n_clusters, **own, **self._start(x))
        else:
            self._stream = kmeans.update(self._continued_stream(), x, sample_weight=sample_weight)
        with unwarned(EMPTY_CLUSTERS):  # later batches may fill them
            model = kmeans.finish_stream(self._stream)
        labels, costs = _assigned(model, x)
        self._keep(replace(model, labels=labels))
        costs = costs if sample_weight is None else costs * _weights(sample_weight, len(costs))
        self.inertia_, self.n_steps_ = float(costs.sum()), int(model.n_iter)
        return self

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        given, (n, k) = given | {"tol": self.tol or 1e-4}, (x.shape[0], self.n_clusters)
        weights = _weights(given["sample_weight"], n)
        size = max(_ROWS_FOR_A_CENTER * as_count(k, "n_clusters"), 16 * self.batch_size)
        if n < 2 * size or self.metric == "precomputed":
            model, size = super()._fitted(x, given), n
        else:
            model = self._of_a_sample(x, given, weights, size)
        self.n_steps_ = int(model.n_iter) * -(-size // self.batch_size)
        if model._metric.name == "cosine":  # the stream counts by the length of the rows' sum
            weights = weights * (1 - _assigned(model, x)[1])
        self._stream = _stream_at(model, np.bincount(model.labels, weights, self.n_clusters))
        return model

    def _of_a_sample(self, x: Any, given: dict[str, Any], weights: np.ndarray, size: int) -> Any:
        """The centres settle on a fifth of the sample, and then take a few steps on all of it."""
        rng = np.random.default_rng(np.asarray(jax.random.key_data(given["key"])))
        odds = None if given["sample_weight"] is None else weights / weights.sum()
        rows = rng.choice(len(weights), size, replace=odds is not None, p=odds)
        given = given | {"sample_weight": None}
        last: dict[str, Any] = {"n_init": 1, "max_iter": min(self.max_iter, _LAST_STEPS)}
        try:
            with unwarned(EMPTY_CLUSTERS):
                centers = super()._fitted(_rows_at(x, rows[: size // 5]), given).centers
            with unwarned(NOT_CONVERGED):
                model = kmeans.fit(_rows_at(x, rows), **given | last | {"init": centers})
        except ValueError:
            kmeans.prepare(x, self.n_clusters, metric=given["metric"])  # names the caller's rows
            raise
        labels, costs = _assigned(model, x)
        return replace(model, labels=labels, loss=model.loss.dtype.type(weights @ costs))

    def _continued_stream(self) -> Stream:
        """The stream at `cluster_centers_`. If their number has changed, the nearest go on."""
        if self._stream is not None and not self._edits():
            return named(self._stream, self._column_names())
        model, old = self.model_, self._stream
        sizes = np.zeros(len(model.centers))
        if old is not None and len(old.params) == len(sizes):
            sizes = old._sizes
        elif old is not None and old._n_columns == model._n_columns:
            kept, earlier = linear_sum_assignment(cdist(model.centers, old.params))
            sizes[kept] = np.asarray(old._sizes)[earlier]
        return _stream_at(model, sizes)


def _stream_at(model: kmeans.KMeans, sizes: ArrayLike) -> Stream:
    counts: Any = np.array(sizes, model.centers.dtype)
    state = model.centers, counts, model.n_iter, all_clear(), counts, 0 * counts, model.loss
    return Stream(*state, model._metric, feature_names=model.feature_names)


@settings
class AgglomerativeClustering(ClusterMixin, Labelled, WithProgress):
    """scikit-learn's `AgglomerativeClustering`, by `hierarchical.fit`. It also has `predict`."""

    n_clusters: int | None = 2
    _: KW_ONLY
    metric: MetricLike = "euclidean"
    memory: object = None
    connectivity: object = None
    compute_full_tree: bool | str = "auto"
    linkage: str = "ward"
    distance_threshold: float | None = None
    compute_distances: bool = False
    max_bytes: float = DEFAULT_MAX_BYTES

    _method = hierarchical
    _min_rows = 2
    _solver_only = "memory", "compute_full_tree", "compute_distances"
    _refused: ClassVar = {
        "connectivity": "For clusters of a graph, use SpectralClustering or Leiden."
    }
    _attributes: ClassVar = {"labels_": "labels"}

    @property
    def _takes_sparse(self) -> bool:  # type: ignore[override]
        return self.linkage != "ward"

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold has to be set, and the other "
                "needs to be None."
            )
        given["n_clusters"] = 1 if self.n_clusters is None else self.n_clusters
        model = hierarchical.fit(x, **given)
        merges, labels = model.to_scipy(), np.asarray(model.labels)
        self.children_, self.distances_ = merges[:, :2].astype(int), merges[:, 2]
        self.n_clusters_, self.n_leaves_, self.n_connected_components_ = (
            int(labels.max()) + 1,
            len(labels),
            1,
        )
        return model


@settings
class Leiden(ClusterMixin, Labelled, WithProgress):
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

    def _set_attributes(self, model: Any) -> None:
        self.n_iter_ = self.max_iter
        super()._set_attributes(model)


@settings
class AutoClustering(ClusterMixin, Labelled, WithProgress):
    """`auto_clustering.fit` as an estimator.

    It sets `labels_`, `n_clusters_`, `levels_` and `is_separate_`.
    """

    _: KW_ONLY
    n_neighbors: int = 15
    metric: MetricLike = "euclidean"
    min_cluster_size: int | None = None
    recall: float | None = None
    random_state: RandomStateLike = None

    _method = auto_clustering
    _takes_sparse = True
    _min_rows = 2
    _attributes: ClassVar = {
        "labels_": "labels",
        "n_clusters_": "n_clusters",
        "levels_": "levels",
        "is_separate_": "is_separate",
    }
