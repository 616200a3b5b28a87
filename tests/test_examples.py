import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.datasets import load_digits

from examples import choose_clusters, earthquakes, map_and_clusters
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
    marks = f"lifeExp: {low:.3g} against {high:.3g}"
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
    assert other_output.endswith(output) and written.map_x.equals(other.map_x)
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


def test_the_main_job_names_its_own_options_and_the_code_page(capsys):
    Path("table.csv").write_text("ville,jour\nGenève,01/02/2020\nOrléans,03/04/2020\n", "cp1252")
    with pytest.raises(SystemExit):
        map_and_clusters.main(["table.csv"])
    assert "--day-first or --no-day-first" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        map_and_clusters.main(["table.csv", "--day-first", "--drop", "absent"])
    assert re.search(r"read as cp12.* --encoding,", capsys.readouterr().out)


@pytest.mark.exhaustive
@pytest.mark.xdist_group("umap")
def test_the_main_job_draws_a_umap_too(capsys):
    np.save("rows.npy", rows_for("euclidean", 90))
    map_and_clusters.main(["rows.npy", "--method", "umap", "--clusters", "3"])
    assert score("trustworthiness", capsys.readouterr().out) > 0.95
