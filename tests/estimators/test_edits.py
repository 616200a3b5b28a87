"""Users set fitted attributes, change their arrays, and subclass. The peer shows what follows."""

import copy
import dataclasses
import pickle

import cloudpickle
import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import scipy.stats
from scipy.spatial.distance import cdist
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import jaxdr
from jaxdr import estimators
from tests.estimators.test_checks import SMALL_SETTINGS
from tests.estimators.test_peers import NOISE, PEERS, TEXTS, X, assert_close, both
from tests.method import table
from tests.selection.cases import regression
from tests.text.cases import counts

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*before it converged:jaxdr.FitWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)
exhaustive, group = pytest.mark.exhaustive, pytest.mark.xdist_group
ROWS, Y = np.float64(table(0)[0]), NOISE @ [1, 0, 2, 0, 0] + 5
MIXTURE = "weights_ means_ covariances_ precisions_cholesky_"
TOPICS = "components_ exp_dirichlet_component_"


def scaled(estimator, names):
    for name in names:
        getattr(estimator, name)[0] *= 1.5


def reversed_(estimator, names):
    for name in names:
        setattr(estimator, name, getattr(estimator, name)[::-1].copy())


def shortened(estimator, names):
    for name in names:
        setattr(estimator, name, getattr(estimator, name)[1:].copy())


def case(name, settings, names, methods, edits, data=(ROWS,), marks=exhaustive):
    given = name, settings, data, names.split(), methods.split()
    return [
        pytest.param(*given, edit, id=f"{name}-{settings}-{names}-{edit.__name__}", marks=marks)
        for edit in edits
    ]


SAME, ANY = (scaled, reversed_), (scaled, reversed_, shortened)
THERE_AND_BACK, OF_MIXTURE = "transform inverse_transform", "predict predict_proba score bic"
K3, G3 = ({size: 3, "random_state": 0} for size in ("n_clusters", "n_components"))


def results(estimator, methods, x):
    if "inverse_transform" in methods:
        yield estimator.inverse_transform(np.ones_like(estimator.transform(x), float))
    yield from (getattr(estimator, name)(x) for name in methods if name != "inverse_transform")


@pytest.mark.parametrize(
    ("name", "settings", "data", "names", "methods", "edit"),
    [
        *case("KMeans", K3, "cluster_centers_", "predict score", SAME, marks=group("kmeans")),
        *case("KMeans", K3, "cluster_centers_", "predict transform score", [shortened]),
        *case("StandardScaler", {}, "mean_ scale_", THERE_AND_BACK, SAME, marks=group("pca")),
        *case("PCA", {"n_components": 2}, "mean_", "transform", SAME, marks=group("pca")),
        *case("PCA", {"n_components": 3}, "components_", THERE_AND_BACK, ANY),
        *case("PCA", {"n_components": 3}, "explained_variance_", "score_samples", SAME),
        *case("PCA", {"whiten": True}, "components_ explained_variance_", THERE_AND_BACK, ANY),
        *case("IncrementalPCA", {}, "components_", THERE_AND_BACK, ANY),
        *case("TruncatedSVD", {"n_components": 3}, "components_", THERE_AND_BACK, ANY),
        *case(
            "NMF",
            {"n_components": 3, "tol": 1e-7, "max_iter": 5000},
            "components_",
            THERE_AND_BACK,
            ANY,
        ),
        *case("GaussianMixture", G3, MIXTURE, OF_MIXTURE, ANY),
        *case("GaussianMixture", G3, "precisions_cholesky_", OF_MIXTURE, SAME),
        *(
            each
            for form in ("diag", "spherical", "tied")
            for each in case(
                "GaussianMixture",
                G3 | {"covariance_type": form},
                "weights_ means_" + " precisions_cholesky_" * (form != "tied"),
                OF_MIXTURE,
                [scaled, shortened],
            )
        ),
        *case("Lasso", {}, "coef_", "predict", SAME, (NOISE, Y), marks=group("lasso")),
        *case("Lasso", {}, "coef_ intercept_", "predict", ANY, (NOISE, np.c_[Y, -Y, 3 * Y])),
        *case("TfidfTransformer", {}, "idf_", "transform", SAME, counts(0), marks=group("tfidf")),
        *case(
            "SequentialFeatureSelector",
            {"estimator": linear_model.LinearRegression()},
            "support_",
            "transform",
            [reversed_],
            (NOISE, Y),
        ),
    ],
)
def test_predictions_follow_an_edit_as_the_peers_do(name, settings, data, names, methods, edit):
    ours, peer = (each.fit(*data) for each in both(name, **settings))
    # The two start from the same values, since signs and the order of clusters are arbitrary.
    for attribute in {*names, *MIXTURE.split(), "components_"} & set(vars(peer)):
        kind = getattr(peer, attribute).dtype
        setattr(peer, attribute, np.array(getattr(ours, attribute), kind))
    x = data[0][:8]
    before = [*results(ours, methods, x)]
    for each in ours, peer:
        edit(each, names)
    if name == "NMF":
        peer.n_components = "auto"
    if name == "GaussianMixture":  # by which its criteria count the parameters
        peer.n_components = len(peer.means_)
    expected = [*results(peer, methods, x)]
    for each in ours, pickle.loads(pickle.dumps(ours)):
        for got, wanted in zip(results(each, methods, x), expected, strict=True):
            assert_close(got, wanted)
    if edit is scaled and name != "KMeans":
        with pytest.raises(AssertionError):
            np.testing.assert_allclose(*(dense(each[-1]) for each in (before, expected)), 1e-4)


def dense(values):
    return values.toarray() if scipy.sparse.issparse(values) else values


@pytest.mark.parametrize(
    ("name", "settings", "data", "names", "methods", "_"),
    [
        *case("KMeans", K3, "cluster_centers_", "predict transform", [scaled]),
        *case("StandardScaler", {}, "mean_ scale_", THERE_AND_BACK, [scaled]),
        *case("StandardScaler", {"with_std": False}, "mean_", "transform", [scaled]),
        *case("PCA", {"n_components": 2}, "components_ mean_", THERE_AND_BACK, [scaled]),
        *case("TruncatedSVD", {}, "components_", THERE_AND_BACK, [scaled]),
        *(
            case(
                "NMF",
                {"n_components": 2, "tol": 1e-7, "max_iter": 5000} | more,
                "components_",
                "transform",
                [scaled],
            )[0]
            for more in (
                {},
                {"alpha_W": 2.0, "l1_ratio": 0.5},
            )
        ),
        *case("GaussianMixture", G3, MIXTURE, OF_MIXTURE, [scaled]),
        *case("Lasso", {}, "coef_ intercept_", "predict", [scaled], (NOISE, Y)),
        *case("TfidfTransformer", {}, "idf_", "transform", [scaled], counts(0)),
        *case(
            "LatentDirichletAllocation",
            {"n_components": 3, "random_state": 0, "mean_change_tol": 1e-6},
            f"{TOPICS} doc_topic_prior_ topic_word_prior_",
            "transform score",
            [scaled],
            counts(0),
        ),
    ],
)
def test_a_peers_attributes_stand_for_a_fit(name, settings, data, names, methods, _):
    ours, peer = both(name, **settings)
    peer.fit(*data)
    for attribute in names:
        setattr(ours, attribute, getattr(peer, attribute))
    x = np.float64(data[0][:8])
    for got, wanted in zip(results(ours, methods, x), results(peer, methods, x), strict=True):
        assert_close(got, wanted)


@group("tfidf")
def test_a_vectorizer_takes_a_vocabulary_and_an_idf_without_a_fit():
    pair = both("TfidfVectorizer", vocabulary=["cat", "dog", "saw"], norm="l1")
    for each in pair:
        each.idf_ = np.array([1.0, -2.0, 3.0])
        each.idf_[0] = 4
    assert_close(*(each.transform(TEXTS) for each in pair))
    with pytest.raises(ValueError, match="idf_"):
        pair[0].idf_ = np.ones(2)


@exhaustive
def test_a_mixture_follows_its_covariances_alone(tmp_path):
    ours = estimators.GaussianMixture(3, random_state=0).fit(ROWS)
    ours.covariances_ *= 4
    parts = zip(ours.weights_, ours.means_, ours.covariances_, strict=True)
    densities = sum(w * scipy.stats.multivariate_normal(m, c).pdf(ROWS) for w, m, c in parts)
    np.testing.assert_allclose(ours.score_samples(ROWS), np.log(densities), 1e-4)
    jaxdr.save(tmp_path / "model.npz", ours.model_)
    saved = jaxdr.gaussian_mixture.log_density(jaxdr.load(tmp_path / "model.npz"), ROWS)
    np.testing.assert_allclose(saved, np.log(densities), 1e-4)
    ours.covariances_[0] *= -1
    with pytest.raises(ValueError, match="covariances_"):
        ours.predict(ROWS)


@exhaustive
@pytest.mark.parametrize(
    ("name", "settings"),
    [("KernelPCA", {"kernel": "rbf", "gamma": 0.01}), ("Isomap", {"n_neighbors": 8})],
)
def test_a_kernel_map_follows_its_eigenvectors(name, settings):
    ours, peer = (each.fit(NOISE) for each in both(name, n_components=3, **settings))
    for each in ours, peer:
        axes = getattr(each, "kernel_pca_", each)
        axes.eigenvectors_ = axes.eigenvectors_[:, :2] * np.sign(axes.eigenvectors_[0, :2]) + 0.1
        axes.eigenvalues_ = 4 * axes.eigenvalues_[:2]
    ours = pickle.loads(pickle.dumps(ours))
    assert_close(ours.transform(NOISE[:8] + 1), peer.transform(NOISE[:8] + 1))
    if name == "Isomap":
        for each in ours, peer:
            each.dist_matrix_ *= 2
        assert_close(ours.transform(NOISE[:8] + 1), peer.transform(NOISE[:8] + 1))


@exhaustive
def test_topics_can_be_reordered_dropped_and_learned_on():
    (x,) = counts(0)
    ours = estimators.LatentDirichletAllocation(3, random_state=0, total_samples=len(x)).fit(x)
    mixes, unedited = ours.transform(x), copy.deepcopy(ours)
    reversed_(ours, TOPICS.split())
    assert_close(ours.transform(x), mixes[:, ::-1])
    assert ours.bound_ == pytest.approx(unedited.bound_)
    assert_close(ours.partial_fit(x).components_, unedited.partial_fit(x).components_[::-1])
    shortened(ours, TOPICS.split())
    assert ours.transform(x).shape == ours.partial_fit(x).transform(x).shape == (len(x), 2)


@exhaustive
@pytest.mark.parametrize(
    ("name", "settings", "names", "result"),
    [
        (
            "MiniBatchKMeans",
            {"n_clusters": 3, "reassignment_ratio": 0},
            "cluster_centers_",
            "cluster_centers_",
        ),
        ("StandardScaler", {}, "mean_ var_", "scale_"),
        ("IncrementalPCA", {}, "mean_ singular_values_ components_", "explained_variance_"),
    ],
)
def test_partial_fit_goes_on_from_an_edit(name, settings, names, result):
    means = np.array([X[each::3].mean(axis=0) for each in range(3)])
    pair = both(name, **settings | ({"init": means, "n_init": 1} if "KMeans" in name else {}))
    for each in pair:
        scaled(each.partial_fit(X), names.split())
        each.partial_fit(X + 1)
    assert_close(*(getattr(each, result) for each in pair))


@exhaustive
def test_partial_fit_keeps_running_means():
    ours = estimators.MiniBatchKMeans(1, random_state=0).partial_fit(np.zeros((1000, 1)))
    for _ in range(20):
        ours.partial_fit(np.ones((10, 1)))
    assert ours.cluster_centers_.item() == pytest.approx(200 / 1200, 1e-5)
    ours = estimators.MiniBatchKMeans(2, init=[[0], [10]])
    ours.fit([[0], [10]], sample_weight=[7, 3])
    ours.cluster_centers_ = ours.cluster_centers_[1:]
    assert ours.partial_fit([[14]]).cluster_centers_.item() == pytest.approx(11)


def small(name, base=None):
    cls = base or getattr(estimators, name)
    seeded = (
        {"random_state": 0} if "random_state" in getattr(estimators, name)().get_params() else {}
    )
    own = {"DBSCAN": {"eps": 5}, "SpectralClustering": {"gamma": 0.01}}.get(name, {})
    return cls(**SMALL_SETTINGS.get(name, {}) | seeded | own)


@exhaustive
@pytest.mark.parametrize(
    "name", ["DBSCAN", "HDBSCAN", "AgglomerativeClustering", "Leiden", "SpectralClustering"]
)
@pytest.mark.filterwarnings("ignore::jaxdr.FitWarning")
def test_predict_follows_renumbered_clusters(name):
    ours = small(name).fit(X)
    before, numbers = ours.predict(X), np.append(100 - 7 * np.arange(12), -1)
    ours.labels_[:] = numbers[ours.labels_]
    assert len(set(before)) > 1
    np.testing.assert_array_equal(ours.predict(X), numbers[before])
    ours.labels_ = ours.labels_[1:]
    with pytest.raises(ValueError, match="labels_"):
        ours.predict(X)


@exhaustive
@pytest.mark.parametrize(
    "name", ["TSNE", "UMAP", "Sammon", "LocallyLinearEmbedding", "SpectralEmbedding"]
)
@pytest.mark.filterwarnings("ignore::jaxdr.FitWarning")
def test_new_rows_follow_a_mirrored_map(name):
    ours = small(name).fit(NOISE)
    before = ours.transform(NOISE[:8] + 0.1)
    ours.embedding_[:, 0] *= -1
    assert_close(ours.transform(NOISE[:8] + 0.1), before * [-1, 1])


@exhaustive
@pytest.mark.parametrize(
    ("name", "attribute"),
    [
        ("ClassicalMDS", "embedding_"),
        ("DiffusionMap", "embedding_"),
        ("KernelPCA", "X_fit_"),
        ("DBSCAN", "components_"),
    ],
)
def test_an_edit_that_cannot_be_followed_is_refused_until_it_is_undone(name, attribute):
    ours = small(name).fit(NOISE if name == "DiffusionMap" else X)
    apply = getattr(ours, "transform", None) or ours.predict
    before = apply(X)
    getattr(ours, attribute)[0] *= 2
    with pytest.raises(ValueError, match=f"cannot follow this change of {attribute}"):
        apply(X)
    getattr(ours, attribute)[0] /= 2
    np.testing.assert_array_equal(apply(X), before)


@group("kmeans")
def test_a_bad_edit_is_named_and_a_new_fit_forgets_it():
    ours = estimators.KMeans(3, random_state=0).fit(ROWS)
    model, labels = ours.model_, ours.labels_
    assert ours.model_ is model
    for bad in np.zeros((3, 4)), np.zeros((0, 5)), np.full((3, 5), np.nan), "centres", None:
        ours.cluster_centers_ = bad
        with pytest.raises(ValueError, match="cluster_centers_"):
            ours.predict(ROWS)
    np.testing.assert_array_equal(ours.fit(ROWS).predict(ROWS), labels)
    for unfitted, given, named in (
        (estimators.PCA(), "components_", "mean_"),
        (estimators.UMAP(), "embedding_", "embedding_"),
    ):
        setattr(unfitted, given, np.eye(5))
        with pytest.raises(NotFittedError, match=named):
            unfitted.transform(ROWS)


@group("kmeans")
def test_a_model_is_widened_only_for_detail_that_float32_would_lose():
    ours = estimators.KMeans(3, random_state=0).fit(table(0)[0])
    ours.cluster_centers_ = NOISE[:3]
    assert ours.model_.centers.dtype == np.float32
    ours.cluster_centers_ = far = 1.7e9 + 20 * np.eye(3, 5)
    np.testing.assert_array_equal(ours.model_.centers, far)
    assert ours.predict(far + 1).tolist() == [0, 1, 2]
    scaler = estimators.StandardScaler().fit(table(0)[0])
    scaler.mean_ = far[0]
    np.testing.assert_array_equal(scaler.model_.center, far[0])


@exhaustive
def test_centres_may_have_any_length_under_the_cosine():
    ours = estimators.KMeans(3, metric="cosine", random_state=0).fit(NOISE)
    ours.cluster_centers_ = centers = NOISE[:4] * [[1], [10], [100], [0.1]]
    np.testing.assert_array_equal(ours.predict(NOISE), cdist(NOISE, centers, "cosine").argmin(1))


@group("pca")
def test_renamed_columns_are_matched_by_their_new_names():
    frame = pd.DataFrame(ROWS, columns=list("abcde"))
    ours = estimators.PCA(2).fit(frame)
    before = ours.transform(frame)
    ours.feature_names_in_[0] = "z"
    np.testing.assert_array_equal(ours.transform(frame.rename(columns={"a": "z"})), before)
    del ours.feature_names_in_
    with pytest.warns(UserWarning, match="fitted without feature names"):
        np.testing.assert_array_equal(ours.transform(frame.add_prefix("other_")), before)


@group("kmeans")
def test_the_state_that_0_3_pickled_opens_and_follows_edits():
    fitted = estimators.KMeans(3, random_state=0).fit(ROWS)
    state = {name: value for name, value in vars(fitted).items() if name[0] != "_"}
    earlier = estimators.KMeans()
    earlier.__setstate__({"by_value": cloudpickle.dumps(state | {"model_": fitted.model_})})
    np.testing.assert_array_equal(earlier.predict(ROWS), fitted.labels_)
    reversed_(earlier, ["cluster_centers_"])
    np.testing.assert_array_equal(earlier.predict(ROWS), 2 - fitted.labels_)


@exhaustive
@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("DBSCAN", lambda fitted: fitted.components_),
        ("HDBSCAN", lambda fitted: fitted.exemplars_[0]),
        ("UMAP", lambda fitted: fitted.graph_.toarray()),
        ("KernelPCA", lambda fitted: fitted.X_fit_),
        ("ClassicalMDS", lambda fitted: fitted.dissimilarity_matrix_),
        ("Isomap", lambda fitted: fitted.nbrs_.kneighbors()[0]),
        ("NearestNeighbors", lambda fitted: fitted.kneighbors()[0]),
        ("LatentDirichletAllocation", lambda fitted: fitted.bound_),
    ],
)
@pytest.mark.parametrize(
    "form",
    [np.asarray, pl.from_numpy, lambda x: pd.DataFrame(x, copy=False), scipy.sparse.csr_array],
)
@pytest.mark.filterwarnings("ignore::jaxdr.FitWarning")
def test_no_attribute_changes_with_the_callers_arrays(name, read, form):
    x, y = np.asfortranarray(np.abs(X)), np.arange(60) % 3
    rows = x if name == "ClassicalMDS" and form is scipy.sparse.csr_array else form(x)
    expected, ours = read(small(name).fit(rows, y)), small(name).fit(rows, y)
    (rows.data if scipy.sparse.issparse(rows) else x)[:] = 1
    y[:] = 0
    np.testing.assert_array_equal(dense(read(ours)), dense(expected))


def with_an_init(base):
    class Own(base):
        def __init__(self, extra=1, settings=None):
            super().__init__(**settings or {})
            self.extra, self.settings = extra, settings

    return lambda **settings: Own(settings=settings)


def as_a_dataclass(base):
    @dataclasses.dataclass(kw_only=True, eq=False, repr=False)
    class Own(base):
        extra: int = 1

    return Own


@exhaustive
@pytest.mark.parametrize("name", estimators.__all__)
@pytest.mark.parametrize("subclass", [with_an_init, as_a_dataclass])
@pytest.mark.filterwarnings("ignore::jaxdr.FitWarning")
def test_a_subclass_with_its_own_parameters_can_be_searched(name, subclass):
    x = TEXTS * 20 if "Vectorizer" in name else np.abs(NOISE)
    own, rows = small(name, subclass(getattr(estimators, name))), np.arange(60)
    search = GridSearchCV(
        own,
        {"extra": [1, 2]},
        scoring=lambda fitted, *_: fitted.extra,
        cv=[(rows, rows)],
        error_score="raise",
    )
    best = pickle.loads(cloudpickle.dumps(search.fit(x, rows % 2).best_estimator_))
    assert best.extra == clone(best).extra == 2


@exhaustive
@pytest.mark.parametrize("name", [name for name in PEERS if name != "SequentialFeatureSelector"])
@pytest.mark.filterwarnings("ignore")
def test_a_subclasss_methods_call_each_other_as_in_the_peer(name):
    x, y = TEXTS if "Vectorizer" in name else np.abs(NOISE), regression(0)[1]
    hooks = "fit", "fit_transform", "fit_predict", "transform", "kneighbors", "radius_neighbors"
    hooks = [hook for hook in hooks if hasattr(PEERS[name], hook)]

    def calls_of(base):
        calls = []

        def noting(hook):
            def method(self, *arguments, **named):
                calls.append(hook)
                return getattr(base, hook)(self, *arguments, **named)

            return method

        own = small(name, type("Own", (base,), {hook: noting(hook) for hook in hooks}))
        own.set_params(**{"max_iter": 250} if name == "TSNE" else {})
        for hook in hooks:
            if hook.startswith("fit"):
                getattr(own, hook)(x, y)
        if name == "NearestNeighbors":
            own.kneighbors_graph(), own.radius_neighbors_graph()
        # Ours goes through a subclass's `transform` in a few more places.
        return [hook for hook in calls if hook != "transform" or name == "StandardScaler"]

    assert calls_of(getattr(estimators, name)) == calls_of(PEERS[name])


@exhaustive
def test_float64_rows_reach_the_search_and_a_float64_tree_keeps_its_digits(monkeypatch):
    far = X + 1.7e9
    with jax.enable_x64():
        ours = estimators.HDBSCAN(12).fit(X)
        expected = copy.deepcopy(ours).condensed_tree_.to_numpy()
    np.testing.assert_array_equal(copy.deepcopy(ours).condensed_tree_.to_numpy(), expected)

    def search(x, *_, **__):
        np.testing.assert_array_equal(x, far)
        raise InterruptedError

    monkeypatch.setattr(jaxdr.neighbors, "search", search)
    with pytest.raises(InterruptedError):
        estimators.NearestNeighbors().fit(far).kneighbors()


@exhaustive
def test_a_classifier_follows_its_line_and_its_classes():
    ours = estimators.LassoClassifier().fit(X, np.arange(60) % 3)
    shortened(ours, ["coef_", "intercept_"])
    with pytest.raises(ValueError, match="classes_"):
        ours.predict(X)
    ours.classes_ = np.array(["b", "c"])
    scores = X @ ours.coef_.T + ours.intercept_
    np.testing.assert_array_equal(ours.predict(X), ours.classes_[scores.argmax(axis=1)])
    np.testing.assert_array_equal(ours.get_support(), ours.coef_.any(axis=0))


@exhaustive
def test_a_self_organizing_map_follows_its_units():
    ours = small("SelfOrganizingMap").fit(NOISE)
    ours.cluster_centers_ = NOISE[:12]
    np.testing.assert_array_equal(ours.predict(NOISE), cdist(NOISE, NOISE[:12]).argmin(axis=1))


@exhaustive
def test_columns_can_be_dropped_and_scaling_switched_after_the_fit():
    scalers, axes = ([each.fit(NOISE) for each in both(name)] for name in ("StandardScaler", "PCA"))
    for scaler, each in zip(scalers, axes, strict=True):
        shortened(scaler, ["mean_", "scale_"])
        scaler.n_features_in_, scaler.with_mean = 4, False
        each.components_, each.mean_, each.n_features_in_ = np.eye(5, 4), each.mean_[1:], 4
        each.whiten = True
    for pair in scalers, axes:
        assert_close(*(each.transform(NOISE[:, 1:]) for each in pair))
