import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import scale

from jaxdr import auto_clustering, compare, neighbors, plot, quality
from jaxdr._core import checks, compiled
from jaxdr.clustering.auto_clustering import _pieces, _tree
from tests.method import exhaustive
from tests.oracles import assert_same_partition

pytestmark = pytest.mark.xdist_group("auto_clustering on 1,024 rows")
KEY = jax.random.key(0)


def fit(x, **settings):
    return auto_clustering.fit(x, key=KEY, **settings)


def blobs(sizes, seed=0, width=8):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(classes), width))
    return np.float32(noise + 12 * np.eye(width)[classes]), classes


@pytest.mark.parametrize("seed", range(4))
def test_it_finds_any_number_of_blobs_and_numbers_them_by_size(seed):
    rng = np.random.default_rng(seed)
    sizes = np.sort(rng.choice(np.arange(90, 140), 3 + seed, replace=False))[::-1]
    x, classes = blobs(sizes, seed)
    model = fit(x)
    np.testing.assert_array_equal(model.labels, classes)
    assert model.is_separate.tolist() == [True] * len(sizes) and model.n_clusters == len(sizes)
    np.testing.assert_array_equal(auto_clustering.predict(model, blobs(sizes, 9)[0]), classes)


def linked_rings():
    rng = np.random.default_rng(0)
    angles, classes = rng.uniform(0, 2 * np.pi, 1000), np.arange(1000) % 2
    x = np.c_[np.cos(angles) + classes, np.sin(angles) * classes, np.sin(angles) * (1 - classes)]
    return x + rng.normal(0, 0.04, x.shape), classes


SHAPES = {
    "moons": lambda: datasets.make_moons(1000, noise=0.08, random_state=1),
    "circles": lambda: datasets.make_circles(1000, noise=0.05, factor=0.5, random_state=1),
    "linked rings": linked_rings,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_rings_and_chains_stay_whole_in_any_number_of_columns(shape):
    x, classes = SHAPES[shape]()
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(8, x.shape[1])))[0]
    model = fit(np.float32(x @ rotation.T))
    assert adjusted_rand_score(classes, model.labels) > 0.98 and model.is_separate.all()


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "load", [datasets.load_wine, datasets.load_breast_cancer, datasets.load_digits]
)
def test_it_finds_the_classes_of_real_tables(load):
    x, classes = load(return_X_y=True)
    assert adjusted_rand_score(classes, fit(np.float32(scale(x))).labels) > 0.6


def test_a_small_far_group_is_found_unless_it_is_under_the_least_size():
    x, classes = blobs([600, 380, 20])
    np.testing.assert_array_equal(fit(x).labels, classes)
    assert min(np.bincount(level).min() for level in fit(x, min_cluster_size=50).levels) >= 50


@pytest.mark.parametrize("seed", range(3))
def test_a_cloud_gets_nested_levels_and_cuts_but_no_separate_cluster(seed):
    x = blobs([900], seed)[0]
    model = fit(x)
    assert model.n_clusters > 1 and not model.is_separate.any()
    assert any(np.array_equal(level, model.labels) for level in model.levels)
    counts = (model.levels.max(axis=1) + 1).tolist()
    assert counts == sorted(set(counts))
    cuts = [auto_clustering.cut(model, k) for k in range(1, counts[-1] + 1)]
    assert [len(set(each)) for each in cuts] == list(range(1, counts[-1] + 1))
    np.testing.assert_array_equal([cuts[count - 1] for count in counts], model.levels)
    for coarse, fine in itertools.pairwise(cuts):
        assert len(set(zip(coarse, fine, strict=True))) == len(set(fine))
    with pytest.raises(ValueError, match=r"finest level has \d+ clusters.*kmeans"):
        auto_clustering.cut(model, 800)


def test_it_reports_the_separation_that_quality_finds():
    x, _ = blobs([500, 300, 100])
    x[500:800, 1] -= 10
    x[500:800, 0] += 12
    model = fit(x)
    assert model.is_separate.tolist() == quality.separation(x, model).is_separate.tolist()
    assert model.is_separate[model.labels[-1]]


FORMS = {
    "sparse": lambda x: fit(scipy.sparse.csr_array(x)),
    "sparse cosine": lambda x: fit(scipy.sparse.csr_array(x), metric="cosine"),
    "cosine": lambda x: fit(x, metric="cosine"),
    "manhattan": lambda x: fit(x, metric="manhattan"),
    "function": lambda x: fit(x, metric=lambda a, b: jnp.abs(a - b).max()),
    "distances": lambda x: fit(cdist(x, x), metric="precomputed"),
    "graph": lambda x: fit(x, graph=neighbors.search(x, 20)),
    "graph alone": lambda x: fit(None, graph=neighbors.search(x, 15)),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "form", ["graph alone", *exhaustive(*sorted(FORMS.keys() - {"graph alone"}))]
)
def test_every_form_of_input_gives_the_blobs(form):
    x, classes = blobs([130, 120, 110])
    model = FORMS[form](x)
    np.testing.assert_array_equal(model.labels, classes)
    assert model.is_separate.all()


@pytest.mark.exhaustive
@pytest.mark.filterwarnings("ignore::jaxdr.FitWarning")
def test_tiny_and_repeated_rows_give_a_plain_answer():
    model = fit(np.ones((50, 3)))
    assert model.labels.tolist() == [0] * 50 and model.is_separate.tolist() == [False]
    kinds = np.arange(90) % 3
    assert_same_partition(fit(np.eye(3)[kinds]).labels, kinds)
    with pytest.raises(ValueError, match="n_neighbors"):
        fit(np.eye(3))
    x, classes = blobs([130, 120, 110])
    assert_same_partition(fit(np.repeat(x, 20, axis=0)).labels, np.repeat(classes, 20))


@pytest.mark.exhaustive
@pytest.mark.tuned
def test_hundreds_of_true_clusters_are_a_level():
    rng, classes = np.random.default_rng(0), np.arange(40_000) % 500
    x = 5 * rng.normal(size=(500, 12))[classes] + rng.normal(size=(40_000, 12))
    assert max(adjusted_rand_score(classes, each) for each in fit(np.float32(x)).levels) > 0.995


def test_without_edges_the_tree_is_scipys_average_linkage_and_the_silhouette_scikit_learns():
    x = np.float32(np.random.default_rng(0).normal(size=(40, 3)))
    slots = jnp.arange(40, dtype=jnp.int32)
    distances = _pieces.distances_to_pieces(checks.EUCLIDEAN, jnp.asarray(x), slots, 40)
    ones = jnp.ones(40, jnp.float32)
    tree = compiled(_tree.merged)(jnp.diag(ones), distances, ones, 0 * slots, 1)
    merges = hierarchy.average(pdist(x))
    for k in 2, 7, 30:
        clusters = _tree.clusters_at(tree.parents, tree.ranks, k)
        assert_same_partition(clusters, hierarchy.fcluster(merges, k, "maxclust"))
        np.testing.assert_allclose(
            compiled(_pieces.silhouette)(distances, clusters), silhouette_score(x, clusters), 1e-3
        )


@pytest.mark.exhaustive
def test_compare_knows_it_and_the_plot_has_a_bar_for_each_cluster():
    x, classes = blobs([500, 300, 100])
    assert "auto_clustering" in str(
        compare.clusterings(x, ["auto_clustering"], key=KEY, labels=classes)
    )
    model = fit(x)
    ax = plot.levels(model)
    chosen = [text.get_text() for text in ax.get_yticklabels()].index("chosen: 3")
    assert [bar.get_width() for bar in ax.containers[chosen]] == [500, 300, 100]
    assert all(sum(bar.get_width() for bar in band) == 900 for band in ax.containers)


def changes(**given):
    return {"kept": [], "split": {}, "merged": {}, "new": [], "gone": []} | given


@pytest.mark.exhaustive
def test_a_cluster_that_persists_keeps_its_number_and_no_number_is_used_twice():
    first = fit(blobs([300, 200, 100])[0])
    x, classes = blobs([100, 300, 0, 250], seed=1)
    second = fit(x[::-1], like=first)
    np.testing.assert_array_equal(second.labels, classes[::-1])
    np.testing.assert_array_equal(auto_clustering.predict(second, x), classes)
    assert second.changes == changes(kept=[0, 1], new=[3], gone=[2]) and first.changes is None
    assert second.is_separate.tolist() == [True, True, False, True] and second.n_clusters == 3
    assert any(np.array_equal(level, second.labels) for level in second.levels)


@pytest.mark.exhaustive
def test_a_number_stays_retired_through_later_refits():
    second = fit(blobs([300, 200], seed=1)[0], like=fit(blobs([300, 200, 100])[0]))
    x, classes = blobs([300, 200, 0, 100], seed=2)
    third = fit(x, like=second)
    np.testing.assert_array_equal(third.labels, classes)
    assert third.changes == changes(kept=[0, 1], new=[3])


@pytest.mark.exhaustive
def test_a_gap_that_opens_is_a_split_and_one_that_fills_is_a_merge():
    rng = np.random.default_rng(0)

    def along(*spans):
        places = np.concatenate([rng.uniform(low, high, 30 * (high - low)) for low, high in spans])
        return np.float32(np.c_[places, 3 * rng.random(len(places))])

    whole, apart = along((0, 18), (40, 50)), along((0, 6), (13, 18), (40, 50))
    assert fit(apart, like=fit(whole)).changes == changes(kept=[1], split={0: [0, 2]})
    assert fit(whole, like=fit(apart)).changes in [
        changes(kept=[0], merged={heir: [1, 2]}) for heir in (1, 2)
    ]


@pytest.mark.exhaustive
@pytest.mark.parametrize("load", [datasets.load_digits, datasets.load_diabetes])
def test_a_quarter_more_rows_leave_most_rows_at_their_number(load):
    x = np.float32(scale(load().data))[np.random.default_rng(0).permutation(len(load().data))]
    earlier = fit(x[: (n := len(x) * 4 // 5)])
    later = fit(x, like=earlier)
    assert (later.labels[:n] == earlier.labels).mean() > 0.8


@pytest.mark.exhaustive
def test_like_traces_takes_sparse_rows_and_refuses_other_columns():
    (x, _), (later, classes) = blobs([300, 200, 100]), blobs([100, 300, 0, 250], seed=1)
    first, sparse = fit(x), scipy.sparse.csr_array
    np.testing.assert_array_equal(jax.jit(fit)(later, like=first).labels, classes)
    np.testing.assert_array_equal(fit(sparse(later), like=fit(sparse(x))).labels, classes)
    with pytest.raises(ValueError, match="columns"):
        fit(later[:, 1:], like=first)
    with pytest.raises(ValueError, match="metric"):
        fit(later, like=first, metric="cosine")
