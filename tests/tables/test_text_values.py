"""Numbers and dates in text, as the reader types them."""

import csv
import datetime

import numpy as np
import pandas as pd
import pytest

from jaxdr import encode, read_table


@pytest.fixture
def read(tmp_path):
    def column(cells, **options):
        with open(tmp_path / "table.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=";").writerows([["a", "b"], *([c, "x"] for c in cells)])
        return read_table(tmp_path / "table.csv", **options)["a"]

    return column


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["CHF 12.50", "CHF 1'200.00", "CHF -3"], [12.5, 1200, -3]),
        (["₹500", "₹1,20,000", "-₹7"], [500, 120_000, -7]),
        (["R$ 1.234,50", "R$ 7,00"], [1234.5, 7]),
        (["1\u00a0234,5 €", "−2,5 €"], [1234.5, -2.5]),
        (["(12.50)", "$(3)", "($4.00)", "7"], [-12.5, -3, -4, 7]),
        (["12.50-", "3"], [-12.5, 3]),
        (["１２．５", "٣", "४२"], [12.5, 3, 42]),
        (["12%", "0.5 %"], [12, 0.5]),
        (["12 kg", "0.5kg"], [12, 0.5]),
        (["1 year", "2 years"], [1, 2]),
        (["1e-05", "2.5E+3", ".5", "+1."], [1e-5, 2500, 0.5, 1]),
        (["0.125", "1.200"], [0.125, 1.2]),
        (["0,125", "1,200"], [0.125, 1.2]),
        (["1.200.000", "1.200"], [1_200_000, 1200]),
        (["1.5", "#DIV/0!", "n/a", "-", "None"], [1.5, *[np.nan] * 4]),
    ],
)
def test_numbers(read, cells, numbers):
    np.testing.assert_array_equal(read(cells).to_numpy(), numbers)


@pytest.mark.parametrize(
    ("cells", "moments"),
    [
        (["1/28/2024 3:05 PM", "2/1/2024 12:05 AM"], ["2024-01-28 15:05", "2024-02-01 00:05"]),
        (["2020-01-01 10:00 UTC"], ["2020-01-01 10:00Z"]),
        (["2020-01-01 10:00 GMT+3"], ["2020-01-01 07:00Z"]),
        (["Mon, 06 Jan 2020 10:00:01 -0500"], ["2020-01-06 15:00:01Z"]),
        (["Mon Jan  6 10:00:01 2020"], ["2020-01-06 10:00:01"]),
        (["2020-01-01T10:00:01.25+01:00"], ["2020-01-01 09:00:01.25Z"]),
        (["2015.01.09", "2015/1/10", "2015年1月11日"], ["2015-01-09", "2015-01-10", "2015-01-11"]),
        (
            ["2015-01", "02/2015", "March 2015", "Apr-15"],
            ["2015-01", "2015-02", "2015-03", "2015-04"],
        ),
        (["2015Q2", "Q3 2015"], ["2015-04", "2015-07"]),
        (["April 4th, 2015", "05-Apr-15"], ["2015-04-04", "2015-04-05"]),
        (["13/03/2004 18.00.00"], ["2004-03-13 18:00"]),
        (["25.03.68", "25.03.69"], ["1968-03-25", "1969-03-25"]),
        (["25.03.99", "01.02.00"], ["1999-03-25", "2000-02-01"]),
        (["99/03/25", "01/02/03"], ["1999-03-25", "2001-02-03"]),
        (
            ["01/02/1965", "01/13/1965", "1975-02-03T02:58:41.000Z"],
            ["1965-01-02", "1965-01-13", "1975-02-03 02:58:41"],
        ),
        (["9999-12-31 23:59:59"], ["9999-12-31 23:59:59"]),
    ],
)
def test_dates(read, cells, moments):
    assert read(cells).tolist() == list(map(pd.Timestamp, moments))


@pytest.mark.parametrize(
    "cells", [["18.00.00", "0.30.00"], ["18:00", "00:30"], ["6 pm", "12:30 AM"]]
)
def test_times_of_day(read, cells):
    assert read(cells, day_first=True).tolist() == [datetime.time(18), datetime.time(0, 30)]


@pytest.mark.parametrize("cells", [["26:00:00", "0:30:00"], ["1 days 02:00:00", "0 days 00:30:00"]])
def test_durations(read, cells):
    assert read(cells).tolist() == [datetime.timedelta(hours=26), datetime.timedelta(minutes=30)]


@pytest.mark.exhaustive
def test_no_two_neighbouring_years_are_a_century_apart(read):
    for year in range(100):
        first, second = read([f"25.03.{year:02}", f"25.03.{(year + 1) % 100:02}"])
        assert second.year - first.year == 1


@pytest.mark.parametrize(
    "cells",
    [
        ["01234", "5678"],
        ["18-29", "30-44", "5-40", "10-12"],
        ["1.2.3", "10.4.1", "2.0.1"],
        ["192.168.0.1", "10.0.0.1"],
        ["555-12-1234", "123-04-5678"],
        ["A1", "A2", "B1"],
        ["SKU 1234", "SKU 5678"],
        ["1st", "2nd", "3rd"],
        ["May", "June", "March 3"],
        ["5'8\"", "6'3\""],
        ["$50,000 - $99,999", "$0 - $24,999"],
        ["2011-12", "2012-13", "2013-14"],
        ["NA", "EU", "AS"],
        ["None", "Some", "-"],
        ["1", "2", "3", "None"],
    ],
)
def test_what_only_resembles_values_stays_text(read, cells):
    assert read(cells).tolist() == cells


@pytest.mark.parametrize(
    ("cells", "keyword", "options", "first"),
    [
        (["1.200", "640", "15.300"], "decimal=", {"decimal": ","}, 1200),
        (["1.200", "640", "15.300"], "decimal=", {"decimal": "."}, 1.2),
        (["1,000", "960"], "decimal=", {"decimal": "."}, 1000),
        (["01/02/2024", "03/03/2024"], "day_first=", {"day_first": True}, pd.Timestamp("2024-02")),
        (["01/02/24", "03/03/24"], "day_first=", {"day_first": False}, pd.Timestamp("2024-01-02")),
    ],
)
def test_where_two_conventions_fit_a_keyword_decides(read, cells, keyword, options, first):
    with pytest.raises(ValueError, match=f"'a'.*'{cells[0]}'.*{keyword}"):
        read(cells)
    assert read(cells, **options)[0] == first


def test_another_column_settles_the_order_of_day_and_month():
    model = encode.fit({"a": ["01/02/2020", "02/01/2020"], "b": ["13/01/2020", "14/01/2020"]})
    assert model.data[0, 0] > model.data[1, 0]


def test_a_mark_for_gaps_matches_in_any_spelling(read):
    assert read(["-200", "-200,0", "1,5", "?"], missing=-200).isna().tolist() == [1, 1, 0, 1]
    assert read(["-200.0", "7", "refused"], missing=["-200", "refused"]).count() == 1
    assert "missing=-200" in read(["-200", "1", "2", "-200", "4"]).attrs["notes"][0]


def test_a_stray_cell_leaves_its_column_as_text_with_a_note(read):
    column = read([*map(str, range(10)), "about 12"])
    assert column[0] == "0" and "'about 12'" in column.attrs["notes"][0]


def test_long_integers_are_exact(read):
    for numbers in [2**60, 2**60 + 1], [2**60 + 1, 7, -(2**61)]:
        assert read(list(map(str, numbers))).tolist() == numbers
    assert read([str(2**60 + 1), ""]).tolist() == [2**60 + 1, pd.NA]
    assert read([str(10**20 + 1), "7"]).tolist() == [str(10**20 + 1), "7"]


@pytest.mark.parametrize(
    "cells",
    [
        [datetime.time(hour) for hour in (1, 2, 3)],
        pd.period_range("2020-01-01", periods=3, freq="D"),
        pd.date_range("2020-01-01", periods=3, tz="Asia/Tokyo"),
        pd.to_timedelta([1, 2, 3], "h"),
    ],
)
def test_typed_times_are_one_numeric_column(cells):
    model = encode.fit(pd.DataFrame({"a": cells}))
    np.testing.assert_allclose(model.data, np.array([[-1], [0], [1]]) * 1.5**0.5, atol=1e-6)
    texts = {"a": list(map(str, cells))}
    np.testing.assert_allclose(encode.transform(model, texts), model.data, atol=1e-6)
