import time
import warnings
from functools import partial

import jax
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness
from sklearn.model_selection import LeaveOneOut, PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from jaxdr import compare, pca

X = np.float32(np.random.default_rng(0).normal(size=(60, 5)) * [5, 4, 3, 2, 1])
LABELS = np.where(X[:, 0] > X[:, 2], "high", "low")
TARGET = X[:, 1] + X[:, 3]


def first(x, n_components):
    return np.asarray(x)[:, :n_components]


def test_scores_match_scikit_learn():
    report = compare.embeddings(X, ["pca", PCA(2).fit_transform], labels=LABELS, target=TARGET)
    y = PCA(2).fit_transform(X)
    guessed = cross_val_predict(KNeighborsClassifier(1), y, LABELS, cv=LeaveOneOut())
    folds = PredefinedSplit(np.arange(60) % 5)
    predicted = cross_val_predict(KNeighborsRegressor(15), y, TARGET, cv=folds)
    expected = [
        trustworthiness(X, y, n_neighbors=12),
        trustworthiness(y, X, n_neighbors=12),
        np.mean(guessed != LABELS),
        1 - np.mean((predicted - TARGET) ** 2) / TARGET.var(),
    ]
    assert list(report) == ["pca", "PCA"] and isinstance(report["pca"].model, pca.PCA)
    for each, line in zip(report.values(), str(report).splitlines()[1:], strict=True):
        scores = each.trustworthiness, each.continuity, each.nearest_neighbor_error, each.target_r2
        np.testing.assert_allclose(scores, expected, atol=1e-4)
        np.testing.assert_allclose(np.float32(line.split()[2:]), expected, atol=6e-4)
        np.testing.assert_allclose(abs(np.asarray(each.embedding)), abs(y), atol=1e-3)


def test_a_function_gets_the_arguments_that_it_takes():
    seen, key = [], jax.random.key(3)

    def keyed(x, n_components=5, *, key):
        seen.append((n_components, key))
        return first(x, 2)

    methods = [
        lambda x: first(x, 2),
        lambda x, d: first(x, d),
        lambda x, key: keyed(x, None, key=key),
        keyed,
        partial(keyed, n_components=4, key="its own"),
    ]
    report = compare.embeddings(X, methods, key=key)
    assert list(report) == ["<lambda>", "<lambda> (2)", "<lambda> (3)", "keyed", "keyed (2)"]
    assert not any(result.error or result.warnings for result in report.values())
    assert seen == [(None, key), (2, key), (4, "its own")]
    assert report["keyed"].target_r2 is None and "R2" not in str(report)
    assert list(jax.tree.map(lambda leaf: leaf, report)) == list(report)


def test_trouble_stays_in_its_own_row():
    def breaks(x):
        warnings.warn("about to\nbreak", stacklevel=1)
        raise RuntimeError("out of\nluck")

    methods = {
        "breaks": breaks,
        "nan": lambda x: first(x, 2) * np.nan,
        "short": lambda x: first(x, 2)[1:],
        "traced": lambda x: jax.jit(pca.fit)(np.full_like(X, np.nan)),
        "fine": first,
    }
    report = compare.embeddings(X, methods)
    lines = dict(zip(methods, str(report).splitlines()[1:], strict=True))
    assert "failed: RuntimeError: out of luck warning: about to break" in lines["breaks"]
    assert "NaN" in lines["nan"] and "59 rows" in lines["short"]
    assert "The input holds NaN" in lines["traced"]
    assert [result.embedding is None for result in report.values()] == [True] * 4 + [False]
    assert report["fine"].warnings == () and report["fine"].trustworthiness > 0.5
    assert "2 columns, not 3" in str(compare.embeddings(X, [lambda x: first(x, 2)], 3))


def test_an_interrupt_ends_the_comparison():
    def interrupted(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare.embeddings(X, [interrupted])


def test_warming_up_leaves_the_first_call_untimed():
    for warm_up in (False, True):
        delays = [0, 0.2]
        slow_once = {"": lambda x, delays=delays: time.sleep(delays.pop()) or first(x, 2)}
        assert (compare.embeddings(X, slow_once, warm_up=warm_up)[""].seconds < 0.2) == warm_up


def test_titles_cannot_break_the_table():
    report = compare.embeddings(X, dict.fromkeys(["a\nb\t\x1b[2J\u202e", "主成分", "$x$"], first))
    header, escaped, wide, plain = str(report).splitlines()
    assert escaped.startswith(r"a\nb\t\x1b[2J\u202e ") and plain.startswith("$x$ ")
    assert len(header) == len(escaped) == len(plain) == len(wide) + 3


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"x": X * np.nan}, "NaN"),
        ({"labels": LABELS[1:]}, "labels must hold one value"),
        ({"target": np.ones(60)}, "target is constant"),
        ({"more": ["other"]}, "no method 'other'.*tsne"),
        ({"more": [pca]}, "pass its fit"),
        ({"more": ["autoencoder"]}, "'autoencoder' is random and needs a key"),
        ({"methods": "pca"}, "Put it in a list"),
        ({"methods": []}, "empty"),
        ({"key": 0}, "JAX key"),
        ({"n_components": 0}, "n_components"),
        ({"n_neighbors": 30}, "at most 29"),
    ],
)
def test_bad_arguments_raise_before_any_fit(changes, cause):
    calls, changes = [], dict(changes)
    methods = [calls.append, *changes.pop("more", [])]
    with pytest.raises((TypeError, ValueError), match=cause):
        compare.embeddings(**{"x": X, "methods": methods, **changes})
    assert not calls
