"""With only the import changed, a call means what it means in scikit-learn."""

import inspect

import jax
import numpy as np
import pytest
import scipy.sparse
from sklearn import (
    cluster,
    decomposition,
    feature_selection,
    linear_model,
    manifold,
    mixture,
    neighbors,
    preprocessing,
)
from sklearn.base import clone
from sklearn.feature_extraction import text
from sklearn.metrics import adjusted_rand_score

import jaxdr
from jaxdr import estimators
from tests.method import table
from tests.selection.cases import regression
from tests.text.cases import counts

PACKAGES = cluster, decomposition, feature_selection, linear_model, manifold, mixture, neighbors
PEERS = {
    name: getattr(package, name)
    for package in (*PACKAGES, preprocessing, text)
    for name in estimators.__all__
    if hasattr(package, name)
}
X = np.random.default_rng(0).normal(size=(60, 5)) * 1.5 + 20 * np.eye(5)[np.arange(60) % 3]
NEW = table(1)[0][:8]
NOISE = np.random.default_rng(0).normal(size=(60, 5)) * [5, 4, 3, 2, 1] + 1
TEXTS = ["The cat saw a cat.", "The dog slept.", "A dog saw the other dog."]
exhaustive = pytest.mark.exhaustive


def both(name, *arguments, **settings):
    return getattr(estimators, name)(*arguments, **settings), PEERS[name](*arguments, **settings)


def assert_close(ours, theirs, up_to_sign=False):
    ours, theirs = (each.toarray() if hasattr(each, "toarray") else each for each in (ours, theirs))
    assert np.shape(ours) == np.shape(theirs)
    ours = ours * np.sign((ours * theirs).sum(axis=0)) if up_to_sign else ours
    np.testing.assert_allclose(ours, theirs, atol=2e-3 * np.nanmax(np.abs(theirs)) + 1e-9)


@pytest.mark.parametrize("name", PEERS)
def test_a_class_has_its_peers_arguments_and_defaults(name):
    ours, theirs = (
        inspect.signature(each).parameters for each in (vars(estimators)[name], PEERS[name])
    )
    for argument, each in theirs.items():
        if str(each.default) not in ("deprecated", "warn") and each.default is not each.empty:
            assert ours[argument].default == each.default, argument
    by_position = [key for key, each in theirs.items() if each.kind == each.POSITIONAL_OR_KEYWORD]
    assert list(ours)[: len(by_position)] == by_position


@pytest.mark.parametrize("name", [name for name in estimators.__all__ if "Vectorizer" not in name])
def test_an_argument_that_is_not_honoured_is_refused_by_name(name):
    cls = getattr(estimators, name)
    assert {*cls._solver_only, *cls._refused} <= cls().get_params().keys()
    for argument in cls._refused:
        with pytest.raises(ValueError, match=f"has no {argument}=0.37"):
            cls(**{argument: 0.37}).fit(*regression(0)[: 1 + (name == "Lasso")])


def case(name, settings, attributes="", marks=exhaustive):
    return pytest.param(name, settings, attributes.split(), id=f"{name}{settings}", marks=marks)


OF_PCA = "explained_variance_ explained_variance_ratio_ singular_values_"


@pytest.mark.parametrize(
    ("name", "settings", "attributes"),
    [
        case("StandardScaler", {"with_mean": False}, "mean_ var_ scale_ n_samples_seen_", ()),
        case("StandardScaler", {"with_std": False}, "mean_", ()),
        case("PCA", {}, f"{OF_PCA} n_components_ noise_variance_ n_samples_", ()),
        case("PCA", {"n_components": 0.8, "whiten": True}, f"{OF_PCA} noise_variance_"),
        case("TruncatedSVD", {"algorithm": "arpack"}, OF_PCA),
        case("IncrementalPCA", {"batch_size": 20}, f"{OF_PCA} var_ mean_ n_samples_seen_"),
        case("KernelPCA", {}, "eigenvalues_"),
        *(
            case("KernelPCA", {"n_components": 2, "kernel": kernel, "gamma": 0.02}, "eigenvalues_")
            for kernel in ("rbf", "poly", "cosine")
        ),
        case("Isomap", {"n_neighbors": 6, "p": 1}, "dist_matrix_"),
        case("LocallyLinearEmbedding", {"n_neighbors": 12, "reg": 0.1}),
    ],
)
def test_a_transformer_gives_its_peers_result(name, settings, attributes):
    ours, peer = both(name, **settings)
    assert_close(ours.fit_transform(NOISE), peer.fit_transform(NOISE), up_to_sign=True)
    assert_close(ours.transform(NOISE[:8] + 1), peer.transform(NOISE[:8] + 1), up_to_sign=True)
    for attribute in attributes:
        assert_close(getattr(ours, attribute), getattr(peer, attribute))


def test_the_scaler_passes_nan_through_and_learns_in_batches():
    x = np.where(np.eye(60, 5), np.nan, NOISE)
    for scaler in (pair := both("StandardScaler")):
        scaler.partial_fit(x).partial_fit(2 * x, sample_weight=np.arange(60.0))
    assert_close(*(scaler.transform(x) for scaler in pair))
    assert_close(*(scaler.n_samples_seen_ for scaler in pair))


@exhaustive
def test_the_scaler_learns_timestamps_one_row_at_a_time():
    x = np.c_[1.7e9 + 20 * np.float64(NOISE[:, 0]), np.resize([0.1 + 0.2, 0.3], len(NOISE))]
    ours, peer = both("StandardScaler")
    for row in x:
        ours.partial_fit(row[None])
    np.testing.assert_allclose(ours.scale_, peer.fit(x).scale_, rtol=1e-6)
    assert_close(ours.transform(x), peer.transform(x))


@exhaustive
def test_pca_has_the_probabilistic_model():
    ours, peer = (each.fit(NOISE) for each in both("PCA", 2))
    assert_close(ours.get_covariance(), peer.get_covariance())
    assert_close(ours.score_samples(NEW), peer.score_samples(NEW))


@exhaustive
def test_the_spectral_embedding_is_that_of_its_peers_graph():
    ours, peer = (each.fit(NOISE) for each in both("SpectralEmbedding", random_state=0))
    assert_close(ours.affinity_matrix_, peer.affinity_matrix_)
    unit = [each.embedding_ / np.linalg.norm(each.embedding_, axis=0) for each in (ours, peer)]
    assert_close(*unit, up_to_sign=True)


@pytest.mark.parametrize(
    ("name", "settings", "attributes"),
    [
        case(
            "AgglomerativeClustering",
            {"n_clusters": None, "distance_threshold": 30},
            "distances_ n_clusters_",
            (),
        ),
        case("AgglomerativeClustering", {"metric": "chebyshev", "linkage": "average"}),
        case(
            "DBSCAN", {"eps": 5, "metric": "minkowski", "p": 3}, "core_sample_indices_ components_"
        ),
        case("HDBSCAN", {"copy": True, "cluster_selection_method": "leaf", "min_cluster_size": 12}),
        case("MiniBatchKMeans", {"n_clusters": 3, "random_state": 0, "n_init": 3}),
        case(
            "SpectralClustering",
            {"n_clusters": 3, "gamma": 0.01, "random_state": 0},
            "affinity_matrix_",
        ),
    ],
)
def test_a_clustering_gives_its_peers_result(name, settings, attributes):
    ours, peer = both(name, **settings)
    assert adjusted_rand_score(ours.fit_predict(X), peer.fit_predict(X)) == 1
    assert peer.labels_.max() > 0
    for attribute in attributes:
        assert_close(getattr(ours, attribute), getattr(peer, attribute))


@exhaustive
@pytest.mark.parametrize("epsilon", [0.0, 5.0])
def test_hdbscan_may_find_a_single_cluster(epsilon):
    settings = {"allow_single_cluster": True, "cluster_selection_epsilon": epsilon}
    ours, peer = both("HDBSCAN", 20, 2, copy=True, **settings)
    np.testing.assert_array_equal(ours.fit_predict(NOISE), peer.fit_predict(NOISE))
    assert peer.labels_.max() == 0


@exhaustive
def test_hdbscan_has_the_hdbscan_packages_trees():
    from scipy.cluster import hierarchy

    ours = estimators.HDBSCAN(12, 1, store_centers="both").fit(X)
    heights = hierarchy.linkage(X, "single")[:, 2]
    assert_close(ours.single_linkage_tree_.to_numpy()[:, 2], heights)
    assert_close(np.sort(ours.minimum_spanning_tree_.to_numpy()[:, 2]), heights)
    tree = ours.condensed_tree_.to_pandas()
    assert sorted(tree.child[tree.child_size == 1]) == list(range(60))
    assert len(ours.exemplars_) == len(ours.cluster_persistence_) == len(ours.medoids_) == 3
    assert 0.5 < ours.relative_validity_ <= 1
    np.testing.assert_array_equal(ours.predict(ours.centroids_), range(3))


@exhaustive
def test_kmeans_learns_in_batches():
    ours = estimators.MiniBatchKMeans(3, random_state=0, n_init=3)
    for seed in range(3):
        ours.partial_fit(X[np.random.default_rng(seed).permutation(60)])
    assert -ours.score(X) == pytest.approx(cluster.KMeans(3, n_init=5).fit(X).inertia_, 1e-3)


@pytest.mark.parametrize(
    "form",
    ["full", *(pytest.param(each, marks=exhaustive) for each in ("tied", "diag", "spherical"))],
)
@pytest.mark.xdist_group("gaussian_mixture")
def test_a_mixture_has_its_peers_criteria_and_samples_itself(form):
    ours, peer = (
        each.fit(X)
        for each in both("GaussianMixture", 3, covariance_type=form, reg_covar=0.1, random_state=0)
    )
    for method in ("aic", "bic", "score"):
        assert getattr(ours, method)(X) == pytest.approx(getattr(peer, method)(X), 1e-4)
    order = slice(None) if form == "tied" else ours.predict(peer.means_)
    assert_close(ours.precisions_cholesky_[order], peer.precisions_cholesky_)
    rows, labels = ours.sample(60)
    np.testing.assert_array_equal(ours.predict(rows), labels)


@pytest.mark.xdist_group("isomap")
def test_neighbours_within_a_radius_and_as_graphs():
    ours, peer = (each.fit(NOISE) for each in both("NearestNeighbors", n_neighbors=6, radius=9.0))
    assert_close(ours.kneighbors_graph(), peer.kneighbors_graph())
    assert_close(*(each.radius_neighbors_graph(mode="distance") for each in (ours, peer)))
    found = (each.radius_neighbors(NOISE[:8] + 1, sort_results=True)[1] for each in (ours, peer))
    assert [*map(list, next(found))] == [*map(list, next(found))]


@pytest.mark.xdist_group("tfidf")
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"sublinear_tf": True, "smooth_idf": False, "stop_words": "english"},
        {"binary": True, "ngram_range": (1, 2), "norm": "l1", "use_idf": False},
        {"analyzer": "char_wb", "ngram_range": (2, 2)},
        {"vocabulary": ["dog", "cat", "bird"]},
    ],
    ids=str,
)
def test_the_vectorizer_gives_its_peers_weights(settings):
    ours, peer = both("TfidfVectorizer", **settings)
    assert_close(ours.fit_transform(TEXTS), peer.fit_transform(TEXTS))
    assert_close(*(each.transform(["a bird saw the cat"]) for each in (ours, peer)))
    assert ours.vocabulary_ == peer.vocabulary_


@exhaustive
@pytest.mark.parametrize("settings", [{}, {"alpha_W": 0.05, "l1_ratio": 0.5}], ids=str)
def test_nmf_reaches_its_peers_error(settings):
    ours, peer = (
        each.fit(np.abs(NOISE)) for each in both("NMF", 2, tol=1e-6, max_iter=3000, **settings)
    )
    assert ours.reconstruction_err_ == pytest.approx(peer.reconstruction_err_, 5e-3)


@exhaustive
def test_ldas_bound_is_its_peers_for_the_same_topics():
    (x,), (ours, peer) = counts(0), both("LatentDirichletAllocation", 3, random_state=0)
    assert ours.fit(x).perplexity(x) < 1.05 * peer.fit(x).perplexity(x)
    peer.components_, peer.exp_dirichlet_component_ = map(
        np.float64, (ours.components_, ours.exp_dirichlet_component_)
    )
    assert ours.score(x) == pytest.approx(peer.score(np.float64(x)), 2e-3)
    assert ours.components_.sum() == pytest.approx(x.sum() + x.shape[1], 1e-3)
    assert clone(ours).partial_fit(x).partial_fit(x).transform(x).shape == (len(x), 3)


@exhaustive
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_the_lasso_of_two_targets_without_an_intercept(form):
    x, y = NOISE, NOISE @ [1, 0, 2, 0, 0] + 5
    ours, peer = (
        each.fit(form(x), np.c_[y, 3 - y]) for each in both("Lasso", fit_intercept=False, tol=1e-6)
    )
    assert_close(ours.coef_, peer.coef_)
    assert_close(ours.predict(x), peer.predict(x))


@exhaustive
@pytest.mark.parametrize(
    "settings", [{}, {"tol": 0.01}, {"direction": "backward", "n_features_to_select": 0.6}], ids=str
)
def test_the_selector_picks_its_peers_columns(settings):
    pair = both("SequentialFeatureSelector", linear_model.LinearRegression(), **settings)
    np.testing.assert_array_equal(*(each.fit(*regression(0)).get_support() for each in pair))


@pytest.mark.xdist_group("umap")
def test_umap_counts_the_row_itself_and_is_supervised_by_y(monkeypatch):
    monkeypatch.setattr(jaxdr.umap, "fit", lambda x, **given: given)
    monkeypatch.setattr(estimators.UMAP, "_keep", lambda self, given: given)
    given = estimators.UMAP(n_epochs=30, repulsion_strength=2).fit(X, y := np.arange(60) % 2)
    assert (given["n_neighbors"], given["max_iter"], given["negative_sample_rate"]) == (14, 30, 10)
    assert given["labels"] is y


@exhaustive
@pytest.mark.xdist_group("umap")
def test_umap_gives_one_map_for_a_start_in_any_units():
    start = np.round(NOISE[:, :2] * 8)  # whole numbers, so that each change of units is exact
    maps = [
        estimators.UMAP(init=each, n_epochs=30, random_state=0).fit_transform(X)
        for each in (start, start * 2**10 + 2**40, start / 2**20)
    ]
    assert np.abs(maps[0]).max() < 50
    for other in maps[1:]:
        assert_close(other, maps[0])


@pytest.mark.xdist_group("pca")
@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_bfloat16_rows_and_a_densified_matrix_are_accepted():
    (x,) = table(0)  # whole numbers up to 255, which bfloat16 holds
    expected = decomposition.PCA(2).fit(x).explained_variance_
    halves = x.astype(jax.numpy.bfloat16)
    for rows in halves, jax.device_put(halves), scipy.sparse.csr_matrix(x).todense():
        ours = estimators.PCA(2).fit(rows)
        assert_close(ours.explained_variance_, expected)
        assert_close(ours.transform(rows), ours.fit_transform(x))


@exhaustive
def test_the_advice_for_sparse_rows_under_hamming_works():
    x = scipy.sparse.csr_matrix(X > 10)
    ours, peer = both("DBSCAN", 0.1, metric="hamming")
    with pytest.raises(TypeError, match=r"Pass x\.toarray\(\)"):
        ours.fit(x)
    assert adjusted_rand_score(*(each.fit_predict(x.toarray()) for each in (ours, peer))) == 1


@exhaustive
def test_hdbscan_takes_the_hdbscan_packages_way_of_saying_no_limit():
    labels = estimators.HDBSCAN(12, max_cluster_size=0).fit_predict(X)
    assert adjusted_rand_score(labels, np.arange(60) % 3) == 1
    with pytest.raises(ValueError, match="has no max_cluster_size=15"):
        estimators.HDBSCAN(12, max_cluster_size=15).fit(X)


@exhaustive
def test_small_integers_do_not_wrap_around():
    x = scipy.sparse.csr_array(np.uint8(table(0)[0]))
    pair = both("Lasso", fit_intercept=False, tol=1e-6, max_iter=10**5)
    assert_close(*(each.fit(x, x @ [1.0, 0, 2, 0, 0]).coef_ for each in pair))
    weights = np.uint8(np.where(np.arange(60)[:, None] % 3 == np.arange(60) % 3, 128, 1))
    ours = estimators.SpectralClustering(3, affinity="precomputed", random_state=0).fit(weights)
    np.testing.assert_array_equal(ours.affinity_matrix_, weights)
