"""The page's parts, joined into one file."""

import dataclasses
import html
from importlib import resources
from string import Template

from jaxdr._core.values.printing import printable
from jaxdr.plot._description import Description
from jaxdr.plot._page.content import MOST_BYTES, content_of

_SCRIPTS = "data state view search names map tip legend records export controls start"
"""They share one scope, in this order."""


@dataclasses.dataclass(frozen=True)
class Page:
    """One HTML page that needs no network. A notebook shows it."""

    html: str = dataclasses.field(repr=False)

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 640px; border: 0"
        return f'<iframe srcdoc="{html.escape(self.html)}" style="{style}"></iframe>'


def page_of(description: Description, max_bytes: int = MOST_BYTES) -> Page:
    """If the rows would take over about `max_bytes`, the page holds a sample, and says so."""
    try:
        from plotly.offline import get_plotlyjs
    except ImportError as error:
        remedy = "Install the extra: jaxdr[interactive]."
        raise ImportError(f"The interactive page needs plotly. {remedy}") from error

    parts = {
        "title": html.escape(printable(description.title)),
        "content": content_of(description, max_bytes),
        "style": _read("page.css"),
        "library": get_plotlyjs(),
        "script": "\n".join(_read(f"script/{name}.js") for name in _SCRIPTS.split()),
    }
    return Page(Template(_read("page.html")).substitute(parts))


def _read(name: str) -> str:
    return resources.files("jaxdr.plot._page").joinpath(name).read_text("utf-8")
