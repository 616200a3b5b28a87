from jaxdr import (
    auto_clustering,
    dbscan,
    gaussian_mixture,
    hdbscan,
    hierarchical,
    kmeans,
    leiden,
    spectral_clustering,
)
from tests.method import Method

LABELS = {"result": "labels", "new_rows": "predict"}
METHODS = [
    Method(kmeans, (3,), result="centers", random=True, differentiable=True),
    Method(
        dbscan,
        (),
        {"eps": 22.5, "min_samples": 3},
        varied={"eps": 25.5},
        **LABELS,
    ),
    Method(hdbscan, (4,), {"min_samples": 2, "epsilon": 1.0}, varied={"epsilon": 19.0}, **LABELS),
    Method(hierarchical, (3,), **LABELS),
    Method(
        leiden,
        (),
        {"resolution": 1.0, "n_neighbors": 8},
        varied={"resolution": 2.0},
        random=True,
        **LABELS,
    ),
    Method(auto_clustering, (), {"n_neighbors": 8}, random=True, **LABELS),
    Method(spectral_clustering, (3,), {"n_neighbors": 8, "n_init": 1}, random=True, **LABELS),
    Method(
        gaussian_mixture,
        (2,),
        {"reg": 1e-3},
        varied={"reg": 1e-2},
        result="means",
        new_rows="log_density",
        random=True,
        differentiable=True,
    ),
]
