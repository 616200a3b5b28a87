import re

import jax
import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from tests.manual import PAGES, ROOT, code_of, run, text_of
from tests.method import all_methods

QUICK = {"index", "compiling", "pca"}
"""Every page compiles for its own data, so the others run with the exhaustive tests."""


@pytest.mark.xdist_group("pca")
def test_the_readmes_code_prints_what_the_readme_shows(tmp_path, capsys):
    run(PAGES[0], tmp_path)
    printed = capsys.readouterr().out
    assert f"```text\n{printed}```" in text_of(PAGES[0])

    def share(rows):
        return PCA(2).fit(rows).explained_variance_ratio_.sum()

    x = scale(load_wine().data)
    without = np.array([share(np.delete(x, row, axis=0)) for row in range(len(x))])
    whole, error, wine = map(float, re.findall(r"[\d.]+", printed))
    assert whole == round(share(x), 3) and wine == without.argmax()
    assert error == pytest.approx(without.std() * np.sqrt(len(x) - 1), rel=0.15)  # the jackknife


def with_its_method(page):
    marks = [pytest.mark.xdist_group(page.stem)]
    if page.stem in ("single-cells", "other-tools"):  # these compile and warn for themselves
        marks += [pytest.mark.exhaustive, pytest.mark.filterwarnings("default")]
    elif page.stem not in QUICK:
        marks += [pytest.mark.exhaustive]
    return pytest.param(page, id=page.name, marks=marks)


@pytest.mark.parametrize("page", [with_its_method(page) for page in PAGES[1:] if code_of(page)])
def test_the_manuals_code_runs(page, tmp_path):
    if "from bertopic" in text_of(page):
        pytest.importorskip("bertopic")  # no test extra, since it asks for PyTorch
    calls_optax = "optax.apply_updates(" in text_of(page) or "optimizer.update(" in text_of(page)
    # optax's Adam needs the standard rules
    with jax.numpy_dtype_promotion("standard" if calls_optax else "strict"):
        run(page, tmp_path)


@pytest.mark.parametrize("name", all_methods())
def test_a_methods_page_shows_what_it_finds_how_it_fails_and_what_it_costs(name):
    (page,) = ROOT.glob(f"docs/*/{name}.md")
    parts = ["assert ", f"images/{name}.png", "## Settings", "## How it fails", "## Cost"]
    assert [part for part in parts if part not in text_of(page)] == []


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", text_of(page)):
            assert (page.parent / target).exists(), (page.name, target)


def test_every_page_is_in_the_menu():
    listed = re.findall(r'"(\S+\.md)"', text_of(ROOT / "zensical.toml"))
    assert sorted(ROOT / "docs" / each for each in listed) == PAGES[1:]
