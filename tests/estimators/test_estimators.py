import inspect
import pickle
import sys

import jax
import numpy as np
import optax
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn import cluster, config_context, decomposition, linear_model, metrics, preprocessing
from sklearn import neighbors as peer_neighbors
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import text
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

import jaxdr
from jaxdr import estimators
from tests.method import for_methods, table
from tests.selection.cases import regression
from tests.test_rules import METHODS, fitted
from tests.text.cases import counts

# The shapes, settings and groups are those of test_rules.py, so that little compiles again.
pytestmark = pytest.mark.filterwarnings("ignore:.*before it converged:jaxdr.FitWarning")
group = pytest.mark.xdist_group

CLASSES = {
    "standardize": estimators.StandardScaler,
    "pca": estimators.PCA,
    "classical_scaling": estimators.ClassicalMDS,
    "isomap": estimators.Isomap,
    "kernel_pca": estimators.KernelPCA,
    "diffusion_map": estimators.DiffusionMap,
    "lle": estimators.LocallyLinearEmbedding,
    "sammon": estimators.Sammon,
    "autoencoder": estimators.Autoencoder,
    "parametric": estimators.ParametricMap,
    "som": estimators.SelfOrganizingMap,
    "tsne": estimators.TSNE,
    "umap": estimators.UMAP,
    "spectral_embedding": estimators.SpectralEmbedding,
    "kmeans": estimators.KMeans,
    "dbscan": estimators.DBSCAN,
    "hdbscan": estimators.HDBSCAN,
    "hierarchical": estimators.AgglomerativeClustering,
    "leiden": estimators.Leiden,
    "auto_clustering": estimators.AutoClustering,
    "spectral_clustering": estimators.SpectralClustering,
    "gaussian_mixture": estimators.GaussianMixture,
    "nmf": estimators.NMF,
    "corpus": estimators.CountVectorizer,
    "tfidf": estimators.TfidfTransformer,
    "lda": estimators.LatentDirichletAllocation,
    "greedy": estimators.SequentialFeatureSelector,
    "lasso": estimators.Lasso,
}
RESULTS = {
    "data": lambda estimator: estimator.model_.data,
    "centers": lambda estimator: estimator.cluster_centers_,
    "means": lambda estimator: estimator.means_,
    "topics": lambda estimator: estimator.model_.topics,
    "embedding": lambda estimator: estimator.embedding_,
    "labels": lambda estimator: estimator.labels_,
    "idf": lambda estimator: estimator.idf_,
    "coef": lambda estimator: estimator.model_.coef,
}
TEXTS = ["The cat saw a cat.", "The dog slept.", "A dog saw the other dog."]


def estimator_of(method):
    """The estimator that fits the model of test_rules.py, in its peer's words."""
    given = method.settings | ({"random_state": 0} if method.random else {})
    match method.name:
        case "kernel_pca":
            given = {"kernel": "rbf", "gamma": 1 / (2 * given["sigma"] ** 2)}
        case "umap":
            given["n_neighbors"] = 16
            return estimators.UMAP(n_epochs=given.pop("max_iter", None), **given)
        case "hdbscan":
            given["cluster_selection_epsilon"] = given.pop("epsilon")
        case "gaussian_mixture":
            given |= {"reg_covar": 0.0, "tol": defaults_of("gaussian_mixture")["tol"]}
        case "lda":
            own = defaults_of("lda")
            given = {
                name: own[name] for name in ("method", "tol", "max_iter", "learn_alpha")
            } | given
            given |= {
                "doc_topic_prior": own["alpha"],
                "topic_word_prior": given.pop("eta", None),
            }
        case "nmf":
            given["max_iter"] = defaults_of("nmf")["max_iter"]
        case "tfidf":
            given["idf"] = "smooth"
        case "greedy":
            return CLASSES["greedy"](n_features_to_select=3, cv=None)
        case "lasso":
            given["tol"] = defaults_of("lasso")["tol"] / 2
    return CLASSES[method.name](*method.size, **given)


def defaults_of(name):
    parameters = inspect.signature(getattr(jaxdr, name).fit).parameters
    return {each.name: each.default for each in parameters.values()}


def has_its_modules_model(method):
    """The spectral classes build scikit-learn's graphs, and test_peers.py has them."""
    return not method.name.startswith("spectral")


def named(x):
    return pd.DataFrame(x, index=np.arange(len(x)) + 100).add_prefix("c")


@pytest.mark.parametrize(
    "name", ["diffusion_map", "sammon", "autoencoder", "parametric", "som", "leiden"]
)
def test_a_class_without_a_peer_has_the_settings_and_defaults_of_fit(name):
    ours, theirs = CLASSES[name]().get_params(), defaults_of(name)
    if "key" in theirs:
        theirs["random_state"] = theirs.pop("key")
    for data in "x", "graph", "affinities", "labels", "where":
        theirs.pop(data, None)
    required = {key: ours[key] for key in theirs if theirs[key] is inspect.Parameter.empty}
    assert ours == theirs | required


@for_methods(has_its_modules_model, is_slow=True)
def test_a_clone_fits_the_methods_model_and_survives_pickling(method):
    x, *rest = method.data(0)
    estimator = pickle.loads(pickle.dumps(clone(estimator_of(method)).fit(named(x), *rest)))
    model = fitted(method.name)
    np.testing.assert_allclose(RESULTS[method.result](estimator), getattr(model, method.result))
    assert estimator.feature_names_in_.tolist() == named(x).columns.tolist()
    assert not any(isinstance(value, jax.Array) for value in vars(estimator).values())
    if method.new_rows and hasattr(estimator, method.new_rows):
        rows = method.data(1)[0][:8]
        got = getattr(estimator, method.new_rows)(named(rows))
        assert type(got) is np.ndarray and got.flags.writeable
        np.testing.assert_allclose(got, getattr(method.module, method.new_rows)(model, rows))
        reordered = getattr(estimator, method.new_rows)(named(rows).iloc[:, ::-1])
        np.testing.assert_array_equal(reordered, got)


@for_methods(lambda method: method.result == "embedding" and has_its_modules_model(method))
def test_fit_transform_gives_the_fitted_places_as_a_frame(method):
    x = named(method.data(0)[0])
    estimator = estimator_of(method).set_output(transform="pandas")
    frame = estimator.fit_transform(x)
    prefix = type(estimator).__name__.lower()
    assert frame.columns.tolist() == [f"{prefix}0", f"{prefix}1"]
    assert frame.index.equals(x.index)
    np.testing.assert_allclose(frame, fitted(method.name).embedding)


@for_methods(lambda method: method.name != "standardize" and has_its_modules_model(method))
def test_errors_name_the_column_and_leave_no_model(method):
    x, *rest = method.data(0)
    frame, estimator = named(x), estimator_of(method).fit(x, *rest)
    with pytest.raises(TypeError, match="'c1'"):
        estimator.fit(frame.assign(c1="?"), *rest)
    with pytest.raises(ValueError, match=r"NaN.*'c2'"):
        estimator.fit(frame.assign(c2=frame.c2.where(frame.index != 104)), *rest)
    with pytest.raises(ValueError, match=r"NaN.* columns 0"):
        estimator.fit(np.ma.masked_array(x, np.eye(*x.shape)), *rest)
    with pytest.raises(NotFittedError):
        getattr(estimator, "predict" if method.result in ("labels", "means") else "transform")(
            frame
        )


@group("kmeans")
def test_random_state_works_as_in_scikit_learn():
    def first_step(random_state):
        stopped = estimators.KMeans(3, random_state=random_state, callback=lambda _: True)
        return stopped.fit(*table(0)).cluster_centers_.tolist()

    assert first_step(1) == first_step(1) != first_step(2**32 - 1)
    generator = np.random.RandomState(0)
    drawn = [first_step(generator), first_step(generator)]
    assert drawn[0] != drawn[1]
    np.random.seed(0)
    assert [first_step(None), first_step(None)] == drawn
    with pytest.raises(ValueError, match="seed"):
        first_step("zero")


@group("pca")
def test_a_scaler_and_pca_match_scikit_learn():
    (x,) = table(0)
    ours = make_pipeline(estimators.StandardScaler(), estimators.PCA(2)).fit(x)
    peer = make_pipeline(preprocessing.StandardScaler(), decomposition.PCA(2)).fit(x)
    names = ["components_", "explained_variance_", "explained_variance_ratio_", "n_components_"]
    for step, name in [(0, "mean_"), (0, "scale_"), *((1, name) for name in names)]:
        np.testing.assert_allclose(getattr(ours[step], name), getattr(peer[step], name), atol=1e-3)
    assert ours.get_feature_names_out().tolist() == peer.get_feature_names_out().tolist()
    scores = peer.transform(x)
    np.testing.assert_allclose(ours.inverse_transform(scores), peer.inverse_transform(scores), 1e-4)


@group("kmeans")
def test_the_score_of_kmeans_matches_scikit_learn():
    (x,), weights = table(0), np.arange(60.0)
    ours = estimators.KMeans(3, random_state=0).fit(x, sample_weight=weights)
    peer = cluster.KMeans(3, init=ours.cluster_centers_).fit(x, sample_weight=weights)
    assert ours.inertia_ == pytest.approx(peer.inertia_, 1e-4)
    rows, some = table(1)[0][:8], weights[:8]
    assert ours.score(rows, None, some) == pytest.approx(peer.score(rows, None, some), 1e-4)
    assert ours.get_feature_names_out().tolist() == peer.get_feature_names_out().tolist()


@group("dbscan")
def test_the_core_rows_of_dbscan_match_scikit_learn():
    settings, (x,), weights = METHODS["dbscan"].settings, table(0), np.arange(60) % 3
    ours = estimators.DBSCAN(**settings).fit(x, sample_weight=weights)
    peer = cluster.DBSCAN(**settings).fit(x, sample_weight=weights)
    np.testing.assert_array_equal(ours.core_sample_indices_, peer.core_sample_indices_)


@group("isomap")
def test_neighbours_match_scikit_learn():
    x, rows = np.split(np.random.default_rng(0).normal(size=(68, 5)), [60])
    ours, peer = estimators.NearestNeighbors(6).fit(x), peer_neighbors.NearestNeighbors().fit(x)
    np.testing.assert_allclose(ours.kneighbors(), peer.kneighbors(n_neighbors=6), 1e-5)
    ours.set_params(n_neighbors=2)
    np.testing.assert_array_equal(ours.kneighbors(rows, 6, False), peer.kneighbors(rows, 6, False))


def test_precomputed_input_is_cut_along_both_axes():
    assert get_tags(estimators.Isomap(metric="precomputed")).input_tags.pairwise
    assert get_tags(estimators.KernelPCA(kernel="precomputed")).input_tags.pairwise
    assert not get_tags(estimators.Isomap()).input_tags.pairwise


@group("tfidf")
def test_a_text_pipeline_matches_scikit_learn():
    ours = make_pipeline(estimators.CountVectorizer(), estimators.TfidfTransformer())
    peer = make_pipeline(text.CountVectorizer(), text.TfidfTransformer())
    with config_context(transform_output="pandas"):
        weights = ours.set_output(transform="pandas").fit_transform(iter(TEXTS))
    assert scipy.sparse.issparse(weights) and weights.format == "csr"
    np.testing.assert_allclose(weights.toarray(), peer.fit_transform(TEXTS).toarray(), 1e-5)
    again = pickle.loads(pickle.dumps(ours))
    np.testing.assert_allclose(again.transform(TEXTS[::-1]).toarray(), weights.toarray()[::-1])
    assert again[0].vocabulary_ == peer[0].vocabulary_
    assert again.get_feature_names_out().tolist() == peer.get_feature_names_out().tolist()


@group("lda")
def test_lda_scores_its_own_topics_above_others():
    own, other = counts(0)[0], counts(0)[0][:, ::-1]
    estimator = estimator_of(METHODS["lda"]).fit(own)
    assert other.shape[1] > estimator.perplexity(own) > 1
    assert estimator.score(own) > estimator.score(other)
    assert len(estimator.get_feature_names_out()) == 3


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=group(name)) for name in ("greedy", "lasso")]
)
def test_a_selector_keeps_the_names_of_the_true_columns(name):
    x, y = regression(0)
    frame = pl.DataFrame(x, list("abcde"), orient="row")
    selector = estimator_of(METHODS[name]).set_output(transform="polars")
    assert selector.fit_transform(frame, y).equals(frame["a", "c", "e"])
    with pytest.raises(ValueError, match="requires y"):
        selector.fit(frame)


def test_greedy_shuffles_its_folds_only_if_asked(monkeypatch):
    keys = []

    def fit(x, *, key, **_):
        keys.append(key)
        raise InterruptedError

    monkeypatch.setattr(jaxdr.greedy, "fit", fit)
    for cv, random_state in [(3, None), (np.arange(60) % 3, 0), (3, 0)]:
        selector = estimators.SequentialFeatureSelector(cv=cv, random_state=random_state)
        with pytest.raises(InterruptedError):
            selector.fit(*regression(0))
    assert keys == [None, None, jax.random.key(0)]


@group("lasso")
def test_a_grid_search_matches_scikit_learn():
    x, y = (np.concatenate(parts) for parts in zip(regression(0), regression(1), strict=True))

    def search(regressor):
        grid = {"lasso__alpha": [0.1, 2.0, 20.0]}
        pipeline = make_pipeline(preprocessing.FunctionTransformer(), regressor)
        return GridSearchCV(pipeline, grid, cv=2, refit=False).fit(x, y).cv_results_

    ours, peer = search(estimators.Lasso()), search(linear_model.Lasso(tol=1e-6))
    np.testing.assert_allclose(ours["mean_test_score"], peer["mean_test_score"], atol=1e-3)


@group("lasso")
def test_the_classifier_has_the_shapes_and_labels_of_scikit_learn():
    x, y = regression(0)
    labels = np.where(y > np.median(y), "high", "low")
    ours = estimators.LassoClassifier(0.5).fit(x, labels)
    assert ours.classes_.tolist() == ["high", "low"]
    assert (ours.coef_.shape, ours.intercept_.shape) == ((1, 5), (1,))
    odds = np.exp(x @ ours.coef_[0] + ours.intercept_)
    np.testing.assert_allclose(ours.predict_proba(x)[:, 1], odds / (1 + odds), atol=1e-4)
    assert metrics.accuracy_score(labels, ours.predict(x)) > 0.8
    with pytest.raises(ValueError, match="continuous"):
        ours.fit(x, y)


def test_without_scikit_learn_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.delitem(sys.modules, "jaxdr.estimators")
    monkeypatch.delattr(jaxdr, "estimators")
    with pytest.raises(ImportError, match=r"jaxdr\[sklearn\]"):
        jaxdr.estimators  # noqa: B018


@pytest.mark.exhaustive
@group("tsne")
def test_an_estimator_with_an_optax_optimizer_pickles():
    (x,), settings = table(0), METHODS["tsne"].settings
    estimator = estimators.TSNE(**settings, optimizer=optax.adam(0.1)).fit(x)
    copy = pickle.loads(pickle.dumps(estimator))
    np.testing.assert_array_equal(copy.transform(x[:8]), estimator.transform(x[:8]))
    np.testing.assert_array_equal(clone(copy).fit(x).embedding_, estimator.embedding_)


@group("lasso")
def test_a_selector_keeps_a_frames_types_under_set_output():
    x, y = regression(0)
    frame = named(x).astype({"c0": int})
    selector = estimators.Lasso(2.0).set_output(transform="pandas").fit(frame, y)
    pd.testing.assert_frame_equal(
        selector.transform(frame.iloc[:, ::-1]), frame[["c0", "c2", "c4"]]
    )
