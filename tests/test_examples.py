import io
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from examples import choose_clusters, earthquakes, map_and_clusters
from examples.csv_table import read_table
from tests.oracles import rows_for


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


def score(name, output):
    return float(re.search(rf"{name} +([\d.]+)", output)[1])


@pytest.mark.xdist_group("all digits")
@pytest.mark.tuned("for its size")
def test_the_main_job_maps_the_digits(capsys):
    map_and_clusters.main([])
    output = capsys.readouterr().out
    assert score("trustworthiness", output) > 0.98 and score("1-NN error", output) < 0.03
    assert pyplot.imread("map.png").std() > 0.05


def test_the_main_job_takes_a_users_files(capsys):
    x, settings = rows_for("euclidean", 90), ["--clusters", "3", "--perplexity", "5"]
    np.save("rows.npy", x)
    map_and_clusters.main(["rows.npy", *settings])
    assert score("trustworthiness", capsys.readouterr().out) > 0.95
    table = pd.DataFrame(x, columns=["a", "b", "c"]).assign(kind=["$x", "_y", "z"] * 30)
    table.loc[0, "b"] = None
    table.to_csv("table.csv", index=False)
    for arguments, cause in (([], "'kind'"), (["--label", "kind"], "NaN.*'b'")):
        with pytest.raises(SystemExit):
            map_and_clusters.main(["table.csv", *arguments])
        assert re.search(cause, capsys.readouterr().err)
    map_and_clusters.main(["table.csv", "--label", "kind", "--standardize", *settings])
    assert score("adjusted Rand index", capsys.readouterr().out) > 0.9


@pytest.mark.parametrize(
    ("text", "cause"),
    [("1.5,2\n3,4\n", "--no-header"), (",a\n0,1\n", "no name"), ("a;b\n1;2\n", "--separator")],
)
def test_an_ambiguous_table_names_its_cause(text, cause, tmp_path, capsys):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(SystemExit):
        map_and_clusters.main(["table.csv"])
    assert cause in capsys.readouterr().err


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


def test_rows_of_only_commas_change_nothing():
    padded = read_table(io.StringIO(CLEAN.replace("\nk1", "\n,,\nk1") + ",,\n"))
    assert padded.to_numpy().tolist() == read_table(io.StringIO(CLEAN)).to_numpy().tolist()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "Total,1,2\n", "Row 7.*totals"),
        (CLEAN + ",18,55\n", "Row 7.*totals"),
        (CLEAN.replace(".", ","), "more fields"),
        (re.sub(r"(\d)\.5", r'"\1,5"', CLEAN), "Column 'a'.*comma"),
    ],
)
def test_totals_and_decimal_commas_are_named(text, cause):
    with pytest.raises(ValueError, match=cause):
        read_table(io.StringIO(text))


@pytest.mark.xdist_group("umap")
def test_the_main_job_draws_a_umap_too(capsys):
    np.save("rows.npy", rows_for("euclidean", 90))
    map_and_clusters.main(["rows.npy", "--method", "umap", "--clusters", "3"])
    assert score("trustworthiness", capsys.readouterr().out) > 0.95
