import numpy as np
import pytest
from sklearn.decomposition import PCA

from jaxdr import FitWarning, classical_scaling
from tests.embedding.spectral.samples import assert_same_axes, cloud, shares_compiles_with
from tests.oracles import distances

pytestmark = shares_compiles_with("classical_scaling")


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_it_equals_pca_on_euclidean_distances_far_from_the_origin(metric):
    x, new = cloud(0) + 1e4, cloud(1) + 1e4
    peer = PCA(2, svd_solver="full").fit(np.float64(x))
    expected = peer.transform(np.float64(np.r_[x, new]))
    if metric == "precomputed":
        x, new = distances(x, x), distances(new, x)
    model = classical_scaling.fit(x, metric=metric)
    assert_same_axes(np.r_[model.embedding, classical_scaling.transform(model, new)], expected)
    np.testing.assert_allclose(model.eigenvalues, 59 * peer.explained_variance_, rtol=1e-4)


def test_negative_eigenvalues_give_zero_columns():
    steps = abs(np.arange(12)[:, None] - np.arange(12))
    with pytest.warns(FitWarning, match="Only 6 eigenvalues"):
        model = classical_scaling.fit(np.minimum(steps, 12 - steps), 9, metric="precomputed")
    np.testing.assert_allclose(model.eigenvalues[:3], [44.7846, 44.7846, 6], rtol=1e-5)
    assert np.isfinite(model.embedding).all() and not np.any(model.embedding[:, 6:])
