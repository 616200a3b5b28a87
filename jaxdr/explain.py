"""What sets each cluster apart. The answers are names and words, so this runs in NumPy."""

from jaxdr.tables.explain import Explanation, clusters, words

__all__ = ["Explanation", "clusters", "words"]
