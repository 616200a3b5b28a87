import numpy as np
import pytest
from sklearn.manifold import LocallyLinearEmbedding

from jaxdr import FitWarning, lle, neighbors
from tests.embedding.spectral.samples import cloud, degrees, shares_compiles_with

pytestmark = shares_compiles_with("lle")


def peer_of(x, k, reg=1e-3):
    return LocallyLinearEmbedding(n_neighbors=k, reg=reg, eigen_solver="dense").fit(np.float64(x))


@pytest.mark.parametrize("max_bytes", [1e9, 0], ids=["factored", "iterative"])
def test_it_agrees_with_scikit_learn(max_bytes):
    for seed in range(3):
        x, new = cloud(seed), cloud(9)
        model, peer = lle.fit(x, n_neighbors=6, reg=0.01, max_bytes=max_bytes), peer_of(x, 6, 0.01)
        expected = np.r_[peer.embedding_, peer.transform(np.float64(new))]
        assert degrees(np.r_[model.embedding, lle.transform(model, new)], expected) < 0.2
        np.testing.assert_allclose(model.reconstruction_error, peer.reconstruction_error_, 1e-3)
        np.testing.assert_allclose(model.embedding.T @ model.embedding, np.eye(2), atol=1e-5)


@pytest.mark.tuned
@pytest.mark.exhaustive
def test_a_band_resolves_tiny_eigenvalues():
    rng = np.random.default_rng(0)
    t = 3 * np.pi * (0.5 + rng.random(1000))
    x = np.float32(np.c_[t * np.cos(t), 20 * rng.random(1000), t * np.sin(t)])
    model = lle.fit(x, max_bytes=8e6)  # too little for a dense matrix
    assert degrees(model.embedding, peer_of(x, 12).embedding_) < 1


@pytest.mark.filterwarnings("ignore::jaxdr.FitWarning")
@pytest.mark.exhaustive
def test_a_dissection_agrees_with_scikit_learn_also_on_a_group_with_no_way_out(monkeypatch):
    monkeypatch.setattr(lle._layout, "_ALWAYS_DENSE", 0)
    x = np.float32(np.random.default_rng(0).random((500, 6)) * [4, 3, 2, 1, 1, 1])
    closed = np.r_[x[:-8], x[0] + 0.01 * x[-8:]]
    for rows in (x, closed):
        found = neighbors.search(rows, 6)
        assert len(lle._layout.layout_for(rows, found, np.zeros(500, np.int32), 1e9)[1]) == 2
        model, peer = lle.fit(rows, n_neighbors=6, reg=0.01), peer_of(rows, 6, 0.01)
        np.testing.assert_allclose(model.reconstruction_error, peer.reconstruction_error_, 2e-3)
        expected = peer.embedding_ - peer.embedding_.mean(axis=0)
        assert degrees(model.embedding, expected) < 0.5


def test_graphs_that_leave_an_axis_free_are_named():
    x = cloud()
    with pytest.warns(FitWarning, match="2 connected components"):
        lle.fit(x + 99 * (np.arange(60) % 2)[:, None], n_neighbors=6, reg=0.01)
    x[:14] = np.repeat(x[:2], 7, axis=0) + 1e-2 * x[:14]
    with pytest.warns(FitWarning, match="no neighbours outside"):
        assert np.isfinite(lle.fit(x, n_neighbors=6, reg=0.01).embedding).all()


def test_a_collapse_is_named():
    x = cloud()
    x[0, 0] = 300
    with pytest.warns(FitWarning, match="collapsed"):
        lle.fit(x, n_neighbors=6, reg=1e-5)
    assert (peer_of(x, 6, 1e-5).embedding_ ** 2).max() > 0.5


@pytest.mark.parametrize("reg", [1e-6, 1e-8, 1e-12])
def test_a_ridge_below_rounding_is_named(reg):
    x = cloud()
    x[0, 0] = 3000
    with pytest.raises((FitWarning, ValueError), match="reg is so small"):
        lle.fit(x, n_neighbors=6, reg=reg)
