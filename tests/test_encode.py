import shutil
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import rankdata, zscore
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import jaxdr
from jaxdr import FitWarning, encode
from tests.saved.write import FOLDERS
from tests.test_storage import rewrite_header


def customers(n=90, seed=0):
    """Three kinds of customer, in columns of every type."""
    rng, kinds = np.random.default_rng(seed), np.arange(n) % 3
    return pd.DataFrame(
        {
            "customer_id": rng.permutation(n) + 1000,
            "income": np.round(rng.lognormal(9 + 2 * kinds, 0.3), 2),
            "visits": rng.poisson(2 + 25 * (kinds == 0)),
            "plan": np.array(["basic", "café", "pro"])[kinds],
            "is_member": kinds == 1,
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(99, size=n) + 400 * kinds, "D"),
            "email": [f"user{row}@example.org" for row in range(n)],
            "note": [f"called on day {row} of the year" for row in range(n)],
            "land": "NZ",
            "fax": [1.0, 2.0] + [None] * (n - 2),
        }
    )


TABLE = customers()
MODEL = encode.fit(TABLE)


def test_what_describes_no_row_is_left_out_with_its_reason():
    assert MODEL.dropped == {
        "customer_id": "an identifier",
        "email": "an identifier",
        "note": "free text",
        "land": "constant",
        "fax": "nearly empty",
    }
    assert encode.fit(TABLE.reset_index()).dropped["index"] == "row numbers"


def test_each_column_has_the_same_say():
    sources = [name.split(" = ")[0] for name in MODEL.output_names]
    assert list(MODEL.output_sources) == sources
    np.testing.assert_allclose(pd.Series(MODEL.data.var(axis=0)).groupby(sources).sum(), 1, 1e-5)
    np.testing.assert_allclose(MODEL.data.mean(axis=0), 0, atol=1e-6)


def test_numbers_become_tamed_or_ranked_or_scaled():
    numbers = TABLE[["income", "visits"]].to_numpy()
    centred = numbers - np.median(numbers, axis=0)
    spreads = [np.median(np.abs(each[each != 0])) for each in centred.T]
    tamed = zscore(np.arcsinh(centred / spreads / 3))
    np.testing.assert_allclose(MODEL.data[:, :2], tamed, atol=1e-5)
    ranked = encode.fit(TABLE, numbers="quantile").data
    np.testing.assert_allclose(ranked[:, :2], zscore(rankdata(numbers, axis=0)), atol=1e-5)
    scaled = encode.fit(TABLE, numbers="standard").data
    np.testing.assert_allclose(scaled[:, :2], zscore(numbers), atol=1e-5)


def test_a_rare_flag_makes_no_outlier():
    is_rare = np.arange(1000) == 7
    assert np.abs(encode.fit({"a": is_rare, "b": 1.0 * is_rare}).data).max() < 5


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "changed",
    [
        lambda table: pl.DataFrame(table.to_dict("list")),
        lambda table: table.convert_dtypes(),
        lambda table: table.astype(object),
        lambda table: table.astype(str),
        lambda table: table.to_dict("records"),
        lambda table: table.astype({"plan": "category"}),
        lambda table: table.assign(plan=table.plan.str.normalize("NFD") + " "),
        lambda table: table.assign(income=table.income.map("${:,.2f}".format)),
        lambda table: table.assign(income=table.income.map("{:,.2f}".format).map(german)),
        lambda table: table.assign(joined=table.joined.dt.strftime("%d.%m.%Y")),
        lambda table: table.assign(joined=table.joined.dt.strftime("%m/%d/%Y")),
        lambda table: table.assign(joined=table.joined.dt.tz_localize("UTC")),
        lambda table: table.assign(joined=table.joined.dt.strftime("%d-%b-%Y")),
        lambda table: table.assign(joined=table.joined.dt.date),
    ],
)
def test_the_same_table_in_another_form_gives_the_same_matrix(changed):
    table = TABLE.drop(columns="fax")
    model = encode.fit(changed(table))
    assert model.output_names == MODEL.output_names
    for got in model.data, encode.transform(MODEL, changed(table)), encode.transform(model, table):
        np.testing.assert_allclose(got, MODEL.data, atol=1e-6)


def carelessly_typed(table):
    """Each plan's usual spelling stays the commonest, but comes neither first nor sorts first."""
    plan = table.plan.copy()
    plan[:9], plan[9:18] = plan[:9].str.upper(), " " + plan[9:18].str.title() + " "
    return table.assign(plan=plan)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_case_and_outer_spaces_make_no_new_category(dtype):
    clean = TABLE.assign(plan=TABLE.plan.mask(TABLE.index == 50))
    messy, expected = carelessly_typed(clean).astype({"plan": dtype}), encode.fit(clean)
    model = encode.fit(messy)
    assert model.output_names == expected.output_names
    for got in model.data, encode.transform(expected, messy), encode.transform(model, clean):
        np.testing.assert_array_equal(got, expected.data)


@pytest.mark.parametrize("codes", [["AA", "Aa", "aa"], ["AABB", "AaBb", "aabb"]])
def test_case_is_kept_where_it_tells_codes_apart(codes):
    model = encode.fit({"genotype": codes * 10})
    assert model.output_names == tuple(f"genotype = {code}" for code in codes)
    assert encode.transform(model, {"genotype": codes}).argmax(axis=1).tolist() == [0, 1, 2]


def test_centred_numbers_keep_their_unit():
    numbers = TABLE[["income", "visits"]]
    centred = encode.fit(numbers, numbers="centered").data
    np.testing.assert_allclose(centred, numbers - numbers.mean(), rtol=1e-6, atol=1e-6)


def test_a_stray_mark_is_a_gap_and_other_columns_settle_the_decimal_mark():
    model = encode.fit({"a": ["1.234", "#N/A", "987", "2.000"], "b": ["1,5", "2,5", "", "0,5"]})
    clean = encode.fit({"a": [1234, None, 987, 2000], "b": [1.5, 2.5, None, 0.5]})
    np.testing.assert_array_equal(model.data, clean.data)
    assert model.data[1, 0] == 0


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1,234", "987"], "decimals or thousands"),
        (["01/02/2020", "03/04/2020"], "day or the month"),
        ([*map(str, range(30)), "twelve"], "mostly numbers.*'twelve'"),
        ([1.0, np.inf], "infinite"),
        (["640", "950", "1.200", "15.300"], "'1.200'.*decimals or thousands.*decimal="),
        ([*map(str, range(10)), "inf"], "'inf'"),
        ([*map(str, range(10)), "about 12"], "'about 12'"),
        (["$5", "$6.50", "$7", "€8", "$9"], "'€8'"),
        (["5 kg", "6 kg", "7 kg", "800 g", "9 kg"], "'800 g'"),
        (["$1.2M", "$3.4M", "$500K", "$7M", "$8M"], "mostly numbers"),
        ([f"{day}. März 2020" for day in range(1, 9)], "mostly dates"),
        (["1.5", "2.5", "3.5", "4,5"], "'4,5'"),
        (["13/01/2020", "14/01/2020", "15/01/2020", "01/16/2020"], "'01/16/2020'"),
        (["2020-01-05", "2020-01-06", "2020-01-07", "2020-13-01"], "'2020-13-01'"),
    ],
)
def test_an_ambiguous_column_is_refused_by_name(cells, cause):
    with pytest.raises(ValueError, match=rf"'odd'.*{cause}"):
        encode.fit({"odd": cells})


def test_one_new_record_may_have_gaps_and_new_categories(tmp_path):
    jaxdr.save(tmp_path / "model", MODEL)
    model = jaxdr.load(tmp_path / "model")
    assert (model.dropped, model.output_names) == (MODEL.dropped, MODEL.output_names)
    record = TABLE.iloc[4].to_dict()
    np.testing.assert_array_equal(encode.transform(model, record), MODEL.data[4:5])
    (row,) = encode.transform(
        model, record | {"plan": "new", "income": None, "joined": date(1, 1, 1)}
    )
    assert not row[[0, 2, 3, 4]].any() and row[-1] < MODEL.data[:, -1].min()
    with pytest.raises(ValueError, match="lacks the columns"):
        encode.transform(model, {"income": 1})
    with pytest.raises(ValueError, match=r"'visits'.*'many'"):
        encode.transform(model, record | {"visits": "many"})


def test_small_groups_far_from_a_large_one_stay_apart():
    groups = np.repeat([0, 1, 2], [900, 50, 50])
    x = np.array([[0, 0], [40, 0], [0, 40]])[groups] + np.random.default_rng(0).normal(
        size=(1000, 2)
    )
    found = KMeans(3, n_init=5, random_state=0).fit_predict(encode.fit(pd.DataFrame(x)).data)
    assert adjusted_rand_score(groups, found) == 1


LEVELS = ["low", "mid", "high", "top"]


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"a": pd.Categorical(LEVELS[2::-1], LEVELS, ordered=True)}),
        {"a": pd.Categorical(LEVELS[2::-1], LEVELS, ordered=True)},
        pl.DataFrame({"a": pl.Series(LEVELS[2::-1], dtype=pl.Enum(LEVELS))}),
    ],
)
def test_ordered_categories_keep_their_order_and_their_unused_levels(table):
    rows = encode.transform(encode.fit(table), {"a": LEVELS})
    np.testing.assert_allclose(rows[:, 0], np.array([-1, 0, 1, 2]) * 1.5**0.5, atol=1e-6)


def test_bins_keep_their_order_beside_gaps():
    bins = pd.cut([1, 7, 12, np.nan] * 3, [0, 5, 10, 15])
    model = encode.fit(pd.DataFrame({"a": bins}))
    assert model.output_names == ("a", "a is missing")
    assert np.diff(model.data[:3, 0]).min() > 0 and model.data.var(axis=0).sum() == pytest.approx(1)


@pytest.mark.parametrize("word", ["Don't know", "None", "7+"])
def test_a_word_among_the_answers_of_a_scale_is_told_from_them(word, tmp_path):
    cells = [*"123456"] * 5 + [word] * 2
    jaxdr.save(tmp_path / "model", encode.fit({"a": cells}))
    model = jaxdr.load(tmp_path / "model")
    assert model.output_names == ("a", f"a = {word}") and np.diff(model.data[:6, 0]).min() > 0
    steps = np.linalg.norm(np.diff(model.data[:6], axis=0), axis=1)
    assert np.linalg.norm(model.data[:6] - model.data[-1], axis=1).min() > steps.max()
    assert model.data.var(axis=0).sum() == pytest.approx(1)
    for cell, row in (word, -1), (3, 2), ("3", 2):
        np.testing.assert_array_equal(encode.transform(model, {"a": cell})[0], model.data[row])


@pytest.mark.parametrize(("n", "dtype"), [(50, str), (130, "category"), (1500, str)])
def test_any_number_of_categories_stay_apart(n, dtype):
    table = pd.DataFrame({"state": [f"s{row % n:02}" for row in range(4 * n)]}).astype(dtype)
    model = encode.fit(table)
    distances = pdist(model.data[:n])
    assert model.data.shape[1] <= 32 and distances.min() > 0.55 * distances.max()
    assert model.data.var(axis=0).sum() == pytest.approx(1, 1e-4)
    assert set(model.output_sources) == {"state"}


def test_columns_that_repeat_each_other_count_once():
    charge = (-0.17 * TABLE.income).round(2).mask(TABLE.index < 3)
    code = TABLE.plan.map({"basic": 7, "café": 2, "pro": 5})
    model = encode.fit(pd.concat([charge.rename("charge"), TABLE, code.rename("code")], axis=1))
    np.testing.assert_array_equal(model.data, MODEL.data)
    repeats = {"charge": "repeats 'income'", "code": "repeats 'plan'"}
    assert model.dropped == MODEL.dropped | repeats


def test_far_apart_groups_make_no_column_a_repeat():
    x = np.random.default_rng(0).normal(size=(200, 2)) + 1e4 * (np.arange(200) % 2)[:, None]
    assert not encode.fit(pd.DataFrame(x)).dropped


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        ([True, False], [1, 0]),
        ([True, False], [1.0, 0.0]),
        ([True, False], ["TRUE", "false"]),
        ([1, 0], [True, False]),
        (["01234", "05678"], [1234, 5678.0]),
        (pd.Categorical([1, 2]), ["1.0", "2"]),
        (pd.Categorical([date(2020, 1, 1), date(2020, 1, 2)]), pd.date_range("2020", periods=2)),
        (["1.234,5", "7,5"], [1234.5, 7.5]),
        (["1.234,5", "7,5"], ["1.234,5 €", "7,500"]),
        (["5 kg", "7 kg"], ["5", "7 kg"]),
        (["13/01/2020", "01/02/2020"], ["2020-01-13", "1/2/20"]),
        (pd.Categorical(["2020-01", "2020-02"]), pd.period_range("2020-01", periods=2, freq="M")),
        (["18.00.00", "10.05.00"], ["18:00", "10.05.00"]),
        (["New York", "Bern"], ["New\u00a0York", "Bern"]),
        (["a", None], ["A", "NA"]),
    ],
)
def test_a_value_in_another_type_is_the_same_value(fitted, given):
    model = encode.fit(pd.DataFrame({"a": fitted}))
    np.testing.assert_array_equal(encode.transform(model, pd.DataFrame({"a": given})), model.data)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, dict])
def test_long_integers_stay_distinct(form):
    cells = 2**60 + np.arange(9) % 3
    model = encode.fit(form({"a": cells}))
    assert len(np.unique(model.data, axis=0)) == 3
    np.testing.assert_array_equal(encode.transform(model, {"a": int(cells[1])}), model.data[1:2])


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("n", [*range(1, 60), 61], "row numbers"),
        ("n", np.arange(60) * 7 % 60, "row numbers"),
        ("n", np.arange(1001, 1061), "row numbers"),
        ("Sample Number", np.arange(200) % 70 + 1, "row numbers"),
        ("userid", np.arange(60) ** 2, "an identifier"),
        ("CUSTOMERID", np.arange(60) ** 2, "an identifier"),
        ("ticket", [f"{'PC ' * (row % 4 == 0)}{row + 100}" for row in range(60)], "an identifier"),
        ("year", np.arange(1950, 2010), None),
        ("hour", np.arange(60) % 24, None),
        ("amount_paid", np.arange(60) ** 2, None),
        ("Madrid", np.arange(60) ** 2, None),
    ],
)
def test_what_only_numbers_the_rows_is_left_out(name, cells, reason):
    other = np.random.default_rng(0).normal(size=len(cells))
    assert encode.fit({name: cells, "other": other}).dropped.get(name) == reason


def test_transform_warns_if_most_of_a_column_is_unseen_or_newly_missing():
    with pytest.warns(FitWarning, match="'is_member'.*90 of 90.*'N'"):
        encode.transform(MODEL, TABLE.assign(is_member=np.where(TABLE.is_member, "Y", "N")))
    for name in "income", "plan":
        with pytest.warns(FitWarning, match=f"'{name}' is missing in 60 of 90"):
            encode.transform(MODEL, TABLE.assign(**{name: TABLE[name].mask(TABLE.index < 60)}))
    sparse = TABLE.assign(income=TABLE.income.where(TABLE.index % 5 == 0))
    encode.transform(encode.fit(sparse), sparse[1:10])


@pytest.mark.parametrize(
    ("form", "kind", "cell", "value"),
    [
        (None, "number", 40, 40),
        (",", "number", "1.200", 1200),
        ("%m/%d/%y", "date", "02/01/70", 31),
        (
            "%d.%m.%y %H:%M",
            "date",
            "02.01.68 12:00",
            (date(2068, 1, 2) - date(1970, 1, 1)).days + 0.5,
        ),
    ],
)
def test_an_encoding_of_format_3_keeps_its_ranks_and_its_forms(form, kind, cell, value, tmp_path):
    def change(header):
        block = header["tree"]["fields"]["_blocks"]["tuple"][0]["fields"]
        block |= {"form": form, "kind": kind, "is_by_quantiles": False}

    path = shutil.copy(FOLDERS[2] / "encode.npz", tmp_path)
    ranked = encode.transform(jaxdr.load(path), {"age": [30, 50, None, 99], "plan": [*"abab"]})
    np.testing.assert_array_equal(ranked, jaxdr.load(path).data[[0, 1, 2, 1]])
    rewrite_header(path, change)
    (row,) = encode.transform(jaxdr.load(path), {"age": cell, "plan": "a"})
    assert row[0] == pytest.approx((value - 40) / 10)
