"""`like=` on t-SNE and UMAP, and the estimator's `update`, which stands on it."""

import functools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
import scipy.sparse
from scipy.spatial import KDTree
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness

import jaxdr
from jaxdr import estimators, neighbors, pca, tsne, umap

KEY, OTHER_KEY = jax.random.split(jax.random.key(0))
X, DIGITS = (each[:300] for each in load_digits(n_class=5, return_X_y=True))
X = X.astype(np.float32)
N_OLD = 240
both = pytest.mark.parametrize("method", [tsne, umap], ids=["tsne", "umap"])


@functools.cache
def fresh(method, n=N_OLD):
    return method.fit(X[:n], key=KEY)


def radius(y):
    return np.sqrt(y.var(axis=0).sum())


def movement(before, after):
    return np.median(np.linalg.norm(after - before, axis=1)) / radius(before)


def assert_as_good_as_fresh(method, y):
    assert trustworthiness(X, y) > trustworthiness(X, fresh(method, len(X)).embedding) - 0.01


@pytest.mark.exhaustive
@both
def test_more_rows_in_another_order_keep_the_picture_in_half_the_steps(method):
    old = fresh(method)
    new = method.fit(X[::-1], key=OTHER_KEY, like=old)
    y = new.embedding[::-1]
    for digit in range(5):
        rows = np.flatnonzero(DIGITS[:N_OLD] == digit)
        gaps = np.linalg.norm(y[rows] - old.embedding[rows], axis=1)
        assert np.median(gaps) < 0.1 * radius(old.embedding)
    assert_as_good_as_fresh(method, y)
    assert new.converged
    assert new.n_iter <= old.n_iter / 2


@both
def test_fewer_rows_keep_the_picture(method):
    old = fresh(method, len(X))
    new = method.fit(X[:N_OLD], key=OTHER_KEY, like=old)
    assert movement(old.embedding[:N_OLD], new.embedding) < 0.1


@pytest.mark.exhaustive
@both
def test_twenty_rows_keep_their_picture(method):
    fit = functools.partial(method.fit, **{"perplexity": 6.0} if method is tsne else {})
    old = fit(X[:20], key=KEY)
    y = fit(X[:25], key=OTHER_KEY, like=old).embedding
    assert movement(old.embedding, y[:20]) < (0.15 if method is tsne else 0.1)


@both
def test_a_new_kind_of_row_gets_a_place_of_its_own(method):
    is_new = DIGITS == 4
    old = method.fit(X[~is_new], key=KEY)
    y = method.fit(X, key=OTHER_KEY, like=old).embedding
    assert is_new[KDTree(y).query(y[is_new], 11)[1]].mean() > 0.95
    assert movement(old.embedding, y[~is_new]) < 0.1


@pytest.mark.exhaustive
@both
def test_a_chain_of_refits_neither_drifts_nor_grows(method):
    first = model = fresh(method)
    for key in jax.random.split(KEY, 6):
        model = method.fit(X, key=key, like=model)
    assert movement(first.embedding, model.embedding[:N_OLD]) < 0.1
    assert radius(model.embedding[:N_OLD]) == pytest.approx(radius(first.embedding), rel=0.05)


@pytest.mark.exhaustive
@both
@pytest.mark.parametrize("unit", [1, 0.01, 1000])
def test_coordinates_in_any_unit_serve_the_same_rows_in_other_columns(method, unit):
    before = unit * (fresh(method, len(X)).embedding + 50)
    scores = pca.fit(X, 20).embedding
    new = method.fit(scores[:N_OLD], key=OTHER_KEY, like=before[:N_OLD])
    assert movement(before[:N_OLD], new.embedding) < 0.1

    def share_among_their_digit(model):
        gaps, nearest = KDTree(model.embedding).query(method.transform(model, scores[N_OLD:]))
        assert np.median(gaps) < 0.05 * radius(model.embedding)
        return np.mean(DIGITS[nearest] == DIGITS[N_OLD:])

    alone = method.fit(scores[:N_OLD], key=KEY)
    assert share_among_their_digit(new) > share_among_their_digit(alone) - 0.05


@both
def test_coordinates_in_one_place_still_give_a_map(method):
    y = method.fit(X, key=KEY, like=np.ones((len(X), 2))).embedding
    assert trustworthiness(X, y) > 0.9


@pytest.mark.exhaustive
@both
def test_a_loaded_model_and_a_ready_graph_give_the_same_map(method, tmp_path):
    old, graph = method.fit(X[:N_OLD], key=KEY, like=fresh(method)), neighbors.search(X, 90)
    jaxdr.save(tmp_path / "old.npz", old)
    loaded = jaxdr.load(tmp_path / "old.npz")
    maps = [method.fit(X, key=KEY, graph=graph, like=each).embedding for each in (old, loaded)]
    np.testing.assert_array_equal(*maps)
    np.testing.assert_array_equal(method.transform(old, X), method.transform(loaded, X))
    assert movement(old.embedding, maps[0][:N_OLD]) < 0.1


@both
def test_columns_are_matched_by_name(method):
    frame = pd.DataFrame(X).add_prefix("pixel ")
    old = method.fit(frame[:N_OLD], key=KEY)
    new = method.fit(frame.iloc[:, ::-1], key=OTHER_KEY, like=old)
    assert movement(old.embedding, new.embedding[:N_OLD]) < 0.1
    with pytest.raises(ValueError, match=r"lacks the columns.*pixel 3"):
        method.fit(frame.rename(columns={"pixel 3": "other"}), key=KEY, like=old)


@both
@pytest.mark.exhaustive
def test_copies_lie_together_and_stay(method):
    rows = np.r_[np.arange(N_OLD), np.zeros(100, int), np.arange(20)]
    old = fresh(method)
    y = method.fit(X[rows], key=OTHER_KEY, like=old).embedding
    np.testing.assert_array_equal(y[N_OLD:-20], y[rows[N_OLD:-20]])
    assert movement(old.embedding[rows], y) < 0.1


@both
@pytest.mark.exhaustive
@pytest.mark.parametrize("kinds", ["sparse sparse", "sparse dense", "dense sparse"])
def test_sparse_rows_keep_the_picture(method, kinds):
    before, after = (scipy.sparse.csr_array(X) if k == "sparse" else X for k in kinds.split())
    old = method.fit(before[:N_OLD], key=KEY)
    y = method.fit(after, key=OTHER_KEY, like=old).embedding
    assert movement(old.embedding, y[:N_OLD]) < 0.1


@both
@pytest.mark.exhaustive
def test_it_traces_and_flags_traced_nan(method):
    refit = jax.jit(lambda x, like: method.fit(x, key=OTHER_KEY, like=like))
    old = fresh(method)
    y = np.asarray(refit(X, old).embedding)
    assert movement(old.embedding, y[:N_OLD]) < 0.1
    assert_as_good_as_fresh(method, y)
    failed = refit(X, replace(old, embedding=old.embedding * np.nan))
    assert failed.status.bad_like
    assert np.isnan(failed.embedding).all()


@both
@pytest.mark.exhaustive
def test_a_penalty_sees_the_coordinates_that_the_model_gets(method):
    before = fresh(method).embedding / 100
    pin, weight = before[0] + 0.5 * radius(before), 1e3 / radius(before) ** 2
    y = method.fit(
        X[:N_OLD],
        key=KEY,
        like=before,
        optimizer=optax.adam(optax.linear_schedule(0.3, 0, 225)),
        penalty=lambda y: weight * jnp.square(y[0] - pin).sum(),
    ).embedding
    assert np.linalg.norm(y[0] - pin) < np.linalg.norm(y[0] - before[0])


@both
def test_a_bad_like_is_refused_with_its_cause(method):
    old, other = fresh(method), fresh(umap if method is tsne else tsne)
    fit = functools.partial(method.fit, key=KEY)
    with pytest.raises(TypeError, match=r"model or coordinates.*pass its embedding"):
        fit(X, like=other)
    with pytest.raises(ValueError, match="fitted on 64 columns, but x has 10"):
        fit(X[:, :10], like=old)
    with pytest.raises(ValueError, match="Pass n_components=2"):
        fit(X, 3, like=old)
    with pytest.raises(ValueError, match=r"shape \(300, 2\).*pass the earlier model"):
        fit(X, like=old.embedding)
    with pytest.raises(ValueError, match=r"like.*NaN"):
        fit(X[:N_OLD], like=old.embedding * np.nan)
    with pytest.raises(ValueError, match="like and init"):
        fit(X, like=old, init="random")
    with pytest.raises(ValueError, match="needs the rows of both fits"):
        fit(None, graph=neighbors.search(X, 90), like=old)


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", [np.asarray, lambda x: pd.DataFrame(x).add_prefix("pixel ")])
def test_umap_update_appends_rows_and_keeps_the_picture(kind):
    estimator = estimators.UMAP(16, random_state=0, init="pca").fit(kind(X[:N_OLD]))
    before, names = estimator.embedding_, estimator.model_.feature_names
    estimator.update(kind(X[N_OLD:270]))
    estimator.update(kind(X[270:]))
    assert movement(before, estimator.embedding_[:N_OLD]) < 0.1
    assert_as_good_as_fresh(umap, estimator.embedding_)
    assert estimator.graph_.shape == (len(X), len(X))
    assert estimator.model_.feature_names == names
    np.testing.assert_array_equal(estimator.transform(kind(X)), estimator.embedding_)


def test_umap_update_refuses_what_it_cannot_extend():
    with pytest.raises(ValueError, match="not fitted"):
        estimators.UMAP().update(X)
    with pytest.raises(ValueError, match="fitted with y"):
        estimators.UMAP(16).fit(X[:N_OLD], DIGITS[:N_OLD]).update(X)
    estimator = estimators.UMAP(16).fit(X[:N_OLD])
    with pytest.raises(ValueError, match="64 features"):
        estimator.update(X[:, :10])
    assert len(estimator.embedding_) == N_OLD
