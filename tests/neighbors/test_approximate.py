import functools

import jax
import numpy as np
import pytest
from sklearn.metrics.pairwise import paired_distances
from sklearn.neighbors import NearestNeighbors

import jaxdr
from jaxdr import leiden, neighbors, spectral_clustering, spectral_embedding, tsne, umap
from jaxdr._core.arrays import cores
from jaxdr._core.runtime import platforms
from jaxdr.neighbors import _approximate, _search
from tests.method import exhaustive

N, D, K = 11_700, 10, 5


def rows(kind, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(N, D))
    if kind == "uneven clusters":
        labels = rng.zipf(1.5, N) % 300
        x = 5 * rng.normal(size=(300, D))[labels] + x * rng.uniform(0.1, 2, (300, 1))[labels]
    if kind == "fine detail":
        x = x / 1e4 + rng.normal(size=(N // 100, D)).repeat(100, axis=0)
    x[: N // 2] = x[0] if kind == "copies" else x[: N // 2]
    x[7] *= 1e7 if kind == "outlier" else 1
    return np.float32({"far": x + 1e4, "tiny": x * 1e-25}.get(kind, x))


def recall_of(found, x, queries=None, metric="euclidean"):
    """Also holds that the lists have distinct rows, nearest first, at their true distances."""
    x, asked = np.float64(x), np.float64(x if queries is None else queries)
    if metric == "correlation":
        x, asked, metric = x - x.mean(1)[:, None], asked - asked.mean(1)[:, None], "cosine"
    peer = NearestNeighbors(n_neighbors=K, metric=metric, algorithm="brute").fit(x)
    last = peer.kneighbors(None if queries is None else asked, return_distance=False)[:, -1]
    indices, distances = np.asarray(found.indices), np.asarray(found.distances)
    true = np.stack([paired_distances(asked, x[j], metric=metric) for j in indices.T], axis=1)
    np.testing.assert_allclose(distances, true, rtol=1e-4)
    assert (np.diff(distances) >= 0).all() and np.diff(np.sort(indices)).all()
    assert queries is not None or (indices != np.arange(N)[:, None]).all()
    return np.mean(true <= paired_distances(asked, x[last], metric=metric)[:, None] * (1 + 1e-6))


@pytest.mark.tuned
@pytest.mark.parametrize(
    "kind",
    ["noise", *exhaustive("uneven clusters", "copies", "outlier", "fine detail", "far", "tiny")],
)
def test_the_recall_is_met_and_not_overdone(kind):
    """The mean lies above the goal, since rows in sparse regions have to reach it too."""
    x = rows(kind)
    for recall in (0.8, 0.97):
        reached = recall_of(neighbors.search(x, K, recall=recall), x)
        assert recall <= reached
        assert reached < recall + 0.13 or kind in ("uneven clusters", "copies", "fine detail")


@pytest.mark.exhaustive
def test_the_default_recall_is_met_and_one_near_1_finds_all():
    x = rows("tiny")
    assert recall_of(neighbors.search(x, K, recall=0.99999), x) == 1
    assert 0.98 <= recall_of(neighbors.search(x, K, exact=False), x) < 1


@pytest.mark.exhaustive
@pytest.mark.parametrize("n_columns", [4, 5])
def test_the_search_is_approximate_from_five_columns(n_columns):
    for kind in "noise", "uneven clusters", "outlier":
        x = rows(kind)[:, :n_columns]
        reached = recall_of(neighbors.search(x, K, recall=0.9), x)
        assert reached >= 0.9 and (reached == 1) == (n_columns == 4)


@pytest.mark.exhaustive
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_queries_from_elsewhere_reach_the_recall(metric):
    x, queries = rows("uneven clusters"), 3 * rows("noise", 1)
    found = neighbors.search(x, K, queries=queries, metric=metric, recall=0.9)
    assert 0.9 <= recall_of(found, x, queries, metric) < 1


@pytest.mark.exhaustive
@pytest.mark.parametrize("hardware", [platforms.CPU, platforms.ACCELERATOR], ids=["cpu", "gpu"])
def test_jit_and_the_hardwares_sizes_change_no_neighbour(hardware):
    x = rows("noise")
    expected = neighbors.search(x, K, recall=0.9).indices
    with platforms.tuned_as(hardware._replace(plain_work=0)):
        found = jax.jit(lambda x: neighbors.search(x, K, recall=0.9))(x)
    assert np.mean(found.indices == expected) > 0.999


@pytest.mark.exhaustive
def test_several_threads_find_what_one_does(monkeypatch):
    x, found = rows("noise"), []
    for n_threads in (1, 3):
        monkeypatch.setattr(cores, "n_threads", lambda n=n_threads: n)
        found.append(neighbors.search(x, K, recall=0.9))
    assert 0.9 <= recall_of(found[1], x) < 1  # a broken merge could also end in an exact search
    assert np.mean(found[0].indices == found[1].indices) > 0.999


@pytest.mark.exhaustive
@pytest.mark.parametrize("form", ["rows", "cosine", "queries", "traced", "index"])
def test_a_diffuse_group_is_found_too(form):
    def drawn(rng):
        x = centers[np.arange(N) % 10] + rng.normal(size=(N, D))
        x[-300:] = rng.normal(0, 30, (300, D))
        return np.float32(x)

    rng, metric = np.random.default_rng(0), "cosine" if form == "cosine" else "euclidean"
    centers = rng.normal(0, 10, (10, D))
    x, queries = drawn(rng), drawn(rng) if form in ("queries", "index") else None
    if form == "index":  # as umap.transform searches
        index = _approximate.approximate_search(jax.device_put(x), None, K + 1, N, 0.98)[2]
        distances = _approximate.search_in(index, *jax.device_put((x, queries)), K)[1]
    else:
        search = functools.partial(neighbors.search, n_neighbors=K, metric=metric, recall=0.98)
        distances = (jax.jit(search) if form == "traced" else search)(x, queries=queries).distances
    peer = NearestNeighbors(n_neighbors=K + (queries is None), metric=metric).fit(np.float64(x))
    radii = peer.kneighbors(np.float64((x if queries is None else queries)[-300:]))[0][:, -1:]
    assert np.mean(np.asarray(distances)[-300:] <= radii * (1 + 1e-4)) > 0.97


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", ["noise", "uneven clusters", "outlier"])
def test_other_rows_read_only_their_leaves(kind):
    found = _approximate.approximate_search(jax.device_put(rows(kind)), None, K + 1, N, 0.98)
    assert found[2].exact_from == np.inf


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_it_keeps_the_width_of_floats_and_has_derivatives(float64, dtype):
    def total(x):
        return neighbors.search(x, K, recall=0.9).distances.sum()

    shapes = jax.eval_shape(jax.value_and_grad(total), jax.ShapeDtypeStruct((N, D), dtype))
    assert {each.dtype for each in shapes} == {np.dtype(dtype)}


@pytest.mark.parametrize(
    "fit",
    [
        lambda x, **more: tsne.fit(x, **more),
        lambda x, **more: tsne.affinities(x, **more),
        lambda x, **more: umap.fit(x, key=jax.random.key(0), **more),
        lambda x, **more: umap.affinities(x, **more),
        lambda x, **more: leiden.fit(x, key=jax.random.key(0), **more),
        lambda x, **more: spectral_embedding.fit(x, **more),
        lambda x, **more: spectral_clustering.fit(x, 2, key=jax.random.key(0), **more),
    ],
)
def test_a_large_fit_is_approximate_unless_told_otherwise(monkeypatch, fit):
    def report(*_, recall):
        raise InterruptedError(recall)

    monkeypatch.setattr(_search, "find", report)
    x = np.float32(np.random.default_rng(0).normal(size=(32_769, 2)))
    for some, given, expected in [(x, None, 0.98), (x, 1, 1), (x[1:], None, 1), (x[1:], 0.5, 0.5)]:
        with pytest.raises(InterruptedError) as stop:
            fit(some, recall=given)
        assert stop.value.args == (expected,)


@pytest.mark.parametrize("recall", [0, 95, -0.1, np.nan, "high"])
def test_a_recall_must_be_a_share(recall):
    with pytest.raises((ValueError, TypeError), match="recall must be"):
        neighbors.search([[0], [1]], 1, recall=recall)


@pytest.mark.exhaustive
@pytest.mark.parametrize("progress", [True, False])
def test_a_long_search_shows_progress(capsys, progress):
    neighbors.search(rows("noise"), K, recall=0.9, progress=progress)
    assert ("Neighbours: 100%" in capsys.readouterr().err) == progress


@pytest.mark.exhaustive
def test_any_metric_shows_progress_and_stays_exact(capsys):
    x = rows("noise")[:, :2]
    found = neighbors.search(x, K, metric="manhattan", recall=0.5, progress=True)
    assert recall_of(found, x, metric="cityblock") == 1
    assert "Neighbours: 100%" in capsys.readouterr().err


def with_rare_groups(kind, seed):
    """Twenty clusters of 2,000 rows, and ten of 20 rows; and each row's group."""
    rng = np.random.default_rng(seed)
    groups, rare = rng.integers(0, 20, 40_000), rng.choice(40_000, 200, replace=False)
    groups[rare] = 20 + np.arange(200) // 20
    noise = rng.normal(size=(40_000, 32))
    if kind == "flat":
        noise = np.einsum("nd,nde->ne", noise[:, :4], rng.normal(size=(30, 4, 32))[groups])
    if kind == "uneven":
        groups = rng.zipf(1.3, 40_000) % 2000
        noise *= rng.uniform(0.2, 2, (2000, 1))[groups]
    x = rng.normal(0, 4, (2000, 32))[groups] + noise
    if kind == "copies":
        x[1200:], groups[1200:] = 0, 30
    return np.float32(x), groups


@pytest.mark.exhaustive
@pytest.mark.tuned
@pytest.mark.parametrize("kind", ["round", "flat", "uneven", "copies"])
def test_the_worst_group_is_found_too(kind):
    for seed in range(3):
        x, groups = with_rare_groups(kind, seed)
        asked = np.flatnonzero((np.bincount(groups)[groups] < 200) | (np.arange(len(x)) < 1200))
        peer = NearestNeighbors(n_neighbors=16, algorithm="brute").fit(np.float64(x))
        radii = peer.kneighbors(np.float64(x[asked]))[0][:, -1:]
        is_found = neighbors.search(x, 15, recall=0.98).distances[asked] <= radii * (1 + 1e-5)
        large = np.flatnonzero(np.bincount(groups[asked]) > 15)
        assert min(is_found[groups[asked] == each].mean() for each in large) >= 0.9


@pytest.mark.exhaustive
@pytest.mark.tuned
def test_leiden_keeps_rare_clusters_by_default():
    x, groups = with_rare_groups("round", 0)
    labels = leiden.fit(x, key=jax.random.key(0)).labels
    for rare in range(20, 30):
        np.testing.assert_array_equal(labels == labels[groups == rare][0], groups == rare)


@pytest.mark.exhaustive
@pytest.mark.tuned
def test_a_large_umap_places_a_row_alike_in_any_batch_and_after_saving(tmp_path):
    x, groups = with_rare_groups("round", 0)
    model = umap.fit(x[:-3000], key=jax.random.key(0))
    assert model._index is not None
    placed = umap.transform(model, x[-3000:])
    nearest = NearestNeighbors(n_neighbors=1).fit(model.embedding).kneighbors(placed)[1][:, 0]
    is_right = groups[nearest] == groups[-3000:]
    assert is_right.mean() > 0.999 and is_right[groups[-3000:] >= 20].mean() > 0.9
    jaxdr.save(tmp_path / "map", model)
    for some in slice(-1, None), slice(-40, None):
        again = umap.transform(jaxdr.load(tmp_path / "map"), x[some])
        np.testing.assert_allclose(again, placed[some], atol=1e-3)
