import jax
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from scipy.stats import spearmanr
from sklearn import manifold

from jaxdr import FitWarning, spectral_embedding
from tests.method import table
from tests.oracles import assert_derivative, distances

(X,) = table(0)
X = X + np.float32(np.random.default_rng(0).random(X.shape))  # without ties


def closeness(queries, x, k):
    squares = distances(queries, x) ** 2 + (np.diag([np.inf] * len(x)) if queries is x else 0)
    is_near = squares <= np.sort(squares)[:, k - 1 : k]
    return is_near * np.exp(-squares / np.sort(squares)[:, :k].mean(axis=1, keepdims=True))


def test_it_matches_scikit_learn_on_the_same_weights_and_new_rows_follow_nystroem():
    w = (closeness(X, X, 6) + closeness(X, X, 6).T) / 2
    expected = manifold.spectral_embedding(w, n_components=2, random_state=0)
    values = scipy.linalg.eigvalsh(np.diag(w.sum(axis=1)) - w, np.diag(w.sum(axis=1)))[1:3]
    for given in ({"affinities": scipy.sparse.csr_array(w)}, {}):
        model = spectral_embedding.fit(X, n_neighbors=6, **given)
        signs = np.sign((expected * model.embedding).sum(axis=0))
        np.testing.assert_allclose(model.embedding, expected * signs, atol=1e-3)
        np.testing.assert_allclose(model.eigenvalues, values, rtol=1e-3)
    steps = closeness(X[:8] + 3, X, 6)
    placed = steps @ (expected * signs) / steps.sum(axis=1, keepdims=True) / (1 - values)
    np.testing.assert_allclose(spectral_embedding.transform(model, X[:8] + 3), placed, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_each_part_gets_a_map_of_its_own_and_a_lone_row_a_place(seed):
    sizes, order = [150, 40, 7, 2, 1], np.random.default_rng(seed).permutation(200)
    chains = scipy.linalg.block_diag(*(np.eye(n, k=1) + np.eye(n, k=-1) for n in sizes))
    with pytest.warns(FitWarning, match="5 connected components"):
        model = spectral_embedding.fit(None, affinities=chains[order][:, order])
    y, parts = np.asarray(model.embedding)[np.argsort(order)], np.repeat(range(5), sizes)
    assert np.isfinite(y).all() and not model.eigenvalues.any()
    for part in range(3):
        assert abs(spearmanr(y[parts == part, 0], range(sizes[part]))[0]) > 0.99
    assert distances(y, y)[parts != parts[:, None]].min() > 0.02


@pytest.mark.exhaustive
def test_the_fit_has_a_derivative_unless_the_graph_is_in_parts(float64):
    def score(x):
        model = spectral_embedding.fit(x, n_neighbors=6)
        return (model.embedding[:, 0] ** 2 * np.arange(60.0)).sum() + model.eigenvalues.sum()

    assert_derivative(score, np.float64(X))
    apart = np.float64(X) + 1e3 * (np.arange(60) % 2)[:, None]
    assert np.isnan(jax.jit(jax.grad(score))(apart)).any()
