import re

import numpy as np
import pytest
from matplotlib import pyplot

from examples import choose_clusters, earthquakes
from tests.oracles import rows_for


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


def score(name, output):
    return float(re.search(rf"{name} +([\d.]+)", output)[1])


@pytest.mark.exhaustive
def test_the_cosine_sees_past_brightness(capsys):
    choose_clusters.main(["--clusters", "10", "--metrics", "cosine"])
    assert score("agreement", capsys.readouterr().out) > 0.5


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("header", "separator"), [("Latitude,Longitude", ","), ("latitude; LONGITUDE ", ";")]
)
def test_an_earthquake_zone_crosses_the_date_line(header, separator, capsys):
    np.savetxt("events.csv", rows_for("earth_km", 90), "%f", separator, header=header, comments="")
    earthquakes.main(["events.csv", "--eps", "1000", "--min-samples", "5"])
    output = capsys.readouterr().out
    assert "3 zones," in output and "1 zones cross" in output
