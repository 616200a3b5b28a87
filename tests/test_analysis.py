import functools
import json

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import jaxdr
from jaxdr import analysis, encode, plot
from jaxdr.analysis._outcome import outcome_of
from jaxdr.tables import _drift
from tests.saved.write import FOLDERS, shoppers

pytestmark = pytest.mark.xdist_group("auto_clustering on 1,024 rows")
KEY, KINDS = jax.random.key(0), np.arange(600) % 3
TABLE = shoppers(600)


def fit(table, **settings):
    return analysis.fit(table, key=KEY, **settings)


@functools.cache
def fitted():
    return fit(TABLE, outcome="left")


def test_each_cluster_is_found_and_named_by_its_markers():
    model = fitted()
    assert adjusted_rand_score(KINDS, model.labels) == 1 and model.is_separate.all()
    for kind, plan in enumerate(["basic", "café", "pro"]):
        cluster = model.clusters[model.labels[kind]]
        assert f"plan = {plan}" in " ".join([cluster.name, *cluster.markers])
        assert cluster.size == 200 and set(KINDS[list(cluster.typical)]) == {kind}
    assert len(set(model.names)) == 3 and model.dropped == {"email": "an identifier"}
    assert "each of them apart" in model.summary() and "@example.org" in model.summary(TABLE.email)
    assert model.to_frame().name.tolist() == list(model.names)


def test_an_outcome_never_shapes_the_clusters_and_gets_its_rate():
    model, without = fitted(), fit(TABLE, drop="left")
    np.testing.assert_array_equal(model.embedding, without.embedding)
    assert model.names == without.names
    np.testing.assert_allclose(model.to_frame().rate, TABLE.left.groupby(model.labels).mean())


@pytest.mark.parametrize("n", [2, 3, 4, 9, 200])
def test_intervals_are_wilsons_and_students(n):
    rng, labels = np.random.default_rng(n), np.repeat([0, 1], [n, 30])
    amounts, answers = rng.lognormal(size=n + 30), rng.choice(["yes", "no"], n + 30, p=[0.8, 0.2])
    mean = outcome_of("price", amounts).estimates(labels)[0]
    expected = stats.ttest_1samp(amounts[:n], 0).confidence_interval()
    np.testing.assert_allclose(mean.high - mean.low, expected.high - expected.low, 2e-3)
    rate = outcome_of("left", answers).estimates(labels)[0]
    expected = stats.binomtest((answers[:n] == "yes").sum(), n).proportion_ci(method="wilson")
    np.testing.assert_allclose([rate.low, rate.high], expected, atol=1e-6)
    assert rate.name == "left = yes" and "mean" in str(mean)


def test_an_impossible_age_stands_out_and_blank_or_unseen_values_do_not_look_typical():
    table = TABLE.assign(age=TABLE.age.mask(TABLE.index == 7, 999))
    unusual = fit(table, drop="left").unusual
    assert unusual[7] > 0.99 and np.delete(unusual, 7).max() < 0.95 and unusual.min() >= 0
    row = TABLE.iloc[fitted().clusters[0].typical[0]].to_dict()
    rows = [row, dict.fromkeys(row), row | {"plan": "gold"}, row | {"age": None}]
    typical, *others = (analysis.predict(fitted(), row).unusual[0] for row in rows)
    assert typical < 0.5 < min(others)


def test_a_cloud_is_called_one():
    model = fit(np.random.default_rng(0).normal(size=(600, 8)))
    assert model.n_clusters > 1 and "one continuous cloud" in model.summary()


@pytest.mark.exhaustive
@pytest.mark.parametrize("n_clusters", [1, 2, 5, 70])
def test_any_number_of_clusters_can_be_asked_for(n_clusters):
    model = fit(TABLE, n_clusters=n_clusters)
    assert len(set(model.labels)) == len(set(model.names)) == len(model.is_separate) == n_clusters
    assert (analysis.predict(model, TABLE).labels == model.labels).mean() > 0.7


@pytest.mark.exhaustive
def test_frames_records_and_matrices_agree():
    for table in pl.DataFrame(TABLE.to_dict("list")), TABLE.to_dict("records"):
        np.testing.assert_array_equal(fit(table, outcome="left").labels, fitted().labels)
    numbers = TABLE[["income", "visits"]]
    np.testing.assert_array_equal(fit(numbers.to_numpy()).labels, fit(numbers).labels)
    with pytest.raises(ValueError, match="2 columns"):
        analysis.predict(fit(numbers.to_numpy()), np.ones((3, 4)))
    x = np.random.default_rng(0).poisson(0.1 + 4 * (np.arange(90) // 30 == KINDS[:, None]))
    assert adjusted_rand_score(KINDS, fit(scipy.sparse.csr_array(x)).labels) == 1


@pytest.mark.exhaustive
def test_documents_are_clustered_or_only_name_the_clusters(tmp_path):
    rng = np.random.default_rng(0)
    words = [[f"{topic}{i}" for i in range(30)] for topic in ("sail", "tax", "gene")]
    texts = [" ".join(rng.choice(words[kind], 12)) for kind in KINDS]
    table = pd.DataFrame({"body": texts, "noise": 50 * (np.arange(600) % 2)})
    jaxdr.save(tmp_path / "model", fit(table, text="body"))
    model = jaxdr.load(tmp_path / "model")
    assert adjusted_rand_score(KINDS, model.labels) == 1 and "tax" in model.names[model.labels[1]]
    new = analysis.predict(model, {"body": ["tax1 tax2 tax3 tax4 tax5 tax6", None]})
    assert new.labels[0] == model.labels[1] and new.unusual[1] > 0.9
    halves = (KINDS == 1)[:, None]
    model = fit(rng.normal(size=(600, 64)) + 3 * halves, text=texts)
    assert model.n_clusters == 2 and model.names[1].count("tax") == 3


def test_a_saved_model_reads_and_predicts_the_same(tmp_path):
    jaxdr.save(tmp_path / "model", fitted())
    loaded, new = jaxdr.load(tmp_path / "model"), shoppers(90, seed=1)
    assert loaded.summary() == fitted().summary()
    result = analysis.predict(loaded, new[new.columns[::-1]].drop(columns="left"))
    np.testing.assert_array_equal(result.labels, fitted().labels[:90])
    np.testing.assert_array_equal(result.embedding, analysis.predict(fitted(), new).embedding)
    assert result.drift == {} and json.dumps(loaded.names[0]) in plot.interactive(loaded).html


@pytest.mark.exhaustive
@pytest.mark.parametrize("folder", FOLDERS[3:], ids=lambda folder: folder.name)
def test_a_released_analysis_still_assigns_rows(folder):
    labels = analysis.predict(jaxdr.load(folder / "analysis.npz"), shoppers(30, seed=1)).labels
    assert adjusted_rand_score(KINDS[:30], labels) == 1


CHANGES = {
    "member": (lambda t: t.member.map({"yes": "Y", "no": "N"}), "100% of its values are new"),
    "age": (lambda t: t.age.mask(t.index % 3 == 0), "missing in 33% against 0% before"),
    "income": (lambda t: 100 * t.income, "the median is"),
    "plan": (lambda t: t.plan.replace("pro", "basic"), "has a share of"),
}


@pytest.mark.parametrize("column", CHANGES)
def test_drift_names_the_column_that_changed_and_how(column):
    new = shoppers(90, seed=1)
    with pytest.warns(jaxdr.FitWarning, match=column):
        drift = analysis.predict(fitted(), new.assign(**{column: CHANGES[column][0]})).drift
    assert list(drift) == [column] and CHANGES[column][1] in drift[column]


@pytest.mark.parametrize(("n_old", "n_new", "width"), [(500, 20, 2), (60, 2000, 6), (300, 300, 60)])
def test_fresh_rows_seldom_raise_a_false_alarm(n_old, n_new, width):
    rng = np.random.default_rng(0)

    def draw(n):
        columns = {
            f"n{i}": np.where(rng.random(n) < 0.1, np.nan, rng.pareto(2, n)) for i in range(width)
        }
        return columns | {
            f"c{i}": [f"k{each}" for each in rng.geometric(0.4, n)] for i in range(width // 2)
        }

    alarms = 0
    for _ in range(20):
        model = encode.fit(old := draw(n_old))
        alarms += bool(_drift.compared(model, _drift.profiles_of(model, old)[0], draw(n_new)).drift)
    assert alarms <= 1


@pytest.mark.exhaustive
def test_a_refit_keeps_numbers_names_and_places():
    more = shoppers(150, seed=1).assign(
        visits=lambda t: t.visits + 400, plan="pro", member="yes", income=lambda t: 50 + t.age
    )
    with pytest.warns(jaxdr.FitWarning, match="drifted"):
        model = fit(pd.concat([more, TABLE], ignore_index=True), like=fitted())
    np.testing.assert_array_equal(model.labels, np.append([3] * 150, fitted().labels))
    assert model.names[:3] == fitted().names and "new: 3" in model.summary()
    assert model.clusters[3].outcome.name == "left = True"
    radius = np.linalg.norm(fitted().embedding - fitted().embedding.mean(axis=0), axis=1).mean()
    moves = np.linalg.norm(model.embedding[150:] - fitted().embedding, axis=1)
    assert np.median(moves) < 0.1 * radius


BAD = {
    "no column 'lefty'": lambda: fit(TABLE, outcome="lefty"),
    "an identifier": lambda: fit(TABLE, outcome="email"),
    "at least 10": lambda: fit(TABLE[:5]),
    "5 values": lambda: fit(TABLE, outcome=[1] * 5),
    "another order": lambda: fit(TABLE, outcome=TABLE.left[::-1]),
    "key": lambda: analysis.fit(TABLE),
    "lacks 'age'": lambda: analysis.predict(fitted(), TABLE.drop(columns="age")),
    "level of detail": lambda: fit(TABLE, like=fitted(), n_clusters=2),
    "Analysis": lambda: analysis.predict(encode.fit(TABLE), TABLE),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_names_its_cause(cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        BAD[cause]()
