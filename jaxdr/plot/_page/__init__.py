"""A map to explore in a browser, as one HTML file."""

from jaxdr.plot._page.document import Page, page_of

__all__ = ["Page", "page_of"]
