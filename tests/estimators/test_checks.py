"""scikit-learn's own checks. They compile for many shapes, so run with `pytest -m exhaustive`."""

import jax
import pytest
from sklearn.utils import estimator_checks

from jaxdr import estimators

pytestmark = [
    pytest.mark.exhaustive,
    pytest.mark.filterwarnings("ignore::jaxdr.FitWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning"),
]

# docs/start/scikit-learn.md gives the reasons.
EXPECTED_FAILURES = {
    "TSNE": {"check_transformer_general", "check_transformer_data_not_an_array"},
    "SpectralClustering": {"check_methods_sample_order_invariance"},
    "HDBSCAN": {
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    },
    "KMeans": {
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    },
}
EXPECTED_FAILURES["MiniBatchKMeans"] = EXPECTED_FAILURES["KMeans"]

# These ask for seven equal digits, so what fails them in float32 has to pass them in float64.
PRECISE_CHECKS = {
    "check_methods_sample_order_invariance",
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weight_equivalence_on_sparse_data",
}

# The checks fit as few as ten rows, and many times.
SMALL_SETTINGS = {
    "Isomap": {"n_neighbors": 5},
    "LocallyLinearEmbedding": {"n_neighbors": 5},
    "Autoencoder": {"hidden": (8,), "max_iter": 40, "batch_size": 16},
    "ParametricMap": {"hidden": (8,), "max_iter": 40, "batch_size": 16, "n_neighbors": 5},
    "SelfOrganizingMap": {"grid": (4, 3)},
    "TSNE": {"perplexity": 3.0, "max_iter": 100},
    "UMAP": {"n_neighbors": 6, "n_epochs": 50},
    "SpectralEmbedding": {"n_neighbors": 5},
    "KMeans": {"n_clusters": 2},
    "MiniBatchKMeans": {"n_clusters": 2},
    "AutoClustering": {"n_neighbors": 8},
    "Leiden": {"n_neighbors": 8, "resolution": 0.5},
    "SpectralClustering": {"n_clusters": 2, "n_neighbors": 5, "n_init": 1},
    "LatentDirichletAllocation": {"n_components": 3, "max_iter": 10},
    "SequentialFeatureSelector": {"n_features_to_select": 1},
    "Lasso": {"alpha": 0.01},
}


# The checks feed matrices, which the vectorizers do not take.
@pytest.mark.parametrize("name", [name for name in estimators.__all__ if "Vectorizer" not in name])
def test_only_the_expected_checks_fail(name):
    estimator = getattr(estimators, name)(**SMALL_SETTINGS.get(name, {}))
    results = estimator_checks.check_estimator(estimator, on_fail=None)
    failures = {
        each["check_name"]: each["exception"] for each in results if each["status"] == "failed"
    }
    assert len(results) > 30
    expected = EXPECTED_FAILURES.get(name, set())
    assert expected <= failures.keys() <= expected | PRECISE_CHECKS, failures
    if name.startswith("Lasso"):
        estimator.set_params(tol=1e-12)
    with jax.enable_x64():
        for check in failures.keys() - expected:
            getattr(estimator_checks, check)(name, estimator)
