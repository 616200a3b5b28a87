"""Copies of a row count as one neighbour, and few distinct rows keep their geometry."""

import functools

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import subspace_angles
from scipy.spatial.distance import cdist, pdist
from sklearn.manifold import Isomap, LocallyLinearEmbedding

from jaxdr import (
    diffusion_map,
    isomap,
    leiden,
    lle,
    neighbors,
    parametric,
    spectral_clustering,
    spectral_embedding,
    tsne,
    umap,
)
from tests.embedding.spectral.samples import assert_same_axes, cloud
from tests.oracles import assert_same_partition

pytestmark = [pytest.mark.exhaustive, pytest.mark.xdist_group("ties")]

KEY = jax.random.key(0)
both_ways = pytest.mark.parametrize("wrap", [lambda fit: fit, jax.jit], ids=["eager", "traced"])
may_warn = pytest.mark.filterwarnings("ignore::jaxdr.FitWarning")
TRIPLES = np.float32([[0, 0], [0, 1], [1, 0], [20, 20], [20, 21], [21, 20]])


def drawn(n_distinct, n=60):
    """n numbers under `n_distinct`, each at least once, in unequal counts and in no order."""
    rng = np.random.default_rng(0)
    odds = rng.dirichlet(np.full(n_distinct, 0.7))
    return rng.permutation(np.r_[0:n_distinct, rng.choice(n_distinct, n - n_distinct, p=odds)])


@pytest.mark.parametrize(
    "form", ["rows", "traced", "landmarks", "sparse", "precomputed", "ready graph"]
)
def test_isomap_gives_a_line_with_copies_exactly(form, kept_sparse):
    fit = functools.partial(isomap.fit, n_components=1, n_neighbors=4)
    for along in (np.r_[0:10, 4, 4], drawn(10, 12), drawn(3, 12)):
        x, new = np.float32(along[:, None]), np.float32([[0.2], [1.4], [1.7]])
        model = {
            "rows": fit,
            "traced": jax.jit(fit),
            "landmarks": functools.partial(fit, n_landmarks=5),
            "sparse": lambda x: fit(sp.csr_array(x)),
            "precomputed": lambda x: fit(cdist(x, x), metric="precomputed"),
            "ready graph": lambda x: fit(x, graph=neighbors.search(x, 4)),
        }[form](x)
        placed = isomap.transform(model, cdist(new, x) if form == "precomputed" else new)
        assert_same_axes(np.r_[model.embedding, placed], np.r_[x, new] - x.mean(), 1e-5)


def test_isomap_of_a_few_rows_with_many_copies_is_scikit_learns():
    x = TRIPLES.repeat(10, axis=0)
    with pytest.warns(Warning, match="connected components|sparsity"):
        expected = Isomap(n_neighbors=6).fit_transform(np.float64(x))
    np.testing.assert_allclose(
        pdist(isomap.fit(x, n_neighbors=6).embedding), pdist(expected), atol=1e-3
    )


@both_ways
def test_lle_of_copies_is_that_of_the_distinct_rows(wrap):
    rows, flat = drawn(30), cloud()[:40] * np.float32([1, 1, 0.05, 0, 0])
    model = wrap(functools.partial(lle.fit, n_neighbors=6))(flat[rows])
    y, peer = np.float64(model.embedding), LocallyLinearEmbedding(n_neighbors=6)
    np.testing.assert_allclose(np.c_[y.sum(axis=0), y.T @ y], np.eye(2, 3, 1), atol=1e-5)
    expected = np.r_[peer.fit_transform(np.float64(flat[:30]))[rows], peer.transform(flat[30:])]
    got = np.r_[y, lle.transform(model, flat[30:])]
    assert subspace_angles(got - got.mean(axis=0), expected - expected.mean(axis=0)).max() < 0.02


@both_ways
def test_a_sparse_walk_weighs_a_row_by_its_copies(wrap):
    settings = {"n_components": 19, "sigma": 3.0, "t": 2, "alpha": 0.5, "n_neighbors": 6}
    fit = wrap(functools.partial(diffusion_map.fit, **settings))
    for n_distinct in (20, 5, 2):
        rows, gaps = drawn(n_distinct), cdist(*[cloud()[:n_distinct]] * 2)
        is_listed = gaps <= np.sort(gaps)[:, min(6, n_distinct - 1), None]
        weights = (np.exp(-((gaps / 3) ** 2) / 2) * (is_listed | is_listed.T))[rows][:, rows]
        weights /= np.outer(weights.sum(1), weights.sum(1)) ** 0.5
        steps, stationary = weights / weights.sum(1)[:, None], weights.sum(1) / weights.sum()
        expected = cdist(*[steps @ steps / np.sqrt(stationary)] * 2)
        model = fit(cloud()[rows])
        np.testing.assert_allclose(cdist(model.embedding, model.embedding), expected, atol=2e-4)
        np.testing.assert_allclose(diffusion_map.distances(model), expected, atol=5e-3)
        np.testing.assert_allclose(model.stationary, stationary, rtol=1e-5)
        placed = diffusion_map.transform(model, cloud()[rows])
        np.testing.assert_allclose(placed, model.embedding, atol=1e-3)


def test_the_width_of_a_walk_on_few_distinct_rows_follows_their_units():
    x = cloud()[:4].repeat(15, axis=0)
    assert diffusion_map.fit(1000 * x).sigma == pytest.approx(1000 * pdist(x[::15]).mean(), 1e-5)


def equally_far():
    """Tables of 120 rows, whose 2 to 30 distinct ones are all equally far apart; and each row's."""
    for n_distinct in (2, 3, 12, 16, 17, 30):
        for rows in (np.arange(120) % n_distinct, drawn(n_distinct, 120)):
            yield 3 * np.eye(30, dtype=np.float32)[rows], rows


@may_warn
@both_ways
def test_equally_far_rows_with_copies_are_a_community_each(wrap):
    fit = wrap(functools.partial(leiden.fit, key=KEY))
    for x, rows in equally_far():
        model = fit(x)
        assert_same_partition(model.labels, rows)
        np.testing.assert_array_equal(leiden.predict(model, x), model.labels)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
def test_so_they_are_in_a_tiny_table_and_from_a_ready_graph(metric):
    rows = np.arange(30) % 10
    x = np.eye(10)[rows]
    for graph in (None, neighbors.search(x, 15, metric=metric)):
        assert_same_partition(leiden.fit(x, key=KEY, metric=metric, graph=graph).labels, rows)


MAPS = {
    "umap": functools.partial(umap.fit, key=KEY),
    "traced umap": jax.jit(functools.partial(umap.fit, key=KEY)),
    "tsne": functools.partial(tsne.fit, perplexity=5.0),
    "spectral_embedding": spectral_embedding.fit,
}


def distinct_places(y, rows):
    places = y[np.unique(rows, return_index=True)[1]]
    np.testing.assert_array_equal(y, places[rows])
    return places


@may_warn
@pytest.mark.parametrize("name", MAPS)
def test_a_map_keeps_equally_far_rows_apart_and_near_ones_near(name):
    for x, rows in equally_far():
        gaps = pdist(distinct_places(MAPS[name](x).embedding, rows))
        assert gaps.min() > 0.005 * gaps.max()
    for rows in (np.arange(120) % 6, drawn(6, 120)):
        places = distinct_places(
            MAPS[name](np.pad(TRIPLES, ((0, 0), (0, 28)))[rows]).embedding, rows
        )
        nearest = cdist(places, places.reshape(2, 3, 2).mean(axis=1)).argmin(axis=1)
        np.testing.assert_array_equal(nearest, np.arange(6) // 3)


def test_a_network_keeps_equally_far_rows_apart():
    rows = np.arange(60) % 12
    gaps = pdist(parametric.fit(np.eye(12)[rows], key=KEY, max_iter=100).embedding[:12])
    assert gaps.min() > 0.05 * gaps.max()


@both_ways
def test_spectral_clustering_of_few_distinct_rows_follows_their_distances(wrap):
    fit = wrap(functools.partial(spectral_clustering.fit, n_clusters=2, key=KEY))
    for rows in (np.arange(120) % 6, drawn(6, 120), np.arange(120) % 2 * 3, drawn(4, 120)):
        model = fit(TRIPLES[rows])
        assert model.status.ok
        assert_same_partition(model.labels, rows // 3)
        np.testing.assert_array_equal(
            spectral_clustering.predict(model, TRIPLES[rows]), model.labels
        )


@may_warn
@both_ways
def test_rows_that_are_all_equal_get_one_place_and_one_cluster(wrap):
    def results(x):
        return [
            tsne.fit(x, max_iter=20).embedding,
            spectral_embedding.fit(x, 2).embedding,
            lle.fit(x, 2).embedding,
            diffusion_map.fit(x, 2, n_neighbors=10).embedding,
            spectral_clustering.fit(x, 2, key=KEY).labels,
        ]

    for result in wrap(results)(np.ones((60, 4), np.float32)):
        assert np.isfinite(result).all() and (result == result[:1]).all()


@may_warn
@pytest.mark.exhaustive
def test_distances_that_are_all_0_give_one_place_and_one_cluster():
    distances = np.zeros((60, 60), np.float32)
    assert not np.ptp(tsne.fit(distances, metric="precomputed", max_iter=20).embedding, 0).any()
    assert not leiden.fit(distances, metric="precomputed", key=KEY).labels.any()
