import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.datasets import load_digits

from examples import choose_clusters, earthquakes, map_and_clusters
from examples.csv_table import read_cells
from tests.manual import PAGES, text_of
from tests.oracles import rows_for
from tests.test_encode import customers


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


def score(name, output):
    return float(re.search(rf"{name} +([\d.]+)", output)[1])


@pytest.mark.exhaustive
@pytest.mark.tuned("for its size")
def test_the_main_job_maps_the_digits(capsys):
    load_digits(as_frame=True).frame.to_csv("digits.csv", index=False)
    map_and_clusters.main(["digits.csv", "--raw", "--label", "target"])
    output = capsys.readouterr().out
    assert score("trustworthiness", output) > 0.98 and score("1-NN error", output) < 0.03
    assert pyplot.imread("map.png").std() > 0.05


@pytest.mark.exhaustive
def test_the_main_job_prints_what_the_readme_shows(capsys):
    map_and_clusters.main([])
    output, table = capsys.readouterr().out, pd.read_csv("map.clusters.csv")
    low, high = sorted(table.groupby("cluster").lifeExp.mean())
    marks = f"lifeExp: {low:.1f} against {high:.1f}"
    assert marks in output and marks in text_of(PAGES[0])


def test_the_main_job_takes_a_users_files(capsys):
    x, settings = rows_for("euclidean", 90), ["--clusters", "3", "--perplexity", "5"]
    np.save("rows.npy", x)
    map_and_clusters.main(["rows.npy", *settings])
    assert score("trustworthiness", capsys.readouterr().out) > 0.95
    table = pd.DataFrame(x, columns=["a", "b", "c"]).assign(kind=["$x", "_y", "z"] * 30)
    table.loc[0, "b"] = None
    table.to_csv("table.csv", index=False)
    map_and_clusters.main(["table.csv", "--label", "kind", "--standardize", *settings])
    assert score("adjusted Rand index", capsys.readouterr().out) > 0.9


def test_a_spreadsheets_file_gives_the_clean_files_answer_and_loses_nothing(capsys):
    table = customers().assign(cluster="=1+1", code=[f"{row:04}" for row in range(90)])
    table.to_csv("clean.csv", index=False)
    text = table.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    Path("saved.csv").write_text(f"Customers{';' * 11}\n\n{text}{';' * 11}\n", "utf-8-sig")
    results = []
    for name in "clean.csv", "saved.csv":
        map_and_clusters.main([name, "--perplexity", "5"])
        results.append((capsys.readouterr().out, pd.read_csv("map.clusters.csv", dtype=str)))
    (output, written), (other_output, other) = results
    assert output == other_output and written.map_x.equals(other.map_x)
    assert "3 clusters" in output and score("stability", output) > 0.95 and "plan = pro" in output
    assert written.code.equals(table.code.astype(written.code.dtype)) and set(written.cluster) == {
        "'=1+1"
    }
    assert written.cluster_new.groupby(written.plan).nunique().tolist() == [1, 1, 1]
    assert "user7@example.org" in Path("map.html").read_text("utf-8")
    with pytest.raises(SystemExit):
        map_and_clusters.main(["map.clusters.csv"])
    assert "overwrite" in capsys.readouterr().err


def test_raw_numbers_may_have_decimal_commas_and_marked_gaps(capsys):
    table = pd.DataFrame(rows_for("euclidean", 90), columns=["a", "b", "c"]).astype(float).round(4)
    table.loc[5, "b"] = None
    table.fillna(table.mean()).to_csv("clean.csv", index=False)
    table.to_csv("saved.csv", index=False, sep=";", decimal=",", na_rep="#N/A")
    results = []
    for name in "clean.csv", "saved.csv":
        map_and_clusters.main([name, "--raw", "--clusters", "3", "--perplexity", "5"])
        results.append(pd.read_csv("map.clusters.csv")[["cluster", "map_x", "map_y"]])
    np.testing.assert_allclose(*results, atol=1e-3)
    table.assign(kind=["x", "y"] * 45).to_csv("mixed.csv", index=False)
    with pytest.raises(SystemExit):
        map_and_clusters.main(["mixed.csv", "--raw"])
    assert "['kind'] hold categories" in capsys.readouterr().err


@pytest.mark.exhaustive
def test_the_cosine_sees_past_brightness(capsys):
    choose_clusters.main(["--clusters", "10", "--metrics", "cosine"])
    assert score("agreement", capsys.readouterr().out) > 0.5


@pytest.mark.parametrize(
    ("header", "separator"), [("Latitude,Longitude", ","), ("latitude; LONGITUDE ", ";")]
)
def test_an_earthquake_zone_crosses_the_date_line(header, separator, capsys):
    np.savetxt("events.csv", rows_for("earth_km", 90), "%f", separator, header=header, comments="")
    earthquakes.main(["events.csv", "--eps", "1000", "--min-samples", "5"])
    output = capsys.readouterr().out
    assert "3 zones," in output and "1 zones cross" in output


CLEAN = "kind,a,b\n" + "".join(f"k{row % 2},{row}.5,{row * row}\n" for row in range(6))


def read(text):
    Path("table.csv").write_text(text, "utf-8")
    return read_cells("table.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\nk1", "\n,,\nk1") + ",,\n",
        CLEAN.replace("\nk1", "\n\nk1"),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN.replace(",", ";"),
        "Sales of 2024\n\n" + CLEAN,
        "Sales of 2024,,\n" + CLEAN,
        " \n" + CLEAN.replace("\nk1", "\n   \n \t\nk1") + "  ",
        "Exported:,2026-01-01\n" + CLEAN,
        "Sales,,\nExported:,2026-01-01,\nRows: ,6,\n,,\n" + CLEAN,
    ],
)
def test_the_dialect_a_title_and_blank_rows_change_nothing(text):
    table = read(text)
    assert [list(table), *table.to_numpy().tolist()] == [row.split(",") for row in CLEAN.split()]


@pytest.mark.parametrize("names", ["kind,a", "kind:,a:"])
def test_metadata_above_two_columns_is_not_their_names(names):
    clean = f"{names}\nx,1\ny,2\nz,7\n"
    assert list(read(clean)) == names.split(",")
    assert read("Exported:,2026-01-01\n" + clean).equals(read(clean))


def test_a_line_of_spaces_inside_a_cell_stays():
    assert read(CLEAN + ' \n"a ""b""\n  \nc",7,8\n').kind.iloc[-1] == 'a "b"\n  \nc'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "Total,1,2\n", "Row 7.*totals"),
        (CLEAN + ",18,55\n", "Row 7.*totals"),
        (CLEAN.replace(".", ","), "fields"),
        (CLEAN.replace("2.5", "2,5"), "fields"),
        (CLEAN.replace("b\n", "b\n,kg,m\n"), "units"),
        ("Exported,2026-01-01,\n" + CLEAN, "'Exported'.*metadata"),
        ("Rows,6,\nBy,me,\n" + CLEAN, "'Rows'.*metadata"),
        ("Exported,today,by me\n" + CLEAN, "'Exported'.*lines above"),
        ("1.5,2\n3,4\n", "--no-header"),
        (CLEAN.replace("a,b", "a,a"), "named 'a'"),
    ],
)
def test_an_ambiguous_file_names_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


@pytest.mark.exhaustive
@pytest.mark.xdist_group("umap")
def test_the_main_job_draws_a_umap_too(capsys):
    np.save("rows.npy", rows_for("euclidean", 90))
    map_and_clusters.main(["rows.npy", "--method", "umap", "--clusters", "3"])
    assert score("trustworthiness", capsys.readouterr().out) > 0.95
