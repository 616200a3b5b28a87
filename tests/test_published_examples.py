import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.decomposition import PCA
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from examples import comparative_review, gallery, population_density
from jaxdr import compare, diffusion_map

X = np.random.default_rng(0).normal(size=(60, 5))


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_review_puts_its_row_above_ours(capsys):
    images = np.random.default_rng(0).integers(256, size=(60, 25), dtype=np.uint8)
    digits = images[:, 0] // 100
    np.savez("digits.npz", X=images, y=digits)
    comparative_review.main(["--mnist", "digits.npz", "--sets", "mnist", "--methods", "pca"])
    quoted, ours = (line.split("|") for line in capsys.readouterr().out.splitlines()[-2:])
    assert quoted[4].strip() == "6.74 (1.00)"
    for cell, rows in zip(ours[3:5], (images / 1, PCA(20).fit_transform(images)), strict=True):
        hits = cross_val_score(KNeighborsClassifier(1), rows, digits, cv=LeaveOneOut())
        assert float(cell.split()[0]) == pytest.approx(100 * (1 - hits.mean()), abs=0.01)
    with pytest.raises(SystemExit):
        comparative_review.main(["--sets", "mnist"])
    assert "--mnist PATH" in capsys.readouterr().err


def test_a_cell_is_the_run_with_the_least_error():
    runs = {"blind": lambda x: X[:, 3:], "fails": lambda x: 1 / 0, "sees": lambda x: X[:, :2]}
    report = compare.embeddings(X, runs, labels=X[:, 0] > 0)
    assert float(comparative_review.best_cell(report).split()[0]) < 15


def test_scaling_one_walk_equals_fitting_a_longer_one():
    short, long = (diffusion_map.fit(X, sigma=1.5, t=t) for t in (1, 10))
    scaled = comparative_review.after_steps(short, 10) * float(short.eigenvalues[0]) ** 9
    np.testing.assert_allclose(scaled, long.embedding, atol=1e-4 * abs(scaled).max())


def test_density_shows_without_the_columns_that_give_it_away(capsys):
    table = pd.DataFrame(X + 3 * X[:, :1], columns=list("abcde"))
    table.insert(0, "population", 1)
    table.insert(0, "name", "town")
    table = table.assign(numbUrban=1, LandArea=1, PopDens=10 ** (3 + X[:, 0]), PolicBudgPerPop=None)
    table.loc[0, "b"] = None
    table.to_csv("towns.csv", index=False, na_rep="?")
    ours, theirs = population_density.main(["towns.csv", "--methods", "pca", "--picture", "a.png"])
    assert "All 5 columns" in capsys.readouterr().out and pyplot.imread("a.png").std() > 0.05
    assert ours["pca"].target_r2 == pytest.approx(theirs["pca"].target_r2, abs=1e-3)
    assert ours["pca"].target_r2 > 0.7
    table.drop(columns="PopDens").to_csv("towns.csv")
    with pytest.raises(SystemExit):
        population_density.main(["towns.csv"])
    assert "no columns ['PopDens']" in capsys.readouterr().err


@pytest.mark.exhaustive
def test_the_gallery_writes_a_small_picture(tmp_path):
    gallery.main(["images", "--pictures", "som_grid"])
    assert (tmp_path / "images/som_grid.png").stat().st_size < 80_000
    assert pyplot.imread("images/som_grid.png").std() > 0.05
