import csv
import datetime
import sys

import numpy as np
import pandas as pd
import pytest

from jaxdr import read_table
from jaxdr._core.runtime import memory

CLEAN = "kind,a,b\n" + "".join(f"k{row % 2},{row}.5,{row * row}\n" for row in range(6))
EXPECTED = pd.DataFrame({"kind": ["k0", "k1"] * 3, "a": np.arange(6) + 0.5, "b": np.arange(6) ** 2})


@pytest.fixture
def read(tmp_path):
    def table(text, written_as="utf-8", **options):
        (tmp_path / "a [1]*.csv").write_bytes(text.encode(written_as))
        return read_table(tmp_path / "a [1]*.csv", **options)

    return table


def assert_same(table, expected):
    assert [each.kind for each in table.dtypes] == [each.kind for each in expected.dtypes]
    cells = (each.astype(object).where(each.notna(), None) for each in (table, expected))
    pd.testing.assert_frame_equal(*cells, check_exact=True)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\nk1", "\n,,\nk1") + ",,\n",
        CLEAN.replace("\nk1", "\n\nk1"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN.replace(",", ";"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Sales of 2024\n\n" + CLEAN,
        "Sales of 2024,,\n" + CLEAN,
        "Sales, by kind\n" + CLEAN.replace(",", ";").replace(".", ","),
        "# exported today\n# by me, again\n" + CLEAN,
        " \n" + CLEAN.replace("\nk1", "\n   \n \t\nk1") + "  ",
        "Exported:,2026-01-01\n" + CLEAN,
        "Sales,,\nExported:,2026-01-01,\nRows: ,6,\n,,\n" + CLEAN,
        CLEAN + "Source: me\n",
        CLEAN + "Source: me,,\n",
        CLEAN.replace("b\n", "b\n,kg,m\n"),
        CLEAN.replace("b\n", "b\nResponse,Response,Response\n"),
        CLEAN.replace("k1,3", "kind,a,b\nk1,3"),
    ],
)
def test_the_dialect_titles_and_lines_that_are_no_rows_change_nothing(read, text):
    assert_same(read(text), EXPECTED)


def test_what_is_left_out_is_noted(read):
    assert read(CLEAN).attrs["notes"] == []
    notes = read("Sales\n" + CLEAN.replace("b\n", "b\n,kg,m\n") + "The end").attrs["notes"]
    assert ["'Sales'" in notes[0], "'kg'" in notes[1], "'The end'" in notes[2]] == [True] * 3


def test_decimal_commas_in_every_column_separate_nothing(read):
    text = "a;b\n1,5;2,5\n3,5;4,5\n"
    with pytest.raises(ValueError, match="separator="):
        read("Lengths\n" + text)
    table = read(text)
    assert table.equals(read("Lengths\n" + text, separator=";"))
    assert table.to_dict("list") == {"a": [1.5, 3.5], "b": [2.5, 4.5]}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a\n1\n2\n", ["a"]),
        (",a\n0,5\n1,7\n", ["Unnamed: 0", "a"]),
        ("#,a\n0,5\n1,7\n", ["#", "a"]),
        ("kind:,a:\nx,1\ny,2\n", ["kind:", "a:"]),
        ("Exported:,2026-01-01\nkind,a\nx,1\ny,2\n", ["kind", "a"]),
        ("land,2019,2020\nx,1,2\ny,2,5\n", ["land", "2019", "2020"]),
        ("0,1,2\n5,1,2\n7,2,5\n", ["0", "1", "2"]),
        ("a,b\nx,\ny,\n", ["a", "b"]),
    ],
)
def test_unusual_names_are_names(read, text, names):
    assert list(read(text)) == names and len(read(text)) == 2


@pytest.mark.parametrize("text", ["a,b,c\nYes,Yes,Yes\n" + "No,No,No\n" * 4, "a\n1\n2\n3\n4\n10\n"])
def test_a_row_that_is_unusual_by_chance_stays(read, text):
    assert len(read(text)) == 5


def test_no_cell_is_cut_or_taken_for_a_comment(read):
    table = read('# exported today\na,b\nC#,\'1\'\n#2,\'2\'\n"a ""b""\n  \nc",\'3\'\n"\n",x\n')
    assert table.a[:3].tolist() == ["C#", "#2", 'a "b"\n  \nc']
    assert table.b.tolist() == ["'1'", "'2'", "'3'", "x"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "Total,1,2\n", "'Total'.*totals"),
        ("a,b\nx,CHF 5\ny,CHF 7\nTotal,CHF 12\n", "'Total'.*totals"),
        (CLEAN + ",18,55\n", "last row.*totals"),
        (CLEAN.replace(".", ","), "fields|header="),
        (CLEAN.replace("2.5", "2,5"), "'k0', '2', '5'.*fields"),
        (CLEAN.replace("2.5,", ""), "'k0', '4'.*fields"),
        (CLEAN.replace("k0,2", '"k0,2'), "quote"),
        ("Exported,2026-01-01,\n" + CLEAN, "header="),
        ("Rows,6,\nBy,me,\n" + CLEAN, "header="),
        ("Exported,today,by me\n" + CLEAN, "'kind'.*header=1"),
        ("1.5,2\n3,4\n", "header=False"),
        ("x,red,1\ny,blue,2\n", "header=False"),
        ("a b\n1 2\n3 4\n", "separator="),
        (CLEAN.replace("a,b", "a,a"), "named 'a'"),
        ("a,b\n", "no rows"),
        (" \n", "empty"),
    ],
)
def test_an_ambiguous_file_names_its_cause(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


def test_the_header_can_be_given(read):
    assert_same(read("Exported,today,by me\n\n" + CLEAN, header=1), EXPECTED)
    assert read("1.5,2\n3,4\n", header=False).to_dict("list") == {"0": [1.5, 3], "1": [2, 4]}
    assert list(read("1.5,2\n3,4\n", header=0)) == ["1.5", "2"]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["Zürich ist größer", "Genève coûte 5 €"]),
        ("cp1251", ["Москва большой город", "Казань стоит на Волге"]),
        ("cp932", ["東京は大きい", "おおさかのまち"]),
        ("utf-16", ["Zürich", "東京"]),
        ("utf-16-le", ["Zürich", "Genève"]),
        ("utf-8", ["\x1b[32m℃ № ✅\x1b[0m", "Ã©§¶†‡"]),
    ],
)
def test_common_encodings_are_found_and_a_code_page_is_noted(read, encoding, words):
    text = CLEAN.replace("k0", words[0]).replace("k1", words[1])
    table = read(text, encoding)
    assert table.kind.tolist() == words * 3
    assert any(encoding in note for note in table.attrs["notes"]) == encoding.startswith("cp")
    assert read(text, encoding, encoding=encoding).attrs["notes"] == []


@pytest.mark.parametrize(
    "options",
    [{"encoding": "ascii"}, {"encoding": "x"}, {"sheet": 0}, {"decimal": ";"}, {"header": 99}],
)
def test_a_wrong_option_is_named(read, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}="):
        read(CLEAN + "é,1,2\n", **options)


def test_a_workbooks_notes_are_passed_over_and_any_sheet_can_be_chosen(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.XLSX", engine="openpyxl") as book:
        pd.DataFrame({"Read me": ["Hello"]}).to_excel(book, sheet_name="notes", index=False)
        EXPECTED.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
    assert_same(read_table(path), EXPECTED)
    assert "'data'" in read_table(path).attrs["notes"][0]
    assert list(read_table(path, sheet="notes")) == list(read_table(path, sheet=0)) == ["Read me"]
    with pytest.raises(ValueError, match="sheet= one of 'notes', 'data'"):
        read_table(path, sheet="other")


def test_a_workbooks_numbers_beside_text_keep_their_values(tmp_path):
    pd.DataFrame({"a": [1.234, "n/a", 2, "3.5"], "b": 7}).to_excel(tmp_path / "a.xlsx", index=False)
    np.testing.assert_array_equal(read_table(tmp_path / "a.xlsx").a, [1.234, np.nan, 2, 3.5])


def test_parquet_keeps_its_own_types_and_has_its_text_parsed(tmp_path):
    table = pd.DataFrame(
        {
            "size": pd.Categorical(["low", "high"], ["low", "high"], ordered=True),
            "day": pd.date_range("2024", periods=2, tz="Asia/Tokyo"),
            "price": ["$1.50", "$2"],
            "level": [-200, 3],
        }
    )
    table.set_index("size").to_parquet(tmp_path / "table.parquet")
    expected = table.assign(price=[1.5, 2], level=[None, 3])
    pd.testing.assert_frame_equal(read_table(tmp_path / "table.parquet", missing=-200), expected)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv"])
def test_a_damaged_file_or_one_too_large_is_refused(name, tmp_path, monkeypatch):
    (path := tmp_path / name).write_bytes(np.random.default_rng(0).bytes(2000))
    with pytest.raises(ValueError, match=r"damaged|not text"):
        read_table(path)
    EXPECTED.to_parquet(path)
    monkeypatch.setattr(memory, "_room_on_host", lambda: 100)
    with pytest.raises(ValueError, match=r"needs about.*bytes"):
        read_table(path)


def test_a_missing_library_names_the_extra(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match=r"jaxdr\[tables\]"):
        read(CLEAN)


WORDS = ["Zürich", "a, b", "c; d", 'say "hi"', "two\nlines", "#1", "it's", "x|y", "tab\there", "é"]
DATE_FORMS = ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d"]


def random_table(rng):
    n = rng.integers(30, 60)
    days = pd.Timestamp("1990-01-01") + pd.to_timedelta(rng.integers(12_000, size=n), "D")
    columns = {
        "amount": (rng.normal(size=n) * 10.0 ** rng.integers(0, 7, n)).round(2),
        "gappy": np.where(rng.random(n) < 0.3, np.nan, rng.random(n).round(2)),
        "count": rng.integers(-50, 900, n),
        "word": rng.choice(np.array([*WORDS, None]), n),
        "code": [f"0{each}" for each in rng.integers(1000, size=n)],
        "flag": rng.random(n) < 0.5,
        "day": days,
        "moment": days + pd.to_timedelta(rng.integers(86_400, size=n), "s"),
        "time": [datetime.time(*each) for each in rng.integers(0, [24, 60], (n, 2))],
    }
    return pd.DataFrame(columns)[
        ["count", *rng.permutation(list(columns)[3:])[: rng.integers(1, 7)], "amount", "gappy"]
    ]


@pytest.mark.parametrize("seed", range(40))
def test_a_random_table_in_a_random_dialect_reads_back_equal(read, seed):
    rng = np.random.default_rng(seed)
    table = random_table(rng)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    decimal, thousands = one_of(".,", ",.", ", ", ".'", (".", ""), (",", ""))
    marks, form = str.maketrans({".": decimal, ",": thousands}), one_of(*DATE_FORMS)
    amount = one_of("{:,.2f}", "€{:,.2f}", "{:,.2f} USD")
    written = table.assign(amount=[amount.format(each).translate(marks) for each in table.amount])
    text = written.to_csv(
        index=False,
        sep=one_of(*",;\t|"),
        decimal=decimal,
        na_rep=one_of("", "NA", "#N/A"),
        quoting=one_of(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
        lineterminator=one_of("\n", "\r\n"),
        date_format=form + one_of(" %H:%M:%S", " %I:%M:%S %p"),
    )
    title = one_of("", "", "Report\n\n", "# exported today\n")
    assert_same(read(title + text, one_of("utf-8", "utf-8-sig", "utf-16")), table)


@pytest.mark.parametrize("seed", range(4))
def test_a_random_table_in_a_workbook_or_parquet_reads_back_equal(seed, tmp_path):
    table = random_table(np.random.default_rng(seed))
    table.to_excel(tmp_path / "table.xlsx", index=False)
    table.to_parquet(tmp_path / "table.parquet")
    for name in "table.xlsx", "table.parquet":
        assert_same(read_table(tmp_path / name), table)
