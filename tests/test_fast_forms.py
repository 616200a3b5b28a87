"""Each method on optimised XLA code, at a size at which it takes its fast form."""

import functools

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn import cluster, feature_extraction, linear_model, mixture, preprocessing
from sklearn.datasets import make_swiss_roll
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import jaxdr
from tests.method import all_methods

KEY = jax.random.key(0)
CHECKS = {}


def checks(*names):
    def register(check):
        CHECKS.update({name: functools.partial(check, getattr(jaxdr, name)) for name in names})
        return check

    return register


def blobs(n, width=16):
    rng, classes = np.random.default_rng(0), np.arange(n) % 5
    x = 4 * rng.normal(size=(5, width))[classes] + rng.normal(size=(n, width))
    return np.float32(x), classes


def documents(n=3000):
    rng, topics = np.random.default_rng(0), np.arange(n) % 5
    odds = 0.002 + 0.2 * (np.arange(1000) // 200 == topics[:, None])
    return sp.csr_array(np.float32(rng.poisson(odds))), topics


def assert_keeps_classes(y, classes):
    assert KNeighborsClassifier().fit(y[::2], classes[::2]).score(y[1::2], classes[1::2]) > 0.99


@checks("standardize")
def scaling(module):
    x = blobs(100_000)[0] + 1000
    expected = preprocessing.scale(np.float64(x))
    np.testing.assert_allclose(module.fit(x).data, expected, atol=1e-3)


@checks("pca", "classical_scaling")
def principal_axes(module):
    x = blobs(2500, 2200)[0]
    centered = np.float64(x) - x.mean(axis=0, dtype=float)
    expected = np.linalg.eigvalsh(centered.T @ centered)[:-3:-1]
    np.testing.assert_allclose(np.square(module.fit(x).embedding).sum(axis=0), expected, rtol=1e-4)


@checks("kernel_pca")
def kernel_axes(module):
    x = blobs(3000)[0]
    gram = preprocessing.KernelCenterer().fit_transform(rbf_kernel(np.float64(x), gamma=1 / 200))
    got = np.square(module.fit(x, sigma=10.0).embedding).sum(axis=0)
    np.testing.assert_allclose(got, np.linalg.eigvalsh(gram)[:-3:-1], rtol=1e-3)


@checks("isomap", "lle", "diffusion_map", "spectral_embedding")
def unrolling(module):
    x, along = make_swiss_roll(6000, random_state=0)
    y = module.fit(x, n_neighbors=12).embedding
    assert max(abs(spearmanr(axis, along)[0]) for axis in y.T) > 0.99


def hierarchy(n):
    """Clusters within clusters, four deep, which touch. The smallest have some 26 rows."""
    rng, rows = np.random.default_rng(0), np.arange(n)
    levels = enumerate([1, 0.6, 0.45, 0.35], 1)
    x = sum(scale * rng.normal(size=(6**depth, 16))[rows % 6**depth] for depth, scale in levels)
    return np.float32(x + 0.35 * rng.normal(size=(n, 16)))


def kept_neighbors(x, y, new_x, new_y):
    """The share of the new rows' 15 nearest rows that are among their 15 nearest on the map."""
    true, shown = (
        NearestNeighbors(n_neighbors=15).fit(rows).kneighbors(new, return_distance=False)
        for rows, new in ((x, new_x), (y, new_y))
    )
    return (true[:, :, None] == shown[:, None]).any(axis=2).mean()


# `kept_neighbors` of the first 3,000 training rows and of the new rows, as in `maps`, for
# openTSNE 1.0.4's TSNE(random_state=0) and umap-learn 0.6.1's UMAP(n_neighbors=16, random_state=0).
# The PCA start alone scores 0.09, and the spectral start 0.26.
PEERS_MAPS = {jaxdr.tsne: (0.625, 0.556), jaxdr.umap: (0.476, 0.422)}


@checks("tsne", "umap")
def maps(module):
    x, new = np.split(hierarchy(37_000), [34_000])
    model = module.fit(x, key=KEY, max_iter=200)
    y, placed = model.embedding, module.transform(model, new)
    scores = kept_neighbors(x, y, x[:3000], y[:3000]), kept_neighbors(x, y, new, placed)
    np.testing.assert_array_less(0.93 * np.array(PEERS_MAPS[module]), scores)


@checks("sammon")
def distances(module):
    x = blobs(2500)[0]
    model = module.fit(x)
    given, mapped = pdist(x), pdist(model.embedding)
    assert model.loss == pytest.approx(((given - mapped) ** 2 / given).sum() / given.sum(), 1e-3)
    assert model.loss < 0.1


@checks("autoencoder", "parametric", "som")
def codes(module):
    x, classes = blobs(20_000)
    assert_keeps_classes(module.fit(x, key=KEY).embedding, classes)


@checks("nmf", "lda")
def topics(module):
    counts, classes = documents()
    model = module.fit(counts, 5, key=KEY)
    shares = model.embedding if module is jaxdr.nmf else model.document_topics
    assert adjusted_rand_score(classes, shares.argmax(axis=1)) > 0.99


@checks("tfidf")
def weighting(module):
    counts = documents(20_000)[0]
    expected = feature_extraction.text.TfidfTransformer().fit_transform(counts)
    assert abs(module.fit(counts).weights.to_scipy() - expected).max() < 1e-5


@checks("kmeans")
def centers(module):
    x = blobs(40_000)[0]
    peer = cluster.KMeans(20, init=x[:20], tol=0, max_iter=1000).fit(np.float64(x))
    model = module.fit(x, 20, init=x[:20], tol=0.0, max_iter=1000)
    assert model.loss == pytest.approx(peer.inertia_, rel=1e-3)


@checks("gaussian_mixture")
def density(module):
    x = blobs(40_000)[0]
    peer = mixture.GaussianMixture(5, random_state=0).fit(np.float64(x))
    logs = module.log_density(module.fit(x, 5, key=KEY), x)
    np.testing.assert_allclose(logs, peer.score_samples(np.float64(x)), atol=0.01)


@checks("dbscan")
def cores(module):
    x = np.round(100 * blobs(30_000, 3)[0])
    peer, model = cluster.DBSCAN(20.5).fit(x), module.fit(x, 20.5)
    inner = peer.core_sample_indices_
    np.testing.assert_array_equal(model.labels < 0, peer.labels_ < 0)
    assert adjusted_rand_score(peer.labels_[inner], model.labels[inner]) == 1


@checks("auto_clustering", "hdbscan", "hierarchical", "leiden", "spectral_clustering")
def partitions(module):
    x, classes = blobs(12_000 if module is jaxdr.hierarchical else 34_000)
    settings = {
        jaxdr.hdbscan: {"min_cluster_size": 50, "min_samples": 10},
        jaxdr.hierarchical: {"n_clusters": 5},
        jaxdr.auto_clustering: {"key": KEY},
        jaxdr.leiden: {"resolution": 0.2, "key": KEY},
        jaxdr.spectral_clustering: {"n_clusters": 5, "key": KEY},
    }
    assert adjusted_rand_score(classes, module.fit(x, **settings[module]).labels) > 0.999


@checks("lasso", "greedy")
def selections(module):
    rng = np.random.default_rng(0)
    x = np.float32(rng.normal(size=(5000, 600)))
    y = np.float32(x[:, [3, 200, 511]] @ [2, -1, 3] + rng.normal(size=5000))
    if module is jaxdr.greedy:
        assert np.flatnonzero(module.fit(x, y, 3).coef).tolist() == [3, 200, 511]
    else:
        peer = linear_model.Lasso(0.02, tol=1e-8).fit(np.float64(x), y)
        got = module.fit(x, y, 0.02, standardize=False).coef
        np.testing.assert_allclose(got, peer.coef_, atol=1e-3)


@pytest.mark.exhaustive
@pytest.mark.tuned
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in all_methods()]
)
def test_the_code_that_large_data_gets_is_right(name):
    CHECKS[name]()


@pytest.mark.exhaustive
@pytest.mark.tuned
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in all_methods()]
)
def test_so_is_the_code_that_an_accelerator_gets(name, accelerator):
    CHECKS[name]()
