"""faiss, loaded so that it does not slow scikit-learn.

scikit-learn lists the thread pools at its first fit, and resizes them all in later calls. That of
faiss takes milliseconds to resize, which would make `MiniBatchKMeans` twenty times as slow.
"""

from sklearn.cluster import KMeans

KMeans(1).fit([[0.0]])

import faiss  # noqa: E402

__all__ = ["faiss"]
