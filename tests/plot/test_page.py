"""What the page holds. `test_browser.py` tests what it does."""

import base64
import json
import re
from datetime import date, datetime, time
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest

from jaxdr import plot
from jaxdr.plot._page import page_of
from tests.plot.maps import HOSTILE, crowded

RNG = np.random.default_rng(0)
TOKYO = [datetime(2024, 1, day, tzinfo=ZoneInfo("Asia/Tokyo")) for day in (1, 2, 3)]
DAYS, IDS = ["2024-01-01", "2024-01-02", "2024-01-03"], [2**60, 2**60 + 1, 2**60 + 2]
GRADES = ["low", "middle", "high"]


def content(page):
    def unpacked(each):
        if "bytes" not in each:
            return each
        kind = each["type"].removesuffix("Array").lower()
        return np.frombuffer(base64.b64decode(each["bytes"]), kind)

    text = re.search('type="application/json">(.*?)</script>', page.html)[1]
    return json.loads(text, object_hook=unpacked)


def legend_names(values, as_labels=False):
    """The name of each row's legend entry, and all the entries that have rows."""
    given = {"labels": values} if as_labels else {"hover": {"a": values}}
    data = content(plot.interactive(RNG.random((len(values), 2)), **given))
    (field,) = data["levels" if as_labels else "columns"]
    groups = field["groupOfCode"][field["codes"]][np.argsort(data["rowNumbers"])]
    names = np.array([group["name"] for group in field["groups"]])
    return names[groups], names[np.unique(groups)].tolist()


@pytest.mark.parametrize("as_labels", [False, True])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2, 3, 4, 5], list("12345")),
        (np.arange(202401, 202413), [str(month) for month in range(202401, 202413)]),
        (["2", "10", "100"], ["2", "10", "100"]),
        (["2.50", "10.0"], ["2.50", "10.0"]),
        ([time(9), time(10, 30)], ["09:00:00", "10:30:00"]),
        (pd.period_range("2024-01", periods=2, freq="M"), ["2024-01", "2024-02"]),
        ([False, True], ["False", "True"]),
        (np.array([-1, 1]), ["-1", "1"]),
        (pd.Series(np.float16([0.1, 0.3])), ["0.1", "0.3"]),
        *[
            (kind(np.float32([0.1, 0.3])), ["0.1", "0.3"])
            for kind in (np.array, jnp.array, list, pd.Series, pl.Series)
        ],
        (pd.Categorical(np.float32([0.1, 0.3])), ["0.1", "0.3"]),
        (pd.Categorical(GRADES, GRADES, ordered=True), GRADES),
        (pd.Series(pd.Categorical(GRADES, GRADES)), GRADES),
        (pd.Series(pd.cut([2, 10], [0, 5, 20])), ["(0, 5]", "(5, 20]"]),
        (pl.Series(GRADES, dtype=pl.Enum(GRADES)), GRADES),
        (pl.Series(["a", "b"], dtype=pl.Categorical), ["a", "b"]),
        *[(kind(TOKYO), DAYS) for kind in (list, pd.Series, pd.DatetimeIndex, pl.Series)],
        (pd.Categorical(TOKYO), DAYS),
        (pd.Series(pd.to_datetime(["2024-01-01T00:30+09:00"])), ["2024-01-01 00:30"]),
        (pl.Series([date(2024, 1, 1), date(9999, 12, 31)]), ["2024-01-01", "9999-12-31"]),
        (pd.Series(pd.to_timedelta([1, 30], "h")), ["1:00:00", "1 day, 6:00:00"]),
        *[(kind(IDS), list(map(str, IDS))) for kind in (list, np.array, pd.Series, pl.Series)],
    ],
)
def test_few_values_are_named_exactly_and_in_their_own_order(values, expected, as_labels):
    of_rows, entries = legend_names(values, as_labels)
    assert of_rows.tolist() == entries == expected


@pytest.mark.parametrize(
    "values",
    [
        [*IDS, None],
        pd.Series([*IDS, None], dtype="Int64"),
        pd.array([*IDS, None]),
        pl.Series([*IDS, None]),
        pd.Series([*TOKYO, None]),
        [*TOKYO, pd.NaT],
        np.ma.masked_equal([1, 2, 3, 9], 9),
        pd.Categorical([*GRADES, None], ordered=True),
        ["1.5", "2", "3", "NA"],
        ["a", "b", "c", np.nan],
    ],
)
def test_a_gap_merges_no_values(values):
    of_rows, entries = legend_names(values)
    assert len(entries) == 4 and of_rows[3].endswith("missing")


@pytest.mark.parametrize(
    "empty", [[None] * 3, np.full(3, np.nan), pd.Series([pd.NaT] * 3), [""] * 3]
)
def test_an_empty_column_is_all_missing(empty):
    assert legend_names(empty)[1] == ["missing"] and legend_names(empty, True)[1] == ["none"]


def is_in_range(name, value):
    number = type(value)
    if match := re.fullmatch("(?:(.+) to )?< (.+)", name):
        return number(match[1] or "-inf") <= value < number(match[2])
    if name.startswith("≥"):
        return value >= number(name[2:])
    return number(name.split(" to ")[0]) <= value <= number(name.split(" to ")[-1])


@pytest.mark.parametrize(
    "values",
    [
        RNG.lognormal(0, 4, 2000),
        np.float32(RNG.normal(size=2000)),
        1e9 + RNG.random(2000) * 1e-3,
        RNG.geometric(0.02, 2000) + 20240000,
        2**60 + np.arange(2000),
        np.r_[RNG.normal(size=1998), np.inf, -np.inf],
        np.r_[np.zeros(18_000), RNG.exponential(size=2000)],
    ],
    ids=["skewed", "float32", "offset", "whole", "long", "infinite", "mostly zero"],
)
def test_many_values_share_the_colours_evenly_under_true_names(values):
    of_rows, entries = legend_names(values)
    assert len(set(entries)) == len(entries) >= 9
    assert all(map(is_in_range, of_rows, values))
    assert np.unique(of_rows[values != 0], return_counts=True)[1].max() < 400


def test_a_model_with_levels_opens_at_its_own_labels():
    levels, points = np.array([[0, 0, 0, 3], [0, 1, 2, 3]]), RNG.random((4, 2))
    for labels, first, sizes in (levels[1], 1, [2, 4]), ([0, 0, 1, 3], 1, [2, 3, 4]):
        data = content(plot.interactive(points, SimpleNamespace(levels=levels, labels=labels)))
        assert data["firstLevel"] == first
        assert [len(level["texts"]) for level in data["levels"]] == sizes


def test_noise_is_in_no_cluster():
    assert legend_names([0, -1, 2], as_labels=True)[0].tolist() == ["0", "none", "2"]


def test_far_coordinates_keep_their_detail():
    data = content(plot.interactive(1e12 + np.arange(6.0).reshape(3, 2)))
    assert sorted(data["x"]) == pytest.approx([-1, 0, 1])


def test_a_large_table_is_sampled_to_its_budget_with_every_cluster():
    description = crowded(n_rows=30_000)
    description.levels[1].labels[description.levels[1].labels == 2] = 0
    description.levels[1].labels[777] = 2
    page = page_of(description, max_bytes=100_000)
    assert 80_000 < len(page.html) - len(page_of(crowded(n_rows=30)).html) < 120_000
    assert 777 in content(page)["rowNumbers"] and content(page)["nRows"] == 30_000


def test_users_text_cannot_end_its_script_and_every_script_is_in_the_page():
    page = plot.interactive([[0, 0], [1, 1]], [HOSTILE, "a"], hover=[HOSTILE, "b"], title=HOSTILE)
    assert "<img src=x" not in page.html and page._repr_html_().count("<") == 2
    scripts = list(Path(plot.__file__).parent.glob("_page/script/*.js"))
    assert scripts and all(each.read_text("utf-8") in page.html for each in scripts)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hover": ["one"]}, "hover has 1 rows"),
        ({"hover": np.zeros((3, 2))}, "one value for each row"),
        ({"labels": [0, 1]}, "labels has 2 rows"),
        ({"scores": [0, 1, 2]}, "must be a dict"),
        ({"scores": {"kept": [0, 1]}}, "'kept' must hold one value for each row"),
        ({"model": np.zeros((3, 1))}, "two coordinates"),
    ],
)
def test_bad_input_is_refused(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        plot.interactive(**{"model": np.zeros((3, 2))} | options)
