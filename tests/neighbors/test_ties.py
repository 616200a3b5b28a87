"""An arbitrary choice among tied neighbours makes or breaks no cluster."""

import functools

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from jaxdr import (
    FitWarning,
    diffusion_map,
    hierarchical,
    isomap,
    leiden,
    lle,
    neighbors,
    spectral_clustering,
    spectral_embedding,
    tsne,
    umap,
)
from tests.method import exhaustive

KEY = jax.random.key(0)
CLUSTERINGS = {
    "leiden": functools.partial(leiden.fit, resolution=0.5, key=KEY),
    "spectral_clustering": functools.partial(spectral_clustering.fit, n_clusters=3, key=KEY),
}
MAPS = {
    "umap": functools.partial(umap.fit, key=KEY),
    "tsne": functools.partial(tsne.fit, perplexity=10.0),
    "spectral_embedding": spectral_embedding.fit,
}
MODULES = {each.__name__.split(".")[-1]: each for each in (umap, tsne, spectral_embedding)}
pytestmark = [
    pytest.mark.xdist_group("ties"),
    pytest.mark.filterwarnings("ignore:The graph has . connected components"),
]


def topics(seed=0):
    """Three topics of 100 documents, and 30 documents whose one word no other has."""
    rng, x = np.random.default_rng(seed), np.zeros((330, 90), np.float32)
    for topic in range(3):
        x[100 * topic : 100 * topic + 100, 20 * topic : 20 * topic + 20] = rng.poisson(2, (100, 20))
    x[300:, 60:] = np.eye(30)
    return x


TOPICS = np.arange(300) // 100
FORMS = {
    "cosine": lambda x: {"x": x, "metric": "cosine"},
    "sparse": lambda x: {"x": sp.csr_array(x), "metric": "cosine"},
    "unit rows": lambda x: {"x": normalize(x)},
    "precomputed": lambda x: {"x": cdist(x, x, "cosine"), "metric": "precomputed"},
    "ready graph": lambda x: {"x": None, "graph": neighbors.search(x, 15, metric="cosine")},
}
ALL_FORMS = ["cosine", *exhaustive(*list(FORMS)[1:])]


def blobs(seed=0, n=90, distance=5):
    classes = np.arange(n) % 3
    x = distance * np.eye(3, 4)[classes] + np.random.default_rng(seed).normal(size=(n, 4))
    return np.float32(x), classes


@pytest.mark.parametrize("form", ALL_FORMS)
@pytest.mark.parametrize("name", ["leiden", *exhaustive("spectral_clustering")])
def test_rows_that_share_nothing_join_no_cluster(name, form):
    with pytest.warns(FitWarning, match="no neighbours"):
        model = CLUSTERINGS[name](**FORMS[form](topics()))
    assert model.status.isolated_rows
    assert adjusted_rand_score(TOPICS, model.labels[:300]) == 1
    assert not np.isin(model.labels[300:], model.labels[:300]).any()


@pytest.mark.exhaustive
@pytest.mark.parametrize("form", ALL_FORMS)
@pytest.mark.parametrize("name", ["umap", "tsne", "spectral_embedding"])
def test_rows_that_share_nothing_lie_outside_every_cluster(name, form):
    with pytest.warns(FitWarning, match="no neighbours"):
        y = MAPS[name](**FORMS[form](topics())).embedding
    gaps = cdist(y, y[:300]) + np.diag(np.full(330, np.inf))[:, :300]
    assert (TOPICS[gaps[:300].argmin(axis=1)] == TOPICS).all()
    assert gaps[300:].min() > 5 * np.median(gaps[:300].min(axis=1))


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["leiden", "spectral_clustering", *MAPS])
def test_a_new_row_that_shares_nothing_joins_nothing(name):
    x = topics()
    model = (CLUSTERINGS | MAPS)[name](x[:300], metric="cosine")
    if name in CLUSTERINGS:
        predict = {"leiden": leiden, "spectral_clustering": spectral_clustering}[name].predict
        assert predict(model, x[298:302]).tolist() == [*model.labels[298:300], -1, -1]
    else:
        gaps = cdist(MODULES[name].transform(model, x[298:302]), model.embedding).min(axis=1)
        assert gaps[2:].min() > 5 * gaps[:2].max()


def bray_curtis_percent(a, b):
    return 100 * abs(a - b).sum() / (a + b).sum()


BOUNDED = {
    "jaccard": lambda x: (x, "jaccard"),
    "hellinger": lambda x: (x, "hellinger"),
    "manhattan": lambda x: (normalize(x, "l1"), "manhattan"),
    "function": lambda x: (x, bray_curtis_percent),
    "precomputed": lambda x: (0.7 * cdist(x, x, "braycurtis"), "precomputed"),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "form"),
    [
        *(("leiden", form) for form in BOUNDED),
        *(("umap", form) for form in ("jaccard", "hellinger")),
        *((name, "jaccard") for name in ("spectral_clustering", "tsne", "spectral_embedding")),
    ],
)
def test_so_it_is_under_any_bounded_metric_and_in_the_fit_too(name, form):
    (x, metric), fit = BOUNDED[form](topics()), (CLUSTERINGS | MAPS)[name]
    own = x[:, :300] if form == "precomputed" else x
    model = fit(own[:300], metric=metric)
    if name in CLUSTERINGS:
        predict = {"leiden": leiden, "spectral_clustering": spectral_clustering}[name].predict
        for apply in (predict, jax.jit(predict)):
            assert apply(model, own[298:302]).tolist() == [*model.labels[298:300], -1, -1]
    else:
        gaps = cdist(MODULES[name].transform(model, own[298:302]), model.embedding).min(axis=1)
        assert gaps[2:].min() > 5 * gaps[:2].max()
    if name == "leiden":
        with pytest.warns(FitWarning, match="no neighbours"):
            labels = fit(x, metric=metric).labels
        assert not np.isin(labels[300:], labels[:300]).any()


@pytest.mark.exhaustive
@pytest.mark.parametrize("metric", ["jaccard", "hellinger"])
def test_a_tiny_table_knows_the_ceiling_too(metric):
    x = topics()[np.r_[0:10, 100:110, 300]]
    model = hierarchical.fit(x[:20], 2, linkage="average", metric=metric)
    assert hierarchical.predict(model, x[19:]).tolist() == [model.labels[19], -1]
    with pytest.warns(FitWarning, match="no neighbours"):
        labels = leiden.fit(x, key=KEY, n_neighbors=5, metric=metric).labels
    assert labels[20] not in labels[:20]


@pytest.mark.exhaustive
def test_a_new_row_near_a_row_with_many_copies_is_not_isolated():
    x = np.float32(np.r_[[[0, 0]] * 299, [[9, 9]]])
    model = hierarchical.fit(x, 2, linkage="single", metric="chebyshev")
    assert hierarchical.predict(model, [[1, 1], [8, 8]]).tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", ["spectral_clustering", "leiden"])
@pytest.mark.exhaustive
def test_copies_get_the_partition_of_the_distinct_rows(name, seed):
    (x, classes), rng = blobs(seed), np.random.default_rng(seed)
    rows = np.r_[0:90, rng.permutation(np.arange(90).repeat(rng.integers(16, 30, 90)))]
    expected = CLUSTERINGS[name](x).labels
    assert adjusted_rand_score(classes, expected) > 0.9
    assert adjusted_rand_score(expected[rows], CLUSTERINGS[name](x[rows]).labels) == 1


@pytest.mark.exhaustive
@pytest.mark.parametrize("form", ["traced", "ready graph", "sparse", "precomputed"])
@pytest.mark.parametrize("name", CLUSTERINGS)
def test_copies_are_merged_however_the_rows_come(name, form, kept_sparse):
    fit, x = CLUSTERINGS[name], blobs()[0]
    many = x.repeat(20, axis=0)
    model = {
        "traced": lambda: jax.jit(fit)(many),
        "ready graph": lambda: fit(many, graph=neighbors.search(many, 15)),
        "sparse": lambda: fit(sp.csr_array(many)),
        "precomputed": lambda: fit(cdist(many, many), metric="precomputed"),
    }[form]()
    assert adjusted_rand_score(fit(x).labels.repeat(20), model.labels) == 1


@pytest.mark.parametrize("name", exhaustive(*MAPS))
def test_a_map_of_copies_shows_the_clusters_of_the_distinct_rows(name):
    x, classes = blobs(distance=7)
    y = MAPS[name](x.repeat(40, axis=0)).embedding.reshape(90, 40, 2)
    assert (y == y[:, :1]).all()
    gaps = cdist(y[:, 0], y[:, 0]) + np.diag(np.full(90, np.inf))
    assert (classes[np.argsort(gaps)[:, :5]] == classes[:, None]).mean() > 0.97


@pytest.mark.exhaustive
@pytest.mark.parametrize("module", [isomap, lle, diffusion_map])
def test_a_curve_of_copies_is_unrolled(module):
    angles = np.linspace(0, 5, 60)
    x = np.float32(np.c_[np.cos(angles), np.sin(angles)]).repeat(10, axis=0)
    y = module.fit(x, 1, n_neighbors=6).embedding[:, 0]
    assert abs(np.corrcoef(y, angles.repeat(10))[0, 1]) > 0.97


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", CLUSTERINGS)
def test_survey_answers_fall_into_their_groups(name, seed):
    rng, groups = np.random.default_rng(seed), np.arange(3000) % 3
    views = np.array([[1, 1, 5, 5, 1], [5, 1, 1, 5, 5], [3, 5, 3, 1, 3]])
    x = np.clip(np.round(views[groups] + 0.5 * rng.normal(size=(3000, 5))), 1, 5)
    assert adjusted_rand_score(groups, CLUSTERINGS[name](x).labels) > 0.9


@pytest.mark.exhaustive
def test_a_graph_of_copies_without_its_rows_says_so():
    graph = neighbors.search(blobs()[0].repeat(20, axis=0), 15)
    with pytest.warns(FitWarning, match="little but copies"):
        leiden.fit(None, graph=graph, key=KEY)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["leiden", "spectral_clustering", *MAPS])
def test_absent_entries_of_a_list_are_no_edges(name):
    (x, classes), fit = blobs(distance=9), (CLUSTERINGS | MAPS)[name]
    found = neighbors.search(x, 15)
    indices = np.pad(found.indices, ((0, 0), (0, 5)), constant_values=-1)
    distances = np.pad(found.distances, ((0, 0), (0, 5)), constant_values=np.inf)
    indices[::4, 10:], distances[::4, 10:] = -1, np.inf
    graph = neighbors.from_arrays(indices, distances)
    assert graph.to_scipy().nnz == (indices >= 0).sum()
    model = fit(x, graph=graph)
    if name in CLUSTERINGS:
        assert adjusted_rand_score(classes, model.labels) == 1
    else:
        nearest = np.argsort(cdist(model.embedding, model.embedding))[:, 1]
        assert (classes[nearest] == classes).all()
