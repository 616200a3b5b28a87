"""Nearest-neighbour search, and graphs from other tools."""

from jaxdr.neighbors._lists import Neighbors, from_arrays, from_scipy
from jaxdr.neighbors._search import search

__all__ = ["Neighbors", "search", "from_arrays", "from_scipy"]
