"""The estimator of `umap`, with umap-learn's arguments."""

import copy
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
import optax
import scipy.sparse
from jax import Array

from jaxdr import neighbors, pca, umap
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.metrics import MetricLike
from jaxdr._core.checks.peer_starts import in_umap_units
from jaxdr._core.values.names import named
from jaxdr._core.values.status import warn
from jaxdr.estimators._base import Anchored, Iterative, lazy, on_host, own_copy, settings

_ONLY_THERE = "Use umap-learn for it."


@settings
class UMAP(Anchored, Iterative):
    """umap-learn's `UMAP`, by `umap.fit`.

    As there, `n_neighbors` counts the row itself, and a `y` supervises the map, with -1 for an
    unknown class. `optimizer` may also be one of optax's.
    """

    n_neighbors: int = 15
    n_components: int = 2
    metric: MetricLike = "euclidean"
    _: KW_ONLY
    metric_kwds: dict | None = None
    output_metric: str = "euclidean"
    output_metric_kwds: dict | None = None
    n_epochs: int | None = None
    learning_rate: float = 1.0
    init: str | ArrayLike = "auto"
    min_dist: float = 0.1
    spread: float = 1.0
    low_memory: bool = True
    n_jobs: int = -1
    set_op_mix_ratio: float = 1.0
    local_connectivity: float = 1.0
    repulsion_strength: float = 1.0
    negative_sample_rate: float = 5
    transform_queue_size: float = 4.0
    a: float | None = None
    b: float | None = None
    angular_rp_forest: bool = False
    target_n_neighbors: int = -1
    target_metric: str = "categorical"
    target_metric_kwds: dict | None = None
    target_weight: float = 0.5
    transform_seed: int = 42
    transform_mode: str = "embedding"
    force_approximation_algorithm: bool = False
    verbose: bool = False
    tqdm_kwds: dict | None = None
    unique: bool = False
    densmap: bool = False
    dens_lambda: float = 2.0
    dens_frac: float = 0.3
    dens_var_shift: float = 0.1
    output_dens: bool = False
    disconnection_distance: float | None = None
    precomputed_knn: tuple = (None, None, None)
    compatibility_layout: bool | None = None
    optimizer: optax.GradientTransformation | str | None = None
    negative_selection_range: int | str = "auto"
    negative_sample_scale: float | None = None
    exclude_graph_neighbors: bool = False
    negative_sample_scale_adaptation_samples: int = 128
    recursive_coarsening_ratio: int = 4
    nearest_neighbor_backend: str = "auto"
    coarse_layout_weights: str = "transition"
    coarsen_on_layout_weights: bool = True
    init_rescale: str = "balance"
    init_scale_factor: float = 1.0
    recursive_init_kwds: dict | None = None
    umato: bool = False
    umato_n_hubs: int | None = None
    umato_global_epochs: int | None = None
    recall: float | None = None
    penalty: Callable[..., Array] | None = None

    _method = umap
    _takes_sparse = True
    _renamed: ClassVar = {"metric_kwds": "metric_params", "n_epochs": "max_iter"}
    _attributes: ClassVar = {"loss_": "loss", "n_iter_": "n_iter"}
    _solver_only = (
        *("low_memory", "n_jobs", "transform_queue_size", "angular_rp_forest", "transform_seed"),
        *("force_approximation_algorithm", "tqdm_kwds", "unique", "compatibility_layout"),
        *("nearest_neighbor_backend", "negative_sample_scale_adaptation_samples", "init_rescale"),
        *("recursive_coarsening_ratio", "coarse_layout_weights", "coarsen_on_layout_weights"),
        *("init_scale_factor", "recursive_init_kwds"),
        # These count only beside a setting that is refused.
        *("dens_lambda", "dens_frac", "dens_var_shift", "umato_n_hubs", "umato_global_epochs"),
        *("output_metric_kwds", "target_metric_kwds", "target_n_neighbors"),
    )
    _refused: ClassVar = {
        "a": "Set min_dist and spread.",
        "b": "Set min_dist and spread.",
        "target_metric": "Cut y into a few classes.",
        "target_weight": "For less supervision, mark some classes in y as -1.",
        "transform_mode": "Read graph_.",
        "negative_selection_range": "Set negative_sample_rate.",
        "negative_sample_scale": "Set negative_sample_rate.",
        **dict.fromkeys(("output_metric", "set_op_mix_ratio", "local_connectivity"), _ONLY_THERE),
        **dict.fromkeys(("densmap", "output_dens", "disconnection_distance", "umato"), _ONLY_THERE),
        "exclude_graph_neighbors": _ONLY_THERE,
    }

    def fit(self, X: ArrayLike, y: ArrayLike | None = None, ensure_all_finite: bool = True) -> Self:
        """Map the rows of `X`, with their classes `y` kept apart if they are given."""
        return self._fit(X, labels=y)

    def fit_transform(
        self, X: ArrayLike, y: ArrayLike | None = None, ensure_all_finite: bool = True
    ) -> np.ndarray:
        """Fit, and return the map."""
        return on_host(self.fit(X, y).embedding_)

    def transform(self, X: ArrayLike, ensure_all_finite: bool = True) -> np.ndarray:
        """Place new rows on the map."""
        return self._apply(umap.transform, X)

    def update(self, X: ArrayLike, ensure_all_finite: bool = True) -> Self:
        """Add the rows of `X` after the earlier ones, and refit them all with the same picture.

        As in umap-learn, a map that is supervised or has precomputed distances cannot be updated.
        """
        earlier = self.model_
        if self.metric == "precomputed":
            raise ValueError(
                "update needs rows, but this map was fitted on precomputed distances. Fit the "
                "distances of all rows."
            )
        if self._of_graph["labels"] is not None:
            raise ValueError(
                "update has no classes for the new rows, but this map was fitted with y. Pass all "
                "rows and labels to jaxdr.umap.fit, with like=estimator.model_."
            )
        x = _stacked(self._of_graph["x"], own_copy(self._rows(X, reset=False)))
        given = self._settings() | {"like": earlier, "labels": None}
        given["precomputed_knn"] = None, None  # those are the neighbours of the earlier rows alone
        return self._keep(named(self._fitted(x, given), earlier.feature_names))

    @lazy
    def graph_(self) -> Any:
        """The sparse (n, n) weights. They are computed when first read."""
        return on_host(umap.affinities(**self._of_graph))

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        if self.n_neighbors < 2:
            raise ValueError("n_neighbors must be at least 2, since it counts the row itself.")
        if self.n_neighbors > x.shape[0]:
            warn(f"n_neighbors is more than the {x.shape[0]} rows, so each has all as neighbours.")
        indices, distances, *_ = given.pop("precomputed_knn")
        if indices is not None:
            given["graph"] = neighbors.from_arrays(indices, distances, metric=given["metric"])
        if "like" in given:
            del given["init"]
        elif isinstance(self.init, str) and self.init == "pca":
            given["init"] = in_umap_units(pca.fit(x, self.n_components).embedding, "init")
        elif not isinstance(self.init, str):
            given["init"] = in_umap_units(self.init, "init")
        elif self.init in ("auto", "recursive", "tswspectral"):
            given["init"] = "spectral"
        given["n_neighbors"] = min(self.n_neighbors, x.shape[0]) - 1
        given["negative_sample_rate"] *= given.pop("repulsion_strength")
        given["optimizer"] = None if isinstance(self.optimizer, str) else self.optimizer
        model, names = umap.fit(x, **given), ("n_neighbors", "metric", "recall", "graph")
        self._of_graph: dict[str, Any] = {name: given.get(name) for name in names}
        self._of_graph |= {"x": own_copy(x), "labels": copy.deepcopy(given["labels"])}
        return model


def _stacked(earlier: Any, new: Any) -> Any:
    """Both sets of rows, which are sparse if the earlier ones are."""
    if scipy.sparse.issparse(earlier):
        return scipy.sparse.vstack([earlier, scipy.sparse.csr_array(new)], format="csr")
    return np.vstack([earlier, new.toarray() if scipy.sparse.issparse(new) else new])
