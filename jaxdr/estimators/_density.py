"""The estimators of DBSCAN and HDBSCAN."""

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClusterMixin

from jaxdr import dbscan, hdbscan, toolkit
from jaxdr._core.checks.inputs import as_host_vector
from jaxdr._core.checks.metrics import MetricLike
from jaxdr._core.checks.settings import as_choice
from jaxdr.estimators import _trees
from jaxdr.estimators._base import (
    Labelled,
    Weighted,
    WithProgress,
    is_same,
    lazy,
    own_copy,
    settings,
)
from jaxdr.estimators._kernel_pca import densified

_FOR_SMALLER = 'For smaller clusters, use cluster_selection_method="leaf".'


class _ByDensity(ClusterMixin, Labelled, Weighted, WithProgress):
    _takes_sparse = True

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        model, self._fit_X = super()._fitted(x, given), own_copy(x)
        return model

    def _training_rows(self, chosen: np.ndarray) -> Any:
        return (self._fit_X if issparse(self._fit_X) else np.asarray(self._fit_X))[chosen]


@settings
class DBSCAN(_ByDensity):
    """scikit-learn's `DBSCAN`, by `dbscan.fit`. It also has `predict`."""

    eps: float = 0.5
    _: KW_ONLY
    min_samples: int = 5
    metric: MetricLike = "euclidean"
    metric_params: dict | None = None
    algorithm: str = "auto"
    leaf_size: int = 30
    p: float | None = None
    n_jobs: int | None = None

    _method = dbscan
    _solver_only = "algorithm", "leaf_size", "n_jobs"
    _attributes: ClassVar = {"labels_": "labels"}
    _followed: ClassVar = {"labels_": "labels", "core_sample_indices_": None, "components_": None}

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        if (weights := given["sample_weight"]) is not None:
            # scikit-learn lets a row of weight 0 be core, as one of a tiny weight is here.
            weights = as_host_vector(weights, "sample_weight", x.shape[0])
            given["sample_weight"] = weights + (weights == 0) * weights.max() * np.float32(1e-20)
        return super()._fitted(x, given)

    @lazy
    def core_sample_indices_(self) -> np.ndarray:
        """Which rows are core."""
        return np.flatnonzero(self._own_model().is_core)

    @lazy
    def components_(self) -> Any:
        """The core rows."""
        return self._training_rows(np.flatnonzero(self._own_model().is_core))

    def _edited(self, model: Any, edits: set[str]) -> Any:
        is_core = np.asarray(model.is_core)
        if "core_sample_indices_" in edits:
            is_core = np.isin(np.arange(len(is_core)), self.core_sample_indices_)
            if is_core.sum() != np.size(self.core_sample_indices_):
                raise self._cannot_follow("core_sample_indices_", "List training rows, once each.")
        if "components_" in edits and not is_same(
            self.components_, self._training_rows(np.flatnonzero(is_core))
        ):
            raise self._cannot_follow("components_", "Choose the rows in core_sample_indices_.")
        model = super()._edited(model, edits & {"labels_"})
        return replace(model, is_core=is_core, is_border=(model.labels >= 0) & ~is_core)


@settings
class HDBSCAN(_ByDensity):
    """scikit-learn's `HDBSCAN`, by `hdbscan.fit`, with the hdbscan package's further attributes.

    As in scikit-learn, `min_samples` counts the row itself. The hdbscan package leaves it out. The
    trees are built when they are read, so `gen_min_span_tree` and `prediction_data` are not needed.
    """

    min_cluster_size: int = 5
    min_samples: int | None = None
    cluster_selection_epsilon: float = 0.0
    max_cluster_size: int | None = None
    metric: MetricLike = "euclidean"
    metric_params: dict | None = None
    alpha: float = 1.0
    algorithm: str = "auto"
    leaf_size: int = 40
    n_jobs: int | None = None
    cluster_selection_method: str = "eom"
    allow_single_cluster: bool = False
    store_centers: str | None = None
    copy: bool = True
    _: KW_ONLY
    p: float | None = None
    memory: object = None
    approx_min_span_tree: bool = True
    gen_min_span_tree: bool = False
    core_dist_n_jobs: int = 4
    prediction_data: bool = False
    branch_detection_data: bool = False
    match_reference_implementation: bool = False
    cluster_selection_persistence: float = 0.0
    cluster_selection_epsilon_max: float = np.inf

    _method = hdbscan
    _min_rows = 2
    _renamed: ClassVar = {
        "cluster_selection_method": "selection",
        "cluster_selection_epsilon": "epsilon",
    }
    _solver_only = (
        *("algorithm", "leaf_size", "n_jobs", "copy", "memory", "approx_min_span_tree"),
        *("gen_min_span_tree", "core_dist_n_jobs", "prediction_data", "branch_detection_data"),
    )
    _refused: ClassVar = {
        "cluster_selection_epsilon_max": _FOR_SMALLER,
        "cluster_selection_persistence": "To merge brief clusters, set cluster_selection_epsilon.",
        "match_reference_implementation": "Use the hdbscan package for it.",
        "alpha": "To smooth the density, set min_samples.",
    }
    _attributes: ClassVar = {
        f"{name}_": name for name in ("labels", "probabilities", "outlier_scores")
    }
    _followed: ClassVar = {"labels_": "labels", "probabilities_": "probabilities"}

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        if given.pop("max_cluster_size") not in (None, 0):  # the hdbscan package's 0 is no limit
            raise self._refusal("max_cluster_size", _FOR_SMALLER)
        wanted = as_choice(
            given.pop("store_centers"), "store_centers", (None, "centroid", "medoid", "both")
        )
        if wanted and given["metric"] == "precomputed":
            raise ValueError("Cannot store centers when using a precomputed distance matrix.")
        return super()._fitted(x, given)

    def _keep(self, model: Any) -> Self:
        super()._keep(model)
        wanted, clusters = self.store_centers, range(int(model.n_clusters))
        width = self._fit_X.shape[1]
        if wanted in ("centroid", "both"):
            self.centroids_ = np.reshape(
                list(map(self.weighted_cluster_centroid, clusters)), (-1, width)
            )
        if wanted in ("medoid", "both"):
            self.medoids_ = np.reshape(
                list(map(self.weighted_cluster_medoid, clusters)), (-1, width)
            )
        return self

    def weighted_cluster_centroid(self, cluster_id: int) -> np.ndarray:
        """The mean of a cluster's rows, weighted by `probabilities_`."""
        rows, weights = self._members(cluster_id)
        return np.average(rows, axis=0, weights=weights)

    def weighted_cluster_medoid(self, cluster_id: int) -> np.ndarray:
        """The row with the least sum of distances to its cluster, weighted by `probabilities_`."""
        rows, weights = self._members(cluster_id)
        blocks = np.array_split(rows, len(rows) ** 2 // 2**24 + 1)
        sums = [
            toolkit.pairwise(each, rows, metric=self.model_._metric) @ weights for each in blocks
        ]
        return rows[np.concatenate(sums).argmin()]

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> np.ndarray:
        """The labels of DBSCAN without border rows, at this radius, from the fitted tree."""
        return self.single_linkage_tree_.get_clusters(cut_distance, min_cluster_size)

    @lazy
    def condensed_tree_(self) -> _trees.CondensedTree:
        """The clusters, and the densities at which they lose their rows."""
        return _trees.CondensedTree(self._own_model())

    @lazy
    def single_linkage_tree_(self) -> _trees.SingleLinkageTree:
        """Every merge, under the mutual reachability distance."""
        return _trees.SingleLinkageTree(self._own_model())

    @lazy
    def minimum_spanning_tree_(self) -> _trees.MinimumSpanningTree:
        """The edges of those merges."""
        return _trees.MinimumSpanningTree(self._own_model())

    @lazy
    def cluster_persistence_(self) -> np.ndarray:
        """From 0 to 1: each cluster's stability, over the most that its size allows."""
        return self.condensed_tree_.persistence()

    @lazy
    def exemplars_(self) -> list[Any]:
        """For each cluster, the rows that stay longest in each of its leaves."""
        return list(map(self._training_rows, self.condensed_tree_.exemplars()))

    @lazy
    def relative_validity_(self) -> float:
        """From -1 to 1: DBCV (Moulavi et al. 2014) on the spanning tree, to compare settings by."""
        return self.minimum_spanning_tree_.relative_validity()

    def _members(self, cluster: int) -> tuple[np.ndarray, np.ndarray]:
        model = self.model_
        chosen = np.flatnonzero(np.asarray(model.labels) == cluster)
        if cluster < 0 or not len(chosen):
            raise ValueError(f"There is no cluster {cluster}. Noise has no centre.")
        return densified(self._training_rows(chosen)), np.asarray(model.probabilities)[chosen]
