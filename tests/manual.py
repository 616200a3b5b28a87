"""Run the code of the manual's pages. As a script, it draws their pictures anew.

python -m tests.manual [PAGE ...]
"""

import contextlib
import re
import sys
import tempfile
from pathlib import Path

from matplotlib import pyplot

from examples.gallery import save

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def code_of(page):
    return re.findall(r"^```python\n(.*?)^```", text_of(page), re.S | re.M)


def run(page, folder):
    """A page that shows a picture of its own name has it from its first figure."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        exec(compile("\n".join(code_of(page)), page.name, "exec"), {"__name__": "__main__"})
    if f"images/{(name := page.stem.lower())}.png" in text_of(page):
        save(pyplot.figure(pyplot.get_fignums()[0]), folder / f"{name}.png")
    pyplot.close("all")


if __name__ == "__main__":
    pyplot.switch_backend("agg")
    for page in [Path(each).resolve() for each in sys.argv[1:]] or PAGES:
        run(page, ROOT / "docs/images")
