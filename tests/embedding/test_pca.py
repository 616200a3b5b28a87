import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax.experimental.sparse import BCOO
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from jaxdr import FitWarning, pca
from tests.method import exhaustive
from tests.oracles import assert_derivative

f4 = np.float32


def peer_of(x, k, **settings):
    return PCA(k, svd_solver="full", **settings).fit(np.float64(x))


def assert_like_the_peer(model, x, **settings):
    peer = peer_of(x, len(model.components), **settings)
    scores = peer.transform(np.float64(x))
    signs = np.sign((model.components * peer.components_).sum(axis=1))
    np.testing.assert_allclose(model.components * signs[:, None], peer.components_, atol=1e-3)
    np.testing.assert_allclose(model.explained_variance, peer.explained_variance_, rtol=2e-4)
    ratios = model.explained_variance_ratio, peer.explained_variance_ratio_
    np.testing.assert_allclose(*ratios, rtol=2e-4)
    errors = np.array(model.embedding) * np.array(signs) - scores
    assert (abs(errors).max(axis=0) < 5e-3 * scores.std(axis=0)).all()


def graded(n, width, seed=0):
    rng = np.random.default_rng(seed)
    signal = (rng.normal(size=(n, 6)) * 0.6 ** np.arange(6)) @ rng.normal(size=(6, width))
    return f4(signal + 0.1 * rng.normal(size=(n, width)) + 3)


@pytest.mark.parametrize("shape", [(500, 3), (5000, 450), (40, 300)])
@pytest.mark.tuned
def test_tall_and_wide_rows_match_float64(shape):
    x = graded(*shape)
    assert_like_the_peer(pca.fit(x, 3), x)
    assert_like_the_peer(pca.fit(x + 1e4, 3), x + 1e4)


def test_the_matrix_free_solver_matches_the_covariance():
    x = graded(2100, 2060)
    peer = PCA(3, svd_solver="arpack").fit(np.float64(x))
    model = pca.fit(x, 3)
    np.testing.assert_allclose(model.explained_variance, peer.explained_variance_, rtol=1e-4)
    np.testing.assert_allclose(abs(model.components @ peer.components_.T), np.eye(3), atol=1e-3)


def test_rows_far_from_the_origin_keep_their_variances():
    x = f4(np.random.default_rng(0).normal(size=(500, 3)) * [3, 2, 1] + 1e4)
    expected = [8.65505, 3.66443, 1.04078]
    np.testing.assert_allclose(pca.fit(x, 3).explained_variance, expected, rtol=1e-5)


def test_columns_of_very_different_scale_keep_their_small_components():
    x = graded(500, 3) * f4([1e-2, 1e5, 1])
    model = pca.fit(x, 3)
    np.testing.assert_allclose(model.explained_variance, peer_of(x, 3).explained_variance_, 1e-3)


def test_scaling_rows_scales_the_scores_until_variances_overflow():
    x = graded(500, 3)
    with pytest.warns(FitWarning, match="underflow"):
        tiny = pca.fit(x * f4(1e-25), 3).embedding * 1e25
    np.testing.assert_allclose(tiny, pca.fit(x, 3).embedding, atol=1e-4)
    with pytest.raises(ValueError, match="overflow"):
        pca.fit(x * f4(1e25), 3)


def test_whitening_standardising_and_the_inverse():
    x = graded(500, 3) * f4([1e-6, 1e5, 1])
    model = pca.fit(x, 3, standardize=True, whiten=True)
    correlations = np.linalg.eigvalsh(np.corrcoef(np.float64(x).T))[::-1]
    np.testing.assert_allclose(model.explained_variance, correlations, rtol=1e-4)
    np.testing.assert_allclose(np.cov(model.embedding.T), np.eye(3), atol=1e-4)
    restored = np.array(pca.inverse_transform(model, pca.transform(model, x)))
    np.testing.assert_allclose(restored / x.std(axis=0), x / x.std(axis=0), atol=1e-4)


def test_components_beyond_the_rank_are_zero_and_flagged():
    x = graded(500, 3)
    x[:, 1], x[:, 2] = 0.7, 2 * x[:, 0]
    for rows, rank in ((x, 1), (np.ones((500, 3)), 0)):
        with pytest.warns(FitWarning, match=f"rank {rank}"):
            model = pca.fit(rows, 3, standardize=True, whiten=True)
        assert np.isfinite(model.embedding).all() and not model.embedding[:, rank:].any()


@pytest.mark.parametrize("seed", range(5))
def test_signed_axes_ignore_row_order_and_turn_with_the_rows(seed):
    rng, x = np.random.default_rng(seed), graded(500, 3, seed)
    model, rotation = pca.fit(x, 3), np.linalg.qr(rng.normal(size=(3, 3)))[0]
    np.testing.assert_allclose(
        pca.fit(rng.permutation(x), 3).components, model.components, atol=1e-4
    )
    turned = pca.fit(x @ rotation, 3)
    np.testing.assert_allclose(abs(turned.embedding), abs(model.embedding), atol=1e-3)


@pytest.mark.tuned
@pytest.mark.exhaustive
def test_sparse_rows_give_the_dense_result(kept_sparse):
    rng = np.random.default_rng(0)
    x = f4(rng.poisson(2 / np.arange(1, 151), size=(130, 150)))
    for kind in (scipy.sparse.csr_array, BCOO.fromdense):
        model = pca.fit(kind(x), 3)
        assert_like_the_peer(model, x)
    np.testing.assert_allclose(pca.transform(model, x), model.embedding, atol=1e-4)
    with pytest.raises(ValueError, match="so large or so small"):
        pca.fit(scipy.sparse.csr_array(x * 1e25), 3)


def test_a_stream_of_sorted_batches_equals_one_fit():
    x = graded(500, 3) + 1e3
    x = x[np.argsort(x[:, 0])]
    x[:100, 2] = 1e3
    state = pca.init_stream(x[:100], 3)
    for batch in np.split(x[100:], 4):
        state = pca.update(state, batch)
    model, peer = pca.finish_stream(state), peer_of(x, 3)
    np.testing.assert_allclose(model.explained_variance, peer.explained_variance_, rtol=2e-4)
    np.testing.assert_allclose(
        abs(pca.transform(model, x)), abs(peer.transform(np.float64(x))), atol=2e-3
    )


@pytest.mark.parametrize(
    ("shape", "standardize"),
    [((30, 5), True), pytest.param((6, 9), False, marks=pytest.mark.exhaustive)],
)
def test_the_fit_has_the_right_derivative(float64, shape, standardize):
    def score(x):
        model = pca.fit(x, 2, standardize=standardize)
        return jnp.sum((model.embedding @ model.embedding.T)[0] ** 3) + model.explained_variance[1]

    assert_derivative(score, graded(*shape))


@pytest.mark.exhaustive
def test_derivatives_survive_repeated_and_zero_eigenvalues():
    x = f4(np.r_[np.diag([3, 1, 1]), -np.diag([3, 1, 1])])
    gradient = jax.grad(lambda x: pca.fit(x, 1).components[0, :2].prod())(x)
    np.testing.assert_allclose(gradient[0, 1], 0.1875, rtol=1e-5)
    with_blank_pixels = f4(load_digits().data[:200])
    gradient = jax.grad(lambda x: (pca.fit(x, 2).embedding ** 4).mean())(with_blank_pixels)
    assert np.isfinite(gradient).all() and gradient.any()


def test_sizes_out_of_range_give_the_limit():
    with pytest.raises(ValueError, match="at most 3"):
        pca.fit(graded(500, 3), 4)
    with pytest.raises(ValueError, match="too few rows"):
        pca.fit([[1, 2]], 1)


@pytest.mark.parametrize("share", [0.3, 0.9, *exhaustive(0.999)])
def test_a_share_of_the_variance_keeps_scikit_learns_number_of_components(share):
    x = f4(np.random.default_rng(0).normal(size=(60, 5)) * [4, 3, 2, 1, 0.5])
    model, peer = pca.fit(x, share), peer_of(x, share)
    np.testing.assert_allclose(model.explained_variance, peer.explained_variance_, rtol=1e-4)
    np.testing.assert_allclose(abs(model.embedding), abs(peer.transform(x)), atol=1e-3)
    with pytest.raises(TypeError, match="under a trace pass a whole number"):
        jax.eval_shape(lambda x: pca.fit(x, share), x)


@pytest.mark.exhaustive
def test_a_share_of_sparse_rows_asks_for_ever_more_components():
    rows = scipy.sparse.random_array((300, 400), density=0.03, rng=0)
    assert len(pca.fit(rows, 0.8).components) == peer_of(rows.toarray(), 0.8).n_components_ > 64


@pytest.mark.parametrize(
    ("shape", "form"),
    [
        ((90, 40), np.asarray),
        pytest.param((60, 300), np.asarray, marks=pytest.mark.exhaustive),
        pytest.param((400, 300), scipy.sparse.csr_array, marks=pytest.mark.exhaustive),
    ],
)
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_timestamps_and_incomes_do_not_drown_the_counts_beside_them(shape, form, seed):
    rng = np.random.default_rng(seed)
    x = rng.poisson(0.1, shape) * (1.0 + 3 * np.arange(shape[1]) * (np.arange(shape[1]) < 12))
    x[:, 20:22] = rng.lognormal(size=(len(x), 2)) * [1e8, 1e4]
    x = np.float32(x)
    u, s, _ = np.linalg.svd(x - x.mean(axis=0, dtype=float), full_matrices=False)
    model = pca.fit(form(x), 6)
    np.testing.assert_allclose(model.explained_variance, s[:6] ** 2 / (len(x) - 1), rtol=1e-4)
    np.testing.assert_allclose(abs(model.embedding) / s[:6], abs(u[:, :6]), atol=1e-4)


def weighted_rows(width=5):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 5)) @ rng.normal(size=(5, width)) + rng.normal(size=(30, width))
    return f4(x + 50), rng.integers(0, 4, 30)


@pytest.mark.parametrize("width", [5, *exhaustive(100)])
@pytest.mark.parametrize("standardize", [False, *exhaustive(True)])
def test_a_weight_counts_copies_of_a_row(width, standardize):
    x, counts = weighted_rows(width)
    copies = np.float64(np.repeat(x, counts, axis=0))
    scale = copies.std(axis=0, ddof=1) if standardize else 1
    peer = peer_of(copies / scale, 2)
    model = pca.fit(x, 2, sample_weight=counts, standardize=standardize)
    np.testing.assert_allclose(model.explained_variance, peer.explained_variance_, 1e-4)
    np.testing.assert_allclose(model.explained_variance_ratio, peer.explained_variance_ratio_, 1e-4)
    np.testing.assert_allclose(abs(model.embedding), abs(peer.transform(x / scale)), atol=1e-3)
    with pytest.raises(ValueError, match="Scale the weights"):
        pca.fit(x, 2, sample_weight=counts / counts.sum(), standardize=standardize)


@pytest.mark.exhaustive
def test_a_weighted_fit_has_a_derivative_in_its_weights(float64):
    x, counts = weighted_rows()

    def variance(weights):
        return pca.fit(np.float64(x), 2, sample_weight=weights).explained_variance

    def expected(weights):
        covariance = np.cov(x.T, aweights=weights, bias=True) * weights.sum() / (weights.sum() - 1)
        return np.linalg.eigvalsh(covariance)[:2:-1]

    weights, move = counts + 0.5, np.cos(np.arange(30))
    slope = (expected(weights + 1e-5 * move) - expected(weights - 1e-5 * move)) / 2e-5
    np.testing.assert_allclose(jax.jit(jax.jacrev(variance))(weights) @ move, slope, 1e-5)


@pytest.mark.exhaustive
def test_a_stream_takes_weights_and_a_traced_negative_one_spoils_it():
    x, counts = weighted_rows()
    state = pca.init_stream(x[:10], 2)
    model = pca.finish_stream(pca.update(state, x[10:], sample_weight=counts[10:]))
    peer = peer_of(np.r_[x[:10], np.repeat(x[10:], counts[10:], axis=0)], 2)
    np.testing.assert_allclose(model.explained_variance, peer.explained_variance_, 1e-4)
    with pytest.raises(ValueError, match="NaN"):
        pca.finish_stream(jax.jit(pca.update)(state, x[10:], sample_weight=counts[10:] - 0.5))


@pytest.mark.exhaustive
@pytest.mark.parametrize("strength", [1, 1e5])
def test_a_stream_of_many_columns_gives_the_float64_axes(strength):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3)) * [9 * strength, 6, 3] @ rng.normal(size=(3, 1100))
    x = np.float32(x + rng.normal(size=x.shape))

    def variances(scale):
        return pca.finish_stream(pca.init_stream(scale * x, 3)).explained_variance

    expected = peer_of(x, 3).explained_variance_
    np.testing.assert_allclose(variances(1), expected, rtol=1e-3)
    assert jax.grad(lambda scale: variances(scale)[0])(1.0) == pytest.approx(2 * expected[0], 1e-3)
