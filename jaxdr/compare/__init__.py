"""Run several embeddings on the same rows, and score them side by side."""

from jaxdr.compare._report import Report, Result
from jaxdr.compare._run import embeddings

__all__ = ["embeddings", "Report", "Result"]
