"""The functions of `sweep.py` that are neither a method's `fit` nor a use of its model on rows.

A job takes an input and gives the calls to time: jaxdr's, and then its peers'.
"""

import tempfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from scipy import linalg, spatial
from scipy.cluster import hierarchy
from sklearn import cluster, decomposition, linear_model, manifold, metrics, mixture
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors
from sweep_inputs import classes_of, target_of

import jaxdr
from jaxdr import (
    analysis,
    auto_clustering,
    dbscan,
    diffusion_map,
    encode,
    explain,
    gaussian_mixture,
    hdbscan,
    hierarchical,
    kmeans,
    lasso,
    lda,
    neighbors,
    nmf,
    pca,
    quality,
    som,
    toolkit,
    tsne,
    umap,
)

KEY, JOBS = jax.random.key(0), []
_SCRATCH = tempfile.TemporaryDirectory()


def job(name, inputs, remark=""):
    """Register a job under the public name that it times."""
    return lambda calls: JOBS.append((name, remark, inputs, calls))


def scikit_search(x, queries=None, **settings):
    return NearestNeighbors(n_neighbors=10, n_jobs=-1, **settings).fit(x).kneighbors(queries)


def faiss_search(x, queries):
    from late_faiss import faiss

    index = faiss.IndexFlatL2(x.shape[1])
    index.add(x)
    return index.search(queries, 11)


@job("neighbors.search", "small long wide")
def _(x):
    return lambda: neighbors.search(x, 10), lambda: scikit_search(x), lambda: faiss_search(x, x)


@job("neighbors.search", "plane space")
def _(x):
    return lambda: neighbors.search(x, 10), lambda: spatial.cKDTree(x).query(x, 11, workers=-1)


@job("neighbors.search", "tall", "one query")
def _(x):
    return (
        lambda: neighbors.search(x, 10, queries=x[:1]),
        lambda: scikit_search(x, x[:1], algorithm="brute"),
    )


@job("estimators.NearestNeighbors.kneighbors", "tall plane", "one query")
def _(x):
    both = jaxdr.estimators.NearestNeighbors().fit(x), NearestNeighbors().fit(x)
    return [lambda fitted=fitted: fitted.kneighbors(x[:1]) for fitted in both]


@job("neighbors.search", "bits", "hamming")
def _(x):
    from late_faiss import faiss

    def packed():
        index = faiss.IndexBinaryFlat(8 * (rows := np.packbits(x, axis=1)).shape[1])
        index.add(rows)
        return index.search(rows, 11)

    return lambda: neighbors.search(x, 10, metric="hamming"), packed


for _metric, _inputs in {
    "cosine": "long wide sparse",
    "correlation": "medium wide",
    "manhattan": "long wide space sparse",
    "chebyshev": "long space",
    "hamming": "medium",
    "jaccard": "bits",
    "haversine": "places",
}.items():
    job("neighbors.search", _inputs, _metric)(
        lambda x, metric=_metric: (
            lambda: neighbors.search(x, 10, metric=metric),
            lambda: scikit_search(x, metric=metric),
        )
    )


@job("neighbors.search", "places", "earth_km")
def _(x):
    return (
        lambda: neighbors.search(np.degrees(x), 10, metric="earth_km"),
        lambda: scikit_search(x, metric="haversine"),
    )


@job("neighbors.search", "long+", "hellinger")
def _(x):
    return (
        lambda: neighbors.search(x, 10, metric="hellinger"),
        lambda: scikit_search(np.sqrt(x / x.sum(axis=1, keepdims=True))),
    )


@job("neighbors.search", "medium", "precomputed")
def _(x):
    table = metrics.pairwise_distances(x)
    return (
        lambda: neighbors.search(table, 10, metric="precomputed"),
        lambda: scikit_search(table, metric="precomputed"),
    )


@job("neighbors.minkowski", "medium")
def _(x):
    metric = neighbors.minkowski(3)
    return lambda: neighbors.search(x, 10, metric=metric), lambda: scikit_search(x, p=3)


for _inputs, _radius in {"long": 2.0, "plane": 0.02}.items():
    job("neighbors.within_radius", _inputs)(
        lambda x, radius=_radius: (
            lambda: neighbors.within_radius(x, radius),
            lambda: NearestNeighbors(radius=radius, n_jobs=-1).fit(x).radius_neighbors(),
        )
    )


@job("neighbors.from_arrays", "plane")
def _(x):
    distances, indices = scikit_search(x)
    return [lambda: neighbors.from_arrays(indices, distances)]


@job("neighbors.from_scipy", "plane")
def _(x):
    matrix = neighbors.search(x, 10).to_scipy()
    return [lambda: neighbors.from_scipy(matrix)]


@job("dbscan.fit", "plane space", "small eps")
def _(x):
    return lambda: dbscan.fit(x, 0.05), lambda: cluster.DBSCAN(0.05, n_jobs=-1).fit(x)


@job("dbscan.neighbor_counts", "plane")
def _(x):
    return (
        lambda: dbscan.neighbor_counts(x, 0.05),
        lambda: spatial.cKDTree(x).query_ball_point(x, 0.05, workers=-1, return_length=True),
    )


@job("dbscan.k_distances", "long plane")
def _(x):
    return lambda: dbscan.k_distances(x, 11), lambda: np.sort(scikit_search(x)[0][:, -1])


for _linkage in ("single", "average", "complete"):
    job("hierarchical.fit", "medium", _linkage)(
        lambda x, linkage=_linkage: (
            lambda: hierarchical.fit(x, 9, linkage=linkage),
            lambda: cluster.AgglomerativeClustering(9, linkage=linkage).fit(x),
        )
    )


@job("hierarchical.cut", "medium")
def _(x):
    model, tree = hierarchical.fit(x), hierarchy.ward(x)
    return lambda: hierarchical.cut(model, 9), lambda: hierarchy.fcluster(tree, 9, "maxclust")


@job("kmeans.fit", "tall", "700 clusters")
def _(x):
    return lambda: kmeans.fit(x, 700, key=KEY), lambda: cluster.KMeans(700, random_state=0).fit(x)


@job("leiden.fit", "long", "beside igraph")
def _(x):
    import igraph

    def with_igraph():
        others = scikit_search(x)[1]
        edges = np.c_[np.repeat(np.arange(len(x)), others.shape[1]), others.ravel()]
        return igraph.Graph(len(x), edges).community_leiden("modularity")

    return lambda: jaxdr.leiden.fit(x, key=KEY, n_neighbors=10), with_igraph


@job("tsne.affinities", "long")
def _(x):
    from openTSNE.affinity import PerplexityBasedNN

    return lambda: tsne.affinities(x), lambda: PerplexityBasedNN(x, n_jobs=-1)


@job("umap.affinities", "long")
def _(x):
    from umap.umap_ import fuzzy_simplicial_set

    return (
        lambda: umap.affinities(x),
        lambda: fuzzy_simplicial_set(x, 15, np.random.RandomState(0), "euclidean"),
    )


def in_batches(x):
    return [x[first : first + 1000] for first in range(0, x.shape[0] - 999, 1000)]


def streams(module, start, estimator, x):
    def ours():
        state = start(in_batches(x)[0])
        for batch in in_batches(x)[1:]:
            state = module.update(state, batch)
        return module.finish_stream(state)

    return ours, lambda: [fitted := estimator(), *map(fitted.partial_fit, in_batches(x))]


job("pca.init_stream pca.update pca.finish_stream", "tall")(
    lambda x: streams(
        pca, lambda batch: pca.init_stream(batch, 6), lambda: decomposition.IncrementalPCA(6), x
    )
)
job("kmeans.init_stream kmeans.update kmeans.finish_stream", "tall")(
    lambda x: streams(
        kmeans,
        lambda batch: kmeans.init_stream(batch, 40, key=KEY),
        lambda: cluster.MiniBatchKMeans(40, random_state=0),
        x,
    )
)
job("lda.init_stream lda.update lda.finish_stream", "sparse")(
    lambda x: streams(
        lda,
        lambda batch: lda.init_stream(batch, 12, key=KEY, n_documents=x.shape[0]),
        lambda: decomposition.LatentDirichletAllocation(12, total_samples=x.shape[0]),
        x,
    )
)


@job("lasso.path", "tall wide")
def _(x):
    y = target_of(x)
    centered = x - x.mean(axis=0), y - y.mean()
    return lambda: lasso.path(x, y), lambda: linear_model.lasso_path(*centered)


@job("lasso.cross_validate", "small tall")
def _(x):
    y = target_of(x)
    return lambda: lasso.cross_validate(x, y, key=KEY), lambda: linear_model.LassoCV().fit(x, y)


@job("lasso.predict_proba", "tall")
def _(x):
    model = lasso.fit(x, classes_of(x) > 3, 0.01, loss="logistic")
    return [lambda: lasso.predict_proba(model, x)]


@job("greedy.predict_proba", "tall")
def _(x):
    model = jaxdr.greedy.fit(x, classes_of(x) > 3, 3, loss="logistic")
    return [lambda: jaxdr.greedy.predict_proba(model, x)]


@job("gaussian_mixture.sample", "medium")
def _(x):
    model, theirs = gaussian_mixture.fit(x, 6, key=KEY), mixture.GaussianMixture(6).fit(x)
    return lambda: gaussian_mixture.sample(model, 90_000, key=KEY), lambda: theirs.sample(90_000)


def of_a_model(name, inputs, fit, use):
    """A job without a peer, in which only `use(model, x)` is timed."""

    @job(name, inputs)
    def _(x):
        model = fit(x)
        return [lambda: use(model, x)]


def words(x):
    return [f"word{number}" for number in range(x.shape[1])]


def topics(x):
    return lda.fit(x, 12, key=KEY, max_iter=3)


of_a_model("pca.loadings", "wide", pca.fit, lambda model, _: pca.loadings(model))
of_a_model("som.u_matrix", "medium", som.fit, lambda model, _: som.u_matrix(model))
of_a_model("hdbscan.recut", "plane", hdbscan.fit, lambda model, _: hdbscan.recut(model, 50))
of_a_model("lda.coherence", "sparse", topics, lda.coherence)
of_a_model("lda.sample", "sparse", topics, lambda model, _: lda.sample(model, 2000, key=KEY))
of_a_model("lda.top_words", "sparse", topics, lambda model, x: lda.top_words(model, words(x)))
of_a_model(
    "nmf.top_words", "sparse", lambda x: nmf.fit(x, 6), lambda m, x: nmf.top_words(m, words(x))
)
of_a_model(
    "kmeans.top_words",
    "sparse",
    lambda x: kmeans.fit(x, 9, key=KEY),
    lambda model, x: kmeans.top_words(model, words(x)),
)
of_a_model(
    "diffusion_map.distances", "medium", diffusion_map.fit, lambda m, _: diffusion_map.distances(m)
)
of_a_model(
    "auto_clustering.cut",
    "long",
    lambda x: auto_clustering.fit(x, key=KEY),
    lambda model, _: auto_clustering.cut(model, 5),
)
of_a_model("analysis.predict", "table", lambda x: analysis.fit(x, key=KEY), analysis.predict)
job("analysis.fit", "table")(lambda x: [lambda: analysis.fit(x, key=KEY)])


@job("encode.fit", "table")
def _(x):
    from skrub import TableVectorizer

    return lambda: encode.fit(x), lambda: TableVectorizer().fit_transform(x)


@job("encode.transform", "table")
def _(x):
    from skrub import TableVectorizer

    model, theirs = encode.fit(x), TableVectorizer().fit(x)
    return lambda: encode.transform(model, x), lambda: theirs.transform(x)


@job("read_table", "table")
def _(x):
    x.to_csv(path := Path(_SCRATCH.name, "table.csv"), index=False)
    return [lambda: jaxdr.read_table(path)]


@job("save load", "tall")
def _(x):
    model, path = pca.fit(x, 6), Path(_SCRATCH.name, "model.npz")
    return [lambda: (jaxdr.save(path, model), jaxdr.load(path))]


def score(name, inputs, arguments, theirs=None):
    @job(f"quality.{name}", inputs)
    def _(x):
        given, ours = arguments(x), getattr(quality, name)
        return [lambda call=call: call(*given) for call in (ours, theirs) if call]


def mapped(x):
    return x, x[:, :2].copy()


def labelled(x):
    return x, classes_of(x)


def two_labellings(x):
    return classes_of(x), classes_of(x[:, ::-1])


def predicted(embedding, y):
    return metrics.r2_score(y, KNeighborsRegressor(n_jobs=-1).fit(embedding, y).predict(None))


TRUSTED = {"n_neighbors": 12}
score(
    "trustworthiness", "small medium", mapped, lambda *xy: manifold.trustworthiness(*xy, **TRUSTED)
)
score("continuity", "medium", mapped, lambda x, y: manifold.trustworthiness(y, x, **TRUSTED))
score("neighbor_recall", "long", mapped, lambda x, y: (scikit_search(x), scikit_search(y)))
score(
    "nearest_neighbor_error",
    "tall",
    lambda x: (mapped(x)[1], classes_of(x)),
    lambda y, labels: labels[spatial.cKDTree(y).query(y, 2, workers=-1)[1][:, 1]] != labels,
)
score("target_r2", "tall", lambda x: (mapped(x)[1], target_of(x)), predicted)
score("silhouette", "small long wide sparse", labelled, metrics.silhouette_score)
score("davies_bouldin", "small tall wide", labelled, metrics.davies_bouldin_score)
score("calinski_harabasz", "small tall wide", labelled, metrics.calinski_harabasz_score)
score("adjusted_rand_index", "small tall", two_labellings, metrics.adjusted_rand_score)
score("normalized_mutual_info", "small tall", two_labellings, metrics.normalized_mutual_info_score)
score("separation", "long", labelled)


@job("quality.stability", "long")
def _(x):
    def fit(rows, key):
        return kmeans.fit(rows, 9, key=key).labels

    return [lambda: quality.stability(fit, x, key=KEY)]


@job("explain.clusters", "tall wide")
def _(x):
    labels = classes_of(x)
    return (
        lambda: explain.clusters(x, labels),
        lambda: pd.DataFrame(x).rank().groupby(labels).mean(),  # which gives each AUC
    )


of_a_model("explain.words", "sparse", classes_of, lambda y, x: explain.words(x, y, words(x)))
job("toolkit.pairwise", "medium wide")(
    lambda x: (lambda: toolkit.pairwise(x), lambda: metrics.pairwise_distances(x))
)
job("toolkit.kernel_matrix", "medium wide")(
    lambda x: (
        lambda: toolkit.kernel_matrix(x, sigma=10.0),
        lambda: metrics.pairwise.rbf_kernel(x, gamma=0.005),
    )
)


@job("toolkit.top_eigenpairs", "medium")
def _(x):
    from scipy.sparse.linalg import eigsh

    matrix = metrics.pairwise.rbf_kernel(x, gamma=0.005)
    return (
        lambda: toolkit.top_eigenpairs(matrix, 6),
        lambda: eigsh(matrix, 6),
        lambda: linalg.eigh(matrix, subset_by_index=(len(x) - 6, len(x) - 1)),
    )
