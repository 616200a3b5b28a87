"""Column names, beyond what test_rules.py holds every method to."""

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest

from jaxdr import compare, greedy, kmeans, lasso, neighbors, pca, plot
from tests.method import table
from tests.selection.cases import regression

pytestmark = pytest.mark.xdist_group("lasso")
X, Y = regression(0)
FRAME = pd.DataFrame(X, columns=list("abcde"))


def test_numbers_are_names_too_unless_they_only_count_the_columns():
    model, numbered = pca.fit(pd.DataFrame(X)), pd.DataFrame(X)
    expected = pca.transform(model, X)
    np.testing.assert_array_equal(pca.transform(model, numbered.iloc[:, ::-1]), expected)
    np.testing.assert_array_equal(pca.transform(model, FRAME), expected)
    np.testing.assert_array_equal(pca.transform(pca.fit(FRAME), numbered), expected)


def test_repeated_names_must_keep_their_order():
    frame = FRAME.set_axis(list("aabcd"), axis=1)
    model = pca.fit(frame)
    np.testing.assert_array_equal(pca.transform(model, frame), pca.transform(model, X))
    with pytest.raises(ValueError, match="Several columns are named 'a'"):
        pca.transform(model, frame.iloc[:, ::-1])


@pytest.mark.exhaustive
def test_batches_queries_and_starts_are_matched_too():
    turned = FRAME.iloc[:, ::-1]
    model = pca.finish_stream(pca.update(pca.init_stream(FRAME), turned))
    np.testing.assert_allclose(model.mean, X.mean(axis=0), rtol=1e-5)
    assert model.feature_names == tuple("abcde")
    assert not neighbors.search(FRAME, 1, queries=turned).distances.any()
    groups = kmeans.fit(FRAME, 3, init=turned[:3])
    np.testing.assert_array_equal(groups.labels, kmeans.fit(X, 3, init=X[:3]).labels)
    stream = kmeans.init_stream(FRAME, 3, key=jax.random.key(0))
    np.testing.assert_array_equal(*(kmeans.update(stream, rows).params for rows in (turned, X)))


@pytest.mark.exhaustive
def test_selectors_loadings_and_pictures_show_names():
    model, axes = lasso.fit(FRAME, Y, 2.0), pca.fit(FRAME)
    assert model.selected == greedy.fit(FRAME, Y, 3).selected == ("a", "c", "e")
    assert "selected=('a', 'c', 'e')" in repr(model) and lasso.fit(X, Y, 2.0).selected == (0, 2, 4)
    np.testing.assert_array_equal(pca.loadings(axes)["b"], axes.components[:, 1])
    assert {each.get_text() for each in plot.loadings(axes).get_yticklabels()} == set("abcde")
    assert compare.embeddings(FRAME, ["pca"])["pca"].model.feature_names == tuple("abcde")
    plot._axes.pyplot.close("all")


@pytest.mark.parametrize("size", [7, 2**24 + 1, 2**40 + 1, 2**60 + 1])
def test_a_selector_leaves_whole_numbers_as_they_are(size):
    model, whole = lasso.fit(FRAME, Y, 2.0), np.int64(table(1)[0]) + size
    mixed = FRAME.assign(a=whole[:, 0])
    assert lasso.transform(model, whole).tolist() == whole[:, ::2].tolist()
    for frame in (mixed, pl.DataFrame(mixed.to_dict("list"))):
        got = lasso.transform(model, frame)
        assert got[:, 0].tolist() == whole[:, 0].tolist()
        np.testing.assert_array_equal(got[:, 1:], X[:, 2::2])
