import re
from pathlib import Path

import pytest
from matplotlib import pyplot

import jaxdr

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def code_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.fixture(autouse=True)
def no_cache_on_disk(monkeypatch):
    """It would outlast the page. test_compiling.py runs it in processes of its own."""
    monkeypatch.setattr(jaxdr, "cache_on_disk", lambda: None)


def run(page):
    exec(compile("\n".join(code_of(page)), page.name, "exec"), {"__name__": "__main__"})
    pyplot.close("all")


@pytest.mark.xdist_group("all digits")
@pytest.mark.tuned("for its size")
def test_the_readmes_code_runs():
    run(PAGES[0])


def with_its_method(page):
    return pytest.param(page, id=page.name, marks=pytest.mark.xdist_group(page.stem))


@pytest.mark.parametrize("page", [with_its_method(page) for page in PAGES[1:] if code_of(page)])
def test_the_manuals_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(page)


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
