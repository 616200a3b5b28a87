import jax
import numpy as np
import pytest
import scipy.sparse as sp
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfTransformer

from jaxdr.text import corpus, tfidf
from tests.text.cases import counts

SMALL = [[2, 1, 0, 0], [4, 1, 3, 0], [0, 0, 0, 0]]


def dense(weights):
    return weights.to_scipy().toarray()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [({}, {}), ({"tf": "log", "norm": "l1"}, {"sublinear_tf": True, "norm": "l1"})],
)
def test_weights_equal_scikit_learns(ours, theirs):
    for seed in range(4):
        train, new = counts(seed)[0], counts(seed + 1)[0]
        train[0] += 1  # so that no word is unseen
        peer, model = TfidfTransformer(**theirs).fit(train), tfidf.fit(sp.coo_array(train), **ours)
        assert_allclose(model.idf, peer.idf_, rtol=1e-6)
        assert_allclose(dense(model.weights), peer.transform(train).toarray(), atol=1e-6)
        assert_allclose(
            dense(tfidf.transform(model, new)), peer.transform(new).toarray(), atol=1e-6
        )


def test_the_corpus_max_form_with_an_empty_document_and_an_unseen_word():
    model = tfidf.fit(SMALL, tf="corpus_max", idf="plain", norm=None)
    expected = [[0.20273, 0.40547, 0, 0], [0.40547, 0.40547, 1.09861, 0], [0, 0, 0, 0]]
    assert_allclose(dense(model.weights), expected, atol=1e-5)
    assert_allclose(dense(tfidf.transform(model, [[8, 0, 0, 5]])), [[0.81093, 0, 0, 0]], atol=1e-5)


@pytest.mark.parametrize(
    ("tf", "expected"),
    [("count", [4, 2, 0, 0]), ("binary", [1, 1, 0, 0]), ("document_max", [0.5, 0.25, 0, 0])],
)
def test_term_frequencies_and_that_an_unseen_word_weighs_nothing(tf, expected):
    model = tfidf.fit(SMALL, tf=tf, idf=None, norm=None)
    assert_allclose(dense(tfidf.transform(model, [[4, 2, 0, 8]])), [expected])


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_normalised_weights_do_not_depend_on_scale(scale):
    scaled = tfidf.fit(np.float32(SMALL) * np.float32(scale))
    assert_allclose(dense(scaled.weights), dense(tfidf.fit(SMALL).weights), rtol=1e-5)


def test_negative_counts_raise_or_spoil_their_own_row():
    bad = np.float32(SMALL) * np.float32([[1], [-1], [1]])
    with pytest.raises(ValueError, match="negative values in columns 0, 1, 2, first in row 1"):
        tfidf.fit(sp.csr_array(bad))
    assert jax.jit(tfidf.fit)(bad).status.negative_counts
    weights = dense(jax.jit(tfidf.transform)(tfidf.fit(SMALL), bad))
    assert np.isnan(weights).all(axis=1).tolist() == [False, True, False]


def test_the_wrong_stage_or_setting_is_named():
    with pytest.raises(TypeError, match=r"Corpus. Pass \.counts"):
        tfidf.fit(corpus.fit(["some text"]))
    with pytest.raises(TypeError, match="corpus first"):
        tfidf.fit(["some text"])
    with pytest.raises(ValueError, match="tf must be one of"):
        tfidf.fit(SMALL, tf="raw")
    with pytest.raises(ValueError, match="3 columns, but 4"):
        tfidf.transform(tfidf.fit(SMALL), [[1, 2, 3]])


def test_transform_has_the_derivatives_of_finite_differences():
    with jax.enable_x64():
        model = tfidf.fit(np.float64(SMALL), tf="log")
        assert model.idf.dtype == np.float64
        weigh = jax.jit(lambda x: tfidf.transform(model, x).todense())
        check_grads(weigh, (np.float64(SMALL) + 0.4,), order=1, rtol=1e-5)
