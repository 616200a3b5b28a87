import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.optimize import nnls
from scipy.special import kl_div
from sklearn.decomposition import NMF

from jaxdr import FitWarning, nmf
from tests.method import exhaustive

pytestmark = pytest.mark.filterwarnings("ignore:.*converge", "ignore:Maximum number")
losses = pytest.mark.parametrize("loss", ["squared", "kl"])


def rates(seed=0):
    rng = np.random.default_rng(seed)
    return np.float32(rng.gamma(0.5, size=(60, 3)) @ rng.gamma(0.5, 4, size=(3, 12)))


def counts(seed=0):
    return np.float32(np.random.default_rng(seed).poisson(rates(seed)))


def objective(loss, x, w, h, mask=True, l1=0.0, l2=0.0):
    fitted, (n, d), size = np.float64(w) @ np.float64(h), x.shape, np.sqrt(np.mean(x**2.0))
    misfit = ((x - fitted) ** 2 / 2 if loss == "squared" else kl_div(x, fitted)).sum(where=mask)
    penalty = l1 * size**0.5 * (d * w.sum() + n * h.sum()) + l2 / 2 * (
        d * (w**2).sum() + n * (h**2).sum()
    )
    return misfit + penalty * (size if loss == "squared" else 1)


@losses
@pytest.mark.parametrize("penalty", [0.0, 0.01])
def test_the_loss_is_the_stated_one_and_as_low_as_scikit_learns(loss, penalty):
    solver, ratios = {"solver": "mu", "beta_loss": 1} if loss == "kl" else {}, []
    peer = NMF(
        3, alpha_W=2 * penalty, l1_ratio=0.5, max_iter=2000, tol=1e-7, random_state=0, **solver
    )
    for seed in range(7):
        x = counts(seed) + 1
        model = nmf.fit(x, 3, loss=loss, l1=penalty, l2=penalty, tol=1e-6)
        value = objective(loss, x, model.embedding, model.components, True, penalty, penalty)
        np.testing.assert_allclose(model.loss, value, 1e-4)
        np.testing.assert_allclose(nmf.transform(model, x), model.embedding, atol=1e-3)
        root = np.mean(x**2) ** 0.25
        w, h = peer.fit_transform(np.float64(x / root**2)) * root, peer.components_ * root
        ratios.append(value / objective(loss, x, w, h, True, penalty, penalty))
    assert np.median(ratios) < 1.0003 and max(ratios) < 1.05  # either may find the better optimum


def test_new_rows_get_their_least_squares_amounts():
    model, new = nmf.fit(counts(), 3), counts(1)
    expected = [nnls(np.float64(model.components).T, row)[0] for row in np.float64(new)]
    np.testing.assert_allclose(nmf.transform(model, new), expected, atol=1e-3)


@pytest.mark.exhaustive
@losses
def test_sparse_rows_give_the_dense_fit(loss, kept_sparse):
    x = counts()
    dense, sparse = (nmf.fit(rows, 3, loss=loss) for rows in (x, scipy.sparse.csr_array(x)))
    np.testing.assert_allclose(sparse.loss, dense.loss, 1e-3)
    np.testing.assert_allclose(sparse.components, dense.components, atol=0.05)


@pytest.mark.parametrize("loss", ["squared", *exhaustive("kl")])
def test_a_mask_fills_gaps(loss):
    x, mask = rates(), np.random.default_rng(0).random((60, 12)) > 0.2
    frame = pd.DataFrame(np.where(mask, x, np.nan)).add_prefix("c")
    model = nmf.fit(frame, 3, loss=loss, mask=frame.notna().iloc[:, ::-1])
    filled = nmf.inverse_transform(model, nmf.transform(model, frame, mask=mask))
    assert np.linalg.norm((filled - x)[~mask]) < 0.02 * np.linalg.norm(x[~mask])


@pytest.mark.exhaustive
@losses
def test_held_out_entries_choose_the_rank_dense_or_sparse(loss, kept_sparse):
    mask = np.random.default_rng(0).random((60, 12)) > 0.1
    x = np.float32(np.random.default_rng(0).poisson(20 * rates()))
    models = {k: nmf.fit(x, k, loss=loss, mask=mask) for k in (2, 3, 6)}
    errors = {
        k: objective("squared", x, m.embedding, m.components, ~mask) for k, m in models.items()
    }
    assert min(errors, key=errors.get) == 3
    model = nmf.fit(scipy.sparse.csr_array(x), 3, loss=loss, mask=mask)
    np.testing.assert_allclose(
        model.loss, objective(loss, x, model.embedding, model.components, mask), 1e-2
    )
    np.testing.assert_allclose(model.loss, models[3].loss, 1e-2)


def test_a_penalty_has_the_same_effect_on_rows_that_come_twice():
    once, twice = (nmf.fit(np.tile(counts()[:30], (m, 1)), 3, l1=0.005, tol=1e-6) for m in (1, 2))
    assert (once.components == 0).any()
    np.testing.assert_allclose(twice.components, once.components, atol=0.02)


def test_the_top_words_are_the_parts_own():
    x = np.kron(np.tile(np.eye(3), (20, 1)), [4, 3, 2, 1])
    model = nmf.fit(x, 3, init="random", key=jax.random.key(0))
    assert sorted(nmf.top_words(model, list("abcdefghijkl"), 2)) == [
        ["a", "b"],
        ["e", "f"],
        ["i", "j"],
    ]


def test_bad_input_names_its_cause():
    x, mask = counts(), np.ones((60, 12), bool)
    with pytest.raises(ValueError, match="no negative"):
        nmf.fit(x - 1, 3)
    with pytest.raises(ValueError, match="pass a mask"):
        nmf.fit(np.where(x > 0, x, np.nan), 3, mask=mask)
    with pytest.raises(ValueError, match="no weights"):
        nmf.fit(x, 3, mask=mask / 2)
    with pytest.raises(ValueError, match='init="random"'):
        nmf.fit(x, 13)
    with pytest.warns(FitWarning, match="all 0"):
        nmf.fit(x, 3, l1=100.0)
    with pytest.warns(FitWarning, match="without any known entry"):
        nmf.fit(x, 3, mask=mask * (np.arange(12) > 0))
