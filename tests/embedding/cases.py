from jaxdr import pca, standardize, tsne
from tests.method import Method

METHODS = [
    Method(standardize, result="data", differentiable=True),
    Method(pca, (2,), differentiable=True),
    Method(tsne, (2,), {"perplexity": 5.0, "max_iter": 9}, tolerance=1e-2),
]
