import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from jaxdr import _command
from jaxdr._command import main
from jaxdr._command.options import without_library_advice
from tests.manual import PAGES, text_of
from tests.saved.write import shoppers

pytestmark = pytest.mark.xdist_group("auto_clustering on 1,024 rows")
TABLE = shoppers(600)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("table.csv", index=False)


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def error_of(*arguments):
    before = files()
    with pytest.raises(SystemExit) as ended:
        main(arguments)
    assert "\n" not in ended.value.code and files() == before
    return ended.value.code


def test_a_spreadsheets_file_gives_the_clean_files_answer_and_loses_nothing(capsys):
    table = TABLE.assign(cluster="=1+1", code=[f"{row:04}" for row in range(600)])
    table.to_csv("clean.csv", index=False)
    text = table.to_csv(index=False, sep=";", decimal=",")
    Path("saved.csv").write_text(f"Customers{';' * 8}\n\n{text}{';' * 8}\n", "cp1252")
    results = []
    for name in "clean.csv", "saved.csv":
        main([name, "--outcome", "left"])
        results.append(
            (capsys.readouterr().out, pd.read_csv("map.clusters.csv", dtype={"code": str}))
        )
    (output, written), (other_output, other) = results
    assert other_output.endswith(output) and written.equals(other)
    assert "3 clusters" in output and "left = True: " in output and "--encoding" in other_output
    pd.testing.assert_frame_equal(
        written[list(table)], table.assign(cluster="'=1+1"), check_dtype=False
    )
    assert written.cluster_new.groupby(written.plan).nunique().tolist() == [1, 1, 1]
    assert "user7@example.org" in Path("map.html").read_text("utf-8")
    assert pyplot.imread("map.png").std() > 0.02
    assert "overwrite" in error_of("map.clusters.csv")


@pytest.mark.exhaustive
def test_new_rows_are_assigned_or_refresh_the_model_whose_file_stays(capsys):
    main(["table.csv", "--outcome", "left", "--output", "old"])
    model, new = Path("old.npz").read_bytes(), shoppers(600, seed=1)
    new.assign(income=30 * new.income).to_csv("dearer.csv", index=False)
    new.to_csv("new.csv", index=False)
    capsys.readouterr()
    main(["dearer.csv", "--model", "old.npz"])
    assert "Drift:\n  income: the median" in capsys.readouterr().out
    assert not Path("new-map.npz").exists()
    main(["new.csv", "--model", "old.npz", "--refit"])
    assert "kept: 0, 1, 2" in capsys.readouterr().out
    old, refreshed = (pd.read_csv(f"{name}.clusters.csv") for name in ("old", "new-map"))
    assert refreshed.cluster_name.equals(old.cluster_name)
    assert "overwrite" in error_of("new.csv", "--model", "old.npz", "--refit", "--output", "old")
    new.drop(columns="age").to_csv("short.csv", index=False)
    assert "lacks 'age'" in error_of("short.csv", "--model", "old.npz")
    assert Path("old.npz").read_bytes() == model


def test_a_failure_while_writing_leaves_the_earlier_files(monkeypatch):
    def fill_the_disk(path, model):
        path.write_text("half")
        raise OSError("No space left on device")

    Path("map.html").write_text("earlier")
    monkeypatch.setattr(_command, "save", fill_the_disk)
    assert "No space" in error_of("table.csv", "--outcome", "left")


ERRORS = {
    "absent.csv": "absent.csv",
    "table.csv --drop height": "no column 'height'",
    "table.csv --clusters 0": "--clusters",
    "table.csv --outcome email": "Pass --outcome a column",
    "table.csv --refit": "--model",
    "table.csv --model table.csv": "not a jaxdr file",
    "table.csv --sheet first": "--sheet",
    "dates.csv": "--day-first or --no-day-first",
}


@pytest.mark.parametrize("arguments", ERRORS)
def test_an_error_is_one_line_in_the_commands_own_terms(arguments):
    Path("dates.csv").write_text("town,day\nBern,01/02/2020\nGenf,03/04/2020\n")
    error = error_of(*arguments.split())
    assert ERRORS[arguments] in error and not re.search(r"\w=|n_clusters", error)


def test_a_warning_names_no_setting_that_the_command_lacks():
    warning = "The graph has 3 parts. Raise n_neighbors. Or pass init='pca'. Try missing=-1."
    assert without_library_advice(warning) == "The graph has 3 parts. Try --missing -1."


@pytest.mark.exhaustive
def test_without_a_file_it_prints_what_the_readme_shows():
    output = subprocess.check_output([sys.executable, "-m", "jaxdr"], encoding="utf-8")
    shown = re.search(r"```text\n(.*?)```", text_of(PAGES[0]), re.S)[1].splitlines()
    assert pd.read_csv("map.clusters.csv").cluster.nunique() > 2
    assert shown[3] in output and shown[-1] in output


@pytest.mark.exhaustive
@pytest.mark.tuned("for its size")
def test_it_finds_the_digits_in_a_matrix():
    x, digits = load_digits(return_X_y=True)
    np.save("digits.npy", x)
    main(["digits.npy", "--numbers", "centered", "--output", "results/"])
    assert adjusted_rand_score(digits, pd.read_csv("results/map.clusters.csv").cluster) > 0.75
