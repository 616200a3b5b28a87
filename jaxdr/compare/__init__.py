"""Run several embeddings or clusterings on the same rows, and score them side by side."""

from jaxdr.compare._clusterings import clusterings
from jaxdr.compare._embeddings import embeddings
from jaxdr.compare._report import Report, Result

__all__ = ["embeddings", "clusterings", "Report", "Result"]
