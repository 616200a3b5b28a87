"""The estimator of `neighbors`."""

import itertools
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import jax
import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_is_fitted

from jaxdr import neighbors
from jaxdr._core.checks.inputs import ArrayLike, trusting
from jaxdr._core.checks.metrics import MetricLike, as_metric
from jaxdr._core.checks.settings import as_choice
from jaxdr._core.checks.sparse_metrics import as_any_rows
from jaxdr.estimators._base import Estimator, as_configured, on_host, own_copy, settings


@settings
class NearestNeighbors(Estimator):
    """scikit-learn's `NearestNeighbors`, by `neighbors.search`. It has no `model_`.

    Without `X`, each method is for the fitted rows, and none of those is its own neighbour.
    """

    n_neighbors: int = 5
    _: KW_ONLY
    radius: float = 1.0
    algorithm: str = "auto"
    leaf_size: int = 30
    metric: MetricLike = "minkowski"
    p: float = 2
    metric_params: dict | None = None
    n_jobs: int | None = None
    exact: bool = True
    recall: float | None = None

    _takes_sparse = True
    _solver_only = "algorithm", "leaf_size", "n_jobs"
    _followed: ClassVar = {"n_neighbors": None}  # so that the owner of an `nbrs_` sees a change

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Keep the rows of `X`, to search among. `y` is ignored."""
        self.__dict__.pop("_searched", None)
        self._metric, x = self._settings()["metric"], self._rows(X, reset=True)
        is_narrow = hasattr(x, "dtype") and np.can_cast(x.dtype, np.float32)
        measure = as_metric(self._metric)
        # The search decides whether wider rows may be narrowed, and in what type a function runs.
        with jax.enable_x64(jax.enable_x64.value or not (is_narrow or measure.function)):
            rows = as_any_rows(x, measure)[0]
        # Checked distances hold a stand-in for 0, which must not be checked again.
        self._searched = rows if is_narrow and measure.name != "precomputed" else own_copy(x)
        self.n_samples_fit_ = len(rows)
        has_p = measure.p is not None
        self.effective_metric_ = "minkowski" if has_p else self._metric
        self.effective_metric_params_ = {"p": float(measure.p)} if has_p else {}  # type: ignore[arg-type]
        self._remember(self._watched())
        return self

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> Any:
        """The distances (m, k) and indices (m, k) of the nearest fitted rows, nearest first."""
        queries, k = self._queries(X), self.n_neighbors if n_neighbors is None else n_neighbors
        effort: dict[str, Any] = {"exact": self.exact, "recall": self.recall}
        with trusting(*[self._searched] * isinstance(self._searched, jax.Array)):
            found = neighbors.search(
                self._searched, k, queries=queries, metric=self._metric, **effort
            )
        indices = np.array(found.indices, np.intp)
        return (on_host(found.distances), indices) if return_distance else indices

    def kneighbors_graph(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """A sparse (m, n) matrix with a 1 for each neighbour, or its `"distance"`."""
        distances, indices = self.kneighbors(X, n_neighbors, return_distance=True)
        is_listed = indices >= 0
        return self._graph(distances[is_listed], indices[is_listed], is_listed.sum(axis=1), mode)

    def radius_neighbors(
        self,
        X: ArrayLike | None = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """For each row, arrays of the distances and indices within `radius`, nearest first."""
        queries, radius = self._queries(X), self.radius if radius is None else radius
        if np.ndim(radius):
            raise ValueError("radius must be one number. Pass the largest, and cut each list.")
        radius = min(radius, float(np.finfo(np.float32).max))
        near = neighbors.within_radius(self._searched, radius, queries=queries, metric=self._metric)
        distances, indices = (
            np.fromiter((part[a:b] for a, b in itertools.pairwise(near.indptr.tolist())), object)
            for part in (near.data.copy(), near.indices.astype(np.intp))
        )
        return (distances, indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: ArrayLike | None = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """`kneighbors_graph`, of the rows within `radius`."""
        distances, indices = self.radius_neighbors(X, radius, return_distance=True)
        counts = np.fromiter(map(len, indices), int)
        return self._graph(np.concatenate(distances), np.concatenate(indices), counts, mode)

    def _graph(self, distances: Any, indices: Any, counts: np.ndarray, mode: str) -> Any:
        is_binary = as_choice(mode, "mode", ("connectivity", "distance")) == "connectivity"
        values = np.ones_like(distances) if is_binary else distances
        parts, shape = (
            (values, indices, np.append(0, counts.cumsum())),
            (len(counts), self.n_samples_fit_),
        )
        # A matrix, unlike an array, takes 32-bit indices where they will do.
        return as_configured(scipy.sparse.csr_matrix(parts, shape))

    def _queries(self, X: ArrayLike | None) -> Any:
        check_is_fitted(self)
        return None if X is None else self._rows(X, reset=False)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_searched")
