import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from matplotlib import pyplot
from sklearn.cluster import KMeans
from sklearn.metrics import roc_auc_score

import jaxdr
from jaxdr import SparseRows, compare, explain, plot, quality
from tests.test_encode import TABLE, carelessly_typed

KINDS, KEY = np.arange(90) % 3, jax.random.key(0)
GROUPS = np.random.default_rng(0).normal(size=(60, 5)) + 20 * np.eye(5)[KINDS[:60]]


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array, SparseRows.from_scipy])
@pytest.mark.parametrize("seed", range(3))
def test_the_scores_are_the_areas_under_the_curves_with_ties_and_noise(form, seed):
    rng = np.random.default_rng(seed)
    x, labels = rng.integers(-2, 4, (60, 5)) * (rng.random((60, 5)) < 0.5), rng.integers(-1, 3, 60)
    found = explain.clusters(x if form is np.asarray else form(scipy.sparse.csr_array(x)), labels)
    assert found.clusters == (0, 1, 2)
    for k in range(3):
        is_own = labels == k
        np.testing.assert_allclose(found.scores[k], [roc_auc_score(is_own, each) for each in x.T])
        np.testing.assert_allclose(found.means[k], x[is_own].mean(axis=0))
        np.testing.assert_allclose(found.other_means[k], x[~is_own].mean(axis=0))
        np.testing.assert_allclose(found.shares[k], (x[is_own] != 0).mean(axis=0))


def test_a_table_is_explained_in_its_own_columns_and_units():
    frame = TABLE.assign(income=TABLE.income.where(TABLE.index > 9))
    found = explain.clusters(frame, np.array(["$a", "b", "c"])[KINDS])
    assert set(found.top(2)[1]) == {"plan = café", "is_member = True"}
    assert "income" in found.top(4)[0] and "income" not in found.top(9, only_high=True)[0]
    assert "email" not in " ".join(found.names) and "100% against 0%" in found.summary(2)[1]
    rows = found.to_frame().set_index(["cluster", "column"])
    assert rows["mean"]["c", "income"] == pytest.approx(frame.income[KINDS == 2].mean())
    assert rows["mean"]["c", "joined"] == frame.joined[KINDS == 2].mean().floor("D")
    assert rows.auc["b", "income"] == pytest.approx(
        roc_auc_score(KINDS[10:] == 1, frame.income[10:])
    )
    axes = plot.dots(found, 2)
    axes.figure.canvas.draw()
    assert [each.get_text() for each in axes.get_yticklabels()] == [r"\$a", "b", "c"]
    pyplot.close("all")


def test_one_group_and_wrong_names_are_refused():
    with pytest.raises(ValueError, match="only one group"):
        explain.clusters(TABLE, np.zeros(90))
    with pytest.raises(ValueError, match="names must"):
        explain.clusters(np.eye(90), KINDS, names=["a"])


def test_words_that_all_clusters_use_name_none():
    counts = [[4, 0, 0, 5], [0, 3, 0, 5], [0, 1, 0, 5], [0, 0, 9, 5]]
    named = explain.words(counts, [0, 1, 1, -1], ["cat", "dog", "spam", "the"], 1)
    assert named == [["cat"], ["dog"]]


def three_means(rows, key):
    return KMeans(3, n_init=3, random_state=int(jax.random.key_data(key)[1])).fit(rows)


def test_true_groups_are_stable_and_noise_is_not():
    found = quality.stability(three_means, GROUPS, key=KEY)
    assert min(found.score, *found.per_cluster, *found.per_row) > 0.95
    for seed, width in enumerate((2, 5, 20)):
        noise = np.random.default_rng(seed).normal(size=(600, width))
        assert quality.stability(three_means, noise, key=KEY).score < 0.7


def test_the_cluster_that_was_cut_is_the_unstable_one():
    x = np.random.default_rng(0).normal(size=(60, 8)) + 30 * (np.arange(60) < 20)[:, None]
    found = quality.stability(three_means, x, key=KEY)
    assert found.per_cluster[found.labels[0]] > 0.95 and np.sort(found.per_cluster)[1] < 0.8
    assert found.per_row[:20].mean() > 0.95 > found.per_row[20:].mean()
    assert np.isnan(quality.stability(lambda rows, _: np.zeros(len(rows)), x, key=KEY).score)


@pytest.mark.exhaustive
def test_a_comparison_shows_the_stability():
    report = compare.clusterings(GROUPS, ["kmeans"], n_clusters=3, key=KEY, stability=True)
    assert report["kmeans"].stability > 0.95 and "stability" in repr(report)


def test_case_and_outer_spaces_make_no_new_category():
    messy, clean = (explain.clusters(each, KINDS) for each in (carelessly_typed(TABLE), TABLE))
    assert messy.to_frame().equals(clean.to_frame())


HALVES = np.repeat([0, 1], 10)


def test_categories_are_scored_as_their_columns_of_0_and_1():
    cells = np.random.default_rng(0).choice(["a", "b", "c", None], 90)
    found, is_known = explain.clusters({"k": cells}, KINDS), pd.notna(cells)
    assert found.names == ("k = a", "k = b", "k = c", "k is missing")
    for k in range(3):
        known = [roc_auc_score(KINDS[is_known] == k, cells[is_known] == text) for text in "abc"]
        np.testing.assert_allclose(found.scores[k], [*known, roc_auc_score(k == KINDS, ~is_known)])


def test_every_category_can_be_a_marker():
    states = np.array([f"s{row % 50:02}" for row in range(500)])
    found = explain.clusters({"state": states}, states == "s45")
    assert found.top(1)[1] == ["state = s45"] and found.phrases()[1] == ["state = s45"]


@pytest.mark.parametrize(
    ("cells", "sentence", "phrases"),
    [
        (
            [None] * 10 + ["No"] * 10,
            "a is missing: 100% against 0%",
            ["a is missing", "a is known"],
        ),
        (
            [None] * 9 + [0] + [5] * 10,
            "a is missing: 90% against 0%",
            ["a is missing", "a is known"],
        ),
        ([40.71] * 10 + [40.74] * 10, "a: 40.71 against 40.74", ["low a", "high a"]),
        ([1234.5] * 10 + [1234.1] * 10, "a: 1,234.5 against 1,234.1", ["high a", "low a"]),
        (["x"] * 10 + [*"xyzuvwrstq"], "a = x: 100% against 10%", ["a = x", "less often a = x"]),
        ([*"xxxx"] + [*"yz"] * 8, "a = x: 40% against 0%", ["more often a = x", "a ≠ x"]),
        (["06:30"] * 10 + ["18:30"] * 10, "a: 06:30 against 18:30", ["early a", "late a"]),
        (pd.to_timedelta(HALVES + 1, "h"), "a: 1 against 2 hours", ["short a", "long a"]),
        (
            pd.date_range("2024-01-01", periods=2, tz="Asia/Tokyo").repeat(10),
            "a: 2024-01-01 against 2024-01-02",
            ["early a", "late a"],
        ),
        (
            np.repeat(["2024-01-01T00:00+09:00", "2024-01-01T05:00+09:00"], 10),
            "a: 2024-01-01 00:00 against 2024-01-01 05:00",
            ["early a", "late a"],
        ),
    ],
)
def test_the_words_are_true(cells, sentence, phrases):
    found = explain.clusters(pd.DataFrame({"a": cells}), HALVES)
    assert found.sentences()[0][0].split(" (AUC")[0] == sentence
    assert found.phrases() == [[each] for each in phrases]


def test_a_column_that_barely_differs_is_left_out():
    x = np.r_[np.arange(50), np.arange(50) + 1][:, None]
    found = explain.clusters(x, np.repeat([0, 1], 50))
    assert found.scores[1, 0] == pytest.approx(0.52, abs=0.001) and found.top() == [[], []]
    assert found.summary()[0] == "no column sets it apart"


def test_a_weak_score_that_the_means_contradict_is_left_out():
    x = np.r_[np.arange(9), 1000, np.arange(10) + 1.5][:, None]
    found = explain.clusters(x, HALVES)
    assert 0.35 < found.scores[0, 0] < 0.45 and found.top() == [[], []]


def test_fill_values_leave_the_others_mean_true():
    x = np.r_[1e20, 1e20, np.arange(18)][:, None]
    assert explain.clusters(x, [0, 0, *[1, 2] * 9]).other_means[0, 0] == 8.5


@pytest.mark.parametrize(
    "form",
    [
        pd.Categorical,
        lambda cells, order: pd.Series(pd.Categorical(cells, order)),
        lambda cells, order: pl.Series(cells, dtype=pl.Enum(order)),
    ],
)
def test_clusters_keep_their_categories_order(form):
    order = list(map(str, range(12)))
    labels = form(order[::-1], [*order, "unused"])
    assert explain.clusters(np.eye(12), labels).clusters == tuple(order)
    assert explain.words(np.eye(12), labels, order[::-1]) == [[each] for each in order]


@pytest.mark.parametrize(
    ("labels", "first"),
    [
        (pd.cut(HALVES, [-1, 0, 1]), "(-1, 0]"),
        (pd.Series(pd.to_datetime(HALVES, unit="D")), "1970-01-01"),
        (pd.to_datetime(HALVES, unit="D").date, "1970-01-01"),
        (2**60 + HALVES, 2**60),
        (pd.array([None, *(2**60 + HALVES[1:])], "Int64"), 2**60),
        (pl.Series([None, *(2**60 + HALVES[1:]).tolist()]), 2**60),
    ],
)
def test_labels_of_any_kind_stay_distinct_and_save(labels, first, tmp_path):
    jaxdr.save(tmp_path / "marks", explain.clusters(HALVES[:, None], labels))
    clusters = jaxdr.load(tmp_path / "marks").clusters
    assert len(clusters) == 2 and clusters[0] == first


def test_one_long_text_cannot_name_a_cluster():
    counts = np.c_[np.arange(20) == 0, 1 - HALVES, HALVES] * [90, 1, 1]
    assert explain.words(counts, HALVES, ["spam", "sale", "news"], 1) == [["sale"], ["news"]]


def test_a_repeated_word_names_a_cluster_before_one_that_its_texts_use_in_passing():
    counts = np.c_[1 - HALVES, np.arange(20) < 8, HALVES] * [1, 6, 1]
    assert explain.words(counts, HALVES, ["thanks", "orbit", "news"], 1) == [["orbit"], ["news"]]


@pytest.mark.parametrize(
    "function",
    [
        explain.clusters,
        lambda x, labels: explain.words(x, labels, list("abcde")),
        quality.silhouette,
        quality.davies_bouldin,
        quality.calinski_harabasz,
        quality.nearest_neighbor_error,
        quality.target_r2,
        lambda x, labels: quality.adjusted_rand_index(x[0], labels),
    ],
)
def test_labels_in_another_order_than_the_frame_are_refused(function):
    shuffled = pd.DataFrame(abs(GROUPS)).sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match=r"another order.*\.loc\["):
        function(shuffled, pd.Series(KINDS[:60]))


def test_labels_without_an_index_of_their_own_go_by_position():
    some = pd.DataFrame(GROUPS)[30:]
    assert explain.clusters(some, pd.Series(KINDS[30:60])).top(1) == [[0], [1], [2]]
