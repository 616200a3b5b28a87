"""The estimator of `neighbors`."""

from dataclasses import KW_ONLY
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from jaxdr import neighbors
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.metrics import MetricLike, as_metric
from jaxdr._core.checks.sparse_metrics import as_any_rows
from jaxdr.estimators._base import Estimator, on_host, settings


@settings
class NearestNeighbors(Estimator):
    """`neighbors.search` as an estimator. It sets `n_samples_fit_`, and has no `model_`."""

    n_neighbors: int = 5
    _: KW_ONLY
    metric: MetricLike = "euclidean"
    exact: bool = True
    recall: float | None = None

    _takes_sparse = True

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Keep the rows of `X`, to search among. `y` is ignored."""
        self.__dict__.pop("_searched", None)
        self._searched, _ = as_any_rows(self._rows(X, reset=True), as_metric(self.metric))
        self.n_samples_fit_ = len(self._searched)
        return self

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> Any:
        """The distances (m, k) and indices (m, k) of the nearest fitted rows, nearest first.

        Without `X`, these are for the fitted rows, and none is its own neighbour.
        """
        check_is_fitted(self)
        given = self._settings()
        if n_neighbors is not None:
            given["n_neighbors"] = n_neighbors
        queries = None if X is None else self._rows(X, reset=False)
        found = neighbors.search(self._searched, queries=queries, **given)
        indices = on_host(found.indices)
        return (on_host(found.distances), indices) if return_distance else indices

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_searched")
