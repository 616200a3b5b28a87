from jaxdr import pca, standardize, tsne
from tests.method import Method

METHODS = [
    Method(standardize, result="data", differentiable=True),
    Method(pca, (2,), differentiable=True),
    Method(
        tsne,
        (2,),
        {"perplexity": 5.0, "n_neighbors": 15, "max_iter": 5},
        varied={"perplexity": 8.0},
        tolerance=1e-2,
    ),
]
