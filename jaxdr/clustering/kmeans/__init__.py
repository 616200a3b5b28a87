"""k-means: k centres that minimise the rows' summed cost, under any distance."""

from jaxdr.clustering.kmeans._fit import finish, fit, init, loss, prepare, step
from jaxdr.clustering.kmeans._predict import predict, top_words, transform
from jaxdr.clustering.kmeans._records import KMeans, Problem, Stream
from jaxdr.clustering.kmeans._stream import finish_stream, init_stream, update

__all__ = [
    "KMeans",
    "Problem",
    "Stream",
    "fit",
    "predict",
    "transform",
    "top_words",
    "prepare",
    "init",
    "step",
    "loss",
    "finish",
    "init_stream",
    "update",
    "finish_stream",
]
