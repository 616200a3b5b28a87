import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.decomposition import PCA, KernelPCA

from jaxdr import FitWarning, kernel_pca
from tests.embedding.spectral.samples import assert_same_axes, cloud, shares_compiles_with

pytestmark = shares_compiles_with("kernel_pca")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"sigma": 5.0}, {"kernel": "rbf", "gamma": 0.02}),
        ({"sigma": 1e4}, {"kernel": "rbf", "gamma": 5e-9}),
        ({"n_landmarks": 59}, {"kernel": "rbf", "gamma": 0.5 / cloud().var(axis=0).sum()}),
        ({"kernel": "polynomial", "degree": 2}, {"kernel": "poly", "degree": 2, "gamma": 1}),
        ({"kernel": "cosine"}, {"kernel": "cosine"}),
    ],
)
def test_it_agrees_with_scikit_learn(ours, theirs):
    x, new = cloud(0), cloud(1)
    model, peer = kernel_pca.fit(x, **ours), KernelPCA(2, **theirs).fit(np.float64(x))
    got = np.r_[model.embedding, kernel_pca.transform(model, new)]
    assert_same_axes(got, peer.transform(np.float64(np.r_[x, new])), 5e-3)
    np.testing.assert_allclose(model.eigenvalues, peer.eigenvalues_, rtol=1e-3)


def test_the_linear_kernel_inverts_as_pca_does_far_from_the_origin():
    x = cloud() + 1e4
    model, peer = kernel_pca.fit(x, kernel="linear"), PCA(2, svd_solver="full")
    expected = peer.inverse_transform(peer.fit_transform(np.float64(x)))
    got = kernel_pca.inverse_transform(model, model.embedding)
    np.testing.assert_allclose(got, expected, atol=5e-3)


def test_preimages_return_to_a_curve_that_no_plane_holds():
    curve = 40 * np.cos(np.outer(np.linspace(0, 1, 119), [1, 2, 3, 4, 5]))
    model = kernel_pca.fit(curve[::2], sigma=40.0)
    back = kernel_pca.inverse_transform(model, kernel_pca.transform(model, curve[:60]))
    assert np.abs(back - curve[:60]).mean() < 0.5


def test_negative_eigenvalues_give_zero_columns():
    x = np.random.default_rng(0).normal(size=(8, 3))
    with pytest.warns(FitWarning, match="Only 4 eigenvalues"):
        model = kernel_pca.fit(x, 7, kernel=lambda a, b: jnp.tanh(2 * (a * b).sum()))
    expected = [5.55777, 3.02531, 0.84607, 0.22798, 0, 0, 0]
    np.testing.assert_allclose(model.eigenvalues, expected, atol=2e-5)
    assert not np.any(model.embedding[:, 4:])


def test_useless_kernels_are_named():
    with pytest.warns(FitWarning, match="no row sees another"):
        kernel_pca.fit(cloud(), sigma=1e-3)
    with pytest.raises(ValueError, match="not symmetric"):
        kernel_pca.fit(np.tri(60), kernel="precomputed")
