import jax
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.cluster import SpectralClustering

from jaxdr import FitWarning, spectral_clustering
from tests.oracles import assert_same_partition, distances, rows_for

KEY = jax.random.key(0)


def fit(weights, k=3):
    return spectral_clustering.fit(None, k, affinities=weights, key=KEY, n_init=1)


def gaussian_weights():
    x = rows_for("euclidean", 60)
    return np.exp(-(distances(x, x) ** 2) / 8) * (1 - np.eye(60))


def test_given_weights_give_scikit_learns_clusters_and_the_laplacians_eigenpairs():
    weights = gaussian_weights()
    model, peer = fit(weights), SpectralClustering(3, affinity="precomputed", random_state=0)
    assert_same_partition(model.labels, peer.fit_predict(weights))
    degrees = np.diag(weights.sum(axis=0))
    values, vectors = scipy.linalg.eigh(degrees - weights, degrees)
    np.testing.assert_allclose(model.eigenvalues, values[:3], atol=1e-5)
    np.testing.assert_allclose(abs(model.embedding), abs(vectors[:, :3]), atol=1e-3)


def test_a_graph_in_parts_keeps_them_apart():
    weights, rows = gaussian_weights(), np.arange(60)
    parts = (rows > 0).astype(int) + (rows > 20)  # the first row is alone
    assert_same_partition(fit(weights * (parts == parts[:, None])).labels, parts)
    two = rows % 3 == 0
    assert_same_partition(fit(weights * (two == two[:, None])).labels, rows % 3)
    four = parts + (rows > 56)
    with pytest.warns(FitWarning, match="4 connected components"):
        assert_same_partition(fit(weights * (four == four[:, None])).labels, four % 3)


def test_rings_of_other_densities_are_told_apart_and_new_rows_follow():
    angles, ring = np.linspace(0, 2 * np.pi, 60, endpoint=False), np.arange(60) % 3
    x = np.c_[np.cos(angles), np.sin(angles), np.zeros((60, 3))] * 1e-3 * 30.0 ** ring[:, None]
    x[:, 2] = 3 * ring * 1e-3 * 30.0**ring
    model = spectral_clustering.fit(x, 3, key=KEY, n_neighbors=8, n_init=1)
    assert_same_partition(model.labels, ring)
    np.testing.assert_array_equal(spectral_clustering.predict(model, 1.01 * x), model.labels)


@pytest.mark.exhaustive
@pytest.mark.filterwarnings("ignore:The graph has . connected components")
@pytest.mark.parametrize("form", ["rows", "traced", "sparse", "precomputed", "sparse distances"])
def test_of_too_many_parts_the_nearest_are_joined(form, kept_sparse):
    def fit(x, **more):
        return spectral_clustering.fit(x, 3, key=KEY, n_neighbors=8, n_init=1, **more)

    fit_as = {
        "rows": fit,
        "traced": jax.jit(fit),
        "sparse": lambda x: fit(scipy.sparse.csr_array(x)),
        "precomputed": lambda x: fit(distances(x, x), metric="precomputed"),
        "sparse distances": lambda x: fit(
            scipy.sparse.csr_array(distances(x, x) * (distances(x, x) < 150)), metric="precomputed"
        ),
    }[form]
    rng, parts = np.random.default_rng(0), np.arange(5).repeat([20, 10, 10, 11, 9])
    for centers in ([0, 1000, 20, 500, 1040], [0, 30, 50, 150, 900], [900, 0, 120, 30, 200]):
        x = np.float32(rng.normal(size=(60, 5)) + np.eye(5)[0] * np.array(centers)[parts, None])
        assert_same_partition(fit_as(x).labels, fcluster(linkage(x, "single"), 3, "maxclust"))
