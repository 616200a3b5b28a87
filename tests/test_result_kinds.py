"""Results are the kind of array that came in."""

import dataclasses
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp

import jaxdr
from jaxdr import compare, kmeans, lasso, neighbors, pca, quality, som, toolkit, tsne, umap
from jaxdr._core.runtime import kinds
from jaxdr._core.values import transfer
from tests.method import table

(X,), KEY, LABELS = table(0), jax.random.key(0), np.arange(60) % 3
pytestmark = pytest.mark.xdist_group("kmeans")


def test_labels_index_a_frame():
    frame = pd.DataFrame(X + 500 * (np.arange(60) >= 40)[:, None])
    labels = kmeans.fit(frame, 2, key=KEY).labels
    is_late = labels == labels[-1]
    assert list(frame.iloc[is_late].index) == list(frame[is_late].index) == list(range(40, 60))
    assert sorted(frame.groupby(labels).size()) == sorted(Counter(labels).values()) == [20, 40]
    assert len(pl.from_numpy(X).filter(is_late)) == 20


CALLS = {
    "search": lambda x: neighbors.search(x, 5),
    "silhouette": lambda x: quality.silhouette(x, LABELS),
    "trustworthiness": lambda x: quality.trustworthiness(x, X[:, :2]),
    "pairwise": toolkit.pairwise,
    "eigenpairs": lambda x: toolkit.top_eigenpairs(toolkit.pairwise(x), 2),
    "graph": lambda x: toolkit.Graph.from_neighbors(neighbors.search(x, 5)).parts(),
    "affinities": lambda x: (tsne.affinities(x, 5.0), umap.affinities(x, 5).todense()),
    "streams": lambda x: pca.finish_stream(pca.update(pca.init_stream(x, 2), x)),
    "path": lambda x: lasso.path(x, X[:, 0], 5),
    "grid": lambda x: (som.u_matrix(grid := som.fit(x, (3, 3), key=KEY)), grid.positions),
    "report": lambda x: compare.embeddings(x, ["pca"])["pca"].model,
}


@pytest.mark.parametrize(
    "name", [pytest.param(each, marks=pytest.mark.exhaustive) for each in CALLS]
)
def test_other_functions_follow_their_rows(name):
    for rows, kind in ((X, np.ndarray | np.generic), (jnp.asarray(X), jax.Array)):
        leaves = jax.tree.leaves(CALLS[name](rows))
        assert leaves and all(isinstance(leaf, kind) for leaf in leaves)


def test_new_rows_decide_the_kind_whatever_the_model_holds():
    for model in (pca.fit(X), pca.fit(jnp.asarray(X))):
        for rows in (X, X.tolist(), pd.DataFrame(X), pl.from_numpy(X), sp.csr_array(X)):
            scores = pca.transform(model, rows)
            assert type(scores) is np.ndarray and scores.flags.writeable
        assert isinstance(pca.transform(model, jnp.asarray(X)), jax.Array)


def test_a_numpy_model_works_under_jit_as_an_argument_and_as_a_constant():
    model = kmeans.fit(X, 3, key=KEY)
    for labels in (
        jax.jit(kmeans.predict)(model, X),
        jax.jit(lambda: kmeans.predict(model, X))(),
        jax.vmap(lambda row: kmeans.predict(model, row[None])[0])(X),
    ):
        np.testing.assert_array_equal(labels, model.labels)


def test_a_model_sends_none_of_its_arrays_again(tmp_path):
    jaxdr.save(tmp_path / "model", model := pca.fit(X))
    for each in (model, jaxdr.load(tmp_path / "model")):
        assert kinds.to_jax(each).components is kinds.to_jax(each).components


def test_a_model_that_holds_the_users_own_array_follows_it():
    centers = np.array(X[:2], np.float32)
    model = dataclasses.replace(kmeans.fit(X, 2, key=KEY), centers=centers)
    assert kmeans.predict(model, X[:2]).tolist() == [0, 1]
    centers[:] = X[1::-1]
    assert kmeans.predict(model, X[:2]).tolist() == [1, 0]


def test_a_model_whose_dict_is_edited_follows_it():
    model = pca.fit(X)
    pca.transform(model, X)
    model.status.flags["non_finite"] = np.True_
    assert np.isnan(pca.transform(model, X)).all()


@pytest.mark.parametrize("values", [np.True_, np.int32(3), np.arange(6.0).reshape(2, 3).T[::2]])
@pytest.mark.parametrize("is_x64", [False, True])
def test_the_quick_transfer_is_jaxs_own(values, is_x64):
    with jax.enable_x64(is_x64):
        ours, theirs = transfer.to_device(values), jax.device_put(values)
        assert jax.typeof(ours) == jax.typeof(theirs)
    assert (ours.sharding, ours.committed) == (theirs.sharding, theirs.committed)
    np.testing.assert_array_equal(ours, theirs)


def test_a_models_arrays_cannot_change_behind_its_back():
    with pytest.raises(ValueError, match="read-only"):
        pca.fit(X).components[0] = 0


def test_a_dropped_model_frees_its_arrays():
    n_before = len(kinds._ORIGINALS)
    model = pca.fit(X)
    assert len(kinds._ORIGINALS) > n_before
    del model
    assert len(kinds._ORIGINALS) <= n_before
