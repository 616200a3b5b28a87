import itertools

import jax
import numpy as np
import optax
import pytest
from scipy.special import expit, logsumexp
from sklearn.decomposition import PCA

import jaxdr
from jaxdr import autoencoder
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr.embedding.autoencoder import _boltzmann, _network
from jaxdr.embedding.autoencoder._records import Scaling
from tests.method import table

X, KEY = table(0)[0], jax.random.key(0)
SMALL = {"hidden": (8,), "max_iter": 200, "batch_size": 16, "noise": 0.1}
PLAIN = {"hidden": (8,), "pretrain": False}


def rebuilt(model, x):
    return np.array(autoencoder.inverse_transform(model, autoencoder.transform(model, x)))


def test_it_unrolls_a_curve_in_raw_units_that_pca_cannot():
    t = np.random.default_rng(0).uniform(-1, 1, 260)
    x = np.float32(np.c_[t, t**2, np.sin(3 * t), np.full(260, 7)] * 1000 + 5000)
    model, peer = autoencoder.fit(x[:200], 1, key=KEY, hidden=(16, 16)), PCA(1).fit(x[:200])
    linear = peer.inverse_transform(peer.transform(x[200:]))
    assert np.square(rebuilt(model, x[200:]) - x[200:]).mean() < 0.05 * np.var(linear - x[200:])


def test_the_model_is_the_stated_network():
    model = autoencoder.fit(X, key=KEY, **SMALL)
    scale = np.sqrt(np.float64(X).var(axis=0).mean())
    z = (X - X.mean(axis=0)) / scale
    (first, second), (third, last) = jax.device_get((model.params.encoder, model.params.decoder))
    codes = expit(z @ first.weights + first.bias) @ second.weights + second.bias
    output = expit(codes @ third.weights + third.bias) @ last.weights + last.bias
    np.testing.assert_allclose(model.embedding, codes, atol=1e-4)
    np.testing.assert_allclose(rebuilt(model, X), output * scale + X.mean(axis=0), rtol=1e-5)
    assert model.loss == pytest.approx(np.square(output - z).mean(), rel=1e-4)


@pytest.mark.parametrize(("factor", "offset"), [(1, 1e4), (2.0**80, 0), (2.0**-80, 0)])
def test_shifting_and_scaling_leave_the_codes_alone(factor, offset):
    moved, plain = (autoencoder.fit(x, key=KEY, **SMALL) for x in (X * factor + offset, X))
    np.testing.assert_allclose(moved.embedding, plain.embedding, atol=1e-2)


def test_equal_rows_come_back_exactly():
    x = np.full_like(X, 0.7)
    np.testing.assert_array_equal(rebuilt(autoencoder.fit(x, key=KEY, **SMALL), x), x)


def test_noise_shrinks_a_linear_network_as_wieners_filter_does():
    model = autoencoder.fit(X, 5, key=KEY, hidden=(), pretrain=False, noise=1.0)
    centered = X - X.mean(axis=0)
    covariance = np.cov(centered.T, bias=True) / centered.var(axis=0).mean()
    expected = centered @ np.linalg.solve(covariance + np.eye(5), covariance) + X.mean(axis=0)
    np.testing.assert_allclose(rebuilt(model, X), expected, atol=2)


def test_contrastive_divergence_raises_the_exact_likelihood():
    rng = np.random.default_rng(0)
    x = np.float32(
        np.repeat(np.eye(2), 3, axis=1)[np.arange(60) % 2] != (rng.random((60, 6)) < 0.05)
    )
    states = np.array(list(itertools.product([0.0, 1.0], repeat=6)))

    def likelihood(machine):
        weights, visible_bias, hidden_bias = map(np.float64, machine)

        def log_weight(v):
            return v @ visible_bias + np.logaddexp(0, v @ weights + hidden_bias).sum(axis=1)

        return log_weight(x).mean() - logsumexp(log_weight(states))

    start = _boltzmann.Machine(*map(np.float32, (0.1 * rng.normal(size=(6, 3)), [0] * 6, [0] * 3)))
    train = jax.jit(
        lambda n: at_full_precision(_boltzmann.trained)(
            KEY, start, _boltzmann.Kinds(True, True), x, n, 60
        )
    )
    before, early, late = (likelihood(train(n)) for n in (0, 30, 200))
    assert before < early < late and late > before + 1.5


def test_pretraining_alone_rebuilds_the_rows_better_than_their_mean():
    problem = autoencoder.prepare(X, **{**SMALL, "max_iter": 4000})
    assert autoencoder.loss(problem, autoencoder.init(problem, key=KEY).params) < 0.7


def test_cross_entropy_comes_from_the_logits():
    logits, targets = np.float32([[20], [-20], [20]]), np.float32([[1], [0], [0]])
    losses = _network.row_losses(Scaling(0, 1, True), logits, targets)
    np.testing.assert_allclose(losses, [2.06e-9, 2.06e-9, 20], rtol=1e-3)


def test_an_own_scan_with_adam_a_penalty_and_cross_entropy_works():
    def decay(params):
        return 1e-4 * (params.encoder[0].weights ** 2).sum()

    x = np.float32(np.eye(5)[np.arange(60) % 3] * [1, 10, 100, 1, 1])
    settings = {"loss": "cross_entropy", "standardize": True, "activation": jax.nn.elu}
    problem = autoencoder.prepare(
        x, optimizer=optax.adam(0.03), penalty=decay, max_iter=300, **settings, **PLAIN
    )
    state = autoencoder.init(problem, key=KEY)
    state = jax.lax.scan(lambda s, _: (autoencoder.step(problem, s), None), state, length=300)[0]
    model = autoencoder.finish(problem, state)
    assert (abs(rebuilt(model, x) - x) <= 0.01 * x.max(axis=0)).all()
    assert decay(model.params) < model.loss < decay(model.params) + 0.01


def test_a_run_that_diverges_or_learns_nothing_says_so():
    with pytest.raises(ValueError, match="diverged"):
        autoencoder.fit(X, key=KEY, optimizer=optax.sgd(100.0), max_iter=3, **PLAIN)
    with pytest.warns(jaxdr.FitWarning, match="no better than their mean"):
        autoencoder.fit(X, key=KEY, **{**SMALL, "max_iter": 1})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden": 64}, "list the layers"),
        ({"hidden": (8, 0)}, "at least 1"),
        ({"activation": "relu"}, "pretrain=False"),
        ({"noise": -1}, "at least 0"),
        ({"optimizer": "adam"}, "optax"),
    ],
)
def test_bad_settings_name_their_cause(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        autoencoder.fit(X, key=KEY, **settings)
