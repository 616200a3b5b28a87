"""Nearest-neighbour search."""

from jaxdr.neighbors._search import Neighbors, search

__all__ = ["Neighbors", "search"]
