import dataclasses
import functools

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment
from scipy.special import digamma, gammaln, polygamma

import jaxdr
from jaxdr._core.sparse import SparseRows
from jaxdr.plot._axes import pyplot
from jaxdr.plot._topics import topics as plot_topics
from jaxdr.text import lda
from jaxdr.text.lda import _dirichlet
from tests.method import exhaustive

KEY = jax.random.key(0)
METHODS = ["collapsed", "variational", "online"]
ALPHA, LENGTH = np.array([0.1, 0.2, 0.3, 0.5]), 60
TOPICS = np.random.default_rng(0).dirichlet(np.full(150, 0.05), 4)


def documents(seed=1, n=800):
    """Drawn from the known model; the first is empty."""
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(rng.poisson(LENGTH, n), rng.dirichlet(ALPHA, n) @ TOPICS)
    counts[0] = 0
    return counts


@functools.cache
def fitted(method="collapsed"):
    """The best of three starts, since one may end in a local optimum."""
    models = [lda.fit(documents(), 4, key=jax.random.key(i), method=method) for i in range(3)]
    return min(models, key=lambda model: float(model.loss))


def parts(model):
    return np.float64(model.topics), np.float64(model.document_topics), np.float64(model.alpha)


def assert_recovers(model):
    distances = abs(TOPICS[:, None] - np.asarray(model.topics)).sum(axis=-1) / 2
    matched = linear_sum_assignment(distances)
    assert distances[matched].max() < 0.1
    assert_allclose(np.asarray(model.alpha)[matched[1]], ALPHA, rtol=0.35)
    assert_allclose(model.mean_length, LENGTH, rtol=0.02)
    assert_allclose(np.sum(np.asarray(model.topics), axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("method", ["collapsed", "variational", *exhaustive("online")])
def test_a_known_model_is_recovered(method):
    model = fitted(method)
    assert_recovers(model)
    _, theta, alpha = parts(model)
    assert_allclose(theta[0], alpha / alpha.sum(), rtol=1e-5)
    assert len(model.history) == model.n_iter
    assert_allclose(model.loss, -model.history[-1], rtol=1e-6)


def test_the_collapsed_history_is_the_log_likelihood():
    beta, theta, _ = parts(fitted())
    assert_allclose(fitted().history[-1], (documents() * np.log(theta @ beta)).sum(), rtol=1e-5)


@pytest.mark.tuned
def test_the_collapsed_fit_is_a_fixed_point_also_with_a_document_that_spans_blocks():
    rng = np.random.default_rng(0)
    counts = sp.vstack([sp.csr_array(rng.poisson(0.002, (20, 6000))), np.ones((1, 6000))]).tocoo()
    problem = lda.prepare(counts, 32, learn_alpha=False, alpha=2.0, eta=0.5, tol=0)
    state = lda.init(problem, key=KEY)
    for _ in range(40):
        state = lda.step(problem, state)
    by_word, by_document = np.float64(state.params.word_counts), state.params.document_counts
    word, document = by_word[counts.col], np.float64(by_document)[counts.row]
    phi = np.zeros_like(word)
    for _ in range(50):
        phi = (document - phi + 2) * (word - phi + 0.5) / (by_word.sum(axis=0) + 3000)
        phi /= phi.sum(axis=1, keepdims=True)
    expected = np.zeros((21, 32))
    np.add.at(expected, counts.row, counts.data[:, None] * phi)
    assert_allclose(by_document, expected, rtol=2e-3)
    assert_allclose(by_word.sum(axis=1), counts.sum(axis=0), rtol=1e-4)


def test_the_variational_history_is_the_bound_and_never_falls():
    counts, (beta, theta, alpha) = documents(), parts(fitted("variational"))
    gamma = theta * (counts.sum(axis=1, keepdims=True) + alpha.sum())
    log_theta = digamma(gamma) - digamma(gamma.sum(axis=1, keepdims=True))
    bound = (counts * np.log(np.exp(log_theta) @ beta)).sum() + 0.01 * np.log(beta).sum()
    bound += ((alpha - gamma) * log_theta + gammaln(gamma) - gammaln(alpha)).sum()
    bound += (gammaln(alpha.sum()) - gammaln(gamma.sum(axis=1))).sum()
    assert_allclose(fitted("variational").history[-1], bound, rtol=1e-5)
    for seed in range(3):
        history = lda.fit(documents(), 4, key=jax.random.key(seed), method="variational").history
        assert np.diff(history).min() > -1e-5 * abs(bound)


def test_the_quick_special_functions_equal_scipys():
    x = np.float32(np.geomspace(1e-6, 1e8, 200))
    assert_allclose(jax.jit(_dirichlet.digamma)(x), digamma(np.float64(x)), rtol=1e-6, atol=1e-6)
    assert_allclose(jax.jit(_dirichlet.trigamma)(x), polygamma(1, np.float64(x)), rtol=1e-5)


@pytest.mark.exhaustive
def test_tiny_alpha_and_many_topics_do_not_underflow():
    counts = np.random.default_rng(0).poisson(0.3, size=(30, 40))
    counts[0] = np.eye(40)[0]
    problem = lda.prepare(counts, 200, alpha=1 / 200, method="variational")
    state = lda.step(problem, lda.init(problem, key=KEY))
    assert np.isfinite(state.history).all()
    assert_allclose(np.sum(state.params.document_counts[0] + state.params.alpha), 2, rtol=1e-5)


@pytest.mark.parametrize("method", METHODS[:2])
def test_transform_agrees_with_the_fit(method):
    theta = np.asarray(lda.transform(fitted(method), documents()))
    assert abs(theta - fitted(method).document_topics).mean() < 0.01
    assert_allclose(theta[0], fitted(method).document_topics[0], rtol=1e-5)


def test_perplexity_is_by_completion_and_pools_over_documents():
    model, counts = fitted(), documents(2, 40)
    beta, _, alpha = parts(model)
    tokens = [np.repeat(np.arange(150), row) for row in counts]
    scores = []
    for document in tokens:
        gamma = alpha
        for _ in range(50):
            phi = gamma * beta.T[document[::2]]
            gamma = alpha + (phi / phi.sum(axis=1, keepdims=True)).sum(axis=0)
        scores.append(np.log(gamma / gamma.sum() @ beta[:, document[1::2]]))
    for chosen in (range(40), [7], [7] * 40):
        expected = np.exp(-np.concatenate([scores[i] for i in chosen]).mean())
        assert_allclose(lda.perplexity(model, counts[list(chosen)]), expected, rtol=1e-4)
    with pytest.raises(ValueError, match="two or more words"):
        lda.perplexity(model, np.eye(1, 150))


def test_coherence_is_npmi():
    holds, expected = documents() > 0, []
    for words in np.argsort(-np.asarray(fitted().topics))[:, :5]:
        joint = (holds[:, words, None] & holds[:, None, words]).mean(axis=0)
        npmi = np.log(joint / np.outer(joint.diagonal(), joint.diagonal())) / -np.log(joint)
        expected.append(npmi[np.triu_indices(5, 1)].mean())
    assert_allclose(lda.coherence(fitted(), documents(), 5), expected, atol=1e-5)


@pytest.mark.exhaustive
def test_samples_have_the_models_moments():
    beta, _, alpha = parts(fitted())
    counts = lda.sample(fitted(), 4000, key=KEY).to_scipy().toarray()
    length, mean = float(fitted().mean_length), alpha / alpha.sum()
    mixes = (np.diag(mean) - np.outer(mean, mean)) / (alpha.sum() + 1)
    covariance = length**2 * beta.T @ mixes @ beta + np.diag(length * mean @ beta)
    assert_allclose([counts.sum(axis=1).mean(), counts.sum(axis=1).var()], length, rtol=0.07)
    assert_allclose(counts.mean(axis=0), length * mean @ beta, rtol=0.1, atol=0.02)
    assert_allclose(np.cov(counts.T), covariance, atol=0.08 * covariance.max())
    with pytest.raises(TypeError, match="max_length"):
        jax.eval_shape(lambda model: lda.sample(model, 5, key=KEY), fitted())
    traced = jax.jit(lambda model: lda.sample(model, 9, key=KEY, max_length=7))(fitted())
    assert traced.to_scipy().sum(axis=1).tolist() == [7] * 9


@pytest.mark.exhaustive
def test_a_stream_recovers_the_model_and_scans():
    batches = np.stack([np.float32(documents())] * 60)
    first = state = lda.init_stream(batches[0], 4, key=KEY)
    for batch in batches[1:]:
        state = lda.update(state, sp.csr_array(batch))
    assert_recovers(lda.finish_stream(state))
    scanned, _ = jax.lax.scan(lambda old, batch: (lda.update(old, batch), None), first, batches[:1])
    stepped = lda.update(first, batches[0])
    assert_allclose(lda.finish_stream(scanned).topics, lda.finish_stream(stepped).topics, rtol=1e-3)
    with pytest.raises(ValueError, match="empty"):
        lda.finish_stream(lda.init_stream(0 * batches[0], 4, key=KEY))
    with pytest.raises(ValueError, match="149 columns"):
        lda.update(state, batches[0, :, 1:])


@pytest.mark.exhaustive
def test_online_fits_vmap_over_keys_and_settings_and_flag_bad_ones():
    counts = SparseRows.from_scipy(sp.csr_array(documents()))

    def fit(key, eta):
        return lda.fit(counts, 4, key=key, eta=eta, method="online")

    keys = jax.vmap(jax.random.key)(np.arange(2))
    models = jax.vmap(fit)(keys, np.float32([0.01, -1]))
    assert_allclose(models.topics[0], fit(KEY, 0.01).topics, atol=1e-4)
    assert np.isnan(models.topics[1]).all()
    with pytest.raises(ValueError, match=r"members 1 .*eta"):
        jaxdr.check(models)


@pytest.mark.exhaustive
def test_transform_step_and_loss_have_the_derivatives_of_finite_differences():
    with jax.enable_x64():
        counts = np.random.default_rng(0).poisson(2, (5, 6)) + 0.3
        problem = lda.prepare(counts, 2, learn_alpha=False)
        state = lda.init(problem, key=KEY)
        model = lda.finish(problem, dataclasses.replace(state, converged=np.True_))

        @jax.jit
        def values(params, topics, counts):
            moved = lda.step(problem, dataclasses.replace(state, params=params))
            theta = lda.transform(dataclasses.replace(model, topics=topics), counts)
            return lda.loss(problem, moved.params), theta

        check_grads(values, (state.params, model.topics, counts), order=1, eps=1e-6, rtol=1e-5)


def test_the_method_follows_the_memory_limit():
    assert lda.prepare(documents(), 4).method == "collapsed"
    assert lda.prepare(documents(), 4, max_bytes=1e5).method == "variational"
    with pytest.raises(ValueError, match=r"max_bytes.*online"):
        lda.prepare(documents(), 4, method="collapsed", max_bytes=1e5)


@pytest.mark.parametrize(
    ("counts", "settings", "message"),
    [
        ([[0, 0], [0, 0]], {}, "Every document is empty"),
        ([[1, 0], [0, -1]], {}, "negative values in columns 1, first in row 1"),
        ([[1, 0], [0, 1]], {"alpha": [1, 0]}, "alpha must be above 0"),
        ([[1, 0], [0, 1]], {"alpha": [1, 1, 1]}, "one number or 2"),
        ([[1, 0], [0, 1]], {"eta": 0}, "eta must be"),
        ([[1, 0], [0, 1]], {"method": "gibbs"}, "method must be"),
    ],
)
def test_bad_input_names_its_cause(counts, settings, message):
    with pytest.raises(ValueError, match=message):
        lda.fit(counts, 2, key=KEY, **settings)


def test_top_words_and_their_picture():
    vocabulary = [f"${column}_$" for column in range(150)]
    words = lda.top_words(fitted(), vocabulary, 3)
    assert [topic[0] for topic in words] == [f"${i}_$" for i in np.argmax(fitted().topics, axis=1)]
    with pytest.raises(ValueError, match="149 words"):
        lda.top_words(fitted(), vocabulary[1:])
    with pytest.raises(TypeError, match="outside jit"):
        jax.eval_shape(lambda model: lda.top_words(model, vocabulary), fitted())
    ax = plot_topics(fitted(), vocabulary, n_topics=3)
    ax.figure.canvas.draw()
    shares = np.sort(np.mean(fitted().document_topics, axis=0))[::-1]
    assert_allclose([bar.get_width() for bar in ax.patches], 100 * shares[:3], rtol=1e-5)
    assert "3 largest of 4" in ax.get_title()
    pyplot.close(ax.figure)


def test_the_history_is_the_output_of_a_scan_of_the_passes():
    def history(counts):
        return lda.fit(counts, 4, key=KEY, max_iter=37).history

    steps = jax.make_jaxpr(history)(documents()).eqns
    scans = [each for each in steps if each.primitive.name == "scan"]
    assert [each.outvars[-1].aval.shape for each in scans] == [(37,)]


@pytest.mark.exhaustive
def test_a_handful_of_tokens_settles():
    counts = [[2, 1, 0, 0], [0, 0, 1, 1], [1, 0, 0, 1]]
    assert all(lda.fit(counts, 2, key=jax.random.key(seed)).converged for seed in range(10))
